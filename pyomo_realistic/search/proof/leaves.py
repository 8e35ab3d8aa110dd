"""Step 5: one restricted mixed-integer program for a group of nearby nodes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..incumbent import Check
from ..local.polytopes import settle
from ..state import Search
from ..subproblems import Solution, Subproblem, confined, solve, with_box
from .nodes import Node

#: Once a tie has been met, a lead this small counts as a tie too: solvers cannot tell them apart.
TIE = 1e-5


class Leaf(NamedTuple):
    """`subproblem` is None where the nodes are plainly empty. No solver is trusted with infinite `effort`."""

    nodes: Sequence[Node]
    subproblem: Subproblem | None
    effort: float


def merged(nodes: Sequence[Node]) -> Node:
    """One node that holds them all."""
    if len(nodes) == 1:
        return nodes[0]
    lower, upper = (np.min([node.lower for node in nodes], axis=0), np.max([node.upper for node in nodes], axis=0))
    pieces = tuple(np.unique(np.concatenate(lists)) for lists in zip(*(node.pieces for node in nodes), strict=True))
    return nodes[0]._replace(bound=max(node.bound for node in nodes), lower=lower, upper=upper, pieces=pieces)


def leaf(search: Search, nodes: Sequence[Node], least: float = -np.inf) -> Leaf:
    """The program for the points of the nodes that beat both the incumbent and `least`."""
    space, node, cutoff = search.space, merged(nodes), max(search.incumbent.cutoff, least)
    unions = [union.take(pieces) for union, pieces in zip(space.unions, node.pieces, strict=True)]
    where = confined(with_box(space.within(cutoff), node.lower[None], node.upper[None]), unions)
    if where is None:
        return Leaf(nodes, None, 0.0)
    forms = space.restricted(where)
    choices = sum(len(union) * len(union.balls.columns) for union in unions if len(union) > 1)
    effort = (0.01 + sum(form.effort if form.sound else np.inf for form in forms)) * (1 + choices / 50)
    tolerance = float(np.clip(search.config.gap / 10, 1e-7, 1e-3))
    return Leaf(nodes, Subproblem(where, unions, forms, inner=False, tolerance=tolerance, cutoff=cutoff), effort)


def solve_leaves(search: Search, leaves: Sequence[Leaf], seconds: float) -> list[Solution]:
    """Offer each leaf's best point. A leaf's bound is on its points above the cut-off."""
    solutions = [
        Solution("infeasible", -np.inf, 0.0) if each.subproblem is None else Solution("stopped", np.inf, 1.0)
        for each in leaves
    ]
    subproblems = {
        k: posed(search, each.subproblem) for k, each in enumerate(leaves) if each.subproblem and each.effort < np.inf
    }
    for (k, subproblem), solution in zip(
        subproblems.items(), solve(search, list(subproblems.values()), seconds), strict=True
    ):
        solutions[k] = _finish(search, subproblem, solution, seconds)
    return solutions


def posed(search: Search, subproblem: Subproblem) -> Subproblem:
    return replace(subproblem, margin=TIE * search.avoids_ties, cutoff=max(search.incumbent.cutoff, subproblem.cutoff))


def realise(search: Search, subproblem: Subproblem, solution: Solution) -> Check:
    """Offer a solver's point, and if it fails a check, the best point of its cell from inside its balls."""
    assert solution.point is not None
    check = search.incumbent.offer(solution.point, from_solver=True) if not search.space.graph.stepwise else None
    if check is Check.ACCEPTED and solution.status == "optimal":
        return check
    pieces = [union.take([piece]) for union, piece in zip(subproblem.unions, solution.pieces, strict=True)]
    polished, second = settle(search, solution.witnesses, pieces)
    if check is Check.WRONG_CLASS:
        return check
    # A tree's answer is better off its thresholds, but on them will do.
    return second if polished is not None else check or search.incumbent.offer(solution.point, from_solver=True)


def _finish(search: Search, subproblem: Subproblem, solution: Solution, seconds: float) -> Solution:
    """Solve again where only a tolerance is in the way."""
    incumbent = search.incumbent
    if solution.point is None:
        return solution
    check = realise(search, subproblem, solution)
    if solution.status != "optimal" or solution.bound <= incumbent.value + incumbent.tolerance:
        return solution
    if check is Check.WRONG_CLASS and not subproblem.margin:
        search.avoids_ties = True
    elif check is not Check.UNREALISTIC and subproblem.tolerance > 1e-8:
        subproblem = replace(subproblem, tolerance=1e-8)
    else:
        return solution
    subproblem = posed(search, subproblem)
    (again,) = solve(search, [subproblem], seconds)
    again = again._replace(bound=min(again.bound, solution.bound), seconds=again.seconds + solution.seconds)
    return _finish(search, subproblem, again, seconds)
