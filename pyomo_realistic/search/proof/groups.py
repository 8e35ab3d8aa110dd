"""One restricted mixed-integer program for a group of nearby nodes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...encodings.cones import ConeStyle
from ...geometry.neighbourhoods import Neighbourhoods
from ...numerics import SOLVER_GAP, TIE
from ...problem.assembly import Subproblem, confined
from ...problem.requirements import CLEAR_LEAD
from ...programs.scaling import Objective, objective_unit
from ...solvers import Result, Status
from ..incumbent import Check
from ..local.polytopes import realise
from ..state import Search
from ..subproblems import assemble, is_sound, solve_subproblem, solve_subproblems
from .neurons import restricted
from .nodes import Node

#: The most coefficients in a program. This caps the memory, and the time for which nothing looks at the clock.
MOST_COEFFICIENTS = 2_000_000
#: A guess at the seconds of the easiest solve, and at the coefficients of balls that double them.
_LEAST_EFFORT, _BALL_COEFFICIENTS = 0.01, 50
#: How closely an l2 ball is written, in radii: a tenth of the gap within these limits, or finest on a second try.
_FINEST, _FINE, _COARSEST = 1e-8, 1e-7, 1e-3
#: Each fold of a lifted ball slows every node of the solver. From this effort on, a rough ball is tried first.
_ROUGH, _ROUGH_EFFORT = 2e-3, 0.1


class Group(NamedTuple):
    """`subproblem` is None where the nodes are plainly empty. No solver is trusted with infinite `effort`."""

    subproblem: Subproblem | None
    effort: float


def group_of(search: Search, nodes: Sequence[Node], least: float = -np.inf) -> Group:
    """The program for the points of the nodes that beat both the incumbent and `least`."""
    presolved, cutoff = search.presolved, max(search.incumbent.cutoff, least)
    lower = np.min([node.lower for node in nodes], axis=0)
    upper = np.max([node.upper for node in nodes], axis=0)
    pieces = (np.unique(np.concatenate(lists)) for lists in zip(*(node.pieces for node in nodes), strict=True))
    unions = [union.take(own) for union, own in zip(presolved.unions, pieces, strict=True)]
    where = confined(presolved.within(cutoff, lower[None], upper[None]), unions)
    if where is None:
        return Group(None, 0.0)
    forms = restricted(presolved, where, nodes[0].signs if len(nodes) == 1 else None)
    subproblem = Subproblem(where, unions, forms, _fine_style(search), cutoff)
    choices = sum(len(union) * len(union.balls.columns) for union in unions if len(union) > 1)
    fits = choices + sum(form.size for form in forms) <= MOST_COEFFICIENTS
    if not (fits and is_sound(search, subproblem) and _is_resolved(search, where)):
        return Group(subproblem, np.inf)
    effort = (_LEAST_EFFORT + sum(form.effort for form in forms)) * (1 + choices / _BALL_COEFFICIENTS)
    return Group(subproblem, effort)


def _fine_style(search: Search) -> ConeStyle:
    return ConeStyle(tolerance=np.clip(search.settings.gap / 10, _FINE, _COARSEST))


def _is_resolved(search: Search, where: Neighbourhoods) -> bool:
    """Whether a solver can see the tolerance in this box. It cannot where loose bounds dwarf the answer."""
    unit = objective_unit(search.graph.cost, np.minimum(search.presolved.scales.units, 2 * where.half[0]))
    return search.incumbent.point is None or search.incumbent.tolerance >= SOLVER_GAP * unit


def solve_groups(search: Search, groups: Sequence[Group], seconds: float) -> list[Result]:
    """Offer each group's best point. A group's bound is on its points above the cut-off."""
    empty = Result(Status.INFEASIBLE, bound=-np.inf, work=0.0)
    untried = Result(Status.STOPPED, work=1.0)
    results = [empty if group.subproblem is None else untried for group in groups]
    solved = {
        k: _first_try(search, g.subproblem, g.effort)
        for k, g in enumerate(groups)
        if g.subproblem and g.effort < np.inf
    }
    found = solve_subproblems(search, [assemble(search, subproblem) for subproblem in solved.values()], seconds)
    for (k, subproblem), result in zip(solved.items(), found, strict=True):
        result = _finish(search, subproblem, result, seconds)
        results[k] = result if _is_resolved(search, subproblem.where) else untried
    return results


def _first_try(search: Search, subproblem: Subproblem, effort: float) -> Subproblem:
    is_round = any(union.balls.norm == 2 and len(union.balls.columns) > 1 for union in subproblem.unions)
    if is_round and effort >= _ROUGH_EFFORT:
        subproblem = replace(subproblem, style=ConeStyle(tolerance=_ROUGH))
    return current(search, subproblem)


def current(search: Search, subproblem: Subproblem) -> Subproblem:
    """The subproblem with the incumbent's present cut-off."""
    return replace(subproblem, cutoff=max(search.incumbent.cutoff, subproblem.cutoff))


