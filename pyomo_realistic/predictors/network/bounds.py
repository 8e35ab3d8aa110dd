"""Linear bounds on a network over batches of neighbourhoods.

A forward pass of affine forms decides most neurons. Back-substitution (CROWN) then tightens those still
undecided, and bounds any weighted sum of the scores, with ReLUs' lower slopes free to be optimised.
"""

from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from ...clock import time_left
from ...geometry.neighbourhoods import Neighbourhoods
from ...numerics import TINY, Array
from ..function import LinearBound, Relaxation
from .activations import Lines
from .layers import Layer, dense

#: With more free inputs than this, the forward pass is plain interval arithmetic.
_MOST_GENERATORS = 64
#: Entries in one back-substituted matrix: small enough to stay in cache.
_CHUNK_ENTRIES = 40_000
#: Multiplications that back-substitution may spend on one layer of one neighbourhood.
_MOST_WORK = 2e9
#: The share of the time left that it may take in all. A limit beyond `_LONG` seconds counts as that.
_TIME_SHARE, _LONG = 0.2, 1e6


class NetworkRelaxation(Relaxation):
    """`ranges[k]` bounds layer k before its activation, and `lines[k]` encloses that activation."""

    def __init__(self, layers: Sequence[Layer], where: Neighbourhoods) -> None:
        self.layers, self.where, self._spare_seconds = layers, where, (1 - _TIME_SHARE) * min(time_left(), _LONG)
        self.ranges: list[tuple[Array, Array]] = []
        self.lines: list[Lines] = []
        self.lower_slopes: list[Array] = []
        self._reach: list[Array] = []
        moving = np.flatnonzero(where.half.any(axis=0))
        self._moving = moving.tolist() if len(moving) <= _MOST_GENERATORS else []

        # Each value is centre + generators . e + slack * e', for some e and e' in [-1, 1].
        centre, slack = where.middle, where.half.copy()
        slack[:, self._moving] = 0
        for depth, layer in enumerate(layers):
            if depth == 0:
                generators = where.half[:, self._moving, None] * dense(layer.weights[self._moving])
            else:
                flat = layer.forward(generators.reshape(-1, generators.shape[2]))
                generators = flat.reshape(len(where), len(self._moving), len(layer.bias))
            centre, slack = centre @ layer.weights + layer.bias, slack @ layer.magnitudes
            reach = np.abs(generators)
            radius = reach.sum(axis=1) + slack
            lower, upper = centre - radius, centre + radius
            self._refine(depth, lower, upper)
            if depth == len(layers) - 1:
                break
            self._enclose(layer, lower, upper)
            self._reach.append(reach)
            slope, below, above = self.lines[-1]
            gain = layer.mix(1, slope)
            centre = gain * centre + layer.mix(0, (above + below) / 2)
            slack = np.abs(gain) * slack + np.abs(layer.mix(0, (above - below) / 2))
            generators *= gain[:, None, :]
        super().__init__(where, lower, upper)

    def _enclose(self, layer: Layer, lower: Array, upper: Array) -> None:
        lines = layer.rule.lines(lower, upper)
        self.ranges.append((lower, upper))
        self.lines.append(lines)
        self.lower_slopes.append(np.round(lines.slope) if layer.activation == "relu" else lines.slope)

    def _refine(self, depth: int, lower: Array, upper: Array) -> None:
        """Tighten, in place, the bounds of the layer's neurons that are not yet known to be linear."""
        layer = self.layers[depth]
        if depth == 0 and not self.where.balls:
            return
        if depth == len(self.layers) - 1:
            wanted = np.full(lower.shape, lower.shape[1] <= 4 or len(lower) <= 4)
        else:
            wanted = (layer.leak != 1) & ((lower < 0) & (upper > 0) | (layer.activation != "relu"))
        owners, neurons = np.nonzero(wanted)
        if len(owners) * sum(earlier.weights.size for earlier in self.layers[:depth]) > _MOST_WORK * len(lower):
            return
        step = max(64, _CHUNK_ENTRIES // max(earlier.weights.shape[0] for earlier in self.layers[: depth + 1]) // 2)
        for start in range(0, len(owners), step):
            if time_left() <= self._spare_seconds:  # The bounds so far hold.
                break
            mine, which = owners[start : start + step], neurons[start : start + step]
            weights, both = layer.columns(which), np.concatenate([mine, mine])
            slopes, intercepts, _ = self._substitute(depth, np.vstack([weights, -weights]), both)
            high, low = (self.where.support(slopes, both) + intercepts).reshape(2, -1)
            upper[mine, which] = np.minimum(upper[mine, which], layer.bias[which] + high)
            lower[mine, which] = np.maximum(lower[mine, which], layer.bias[which] - low)
        np.minimum(lower, upper, out=lower)

    def _substitute(self, depth: int, weights: Array, owners: Array | slice) -> tuple[Array, Array, list[Array]]:
        """Bound `weights . (the inputs of layer depth)` above by a linear function of the network's inputs.

        Also returns the weights that this puts on each layer's activations.
        """
        intercepts = np.zeros(len(weights))
        trail: list[Array] = []
        for k in range(depth - 1, -1, -1):
            layer, (slope, below, above) = self.layers[k], self.lines[k]
            bent = layer.mix(0, weights)
            trail.insert(0, bent)
            # A positive weight takes the upper line and a negative one the lower. np.where would be slower.
            rising = np.maximum(bent, 0)
            falling = bent - rising
            intercepts += np.einsum("ij,ij->i", rising, above[owners])
            if layer.activation != "relu":
                intercepts += np.einsum("ij,ij->i", falling, below[owners])
            rising *= slope[owners]
            falling *= self.lower_slopes[k][owners]
            rising += falling
            if layer.leaks:
                rising += layer.leak * weights
            intercepts += rising @ layer.bias
            weights = layer.backward(rising)
        return weights, intercepts, trail

    def above(self, weights: Array) -> LinearBound:
        last = self.layers[-1]
        slopes, intercepts, trail = self._substitute(len(self.lines), weights @ last.weights.T, slice(None))
        return LinearBound(slopes, intercepts + weights @ last.bias, partial(self._follow, trail))

    def _follow(self, trail: list[Array], points: Array, rate: float) -> Array:
        for k, bent in enumerate(trail):
            layer, (slope, below, above) = self.layers[k], self.lines[k]
            z = layer.forward(points) + layer.bias
            lowest = self.lower_slopes[k] * z + below
            points = layer.mix(z, lowest + (bent > 0) * (slope * z + above - lowest))
            if layer.activation == "relu":
                # Any slope in [0, 1] stays below an unstable ReLU. The bound falls as it leans towards z.
                moved = self.lower_slopes[k] + rate * np.sign(z) * (above > 0)
                self.lower_slopes[k] = np.clip(moved, 0, 1, out=moved)
        return points @ self.layers[-1].weights + self.layers[-1].bias

    def split_scores(self, weights: Array) -> tuple[Array, Array]:
        trail = self._substitute(len(self.lines), weights @ self.layers[-1].weights.T, slice(None))[2]
        scores = np.zeros_like(self.where.lower)
        for k, bent in enumerate(trail):
            (lower, upper), lines = self.ranges[k], self.lines[k]
            looseness = np.abs(bent) * (lines.above - lines.below) / (upper - lower + TINY)
            if len(self._moving):
                scores[:, self._moving] += np.einsum("bij,bj->bi", self._reach[k], looseness)
            elif k == 0:
                scores += self.where.half * (looseness @ self.layers[0].magnitudes.T)
        return scores, self.where.middle

    def take(self, chosen: Array) -> Self:
        taken = super().take(chosen)
        taken.ranges = [(lower[chosen], upper[chosen]) for lower, upper in self.ranges]
        taken.lines = [Lines(*(part[chosen] for part in lines)) for lines in self.lines]
        taken.lower_slopes = [slopes[chosen] for slopes in self.lower_slopes]
        taken._reach = [reach[chosen] for reach in self._reach]
        return taken
