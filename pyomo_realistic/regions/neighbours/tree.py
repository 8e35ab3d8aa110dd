"""Neighbours in few columns, from SciPy's k-d tree."""

import math
from itertools import chain

import numpy as np

from ...numerics import Array
from ..blocks import CACHE_CELLS, blocks
from .index import SAME_DISTANCE, Index, break_ties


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
            return np.logical_or.reduce(hits)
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
        unsettled = np.flatnonzero(distances[:, -1] <= distances[:, k - 1] * (1 + SAME_DISTANCE))
        distances, positions = break_ties(distances, positions, k)
        if count < len(self.rows):
            for block in blocks(len(unsettled), 8 * CACHE_CELLS // count):
                again = unsettled[block]
                distances[again], positions[again] = self._query(points[again], k, 4 * spare + 12)
        return distances, positions
