"""A warm start: the user's own values as a first answer, and as a place to look for a better one."""

import numpy as np

from ...numerics import Array
from ...problem.problem import MANY_COPIES
from ..state import Search
from .polytopes import pieces_holding, walk

_STEPS = 3


def offer_start(search: Search, variables: Array, rows: Array) -> Array:
    """Returns the point. A variable without a value takes that of the first sample."""
    point = search.presolved.samples[0].copy()
    point[variables] = rows[0]
    search.incumbent.offer(point)
    search.incumbent.offer(point, from_solver=True)  # The values may well be a solver's.
    return search.incumbent.complete(point)[0][0]


def walk_from_start(search: Search, point: Array) -> None:
    """Its polytope may hold an answer even where the point itself is none, as after a limit has moved."""
    presolved = search.presolved
    if not search.closed and len(presolved.problem.uses) < MANY_COPIES and np.isfinite(point).all():
        walk(search, point, pieces_holding(presolved.unions, point), _STEPS)
