"""Neighbours in many columns, from a scan of all the rows."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...numerics import Array
from ..blocks import CACHE_CELLS, blocks, for_each_block
from .index import SAME_DISTANCE, Index, break_ties, lengths
from .screens import GridScreen, ProductScreen, Screen


class ScanIndex(Index):
    """Bounds every distance from below, and measures only the rows that the bounds cannot rule out."""

    def __init__(self, rows: Array, norm: float) -> None:
        super().__init__(rows, norm)
        self._screen: Screen = ProductScreen(rows) if norm == 2 else GridScreen(rows, norm)

    @property
    def _block_size(self) -> int:
        return min(max(2**23 // len(self.rows), 16), 256)

    def covers(self, points: Array, radii: Array) -> Array:
        covered = np.zeros(len(points), dtype=bool)
        limits = np.where(radii >= 0, self._screen.limits(radii), -np.inf).astype(np.float32)

        def work(block: slice) -> None:
            owners, rows = _pairs(self._screen.bounds(points[block]) <= limits)
            inside = self._measure(points[block], owners, rows) <= radii[rows]
            covered[block][owners[inside]] = True

        for_each_block(work, len(points), self._block_size)
        return covered

    def _query(self, points: Array, k: int) -> tuple[Array, Array]:
        bounds = self._screen.bounds(points)
        each = np.arange(len(points))
        # Any k rows bound the k-th distance from above. Those of least bound do so tightly.
        seeds = _least(bounds, k)
        measured = self._measure(points, each.repeat(k), seeds.ravel()).reshape(-1, k)
        bounds[each[:, None], seeds] = np.inf
        reach = measured.max(axis=1)
        owners, rows = self._candidates(points, bounds, reach, k)
        extra = self._measure(points, owners, rows)
        rivals = extra <= reach[owners] * (1 + SAME_DISTANCE)
        owners, rows, extra = owners[rivals], rows[rivals], extra[rivals]

        slots = k + _ranks(owners)
        distances = np.full((len(points), slots.max(initial=k - 1) + 1), np.finfo(float).max / 2)
        positions = np.zeros(distances.shape, dtype=np.intp)
        distances[:, :k], positions[:, :k] = measured, seeds
        distances[owners, slots], positions[owners, slots] = extra, rows
        order = each[:, None], distances.argsort(axis=1)
        return break_ties(distances[order], positions[order], k)

    def _candidates(self, points: Array, bounds: Array, reach: Array, k: int) -> tuple[Array, Array]:
        """Pairs of a point and a row that may be among its `k` nearest, which are within `reach`."""
        return _pairs(bounds <= self._screen.limits(reach)[:, None])

    def _measure(self, points: Array, owners: Array, rows: Array) -> Array:
        """The distance from `points[owners[i]]` to row `rows[i]`, for each `i`."""
        distances = np.empty(len(rows))
        for block in blocks(len(rows), CACHE_CELLS // points.shape[1]):
            gaps = self.rows.take(rows[block], axis=0)
            gaps -= points.take(owners[block], axis=0)
            distances[block] = lengths(gaps, self.norm)
        return distances


class MaximumScanIndex(ScanIndex):
    """A scan under l-infinity, where pixels and categories tie with thousands of rows at the k-th distance.

    A row that is no nearer than that, and comes after `k` rows that are as near, need not be measured.
    """

    _screen: GridScreen

    def _candidates(self, points: Array, bounds: Array, reach: Array, k: int) -> tuple[Array, Array]:
        limits = self._screen.limits(reach)
        # At a whole span, as for a changed category, the bounds alone show which rows are no nearer.
        spanning = np.flatnonzero(np.abs(reach - self._screen.span) <= reach * SAME_DISTANCE / 2)
        spanning = self._settled(points, spanning.repeat(k), np.tile(np.arange(k), len(spanning)), reach, k)
        limits[spanning] = self._screen.below_span
        candidates = bounds <= limits[:, None]
        candidates[spanning, :k] = np.isfinite(bounds[spanning, :k])
        owners, rows = _pairs(candidates)
        if len(rows) <= 8 * k * len(points):
            return owners, rows
        late = np.flatnonzero(self._no_nearer(points, owners, rows, bounds[owners, rows], reach))
        is_first = _ranks(owners[late]) < k
        first, later = late[is_first], late[~is_first]
        beaten = later[self._settled(points, owners[first], rows[first], reach, k)[owners[later]]]
        return np.delete(owners, beaten), np.delete(rows, beaten)

    def _settled(self, points: Array, owners: Array, rows: Array, reach: Array, k: int) -> Array:
        """For each point, whether these pairs give it `k` rows within its reach."""
        within = self._measure(points, owners, rows) <= reach[owners] * (1 + SAME_DISTANCE / 2)
        return np.bincount(owners[within], minlength=len(points)) == k

    def _no_nearer(self, points: Array, owners: Array, rows: Array, bounds: Array, reach: Array) -> Array:
        """For each pair, whether the few columns that gave its bound already put it at `reach` or beyond."""
        run, starts = min(GridScreen.RUN, points.shape[1]), self._screen.witnesses(bounds)
        row_runs, point_runs = (sliding_window_view(table, run, axis=1) for table in (self.rows, points))
        far = np.empty(len(rows), dtype=bool)
        for part in blocks(len(rows), CACHE_CELLS // run):
            gaps = row_runs[rows[part], starts[part]] - point_runs[owners[part], starts[part]]
            far[part] = (np.abs(gaps, out=gaps) >= reach[owners[part], None] * (1 - SAME_DISTANCE / 2)).any(axis=1)
        return far


def _pairs(mask: Array) -> tuple[Array, Array]:
    return np.divmod(np.flatnonzero(mask), mask.shape[1])  # Far faster than a two-dimensional `nonzero`.


def _ranks(owners: Array) -> Array:
    """For each entry of an ascending array, how many equal entries come before it."""
    counts = np.bincount(owners)
    return np.arange(len(owners)) - (counts.cumsum() - counts)[owners]


def _least(bounds: Array, k: int) -> Array:
    """For each point, `k` different rows of nearly the least bounds: the best row of the best `k` buckets."""
    points, count = bounds.shape
    depth = max(count // max(16 * k, math.isqrt(k * count) * 2), 1)
    buckets = count // depth
    stacked = bounds[:, : depth * buckets].reshape(points, depth, buckets)
    best = np.argpartition(stacked.min(axis=1), k - 1, axis=1)[:, :k]
    return stacked[np.arange(points)[:, None], :, best].argmin(axis=2) * buckets + best
