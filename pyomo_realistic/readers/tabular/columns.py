"""The columns that pass between the steps of a pipeline, each as a function of the user's features."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError, UnsupportedError
from ...numerics import Array
from ..trees.thresholds import Scaler


@dataclass(frozen=True, eq=False)
class Column:
    """A function of one feature: its value after `scalers`, or one of `values` for each of `labels`.

    `fill` is what an imputer put for a missing value, in the user's units. `blank` is the column's own value
    then, or None if a step refuses it. An `indicator` starts from zero at any other value. `flaw` says why the
    column is not affine in the feature; that matters only if the feature stays a number.
    """

    feature: int
    scalers: tuple[Scaler, ...] = ()
    labels: tuple[Any, ...] | None = None
    values: Any = None
    fill: Any = None
    flaw: str | None = None
    blank: Any = np.nan
    indicator: bool = False

    @property
    def is_filled(self) -> bool:
        return not pd.isna(self.blank)

    def scaled(self, scaler: Scaler) -> "Column":
        blank = float(scaler(np.array(self.blank, dtype=float))) if self.is_filled else self.blank
        if self.labels is not None:
            return replace(self, values=scaler(self.values), blank=blank)
        return replace(self, scalers=(*self.scalers, scaler), blank=blank)

    def line(self) -> tuple[float, float]:
        """The slope and the intercept of a numeric column."""
        if self.flaw:
            raise UnsupportedError(self.flaw)
        slope, intercept = float(not self.indicator), 0.0
        for step in self.scalers:
            slope, intercept = slope * step.slope, (intercept - step.subtract) * step.slope + step.add
        return slope, intercept

    def at(self, labels: tuple[Any, ...]) -> Array:
        """The column's value at each category of its feature."""
        if labels[-1] is None:
            return np.append(self.at(labels[:-1]), self.blank)
        if self.labels is None:
            start = np.zeros(len(labels)) if self.indicator else np.array(labels, dtype=float)
            return reduce(lambda x, step: step(x), self.scalers, start)
        return self.values if labels == self.labels else self.values[_positions(self.labels, labels)]


@dataclass(frozen=True, eq=False)
class Mixture:
    """`parts @ weights + offset`. The outputs of one step share their `parts`. With none, a constant."""

    parts: tuple["Column | Mixture", ...]
    weights: Array
    offset: float

    def scaled(self, scaler: Scaler) -> "Mixture":
        return Mixture(self.parts, self.weights * scaler.slope, float(scaler(np.array(self.offset))))


@dataclass
class Schema:
    """What the steps have shown about the user's features: by position, the categories and their dtype.

    `blanks` has the features for which some step was prepared for a missing value, with the form that it knows.
    """

    count: int
    names: list[str] | None
    labels: dict[int, tuple[Any, ...]] = field(default_factory=dict)
    dtypes: dict[int, Any] = field(default_factory=dict)
    blanks: dict[int, Any] = field(default_factory=dict)

    def table(self) -> "Table":
        return Table(self, tuple(map(Column, range(self.count))))

    def recode(
        self, column: Column | Mixture, categories: pd.Index, values: Array, step: Any, at_nan: Any = None
    ) -> list[Column]:
        """The outputs of a step that maps the i-th of `categories` in `column` to `values[i]`, and NaN to `at_nan`."""
        if isinstance(column, Mixture) or column.scalers or column.indicator:
            raise UnsupportedError(
                f"{type(step).__name__} takes categories from a column that an earlier step has scaled or "
                "computed. Give it the categorical columns as they are."
            )
        j, labels = column.feature, tuple(categories.tolist())
        if column.is_filled:
            at_nan = values[labels.index(column.blank)] if column.blank in labels else None
        blanks = [None] * values.shape[1] if at_nan is None or column.blank is None else np.ravel(at_nan).tolist()
        if column.labels is None:
            if not isinstance(self.dtypes.get(j), pd.CategoricalDtype):
                self.dtypes[j] = categories.dtype
        else:
            rows = _positions(labels, column.values)
            labels, values = (tuple(column.labels[k] for k in np.flatnonzero(rows >= 0)), values[rows[rows >= 0]])
        known = set(labels)
        self.labels[j] = tuple(label for label in self.labels.get(j, labels) if label in known)
        if not self.labels[j]:
            name = self.names[j] if self.names else j
            raise UnsupportedError(f"{type(step).__name__} knows no category of the feature {name!r}.")
        outputs = zip(np.asarray(values, dtype=float).T, blanks, strict=True)
        return [Column(j, (), labels, output, column.fill, blank=blank) for output, blank in outputs]


@dataclass(frozen=True, eq=False)
class Table:
    """The input of a step. `sparse` tells whether it arrives as a SciPy matrix."""

    schema: Schema
    columns: tuple[Column | Mixture, ...]
    sparse: bool = False

    def holding(self, columns: Any, *, sparse: bool | None = None) -> "Table":
        return Table(self.schema, tuple(columns), self.sparse if sparse is None else sparse)

    def take(self, positions: Any) -> "Table":
        return self.holding(self.columns[k] for k in positions)

    def scaled(self, scaler: Scaler) -> "Table":
        operands = (np.broadcast_to(operand, len(self.columns)).tolist() for operand in scaler.operands)
        return self.holding(column.scaled(Scaler(*own)) for column, *own in zip(self.columns, *operands, strict=True))

    def mixed(self, weights: Array, offset: Array) -> "Table":
        """The columns of `table @ weights + offset`."""
        pairs = zip(weights.T.astype(float), offset.tolist(), strict=True)
        return self.holding((Mixture(self.columns, *pair) for pair in pairs), sparse=False)

    def with_codes(self, codes: dict[int, pd.Index], model: Any) -> "Table":
        """The table as a boosting library sees it, given the categories of some columns by position.

        A `CategoricalIndex` stands for a pandas `category` column, which the library replaces by its codes.
        Any other index lists the codes that a column already holds.
        """
        columns = list(self.columns)
        for k, categories in codes.items():
            column, from_pandas = columns[k], isinstance(categories, pd.CategoricalIndex)
            if from_pandas or not (isinstance(column, Column) and column.labels is not None):
                values = np.arange(len(categories)) if from_pandas else categories.to_numpy()
                [columns[k]] = self.schema.recode(column, categories, values[:, None], model, np.nan)
        return self.holding(columns)


def entering(table: Table | None, step: Any, count: int | None = None, names: Any = None) -> Table:
    """The input of `step`. The first step of a model, which gets no table, tells the user's features."""
    if count is None:
        count, names = step.n_features_in_, getattr(step, "feature_names_in_", None)
    if table is None:
        return Schema(count, None if names is None else list(names)).table()
    if len(table.columns) != count:
        raise InputError(
            f"The {type(step).__name__} was fitted on {count} columns, but the step before it gives "
            f"{len(table.columns)}. Fit the pipeline as a whole."
        )
    return table


def category_index(categories: Sequence[Any]) -> pd.CategoricalIndex:
    """The categories of a pandas `category` column, in the order of their codes."""
    return pd.CategoricalIndex(categories, categories=categories)


def _positions(labels: Any, wanted: Any) -> Array:
    return pd.Index(labels, dtype=object).get_indexer(pd.Index(wanted, dtype=object))
