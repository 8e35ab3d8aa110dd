"""Solve the user's model within one cell of each function, and walk across the facets that bind.

A `point` here has the inputs of every embedding filled in.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...clock import on_time, time_left
from ...encodings.cones import ConeStyle
from ...geometry.unions import Union
from ...numerics import MOST_INTEGER_STEPS, SOLVER_SLACK, Array
from ...problem.assembly import Subproblem, confined
from ...solvers import Result, Status
from ..incumbent import Check
from ..state import Search
from ..subproblems import solve_subproblem

_STYLE = ConeStyle(tolerance=1e-6, inner=True)
#: Shares of the radii to fall back on, when the true LOF rejects the best point of a ball.
_SHRUNK = (1, 1 - 1e-5, 0.98, 0.93, 0.85, 0.7, 0.5, 0.25)
#: How often an answer that fails a check is sought again, with ten times the margins.
_REPAIRS = 5
#: How far a wide integer may move in such a repair.
_INTEGER_WINDOW = MOST_INTEGER_STEPS // 32
#: The share of the last step by which a walk goes on, and of the tolerance by which each step must gain.
_OVERSHOOT, _LEAST_GAIN = 1e-3, 0.1
#: The share of the box within which a tangent is trusted: at first, at least and at most; and the most tangents.
_FIRST_TRUST, _LEAST_TRUST, _MOST_TRUST, _MOST_TANGENTS = 0.1, 1e-6, 0.4, 24
#: The share of its promise that a step must keep, and that of the tolerance which it must promise.
_KEPT_SHARE, _LEAST_PROMISE = 0.75, 0.01
#: Ever shorter steps gain no more than this many times the last promise.
_HOPE = 4
#: The share of the time left that one polytope may take, though at least a second.
_TIME_SHARE = 0.1


def filled(search: Search, point: Array) -> Array:
    """The point with the variables that its free ones define."""
    points = point[None].astype(float)
    search.graph.evaluate(points)
    return points[0]


def pieces_holding(unions: Sequence[Union], point: Array) -> list[Union]:
    """Of each union, the piece that holds the point most deeply."""
    return [union.take([union.depth(point).argmin()]) for union in unions]


def polytope(
    search: Search, point: Array, pieces: Sequence[Union], trust: float = 1.0, *, whole: bool = False
) -> Subproblem | None:
    """The cells of the point within one piece of each region, with the least margins that rounding allows.

    A cell that is only a tangent is trusted for `trust` times the neighbourhood's width. `whole` cells
    reach their thresholds.
    """
    presolved, problem = search.presolved, search.presolved.problem
    pieces = [piece.scaled(presolved.inside(piece, SOLVER_SLACK)) for piece in pieces]
    where = confined(presolved.within(search.incumbent.value), pieces)
    if where is None:
        return None
    for function, inputs, _ in problem.embeddings if trust < 1 else ():
        if function.degree is None:
            reach = np.maximum(2 * trust * where.half[0, inputs], where.integer[inputs]) if trust else 0
            where = where.around(point, inputs, reach)
    forms = [function.cell(point[inputs], where.select(inputs)) for function, inputs, _ in on_time(problem.embeddings)]
    forms = [form.without_margins() if whole else form for form in forms]
    scales = presolved.scales.near(point) if problem.requirements else None
    margins = [each.margin(presolved.unit_of(use.scores, scales)) for each, use in problem.requirements]
    return Subproblem(where, pieces, forms, _STYLE, margins=margins)


def settle(
    search: Search, point: Array, pieces: Sequence[Union], trust: float = 1.0, *, whole: bool = False
) -> tuple[Array | None, Check]:
    """Solve one polytope and offer its answer, repairing it where a check fails. Returns the first solution."""
    write = partial(polytope, search, point, trust=trust, whole=whole)
    subproblem = write(pieces)
    first, check = _try(search, subproblem)
    latest = first
    for attempt in range(_REPAIRS):
        repairable = check is Check.MISSES_REQUIREMENT or (
            check is Check.BREAKS_CONSTRAINTS and search.presolved.encodable
        )
        if subproblem is None or latest is None or not repairable:
            break
        subproblem = _repaired(search, subproblem, latest, check, attempt)
        latest, outcome = _try(search, subproblem)
        check = check if latest is None else outcome
    if check is Check.UNREALISTIC and latest is not None and subproblem is not None:
        _retreat(search, latest, pieces, write, subproblem)
    return first, check


def _repaired(search: Search, subproblem: Subproblem, solution: Array, check: Check, attempt: int) -> Subproblem:
    """The subproblem around a rejected solution, with less room for a solver's tolerances."""
    where = subproblem.where
    # Within a narrow window, the solver takes a wide integer as one.
    wide = np.flatnonzero(where.integer & (where.half[0] > MOST_INTEGER_STEPS / 2))
    where = where.around(np.round(solution), wide, _INTEGER_WINDOW)
    if len(wide):
        return replace(subproblem, where=where)
    if check is Check.MISSES_REQUIREMENT:
        return replace(subproblem, margins=[margin and 10 * margin for margin in subproblem.margins])
    # A binary that is nearly zero may have let a big-M through.
    where = where.around(np.round(solution), np.flatnonzero(where.integer), 0)
    return replace(subproblem, where=where, clearance=attempt and SOLVER_SLACK * 10 ** (attempt - 1))


