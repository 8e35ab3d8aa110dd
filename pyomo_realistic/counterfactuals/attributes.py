"""What each feature is, how it may change, and what a change costs."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..features import Feature, Features, listing, plain
from ..numerics import Array


@dataclass(frozen=True)
class Attribute:
    """A number between `low` and `high`, or one of `levels`.

    Ordered levels have `positions`, to which the bounds and the range then refer. `limits` are the user's own
    bounds, which bind even a query outside them. `direction` is 1 or -1 where it may only rise or fall.
    """

    name: Hashable
    levels: tuple[Any, ...] | None = None
    positions: tuple[float, ...] | None = None
    integer: bool = False
    low: float = 0.0
    high: float = 0.0
    limits: tuple[float, float] = (-math.inf, math.inf)
    immutable: bool = False
    direction: int = 0
    weight: float = 1.0
    #: The levels that the model knows and the data lacks. Only a query may have one.
    unseen: tuple[Any, ...] = ()

    @property
    def feature(self) -> Feature:
        return Feature(self.name, self.levels)

    def box(self, columns: Array) -> tuple[Array, Array]:
        """The bounds on the encoded columns, for a query with these columns."""
        if self.immutable:
            return columns, columns
        if self.levels is not None and self.positions is None:
            return np.zeros_like(columns), np.maximum(columns, [level not in self.unseen for level in self.levels])
        value = columns[0] if self.positions is None else columns @ self.positions
        low = max(min(self.low, value), self.limits[0], value if self.direction > 0 else -math.inf)
        high = min(max(self.high, value), self.limits[1], value if self.direction < 0 else math.inf)
        if self.positions is None:
            return np.array([low]), np.array([high])
        return np.zeros_like(columns), ((low <= np.array(self.positions)) & (np.array(self.positions) <= high)) * 1.0

    def rates(self, columns: Array) -> Array:
        """For each encoded column, the change, before its weight, that one unit of it makes from `columns`."""
        span = (self.high - self.low) or 1.0
        if self.levels is None:
            return np.array([1 / span])
        return 1 - columns if self.positions is None else np.abs(self.positions - columns @ self.positions) / span


def describe(
    data: pd.DataFrame, known: Mapping[Hashable, tuple[Any, ...]], lists: Mapping[str, Any], maps: Mapping[str, Any]
) -> list[Attribute]:
    """The attributes of the data's columns. `known` has the categories of those that the model takes as such."""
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
        ranks = mapped["ordinal"].get(name)
        if ranks is None and getattr(column.dtype, "ordered", False) and name not in named["categorical"]:
            ranks = column.dtype.categories
        attribute = _kind(
            feature, column, known.get(name), ranks, name in named["categorical"], name in named["integer"]
        )
        direction = (name in named["increase_only"]) - (name in named["decrease_only"])
        if attribute.levels is not None and attribute.positions is None and (direction or name in mapped["bounds"]):
            raise InputError(
                f"{name!r} is a category with no order, so it takes no bounds or direction. Declare it ordinal."
            )
        weight = mapped["weights"].get(name, 1.0)
        if not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
            raise InputError(f"The weight of {name!r} must be a number of at least 0, not {weight!r}.")
        attribute = replace(attribute, immutable=name in named["immutable"], direction=direction, weight=float(weight))
        attributes.append(_bounded(attribute, mapped["bounds"][name], ranks) if name in mapped["bounds"] else attribute)
    return attributes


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
