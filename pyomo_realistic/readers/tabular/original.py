"""The user's own tabular model, called with the kind of table that it was fitted on."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...numerics import Array
from .kinds import refusal


def call(method: Callable[[Any], Any], data: Any) -> Any:
    """`method(data)`, without the remarks that some steps repeat at each call about how they were fitted."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return method(data)


@dataclass(frozen=True, eq=False)
class Estimator:
    """An `Original` for scikit-learn's interface. `values` calls `method`.

    `dtypes` holds those of the categorical features, by position. `ignored` features are set to zero, and a
    missing label is None in those of `none_for_nan`.
    """

    model: Any
    method: str
    named: bool
    dtypes: dict[int, Any]
    ignored: tuple[int, ...]
    none_for_nan: tuple[int, ...] = ()

    def values(self, rows: pd.DataFrame) -> Array:
        values = call(getattr(self.model, self.method), self._table(rows))
        return np.asarray(values, dtype=float).reshape(len(rows), -1)

    def labels(self, rows: pd.DataFrame) -> Array:
        labels = np.asarray(call(self.model.predict, self._table(rows)))
        if labels.size != len(rows):
            raise refusal(self.model, "several labels for each row", "Fit one classifier for each label.")
        return labels.ravel()

    def _table(self, rows: pd.DataFrame) -> Any:
        """Always a copy, since a step with `copy=False` writes into its input."""
        if not self.dtypes and not self.ignored:
            return rows.copy() if self.named else rows.to_numpy(copy=True)
        columns = {name: self._column(j, column) for j, (name, column) in enumerate(rows.items())}
        table = pd.DataFrame(columns, index=rows.index)
        if self.named or any(isinstance(dtype, pd.CategoricalDtype) for dtype in self.dtypes.values()):
            return table
        return table.to_numpy(copy=True)

    def _column(self, j: int, column: pd.Series) -> Any:
        if j in self.ignored:
            return np.zeros(len(column))
        if j in self.none_for_nan:
            return column.astype(object).where(column.notna(), None)
        dtype = self.dtypes.get(j, column.dtype)
        return column if dtype.kind in "iub" and column.hasnans else column.astype(dtype)
