"""Users' tables, in whatever form they come, and their values in messages."""

import reprlib
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from ..errors import InputError, InputTypeError
from ..numerics import Array

#: From here on, float64 cannot hold every integer.
_FIRST_INEXACT_INTEGER = 2**53
#: With more distinct numbers than this for each word in it, a column is numbers with stray text, not labels.
_MOST_NUMBERS_PER_WORD = 20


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


def from_columns(columns: pd.Series | Mapping[Hashable, Any]) -> pd.DataFrame:
    """The table of one row's values, or of whole columns."""
    values = {name: converted(value) for name, value in columns.items()}
    if isinstance(columns, pd.Series) or not any(map(pd.api.types.is_list_like, values.values())):
        values = {name: [value] for name, value in values.items()}
    try:
        return pd.DataFrame(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"The columns {listing(values)} do not form a table: {error}") from error


def as_array(rows: Any) -> Array:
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


def categories_of(name: Hashable, values: pd.Series) -> tuple[Any, ...] | None:
    declared = isinstance(values.dtype, pd.CategoricalDtype)
    numbers = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
    if not declared and (values.dtype.kind in "biufmMc" or pd.api.types.infer_dtype(values) in numbers):
        return None
    refuse_containers(name, values)
    labels = pd.Series(values.dropna().unique(), dtype=object)
    words = labels[parsed(labels).isna()]
    if not declared and 0 < len(words) < len(labels):
        blank = not any(character.isalnum() for word in words for character in str(word))
        if blank or len(labels) - len(words) > _MOST_NUMBERS_PER_WORD * len(words):
            stray = shown_cell(values, int(values.isin(words).argmax()))
            raise InputError(
                f"Column {name!r} holds numbers, but also {stray}. Drop or "
                "fill that, and convert the column to numbers. If its values are labels, give it the dtype `category`."
            )
    return tuple(sorted(map(plain, labels), key=str))


def parsed(values: pd.Series) -> pd.Series:
    """The values as numbers, or NaN."""
    return pd.to_numeric(values.astype(object), errors="coerce")


def refuse_containers(name: Hashable, values: pd.Series) -> None:
    if values.dtype == object and pd.api.types.infer_dtype(values).startswith(("mixed", "unknown")):
        single = values.map(pd.api.types.is_hashable)
        if not single.all():
            raise InputTypeError(
                f"Column {name!r} has {shown_cell(values, int(single.argmin()))}. Give one value in each cell."
            )


def shown_cell(values: pd.Series, position: int) -> str:
    return f"{reprlib.repr(plain(values.iloc[position]))} at row position {position}"


def refuse_repeats(columns: pd.Index) -> None:
    if columns.has_duplicates:
        raise InputError(f"The column name(s) {listing(columns[columns.duplicated()].unique())} appear twice.")
