"""Bounds on the points of a network whose neurons have given signs, and bounds in float32."""

import math

import numpy as np
import pytest

from pyomo_realistic.geometry.neighbourhoods import Neighbourhoods
from pyomo_realistic.predictors.network import Layer, Network, refining
from pyomo_realistic.predictors.network.bounds import NetworkRelaxation
from pyomo_realistic.predictors.network.enclosure import CHOSEN, Neurons
from tests.predictors.test_bounds import leaky, neighbourhoods


def before_activation(network, points):
    values = []
    for layer in network.hidden:
        values.append(points @ layer.weights + layer.bias)
        points = layer.leak * values[-1] + (1 - layer.leak) * np.maximum(values[-1], 0)
    return np.hstack(values)


def deep(rng, width=12, unit=1.0):
    sizes = [3, width, width, width]
    layers = [
        Layer(rng.normal(size=(n, width)) / n**0.5, 0.2 * rng.normal(size=width), np.zeros(width)) for n in sizes[:-1]
    ]
    layers[0] = Layer(layers[0].weights / unit, layers[0].bias, layers[0].leak)
    return Network(layers, rng.normal(size=(width, 2)), np.zeros(2))


@pytest.mark.parametrize("kind", ["plain", "leaky"])
@pytest.mark.parametrize("norm", [1, 2, math.inf])
def test_no_point_with_the_chosen_signs_escapes(kind, norm):
    rng = np.random.default_rng(4)
    network, (where, points, owners) = deep(rng) if kind == "plain" else leaky("relu"), neighbourhoods(norm, rng, 30)
    z, weights = before_activation(network, points), rng.normal(size=(len(where), 2))
    values, neurons = (weights[owners] * network.predict(points)).sum(axis=1), Neurons.unknown(len(where), z.shape[1])
    # Each generation takes one more sign, from the worst point, so that the condition binds.
    worst, bounds = np.lexsort((values, owners))[:: len(points) // len(where)], []
    for _ in range(6):
        relaxation = NetworkRelaxation(network.layers, where, neurons)
        kept = ((z * neurons.signs[owners] >= 0) | (np.abs(neurons.signs[owners]) != CHOSEN)).all(axis=1)
        for _ in range(12):
            slopes, intercepts, follow = relaxation.above(weights)
            assert (values <= (slopes[owners] * points).sum(axis=1) + intercepts[owners] + 1e-9)[kept].all()
            best, at = where.maximise(slopes)
            follow(at, 0.3)
        bounds.append(best + intercepts)
        neurons = relaxation.neurons(weights)
        assert (z * neurons.signs[owners] >= -1e-12)[kept].all()
        looseness = np.hstack(relaxation.looseness(weights))
        loose = np.flatnonzero(looseness.max(axis=1) > 0)
        chosen = looseness[loose].argmax(axis=1)
        neurons.signs[loose, chosen], neurons.duals[loose, chosen] = np.where(z[worst[loose], chosen] > 0, 1, -1), 0
    # The multipliers work: some bounds fall below points that only the signs rule out.
    assert (bounds[-1][owners] < values - 0.01).any()
    assert bounds[-1].mean() < bounds[0].mean()


@pytest.mark.parametrize("unit", [1e-45, 1e-6, 1, 1e9, 1e40])
@pytest.mark.parametrize("size", [1e-7, 1e-3, 0.3])
def test_float32_never_cuts_into_the_bounds_of_float64(monkeypatch, unit, size):
    rng = np.random.default_rng(5)
    network, middles = deep(rng, 40, unit), rng.normal(size=(50, 3))
    # One neuron in each layer is undecided in the first box, however small that is.
    for k, layer in enumerate(network.hidden):
        layer.bias[0] -= before_activation(network, unit * middles[:1])[0, 40 * k]
    where = Neighbourhoods.box(unit * (middles - size), unit * (middles + size))
    quick = NetworkRelaxation(network.layers, where)
    monkeypatch.setattr(refining, "_LARGEST", 0)
    exact = NetworkRelaxation(network.layers, where)
    (lower, upper), (least, most) = quick.ranges[1], exact.ranges[1]
    assert (lower <= least + 1e-14).all()
    assert (most <= upper + 1e-14).all()
    assert quick.upper - quick.lower == pytest.approx(exact.upper - exact.lower, rel=0.05)
    if (unit, size) == (1, 0.3):
        assert (lower != least).any()
