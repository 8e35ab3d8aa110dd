"""Neighbours where categories of many levels are one column of codes each, and not a column for each level."""

from itertools import product

import numpy as np

from ...geometry import norms
from ...numerics import Array
from ..blocks import blocks
from .index import TIE, Index, break_ties, lengths


class CodedIndex(Index):
    """The last `len(steps)` columns are whole codes. Two that differ are `steps[j]` apart, under the norm 1 or 2.

    A *view* takes some of the categories as numbers, and charges for a change in each of the others. No row is nearer
    in a view than in truth, and each is as near in the view of the categories that it shares with the point.
    """

    def __init__(self, rows: Array, norm: float, steps: Array) -> None:
        super().__init__(rows, norm)
        self._steps, self._width = steps, rows.shape[1] - len(steps)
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
        """Neighbours in the first view are the true ones, if they are all nearer than any change of category."""
        unsure = np.flatnonzero(distances[:, -1] * (1 + TIE) >= self._steps.min())
        for block in blocks(len(unsure), self._block_size):
            own = unsure[block]
            distances[own], positions[own] = self._merged(points[own], positions[own])
        return distances, positions

    def _merged(self, points: Array, first: Array) -> tuple[Array, Array]:
        """The nearest among the neighbours in all views, given those in the first."""
        k = first.shape[1]
        others = [self._view(view).query(self._seen(points, view), k)[1] for view in range(1, len(self._shared))]
        positions = np.sort(np.hstack([first, *others]), axis=1)
        distances = lengths(self.gaps(points, positions), self.norm)
        distances[:, 1:][positions[:, 1:] == positions[:, :-1]] = np.finfo(float).max / 2
        order = np.arange(len(points))[:, None], distances.argsort(axis=1, kind="stable")
        return break_ties(distances[order], positions[order], k)

    def covers(self, points: Array, radii: Array) -> Array:
        covered = np.zeros(len(points), dtype=bool)
        for view, charge in enumerate(self._charges):
            if not covered.all() and radii.max() >= charge:
                left = np.where(radii >= charge, norms.remainder(np.abs(radii), charge, self.norm), -1)
                covered[~covered] = self._view(view).covers(self._seen(points[~covered], view), left)
        return covered
