"""Follow a model's steps and members down to the rule that reads each."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ...features import Flagged, Verbatim
from ...predictors.predictor import Predictor
from . import calibration, catboost, ensembles, lightgbm, sklearn_kernels, sklearn_networks, sklearn_trees, xgboost
from .columns import Combination, Table, entering
from .kinds import Obstacle, kind_of, library_of, obstacle_in, require_fitted
from .reading import Inner, Reading
from .settings import require_known_settings
from .targets import read_transformed
from .transformers import pipeline_steps, transform

#: Applies the readers that give a whole `Predictor`, to the estimators inside a model.
Unwrap = Callable[[Any], Any]

SEARCHES = ("GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV", "BaseSearchCV")


def _best(model: Any, table: Table, inner: Inner) -> Reading:
    if not model.refit:
        raise InputError(f"{type(model).__name__} with refit=False cannot predict. Fit its `best_params_`.")
    return replace(inner(model.best_estimator_, table), spread=None)


BOOSTING: dict[str | None, Any] = {"lightgbm": lightgbm, "xgboost": xgboost, "catboost": catboost}
RULES = sklearn_networks.RULES | sklearn_trees.RULES | sklearn_kernels.RULES
WRAPPERS: dict[str, Callable[[Any, Table, Inner], Reading]] = {
    **ensembles.RULES,
    **calibration.RULES,
    **dict.fromkeys(SEARCHES, _best),
    "RANSACRegressor": lambda model, table, inner: replace(inner(model.estimator_, table), spread=None),
    "TransformedTargetRegressor": read_transformed,
}


def read_estimator(model: Any, table: Table, unwrap: Unwrap) -> Reading:
    def inner(estimator: Any, table: Table) -> Reading:
        return read_estimator(unwrap(estimator), table, unwrap)

    if isinstance(model, Predictor):
        return _registered(model, table)
    kind, boosting = kind_of(model) or "", BOOSTING.get(library_of(model))
    if kind == "Pipeline":
        for step in pipeline_steps(model, slice(-1)):
            table = transform(step, table)
        return inner(model.steps[-1][1], table)
    if kind == "FrozenEstimator":
        return inner(model.estimator, table)
    if kind not in (*RULES, *WRAPPERS, *(boosting.KINDS if boosting else ())):
        raise Obstacle(type(model).__name__)
    if kind != "Booster" and boosting is not catboost:
        require_fitted(model)
        require_known_settings(model)
    if boosting:
        return boosting.read(model, table)
    if kind in RULES:
        return RULES[kind](model, entering(table, model))
    # These pick from the table or pass it on. For the others, the first member tells the features.
    knows_features = hasattr(model, "n_features_in_") and kind.startswith(("Bagging", "RANSAC", "Stacking"))
    return WRAPPERS[kind](model, entering(table, model) if knows_features else table, inner)


def _registered(predictor: Predictor, table: Table) -> Reading:
    """What another reader made of the last step."""
    features = predictor.features
    table = entering(table, predictor, len(features), features.names if features.named else None)
    if predictor.votes or any(isinstance(feature, Verbatim) for feature in features):
        raise obstacle_in(predictor, "a step that cannot be read")
    columns: list[Any] = []
    for column, feature in zip(table.columns, features, strict=True):
        if (labels := feature.categories) is not None:
            columns += table.schema.recode(column, pd.Index(labels), np.eye(len(labels)), predictor)
        else:
            columns += [column, *[Combination((), np.empty(0), 0.0)] * isinstance(feature, Flagged)]
    meaning = ("link", "classes", "probability", "precision", "second_wins_ties", "threshold")
    return Reading(table.holding(columns), predictor.function, **{name: getattr(predictor, name) for name in meaning})
