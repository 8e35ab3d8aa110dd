"""How far each changed value of an answer may be off, alone, before the model misses the target."""

from typing import Any

import numpy as np

from ..numerics import Array
from .query import Query

#: Without the model's exact curve: the points on each side of the answer, as shares of the way to the bound.
_SHARES = np.unique(np.append(np.geomspace(1e-5, 1, 24), np.linspace(0, 1, 41)))
#: An end is narrowed down so many times, by so many points each time.
_ROUNDS, _POINTS = 3, 32


def ranges_of(query: Query, point: Array) -> dict[Any, tuple[Any, Any]]:
    """For each changed feature with an order, the ends of the stretch around its value on which the target is met."""
    features, ranges = query.population.features, {}
    in_groups = {column for columns, _, _ in query.dummies for column in columns}
    for j in np.unique(features.owners[point != query.point]):
        attribute, column = query.attributes[j], int(features.starts[j])
        if attribute.positions is not None:
            ranges[attribute.name] = _levels(query, point, j)
        elif attribute.levels is None and column not in in_groups and query.population.dtypes.iloc[j].kind != "b":
            low, high = map(int if attribute.integer else float, _numbers(query, point, column, attribute.integer))
            ranges[attribute.name] = low, high
    return ranges


def _stretch(met: Array, at: int) -> tuple[int, int]:
    """The first and the last position of the run that is met around `at`."""
    missed = np.flatnonzero(~met)
    return missed[missed < at].max(initial=-1) + 1, missed[missed > at].min(initial=len(met)) - 1


def _levels(query: Query, point: Array, j: int) -> tuple[Any, Any]:
    attribute, columns = query.attributes[j], query.population.features.columns(j)
    order = np.array([k for k in np.argsort(attribute.positions or ()) if query.box[1, columns][k]])
    points = np.tile(point, (len(order), 1))
    points[:, columns] = np.eye(len(attribute.levels or ()))[order]
    first, last = _stretch(query.meets(points), int(point[columns][order].argmax()))
    return (attribute.levels or ())[order[first]], (attribute.levels or ())[order[last]]


def _numbers(query: Query, point: Array, column: int, whole: bool) -> Array:
    def meets(values: Array) -> Array:
        points = np.tile(point, (len(values), 1))
        points[:, column] = values
        return query.meets(points, clearly=True)

    (low, high), value, stages = query.box[:, column], point[column], query.stages
    low, high = (np.ceil(low), np.floor(high)) if whole else (min(low, value), max(high, value))
    line, readers = np.array([point, point]), stages.readers(column)
    line[:, column] = low, high
    traceable = len(readers) == 1 and stages.copies[readers[0]] == column
    line = stages.inputs(line)
    curve = stages.body.trace(line[:1], line[1:], readers[0]) if traceable else None
    if curve is not None and stages.body.stepwise:
        starts = np.ceil(curve.starts) if whole else curve.starts
        ends = np.append(starts[1:] - 1 if whole else np.nextafter(starts[1:], -np.inf), high)
        filled, leads = starts <= ends, query.requirement.lead(stages.finish(curve.values))
        starts, ends, leads = starts[filled], ends[filled], leads[filled]
        met, close = leads > 0, np.abs(leads) <= query.doubt
        if close.any():
            met[close] = meets(starts[close])
        first, last = _stretch(met, int(np.searchsorted(starts, value, "right")) - 1)
        return np.array([starts[first], ends[last]])

    values = np.append(value + _SHARES * (low - value), value + _SHARES * (high - value))
    values = values if curve is None else np.append(values, curve.starts)
    for _ in range(_ROUNDS + 1):
        values = np.clip(values, low, high)
        values = np.unique(np.append(np.floor(values), np.ceil(values)) if whole else values)
        first, last = _stretch(meets(values), int(np.searchsorted(values, value)))
        gaps = values[[max(first - 1, 0), first]], values[[last, min(last + 1, len(values) - 1)]]
        ends = values[[first, last]]
        if all(gap[1] - gap[0] <= whole for gap in gaps):
            break
        values = np.concatenate([[value], *(np.linspace(gap[0], gap[1], _POINTS) for gap in gaps)])
    return ends
