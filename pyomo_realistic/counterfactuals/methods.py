"""The three methods of Mohammadi, Karimi, Barthe and Valera (2021), and our own."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ..errors import UnsupportedError
from ..numerics import Array
from ..search.incumbent import Check
from ..search.local.polytopes import polish
from ..search.proof.branching import Proof
from ..search.proof.leaves import Leaf, leaf, posed, realise, solve_leaves
from ..search.proof.nodes import root_node
from ..search.state import Search
from ..search.subproblems import Subproblem, confined, solve, with_box
from ..solvers.z3 import Z3
from .guessing import Guesser
from .tightening import tightened

#: The first shell's radius, as a share of the largest distance.
_FIRST_SHELL = 2.0**-10


def auto(guesser: Guesser, rows: Array) -> None:
    """Any valid point bounds the distance, and within that ball most of the model is constant or linear."""
    search = guesser.search
    guesser.guess(rows)
    if search.closed or guesser.list_all():
        return
    if search.incumbent.point is not None and not search.space.graph.stepwise:
        proof_is_cheap = search.space.encodable and _whole(search).effort <= 0.05
        polish(search, steps=1 if proof_is_cheap else 5)
    Proof(search).run(give_up=not search.space.encodable)


def mip_obj(guesser: Guesser, rows: Array) -> None:
    """One program over the whole box, with the distance as its objective."""
    search = guesser.search
    _close(search, _whole(_needs_rows(search)))


def mip_exp(guesser: Guesser, rows: Array) -> None:
    """Double the radius until a shell holds a valid point, with each shell's own neuron bounds."""
    search = _needs_rows(guesser.search)
    for radius in _radii(search):
        if _close(search, _shell(search, radius), radius):
            return


def mip_sat(guesser: Guesser, rows: Array) -> None:
    """The same shells, decided by z3. Each point that it finds is pulled in, and the shell shrinks to it."""
    search, z3 = _needs_rows(guesser.search), Z3()
    guesser.guess(rows)  # z3 can take minutes, and a time limit should still leave an answer.
    for radius in _radii(search):
        while not search.closed and search.bound > -radius:
            before, cutoff = ((search.incumbent.value, search.avoids_ties), max(-radius, search.incumbent.cutoff))
            if not sum(_finds_point(search, z3, part) for part in _by_piece(search, _shell(search, radius))):
                search.tighten(cutoff)
            elif (search.incumbent.value, search.avoids_ties) == before:
                _finish_by_splitting(search)
                return


def _by_piece(search: Search, shell: Leaf) -> Iterator[Subproblem]:
    """z3 is slow to choose among balls, so it gets them one at a time."""
    if shell.subproblem is not None and not shell.subproblem.unions:
        yield shell.subproblem
    elif shell.subproblem is not None:
        where, (union,) = shell.subproblem.where, shell.subproblem.unions
        near = search.space.within(0.0).tightened()[0].middle[0]
        for piece in (union.take([k]) for k in np.argsort(union.depth(near), kind="stable")):
            within = search.space.within(max(shell.subproblem.cutoff, search.incumbent.cutoff))
            if (inside := confined(with_box(within, where.lower, where.upper), [piece])) is not None:
                forms = search.space.restricted(inside)
                if part := tightened(
                    search, replace(posed(search, shell.subproblem), where=inside, unions=[piece], forms=forms)
                ):
                    yield part


def _finds_point(search: Search, z3: Z3, subproblem: Subproblem) -> bool:
    subproblem = posed(search, subproblem)
    (solution,) = solve(search, [replace(subproblem, style="cuts")], solver=z3)
    if solution.status == "infeasible":
        return False
    search.clock.check()
    before = search.incumbent.value
    if solution.point is not None and realise(search, subproblem, solution) is Check.WRONG_CLASS:
        search.avoids_ties |= search.incumbent.value == before
    return True


def _needs_rows(search: Search) -> Search:
    if not search.can_solve:
        raise UnsupportedError(
            "This method needs a piecewise-linear model and a mixed-integer solver. Use method='auto'."
        )
    return search


def _whole(search: Search, radius: float = np.inf) -> Leaf:
    return leaf(search, [root_node(search.space, search.bound)], -radius)


def _radii(search: Search) -> Iterator[float]:
    """Doubling radii, and last no limit, while the search is open."""
    farthest = search.space.root.maximise(-search.space.graph.cost[None])[0][0]
    for radius in (*np.geomspace(_FIRST_SHELL, 0.5, 10) * farthest, np.inf):
        search.clock.check()
        if radius > -search.bound and not search.closed:
            yield radius


def _shell(search: Search, radius: float) -> Leaf:
    shell = _whole(search, radius)
    return shell if shell.subproblem is None else shell._replace(subproblem=tightened(search, shell.subproblem))


def _close(search: Search, shell: Leaf, radius: float = np.inf) -> bool:
    """Solve a shell, and say whether the search is over."""
    cutoff = max(-radius, search.incumbent.cutoff)
    (solution,) = solve_leaves(search, [shell], np.inf)
    search.tighten(max(solution.bound, cutoff))
    if not search.closed and solution.status != "infeasible":
        _finish_by_splitting(search)
        return True
    return search.closed


def _finish_by_splitting(search: Search) -> None:
    """The solver's point failed verification, as where the true LOF rejects it."""
    search.clock.check()
    Proof(search).run(give_up=False)


METHODS: dict[str, Callable[[Guesser, Array], None]] = {
    "auto": auto,
    "mip-obj": mip_obj,
    "mip-exp": mip_exp,
    "mip-sat": mip_sat,
}
