"""A Gaussian process's standard deviation."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from ...geometry.neighbourhoods import Neighbourhoods
from ...numerics import ROUNDING, TINY, Array
from ..band import Band
from ..curves import line
from ..formula import Formula
from ..function import Form, Pullback
from ..intervals import Interval
from .radial import Kernel, Radial


class PosteriorDeviation(Radial):
    """`sqrt(variance - |cholesky^-1 (amplitude k(x, centres) + constant)| ** 2)`.

    That is the norm of a vector which is a contraction of `k(x, .)`, so its remainder is no larger.
    """

    n_outputs = 1

    def __init__(
        self,
        kernel: Kernel,
        centres: Array,
        scales: Array,
        cholesky: Array,
        amplitude: float,
        constant: float,
        noise: float,
    ) -> None:
        super().__init__(kernel, centres, scales)
        self.cholesky, self.amplitude, self.constant = cholesky, amplitude, constant
        self.variance = amplitude + constant + noise
        self.least = np.sqrt(noise)
        self.cost = len(centres) ** 2

    def _whitened(self, rows: Array, trans: int = 0) -> Array:
        return solve_triangular(self.cholesky, rows.T, trans, lower=True, check_finite=False).T

    def _deviations(self, squares: Array) -> tuple[Array, Array]:
        whitened = self._whitened(self.amplitude * self.kernel.derivative(squares, 0) + self.constant)
        return np.sqrt(np.maximum(self.variance - (whitened**2).sum(axis=1, keepdims=True), 0)), whitened

    def predict(self, points: Array) -> Array:
        return self._deviations(self._squares(self._scaled(points)))[0]

    def linearise(self, points: Array) -> tuple[Array, Pullback]:
        squares = self._squares(scaled := self._scaled(points))
        deviations, whitened = self._deviations(squares)
        factors = -self.amplitude * self.kernel.derivative(squares, 1) * self._whitened(whitened, trans=1)
        gradient = self._pulled(scaled, factors) / self.scales * (deviations > 0) / (deviations + TINY)
        return deviations, lambda weights: weights * gradient

    def magnitude(self, points: Array) -> Array:
        return self.variance / (self.predict(points)[:, 0] + np.sqrt(ROUNDING * self.variance))

    def relax(self, where: Neighbourhoods) -> Band:
        middle, half = self._scaled(where.middle), where.half / self.scales
        squares, radii = self._squares(middle), np.linalg.norm(half, axis=1, keepdims=True)
        deviations, whitened = self._deviations(squares)
        slopes, reach = np.zeros_like(middle), np.zeros_like(deviations)
        smooth = 1 in self.kernel.remainders
        rates = 2 * self.amplitude * self.kernel.derivative(squares, 1)
        for j in np.flatnonzero(half.any(axis=0)) if smooth else ():
            along = self._whitened(rates * (middle[:, [j]] - self.centres[:, j]))
            slopes[:, j] = -(along * whitened).sum(axis=1)
            left = self.amplitude * self.kernel.steepness * (1 + ROUNDING) - (along**2).sum(axis=1)
            reach[:, 0] += half[:, j] * np.sqrt(np.abs(left))
        error = np.sqrt(self.amplitude) * self.kernel.remainder(int(smooth), radii)
        values = Interval(
            np.maximum(deviations - reach - error, self.least),
            np.minimum(deviations + reach + error, np.sqrt(self.variance)),
        )
        offsets = Interval(deviations - error, deviations + error + reach**2 / (2 * deviations))
        return Band(where, values, (slopes / deviations / self.scales)[:, None], offsets, half**2)

    def restrict(self, where: Neighbourhoods) -> Form:
        covariances = [Formula(line(self.amplitude, term, self.constant), self.n_inputs) for term in self._terms()]
        return Deviation(covariances, self.cholesky, self.variance)


@dataclass(eq=False)
class Deviation(Form):
    """The root of `variance - |v| ** 2`, where `cholesky @ v` are the `covariances`."""

    covariances: list[Formula]
    cholesky: Array
    variance: float
