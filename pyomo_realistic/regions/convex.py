"""What the regions of a single convex piece share: their units, their tolerances and their constant columns."""

from abc import abstractmethod

import numpy as np

from ..errors import InputError
from ..geometry.unions import Pieces
from ..numerics import FEASIBILITY, ROUNDING, Array, held_tolerances
from .base import spans_of
from .storage import StoredRegion


class ConvexRegion(StoredRegion):
    """`spans` has the unit of each column: its robust span, or for a constant column the size of its value."""

    def _fit(self, points: Array) -> None:
        spans = spans_of(points)
        if not spans.any():
            raise InputError("A region needs at least 2 distinct rows, and all rows of the data are the same.")
        self.points, self._constant = points, spans == 0
        self.spans = np.where(self._constant, np.abs(points[0]) + (points[0] == 0), spans)
        # Summed about a row, so that an offset costs no digits and a constant column is exact.
        self.mean = points[0] + (points - points[0]).mean(axis=0)

    @abstractmethod
    def _facing(self, points: Array) -> tuple[Array, Array]:
        """For each point a normal that faces it, and the most that `normal . (x - mean)` reaches in the region."""

    def excludes(self, lower: Array, upper: Array) -> Array:
        """A box is excluded by the supporting plane that faces its middle."""
        excluded, boxes = np.zeros(len(lower), dtype=bool), np.isfinite(upper - lower).all(axis=1)
        lower, upper = lower[boxes], upper[boxes]
        normals, limits = self._facing((lower + upper) / 2)
        corners = np.where(normals > 0, lower, upper)
        room = (FEASIBILITY + ROUNDING * (np.abs(corners) / self.spans).sum(axis=1)) * (np.abs(normals) @ self.spans)
        excluded[boxes] = (normals * (corners - self.mean)).sum(axis=1) > limits + 2 * room
        return excluded

    def _keeps_constants(self, points: Array) -> Array:
        """For each point, whether it has the value of each constant column, by the rule of an `LOFRegion`."""
        columns = np.flatnonzero(self._constant[: points.shape[1]])
        values = self.points[:1, columns]
        return (np.abs(points[:, columns] - values) <= held_tolerances(values)).all(axis=1)

    def _single_piece(self, lower: Array, upper: Array) -> Pieces:
        """The region's piece in this box. A mean of categories is no point, so a row stands in."""
        centre = self.mean.clip(lower, upper)
        if not self.features.numeric:
            centre = self._central_row(centre)
        return Pieces.box(lower, upper, centre)

    def _central_row(self, mean: Array) -> Array:
        return self.points[self.nearest(mean, 1)[0]]
