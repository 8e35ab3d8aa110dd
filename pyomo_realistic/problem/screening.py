"""What is left of a region's pieces within the problem's box, for one copy or for many."""

import numpy as np

from ..clock import on_time
from ..geometry.unions import Union
from ..numerics import Array, crossed
from ..regions.lines import trimmed
from ..regions.slices import Slices, sliced
from . import diagnosis
from .problem import MANY_COPIES, Confinement, Membership

#: Copies in which more columns than this move are taken one by one.
MOST_MOVING = 16
_EXAMPLES = 8


class Screening:
    """For one confinement: the `slices` of all its cases when it is `in_bulk`, and else one of `unions` for each."""

    def __init__(self, confinement: Confinement) -> None:
        self.confinement = confinement
        self.cases = confinement.cases
        self.columns = confinement.columns
        self.shaped = not self.cases.base.pieces.weights.any()
        self.slices: Slices | None = None
        self.unions: list[Union] = []
        self._memberships: list[Membership] = []
        #: How many columns moved in some copy when the `slices` were made.
        self._moving = -1

    @property
    def in_bulk(self) -> bool:
        return self.slices is not None

    def round_columns(self) -> Array:
        """The variables that balls hold."""
        if self.slices is not None:
            return self.columns[:, self.slices.union.balls.columns].ravel()
        return np.concatenate([union.balls.columns for union in self.unions])

    def shrink(self, lower: Array, upper: Array) -> None:
        """Shrink the bounds around the pieces, in place."""
        # Slicing is dear, and a few more fixed copies would change no other copy's pieces.
        moving = (lower < upper)[self.columns].any(axis=0).sum()
        if moving != self._moving and len(self.cases) >= MANY_COPIES and not self.unions:
            self.slices, self._moving = self.sliced(lower, upper), moving
        if self.slices is None:
            self.one_by_one(lower, upper)
            return
        cases, box = self.cases, (lower[self.columns], upper[self.columns])
        low, high = self.slices.boxes(*np.clip([cases.lower, cases.upper], *box))
        if cases.fallbacks is not None:
            usable = cases.meets_fallback(np.arange(len(cases)), *box)[:, None]
            fallbacks = np.where(usable, np.clip(cases.fallbacks, *box), np.nan)
            low, high = np.fmin(low, fallbacks), np.fmax(high, fallbacks)
        if len(empty := np.flatnonzero(np.isnan(low[:, 0]))):
            raise diagnosis.missed_region(self.confinement, empty, lower, upper)
        np.maximum.at(lower, self.columns, low)
        np.minimum.at(upper, self.columns, high)

    def sliced(self, lower: Array, upper: Array) -> Slices | None:
        lower, upper = lower[self.columns], upper[self.columns]
        if self.shaped or (lower < upper).any(axis=0).sum() > MOST_MOVING:
            return None
        return sliced(self.cases, lower, upper)

    def one_by_one(self, lower: Array, upper: Array) -> None:
        if not self._memberships:
            self._memberships = [self.confinement.membership(k) for k in range(len(self.cases))]
        unions = []
        for k, (_, region, _, columns) in on_time(enumerate(self._memberships)):
            pieces = region.pieces
            union = self.unions[k] if self.unions else Union.of(pieces, columns)
            union = union.screened(lower, upper) if len(union) else union
            low = np.maximum(lower[columns], pieces.lower)
            high = np.minimum(upper[columns], pieces.upper)
            unseen = diagnosis.unseen_category(self.cases.features, upper[columns]) is not None
            if not len(union) or crossed(low, high, np.abs(high)) or (unseen and self.cases.fallbacks is None):
                raise diagnosis.missed_region(self.confinement, [k], lower, upper)
            for variables, low, high in ((columns, pieces.lower, pieces.upper), union.span()):
                box = lower[variables], upper[variables]
                lower[variables], upper[variables] = np.clip(low, *box), np.clip(high, *box)
            unions.append(union)
        self.unions = unions

    def trim(self, lower: Array, upper: Array, integer: Array) -> None:
        """Where one real variable is free, drop the values that the true LOF rejects."""
        for k, (_, region, _, columns) in on_time(enumerate(self._memberships)):
            union, free = self.unions[k], np.flatnonzero(lower[columns] < upper[columns])
            if union.is_line and len(free) == 1 and not integer[j := columns[free[0]]]:
                starts, ends = np.clip(union.intervals(), lower[j], upper[j])
                self.unions[k] = union.as_intervals(*trimmed(region, lower[columns], free[0], starts, ends))
                if not len(self.unions[k]):
                    raise diagnosis.missed_region(self.confinement, [k], lower, upper)

    def examples(self, lower: Array) -> list[tuple[Array, Array]]:
        """Variables, with rows of values for them that are likely to be allowed. Any fallbacks come first."""
        if self.slices is None:
            if self.shaped:
                return [(each.columns, each.region.points) for each in self._memberships]
            step = 1 if self.cases.fallbacks is None else -1
            pairs = (((u.balls.columns, u.balls.centres), (u.held, u.held_values)) for u in self.unions)
            return [(columns, rows[::step]) for pair in pairs for columns, rows in pair]
        union, starts = self.slices.union, self.slices.starts
        points = np.tile(lower[self.columns], (_EXAMPLES, 1, 1))
        filled = np.flatnonzero(np.diff(starts))
        for point, share in zip(points, np.roll(np.arange(0.5, _EXAMPLES) / _EXAMPLES, _EXAMPLES // 2), strict=True):
            pieces = (starts[:-1] + share * np.diff(starts)).astype(int)[filled]
            point[np.ix_(filled, union.balls.columns)] = union.balls.centres[pieces]
            point[np.ix_(filled, union.held)] = union.held_values[pieces]
        points = np.clip(points, self.cases.lower, self.cases.upper)
        if self.cases.fallbacks is not None:
            points[0] = np.where(
                np.isnan(self.cases.fallbacks).any(axis=1, keepdims=True), points[0], self.cases.fallbacks
            )
        return [(self.columns.ravel(), points.reshape(_EXAMPLES, -1))]
