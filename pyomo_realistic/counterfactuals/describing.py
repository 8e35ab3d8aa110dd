"""From the data and the explainer's options to the attributes."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..features import Feature, Features, listing, plain
from .attributes import Attribute

_TIMES = "date", "time", "period"


def describe(
    data: pd.DataFrame,
    known: Mapping[Hashable, tuple[Any, ...]],
    labels: list[Hashable],
    lists: Mapping[str, Any],
    maps: Mapping[str, Any],
) -> list[Attribute]:
    """The attributes of the data's columns. `known` has the categories of those that the model takes as such.

    The model takes the columns in `labels` as categories too, but it does not list theirs.
    """
    for option, given in maps.items():
        if given is not None and not isinstance(given, Mapping | pd.Series):
            raise InputError(f"{option} must be a mapping from feature name, not {type(given).__name__}.")
    named = {option: _names(option, given, data) for option, given in lists.items()}
    mapped = {
        option: {name: given[name] for name in _names(option, None if given is None else list(given.keys()), data)}
        for option, given in maps.items()
    }
    for first, second in (("categorical", "ordinal"), ("categorical", "integer"), ("increase_only", "decrease_only")):
        if both := [name for name in named[first] if name in (named | mapped)[second]]:
            raise InputError(f"{listing(both)} cannot be both {first} and {second}.")
    attributes = []
    for feature in Features.of(data):
        name, column = feature.name, data[feature.name].dropna()
        if column.empty:
            raise InputError(f"Column {name!r} has no values.")
        if pd.api.types.infer_dtype(column).startswith(_TIMES):
            attributes.append(_dated(name, mapped))
            continue
        ranks = mapped["ordinal"].get(name)
        if ranks is None and getattr(column.dtype, "ordered", False) and name not in named["categorical"]:
            ranks = column.dtype.categories
        attribute = _kind(
            feature, column, known.get(name), ranks, name in (*named["categorical"], *labels), name in named["integer"]
        )
        direction = (name in named["increase_only"]) - (name in named["decrease_only"])
        if attribute.levels is not None and attribute.positions is None and direction:
            raise InputError(f"{name!r} is a category with no order, so it takes no direction. Declare it ordinal.")
        weight = _amount("weight", name, mapped["weights"].get(name, 1.0))
        attribute = replace(attribute, immutable=name in named["immutable"], direction=direction, weight=weight)
        if name in mapped["bounds"]:
            attribute = _bounded(attribute, mapped["bounds"][name], ranks)
        attributes.append(_with_amounts(attribute, mapped["steps"].get(name, 0), mapped["tolerance"].get(name, 0)))
    return attributes


def _dated(name: Hashable, mapped: Mapping[str, Any]) -> Attribute:
    for option in ("ordinal", "bounds", "steps", "tolerance"):
        if name in mapped[option]:
            raise InputError(f"{name!r} is a date, which never changes, so {option} cannot name it. Make it a number.")
    return Attribute(name, immutable=True, dated=True)


def _amount(option: str, name: Hashable, amount: Any) -> float:
    if isinstance(amount, bool) or not isinstance(amount, Real) or not 0 <= float(amount) < math.inf:
        raise InputError(f"The {option} of {name!r} must be a number of at least 0, not {amount!r}.")
    return float(amount)


def _with_amounts(attribute: Attribute, step: Any, tolerance: Any) -> Attribute:
    name = attribute.name
    step, tolerance = _amount("step", name, step), _amount("tolerance", name, tolerance)
    if attribute.levels is not None and (step or tolerance):
        raise InputError(f"The model takes {name!r} as levels, not as a number, so it has no steps and no tolerance.")
    if attribute.integer and step % 1:
        raise InputError(f"{name!r} holds whole numbers, so its step cannot be {step:g}. Give it a float dtype.")
    return replace(attribute, step=step, tolerance=math.floor(tolerance) if attribute.integer else tolerance)


def _names(option: str, given: Any, data: pd.DataFrame) -> list[Hashable]:
    names = (
        [] if given is None else list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    )
    if unknown := [name for name in names if name not in data.columns]:
        raise InputError(f"{option} names {listing(unknown)}, but the data's columns are {listing(data.columns)}.")
    return names


def _kind(
    feature: Feature, column: pd.Series, known: tuple[Any, ...] | None, ranks: Any, categorical: bool, integer: bool
) -> Attribute:
    name = feature.name
    seen = list(map(plain, column.unique())) if ranks is not None or categorical or feature.categories else []

    def readable(levels: Iterable[Any]) -> tuple[Any, ...]:
        return tuple(level for level in levels if known is None or level in known)

    if ranks is not None:
        ranks = list(map(plain, ranks))
        if (missing := [value for value in seen if value not in ranks]) or len(set(ranks)) < len(ranks):
            raise InputError(
                f"The levels of {name!r} must name each of its values once. They lack {listing(missing) or 'none'}."
            )
        if known is None and all(isinstance(rank, int) for rank in ranks) and (np.diff(ranks) == 1).all():
            return Attribute(name, integer=True, low=ranks[0], high=ranks[-1])
        return Attribute(name, readable(ranks), tuple(map(ranks.index, readable(ranks))), high=len(ranks) - 1)
    if categorical or feature.categories is not None:
        levels = known or tuple(sorted(seen, key=str))
        return Attribute(name, levels, unseen=tuple(level for level in levels if level not in seen))
    values = feature.encode(column)[:, 0]
    if known is not None:
        return Attribute(name, known, tuple(map(float, known)), low=values.min(), high=values.max())
    if integer and (values % 1).any():
        raise InputError(f"{name!r} is declared integer, but the data has the value {values[values % 1 != 0][0]}.")
    return Attribute(
        name, integer=integer or column.infer_objects().dtype.kind in "biu", low=values.min(), high=values.max()
    )


def _bounded(attribute: Attribute, bounds: Any, ranks: Sequence[Any] | None) -> Attribute:
    """Bounds narrow where a feature may go. Those beyond the data widen its range too."""
    if attribute.levels is not None and attribute.positions is None:
        return _listed(attribute, bounds)
    try:
        place = list(ranks).index if ranks is not None and attribute.levels is not None else float
        low, high = (
            side * math.inf if end is None else float(place(end)) for end, side in zip(bounds, (-1, 1), strict=True)
        )
        if not low <= high:
            raise ValueError("low is above high")
    except (TypeError, ValueError) as error:
        raise InputError(f"The bounds of {attribute.name!r} must be (low, high), not {bounds!r}: {error}.") from None
    ends = [end for end in (attribute.low, attribute.high, low, high) if math.isfinite(end)]
    return replace(attribute, low=min(ends), high=max(ends), limits=(low, high))


def _listed(attribute: Attribute, labels: Any) -> Attribute:
    name, listed = attribute.name, pd.api.types.is_list_like(labels)
    allowed = tuple(map(plain, labels)) if listed else ()
    if not allowed:
        raise InputError(f"{name!r} is a category with no order, so its bounds must list categories, not {labels!r}.")
    if unknown := [label for label in allowed if label not in (attribute.levels or ())]:
        raise InputError(
            f"{name!r} is a category with no order, so its bounds list the categories allowed. It has no "
            f"{listing(unknown)}; its categories are {listing(attribute.levels or ())}."
        )
    return replace(attribute, allowed=allowed)
