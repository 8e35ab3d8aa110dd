"""An `LOFRegion` with a context: whether a decision is usual for such a case.

A numeric decision `x` becomes two columns, `usual(context)` and `x - usual(context)`, and an ordinary LOF region is
fitted to those. For one context, its balls are balls in the decisions, shifted. LOF accepts a sparse tail as
readily as a dense core, so the context's own box of usual decisions cuts them.
"""

from typing import Any

import numpy as np

from ..errors import InputError
from ..features import Features, listing
from ..numerics import Array
from .base import Region, checked_names
from .cases import Cases
from .distinct import distinct_rows
from .habits import Expected, Habits
from .lof import LOFRegion
from .metric import Metric, checked_scale
from .support import Support
from .usual import Standard

DEFAULT_COVERAGE = 0.9
#: Of the real rows that the coverage lets go, these parts go for a far context and for the box of usual decisions.
_FAR_PART, _BOX_PART = 0.1, 0.5


class ContextRegion(LOFRegion):
    """What `LOFRegion(data, context=...)` gives. `base` is the region in the transformed columns."""

    def __init__(
        self,
        data: Any,
        n_neighbors: int = 20,
        threshold: float | None = None,
        norm: float = 2,
        scale: Any = "robust",
        match: Any = (),
        *,
        coverage: float | None = None,
        context: Any = (),
    ) -> None:
        coverage = DEFAULT_COVERAGE if threshold is None and coverage is None else coverage
        self._configure(n_neighbors, threshold, norm, coverage)
        Region.__init__(self, data, context)
        self._match = checked_names("match", match, self.features)
        self.match = tuple(self.features.names[j] for j in self._match)
        self._missed = 1 - (coverage or DEFAULT_COVERAGE)
        self._require_rows(len(distinct_rows(self.points)[0]), "")
        self._arrange()
        scale = checked_scale(scale, self.features, sorted({*self._match, *self._given}))
        contexts, values = self.points[:, self.is_context], self.points[:, ~self.is_context]
        self._habits, expected = Habits.fitted(
            self.given, self._standard(contexts), self.decisions, values, self._shifted, _BOX_PART * self._missed
        )
        cases = self._cases(self, contexts, expected, np.ones(len(values), dtype=bool))  # The base is yet to be fitted.
        cases = cases.with_blanks(values)
        rows = cases.in_base(np.arange(len(values)), values)
        inside = cases.may_hold(np.arange(len(values)), values, values)
        inside |= len(distinct_rows(rows[inside])[0]) <= 2 * self.n_neighbors
        passed, scales = float(self._support.share * inside.mean()), self._base_scales(rows, scale)
        options = {"scale": np.where(scales > 0, scales, 1), "match": np.flatnonzero(scales == 0).tolist()}
        base = LOFRegion(
            rows[inside], n_neighbors, threshold, norm, coverage=coverage and min(coverage / passed, 1), **options
        )
        self._kept, self.own_scores = np.flatnonzero(inside), np.empty(len(rows))
        self.own_scores[inside], self.own_scores[~inside] = base.own_scores, base.scores(rows[~inside])
        self._adopt(base, passed)
        self._own = set(vars(self))

    def _arrange(self) -> None:
        """Derive what needs no fitting."""
        features = self.features
        self._given = checked_names("context", self.context, features)
        self._decided = [j for j in range(len(features)) if j not in self._given]
        if not self._decided:
            raise InputError("context names every column, which leaves no decision. Leave the decisions out of it.")
        self.decisions, self.given = features.take(self._decided), features.take(self._given)
        self._matched = np.isin(features.owners, self._match)[self.is_context]
        self._standard = Standard.of(self.given, self.points[:, self.is_context])
        self._support = Support(self.given, self.points[:, self.is_context], _FAR_PART * self._missed)
        starts = self.decisions.starts[:-1]
        moves = np.ptp(self.points[:, ~self.is_context], axis=0) > 0
        self._shifted = starts[~self.decisions.one_hot[starts] & ~np.isin(self._decided, self._match) & moves[starts]]
        if not len(self._shifted) and not self.decisions.one_hot.any():
            raise InputError(
                f"The decisions {listing(self.decisions.names)} are constant or matched. Leave out context."
            )

    def _cases(self, base: Region, contexts: Array, expected: Expected, near: Array) -> Cases:
        """The base's columns are the decisions' own, the matched context and the usual values."""
        origins = np.zeros(expected.lower.shape)
        origins[:, self._shifted] = -expected.usual[:, : len(self._shifted)]
        origins = np.hstack([origins, contexts[:, self._matched], expected.usual])
        return Cases(self, base, self.decisions, contexts, origins, expected.lower, expected.upper, near)

    def _base_scales(self, rows: Array, scale: Any) -> Array:
        """For each of the base's columns its divisor, or 0 where it is held. It sees categories as numbers."""
        width, count, named = self.decisions.width, len(self._shifted), isinstance(scale, str)
        held = [k for k, j in enumerate(self._decided) if j in self._match]
        scales = np.zeros(rows.shape[1])
        scales[:width] = (
            1
            / Metric(self.decisions, rows[:, :width], scale if named else scale[self._decided], held, self.norm).weights
        )
        if count:
            # A usual value that hardly varies is noise, so it never counts for more than a deviation does.
            own = Metric(Features.positional(count), rows[:, -count:], scale, [], self.norm).scales if named else 0
            scales[-count:] = np.maximum(scales[self._shifted], own)
        else:
            scales[width + self._matched.sum() :] = 1
        return scales

    def _adopt(self, base: LOFRegion, passed: float) -> None:
        self.base, self._passed, self.threshold = base, passed, base.threshold
        self.anchors, self.radii = self._kept[base.anchors], base.radii
        self.scales = np.zeros(len(self.features))
        self.scales[self._decided] = base.scales[self.decisions.starts[:-1]]

    def _stored(self) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in ("n_neighbors", "norm", "match", "context")}
        arrays = {"points": self.points, "own_scores": self.own_scores, "kept": self._kept}
        shares = {"missed": self._missed, "passed": self._passed}
        return {"settings": settings, "base": self.base, "habits": self._habits.arrays(), **arrays, **shares}

    def _restore(self, settings: dict[str, Any], **stored: Any) -> None:  # type: ignore[override]
        vars(self).update(settings, points=stored["points"], own_scores=stored["own_scores"])
        self._missed = stored["missed"]
        self._kept = stored["kept"]
        self._habits = Habits.restored(**stored["habits"])
        self._match = checked_names("match", self.match, self.features)
        self._arrange()
        self._adopt(stored["base"], stored["passed"])

    def cases(self, contexts: Array) -> Cases:
        """The region of the decisions in each of these encoded contexts."""
        first, places = distinct_rows(contexts)
        distinct = contexts[first]
        return self._cases(
            self.base, distinct, self._habits(self._standard(distinct)), self._support.holds(distinct)
        ).take(places)

    def why_far(self, context: Array) -> str:
        """What sets an encoded context apart from the data."""
        outlying = self._support.outlying(context[None])[0]
        row = self.given.decode(context[None]).iloc[0]
        shown = [
            f"no row has the given {feature.name!r}" if feature.categories else f"{feature.name!r} is {row.iloc[j]}"
            for j, feature in enumerate(self.given)
            if outlying[j]
        ]
        return "; ".join(shown) or "no row combines such values"

    def _apart(self, points: Array) -> tuple[Cases, Array, Array]:
        values = points[:, ~self.is_context]
        return self.cases(points[:, self.is_context]).with_blanks(values), np.arange(len(points)), values

    def holds(self, points: Array) -> Array:
        return Cases.holds(*self._apart(points))

    def scores(self, points: Array) -> Array:
        """The LOF of each encoded point: infinite in a far context, or with a category that it does not get."""
        return Cases.scores(*self._apart(points))

    @property
    def coverage(self) -> float:
        return self._passed * self.base.coverage

    def with_threshold(self, threshold: float) -> "ContextRegion":
        region = self._variant()
        region._adopt(self.base.with_threshold(threshold), self._passed)
        return region

    def has_anchors(self, threshold: float) -> bool:
        return self.base.has_anchors(threshold)

    excludes, nearest, neighbours = Region.excludes, Region.nearest, Region.neighbours