def _retreat(
    search: Search, solution: Array | None, pieces: Sequence[Union], write: Callable[..., Any], tried: Subproblem
) -> None:
    """Shrink the balls in which the true LOF rejects the answer, until it passes or gains nothing."""
    memberships, level = search.presolved.problem.memberships, np.zeros(len(pieces), dtype=int)
    check = Check.UNREALISTIC
    while solution is not None and check is Check.UNREALISTIC:
        failing = [not m.region.holds(solution[None, m.columns])[0] for m in memberships]
        level += np.array([fails and len(p.balls.columns) > 0 for fails, p in zip(failing, pieces, strict=True)])
        if not any(failing) or not level[failing].all() or level.max() >= len(_SHRUNK):
            return
        smaller = write([p.scaled(_SHRUNK[k]) for p, k in zip(pieces, level, strict=True)])
        solution, check = _try(search, smaller and replace(smaller, margins=tried.margins, clearance=tried.clearance))


def _try(search: Search, subproblem: Subproblem | None) -> tuple[Array | None, Check]:
    seconds = max(1.0, _TIME_SHARE * time_left())
    solution = None if subproblem is None else solve_subproblem(search, subproblem, seconds).point
    if solution is None:
        return None, Check.BREAKS_CONSTRAINTS
    return solution, search.incumbent.offer(solution, from_solver=True)


def realise(search: Search, subproblem: Subproblem, result: Result) -> Check:
    """Offer a solver's point, and if it fails a check, the best point of its cell from inside its balls."""
    incumbent, point = search.incumbent, result.point
    assert point is not None
    check = None if search.graph.stepwise else incumbent.offer(point, from_solver=True)
    if check is Check.ACCEPTED and result.status is Status.OPTIMAL:
        return check
    pieces = pieces_holding(subproblem.unions, point)
    settled, second = settle(search, point, pieces)
    # A tree's answer is better off its thresholds. On them will do where that margin keeps the gap open.
    if check is None and not incumbent.closes(value := float(search.graph.objective(point))):
        check = incumbent.offer(point, from_solver=True)
        if check is not Check.MISSES_REQUIREMENT and not incumbent.closes(value):
            settled, second = settle(search, point, pieces, whole=True)
    return check if check is not None and (settled is None or check is Check.MISSES_REQUIREMENT) else second


def walk(search: Search, start: Array, pieces: Sequence[Union], steps: int) -> None:
    """Settle the polytope of `start`, then those beyond its binding facets while the objective rises."""
    point, best = start, -np.inf
    if not search.presolved.encodable:
        _follow_tangents(search, start, pieces)
        return
    for _ in range(1 if search.graph.stepwise else steps):
        solution, _ = settle(search, filled(search, point), pieces)
        if solution is None or search.graph.objective(solution) <= best + _LEAST_GAIN * search.incumbent.tolerance:
            return
        # A little farther on the same line lies the polytope across every facet that stopped the step.
        point, best = solution + _OVERSHOOT * (solution - point), float(search.graph.objective(solution))


def _follow_tangents(search: Search, point: Array, pieces: Sequence[Union]) -> None:
    """Sequential linear programming. The trust grows while steps keep their promise, and else it shrinks.

    As it does, the tangents' errors fall below the slack.
    """
    incumbent, objective, trust, point = search.incumbent, search.graph.objective, _FIRST_TRUST, filled(search, point)
    for _ in range(_MOST_TANGENTS):
        solution, check = settle(search, point, pieces, trust)
        if solution is None:
            return
        before, point = objective(point), filled(search, solution)
        promise, gain = abs(objective(solution) - before), objective(point) - before
        if check is Check.BREAKS_CONSTRAINTS and search.presolved.loose.any():
            settle(search, point, pieces, trust=0)  # The other variables make up for the error.
        is_valid = check in (Check.ACCEPTED, Check.NO_BETTER)
        if is_valid and promise < _LEAST_PROMISE * incumbent.tolerance:
            return
        if is_valid and gain > _KEPT_SHARE * promise and incumbent.meets_constraints(point[None], from_solver=True)[0]:
            trust = min(2 * trust, _MOST_TRUST)
            continue
        trust /= 2
        if trust < _LEAST_TRUST or objective(point) + _HOPE * promise < incumbent.value:
            return


def polish(search: Search, steps: int) -> None:
    """Walk from the incumbent."""
    point = search.incumbent.point
    assert point is not None
    walk(search, point, pieces_holding(search.presolved.unions, point), steps)
