"""The values that blocks' entries have now, as encoded columns."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pyomo.environ as pyo
from pyomo.core.base.var import VarData

from ..errors import InputError, InputTypeError
from ..features import Dated, Feature, Features
from ..numerics import Array

_NUMBERS = {float, int, bool}
#: The commonest types of a constant entry, which spare a look at each one.
PLAIN_TYPES = {*_NUMBERS, str, type(None), type(pd.NA), type(pd.NaT), pd.Timestamp}
#: Up to so many labels are quicker to look up one by one.
_FEW = 8


def is_symbolic(entry: Any) -> bool:
    return hasattr(entry, "is_potentially_variable")


def present(entry: Any) -> Any:
    """The number or label that an entry has now, or None."""
    if type(entry) is VarData:
        return entry.value
    if isinstance(entry, dict):
        values = {label: present(choice) for label, choice in entry.items()}
        return None if None in values.values() else max(values, key=values.__getitem__)
    if not is_symbolic(entry):
        return entry
    return entry(exception=False) if entry.is_parameter_type() else pyo.value(entry, exception=False)


def constant_columns(feature: Feature, values: Sequence[Any], blocks: Sequence[Any] = (), *, lenient: bool) -> Array:
    """The encoded columns of numbers or labels. An error names the value's block, if there are several."""
    columns = [feature.plain_columns(value) for value in values[:_FEW]]
    if len(columns) == len(values) and not any(each is None for each in columns):
        return np.array(columns)
    numbers = set(map(type, values)) <= _NUMBERS and feature.categories is None
    try:
        column = pd.Series(np.array(values, dtype=float)) if numbers else pd.Series(values, dtype=object)
        return feature.encode(column, unknown_as_zeros=lenient)
    except (InputError, InputTypeError):
        for k, value in enumerate(values):
            _refuse_constant(feature, value, f" of {blocks[k].name}" if len(blocks) > 1 else "", lenient)
        raise


def _refuse_constant(feature: Feature, value: Any, owner: str, lenient: bool) -> None:
    if np.ndim(value):
        raise InputTypeError(f"The input {feature.name!r}{owner} must be one variable, expression or value.") from None
    try:
        if feature.plain_columns(value) is None:
            feature.encode(pd.Series([value], dtype=object), unknown_as_zeros=lenient)
    except InputError as error:
        if pd.isna(value):
            raise InputError(
                f"The input {feature.name!r}{owner} is missing ({value!r}), and no blank is taken there. Fill it in."
            ) from None
        if feature.categories is None and not isinstance(feature, Dated):
            raise InputError(f"The input {feature.name!r}{owner} is not a finite number: it is {value!r}.") from None
        raise InputError(f"{error}{f' That is an input{owner}.' if owner else ''}") from None


def check_constants(rows: Sequence[Sequence[Any]], features: Features, blocks: Sequence[Any], *, lenient: bool) -> None:
    for entries, feature in zip(zip(*rows, strict=True), features, strict=True):
        kinds, owners = set(map(type, entries)), blocks
        if kinds == {VarData}:
            continue
        if not kinds <= PLAIN_TYPES:
            kept = [k for k, entry in enumerate(entries) if not isinstance(entry, dict) and not is_symbolic(entry)]
            entries, owners = tuple(entries[k] for k in kept), [blocks[k] for k in kept]
        if entries:
            constant_columns(feature, entries, owners, lenient=lenient)


def present_points(rows: Sequence[Sequence[Any]], features: Features, *, lenient: bool = False) -> Array:
    """The encoded points that rows of entries have now. A row is NaN while one of its variables has no value."""
    points, unset = np.empty((len(rows), features.width)), np.zeros(len(rows), dtype=bool)
    for j, (entries, feature) in enumerate(zip(zip(*rows, strict=True), features, strict=True)):
        values: Sequence[Any] = entries
        known: Any = slice(None)
        if not set(map(type, entries)) <= PLAIN_TYPES:
            values = list(map(present, entries))
            if any(value is None for value in values):
                known = np.array([v is not None or entry is None for v, entry in zip(values, entries, strict=True)])
                values, unset = list(compress(values, known)), unset | ~known
            if feature.categories is not None:
                values = [round(v, 5) if isinstance(v, float) and v not in feature.categories else v for v in values]
        if values:
            points[known, features.columns(j)] = constant_columns(feature, values, lenient=lenient)
    points[unset] = np.nan
    return points
