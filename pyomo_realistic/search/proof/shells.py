"""The three methods of Mohammadi, Karimi, Barthe and Valera (2021) for the nearest valid point."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...clock import check_time, on_time
from ...errors import UnsupportedError
from ...problem.assembly import Subproblem, confined
from ...solvers import Z3, Status
from ..local.guessing import Guesser
from ..local.polytopes import realise
from ..state import Search
from ..subproblems import assemble, solve_subproblems
from .bound import prove_bound
from .branching import BranchAndBound
from .groups import Group, current, group_of, solve_groups
from .nodes import root_node
from .tightening import tightened

#: The shells' radii, as shares of the largest distance.
_SHELLS = 2.0 ** np.arange(-10, 0)


def mip_obj(search: Search, guesser: Guesser) -> None:
    """One program over the whole box, with the distance as its objective."""
    _require_solver(search)
    _close(search, shell(search))


def mip_exp(search: Search, guesser: Guesser) -> None:
    """Double the radius until a shell holds a valid point, with each shell's own neuron bounds."""
    _require_solver(search)
    for radius in _radii(search):
        if _close(search, _tight_shell(search, radius), radius):
            return


def mip_sat(search: Search, guesser: Guesser) -> None:
    """The same shells, decided by z3. Each point that it finds is pulled in, and the shell shrinks to it."""
    _require_solver(search)
    z3 = Z3()
    guesser.guess()  # z3 can take minutes, and a time limit should still leave a good answer.
    for radius in _radii(search):
        while not search.closed and search.bound > -radius:
            before, cutoff = search.incumbent.value, max(-radius, search.incumbent.cutoff)
            group = _tight_shell(search, radius)
            if group.effort < np.inf and not sum(
                _may_hold_point(search, z3, each) for each in _by_piece(search, group)
            ):
                prove_bound(search, cutoff)
            elif search.incumbent.value == before:
                BranchAndBound(search).run()
                return


def _by_piece(search: Search, group: Group) -> Iterator[Subproblem]:
    """z3 is slow to choose among balls, so it gets them one at a time."""
    presolved, whole = search.presolved, group.subproblem
    if whole is not None and not whole.unions:
        yield whole
    elif whole is not None:
        (union,), query = whole.unions, presolved.within(0.0).tightened()[0].middle[0]
        for piece in on_time(union.take([k]) for k in np.argsort(union.depth(query), kind="stable")):
            whole = current(search, whole)
            where = confined(presolved.within(whole.cutoff, whole.where.lower, whole.where.upper), [piece])
            if where is not None:
                part = tightened(search, replace(whole, where=where, unions=[piece], forms=presolved.restricted(where)))
                yield from [] if part is None else [part]


def _may_hold_point(search: Search, z3: Z3, subproblem: Subproblem) -> bool:
    subproblem = replace(current(search, subproblem), style=replace(subproblem.style, kind="cuts"))
    (result,) = solve_subproblems(search, [assemble(search, subproblem)], solver=z3)
    if result.point is not None:
        realise(search, subproblem, replace(result, status=Status.STOPPED))
    return result.status is not Status.INFEASIBLE


def _require_solver(search: Search) -> None:
    if not search.can_solve:
        raise UnsupportedError(
            "This method needs a piecewise-linear model and a mixed-integer solver. Use method='auto'."
        )


def shell(search: Search, radius: float = np.inf) -> Group:
    return group_of(search, [root_node(search)], -radius)


def _radii(search: Search) -> Iterator[float]:
    """Doubling radii, and last no limit, while the search is open."""
    farthest = search.presolved.root.maximise(-search.graph.cost[None])[0][0]
    return (radius for radius in on_time([*_SHELLS * farthest, np.inf]) if radius > -search.bound and not search.closed)


def _tight_shell(search: Search, radius: float) -> Group:
    group = shell(search, radius)
    return group if group.subproblem is None else group._replace(subproblem=tightened(search, group.subproblem))


def _close(search: Search, group: Group, radius: float = np.inf) -> bool:
    """Solve a shell, and say whether the search is over."""
    cutoff = max(-radius, search.incumbent.cutoff)
    (result,) = solve_groups(search, [group], np.inf)
    prove_bound(search, max(result.bound, cutoff))
    if search.closed or result.bound <= cutoff:
        return search.closed
    # The program is too large, or its best point failed verification, as where the true LOF rejects it.
    check_time()
    BranchAndBound(search).run()
    return True
