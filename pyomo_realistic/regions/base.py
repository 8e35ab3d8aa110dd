"""The contract of a region: a union of convex pieces, and a test of a point."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ..errors import InputError, UnsupportedError
from ..features import Features, converted, listing
from ..geometry.unions import Pieces
from ..numerics import Array, robust_spans
from .distinct import distinct_rows
from .neighbours import index_rows

# Percentiles come from a sample of this many cells, but of no fewer rows.
_SPAN_CELLS, _SPAN_ROWS = 2**15, 2_000
#: Coverage holds out one of so many folds, and fits on at most so many cells, but within these numbers of rows.
_FOLDS, _FOLD_CELLS, _FEWEST_FOLD_ROWS, _MOST_FOLD_ROWS = 10, 16_000_000, 5_000, 100_000

AnyRegion = TypeVar("AnyRegion", bound="Region")


class Region(ABC):
    """The points that count as realistic.

    A point has the columns of `features`, then `n_targets` columns for the predictions. `points` holds the
    encoded rows of the data, in their order. A category that the data lacks is never realistic.
    """

    features: Features
    points: Array
    pieces: Pieces
    n_targets: int = 0
    #: The names of the features that are given, and so never decided.
    context: tuple[Hashable, ...] = ()
    _held_out_rows = 2000
    _takes_blanks = False

    def __init__(self, data: Any, context: Any = ()) -> None:
        """Set `features` and `points`. A subclass then sets `pieces`."""
        data = converted(data)
        self.features = Features.of(data)
        if not len(self.features) or not len(data):
            raise InputError(f"The data is empty: it has {len(data)} rows and {len(self.features)} columns.")
        given = checked_names("context", context, self.features)
        if self._takes_blanks:
            self.features = self.features.with_blanks(data, given)
        if given:
            self.context = tuple(self.features.names[j] for j in given)
        self.points = self.features.encode(data)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Region":
        return self  # Immutable, and large: clones of a model share it.

    def _fit(self, points: Array) -> None:
        """Set `points`, and replace all that `holds` derives from them. Only `coverage` needs it."""
        raise UnsupportedError(f"A {type(self).__name__} cannot be fitted again, so its coverage is not known.")

    @abstractmethod
    def holds(self, points: Array) -> Array:
        """For each encoded point, whether it is realistic."""

    @abstractmethod
    def scores(self, points: Array) -> Array:
        """For each encoded point, how unusual it is. Each kind of region says in what units."""

    def contains(self, rows: Any) -> Array:
        """For each row, in the form of the data, whether it is realistic."""
        return self.holds(self._encode(rows))

    def score(self, rows: Any) -> Array:
        """For each row, in the form of the data, how unusual it is."""
        return self.scores(self._encode(rows))

    def nearest(self, point: Array, count: int) -> Array:
        """Positions in the data of the distinct rows nearest to an encoded point, nearest first."""
        first, _ = distinct_rows(self.points)
        return first[np.argsort(self._separations(point, first), kind="stable")[:count]]

    def neighbours(self, points: Array, count: int) -> Array:
        """`nearest`, for many points at once."""
        first, weights = distinct_rows(self.points)[0], robust_weights(self.points, self._one_hot())
        index = index_rows((self.points[first] - self.points[0]) * weights, 2)
        return first[index.query((points - self.points[0]) * weights, min(count, len(first)))[1]]

    @cached_property
    def coverage(self) -> float:
        """The estimated share of unseen real rows that are realistic.

        Seeded tenths of the data are held out in turn and tested against a region fitted to the rest, or to
        a sample of the rest on big data. It is NaN where the rest is too small to fit.
        """
        verdicts = [region.holds(unseen) for region, unseen in self._folds()]
        return float(np.concatenate(verdicts).mean()) if verdicts else math.nan

    def excludes(self, lower: Array, upper: Array) -> Array:
        """For each box, whether it is proved to hold no realistic point although it meets a piece."""
        return np.zeros(len(lower), dtype=bool)

    def _encode(self, rows: Any) -> Array:
        return self.features.encode(rows, unknown_as_zeros=True)

    @property
    def is_context(self) -> Array:
        """For each column of a point, whether it belongs to the context."""
        given = np.array([name in self.context for name in self.features.names])
        return np.append(given[self.features.owners], np.zeros(self.n_targets, dtype=bool))

    def _one_hot(self) -> Array:
        """For each column of a point, whether it stands for a category."""
        return np.append(self.features.one_hot, np.zeros(self.n_targets, dtype=bool))

    def _separations(self, point: Array, rows: Array, columns: Array | None = None) -> Array:
        """Squared distances to some rows in some columns, in robust spans. A changed category counts as 1."""
        columns = np.arange(len(point)) if columns is None else columns
        table = self.points[np.ix_(rows, columns)]
        return (((table - point[columns]) * robust_weights(table, self._one_hot()[columns])) ** 2).sum(axis=1)

    def _variant(self: AnyRegion) -> AnyRegion:
        """A copy that shares this region's arrays, to be given other rows or settings."""
        variant = object.__new__(type(self))
        vars(variant).update((name, value) for name, value in vars(self).items() if name != "coverage")
        return variant

    def _folds(self: AnyRegion) -> Iterator[tuple[AnyRegion, Array]]:
        """Regions fitted to part of the data, each with rows that it has not seen."""
        count, width = self.points.shape
        order = np.random.default_rng(0).permutation(count)
        size = min(math.ceil(count / _FOLDS), self._held_out_rows)
        most = min(max(_FOLD_CELLS // width, _FEWEST_FOLD_ROWS), _MOST_FOLD_ROWS)
        for start in range(0, min(count, self._held_out_rows), size):
            seen = np.delete(order, slice(start, start + size))[:most]
            region = self._variant()
            try:
                region._fit(self.points[np.sort(seen)])
            except InputError:  # Too few distinct rows are left.
                continue
            yield region, self.points[order[start : start + size]]


def spans_of(points: Array) -> Array:
    """`robust_spans`, from a seeded sample of a large table. It is 0 only for a constant column."""
    count = max(_SPAN_CELLS // max(points.shape[1], 1), _SPAN_ROWS)
    if len(points) <= count:
        return robust_spans(points)
    # Evenly spaced rows would miss part of a periodic column. The extremes keep the range exact.
    rows = np.random.default_rng(0).integers(len(points), size=count)
    return robust_spans(np.vstack([points[rows], points.min(axis=0), points.max(axis=0)]))


def robust_weights(points: Array, one_hot: Array) -> Array:
    """For each column, one over its robust span. A changed category then counts as 1, and a constant as nothing."""
    spans = spans_of(points)
    return np.where(one_hot, 0.5**0.5, 1.0) / np.where(spans > 0, spans, np.inf)


def checked_names(option: str, names: Any, features: Features) -> list[int]:
    """The positions of the features that an option names, in order."""
    if isinstance(names, str) or not isinstance(names, Iterable):
        names = () if names is None else (names,)
    names, known = list(names), {name: j for j, name in enumerate(features.names)}
    if unknown := [name for name in names if not isinstance(name, Hashable) or name not in known]:
        raise InputError(f"{option} names {listing(unknown)}, but the features are {listing(features.names)}.")
    return sorted({known[name] for name in names})


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool)


def checked_coverage(coverage: Any) -> float:
    if not is_number(coverage) or not 0 < coverage <= 1:
        raise InputError(f"coverage must be a share above 0 and at most 1, such as 0.9, not {coverage!r}.")
    return float(coverage)
