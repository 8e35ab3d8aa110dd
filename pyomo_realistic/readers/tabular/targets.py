"""A TransformedTargetRegressor: its regressor, then the inverse of each step of its transformer."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...predictors.links import Link
from ..trees.thresholds import Scaler
from .columns import Schema, Table
from .functions import after_function
from .kinds import kind_of, obstacle_in
from .one_column import INVERSES
from .reading import Inner, Reading
from .settings import require_known_settings
from .transformers import steps_of, transform

_LINKS: dict[Any, Link] = {np.exp: "exp", np.expm1: "expm1"}


def read_transformed(model: Any, table: Table, inner: Inner) -> Reading:
    reading, steps = replace(inner(model.regressor_, table), spread=None), steps_of(model.transformer_)
    for step in reversed(steps):
        kind = kind_of(step) or ""
        if reading.link != "identity":
            reading = Reading.of(reading.response("predict"), [reading])
        if kind == "FunctionTransformer" and step.inverse_func in _LINKS:
            reading = replace(reading, link=_LINKS[step.inverse_func])
        elif kind == "FunctionTransformer":
            reading = Reading.of(after_function(step.inverse_func, step.inv_kw_args, reading.scores()), [reading])
        elif kind in INVERSES:
            require_known_settings(step)
            reading = Reading.of(INVERSES[kind](step, reading.scores()), [reading])
        elif kind.endswith("Scaler"):
            # Clipping has no part in the inverse.
            columns: Any = transform(step, Schema(reading.n_outputs, None).table()).columns
            affine = [replace(each, steps=tuple(s for s in each.steps if isinstance(s, Scaler))) for each in columns]
            slope, intercept = np.transpose([column.line() for column in affine])
            reading = reading.scaled(1 / slope, -intercept / slope)
        else:
            raise obstacle_in(model, f"the transform {type(step).__name__}")
    return reading
