"""The columns that pass between the steps of a pipeline, each as a function of the user's features."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ...errors import InputError, UnsupportedError
from ...features import Feature
from ...numerics import Array
from ...predictors.univariate import Univariate
from ..trees.thresholds import Scaler, edges
from .kinds import Obstacle, obstacle_in


@dataclass(frozen=True, eq=False)
class Column:
    """A function of one feature: its value after monotone `steps`, or one of `values` for each of `labels`.

    `fill` is what an imputer put for a missing value, in the user's units. `blank` is the column's own value
    then, or None if a step refuses it. An `indicator` starts from zero at any other value. `flaw` says why the
    column is not such a function; that matters only if the feature stays a number. `part` picks a later one of the
    feature's encoded columns.
    """

    feature: int
    steps: tuple[Scaler | Univariate, ...] = ()
    labels: tuple[Any, ...] | None = None
    values: Any = None
    fill: Any = None
    flaw: Obstacle | None = None
    blank: Any = np.nan
    indicator: bool = False
    part: int = 0

    @property
    def is_filled(self) -> bool:
        return not pd.isna(self.blank)

    @property
    def is_curved(self) -> bool:
        return any(isinstance(step, Univariate) for step in self.steps)

    @property
    def is_raw(self) -> bool:
        """Whether no step has touched it."""
        return not (self.steps or self.labels or self.indicator or self.flaw or self.is_filled)

    def then(self, step: Scaler | Univariate) -> "Column":
        blank = step(np.array([self.blank], dtype=float)).item() if self.is_filled else self.blank
        if self.labels is not None:
            return replace(self, values=step(self.values), blank=blank)
        return replace(self, steps=(*self.steps, step), blank=blank)

    def line(self) -> tuple[float, float]:
        """The slope and the intercept of a numeric column."""
        if self.flaw:
            raise self.flaw
        slope, intercept = float(not self.indicator), 0.0
        for step in self.steps:
            assert isinstance(step, Scaler)
            slope, intercept = slope * step.slope, (intercept - step.subtract) * step.slope + step.add
        return slope, intercept

    def sources_of(self, thresholds: Array) -> tuple[Array, bool]:
        """The tests `column <= threshold` as `feature <= result`, and whether those are their negations."""
        flipped = bool(np.prod([step.direction for step in self.steps]) < 0)
        return edges(thresholds, *self.steps, flipped=flipped), flipped

    def domain(self) -> tuple[float, float]:
        """The range of the feature within which each step is defined."""
        low, high = -np.inf, np.inf
        for k, step in enumerate(self.steps):
            if isinstance(step, Univariate) and np.isfinite(step.domain).any() and not self.indicator:
                limits = np.array([np.nextafter(step.domain[0], -np.inf), step.domain[1]])
                ends, flipped = replace(self, steps=self.steps[:k]).sources_of(limits)
                below, top = np.where(np.isfinite(step.domain), ends, limits * (1 - 2 * flipped))[:: 1 - 2 * flipped]
                low, high = max(low, np.nextafter(below, np.inf) if below > -np.inf else below), min(high, top)
        return low, high

    def at(self, labels: tuple[Any, ...]) -> Array:
        """The column's value at each category of its feature."""
        if labels[-1] is None:
            return np.append(self.at(labels[:-1]), self.blank)
        if self.labels is None:
            start = np.zeros(len(labels)) if self.indicator else np.array(labels, dtype=float)
            return reduce(lambda x, step: step(x), self.steps, start)
        return self.values if labels == self.labels else self.values[_positions(self.labels, labels)]


@dataclass(frozen=True, eq=False)
class Combination:
    """`parts @ weights + offset`. The outputs of one step share their `parts`. With none, a constant."""

    parts: tuple["AnyColumn", ...]
    weights: Array
    offset: float

    def then(self, scaler: Any) -> "Combination":
        return Combination(self.parts, self.weights * scaler.slope, float(scaler(np.array(self.offset))))


@dataclass(frozen=True, eq=False)
class Computed:
    """A stage: a `Function`, a `Forest` or an `UnreadStep`, of some columns."""

    body: Any
    columns: tuple["AnyColumn", ...]
    n_outputs: int


