"""Reading the model of a `PredictorBlock`, with what its inputs tell about it."""

import inspect
from collections.abc import Hashable
from types import FunctionType
from typing import Any

import numpy as np
import pandas as pd
import pyomo.environ as pyo

from ..errors import InputTypeError
from ..features import Hashed
from ..predictors.predictor import Predictor
from ..readers import read_for_inputs
from .inputs import shape_of
from .values import is_symbolic, present

_MOST_EXAMPLE_COLUMNS = 5000


def read_for_entries(model: Any, entries: dict[Hashable, Any]) -> Predictor:
    return read_for_inputs(model, shape_of(entries), _example(entries))


def require_labels(block: Any) -> None:
    """A category that the model knows by its hash alone cannot be a variable."""
    for feature, entry in zip(block.features, block.entries, strict=True):
        if isinstance(feature, Hashed) and is_symbolic(entry) and not pyo.is_fixed(entry):
            raise InputTypeError(
                f"The input {feature.name!r} of {block.name} is a category. Give a label, or a mapping from label to "
                "binary variable. For a counterfactual, name it in `categorical`."
            )


def takes_rows(model: Any) -> bool:
    """Whether it is a function of one argument, which a rule for an index never is."""
    if not isinstance(model, FunctionType):
        return False
    parameters = inspect.signature(model).parameters.values()
    needed = [p for p in parameters if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
    return len(needed) == 1 and needed[0].kind is not needed[0].VAR_POSITIONAL


def _example(entries: dict[Hashable, Any]) -> pd.DataFrame | None:
    """One row of values that the entries may take, to try on a model that does not tell its features."""

    def value(entry: Any) -> Any:
        if isinstance(entry, dict):
            return next(iter(entry), None)
        if not is_symbolic(entry) or (not entry.is_potentially_variable() and present(entry) is not None):
            return present(entry)
        known = [end for end in getattr(entry, "bounds", ()) if end is not None]
        return float(np.mean(known or [1]) if present(entry) is None else present(entry))

    if len(entries) > _MOST_EXAMPLE_COLUMNS:
        return None
    keys = list(entries) if all(isinstance(key, str) for key in entries) else None
    return pd.DataFrame([list(map(value, entries.values()))], columns=keys, dtype=object)