def _finish(search: Search, subproblem: Subproblem, result: Result, seconds: float) -> Result:
    """Offer the point, and solve again where only a tie or a tolerance keeps the gap open."""
    if result.point is None:
        return result
    check = realise(search, subproblem, result)
    if result.status is not Status.OPTIMAL or search.closed or search.incumbent.closes(result.bound):
        return result
    if subproblem.style.tolerance == _ROUGH:
        again = _refined(search, subproblem, _fine_style(search).tolerance, seconds)
    elif check is Check.MISSES_REQUIREMENT:
        again = _past_ties(search, subproblem, seconds)
    elif check is not Check.UNREALISTIC and subproblem.style.tolerance > _FINEST:
        again = _refined(search, subproblem, _FINEST, seconds)
    else:
        return result
    return replace(again, bound=min(again.bound, result.bound), work=again.work + result.work)


def _refined(search: Search, subproblem: Subproblem, tolerance: float, seconds: float) -> Result:
    """Solve again with finer balls. The cut-off may have risen, and the solver says nothing of the points below it."""
    subproblem = current(search, replace(subproblem, style=replace(subproblem.style, tolerance=tolerance)))
    result = _finish(search, subproblem, solve_subproblem(search, subproblem, seconds), seconds)
    return replace(result, bound=max(result.bound, subproblem.cutoff))


def _past_ties(search: Search, subproblem: Subproblem, seconds: float) -> Result:
    """The best point was a lost tie. Take the best one with a clear lead, then prove that only ties beat it.

    The margin serves the answer alone. The proof maximises the lead over all better points, and must get zero.
    """
    presolved = search.presolved
    required = [(each, use, presolved.unit_of(use.scores)) for each, use in presolved.problem.requirements]
    margins = [requirement.margin(unit, across_cells=True) for requirement, _, unit in required]
    clear = solve_subproblem(search, replace(current(search, subproblem), margins=margins), seconds)
    if clear.point is not None:
        realise(search, subproblem, clear)
    if clear.status is Status.STOPPED or not any(requirement.strict.any() for requirement, _, _ in required):
        return Result(Status.STOPPED if clear.status is Status.STOPPED else Status.OPTIMAL, work=clear.work)
    subproblem = current(search, subproblem)
    assembly = assemble(search, subproblem)
    (lead,) = assembly.program.variables(1, 0, 10 * CLEAR_LEAD)
    for requirement, use, unit in required:
        if (strict := requirement.strict).any():
            terms = (requirement.weights[strict], use.scores), (-unit, lead)
            assembly.program.constrain(*terms, lower=requirement.limits[strict])
    (best,) = solve_subproblems(search, [assembly], seconds, Objective(np.eye(1, lead + 1, lead)[0]))
    if best.bound <= TIE:
        return Result(Status.OPTIMAL, bound=subproblem.cutoff, work=clear.work + best.work)
    if best.point is not None:
        realise(search, subproblem, best)
    return Result(best.status, work=clear.work + best.work)
