"""A data frame as the argument of an indexed block: a row for each index."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import repeat
from typing import Any

import pandas as pd
from pyomo.common.gc_manager import PauseGC

from ..errors import InputError, InputTypeError
from ..features import Feature, Features, converted, listing
from .inputs import Row, entry_of
from .values import is_symbolic


class FrameRows:
    """Plain lists, so that a clone of the model holds its own variables and the frame may change afterwards."""

    def __init__(self, frame: pd.DataFrame, *, labelled: bool) -> None:
        Features(map(Feature, frame), named=True).frame(frame)  # Refuses a repeated name.
        self._names = frame.columns.tolist()
        self._labels = frame.index.tolist() if labelled else None
        columns = [list(map(entry_of, each)) if each.dtype == object else each.tolist() for _, each in frame.items()]
        with PauseGC():
            self._rows = list(zip(*columns, strict=True))
        self._positions: dict[Hashable, int] = {}

    def row(self, block: Any, option: str) -> Row:
        return Row(zip(self._names, self._cells(block.parent_component(), block.index(), option), strict=True))

    def rows(self, component: Any, indexes: Sequence[Any], option: str, columns: Mapping[Any, Any]) -> list[dict]:
        """For each index, a mapping from each key of `columns` to the cell in the column that it names."""
        keys, positions = list(columns), [self._names.index(name) for name in columns.values()]
        rows = [self._cells(component, index, option) for index in indexes]
        if positions != list(range(len(positions))):
            rows = [[row[j] for j in positions] for row in rows]
        return list(map(dict, map(zip, repeat(keys), rows)))

    def _cells(self, component: Any, index: Any, option: str) -> Sequence[Any]:
        if len(self._rows) == 1 and (self._labels is None or index not in self._labels or index is None):
            return self._rows[0]
        if not self._positions:
            self._positions = self._aligned(component, option)
        if index not in self._positions:
            raise InputError(
                f"The frame given as {option} has no row for {component[index].name}. Its index is "
                f"{listing(self._positions, 5)}. Index the frame as the block is."
            )
        return self._rows[self._positions[index]]

    def _aligned(self, component: Any, option: str) -> dict[Hashable, int]:
        """A frame without an index of its own, as from polars, is in the order of the block's."""
        if not component.is_indexed():
            raise InputTypeError(f"A data frame as {option} must have one row, not {len(self._rows)}.")
        labels = list(component.index_set()) if self._labels is None else self._labels
        if len(labels) != len(self._rows):
            raise InputError(f"The frame given as {option} has {len(self._rows)} rows for {len(labels)} indexes.")
        if (index := pd.Index(labels)).has_duplicates:
            raise InputError(f"The frame given as {option} repeats the index {listing(index[index.duplicated()], 5)}.")
        return {label: position for position, label in enumerate(labels)}


def with_rows(value: Any) -> Any:
    """Any library's frame as `FrameRows`, and anything else as it is."""
    if is_symbolic(value) or callable(value) or hasattr(value, "is_indexed"):
        return value
    table = converted(value)
    return FrameRows(table, labelled=isinstance(value, pd.DataFrame)) if isinstance(table, pd.DataFrame) else value
