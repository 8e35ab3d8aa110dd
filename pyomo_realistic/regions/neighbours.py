"""Exact nearest neighbours: a k-d tree for few columns, and a screened scan for many.

Distances come from float64 differences, so an offset in the data costs no precision. Distances that agree
to rounding are tied and the earlier row wins, so neither the method nor the order of the columns matters.
"""

import math
from abc import ABC, abstractmethod
from itertools import chain

import numpy as np

from ..features import Array
from .blocks import CACHE_CELLS, blocks, for_each_block
from .screens import GridScreen, ProductScreen

TIE = 1e-12


class Index(ABC):
    """The rows of a table, ready for searches in one norm."""

    def __init__(self, rows: Array, norm: float) -> None:
        self.rows = rows
        self.norm = norm

    def query(self, points: Array, k: int) -> tuple[Array, Array]:
        """Distances to and positions of the `k` rows nearest to each point, nearest first."""
        distances, positions = np.empty((len(points), k)), np.empty((len(points), k), dtype=np.intp)

        def work(block: slice) -> None:
            distances[block], positions[block] = self._query(points[block], k)

        for_each_block(work, len(points), self._block_size)
        return distances, positions

    def among_themselves(self, k: int) -> tuple[Array, Array]:
        """For each row, itself and then its `k` nearest rows."""
        return self.query(self.rows, k + 1)

    @abstractmethod
    def covers(self, points: Array, radii: Array) -> Array:
        """For each point, whether some row is within its own radius of it. A negative radius is no ball."""

    @property
    @abstractmethod
    def _block_size(self) -> int: ...

    @abstractmethod
    def _query(self, points: Array, k: int) -> tuple[Array, Array]: ...


class TreeIndex(Index):
    _block_size = 512

    def __init__(self, rows: Array, norm: float) -> None:
        from scipy.spatial import cKDTree

        super().__init__(rows, norm)
        self._tree = cKDTree(rows, leafsize=24, balanced_tree=False)

    def among_themselves(self, k: int) -> tuple[Array, Array]:
        # In the tree's own order, successive queries find their leaves in the cache.
        order = self._tree.indices
        distances, positions = self.query(self.rows[order], k + 1)
        back = np.empty_like(order)
        back[order] = np.arange(len(order))
        return distances[back], positions[back]

    def covers(self, points: Array, radii: Array) -> Array:
        from scipy.spatial import cKDTree, distance

        if len(points) <= 128:
            metric = {1: "cityblock", 2: "euclidean", math.inf: "chebyshev"}[self.norm]
            parts = blocks(len(self.rows), 8 * CACHE_CELLS // len(points))
            hits = [(distance.cdist(points, self.rows[p], metric) <= radii[p]).any(axis=1) for p in parts]
            return np.array(hits).any(axis=0)
        # Each ball has its own radius, so the balls query a tree of the points.
        tree, covered = cKDTree(points), np.zeros(len(points), dtype=bool)
        balls = np.flatnonzero(radii >= 0)
        for block in blocks(len(balls), 4096):
            inside = tree.query_ball_point(self.rows[balls[block]], radii[balls[block]], p=self.norm)
            covered[np.fromiter(chain.from_iterable(inside), dtype=np.intp)] = True
        return covered

    def _query(self, points: Array, k: int, spare: int = 1) -> tuple[Array, Array]:
        count = min(k + spare, len(self.rows))
        found = self._tree.query(points, count, p=self.norm)
        distances, positions = (part.reshape(len(points), count) for part in found)
        # Where the last row found ties with the k-th, an earlier row may tie too.
        unsettled = np.flatnonzero(distances[:, -1] <= distances[:, k - 1] * (1 + TIE))
        distances, positions = _break_ties(distances, positions, k)
        if count < len(self.rows):
            for block in blocks(len(unsettled), 8 * CACHE_CELLS // count):
                again = unsettled[block]
                distances[again], positions[again] = self._query(points[again], k, 4 * spare + 12)
        return distances, positions


class ScanIndex(Index):
    """Bounds every distance from below, and measures only the rows that the bounds cannot rule out."""

    def __init__(self, rows: Array, norm: float) -> None:
        super().__init__(rows, norm)
        self._screen = ProductScreen(rows) if norm == 2 else GridScreen(rows, norm)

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
        owners, rows = _pairs(bounds <= self._screen.limits(measured.max(axis=1))[:, None])
        extra = self._measure(points, owners, rows)
        rivals = extra <= measured.max(axis=1)[owners] * (1 + TIE)
        owners, rows, extra = owners[rivals], rows[rivals], extra[rivals]

        slots = k + np.arange(len(owners)) - np.searchsorted(owners, each)[owners]
        distances = np.full((len(points), slots.max(initial=k - 1) + 1), np.finfo(float).max / 2)
        positions = np.zeros(distances.shape, dtype=np.intp)
        distances[:, :k], positions[:, :k] = measured, seeds
        distances[owners, slots], positions[owners, slots] = extra, rows
        order = each[:, None], distances.argsort(axis=1)
        return _break_ties(distances[order], positions[order], k)

    def _measure(self, points: Array, owners: Array, rows: Array) -> Array:
        """The distance from `points[owners[i]]` to row `rows[i]`, for each `i`."""
        distances = np.empty(len(rows))
        for block in blocks(len(rows), CACHE_CELLS // points.shape[1]):
            gaps = self.rows.take(rows[block], axis=0)
            gaps -= points.take(owners[block], axis=0)
            distances[block] = lengths(gaps, self.norm)
        return distances


def index_rows(rows: Array, norm: float) -> Index:
    """The faster index. A tree prunes only while its rows far outnumber the 2^columns corners of a cell."""
    count, width = rows.shape
    narrow = count < 200 or width <= max(math.log2(count) - 5, 5)
    return TreeIndex(rows, norm) if narrow else ScanIndex(rows, norm)


def lengths(gaps: Array, norm: float) -> Array:
    """The norm along the last axis. It overwrites `gaps`."""
    if norm == 2:
        return np.sqrt(np.einsum("...i,...i->...", gaps, gaps))
    np.abs(gaps, out=gaps)
    return np.einsum("...i->...", gaps) if norm == 1 else gaps.max(axis=-1)


def _pairs(mask: Array) -> tuple[Array, Array]:
    return np.divmod(np.flatnonzero(mask), mask.shape[1])  # Far faster than a two-dimensional `nonzero`.


def _least(bounds: Array, k: int) -> Array:
    """For each point, `k` different rows of nearly the least bounds: the best row of the best `k` buckets."""
    points, count = bounds.shape
    depth = max(count // max(16 * k, math.isqrt(k * count) * 2), 1)
    buckets = count // depth
    stacked = bounds[:, : depth * buckets].reshape(points, depth, buckets)
    best = np.argpartition(stacked.min(axis=1), k - 1, axis=1)[:, :k]
    return stacked[np.arange(points)[:, None], :, best].argmin(axis=2) * buckets + best


def _break_ties(distances: Array, positions: Array, k: int) -> tuple[Array, Array]:
    """The first `k` of each point's sorted neighbours, with each run of ties put in the order of the rows."""
    steps = distances[:, 1:] > distances[:, :-1] * (1 + TIE)
    tied = np.flatnonzero(~steps[:, :k].all(axis=1))
    if len(tied):
        keys = positions[tied].astype(np.int64)
        keys[:, 1:] += steps[tied].cumsum(axis=1, dtype=np.int64) << 32
        positions[tied] = np.sort(keys, axis=1) & (2**32 - 1)
    return distances[:, :k], positions[:, :k]
