"""The user's own tabular model, called with the kind of table that it was fitted on."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...numerics import Array
from .kinds import unusable


def call(method: Callable[[Any], Any], data: Any) -> Any:
    """`method(data)`, without the remarks that some steps repeat at each call about how they were fitted."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return method(data)


def dense_floats(values: Any) -> Array:
    return np.asarray(values.toarray() if sparse.issparse(values) else values, dtype=float)


@dataclass(frozen=True, eq=False)
class Estimator:
    """An `Original` for scikit-learn's interface. `values` calls `method`, or `method(model, table)`.

    `dtypes` holds those of the categorical features, by position. `ignored` features are set to zero, and a
    missing label is None in those of `none_for_nan`.
    """

    model: Any
    method: str | Callable[[Any, Any], Array]
    named: bool
    dtypes: dict[int, Any]
    ignored: tuple[int, ...]
    none_for_nan: tuple[int, ...] = ()

    def values(self, rows: pd.DataFrame) -> Array:
        return self.values_at(self.table(rows))

    def labels(self, rows: pd.DataFrame) -> Array:
        return self.labels_at(self.table(rows))

    def values_at(self, table: Any) -> Array:
        method = getattr(self.model, self.method) if isinstance(self.method, str) else partial(self.method, self.model)
        return np.asarray(call(method, table), dtype=float).reshape(table.shape[0], -1)

    def labels_at(self, table: Any) -> Array:
        labels = np.asarray(call(self.model.predict, table))
        if labels.size != table.shape[0]:
            raise unusable(self.model, "several labels for each row", "Fit one classifier for each label.")
        return labels.ravel()

    def table(self, rows: pd.DataFrame) -> Any:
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
