"""The nearest point in a space of so few that one call of the model can judge them all."""

import numpy as np

from ..numerics import ROUNDING, Array
from ..solvers import Result
from .axes import Axes
from .query import Query
from .results import NO_POINT, proved
from .scenarios import points_in

#: The most points, and the most multiplications that the model may spend on them.
_MOST_POINTS, _MOST_WORK = 4096, 2e7


def nearest_of_all(query: Query) -> Result | None:
    """None where there are too many points, or where the answer turns on a tie."""
    if not query.fits_axes or query.realistic or query.model.obstacles or query.is_coarse:
        return None
    axes, work = query.axes, query.requirement.predictor.function.cost * max(len(query.scenarios), 1)
    with np.errstate(all="ignore"):
        if not axes.count or axes.is_empty or axes.sizes.prod() > min(_MOST_POINTS, _MOST_WORK / (work + 1)):
            return None
        places = _all_places(axes)
        if query.max_changes is not None:
            places = places[axes.changes(np.arange(axes.count), places).sum(axis=1) <= query.max_changes]
        points = axes.points(places)
        points = points[query.is_spaced(points, slack=ROUNDING * axes.count)]
        if not len(points):
            return NO_POINT
        leads = query.requirement.lead(query.scores(points_in(query, points))).reshape(-1, len(points)).min(axis=0)
    # Where the model has no value, the lead is NaN and the point is no answer.
    open_to = leads >= -query.clear_lead
    points, leads = points[open_to], leads[open_to]
    if not len(points):
        return NO_POINT
    # Under l0 and l-infinity many points tie, and the one with the least changes in all is best.
    steps = query.distance.steps(points)
    distances = query.distance.combine(steps)[:, 0]
    best = np.lexsort((np.abs(steps).sum(axis=1), distances))[0]
    if leads[best] <= query.clear_lead or not query.is_spaced(points[[best]])[0]:
        return None
    return proved(points[best], float(distances[best]), float(distances[best]))


def _all_places(axes: Axes) -> Array:
    counts = np.indices(axes.sizes.astype(int).tolist()).reshape(axes.count, -1).T
    # Half a stride more, so that rounding loses no value.
    return axes.at_most(np.arange(axes.count), (counts + 0.5) * axes.strides[: axes.count] - axes.ends[axes.count :])
