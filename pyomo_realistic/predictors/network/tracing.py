"""A ReLU network along lines: layer by layer, a point is added wherever a neuron crosses zero."""

from collections.abc import Sequence

import numpy as np

from ...clock import on_time
from ...numerics import Array
from ..function import Curve
from .layers import Layer


def traced(layers: Sequence[Layer], lower: Array, upper: Array, column: int) -> Curve:
    values = np.stack([lower, upper], axis=1).reshape(2 * len(lower), -1)
    lines, places = np.repeat(np.arange(len(lower)), 2), values[:, column]
    for layer in on_time(layers[:-1]):
        z = layer.forward(values) + layer.bias
        positive = (z > 0) & (layer.leak != 1)
        before, neuron = np.nonzero((positive[1:] != positive[:-1]) & (lines[1:] == lines[:-1])[:, None])
        shares = z[before, neuron] / (z[before, neuron] - z[before + 1, neuron])
        # Each point lies a share of the way from an old one to the next.
        before, shares = np.append(np.arange(len(z)), before), np.append(np.zeros(len(z)), shares)
        order = np.argsort(2 * before + shares, kind="stable")
        before, shares = before[order], shares[order]
        after = before + (shares > 0)
        lines, places = (
            lines[before],
            np.minimum(places[before] + shares * (places[after] - places[before]), places[after]),
        )
        step, z = z[after], z[before]
        step -= z
        step *= shares[:, None]
        z += step
        values = layer.mix(z, np.maximum(z, 0))
    scores = values @ layers[-1].weights + layers[-1].bias
    widths, first = np.diff(places), np.append(True, lines[1:] != lines[:-1])
    # A line of no length keeps one piece.
    pieces = np.flatnonzero(~first[1:] & ((widths > 0) | first[:-1] & (lower == upper)[lines[:-1], column]))
    slopes = (scores[pieces + 1] - scores[pieces]) / np.where(widths[pieces] > 0, widths[pieces], np.inf)[:, None]
    return Curve(lines[pieces], places[pieces], scores[pieces], slopes)
