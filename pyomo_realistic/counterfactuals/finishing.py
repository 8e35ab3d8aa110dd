"""From the nearest place of a cell to an answer: no needless change, and clear of thresholds."""

import numpy as np

from ..numerics import FLOAT32_STEP, SLACK, Array
from .query import Query
from .scenarios import points_in

#: How far a real number keeps from a threshold, in float32 steps, in the order in which they are tried.
_MARGINS = np.array([1, 0.01, 0, 4, 16])
#: The share of the gap that a margin may take.
_MARGIN_SHARE = 0.4


def finished(query: Query, point: Array, gap: float) -> Array:
    point, (lower, upper) = _tidied(query, point), query.box
    real = ~(query.population.features.one_hot | query.by_column("integer")) & (query.by_column("step") == 0)
    margin = real * np.sign(point - query.start) * (FLOAT32_STEP * np.abs(point) + SLACK * (upper - lower))
    points = query.population.in_dtypes(
        np.clip(point + _MARGINS[: None if margin.any() else 1, None] * margin, lower, upper)
    )
    distances = query.distance.predict(np.vstack([point, points]))[:, 0]
    points = points[np.argsort(distances[1:] > distances[0] * (1 + _MARGIN_SHARE * gap), kind="stable")]
    for each in points[_valid(query, points)]:
        # In narrow dtypes, the model's own preprocessing may round across a threshold.
        if not query.population.narrow_floats or query.confirms(points_in(query, each[None])):
            return each
    return point


def _valid(query: Query, points: Array) -> Array:
    return query.meets(points_in(query, points)).reshape(-1, len(points)).all(axis=0) & query.allows(points)


def _tidied(query: Query, point: Array) -> Array:
    """Under the l0 and l-infinity distances, and at a weight of zero, a change may be free. Undo each that can be."""
    owners, (lower, upper) = query.population.features.owners.copy(), query.box
    if query.distance.norm in (1, 2) and query.distance.weights.all():
        return point
    for columns, _, _ in query.dummies:
        owners[columns] = owners[columns[0]]
    while len(changed := np.unique(owners[point != query.point])):
        points = np.where(owners == changed[:, None], query.point, point)
        points = points[_valid(query, points) & ((lower <= points) & (points <= upper)).all(axis=1)]
        if not len(points):
            break
        point = points[np.abs(query.distance.steps(points)).sum(axis=1).argmin()]
    return point
