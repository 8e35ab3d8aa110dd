"""Proofs that split nothing: the whole problem as one program, or every point of a small one."""

from ...clock import check_time, time_left
from ...numerics import Array
from ..incumbent import MOST_TESTED
from ..state import Search
from .bound import prove_bound
from .groups import group_of, solve_groups
from .nodes import root_node

#: The share of the time left that the program may take.
_TIME_SHARE = 0.8


def solve_whole(search: Search, least_effort: float, most_effort: float) -> None:
    """One program, if its guessed effort is in this range. That is quickest where most of it is the user's own."""
    group, cutoff = group_of(search, [root_node(search)]), search.incumbent.cutoff
    if least_effort <= group.effort < most_effort:
        search.begin("solve")
        (result,) = solve_groups(search, [group], _TIME_SHARE * time_left())
        prove_bound(search, max(result.bound, cutoff))


def try_all(search: Search, points: Array) -> None:
    """`points` must be all that there are."""
    for start in range(0, len(points), MOST_TESTED):
        search.incumbent.offer(points[start : start + MOST_TESTED])
        check_time()  # An offer that ran out of time has not tried every point.
    prove_bound(search, search.incumbent.value)
