"""Each method, as an order of steps."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..clock import at_most, time_left
from .local.ascent import LONG_HOPS, QUICK, THOROUGH, Ascent
from .local.evolution import BRIEF, Evolution
from .local.guessing import Guesser
from .local.sampling import sample
from .proof.branching import BranchAndBound
from .proof.decomposition import decompose
from .proof.enumeration import enumerate_all
from .proof.groups import group_of, solve_groups
from .proof.nodes import root_node
from .state import Search

Method = Callable[[Search], None]

#: A problem with at most so many free inputs and multiplications is likely to be proved, so its ascent is short.
_SMALL_INPUTS, _SMALL_WORK = 32, 1e6
#: The work of about 300 trees of depth 3.
_MANY_TREES = 2.5e5
#: A solver closes the little gap that a decomposition leaves either within these seconds or never.
_AFTER_DECOMPOSITION = 10
#: With more copies than this, it never does.
_MOST_COPIES = 60
#: The most points of a discrete space that are all tried.
_MOST_TRIED = 4000


def _local(search: Search) -> None:
    if decompose(search, close=False) and (search.closed or search.incumbent.point is not None):
        return
    starts = Ascent(search).run(THOROUGH, walks=6)
    if search.incumbent.point is not None or not search.can_solve:
        return
    # No polytope that was tried meets the constraints, so let the solver cross polytopes, ball by ball.
    search.begin("solve")
    for pieces in dict.fromkeys(map(tuple, starts.pieces)):
        node = root_node(search)._replace(pieces=tuple(np.array([p]) for p in pieces))
        solve_groups(search, [group_of(search, [node])], time_left() / 4)
        if search.incumbent.point is not None:
            return
    BranchAndBound(search).run(until_found=True)


def _prove(search: Search, *, give_up: bool) -> None:
    decomposed = decompose(search) and search.incumbent.point is not None
    if search.closed or (decomposed and give_up and len(search.presolved.problem.uses) > _MOST_COPIES):
        return
    if not decomposed:
        ascent = Ascent(search)
        small = ascent.starter.moving.sum() <= _SMALL_INPUTS and search.graph.work < _SMALL_WORK
        quick = LONG_HOPS if search.graph.stepwise and search.graph.work > _MANY_TREES else QUICK
        ascent.run(*((quick, 1) if small and search.presolved.encodable else (THOROUGH, 4)))
    if not search.closed:
        with at_most(_AFTER_DECOMPOSITION if decomposed and give_up else np.inf):
            BranchAndBound(search).run(give_up=give_up)


def search_blindly(search: Search) -> None:
    """For a problem with an opaque function. Only trying every point can prove anything."""
    if search.closed:
        return
    if search.presolved.nearest is not None:
        _explain_blindly(search)
        return
    evolution = Evolution(search)
    evolution.run()
    if not search.closed and evolution.space.size <= _MOST_TRIED:
        BranchAndBound(search).run()


def _explain_blindly(search: Search) -> None:
    guesser = Guesser(search)
    guesser.try_query()
    try:
        if not search.closed:
            guesser.guess()
        if not (search.closed or enumerate_all(search)):
            Evolution(search).run(BRIEF)
    finally:
        guesser.tidy()


METHODS: dict[str, Method] = {
    "auto": partial(_prove, give_up=True),
    "exact": partial(_prove, give_up=False),
    "local": _local,
    "sampling": sample,
}
