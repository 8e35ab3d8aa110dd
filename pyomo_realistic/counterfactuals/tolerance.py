"""The nearest answer that holds throughout a box around its changed features (Maragno and others).

The search finds the nearest point that holds in a few scenarios. If some point of its box fails, that is one more.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..clock import Clock, time_left
from ..numerics import Array
from ..solvers import Result, Status
from .failures import failing_point
from .query import Query
from .results import nearest_of, unproved

#: `nearest(query, least)` heeds the query's scenarios, but not its tolerance. No answer is nearer than `least`.
Nearest = Callable[[Query, float], Result]

_MOST_SCENARIOS = 40
#: Seconds past the limit for which an answer's box is still checked, and those that a search needs to start.
_OVERTIME, _LEAST_SECONDS = 0.3, 0.01
_SAMPLED = " The tolerance holds at each point that was sampled, but it is not proved."


def robust(query: Query, nearest: Nearest) -> Result:
    if not any(a.tolerance and not a.immutable for a in query.attributes):
        return nearest(query, 0.0)
    bounds = replace(query, attributes=tuple(replace(a, direction=0) for a in query.attributes)).box
    return _by_scenarios(replace(query, scenarios=(query.start,)), bounds, nearest, 0.0)


def _by_scenarios(query: Query, bounds: Array, nearest: Nearest, bound: float) -> Result:
    """Until one answer holds, a search gets half of the time: its answer may not."""
    best, remark = Result(Status.STOPPED), ""
    while len(query.scenarios) <= _MOST_SCENARIOS and time_left() > _LEAST_SECONDS:
        with Clock(time_left() / (1 + (best.point is None))).running():
            result = nearest(query, -bound)
        bound, late = min(bound, result.bound), result.status is Status.OUT_OF_TIME
        if result.point is None or result.value < best.value:
            if not late and best.point is None:
                return replace(result, bound=bound)
            if not late:
                break
            continue
        reach = query.by_column("tolerance") * (result.point != query.point)
        with Clock(max(time_left(), _OVERTIME)).running():
            failure, proved = failing_point(query, *np.clip([result.point - reach, result.point + reach], *bounds))
        if failure is None:
            best, remark = result, "" if proved else _SAMPLED
            if not late:
                best = replace(best, bound=bound) if proved else unproved(best, bound, late=False)
                return replace(best, message=best.message + remark)
        elif len(beyond := _out_of_reach(query, result.point, failure)):
            sides = (_by_scenarios(side, bounds, nearest, bound) for side in _sides(query, beyond[0]))
            return _without_least_change(query, nearest_of(list(sides)), beyond[0])
        else:
            query = replace(query, scenarios=(*query.scenarios, failure))
    best = unproved(best, bound, late=time_left() <= _LEAST_SECONDS)
    return replace(best, message=best.message + remark)


def _out_of_reach(query: Query, point: Array, failure: Array) -> Array:
    """The columns in which no scenario gets from the point to the failure, since they change too little."""
    change, aim = point - query.pivot, failure - query.pivot
    free = (query.start == query.point) & (failure != point)
    return np.flatnonzero(free & ((change * aim < 0) | (np.abs(aim) > 2 * np.abs(change))))


def _sides(query: Query, column: int) -> list[Query]:
    """The query with one feature held, lowered and raised. Together they leave out no value."""
    j, value = query.population.features.owners[column], query.point[column]
    attribute, (low, high) = query.attributes[j], query.box[:, column]
    step = attribute.step or int(attribute.integer)
    below, above = (value - step, value + step) if step else np.nextafter(value, [-np.inf, np.inf])
    limits = [each for each in [(low, below), (above, high)] if each[0] <= each[1]]
    sides = [replace(attribute, immutable=True), *(replace(attribute, limits=each) for each in limits)]
    return [replace(query, attributes=(*query.attributes[:j], side, *query.attributes[j + 1 :])) for side in sides]


def _without_least_change(query: Query, result: Result, column: int) -> Result:
    """A move to the next float is no advice. The box without it is a part of the box that was checked."""
    value = query.point[column]
    if result.point is None or query.by_column("integer")[column]:
        return result
    if not 0 < abs(result.point[column] - value) <= min(abs(np.spacing(value)), query.by_column("tolerance")[column]):
        return result
    point = result.point.copy()
    point[column] = value
    return replace(result, point=point) if query.allows(point[None])[0] else result
