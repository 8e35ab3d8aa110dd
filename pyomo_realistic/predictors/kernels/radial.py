"""The RBF and Matern kernels, and what the functions that are built on them share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from ...numerics import Array
from ..curves import line
from ..function import Function
from ..intervals import Term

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


class Radial(Function):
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
