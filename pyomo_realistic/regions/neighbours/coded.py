"""Neighbours where categories of many levels are one column of codes each, and not a column for each level."""

from itertools import product

import numpy as np

from ...geometry import norms
from ...numerics import Array
from ..blocks import for_each_block
from .index import SAME_DISTANCE, Index, break_ties

#: The distance of a row that belongs to another view.
_ENDLESS = np.finfo(float).max / 2
#: How many such rows a first query allows for. A row of the data always finds itself.
_SPARE = 2


class CodedIndex(Index):
    """The last `len(steps)` columns are whole codes. Two that differ are `steps[j]` apart, under the norm 1 or 2.

    A *view* takes some of the categories as numbers, and charges for a change in each of the others. No row is nearer
    in a view than in truth, and each is as near in the view of the categories that it shares with the point.
    """

    def __init__(self, rows: Array, norm: float, steps: Array) -> None:
        super().__init__(rows, norm)
        self._steps, self._width = steps, rows.shape[1] - len(steps)
        self._codes = rows[:, self._width :]
        self._shared = np.array(list(product([True, False], repeat=len(steps))))
        self._charges = norms.length(~self._shared * steps, norm)
        self._views: dict[int, Index] = {}

    @property
    def _block_size(self) -> int:
        return 512

    def _seen(self, points: Array, view: int) -> Array:
        """A category that is charged for is a constant, so that a view has a column even without numbers."""
        return points * np.append(np.ones(self._width), self._steps * self._shared[view])

    def _view(self, view: int) -> Index:
        from . import index_rows

        if view not in self._views:
            self._views[view] = index_rows(self._seen(self.rows, view), self.norm)
        return self._views[view]

    def gaps(self, points: Array, positions: Array) -> Array:
        gaps = super().gaps(points, positions)
        gaps[..., self._width :] = (gaps[..., self._width :] > 0) * self._steps
        return gaps

    def among_themselves(self, k: int) -> tuple[Array, Array]:
        return self._completed(self.rows, *self._view(0).among_themselves(k))

    def _query(self, points: Array, k: int) -> tuple[Array, Array]:
        return self._completed(points, *self._view(0).query(self._seen(points, 0), k))

    def _completed(self, points: Array, distances: Array, positions: Array) -> tuple[Array, Array]:
        """Neighbours in the first view are true ones, as far as they are nearer than any change of category."""
        k = positions.shape[1]
        lacking = (distances * (1 + SAME_DISTANCE) >= self._steps.min()).sum(axis=1)
        unsure = np.argsort(lacking, kind="stable")[(lacking == 0).sum() :]

        def work(block: slice) -> None:
            own = unsure[block]
            found = [self._within(0, points[own], distances[own], positions[own])]
            found += [self._nearest(view, points[own], lacking[own], k) for view in range(1, len(self._shared))]
            lengths, rows = map(np.hstack, zip(*found, strict=True))
            order = np.arange(len(own))[:, None], lengths.argsort(axis=1, kind="stable")
            distances[own], positions[own] = break_ties(lengths[order], rows[order], k)

        for view in range(len(self._shared) if len(unsure) else 0):
            self._view(view)  # Once, and not in each thread.
        for_each_block(work, len(unsure), self._block_size)
        return distances, positions

    def _nearest(self, view: int, points: Array, counts: Array, k: int) -> tuple[Array, Array]:
        """Each point's `counts` nearest rows of those that belong to a view, if they can be among its `k` nearest."""
        index, seen, asked = self._view(view), self._seen(points, view), min(counts.max() + _SPARE, k)
        distances, positions = self._within(view, points, *index.query(seen, asked))
        short = np.flatnonzero((distances < _ENDLESS).sum(axis=1) < counts)
        if asked < k and len(short):
            room = [(0, 0), (0, k - asked)]
            distances, positions = np.pad(distances, room, constant_values=_ENDLESS), np.pad(positions, room)
            distances[short], positions[short] = self._within(view, points[short], *index.query(seen[short], k))
        return distances, positions

    def _within(self, view: int, points: Array, distances: Array, positions: Array) -> tuple[Array, Array]:
        """True distances from those in a view. A row belongs to the view of the categories that it shares."""
        shares = self._codes[positions] == points[:, None, self._width :]
        charged = (distances**self.norm + self._charges[view] ** self.norm) ** (1 / self.norm)
        return np.where((shares == self._shared[view]).all(axis=2), charged, _ENDLESS), positions

    def covers(self, points: Array, radii: Array) -> Array:
        covered = np.zeros(len(points), dtype=bool)
        for view, charge in enumerate(self._charges):
            if not covered.all() and radii.max() >= charge:
                left = np.where(radii >= charge, norms.remainder(np.abs(radii), charge, self.norm), -1)
                covered[~covered] = self._view(view).covers(self._seen(points[~covered], view), left)
        return covered
