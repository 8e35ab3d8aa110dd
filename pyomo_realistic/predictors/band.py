"""A relaxation by two parallel planes for each output, which suits any smooth function."""

import numpy as np

from ..geometry.neighbourhoods import Neighbourhoods
from ..numerics import TINY, Array
from .function import HUGE, LinearBound, Relaxation
from .intervals import Interval


class Band(Relaxation):
    """`f(x)` is in `values`, and `f(x) - slopes . (x - middle)` is in `offsets`. NaN stands for no bound.

    `slopes` has the shape (boxes, outputs, inputs). `causes` weigh each input's part in the width of the band.
    """

    def __init__(
        self, where: Neighbourhoods, values: Interval, slopes: Array, offsets: Interval, causes: Array
    ) -> None:
        reach = np.einsum("bkj,bj->bk", np.abs(slopes), where.half)
        lower = np.fmax(np.fmax(values.low, offsets.low - reach), -np.inf)
        upper = np.fmin(np.fmin(values.high, offsets.high + reach), np.inf)
        lower, upper = np.minimum(lower, upper), np.maximum(lower, upper)  # Rounding must not empty a single value.
        shift = np.einsum("bkj,bj->bk", slopes, where.middle)
        narrower = np.isfinite(shift) & (offsets.high - offsets.low < upper - lower)
        self._slopes = np.where(narrower[:, :, None], slopes, 0)
        self._low = np.where(narrower, offsets.low - shift, lower)
        self._high = np.where(narrower, offsets.high - shift, upper)
        causes = np.nan_to_num(causes, posinf=HUGE)
        self._shares = causes / (causes.sum(axis=1, keepdims=True) + TINY)
        super().__init__(where, lower, upper)

    def above(self, weights: Array) -> LinearBound:
        slopes, ends = self._slopes, np.where(weights > 0, self._high, self._low)
        return LinearBound(
            np.einsum("bk,bkj->bj", weights, slopes),
            (weights * np.where(weights == 0, 0, ends)).sum(axis=1),
            lambda points, rate: np.einsum("bkj,bj->bk", slopes, points) + ends,
        )

    def split_scores(self, weights: Array) -> tuple[Array, Array]:
        widths = np.clip(self._high - self._low, 0, HUGE)
        return (np.abs(weights) * widths).sum(axis=1, keepdims=True) * self._shares, self.where.middle
