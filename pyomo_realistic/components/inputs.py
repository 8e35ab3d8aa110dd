"""Matching what users give as `inputs` to a predictor's or a region's features."""

import math
from collections.abc import Hashable, Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import pyomo.environ as pyo
from pyomo.core.base.indexed_component_slice import IndexedComponent_slice
from pyomo.core.base.var import VarData

from ..errors import InputError, InputTypeError
from ..features import Feature, Features, converted, listing, plain
from .values import PLAIN_TYPES, is_symbolic


def entries_of(inputs: Any) -> dict[Hashable, Any]:
    """Any form of `inputs` as a mapping from name or position. A category's binaries become a mapping too."""
    if isinstance(inputs, Row):
        return inputs
    if type(inputs) is dict:
        return {plain(key): entry_of(entry) for key, entry in inputs.items()}
    if isinstance(inputs, IndexedComponent_slice):
        inputs = pyo.Reference(inputs)
    if not is_symbolic(inputs) and not _is_mapping(inputs):
        inputs = converted(inputs)
    if isinstance(inputs, pd.DataFrame):
        if len(inputs) != 1:
            raise InputTypeError(f"A data frame as inputs must have one row, not {len(inputs)}.")
        inputs = Features(map(Feature, inputs), named=True).frame(inputs).astype(object).iloc[0]
    kind: type = dict
    if _is_mapping(inputs):
        keys = _ordered_keys(inputs)
        kind = _Unordered if keys is None else dict
        pairs = [(plain(key), inputs[key]) for key in keys or inputs.keys()]
    elif is_symbolic(inputs):
        pairs = [(0, inputs)]
    elif isinstance(inputs, Iterable) and not isinstance(inputs, str | set | frozenset):
        pairs = list(enumerate(inputs.ravel() if isinstance(inputs, np.ndarray) else inputs))
    else:
        raise InputTypeError(
            f"inputs must be an indexed Var, a sequence or a mapping from feature name, not {type(inputs).__name__}."
        )
    return kind((key, entry_of(entry)) for key, entry in pairs)


def entry_of(value: Any) -> Any:
    if type(value) is VarData or type(value) in PLAIN_TYPES:
        return value
    if isinstance(value, np.datetime64):
        return pd.Timestamp(value)
    return entries_of(value) if _is_mapping(value) else plain(value)


def shape_of(entries: dict[Hashable, Any]) -> tuple[int, ...]:
    """The shape that tuples of integers as indexes spell out, or else the number of entries."""
    if entries and all(isinstance(key, tuple) and _is_position(key) for key in entries):
        shape = tuple(len(set(axis)) for axis in zip(*entries, strict=False))
        if math.prod(shape) == len(entries):
            return shape
    return (len(entries),)


def match(entries: dict[Hashable, Any], features: Features, owner: str, *, spare: bool) -> dict[Hashable, Any]:
    """One entry for each feature, in the features' order. With `spare`, names that are not features may remain."""
    by_position = all(map(_is_position, entries))
    if features.named and not (by_position and not set(features.names) <= set(entries)):
        # LightGBM stores a name's spaces as underscores.
        keys = {key.replace(" ", "_"): key for key in entries if isinstance(key, str)} | {key: key for key in entries}
        missing = [name for name in features.names if name not in keys]
        chosen = [keys[name] for name in features.names if name in keys]
        unknown = set(entries) - set(chosen)
        if missing or (unknown and not spare):
            lacks = f" The inputs lack {listing(missing)}." if missing else ""
            extra = f" It does not know {listing(key for key in entries if key in unknown)}." if unknown else ""
            raise InputError(f"{owner} has the features {listing(features.names)}.{lacks}{extra}")
        return {key: entries[key] for key in chosen}
    if len(entries) != len(features):
        names = f" ({listing(features.names)})" if features.named else ""
        raise InputError(f"{owner} has {len(features)} features{names}, but {len(entries)} inputs were given.")
    if not by_position and isinstance(entries, _Unordered) and len(entries) > 1:
        raise InputError(f"{owner} has no feature names, and the inputs' index set has no order. Give a list.")
    if not by_position:
        return entries
    return dict(zip(features.names, (entries[key] for key in sorted(entries)), strict=True))  # type: ignore[type-var]


class Row(dict[Hashable, Any]):
    """Entries from a row of a frame, which may have columns to spare."""


class _Unordered(dict[Hashable, Any]):
    """Entries from a component that is indexed by a `set`."""


def _ordered_keys(mapping: Any) -> list[Any] | None:
    """The keys in the order in which they were given, if any. Pyomo shuffles those of `Var(X.columns)`."""
    keys = list(mapping.keys())
    if not hasattr(mapping, "index_set") or mapping.index_set().isordered():
        return keys
    initial = getattr(mapping.index_set(), "_init_values", None)
    given = initial(None, None) if initial is not None and initial.constant() else None
    given = getattr(given, "_ref", given)  # Pyomo wraps a set or a dict.
    return None if given is None or isinstance(given, set | frozenset) or set(given) != set(keys) else list(given)


def _is_mapping(value: Any) -> bool:
    return isinstance(value, Mapping | pd.Series) or (hasattr(value, "is_indexed") and value.is_indexed())


def _is_position(key: Any) -> bool:
    return isinstance(key, Integral) or (isinstance(key, tuple) and all(map(_is_position, key)))
