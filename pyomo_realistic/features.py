"""Names and kinds of inputs, and the mapping between users' rows and arrays.

A *feature* is what the user names. A *column* is one coordinate of an encoded point: a numeric feature
takes one column, in the user's units, and a categorical feature takes one 0/1 column for each category.
"""

import math
import reprlib
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from .errors import InputError, InputTypeError
from .numerics import Array

#: From here on, float64 cannot hold every integer.
_FIRST_INEXACT_INTEGER = 2**53
#: With more distinct numbers than this for each word in it, a column is numbers with stray text, not labels.
_MOST_NUMBERS_PER_WORD = 20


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
        _refuse_containers(self.name, values)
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
            at = int(_parsed(values).isna().argmax())
            raise InputError(f"Column {self.name!r} must hold numbers, but has {_cell(values, at)}.") from error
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
        data = converted(data)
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
        features = [Feature(name, _categories(name, data[name])) for name in data.columns]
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
        rows = converted(rows)
        if isinstance(rows, pd.Series) and len(self) == 1 and rows.name == self.names[0] and self.named:
            rows = rows.to_frame()
        if isinstance(rows, pd.Series | Mapping):
            rows = _from_columns(rows)
        elif isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping | pd.Series):
            rows = pd.DataFrame(list(rows), dtype=object).infer_objects()
        if not isinstance(rows, pd.DataFrame):
            frame = pd.DataFrame(self._table(rows), columns=self.names, copy=False)
            return frame.infer_objects() if isinstance(rows, list | tuple) else frame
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


def converted(data: Any) -> Any:
    """Another library's frame or series as pandas', and a sparse or masked array as a plain one. Else `data`."""
    if sparse.issparse(data):
        return data.toarray()
    if isinstance(data, np.ma.MaskedArray):
        return np.ma.filled(data.astype(object), np.nan) if np.ma.is_masked(data) else data.data
    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    table = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(table, nw.LazyFrame):
        table = table.collect()
    if isinstance(table, nw.DataFrame):
        return pd.DataFrame({column.name: _pandas_column(column) for column in table.iter_columns()})
    return _pandas_column(table) if isinstance(table, nw.Series) else data


def plain(value: Any) -> Any:
    """A NumPy scalar as the Python value that prints as users wrote it."""
    return value.item() if isinstance(value, np.generic) else value


def listing(values: Iterable[Any], most: int = 12) -> str:
    """Values for a message, cut short when there are many."""
    shown = [repr(plain(value)) for value in values]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def _pandas_column(column: Any) -> pd.Series:
    """polars' own `to_pandas` needs pyarrow, and turns integers with a null into floats."""
    kind, values = column.dtype, None
    if kind in (nw.Categorical, nw.Enum):
        # A polars Categorical lists the labels of other columns too.
        ordered = nw.is_ordered_categorical(column)
        values = pd.Categorical(column.to_list(), column.cat.get_categories().to_list() if ordered else None, ordered)
    elif (kind.is_integer() or kind == nw.Boolean) and column.null_count():
        values = pd.array(column.to_list(), dtype="boolean" if kind == nw.Boolean else str(kind))
    elif kind.is_nested():
        values = column.to_list()
    return pd.Series(column.to_numpy() if values is None else values, name=column.name or None)


def _from_columns(columns: pd.Series | Mapping[Hashable, Any]) -> pd.DataFrame:
    """The table of one row's values, or of whole columns."""
    values = {name: converted(value) for name, value in columns.items()}
    if isinstance(columns, pd.Series) or not any(map(pd.api.types.is_list_like, values.values())):
        values = {name: [value] for name, value in values.items()}
    try:
        return pd.DataFrame(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"The columns {listing(values)} do not form a table: {error}") from error


def _as_array(rows: Any) -> Array:
    try:
        table = np.asarray(rows)
    except ValueError as error:
        if not all(map(pd.api.types.is_list_like, rows)) or len(set(map(len, rows))) > 1:
            raise InputError(f"The rows do not form a table: {error}") from error
        return pd.DataFrame(map(list, rows), dtype=object).to_numpy()  # A cell holds a list, which `encode` names.
    # NumPy turns the numbers in a mixed list into text, and its integers into floats.
    rounded = (
        isinstance(rows, list | tuple) and table.dtype.kind == "f" and (abs(table) >= _FIRST_INEXACT_INTEGER).any()
    )
    return np.asarray(rows, dtype=object) if rounded or table.dtype.kind in "US" else table


def _categories(name: Hashable, values: pd.Series) -> tuple[Any, ...] | None:
    declared = isinstance(values.dtype, pd.CategoricalDtype)
    numbers = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
    if not declared and (values.dtype.kind in "biufmMc" or pd.api.types.infer_dtype(values) in numbers):
        return None
    _refuse_containers(name, values)
    labels = pd.Series(values.dropna().unique(), dtype=object)
    words = labels[_parsed(labels).isna()]
    if not declared and 0 < len(words) < len(labels):
        blank = not any(character.isalnum() for word in words for character in str(word))
        if blank or len(labels) - len(words) > _MOST_NUMBERS_PER_WORD * len(words):
            raise InputError(
                f"Column {name!r} holds numbers, but also {_cell(values, int(values.isin(words).argmax()))}. Drop or "
                "fill that, and convert the column to numbers. If its values are labels, give it the dtype `category`."
            )
    return tuple(sorted(map(plain, labels), key=str))


def _parsed(values: pd.Series) -> pd.Series:
    """The values as numbers, or NaN."""
    return pd.to_numeric(values.astype(object), errors="coerce")


def _refuse_containers(name: Hashable, values: pd.Series) -> None:
    if values.dtype == object and pd.api.types.infer_dtype(values).startswith(("mixed", "unknown")):
        single = values.map(pd.api.types.is_hashable)
        if not single.all():
            raise InputTypeError(
                f"Column {name!r} has {_cell(values, int(single.argmin()))}. Give one value in each cell."
            )


def _cell(values: pd.Series, position: int) -> str:
    return f"{reprlib.repr(plain(values.iloc[position]))} at row position {position}"


def _refuse_repeats(columns: pd.Index) -> None:
    if columns.has_duplicates:
        raise InputError(f"The column name(s) {listing(columns[columns.duplicated()].unique())} appear twice.")
