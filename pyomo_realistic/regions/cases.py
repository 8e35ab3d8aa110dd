"""Copies of one region, each for a context of its own, and perhaps with a decision that is always allowed."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from ..features import Features, Flagged, listing
from ..geometry.unions import Pieces, Union
from ..numerics import ROUNDING, SOLVER_SLACK, Array
from .base import Region, spans_of
from .blocks import spaced_rows

#: Rows from which the spans of a region's columns are measured.
_SPAN_ROWS = 256
#: Stands for the fallback among the anchors.
NO_ANCHOR = -1
#: How far from a value a solver's answer may lie and still mean it, in the spans of the data.
BESIDE = 10 * SOLVER_SLACK


@dataclass(frozen=True, eq=False)
class Cases:
    """A point `x` of case `k`, in the columns of `features`, is allowed if it is `fallbacks[k]`, or if it is realistic:
    `near[k]`, `lower[k] <= x <= upper[k]`, and `base` holds `origins[k]` with `x` added to its first columns.

    `region` is the user's, and `contexts` are its encoded contexts. A fallback of NaN is none.
    """

    region: Region
    base: Region
    features: Features
    contexts: Array
    origins: Array
    lower: Array
    upper: Array
    near: Array
    fallbacks: Array | None = None

    @classmethod
    def alike(cls, region: Region, features: Features, count: int) -> "Cases":
        """For a region without a context."""
        zeros, *box = (np.broadcast_to(value, (count, features.width)) for value in (0.0, -np.inf, np.inf))
        return cls(region, region, features, np.empty((count, 0)), zeros, box[0], box[1], np.ones(count, dtype=bool))

    def __len__(self) -> int:
        return len(self.near)

    def take(self, chosen: Array) -> "Cases":
        return replace(self, **{name: part[chosen] for name, part in vars(self).items() if _is_by_case(name, part)})

    def case(self, k: int) -> Region:
        plain = not self.region.context and (self.fallbacks is None or np.isnan(self.fallbacks[k]).any())
        return self.region if plain else Case(self, k)

    @property
    def rows(self) -> Array:
        """The data, in the columns of `features`."""
        return self.region.points[:, ~self.region.is_context] if self.region.context else self.region.points

    @cached_property
    def spans(self) -> Array:
        return spans_of(spaced_rows(self.rows, _SPAN_ROWS))

    def in_base(self, which: Array, points: Array) -> Array:
        if not self.region.context:
            return points
        located = self.origins[which]
        located[:, : points.shape[1]] += points
        return located

    def may_hold(self, which: Array, lower: Array, upper: Array) -> Array:
        """For each box, whether its context is near, and it meets that context's own box."""
        if not self.region.context:
            return np.ones(len(which), dtype=bool)
        room = SOLVER_SLACK * self.spans + ROUNDING * np.abs(np.clip(0, lower, upper))
        within = (lower - room <= self.upper[which]) & (self.lower[which] <= upper + room)
        return self.near[which] & within.all(axis=1)

    def with_blanks(self, points: Array) -> "Cases":
        """The cases in which each number that is blank in their own point counts as the usual one."""
        flags = self.features.starts[:-1][[isinstance(feature, Flagged) for feature in self.features]] + 1
        case, which = np.nonzero(points[:, flags] > 0)
        if not self.region.context or not len(case):
            return self
        origins = self.origins.copy()
        lower = self.lower.copy()
        upper = self.upper.copy()
        blank = case, flags[which] - 1
        origins[blank], lower[blank], upper[blank] = -points[blank], -np.inf, np.inf
        return replace(self, origins=origins, lower=lower, upper=upper)

    def is_realistic(self, which: Array, points: Array) -> Array:
        realistic = self.may_hold(which, points, points)
        if realistic.any():
            realistic[realistic] = self.base.holds(self.in_base(which[realistic], points[realistic]))
        return realistic

    def meets_fallback(self, which: Array, lower: Array, upper: Array, slack: float = 0.0) -> Array:
        """For each box, whether it holds its case's fallback, give or take `slack` of the data's spans."""
        if self.fallbacks is None:
            return np.zeros(len(which), dtype=bool)
        fallbacks = self.fallbacks[which]
        room = slack * self.spans + ROUNDING * np.abs(fallbacks)
        return np.asarray(((lower - room <= fallbacks) & (fallbacks <= upper + room)).all(axis=1))

    def holds(self, which: Array, points: Array) -> Array:
        """For each point, whether the case `which[i]` allows it."""
        allowed = self.meets_fallback(which, points, points)
        allowed[~allowed] = self.is_realistic(which[~allowed], points[~allowed])
        return allowed

    def scores(self, which: Array, points: Array) -> Array:
        possible = self.near[which] & (points <= self.upper[which] + 0.5)[:, self.features.one_hot].all(axis=1)
        return np.where(possible, self.base.scores(self.in_base(which, points)), np.inf)

    def excludes(self, which: Array, lower: Array, upper: Array) -> Array:
        excluded = self.base.excludes(self.in_base(which, lower), self.in_base(which, upper))
        return (excluded | ~self.may_hold(which, lower, upper)) & ~self.meets_fallback(which, lower, upper)

    def snapped(self, which: Array, points: Array) -> Array:
        """The points, with each that a solver has left beside its fallback put on it, unless it is allowed as it is."""
        beside = self.meets_fallback(which, points, points, BESIDE)
        beside[beside] = ~self.holds(which[beside], points[beside]) | self.meets_fallback(which, points, points)[beside]
        return points if self.fallbacks is None else np.where(beside[:, None], self.fallbacks[which], points)


