"""What each of scikit-learn's transformers does to a table of columns."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...features import Verbatim, plain
from ...numerics import Array
from ..trees.thresholds import Scaler
from . import one_column
from .columns import AnyColumn, Column, Combination, Computed, Output, Table, entering, joined
from .functions import after_function, clipped
from .kinds import Obstacle, kind_of, library_of, obstacle_in, require_fitted
from .original import call, dense_floats
from .settings import require_known_settings
from .unread import UnreadStep


def steps_of(step: Any) -> list[Any]:
    """A transformer as a flat list of the steps that do something."""
    kind = kind_of(step)
    if step is None or step == "passthrough" or (kind == "FunctionTransformer" and step.func is None):
        return []
    if kind == "Pipeline":
        return pipeline_steps(step, slice(None))
    return steps_of(step.estimator) if kind == "FrozenEstimator" else [step]


def pipeline_steps(pipeline: Any, part: slice) -> list[Any]:
    """`steps_of` a part of a pipeline. imbalanced-learn's passes over its samplers when it predicts."""
    require_known_settings(pipeline)
    steps = [step for _, step in pipeline.steps[part]]
    if library_of(pipeline) == "imblearn":
        steps = [step for step in steps if not hasattr(step, "fit_resample")]
    return [inner for step in steps for inner in steps_of(step)]


def transform(step: Any, table: Table) -> Table:
    """The output of one of `steps_of`."""
    rule = _RULES.get(kind_of(step) or "")
    if rule is None:
        raise Obstacle(f"the step {type(step).__name__}")
    if not hasattr(step, "n_features_in_") and kind_of(step) in ("FunctionTransformer", "Binarizer"):
        if not table.columns:
            raise Obstacle(f"a first {type(step).__name__} that was never fitted")
        return rule(step, table)
    require_fitted(step)
    if rule not in (_encoder, _selector):  # These ask the step itself what it does.
        require_known_settings(step)
    return rule(step, entering(table, step))


def _scale(table: Table, centre: Array | None, scale: Array | None) -> Table:
    centre_, scale_ = 0.0 if centre is None else centre, 1.0 if scale is None else scale
    # On sparse input scikit-learn multiplies by the reciprocal, which rounds differently.
    return table.scaled(Scaler(multiply=1 / scale_) if table.sparse else Scaler(centre_, scale_))


def _max_abs(step: Any, table: Table) -> Table:
    table = _scale(table, None, step.scale_)
    return clipped(table, -1, 1) if getattr(step, "clip", False) else table


def _min_max(step: Any, table: Table) -> Table:
    table = table.scaled(Scaler(multiply=step.scale_, add=step.min_))
    return clipped(table, *step.feature_range) if step.clip else table


def _pca(step: Any, table: Table) -> Table:
    mixed = table.mixed(step.components_.T, -(step.mean_[None] @ step.components_.T)[0])
    if not step.whiten:
        return mixed
    scale = np.sqrt(step.explained_variance_)
    return mixed.scaled(Scaler(divide=np.maximum(scale, np.finfo(scale.dtype).eps)))


def _encoder(step: Any, table: Table) -> Table:
    """Any encoder of categories, as the table that its own `transform` gives for them."""
    categories = [pd.Index(known, dtype=known.dtype).dropna() for known in step.categories_]
    rows = max(map(len, categories))
    if not all(map(len, categories)):
        raise obstacle_in(step, "a column that is always missing", "Drop that column.")
    frame = pd.DataFrame({k: known[np.arange(rows) % len(known)] for k, known in enumerate(categories)})
    frame = frame.set_axis(getattr(step, "feature_names_in_", frame.columns), axis=1)
    coded = call(step.transform, frame)
    missing = {k: known[-1] for k, known in enumerate(step.categories_) if pd.isna(known[-1])}
    at_nan, taken = _at_missing(step, frame, missing)
    widths = _one_hot_widths(step) if kind_of(step) == "OneHotEncoder" else None
    both = np.vstack([dense_floats(coded), at_nan])
    blocks = np.split(both, len(categories) if widths is None else np.cumsum(widths)[:-1], axis=1)
    columns: list[AnyColumn] = []
    for k, (column, known, block) in enumerate(zip(table.columns, categories, blocks, strict=True)):
        columns += table.schema.recode(column, known, block[: len(known)], step, block[-1] if k in taken else None)
        if k in missing and isinstance(column, Column):
            table.schema.blanks.setdefault(column.feature, missing[k])
    return table.holding(columns, sparse=sparse.issparse(coded))


def _at_missing(step: Any, frame: pd.DataFrame, known: dict[int, Any]) -> tuple[Array, Collection[int]]:
    """An encoder's output when all its inputs are missing, or else those for which it has `known` a missing value."""

    def output(columns: Collection[int]) -> tuple[Array, Collection[int]]:
        rows = frame.iloc[[0, 0]].reset_index(drop=True)
        for k in columns:
            first = rows.iloc[:1, k]
            rows.isetitem(
                k, pd.Series([first[0], None], dtype=object) if known.get(k, 0) is None else first.reindex([0, 1])
            )
        return dense_floats(call(step.transform, rows))[1], columns

    try:
        return output(range(frame.shape[1]))
    except (TypeError, ValueError):
        return output(known)