@dataclass(frozen=True, eq=False)
class Output:
    stage: Computed
    index: int

    def then(self, scaler: Any) -> Combination:
        return Combination((self,), np.ones(1), 0.0).then(scaler)


AnyColumn: TypeAlias = Column | Combination | Output


@dataclass
class Schema:
    """What the steps have shown about the user's features: by position, the categories and their dtype.

    `blanks` has the features for which some step was prepared for a missing value, with the form that it knows.
    `kinds` has those that need a kind of their own. The first step of a model tells `count` and `names`.
    """

    count: int = 0
    names: list[str] | None = None
    kinds: dict[int, Feature] = field(default_factory=dict)
    labels: dict[int, tuple[Any, ...]] = field(default_factory=dict)
    dtypes: dict[int, Any] = field(default_factory=dict)
    blanks: dict[int, Any] = field(default_factory=dict)

    def table(self) -> "Table":
        return Table(self, tuple(map(Column, range(self.count))))

    def recode(
        self, column: AnyColumn, categories: pd.Index, values: Array, step: Any, at_nan: Any = None
    ) -> list[Column]:
        """The outputs of a step that maps the i-th of `categories` in `column` to `values[i]`, and NaN to `at_nan`."""
        if not isinstance(column, Column) or column.steps or column.indicator:
            raise obstacle_in(step, "categories that an earlier step has computed", "Give it the columns as they are.")
        j, labels = column.feature, tuple(categories.tolist())
        if column.is_filled:
            at_nan = values[labels.index(column.blank)] if column.blank in labels else None
        blanks = [None] * values.shape[1] if at_nan is None or column.blank is None else np.ravel(at_nan).tolist()
        if column.labels is None:
            if not isinstance(self.dtypes.get(j), pd.CategoricalDtype):
                self.dtypes[j] = categories.dtype
        else:
            rows = _positions(labels, column.values)
            labels = tuple(column.labels[k] for k in np.flatnonzero(rows >= 0))
            values = values[rows[rows >= 0]]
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
    columns: tuple[AnyColumn, ...]
    sparse: bool = False

    def holding(self, columns: Any, *, sparse: bool | None = None) -> "Table":
        return Table(self.schema, tuple(columns), self.sparse if sparse is None else sparse)

    def take(self, positions: Any) -> "Table":
        return self.holding(self.columns[k] for k in positions)

    def scaled(self, scaler: Scaler) -> "Table":
        operands = (np.broadcast_to(operand, len(self.columns)).tolist() for operand in scaler.operands)
        return self.holding(column.then(Scaler(*own)) for column, *own in zip(self.columns, *operands, strict=True))

    def mixed(self, weights: Array, offset: Array) -> "Table":
        """The columns of `table @ weights + offset`."""
        pairs = zip(weights.T.astype(float), offset.tolist(), strict=True)
        return self.holding((Combination(self.columns, *pair) for pair in pairs), sparse=False)

    def through(self, body: Any) -> "Table":
        """The outputs of a function or a forest of all the columns."""
        stage = Computed(body, self.columns, body.n_outputs)
        return self.holding((Output(stage, k) for k in range(stage.n_outputs)), sparse=False)

    def bent(self, curve: Univariate) -> "Table":
        """Each column after a curve. A monotone one stays with a feature's column, so trees need no stage for it."""
        return self.holding(
            column.then(curve)
            if isinstance(column, Column) and (curve.direction or column.labels is not None)
            else Output(Computed(curve, (column,), 1), 0)
            for column in self.columns
        )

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


def joined(tables: Sequence[Table], *, sparse: bool = False) -> Table:
    return tables[0].holding((column for table in tables for column in table.columns), sparse=sparse)


def entering(table: Table, step: Any, count: int | None = None, names: Any = None) -> Table:
    """The input of `step`. The first step of a model, whose table is empty, tells the user's features."""
    if count is None:
        count, names = step.n_features_in_, getattr(step, "feature_names_in_", None)
    if not table.columns:
        if not table.schema.count:
            table.schema.count, table.schema.names = count, None if names is None else list(names)
        table = table.schema.table()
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
