"""Sums of radial kernels.

The weights of such a sum are often huge and of mixed signs, so bounds on its terms are of little use. But
`f(x) = <f, k(x, .)>` in the kernel's Hilbert space, so Taylor's remainder is at most `|f|` times that of `k(x, .)`.
"""

from functools import cached_property

import numpy as np

from ...geometry.neighbourhoods import Neighbourhoods
from ...numerics import ROUNDING, Array
from ..band import Band
from ..curves import line
from ..formula import Formula, Formulas
from ..function import Form, Pullback
from ..intervals import Interval
from .radial import Kernel, Radial

#: With more moving inputs than this, the Hessian costs more than it gains.
_MOST_CURVED = 12
#: Rows of the kernel matrix that are held at once.
_CHUNK = 1000
#: Rounding is allowed for at `LEAST_PRECISION`. Terms that cancel lose only about this share of that.
_CANCELLING = 1e-4


class KernelSum(Radial):
    """`scores = sum_i weights[i] k(|(x - centres[i]) / scales| ** 2)`."""

    def __init__(self, kernel: Kernel, centres: Array, scales: Array | float, weights: Array) -> None:
        super().__init__(kernel, centres, scales)
        self.weights, self.n_outputs = weights, weights.shape[1]
        self.cost = len(centres) * (self.n_inputs + 30 * self.n_outputs)

    @cached_property
    def _norms(self) -> Array:
        """Each output's norm in the Hilbert space, with room for the rounding of terms that cancel."""
        squares = ROUNDING * np.abs(self.weights).sum(axis=0) ** 2
        for start in range(0, len(self.centres), _CHUNK):
            rows = slice(start, start + _CHUNK)
            values = self.kernel.derivative(self._squares(self.centres[rows]), 0) @ self.weights
            squares += (values * self.weights[rows]).sum(axis=0)
        return np.sqrt(np.abs(squares))

    def predict(self, points: Array) -> Array:
        return self.kernel.derivative(self._squares(self._scaled(points)), 0) @ self.weights

    def linearise(self, points: Array) -> tuple[Array, Pullback]:
        squares = self._squares(scaled := self._scaled(points))

        def pullback(weights: Array) -> Array:
            return self._pulled(scaled, self.kernel.derivative(squares, 1) * (weights @ self.weights.T)) / self.scales

        return self.kernel.derivative(squares, 0) @ self.weights, pullback

    def magnitude(self, points: Array) -> Array:
        return super().magnitude(points) + _CANCELLING * np.abs(self.weights).sum(axis=0).max()

    def relax(self, where: Neighbourhoods) -> Band:
        middle, half = self._scaled(where.middle), where.half / self.scales
        squares, radii = self._squares(middle), np.linalg.norm(half, axis=1, keepdims=True)
        values, rates = self.kernel.derivative(squares, 0), self.kernel.derivative(squares, 1)
        slopes = np.stack([self._pulled(middle, rates * own) for own in self.weights.T], axis=1)
        scores = values @ self.weights
        below, above = self._by_taylor(middle, half, squares, rates)
        # Where the Taylor bound leaves a band thinner than the function's own rise, the terms add little.
        rise = np.einsum("bkj,bj->bk", np.abs(slopes), half)
        loose = np.flatnonzero(~(above - below <= rise).all(axis=1))
        ranges = Interval(np.tile(-self._norms, (len(where), 1)), np.tile(self._norms, (len(where), 1)))
        if len(loose):
            parts = (each[loose] for each in (middle, half, radii, squares, values, rates))
            (ranges.low[loose], ranges.high[loose]), (low, high) = self._by_terms(*parts)
            below[loose], above[loose] = np.fmax(below[loose], low), np.fmin(above[loose], high)
        return Band(where, ranges, slopes / self.scales, Interval(scores + below, scores + above), half**2)

    def _by_taylor(self, middle: Array, half: Array, squares: Array, rates: Array) -> Interval:
        """The range of the scores less their tangent."""
        kernel, radii = self.kernel, np.linalg.norm(half, axis=1, keepdims=True)
        error = kernel.remainder(1, radii) * self._norms if 1 in kernel.remainders else np.inf * (radii + self._norms)
        below, above, moving = -error, error.copy(), np.flatnonzero(half.any(axis=0))
        if 2 not in kernel.remainders or not 0 < len(moving) <= _MOST_CURVED:
            return Interval(below, above)
        x, h, centres, count = middle[:, moving], half[:, moving], self.centres[:, moving], len(moving)
        products = (centres[:, :, None] * centres[:, None, :]).reshape(len(centres), -1)
        bends = 4 * kernel.derivative(squares, 2)
        for k, weights in enumerate(self.weights.T):
            own = bends * weights
            mixed = x[:, :, None] * (own.sum(axis=1, keepdims=True) * x / 2 - own @ centres)[:, None, :]
            hessian = (own @ products).reshape(-1, count, count) + mixed + mixed.transpose(0, 2, 1)
            hessian += 2 * (rates @ weights)[:, None, None] * np.eye(count)
            terms = hessian * h[:, :, None] * h[:, None, :] / 2
            total, diagonal = np.abs(terms).sum(axis=(1, 2)), np.einsum("bjj->bj", terms)
            total += kernel.remainder(2, radii[:, 0]) * self._norms[k]
            below[:, k] = np.fmax(below[:, k], np.maximum(diagonal, 0).sum(axis=1) - total)
            above[:, k] = np.fmin(above[:, k], total + np.minimum(diagonal, 0).sum(axis=1))
        return Interval(below, above)

    def _by_terms(
        self, middle: Array, half: Array, radii: Array, squares: Array, values: Array, rates: Array
    ) -> tuple[Interval, Interval]:
        """The range of the scores, and of the scores less their tangent. A term lies above its tangent in `s`."""
        near, far = np.maximum(np.sqrt(squares) - radii, 0) ** 2, (np.sqrt(squares) + radii) ** 2
        most, least = self.kernel.derivative(near, 0), self.kernel.derivative(far, 0)
        gaps = np.maximum(most - rates * (near - squares), least - rates * (far - squares)) - values
        rising, falling = np.maximum(self.weights, 0), np.minimum(self.weights, 0)
        bend = (rates @ self.weights) * radii**2
        return (
            Interval(least @ rising + most @ falling, most @ rising + least @ falling),
            Interval(gaps @ falling + np.minimum(bend, 0), gaps @ rising + np.maximum(bend, 0)),
        )

    def restrict(self, where: Neighbourhoods) -> Form:
        terms = self._terms()
        return Formulas([Formula(("sum", *map(line, own, terms)), self.n_inputs) for own in self.weights.T])
