"""A set of features: the mapping between whole rows and encoded points."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..numerics import Array
from .kinds import BLANK, Dated, Feature, Flagged
from .tables import as_array, categories_of, converted, from_columns, listing, refuse_repeats


class Features:
    """An ordered set of features. Without names, each is called by its position."""

    def __init__(self, features: Iterable[Feature], *, named: bool) -> None:
        self._features = tuple(features)
        self.named = named
        self.names = [feature.name for feature in self._features]
        self.starts = np.cumsum([0, *(feature.width for feature in self._features)])
        self.width = int(self.starts[-1])
        #: Whether each feature is one column with a number in it.
        self.numeric = all(feature.categories is None and feature.width == 1 for feature in self._features)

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
            table = as_array(data)
            if table.ndim != 2:
                raise InputError(f"The data must have shape (rows, columns), not {table.shape}.")
            if table.dtype.kind in "biuf":
                return cls.positional(table.shape[1])
            data = pd.DataFrame(table)
        refuse_repeats(data.columns)
        features = [Feature(name, categories_of(name, data[name])) for name in data.columns]
        return cls(features, named=list(data.columns) != list(range(data.shape[1])))

    def with_blanks(self, data: Any, context: Iterable[int] = ()) -> "Features":
        """The features with room for the blanks that the data has. `context` always has room, and may be dates."""
        frame, context, features = self.frame(data), set(context), list(self)
        blanks = frame.isna().sum().to_numpy()
        for j in sorted(context.union(np.flatnonzero(blanks).tolist())):
            feature, values = self[j], frame.iloc[:, j]
            if blanks[j] == len(frame):
                raise InputError(f"Column {feature.name!r} has no values: all are missing (NaN). Drop it.")
            if j in context and pd.api.types.infer_dtype(values).startswith("date"):
                features[j] = Dated.of(feature, values)
            elif feature.categories is None:
                features[j] = Flagged.of(feature, values)
            else:
                features[j] = Feature(feature.name, (*feature.categories, None))
        return Features(features, named=self.named)

    def take(self, positions: Iterable[int]) -> "Features":
        return Features((self[j] for j in positions), named=self.named)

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

    @cached_property
    def one_hot(self) -> Array:
        """For each encoded column, whether it stands for a category."""
        return np.array([feature.categories is not None for feature in self], dtype=bool)[self.owners]

    def frame(self, rows: Any) -> pd.DataFrame:
        """`rows` (a table or one row, in any usual form) with exactly these features, in order."""
        rows = converted(rows)
        if isinstance(rows, pd.Series) and len(self) == 1 and rows.name == self.names[0] and self.named:
            rows = rows.to_frame()
        if isinstance(rows, pd.Series | Mapping):
            rows = from_columns(rows)
        elif isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping | pd.Series):
            rows = pd.DataFrame(list(rows), dtype=object).infer_objects()
        if not isinstance(rows, pd.DataFrame):
            frame = pd.DataFrame(self._table(rows), columns=self.names, copy=False)
            return frame.infer_objects() if isinstance(rows, list | tuple) else frame
        refuse_repeats(rows.columns[rows.columns.isin(self.names)])
        absent = [name for name in self.names if name not in rows.columns]
        if not absent:
            return rows[self.names]
        if self.named and list(rows.columns) != list(range(rows.shape[1])):
            raise InputError(f"The rows lack the feature(s) {listing(absent)}; they have {listing(rows.columns)}.")
        self._check_count(rows.shape)
        return rows.set_axis(self.names, axis=1)

    def encode(self, rows: Any, *, unknown_as_zeros: bool = False) -> Array:
        """A new float64 array of shape (rows, width). Infinite values are errors, and so are most missing ones."""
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
            return pd.DataFrame(np.where(points <= BLANK, np.nan, points), columns=self.names)
        return pd.DataFrame(
            {feature.name: feature.decode(points[:, self.columns(j)]) for j, feature in enumerate(self)}
        )

    def _table(self, rows: Any) -> Array:
        table = as_array(rows)
        if table.ndim < 2:
            table = table.reshape(-1, 1) if len(self) == 1 else table.reshape(1, -1)
        self._check_count(table.shape)
        return table

    def _check_count(self, shape: tuple[int, ...]) -> None:
        if shape[1:] != (len(self),):
            raise InputError(f"Expected rows of {len(self)} features, but got shape {shape}.")
