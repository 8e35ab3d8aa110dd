"""The answers to one query, nearest first."""

from dataclasses import replace

from ..clock import Clock, time_left
from ..search import Settings
from ..solvers import Result, Status
from .blind import nearest_blindly
from .causes import why_infeasible
from .cells import nearest_cell
from .enumeration import nearest_of_all
from .formulation import nearest_in_general
from .query import Query
from .results import NO_POINT, nearest_of
from .segments import nearest_by_segments
from .tolerance import robust

#: The least time that may go into the cause of an infeasible result, within the limit, and the gap of its searches.
_CAUSE_SECONDS, _CAUSE_GAP = 3, 0.9


def answers_giving_way(queries: list[Query], count: int, settings: Settings) -> tuple[list[Query], list[Result]]:
    """The answers, and the queries that they meet. A region that is `optional` neither refuses a row, nor moves one
    that meets the target already.
    """
    first = queries[0]
    if first.realistic is None or not first.realistic.optional:
        return queries, answers(queries, count, settings)
    if not any(query.meets(query.point[None])[0] for query in queries):
        results = answers(queries, count, settings)
        if results[0].status is not Status.INFEASIBLE:
            return queries, results
    queries = [replace(query, realistic=None) for query in queries]
    return queries, answers(queries, count, settings)


def answers(queries: list[Query], count: int, settings: Settings) -> list[Result]:
    """A result for each search, until one has no answer. An answer meets any one of the `queries`."""
    results: list[Result] = []
    while len(results) < count:
        # No answer is nearer than the last one's bound, and the distance obeys the triangle inequality.
        least = max([0.0, *(max(-each.bound, queries[0].diversity + each.value) for each in results)])
        results.append(nearest_of([_nearest(query, settings, least) for query in queries]))
        if (answer := results[-1].point) is None or results[-1].status is Status.OUT_OF_TIME:
            break
        queries = [query.after(answer) for query in queries]
    return results


def _nearest(query: Query, settings: Settings, least: float = 0.0) -> Result:
    def search(query: Query, bound: float) -> Result:
        if query.is_empty:
            return NO_POINT
        if settings.method != "auto":
            return nearest_in_general(query, settings)
        bound = max(least, bound)
        found = nearest_cell(query, settings.gap, bound) or nearest_of_all(query) or nearest_blindly(query)
        if found is None and settings.solver is None:
            found = nearest_by_segments(query, settings.gap, bound)
        return found or nearest_in_general(query, settings)

    return robust(query, search)


def cause(queries: list[Query], settings: Settings, spent: float, *, lenient: bool) -> str:
    """Why there is no answer, which took `spent` seconds to prove."""
    settings = replace(settings, method="auto", gap=_CAUSE_GAP)

    def search(freed: Query) -> Result:
        return nearest_of([_nearest(replace(freed, requirement=each.requirement), settings) for each in queries])

    with Clock(min(time_left(), max(_CAUSE_SECONDS, 2 * spent))).running():
        return why_infeasible(queries[0], search, lenient=lenient)
