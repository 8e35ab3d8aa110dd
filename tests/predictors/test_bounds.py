"""No point of a neighbourhood escapes a function's bounds, cell or restriction."""

import math

import numpy as np
import pytest

from pyomo_realistic import read_predictor
from pyomo_realistic.geometry.neighbourhoods import Balls, Neighbourhoods
from pyomo_realistic.predictors.formula import Formula
from pyomo_realistic.predictors.network import Layer, Network
from tests.support import fitted

x, y, z = (("input", j) for j in range(3))


def leaky(activation):
    rng = np.random.default_rng(0)
    layers = [
        Layer(rng.normal(size=(n, 6)), rng.normal(size=6), rng.choice([0, 0.1, 1], 6), activation) for n in (3, 6, 6)
    ]
    return Network(layers, rng.normal(size=(6, 2)), np.zeros(2))


FUNCTIONS = {
    **{kind: lambda kind=kind: read_predictor(fitted(kind, 3)).function for kind in ("network", "trees", "linear")},
    **{name: lambda name=name: leaky(name) for name in ("relu", "tanh", "sigmoid")},
    "product": lambda: Formula(("product", x, ("sum", y, ("power", z, 2))), 3),
    "logistic": lambda: Formula(("power", ("sum", ("constant", 1.0), ("exp", ("product", x, y))), -1), 3),
    "waves": lambda: Formula(
        ("sum", ("sin", ("product", ("constant", 9.0), x)), ("cos", y), ("abs", z), ("atan", x), ("tanh", y)), 3
    ),
    "roots": lambda: Formula(
        ("product", ("log", ("sum", ("constant", 2.0), x)), ("power", ("sum", ("constant", 2.0), y), 0.5)), 3
    ),
}


def neighbourhoods(norm, rng, count=15):
    """Neighbourhoods, with a few hundred points in each and each point's owner."""
    centres, radii, weights = (rng.uniform(0, 1, (count, 3)), rng.uniform(0.02, 0.5, count), np.array([1, 2, 0.5]))
    lower, upper = (centres - rng.uniform(-0.003, 0.5, (count, 3)), centres + rng.uniform(0.004, 0.5, (count, 3)))
    where = Neighbourhoods(lower, upper, np.zeros(3, dtype=bool), (Balls(np.arange(3), weights, norm, centres, radii),))
    owners = np.repeat(np.arange(count), 300)
    points = where.take(owners).project(centres[owners] + rng.normal(size=(len(owners), 3)) * radii[owners, None])
    return where.tightened()[0], points, owners


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("norm", [1, 2, math.inf])
def test_bounds_hold_at_sampled_points(name, norm):
    function, rng = FUNCTIONS[name](), np.random.default_rng(1)
    where, points, owners = neighbourhoods(norm, rng)
    scores, relaxation = function.predict(points), function.relax(where)
    assert (relaxation.lower[owners] <= scores + 1e-9).all()
    assert (scores <= relaxation.upper[owners] + 1e-9).all()
    weights = rng.normal(size=(len(where), function.n_outputs))
    for _ in range(4):
        slopes, intercepts, follow = relaxation.above(weights)
        assert (
            (weights[owners] * scores).sum(axis=1) <= (slopes[owners] * points).sum(axis=1) + intercepts[owners] + 1e-9
        ).all()
        follow(where.maximise(slopes)[1], 0.4)


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name != "trees"])
def test_gradients_equal_finite_differences(name):
    function, rng = FUNCTIONS[name](), np.random.default_rng(2)
    points, step = rng.uniform(0.1, 1, (20, 3)), 1e-7 * rng.normal(size=3)
    weights = rng.normal(size=(20, function.n_outputs))
    change = (weights * (function.predict(points + step) - function.predict(points - step))).sum(axis=1) / 2
    assert function.linearise(points)[1](weights) @ step == pytest.approx(change, rel=1e-4, abs=1e-12)


@pytest.mark.parametrize("name", ["network", "relu", "trees"])
def test_a_cell_equals_the_function_wherever_its_rows_hold(name):
    function = FUNCTIONS[name]()
    where, points, owners = neighbourhoods(2, np.random.default_rng(3))
    for i in range(len(where)):
        mine = points[owners == i]
        cell = function.cell(mine[0], where.take([i]))
        inside = ((cell.lower - 1e-12 <= mine) & (mine <= cell.upper + 1e-12)).all(axis=1)
        if cell.facets is not None:
            inside &= (mine @ cell.facets + cell.offsets >= 0).all(axis=1)
        assert inside[0]
        assert mine[inside] @ cell.slope + cell.intercept == pytest.approx(function.predict(mine[inside]))
