"""Sums of radial kernels, and a Gaussian process's standard deviation. Inputs are divided by their length scales.

The weights of such a sum are often huge and of mixed signs, so bounds on its terms are of little use. But
`f(x) = <f, k(x, .)>` in the kernel's Hilbert space, so Taylor's remainder is at most `|f|` times that of `k(x, .)`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist

from ..geometry.neighbourhoods import Neighbourhoods
from ..numerics import ROUNDING, TINY, Array
from .band import Band
from .curves import line
from .formula import Formula, Formulas
from .function import Form, Function, Pullback
from .intervals import Interval, Term

#: With more moving inputs than this, the Hessian costs more than it gains.
_MOST_CURVED = 12
#: Rows of the kernel matrix that are held at once.
_CHUNK = 1000
#: Stands in for a distance of zero, at which a rough kernel has no slope.
_NEAR = 1e-12


@dataclass(frozen=True)
class Kernel:
    """`k(s)` of the squared distance `s`. It falls from 1, and is convex.

    `derivative(s, order)` is that of `k`. At a distance `r`, the remainder of `k(x, .)` after Taylor's polynomial of
    degree `m` has a norm of at most `factor * r ** exponent`, from `remainders[m]`. `steepness` is `-2 k'(0)`.
    """

    derivative: Callable[[Array, int], Array]
    term: Callable[[Term], Term]
    remainders: dict[int, tuple[float, float]]
    steepness: float

    def remainder(self, degree: int, radii: Array) -> Array:
        factor, exponent = self.remainders[degree]
        return factor * radii**exponent


def _gaussian(s: Array, order: int) -> Array:
    return (-0.5) ** order * np.exp(-0.5 * s)


def _gaussian_term(s: Term) -> Term:
    return "exp", line(-0.5, s)


def _matern(twice_nu: int, s: Array, order: int) -> Array:
    a = np.sqrt(twice_nu * s)
    if order == 0:
        return np.exp(-a) * (1 if twice_nu == 1 else 1 + a if twice_nu == 3 else 1 + a + a * a / 3)
    if order == 2:
        return np.exp(-a) * (25 / 12)  # No rougher kernel is asked for this.
    return np.exp(-a) * (-0.5 / np.maximum(a, _NEAR) if twice_nu == 1 else -1.5 if twice_nu == 3 else -5 / 6 * (1 + a))


def _matern_term(twice_nu: int, s: Term) -> Term:
    a = ("power", line(twice_nu, s), 0.5)
    factor = ("sum", ("constant", 1.0), *[a, line(twice_nu / 3, s)][: twice_nu // 2])
    return "product", factor, ("exp", line(-1, a))


def _matern_kernel(twice_nu: int, remainders: dict[int, tuple[float, float]], steepness: float) -> Kernel:
    return Kernel(partial(_matern, twice_nu), partial(_matern_term, twice_nu), remainders, steepness)


#: By Matern's `nu`. With `k` as a function of `r`, the m-th derivative of `k(x, .)` has the squared norm `|k^(2m)(0)|`,
#: and moves by the root of `2 |k^(2m)(0) - k^(2m)(r)|`. The remainders are integrals of these.
KERNELS = {
    np.inf: Kernel(_gaussian, _gaussian_term, {1: (3**0.5 / 2, 2), 2: (15**0.5 / 6, 3)}, 1),
    2.5: _matern_kernel(5, {1: (2.5, 2), 2: (4 / 15 * (400 / 3 * 5**0.5) ** 0.5, 2.5)}, 5 / 3),
    1.5: _matern_kernel(3, {1: (2 / 3 * (12 * 3**0.5) ** 0.5, 1.5)}, 3),
    0.5: _matern_kernel(1, {0: (2**0.5, 0.5)}, np.inf),
}


class _Radial(Function):
    def __init__(self, kernel: Kernel, centres: Array, scales: Array | float) -> None:
        self.kernel, self.n_inputs = kernel, centres.shape[1]
        self.origin, self.scales = centres.mean(axis=0), scales * np.ones(self.n_inputs)
        self.centres = self._scaled(centres)

    def _scaled(self, points: Array) -> Array:
        return (points - self.origin) / self.scales

    def _squares(self, scaled: Array) -> Array:
        return cdist(scaled, self.centres, "sqeuclidean")

    def _pulled(self, scaled: Array, factors: Array) -> Array:
        """The gradient of `factors . squares`, in the scaled inputs."""
        return 2 * (factors.sum(axis=1, keepdims=True) * scaled - factors @ self.centres)

    def _terms(self) -> list[Term]:
        def square(j: int, centre: float) -> Term:
            return "power", line(1 / self.scales[j], ("input", j), -self.origin[j] / self.scales[j] - centre), 2

        return [self.kernel.term(("sum", *(square(*pair) for pair in enumerate(own)))) for own in self.centres]


class KernelSum(_Radial):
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
        # Rounding is allowed for at `LEAST_PRECISION`, which is far more than these terms lose.
        cancelling = 1e-4 * np.abs(self.weights).sum(axis=0).max()
        return super().magnitude(points) + cancelling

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


class PosteriorDeviation(_Radial):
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
