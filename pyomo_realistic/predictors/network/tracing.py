"""A ReLU network along lines: layer by layer, a point is added wherever a neuron crosses zero."""

from collections.abc import Sequence

import numpy as np

from ...clock import on_time
from ...numerics import Array
from ..function import Trace
from .layers import Layer

#: Pairs of a line and a neuron that are traced at once: few enough to stay in cache.
_CHUNK_NEURONS = 16_000


def traced(layers: Sequence[Layer], lower: Array, upper: Array, column: int) -> Trace:
    step, curves = max(_CHUNK_NEURONS // sum(len(layer.bias) for layer in layers), 1), []
    for start in range(0, len(lower), step):
        curve = _traced(layers, lower[start : start + step], upper[start : start + step], column)
        curves.append(curve._replace(lines=start + curve.lines))
    return Trace(*map(np.concatenate, zip(*curves, strict=True)))


def _traced(layers: Sequence[Layer], lower: Array, upper: Array, column: int) -> Trace:
    values = np.stack([lower, upper], axis=1).reshape(2 * len(lower), -1)
    lines, places = np.repeat(np.arange(len(lower)), 2), values[:, column]
    for layer in on_time(layers[:-1]):
        z = layer.forward(values)
        z += layer.bias
        positive, width = (z > 0) & (layer.leak != 1), z.shape[1]
        crossings = np.flatnonzero(positive[1:] != positive[:-1])
        crossings = crossings[(lines[1:] == lines[:-1])[crossings // width]]
        # Each new point lies a share of the way from an old one to the next.
        before = crossings // width
        shares = z.take(crossings) / (z.take(crossings) - z.take(crossings + width))
        order = np.argsort(np.append(2 * np.arange(len(z)), 2 * before + shares), kind="stable")
        between = np.minimum(places[before] + shares * (places[before + 1] - places[before]), places[before + 1])
        lines, places = np.append(lines, lines[before])[order], np.append(places, between)[order]
        start, new = z.take(before, axis=0), z.take(before + 1, axis=0)
        new -= start
        new *= shares[:, None]
        new += start
        z = np.vstack([z, new]).take(order, axis=0)
        values = layer.mix(z, np.maximum(z, 0))
    scores = values @ layers[-1].weights + layers[-1].bias
    widths, first = np.diff(places), np.append(True, lines[1:] != lines[:-1])
    # A line of no length keeps one piece.
    pieces = np.flatnonzero(~first[1:] & ((widths > 0) | first[:-1] & (lower == upper)[lines[:-1], column]))
    slopes = (scores[pieces + 1] - scores[pieces]) / np.where(widths[pieces] > 0, widths[pieces], np.inf)[:, None]
    return Trace(lines[pieces], places[pieces], scores[pieces], slopes)
