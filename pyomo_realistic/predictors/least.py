"""The least of some linear functions, whose coefficients are constant inputs."""

import numpy as np

from ..geometry.neighbourhoods import Neighbourhoods
from ..numerics import TINY, Array
from .function import Function, LinearBound, Relaxation


class Least(Function):
    """`sign * min over r of (a[r] . x + b[r])`. The inputs are `x`, and then `a[r]` and `b[r]` for each `r`.

    >>> Least(width=1, count=2, sign=1).predict(np.array([[3.0, 2.0, 0.0, 0.0, 5.0]]))
    array([[5.]])
    """

    n_outputs = 1

    def __init__(self, width: int, count: int, sign: int) -> None:
        self.width, self.count, self.sign = width, count, sign
        self.n_inputs = width + count * (width + 1)
        self.cost = 10 * self.n_inputs

    def lines(self, points: Array) -> tuple[Array, Array]:
        """`a` and `b`."""
        table = points[:, self.width :].reshape(len(points), self.count, self.width + 1)
        return table[..., :-1], table[..., -1]

    def predict(self, points: Array) -> Array:
        slopes, sides = self.lines(points)
        return self.sign * (np.einsum("irj,ij->ir", slopes, points[:, : self.width]) + sides).min(axis=1, keepdims=True)

    def relax(self, where: Neighbourhoods) -> Relaxation:
        return _ByOneLine(self, where)


class _ByOneLine(Relaxation):
    """The least is at most the line that is least at the middle, and at least that line less `_error`."""

    def __init__(self, least: Least, where: Neighbourhoods) -> None:
        (slopes, sides), each = least.lines(where.lower), np.arange(len(where))
        box = where.lower[:, None, : least.width], where.upper[:, None, : least.width]
        lows, highs = sides - _most(-slopes, *box), sides + _most(slopes, *box)
        chosen = np.nan_to_num(lows + highs, nan=np.inf).argmin(axis=1)
        self._sign, self._slope, self._side = least.sign, slopes[each, chosen], sides[each, chosen]
        self._error = (self._side[:, None] - sides + _most(self._slope[:, None] - slopes, *box)).max(axis=1)
        ends = least.sign * np.array([lows.min(axis=1), highs.min(axis=1)])[:: least.sign, :, None]
        super().__init__(where, ends[0], ends[1])

    def above(self, weights: Array) -> LinearBound:
        factors, width = self._sign * weights, self._slope.shape[1]
        slopes, sides = np.zeros_like(self.where.lower), self._side - np.where(factors[:, 0] < 0, self._error, 0)
        slopes[:, :width] = factors * self._slope

        def follow(points: Array, rate: float) -> Array:
            return self._sign * (np.einsum("ij,ij->i", self._slope, points[:, :width]) + sides)[:, None]

        return LinearBound(slopes, factors[:, 0] * sides, follow)

    def split_scores(self, weights: Array) -> tuple[Array, Array]:
        half = self.where.half
        shares = half / (half.sum(axis=1, keepdims=True) + TINY)
        return np.abs(weights) * self._error[:, None] * shares, self.where.middle


def _most(slopes: Array, lower: Array, upper: Array) -> Array:
    """The largest `slopes . x` in a box, which may be endless."""
    return (slopes * np.where(slopes > 0, upper, np.where(slopes < 0, lower, 0))).sum(axis=2)
