"""Names and kinds of inputs, and the mapping between users' rows and arrays.

A *feature* is what the user names. A *column* is one coordinate of an encoded point: a numeric feature
takes one column, in the user's units, and a categorical feature takes one 0/1 column for each category.
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .errors import InputError, InputTypeError
from .numerics import Array


@dataclass(frozen=True)
class Feature:
    """One input. `fill` stands in for a missing value, where the model itself imputes one."""

    name: Hashable
    categories: tuple[Any, ...] | None = None
    fill: Any = None

    @property
    def width(self) -> int:
        return 1 if self.categories is None else len(self.categories)

    def plain_columns(self, value: Any) -> Any:
        """The encoded columns of a finite number or a known label. None means that it takes `encode`."""
        if self.categories is None:
            return np.array([float(value)]) if isinstance(value, Real) and math.isfinite(value) else None
        known = isinstance(value, str | Real) and value in self.categories
        return np.eye(1, self.width, self.categories.index(value))[0] if known else None

    def encode(self, values: pd.Series, *, unknown_as_zeros: bool = False) -> Array:
        missing = values.isna().to_numpy()
        if missing.any():
            if self.fill is None:
                raise InputError(
                    f"Column {self.name!r} has {missing.sum()} missing (NaN) value(s), the first at row "
                    f"position {missing.argmax()}. Drop or fill them."
                )
            values = values.astype(object).where(~missing, self.fill)
        if self.categories is None:
            return self._numbers(values)[:, None]
        codes = pd.Index(self.categories, dtype=object).get_indexer(values.to_numpy(dtype=object))
        if not unknown_as_zeros and (codes < 0).any():
            raise self.unknown(values.iloc[int(codes.argmin())])
        return (codes[:, None] == np.arange(self.width)).astype(float)

    def unknown(self, label: Any) -> InputError:
        return InputError(
            f"Feature {self.name!r} has no category {plain(label)!r}. "
            f"Its categories are {listing(self.categories or ())}."
        )

    def _numbers(self, values: pd.Series) -> Array:
        if values.dtype.kind in "mMc":
            raise InputTypeError(f"Column {self.name!r} has type {values.dtype}. Convert it to real numbers.")
        try:
            numbers = values.to_numpy(dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(f"Column {self.name!r} must hold numbers: {error}.") from error
        if not np.isfinite(numbers).all():
            raise InputError(
                f"Column {self.name!r} has an infinite value at row position "
                f"{np.isfinite(numbers).argmin()}. Drop or replace it."
            )
        return numbers


class Features:
    """An ordered set of features. Without names, each is called by its position."""

    def __init__(self, features: Iterable[Feature], *, named: bool) -> None:
        self._features = tuple(features)
        self.named = named
        self.names = [feature.name for feature in self._features]
        self.starts = np.cumsum([0, *(feature.width for feature in self._features)])
        self.width = int(self.starts[-1])
        self.numeric = all(feature.categories is None for feature in self._features)

    @classmethod
    def positional(cls, count: int) -> "Features":
        return cls(map(Feature, range(count)), named=False)

    @classmethod
    def of(cls, data: Any) -> "Features":
        """The features of a table. Text and `category` columns are categorical; booleans are numbers."""
        if isinstance(data, pd.Series):
            data = data.to_frame()
        if not isinstance(data, pd.DataFrame):
            table = _as_array(data)
            if table.ndim != 2:
                raise InputError(f"The data must have shape (rows, columns), not {table.shape}.")
            if table.dtype.kind in "biuf":
                return cls.positional(table.shape[1])
            data = pd.DataFrame(table)
        _refuse_repeats(data.columns)
        features = [Feature(name, _categories(data[name])) for name in data.columns]
        return cls(features, named=list(data.columns) != list(range(data.shape[1])))

    def __iter__(self) -> Iterator[Feature]:
        return iter(self._features)

    def __len__(self) -> int:
        return len(self._features)

    def __getitem__(self, position: int) -> Feature:
        return self._features[position]

    def columns(self, position: int) -> slice:
        """The encoded columns of the feature at `position`."""
        return slice(int(self.starts[position]), int(self.starts[position + 1]))

    @cached_property
    def owners(self) -> Array:
        """For each encoded column, the position of its feature."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def frame(self, rows: Any) -> pd.DataFrame:
        """`rows` (a table or one row, in any usual form) with exactly these features, in order."""
        if isinstance(rows, pd.Series) and len(self) == 1 and rows.name == self.names[0] and self.named:
            rows = rows.to_frame()
        if isinstance(rows, pd.Series | Mapping):
            single = all(np.ndim(value) == 0 for _, value in rows.items())
            rows = pd.DataFrame({name: [value] if single else value for name, value in rows.items()})
        elif isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping | pd.Series):
            rows = pd.DataFrame(list(rows))
        if not isinstance(rows, pd.DataFrame):
            return pd.DataFrame(self._table(rows), columns=self.names, copy=False)
        _refuse_repeats(rows.columns[rows.columns.isin(self.names)])
        absent = [name for name in self.names if name not in rows.columns]
        if not absent:
            return rows[self.names]
        if self.named and list(rows.columns) != list(range(rows.shape[1])):
            raise InputError(f"The rows lack the feature(s) {listing(absent)}; they have {listing(rows.columns)}.")
        self._check_count(rows.shape)
        return rows.set_axis(self.names, axis=1)

    def encode(self, rows: Any, *, unknown_as_zeros: bool = False) -> Array:
        """A new float64 array of shape (rows, width). Missing and infinite values are errors."""
        if isinstance(rows, pd.Series | Mapping) and (point := self._plain_row(rows)) is not None:
            return point
        frame = self.frame(rows)
        if self.numeric and all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in set(frame.dtypes)):
            points = np.array(frame.to_numpy(), dtype=float, order="C")
            if np.isfinite(points).all():
                return points
        parts = [feature.encode(frame.iloc[:, j], unknown_as_zeros=unknown_as_zeros) for j, feature in enumerate(self)]
        return np.hstack(parts)

    def _plain_row(self, row: pd.Series | Mapping[Hashable, Any]) -> Array | None:
        """One row of finite numbers and known labels, without the cost of a frame."""
        values = dict(row.items())
        columns = [feature.plain_columns(values.get(feature.name)) for feature in self]
        return None if len(values) < len(row) or any(c is None for c in columns) else np.concatenate(columns)[None]

    def decode(self, points: Array) -> pd.DataFrame:
        """The inverse of `encode`."""
        if self.numeric:
            return pd.DataFrame(points, columns=self.names)
        columns: dict[Hashable, Any] = {}
        for j, feature in enumerate(self):
            part = points[:, self.columns(j)]
            if feature.categories is None:
                columns[feature.name] = part[:, 0]
            else:
                columns[feature.name] = [feature.categories[k] for k in part.argmax(axis=1)]
        return pd.DataFrame(columns)

    def _table(self, rows: Any) -> Array:
        table = _as_array(rows)
        if table.ndim < 2:
            table = table.reshape(-1, 1) if len(self) == 1 else table.reshape(1, -1)
        self._check_count(table.shape)
        return table

    def _check_count(self, shape: tuple[int, ...]) -> None:
        if shape[1:] != (len(self),):
            raise InputError(f"Expected rows of {len(self)} features, but got shape {shape}.")


def plain(value: Any) -> Any:
    """A NumPy scalar as the Python value that prints as users wrote it."""
    return value.item() if isinstance(value, np.generic) else value


def listing(values: Iterable[Any], most: int = 12) -> str:
    """Values for a message, cut short when there are many."""
    shown = [repr(plain(value)) for value in values]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def _as_array(rows: Any) -> Array:
    try:
        table = np.asarray(rows)
    except ValueError as error:
        raise InputError(f"The rows do not form a table: {error}") from error
    # NumPy turns the numbers in a mixed list into text.
    return np.asarray(rows, dtype=object) if table.dtype.kind in "US" else table


def _categories(values: pd.Series) -> tuple[Any, ...] | None:
    if not isinstance(values.dtype, pd.CategoricalDtype):
        numbers = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
        if values.dtype.kind in "biufmMc" or pd.api.types.infer_dtype(values) in numbers:
            return None
    return tuple(sorted(map(plain, values.dropna().unique()), key=str))


def _refuse_repeats(columns: pd.Index) -> None:
    if columns.has_duplicates:
        raise InputError(f"The column name(s) {listing(columns[columns.duplicated()].unique())} appear twice.")
