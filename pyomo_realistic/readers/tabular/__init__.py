"""Estimators and pipelines of scikit-learn, LightGBM, XGBoost and CatBoost, and whatever else has `predict`."""

import logging
from typing import Any

import pandas as pd

from ...errors import InputTypeError, UnsupportedError
from ...predictors.predictor import Predictor
from ..check import gist
from .columns import Schema
from .estimators import Unwrap
from .kinds import Obstacle, Unusable
from .reader import read_tabular
from .searched import read_searched

__all__ = ["read_any"]

logger = logging.getLogger(__package__)


def read_any(model: Any, name: str, unwrap: Unwrap, rows: pd.DataFrame | None) -> Predictor:
    """Exactly if that can be done, and else through the model's values."""
    if isinstance(model, type):
        raise InputTypeError(f"{model.__name__} is a class. Give a fitted instance of it.")
    if not hasattr(model, "predict") and not hasattr(model, "steps") and not hasattr(model, "refit"):
        if not callable(model):
            raise InputTypeError(
                f"A {type(model).__name__} is not a model that predicts. Give a fitted estimator or pipeline, a "
                "booster, a network or a function, or add the kind with `register_reader`."
            )
        return read_searched(model, f"the function {getattr(model, '__name__', name)}", Schema(), rows)
    schema = Schema()
    try:
        return read_tabular(model, name, unwrap, schema, rows)
    except UnsupportedError as error:
        if isinstance(error, Unusable) or not hasattr(model, "predict"):
            raise
        logger.info("The %s is searched without a proof. %s", name, error)
        obstacle = error.what if isinstance(error, Obstacle) else f"the {name} ({gist(error)})"
    return read_searched(model, obstacle, schema, rows)