def _one_hot_widths(step: Any) -> list[int]:
    nothing = [None] * len(step.categories_)
    rare = getattr(step, "infrequent_categories_", nothing)
    dropped = nothing if step.drop_idx_ is None else step.drop_idx_
    return [
        len(known) - (0 if merged is None else len(merged) - 1) - (drop is not None)
        for known, merged, drop in zip(step.categories_, rare, dropped, strict=True)
    ]


def _imputer(step: Any, table: Table) -> Table:
    flagged = [] if step.indicator_ is None else list(step.indicator_.features_)
    columns: list[AnyColumn] = []
    for column, fill in zip(table.columns, step.statistics_, strict=True):
        if pd.isna(fill):
            continue  # The imputer drops a column that was always missing.
        if not pd.isna(step.missing_values):
            flaw = obstacle_in(step, f"missing_values={step.missing_values!r} on numbers", "Mark them with NaN.")
            if not isinstance(column, Column) or column.labels is not None:
                raise flaw
            column = replace(column, flaw=flaw)
        elif isinstance(column, Column) and not column.is_filled and column.blank is not None:
            table.schema.blanks.setdefault(column.feature, np.nan)
            column = replace(column, fill=_before_steps(column, fill), blank=plain(fill))
        columns.append(column)
    return table.holding([*columns, *(_indicator(table.columns[k], step) for k in flagged)])


def _before_steps(column: Column, value: Any) -> Any:
    """The feature's value at which the column has `value`, or None."""
    if column.labels is not None or column.is_curved:
        return None
    slope, intercept = column.line()
    return plain((value - intercept) / slope if column.steps else value)


def _indicator(column: AnyColumn, step: Any) -> AnyColumn:
    if not isinstance(column, Column) or column.is_filled or not pd.isna(step.missing_values):
        return Combination((), np.empty(0), 0.0)
    return Column(column.feature, blank=None if column.blank is None else 1.0, indicator=True)


def _branch(inner: Any, table: Table) -> Table:
    for part in steps_of(inner):
        table = transform(part, table)
    return table


def _weighted(step: Any, name: str, table: Table) -> Table:
    weight = (step.transformer_weights or {}).get(name)
    return table if weight is None else table.scaled(Scaler(multiply=weight))


def _column_transformer(step: Any, table: Table) -> Table:
    parts = []
    for name, inner, selection in step.transformers_:
        if inner == "drop" or not len(positions := _positions(step, selection)):
            continue
        try:
            part = _branch(inner, table.take(positions))
        except Obstacle as obstacle:
            names = step.feature_names_in_[positions].tolist() if hasattr(step, "feature_names_in_") else None
            unread = UnreadStep(inner, obstacle.what, names, np.isscalar(selection))
            span = step.output_indices_[name]
            part = _run_as_it_is(unread, table.take(positions), span.stop - span.start)
        parts.append(_weighted(step, name, part))
    return joined(parts, sparse=step.sparse_output_)


def _run_as_it_is(unread: UnreadStep, table: Table, n_outputs: int) -> Table:
    for column in table.columns:
        if not (isinstance(column, Column) and column.is_raw):
            raise Obstacle(unread.obstacle)
        table.schema.kinds.setdefault(column.feature, Verbatim(None))
    stage = Computed(unread, table.columns, n_outputs)
    return table.holding(Output(stage, k) for k in range(n_outputs))


def _positions(step: Any, selection: Any) -> Array:
    """The columns that a ColumnTransformer picks by names, positions, a mask or a slice."""
    positions = np.arange(step.n_features_in_)
    keys = [selection.start, selection.stop] if isinstance(selection, slice) else np.ravel(selection).tolist()
    if any(isinstance(key, str) for key in keys):
        by_name = pd.Series(positions, index=step.feature_names_in_)
        return by_name.loc[selection if isinstance(selection, slice) else keys].to_numpy()
    return positions[selection if isinstance(selection, slice) else keys]


def _feature_union(step: Any, table: Table) -> Table:
    parts = [_weighted(step, name, _branch(inner, table)) for name, inner in step.transformer_list if inner != "drop"]
    return joined(parts, sparse=any(part.sparse for part in parts))


def _selector(step: Any, table: Table) -> Table:
    return table.take(step.get_support(indices=True))


_SELECTORS = [
    *("GenericUnivariateSelect", "RFE", "RFECV", "SelectFdr", "SelectFpr", "SelectFromModel", "SelectFwe"),
    *("SelectKBest", "SelectPercentile", "SequentialFeatureSelector", "VarianceThreshold"),
]

_RULES: dict[str, Callable[[Any, Table], Table]] = {
    "StandardScaler": lambda step, table: _scale(table, step.mean_ if step.with_mean else None, step.scale_),
    "RobustScaler": lambda step, table: _scale(table, step.center_, step.scale_),
    "MaxAbsScaler": _max_abs,
    "MinMaxScaler": _min_max,
    "FunctionTransformer": lambda step, table: after_function(step.func, step.kw_args, table),
    **one_column.RULES,
    "PCA": _pca,
    "TruncatedSVD": lambda step, table: table.mixed(step.components_.T, np.zeros(len(step.components_))),
    "SimpleImputer": _imputer,
    "ColumnTransformer": _column_transformer,
    "FeatureUnion": _feature_union,
    **dict.fromkeys(["OneHotEncoder", "OrdinalEncoder", "TargetEncoder"], _encoder),
    **dict.fromkeys(_SELECTORS, _selector),
}
