"""A region's pieces as they bear on the variables of one problem."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..numerics import TINY, Array
from . import norms
from .neighbourhoods import Balls, Neighbourhoods

#: Beyond this many entries, the box around the pieces takes the largest radius for all.
_MOST_EXACT_ENTRIES = 1_000_000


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
    #: For each held column, how near a value must be to count as equal.
    tolerances: Array | float = 0.0

    @classmethod
    def box(cls, lower: Array, upper: Array, centre: Array) -> "Pieces":
        """One piece of a shape of its own, which lies in this box and holds `centre`."""
        return cls(centre[None], np.array([np.inf]), np.zeros(len(centre)), 2, lower, upper)


@dataclass(frozen=True, eq=False)
class Union:
    """Piece `i` is ball `i` with the variables `held` at `held_values[i]`, give or take `tolerances`."""

    balls: Balls
    held: Array
    held_values: Array
    tolerances: Array

    @classmethod
    def of(cls, pieces: Pieces, variables: Array) -> "Union":
        held = np.isinf(pieces.weights)
        round_ = ~held & (pieces.weights > 0)
        centres = pieces.centres if round_.all() else pieces.centres[:, round_]
        radii = np.where(np.isfinite(pieces.radii), pieces.radii, 1.0)
        balls = Balls(variables[round_], pieces.weights[round_], pieces.norm, centres, radii)
        return cls(balls, variables[held], pieces.centres[:, held], np.zeros(held.sum()) + pieces.tolerances)

    @classmethod
    def joined(cls, unions: Sequence["Union"]) -> "Union":
        """The pieces of unions over the same variables."""
        first, balls = unions[0], [union.balls for union in unions]
        centres = np.concatenate([b.centres for b in balls])
        radii = np.concatenate([b.radii for b in balls])
        values = np.concatenate([union.held_values for union in unions])
        return cls(replace(first.balls, centres=centres, radii=radii), first.held, values, first.tolerances)

    @property
    def columns(self) -> Array:
        """The variables that the pieces bear on: the balls', and then the held ones."""
        return np.append(self.balls.columns, self.held)

    def renumbered(self) -> "Union":
        """The same pieces over points that have only `columns`."""
        count = len(self.balls.columns)
        return replace(
            self, balls=replace(self.balls, columns=np.arange(count)), held=count + np.arange(len(self.held))
        )

    def __len__(self) -> int:
        return len(self.balls.radii)

    def take(self, chosen: Any) -> "Union":
        return Union(self.balls.take(chosen), self.held, self.held_values[chosen], self.tolerances)

    def meets(self, lower: Array, upper: Array) -> Array:
        """For each piece, whether it meets its own box, or the one box."""
        return self._holds_values(lower, upper) & self.balls.reaches(self.balls.gaps(lower, upper))

    def _holds_values(self, lower: Array, upper: Array) -> Array:
        gaps = np.maximum(lower[:, self.held] - self.held_values, self.held_values - upper[:, self.held])
        return (gaps <= self.tolerances).all(axis=1)

    def cut(self, where: Neighbourhoods) -> Neighbourhoods:
        """Each neighbourhood, or the one, within a piece that it meets. The piece's ball comes first."""
        if len(where) != len(self):
            where = where.take(np.zeros(len(self), dtype=int))
        lower, upper = where.lower, where.upper
        if len(self.held):
            lower, upper = lower.copy(), upper.copy()
            values = np.clip(self.held_values, lower[:, self.held], upper[:, self.held])
            lower[:, self.held] = upper[:, self.held] = values
        balls = (self.balls, *where.balls) if len(self.balls.columns) else where.balls
        if self.balls.norm == np.inf:  # A box within a box.
            real = np.zeros_like(where.integer)
            boxes = Neighbourhoods(lower, upper, real, (self.balls,)).tightened()[0]
            lower, upper, balls = boxes.lower, boxes.upper, where.balls
        return Neighbourhoods(lower, upper, where.integer, balls)

    def scaled(self, factor: float | Array) -> "Union":
        """The pieces with their radii multiplied."""
        return replace(self, balls=replace(self.balls, radii=self.balls.radii * factor))

    def screened(self, lower: Array, upper: Array) -> "Union":
        """The pieces that meet a box, over its free variables only. Intervals that overlap are merged."""
        lower, upper, union, columns = lower[None], upper[None], self, self.balls.columns
        least, most = self.balls.extent
        spans = (lower[0, columns] <= least).all() and (most <= upper[0, columns]).all()
        if len(self.held) or not spans:
            meets = self.meets(lower, upper)
            union = self if meets.all() else self.take(meets)
        free, balls = (lower < upper)[0], union.balls
        if not free[columns].all():
            balls = balls.keeping(free[columns], balls.gaps(lower, upper))
        kept = free[union.held]
        values = np.clip(union.held_values, lower[:, union.held], upper[:, union.held])
        union = Union(balls, union.held[kept], values[:, kept], union.tolerances[kept])
        if len(union) and not len(balls.columns) and not len(union.held):
            return union.take([0])
        return union.as_intervals(*union.intervals()) if union.is_line else union

    @property
    def is_line(self) -> bool:
        """Whether the pieces are intervals of one variable."""
        return len(self) > 0 and len(self.balls.columns) == 1 and not len(self.held)

    def intervals(self) -> tuple[Array, Array]:
        reach = self.balls.radii / self.balls.weights
        return self.balls.centres[:, 0] - reach, self.balls.centres[:, 0] + reach

    def as_intervals(self, starts: Array, ends: Array) -> "Union":
        """Pieces on the same line that cover these intervals, merged where they overlap."""
        if len(starts):
            order = np.argsort(starts)
            starts, ends = starts[order], np.maximum.accumulate(ends[order])
            gap = starts[1:] > ends[:-1]
            starts, ends = starts[np.append(True, gap)], ends[np.append(gap, True)]
        return self.of_intervals(starts, ends)

    def of_intervals(self, starts: Array, ends: Array) -> "Union":
        centres, radii = ((starts + ends) / 2)[:, None], (ends - starts) / 2 * self.balls.weights
        balls = replace(self.balls, norm=np.inf, centres=centres, radii=radii)
        return Union(balls, self.held, np.empty((len(starts), 0)), self.tolerances)

    def span(self) -> tuple[Array, Array, Array]:
        """The variables, and a box over them that holds every piece."""
        balls = self.balls
        if balls.centres.size > _MOST_EXACT_ENTRIES:
            reach = balls.radii.max() / balls.weights
            lower, upper = balls.extent[0] - reach, balls.extent[1] + reach
        else:
            reach = balls.radii[:, None] / balls.weights
            lower, upper = (balls.centres - reach).min(axis=0), (balls.centres + reach).max(axis=0)
        lower = np.append(lower, self.held_values.min(axis=0))
        upper = np.append(upper, self.held_values.max(axis=0))
        return self.columns, lower, upper

    def depth(self, point: Array) -> Array:
        """For each piece, the point's distance from the centre in radii; infinite where held values differ."""
        from_centre = norms.length(self.balls.offsets(point[None]), self.balls.norm)
        return np.where(self._holds_values(point[None], point[None]), from_centre / (self.balls.radii + TINY), np.inf)
