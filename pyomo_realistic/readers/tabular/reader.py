"""Estimators, pipelines and boosters: follow the steps, then fold them into the last."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputTypeError, UnsupportedError
from ...features import Features, Flagged
from ...numerics import Array
from ...predictors.predictor import Predictor
from ...predictors.stages import Chain
from ..check import takes_blanks
from . import lightgbm, sklearn_networks, sklearn_trees, xgboost
from .columns import Column, Mixture, Schema, Table, entering
from .folding import fold_function, sources
from .kinds import kind_of, library_of, refusal, require_fitted
from .original import Estimator
from .reading import Forest, Reading, side_by_side
from .schema_features import Ignored, features_of
from .settings import require_known_settings
from .transformers import pipeline_steps, steps_of, transform
from .tree_columns import fold_forest

Unwrap = Callable[[Any], Any]

_RULES = sklearn_networks.RULES | sklearn_trees.RULES
_BOOSTING: dict[str | None, Any] = {"lightgbm": lightgbm, "xgboost": xgboost}
_SEARCHES = ("GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV", "BaseSearchCV")
_WRAPPERS = (*_SEARCHES, "RANSACRegressor", "TransformedTargetRegressor", "MultiOutputRegressor")


def read_tabular(model: Any, unwrap: Unwrap) -> tuple[Predictor, tuple[Array, Array]]:
    """The predictor, and a typical centre and spread of each encoded column.

    `unwrap` applies the registered readers, to the estimators inside `model`.
    """
    reading = _read(model, None, unwrap)
    predictor = _predictor(model, reading, native=True)
    typical = _typical(list(sources(reading.table.columns)), predictor.features)
    if not takes_blanks(predictor, typical):
        predictor = _predictor(model, reading, native=False)
    return predictor, typical


def _predictor(model: Any, reading: Reading, *, native: bool) -> Predictor:
    schema, columns = reading.table.schema, reading.table.columns
    split = [each for each in columns if isinstance(each, Column) and isinstance(reading.body, Forest)]
    features = features_of(schema, split, sources([each for each in columns if each not in split]), native=native)
    fold: Any = fold_forest if isinstance(reading.body, Forest) else fold_function
    stages = [*fold(reading.body, columns, features), *reading.after]

    if kind_of(model) == "Booster":
        model = _BOOSTING[library_of(model)].as_estimator(model, reading)
    method = "predict_proba" if reading.probability else "decision_function" if reading.classes else "predict"
    ignored = tuple(j for j, feature in enumerate(features) if isinstance(feature, Ignored))
    none_for_nan = tuple(j for j, blank in schema.blanks.items() if blank is None)
    return Predictor(
        features,
        Chain(*stages) if len(stages) > 1 else stages[0],
        Estimator(model, method, features.named, schema.dtypes, ignored, none_for_nan),
        link=reading.link,
        classes=reading.classes,
        probability=reading.probability,
        shows_probabilities=reading.probability is not None,
        precision=reading.precision,
        second_wins_ties=reading.second_wins_ties,
    )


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
        if isinstance(feature, Flagged):
            columns += [column, Mixture((), np.empty(0), 0.0)]
            continue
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
