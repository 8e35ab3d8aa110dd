"""Estimators, pipelines and boosters: follow the steps, then fold them into the last."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputTypeError, UnsupportedError
from ...features import Feature, Features
from ...numerics import Array
from ...predictors.predictor import Predictor
from ...predictors.stages import Chain
from . import lightgbm, sklearn_networks, sklearn_trees, xgboost
from .columns import Column, Schema, Table, entering
from .folding import fold_function, sources
from .kinds import kind_of, library_of, refusal, require_fitted
from .original import Estimator
from .reading import Forest, Reading, side_by_side
from .settings import require_known_settings
from .transformers import pipeline_steps, steps_of, transform
from .tree_columns import fold_forest

Unwrap = Callable[[Any], Any]

_RULES = sklearn_networks.RULES | sklearn_trees.RULES
_BOOSTING: dict[str | None, Any] = {"lightgbm": lightgbm, "xgboost": xgboost}
_SEARCHES = ("GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV", "BaseSearchCV")
_WRAPPERS = (*_SEARCHES, "RANSACRegressor", "TransformedTargetRegressor", "MultiOutputRegressor")


@dataclass(frozen=True)
class Ignored(Feature):
    """A feature that the model drops. Nothing tells its type, so whatever is not a number counts as zero."""

    def encode(self, values: pd.Series, *, unknown_as_zeros: bool = False) -> Array:
        numbers = pd.to_numeric(values.astype(object), errors="coerce").to_numpy(dtype=float, na_value=np.nan)
        return np.where(np.isfinite(numbers), numbers, 0.0)[:, None]


def read_tabular(model: Any, unwrap: Unwrap) -> tuple[Predictor, tuple[Array, Array]]:
    """The predictor, and a typical centre and spread of each encoded column.

    `unwrap` applies the registered readers, to the estimators inside `model`.
    """
    reading = _read(model, None, unwrap)
    schema, columns = reading.table.schema, reading.table.columns
    used = list(sources(columns))
    features = _features(schema, used)
    fold: Any = fold_forest if isinstance(reading.body, Forest) else fold_function
    stages = [*fold(reading.body, columns, features), *reading.after]

    if kind_of(model) == "Booster":
        model = _BOOSTING[library_of(model)].as_estimator(model, reading)
    method = "predict_proba" if reading.probability else "decision_function" if reading.classes else "predict"
    ignored = tuple(j for j, feature in enumerate(features) if isinstance(feature, Ignored))
    predictor = Predictor(
        features,
        Chain(*stages) if len(stages) > 1 else stages[0],
        Estimator(model, method, features.named, schema.dtypes, ignored),
        link=reading.link,
        classes=reading.classes,
        probability=reading.probability,
        shows_probabilities=reading.probability is not None,
        precision=reading.precision,
        second_wins_ties=reading.second_wins_ties,
    )
    return predictor, _typical(used, features)


def _read(model: Any, table: Table | None, unwrap: Unwrap) -> Reading:
    def inner(estimator: Any, table: Table | None) -> Reading:
        return _read(unwrap(estimator), table, unwrap)

    if isinstance(model, Predictor):
        return _registered(model, table)
    kind, boosting = kind_of(model) or "", _BOOSTING.get(library_of(model))
    if kind == "Pipeline":
        for step in pipeline_steps(model, slice(-1)):
            table = transform(step, table)
        return inner(model.steps[-1][1], table)
    if kind == "FrozenEstimator":
        return inner(model.estimator, table)
    if kind not in (*_RULES, *_WRAPPERS, *(boosting.KINDS if boosting else ())):
        raise _unknown(model)
    if kind != "Booster":
        require_fitted(model)
        require_known_settings(model)

    if boosting:
        return boosting.read(model, table)
    if kind in _SEARCHES:
        if not model.refit:
            raise refusal(model, "refit=False", "Fit an estimator with its `best_params_`.")
        return inner(model.best_estimator_, table)
    if kind == "RANSACRegressor":
        return inner(model.estimator_, entering(table, model))
    if kind == "TransformedTargetRegressor":
        return _undo_target(model, inner(model.regressor_, table))
    if kind == "MultiOutputRegressor":
        first = inner(model.estimators_[0], table)
        table = table or first.table.schema.table()
        return side_by_side([first, *(inner(other, table) for other in model.estimators_[1:])], model)
    return _RULES[kind](model, entering(table, model))


def _registered(predictor: Predictor, table: Table | None) -> Reading:
    """What a registered reader made of the last step."""
    features = predictor.features
    table = entering(table, predictor, len(features), features.names if features.named else None)
    columns: list[Any] = []
    for column, feature in zip(table.columns, features, strict=True):
        labels = feature.categories
        columns += (
            [column]
            if labels is None
            else table.schema.recode(column, pd.Index(labels), np.eye(len(labels)), predictor)
        )
    meaning = predictor.link, predictor.classes, predictor.probability, predictor.precision, predictor.second_wins_ties
    return Reading(table.holding(columns), predictor.function, *meaning)


def _unknown(model: Any) -> Exception:
    if isinstance(model, type):
        return InputTypeError(f"{model.__name__} is a class. Give a fitted instance of it.")
    if not hasattr(model, "predict"):
        return InputTypeError(
            f"A {type(model).__name__} is not a model that predicts. Give a fitted estimator or pipeline, a "
            "booster, a torch module or an ONNX model, or add the kind with `register_reader`."
        )
    return UnsupportedError(
        f"{type(model).__name__} cannot be read. Supported estimators are linear models, multilayer "
        "perceptrons, trees, forests and boosted trees. `register_reader` adds a kind."
    )


def _undo_target(model: Any, reading: Reading) -> Reading:
    """A TransformedTargetRegressor: an optional logarithm, then scalers."""
    steps = steps_of(model.transformer_)
    if steps and reading.link != "identity":
        raise refusal(model, f"a regressor that has its own {reading.link} link")
    if steps and kind_of(steps[0]) == "FunctionTransformer" and steps[0].inverse_func is np.exp:
        steps, reading = steps[1:], replace(reading, link="exp")
    targets = Schema(reading.n_outputs, None).table()
    for step in steps:
        if not (kind_of(step) or "").endswith("Scaler"):
            name = getattr(getattr(step, "func", None), "__name__", type(step).__name__)
            raise refusal(model, f"the transform {name}", "Use a scaler, or func=np.log and inverse_func=np.exp.")
        targets = transform(step, targets)
    slope, intercept = np.transpose([column.line() for column in sources(targets.columns)])
    return reading.scaled(1 / slope, -intercept / slope)


def _features(schema: Schema, used: list[Column]) -> Features:
    fills: dict[int, set[Any]] = {}
    for column in used:
        fills.setdefault(column.feature, set()).add(column.fill)
    features = []
    for j, name in enumerate(schema.names or range(schema.count)):
        labels, own = schema.labels.get(j), fills.get(j, set())
        # A missing value has a stand-in only if every use of the feature has the same one.
        fill = next(iter(own)) if len(own) == 1 else None
        if labels is not None:
            features.append(Feature(name, labels, fill if fill in labels else None))
        else:
            features.append(Feature(name, None, fill) if own else Ignored(name))
    return Features(features, named=schema.names is not None)


def _typical(used: list[Column], features: Features) -> tuple[Array, Array]:
    """Where the scalers put zero, and what they make one unit."""
    centre, spread = np.zeros(features.width), np.ones(features.width)
    for column in used:
        if features[column.feature].categories is None:
            slope, intercept = column.line()
            if column.scalers and slope:
                at = features.starts[column.feature]
                centre[at], spread[at] = -intercept / slope, abs(1 / slope)
    return centre, spread
