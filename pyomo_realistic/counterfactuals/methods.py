"""The three methods of Mohammadi, Karimi, Barthe and Valera (2021), and our own."""

from collections.abc import Callable, Iterator

import numpy as np

from ..errors import UnsupportedError
from ..features import Array
from ..search.incumbent import Check
from ..search.leaves import Leaf, leaf, posed, realise, solve_leaves
from ..search.nodes import root_node
from ..search.polytopes import walk
from ..search.proof import Proof
from ..search.state import Search
from ..search.subproblems import solve
from .guessing import Guesser
from .smt import Z3
from .tightening import tightened

#: The first shell's radius, as a share of the largest distance.
_FIRST_SHELL = 2.0**-10


def auto(guesser: Guesser, rows: Array) -> None:
    """Any valid point bounds the distance, and within that ball most of the model is constant or linear."""
    search = guesser.search
    guesser.guess(rows)
    if search.closed or guesser.list_all():
        return
    point = search.incumbent.point
    if point is not None and not search.space.graph.stepwise and (not search.space.encodable or _whole(search).effort > 0.05):
        walk(search, point, [union.take([union.depth(point).argmin()]) for union in search.space.unions], steps=5)
    Proof(search).run(give_up=not search.space.encodable)


def mip_obj(guesser: Guesser, rows: Array) -> None:
    """One program over the whole box, with the distance as its objective."""
    search = guesser.search
    _close(search, _whole(_needs_rows(search)))


def mip_exp(guesser: Guesser, rows: Array) -> None:
    """Double the radius until a shell holds a valid point, with each shell's own neuron bounds."""
    search = _needs_rows(guesser.search)
    for shell in _shells(search):
        if _close(search, shell):
            return


def mip_sat(guesser: Guesser, rows: Array) -> None:
    """The same shells, decided by z3. Each point that it finds is pulled in, and it is asked for a nearer one."""
    search, z3 = _needs_rows(guesser.search), Z3()
    for shell in _shells(search):
        while shell.subproblem is not None:
            subproblem = posed(search, shell.subproblem)
            (solution,) = solve(search, [subproblem], solver=z3)
            if solution.status == "infeasible":
                search.tighten(subproblem.cutoff)
                break
            search.clock.check()
            before = search.incumbent.value
            check = None if solution.point is None else realise(search, subproblem, solution)
            if check is Check.WRONG_CLASS and not search.avoids_ties:
                search.avoids_ties = True
            elif search.incumbent.value == before:
                Proof(search).run(give_up=False)
                return
        if search.closed:
            return


def _needs_rows(search: Search) -> Search:
    if not search.space.encodable or not search.solver.family.proves:
        raise UnsupportedError("This method needs a piecewise-linear model and a mixed-integer solver. Use method='auto'.")
    return search


def _whole(search: Search, radius: float = np.inf) -> Leaf:
    return leaf(search, [root_node(search.space, search.bound)], -radius)


def _shells(search: Search) -> Iterator[Leaf]:
    """Balls of doubling radius, and last the whole box."""
    farthest = search.space.root.maximise(-search.space.graph.cost[None])[0][0]
    for radius in (*np.geomspace(_FIRST_SHELL, 0.5, 10) * farthest, np.inf):
        search.clock.check()
        if radius >= -search.bound:
            shell = _whole(search, radius)
            if shell.subproblem is None:
                search.tighten(max(-radius, search.incumbent.cutoff))
            yield shell if shell.subproblem is None else shell._replace(subproblem=tightened(search, shell.subproblem))


def _close(search: Search, shell: Leaf) -> bool:
    """Solve a shell, and say whether the search is over."""
    (solution,) = solve_leaves(search, [shell], np.inf)
    if shell.subproblem is not None:
        search.tighten(max(solution.bound, shell.subproblem.cutoff))
    if not search.closed and solution.status != "infeasible":
        # The true LOF rejects the solver's optimum, or the time is up.
        search.clock.check()
        Proof(search).run(give_up=False)
        return True
    return search.closed


METHODS: dict[str, Callable[[Guesser, Array], None]] = {"auto": auto, "mip-obj": mip_obj, "mip-exp": mip_exp, "mip-sat": mip_sat}
