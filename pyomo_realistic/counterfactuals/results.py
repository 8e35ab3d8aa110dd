"""Results of searches for one query. Their points are encoded rows, and their values minus the distance."""

from dataclasses import replace

import numpy as np

from ..numerics import Array
from ..search import unfinished
from ..solvers import Result, Status

#: It is proved that there is no answer.
NO_POINT = Result(Status.INFEASIBLE, bound=-np.inf)


def proved(point: Array, distance: float, least: float) -> Result:
    """The point is nearest, since none is nearer than `least`."""
    message = "The answer is verified, and the gap is closed."
    return Result(Status.OPTIMAL, point, -min(least, distance), value=-distance, message=message)


def nearest_of(results: list[Result]) -> Result:
    """The best of the results for several alternatives. It is proved only if none of the others may be nearer."""
    best = max(results, key=lambda result: result.value)
    bound, proved = max(result.bound for result in results), (Status.OPTIMAL, Status.INFEASIBLE)
    rivals = [each for each in results if each is not best and each.status not in proved and each.bound > best.bound]
    if not rivals:
        return replace(best, bound=bound)
    return unproved(best, bound, late=any(each.status is Status.OUT_OF_TIME for each in rivals))


def unproved(result: Result, bound: float, *, late: bool) -> Result:
    """The same point with no claim. One that had no proof before keeps its reason."""
    if result.status in (Status.OPTIMAL, Status.INFEASIBLE) or late or not result.message:
        result = unfinished(Status.OUT_OF_TIME if late else Status.STOPPED, result.point, result.value)
    return replace(result, bound=bound)
