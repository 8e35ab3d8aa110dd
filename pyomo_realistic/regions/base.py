"""The contract of a region: a union of convex pieces, and a test of a point."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..features import Array, Features


@dataclass(frozen=True, eq=False)
class Pieces:
    """A neighbourhood around each piece, in encoded columns and the user's units.

    Piece `i` lies in the box and in the ball `norm(weights * (x - centres[i])) <= radii[i]`. A column of
    infinite weight is held at the centre's value, and a column of zero weight is outside the ball. Each
    centre is a point of its piece. `anchors[i]` is the position in the data of the row at the centre.
    """

    centres: Array
    radii: Array
    weights: Array
    norm: float
    lower: Array
    upper: Array
    anchors: Array | None = None


class Region(ABC):
    """The points that count as realistic.

    A point has the columns of `features`, then `n_targets` columns for the predictions. `points` holds the
    encoded rows of the data, in their order. A category that the data lacks is never realistic.
    """

    features: Features
    points: Array
    pieces: Pieces
    n_targets: int = 0

    def __deepcopy__(self, memo: dict[int, Any]) -> "Region":
        return self  # Immutable, and large: clones of a model share it.

    @abstractmethod
    def holds(self, points: Array) -> Array:
        """For each encoded point, whether it is realistic."""

    @abstractmethod
    def nearest(self, point: Array, count: int) -> Array:
        """Positions in the data of the distinct rows nearest to an encoded point, nearest first."""

    @property
    @abstractmethod
    def coverage(self) -> float:
        """The estimated share of unseen real rows that are realistic."""

    def excludes(self, lower: Array, upper: Array) -> Array:
        """For each box, whether it is proved to hold no realistic point although it meets a piece."""
        return np.zeros(len(lower), dtype=bool)
