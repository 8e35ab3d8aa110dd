"""Which restriction leaves a query without an answer."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..features import listing
from ..numerics import Array
from ..solvers import Result, Status
from .query import Query

_PROVED = "It is proved that no answer exists."
_REGION_REMEDY = " region=True builds one that gives way to a row that is unusual already."


class _Restriction(NamedTuple):
    """An option, and the values that lift it: on each attribute, or else on the query."""

    option: str
    lifted: dict[str, Any]
    on_attributes: bool = True

    def without(self, query: Query) -> Query:
        if not self.on_attributes:
            return replace(query, **self.lifted)
        attributes = (a if a.name in query.row.held else replace(a, **self.lifted) for a in query.attributes)
        return replace(query, attributes=tuple(attributes))

    def named(self, query: Query) -> list[Hashable]:
        """The features that it bears on."""
        return [a.name for a, b in zip(query.attributes, self.without(query).attributes, strict=True) if a != b]

    def is_given(self, query: Query) -> bool:
        if self.on_attributes:
            return bool(self.named(query))
        return any(getattr(query, name) is not None for name in self.lifted)


_RESTRICTIONS = (
    _Restriction("region", {"realistic": None}, on_attributes=False),
    _Restriction("constraints", {"constraints": None}, on_attributes=False),
    _Restriction("max_changes", {"max_changes": None}, on_attributes=False),
    _Restriction("tolerance", {"tolerance": 0.0}),
    _Restriction("steps", {"step": 0.0}),
    _Restriction("bounds", {"limits": (-math.inf, math.inf), "allowed": None}),
    _Restriction("increase_only or decrease_only", {"direction": 0}),
    _Restriction("immutable", {"immutable": False}),
)


def why_infeasible(query: Query, search: Callable[[Query], Result], *, lenient: bool) -> str:
    """Lifts each restriction alone, and then more and more of them. `lenient` is for `region=True`."""
    given = [each for each in _RESTRICTIONS if each.is_given(query)]
    for lifted in _choices(given):
        freed = query
        for each in lifted:
            freed = each.without(freed)
        result = search(freed)
        if result.point is not None:
            causes = list(filter(None, (_described(each, query, result.point) for each in lifted)))
            remedy = _REGION_REMEDY * (causes == ["region"] and not lenient)
            together = "The cause is {}: without it" if len(causes) == 1 else "The causes are {}: without them"
            return f"{_PROVED} {together.format(' and '.join(causes))} there is an answer.{remedy}"
        if result.status is Status.OUT_OF_TIME:
            options = ", ".join(each.option for each in given)
            return f"{_PROVED} There was no time to tell which of these is the cause: {options}."
    if given and result.status is not Status.INFEASIBLE:
        return f"{_PROVED} None was found without the restrictions either."
    held = f", while {listing(query.row.held)} stay as they are" * bool(query.row.held)
    return f"{_PROVED} No restriction is the cause: the model meets the target nowhere in the data's ranges{held}."


def _choices(given: list[_Restriction]) -> Iterator[list[_Restriction]]:
    yield from ([each] for each in given)
    yield from (given[:count] for count in range(2, len(given) + 1))


def _described(restriction: _Restriction, query: Query, point: Array) -> str:
    """The option, with the features in which the point breaks it. Empty if it plainly breaks nothing."""
    features = query.population.features
    changed = [features.names[j] for j in np.unique(features.owners[point != query.point])]
    if restriction.option == "max_changes":
        return f"max_changes={query.max_changes}" * bool(len(changed) > (query.max_changes or 0))
    if restriction.option == "region" and query.realistic is not None and not query.realistic.region.n_targets:
        return "region" * (not query.realistic.holds(point[None])[0])
    if not restriction.on_attributes:
        return restriction.option
    outside = [features.names[j] for j in features.owners[(point < query.box[0]) | (point > query.box[1])]]
    moved = changed if restriction.option in ("tolerance", "steps") else outside
    names = [name for name in restriction.named(query) if name in moved]
    return f"{restriction.option} on {listing(names)}" * bool(names)
