"""The region of low local outlier factor: a union of balls around the data's inliers."""

import math
from collections.abc import Iterator, Sequence, Sized
from itertools import zip_longest
from typing import Any

import numpy as np

from ..errors import InputError, UnsupportedError
from ..features import listing
from ..geometry.unions import Pieces
from ..numerics import Array
from .base import checked_coverage, checked_names, is_number
from .coverage import least_threshold
from .density import TOLERANCE, Density, fitted_together
from .distinct import distinct_rows, grouped_rows, positions_by_label
from .metric import Metric, checked_scale, compact
from .neighbours import TreeIndex
from .storage import StoredRegion

DEFAULT_THRESHOLD = 1.2
#: Matched groups of at most so many rows are fitted in one search.
_SMALL_GROUP = 256


class LOFRegion(StoredRegion):
    """Points that lie in an anchor's ball and whose local outlier factor (LOF) is at most `threshold`.

    Scores equal scikit-learn's on the scaled, distinct rows; of two equally near rows the earlier counts.
    A point with an unseen category, or with held values that no large enough group has, scores infinity.

    >>> region = LOFRegion([[0], [1], [3], [7]], n_neighbors=1, threshold=1.2, scale=None)
    >>> region.anchors.tolist(), region.contains([[2.0], [5.5]]).tolist()
    ([0, 1], [True, False])

    Args:
        data: An array or a DataFrame. Repeated rows count once.
        n_neighbors: The number of neighbours, k.
        threshold: The largest realistic LOF. `None` means `DEFAULT_THRESHOLD`.
        norm: 1, 2 or `math.inf`. A changed category is a distance of 1 in its feature.
        scale: What each feature is divided by: `"robust"` (the span from its 1st to its 99th percentile, or its
            range where that is zero), `"range"`, `"std"`, `None`, or one number for each, in order or by name.
            Under the three named rules a constant column is held at its value.
        match: Columns that must equal the anchor's. Neighbours are found within each group of equal values,
            and a group of at most k distinct rows has no anchors.
        coverage: In place of `threshold`: take the least one at which this share of held-out rows is
            realistic.
        context: Columns that are given and not decided, of any kind. The region then asks whether the other
            columns are usual for such a context, and `coverage` is 0.9 unless it or `threshold` is given.

    Attributes:
        anchors: Positions in `data` of the rows that have a ball.
        radii: The radius of each anchor's ball, in scaled units.
        own_scores: The LOF of each row of `data` among the others.
        scales: The divisor of each feature, or 0 where it is held.
    """

    def __new__(cls, *arguments: Any, context: Any = (), **options: Any) -> "LOFRegion":
        from .context import ContextRegion

        given = context is not None and (not isinstance(context, Sized) or len(context) > 0)
        if given and not issubclass(ContextRegion, cls):
            raise UnsupportedError(f"A {cls.__name__} takes no context. Use LOFRegion itself.")
        return super().__new__(ContextRegion if given else cls)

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
        self._configure(n_neighbors, threshold, norm, coverage)
        super().__init__(data)
        self._match = checked_names("match", match, self.features)
        self.match = tuple(self.features.names[j] for j in self._match)
        self._scale = checked_scale(scale, self.features, self._match)
        self._fit(self.points)
        if coverage is not None:
            folds = [(region._holds_at, unseen) for region, unseen in self._folds()]
            self._set_threshold(least_threshold(folds, checked_coverage(coverage)))
        self._place_balls()
        self._own = set(vars(self))

    def _configure(self, n_neighbors: Any, threshold: Any, norm: Any, coverage: Any) -> None:
        if not is_number(n_neighbors) or not (n_neighbors >= 1 and float(n_neighbors).is_integer()):
            raise InputError(f"n_neighbors must be a whole number of at least 1, not {n_neighbors!r}.")
        if not is_number(norm) or norm not in (1, 2, math.inf):
            raise InputError(f"norm must be 1, 2 or math.inf, not {norm!r}.")
        if threshold is not None and coverage is not None:
            raise InputError("Give threshold or coverage, not both: coverage chooses the threshold.")
        if coverage is not None:
            checked_coverage(coverage)
        self.n_neighbors: int = int(n_neighbors)
        self.norm: float = math.inf if norm == math.inf else int(norm)
        self.threshold = _checked_threshold(DEFAULT_THRESHOLD if threshold is None else threshold)

    def _stored(self) -> dict[str, Any]:
        settings = {
            "n_neighbors": self.n_neighbors,
            "threshold": self.threshold,
            "norm": self.norm,
            "match": self.match,
        }
        fitted = {"points": self.points, "scales": self.scales, "groups": [each.arrays() for each in self._densities]}
        return {"settings": settings, "scale": self._scale, **fitted}

    def _restore(self, settings: dict[str, Any], scale: Any, points: Array, scales: Array, groups: list[Any]) -> None:
        vars(self).update(settings)
        self._match, self._scale = checked_names("match", self.match, self.features), scale
        self._fit(points, scales, groups)
        self._place_balls()

    def __repr__(self) -> str:
        match = f", match={list(self.match)}" if self.match else ""
        match += f", context={list(self.context)}" if self.context else ""
        return (
            f"LOFRegion({len(self.anchors):,} anchors of {len(self.points):,} rows, "
            f"{len(self.features)} features, n_neighbors={self.n_neighbors}, "
            f"threshold={self.threshold:.4g}, norm={self.norm}{match})"
        )

    def with_threshold(self, threshold: float) -> "LOFRegion":
        """The region of the same data at another threshold, without a new neighbour search."""
        region = self._variant()
        region._set_threshold(_checked_threshold(threshold))
        region._place_balls()
        return region

    def has_anchors(self, threshold: float) -> bool:
        """Whether any row would be an anchor at another threshold."""
        return any((density.radii(_checked_threshold(threshold)) >= 0).any() for density in self._densities)

    def scores(self, points: Array) -> Array:
        """The LOF of each encoded point."""
        scores = np.full(len(points), np.inf)
        for group, members, coordinates in self._by_group(points):
            scores[members] = self._densities[group].scores(coordinates)
        return scores

    def holds(self, points: Array) -> Array:
        verdicts = np.zeros(len(points), dtype=bool)
        for group, members, coordinates in self._by_group(points):
            verdicts[members] = self._densities[group].holds(coordinates, self.threshold, self._radii[group])
        return verdicts

    def excludes(self, lower: Array, upper: Array) -> Array:
        low, high = self._metric.box(lower, upper)
        first, last = self._metric.keys(lower) - 1, self._metric.keys(upper) + 1
        excluded = _measurable(low) & _measurable(high)
        for key, density in zip(self._keys, self._densities, strict=True):
            boxes = np.flatnonzero(excluded & ((first <= key) & (key <= last)).all(axis=1))
            if len(boxes):
                excluded[boxes] = density.least_scores(low[boxes], high[boxes]) > self.threshold * TOLERANCE**2
        return excluded

    def nearest(self, point: Array, count: int) -> Array:
        """Rows are ordered by their distance in the held columns, then by the region's own distance."""
        for group, members, coordinates in self._by_group(point[None]):
            if len(members) and 0 < count <= len(self._groups[group]):
                return self._groups[group][self._densities[group].index.query(coordinates, count)[1][0]]
        held = self._separations(point, self._first, self._metric.held)
        return self._first[np.lexsort((self._metric.distances(self.points, point)[self._first], held))[:count]]

    def neighbours(self, points: Array, count: int) -> Array:
        count = min(count, len(self._first))
        found = np.full((len(points), count), -1)
        for group, members, coordinates in self._by_group(points):
            if count <= len(self._groups[group]):
                found[members] = self._groups[group][self._densities[group].index.query(coordinates, count)[1]]
        for k in np.flatnonzero(found[:, 0] < 0):
            found[k] = self.nearest(points[k], count)
        return found

    def _fit(self, points: Array, scales: Array | None = None, stored: Sequence[Any] = ()) -> None:
        """With the `scales` and each group's `stored` arrays, it needs no neighbour search."""
        k = self.n_neighbors
        self.points, table = points, compact(self.features, points)
        self._first, places = distinct_rows(table)
        self._require_rows(len(self._first), "")
        # Repeated rows count once in percentiles too.
        measured = _take(table, self._first) if isinstance(self._scale, str) and self._scale == "robust" else table
        self._metric = metric = Metric(
            self.features, points, self._scale if scales is None else scales, self._match, self.norm, measured
        )
        self.scales, coordinates = metric.scales, metric.coordinates(points)
        if not _measurable(np.array([coordinates.min(axis=0), coordinates.max(axis=0)])).all():
            raise InputError("The scaled data is too large to measure distances in. Use scale='range'.")
        matched = np.flatnonzero(np.isin(metric.owners, self._match))
        groups = [self._first[rows] for rows in grouped_rows(table[np.ix_(self._first, matched)])]
        self._require_rows(max(map(len, groups)), f" in its largest group of equal {listing(self.match)}")

        self._groups = [rows for rows in groups if len(rows) > k]
        self._keys = metric.keys(points[[rows[0] for rows in self._groups]])
        self._key_index = TreeIndex(self._keys, math.inf) if len(self._groups) > 1 else None
        tables = [_take(coordinates, rows) for rows in self._groups]
        if not stored and not metric.has_codes and len(tables) > 1 and max(map(len, tables)) <= _SMALL_GROUP:
            stored = fitted_together(tables, k, self.norm)
        self._densities = [Density(rows, k, metric.index, arrays) for rows, arrays in zip_longest(tables, stored)]
        own_scores = self._by_row([density.own_scores for density in self._densities], np.inf)
        self.own_scores = own_scores[self._first[places]]
        self._set_threshold(self.threshold)

    def _require_rows(self, count: int, where: str) -> None:
        if count <= self.n_neighbors:
            raise InputError(
                f"n_neighbors={self.n_neighbors} needs at least {self.n_neighbors + 1} distinct rows, but "
                f"the data has {count}{where}. Give more rows or lower n_neighbors."
            )

    def _set_threshold(self, threshold: float) -> None:
        self.threshold = threshold
        self._radii = [density.radii(threshold) for density in self._densities]

    def _place_balls(self) -> None:
        radii = self._by_row(self._radii, -1.0)
        self.anchors = np.flatnonzero(radii >= 0)
        if not len(self.anchors):
            raise InputError(
                f"No row is an anchor at threshold={self.threshold:g}. Raise it: a typical row's LOF is "
                "about 1, and thresholds of 1.2 to 1.5 are usual."
            )
        self.radii = radii[self.anchors]
        one_hot = self._one_hot()
        lower, upper = np.where(one_hot, 0.0, -np.inf), np.where(one_hot, 1.0, np.inf)
        centres = _take(self.points, self.anchors)
        weights, tolerances = self._metric.weights, self._metric.tolerances
        self.pieces = Pieces(centres, self.radii, weights, self.norm, lower, upper, self.anchors, tolerances)

    def _by_row(self, values: list[Array], default: float) -> Array:
        """Each group's values at the positions of its rows in the data."""
        spread = np.full(len(self.points), default)
        spread[np.concatenate(self._groups)] = np.concatenate(values)
        return spread

    def _by_group(self, points: Array) -> Iterator[tuple[int, Array, Array]]:
        """Each group that some of the points belong to, with their positions and scaled coordinates."""
        coordinates, keys = self._metric.coordinates(points), self._metric.keys(points)
        known = _measurable(coordinates) & _measurable(keys)
        if not self.features.numeric:
            totals = np.add.reduceat(points, self.features.starts[:-1], axis=1)
            known &= (totals[:, [f.categories is not None for f in self.features]] > 0.5).all(axis=1)
        if self._key_index is None:
            members = np.flatnonzero(known & (np.abs(keys - self._keys) <= 1).all(axis=1))
            yield 0, members, _take(coordinates, members)
            return
        members = np.flatnonzero(known)
        gaps, groups = self._key_index.query(keys[members], 1)
        for group, places in positions_by_label(np.where(gaps <= 1, groups, -1)[:, 0]).items():
            if group >= 0:
                yield group, members[places], coordinates[members[places]]

    def _holds_at(self, points: Array, threshold: float) -> Array:
        """Only for a region that nothing else has, since it changes the threshold."""
        self._set_threshold(threshold)
        return self.holds(points)


def _checked_threshold(threshold: Any) -> float:
    if not is_number(threshold) or not 0 < threshold < math.inf:
        raise InputError(f"threshold must be a positive, finite number such as 1.5, not {threshold!r}.")
    return float(threshold)


def _measurable(points: Array) -> Array:
    """For each point, whether its squared distances are finite."""
    return np.abs(points).max(axis=1, initial=0) < 1e150


def _take(points: Array, positions: Array) -> Array:
    """The rows at these ascending positions, without a copy when they are all of them."""
    return points if len(positions) == len(points) else points[positions]