def _is_by_case(name: str, value: object) -> bool:
    return isinstance(value, np.ndarray) and name in Cases.__dataclass_fields__


class Case(Region):
    """One of some `Cases`, as a region of its own. Its fallback is a last piece of radius zero."""

    def __init__(self, cases: Cases, k: int) -> None:
        self.cases, self.k, self.features = cases, k, cases.features
        known = cases.fallbacks is not None and not np.isnan(cases.fallbacks[k]).any()
        self.fallback = cases.fallbacks[k] if known else None  # type: ignore[index]

    def _which(self, points: Array) -> Array:
        return np.full(len(points), self.k)

    def holds(self, points: Array) -> Array:
        return self.cases.holds(self._which(points), points)

    def scores(self, points: Array) -> Array:
        return self.cases.scores(self._which(points), points)

    def excludes(self, lower: Array, upper: Array) -> Array:
        return self.cases.excludes(self._which(lower), lower, upper)

    @property
    def points(self) -> Array:  # type: ignore[override]
        return self.cases.rows if self.fallback is None else np.vstack([self.fallback, self.cases.rows])

    @cached_property
    def realistic_pieces(self) -> Pieces:
        """The base's pieces, cut at this context. There may be none."""
        cases, width, pieces = self.cases, self.features.width, self.cases.base.pieces
        if not cases.region.context:
            return pieces
        origin, union = cases.origins[self.k], Union.of(pieces, np.arange(len(pieces.weights)))
        reach = np.where(np.arange(len(origin)) < width, np.inf, 0)[None]
        kept = np.flatnonzero(union.meets(origin - reach, origin + reach) & cases.near[self.k])
        balls, tolerances = union.balls.take(kept), union.tolerances[union.held < width]
        radii = balls.keeping(balls.columns < width, balls.gaps(origin - reach, origin + reach)).radii
        centres, anchors = pieces.centres[kept, :width] - origin[:width], cases.region.anchors[kept]  # type: ignore[attr-defined]
        box = cases.lower[self.k], cases.upper[self.k]
        return Pieces(centres, radii, pieces.weights[:width], pieces.norm, *box, anchors, tolerances)

    @cached_property
    def pieces(self) -> Pieces:  # type: ignore[override]
        pieces, fallback = self.realistic_pieces, self.fallback
        if fallback is None:
            return pieces
        pieces = replace(pieces, lower=np.minimum(pieces.lower, fallback), upper=np.maximum(pieces.upper, fallback))
        if not pieces.weights.any():
            return pieces
        anchors = None if pieces.anchors is None else np.append(pieces.anchors, NO_ANCHOR)
        return replace(
            pieces, centres=np.vstack([pieces.centres, fallback]), radii=np.append(pieces.radii, 0), anchors=anchors
        )


def described(features: Features, lower: Array, upper: Array) -> str:
    """The box of a context's usual decisions, in words."""
    parts = []
    for j, feature in enumerate(features):
        low, high = lower[features.columns(j)], upper[features.columns(j)]
        if feature.categories is not None:
            parts.append(f"{feature.name!r} is one of {listing(compress(feature.categories, high))}")
        elif np.isfinite(low[0]):
            parts.append(f"{feature.name!r} runs from {low[0]:.4g} to {high[0]:.4g}")
    return "; ".join(parts)
