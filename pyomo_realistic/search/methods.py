"""Each method, as an order of steps."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..clock import at_most, time_left
from .local.evolution import BRIEF, PATIENT, Evolution
from .local.guessing import Guesser
from .local.improving import find_best, find_first, is_mostly_linear
from .local.sampling import sample
from .local.space import Space
from .proof.branching import BranchAndBound
from .proof.decomposition import decompose
from .proof.enumeration import enumerate_all
from .proof.groups import group_of, solve_groups
from .proof.nodes import root_node
from .proof.stopping import give_up_proof
from .proof.whole import solve_whole, try_all
from .state import Search

Method = Callable[[Search], None]

#: A problem with at most so many free inputs and multiplications is likely to be proved, so its proof comes first.
_SMALL_INPUTS, _SMALL_WORK = 32, 1e6
#: That proof's pace is judged from these guessed seconds on. It pauses for the local search by this share of the time.
_FIRST_WORK, _FIRST_SHARE = 0.5, 0.2
#: A large model goes to the solver whole: at once up to the first guessed effort, and later up to the second.
_EASY_EFFORT, _HARD_EFFORT = 1.0, 100
#: A solver closes the little gap that a decomposition leaves either within these seconds or never.
_AFTER_DECOMPOSITION = 10
#: With more copies than this, it never does.
_MOST_COPIES = 60
#: The most points of a discrete space that are all tried.
_MOST_TRIED = 20_000
_NO_PROOF_TRIED = "method='local' stops when it finds nothing better. method='auto' also tries to prove the answer."


def _local(search: Search) -> None:
    search.advice = _NO_PROOF_TRIED
    if decompose(search, close=False):
        return
    starts = find_best(search)
    if search.incumbent.point is not None or not search.can_solve:
        return
    # No polytope that was tried meets the constraints, so let the solver cross polytopes, ball by ball.
    search.begin("solve")
    for pieces in dict.fromkeys(map(tuple, () if starts is None else starts.pieces)):
        node = root_node(search)._replace(pieces=tuple(np.array([p]) for p in pieces))
        solve_groups(search, [group_of(search, [node])], time_left() / 4)
        if search.incumbent.point is not None:
            return
    BranchAndBound(search).run(until_found=True)


def _prove(search: Search, *, give_up: bool) -> None:
    """Unless a proof comes first, this runs the very search of `_local`, so its answer is no worse."""
    decomposed = decompose(search)
    if search.closed:
        return
    if decomposed and give_up:
        give_up_proof(search)
        if len(search.presolved.problem.uses) <= _MOST_COPIES:
            with at_most(_AFTER_DECOMPOSITION):
                BranchAndBound(search).run(give_up=True)
        return
    untouched = search.fork()
    proof = None if decomposed else _first_attempt(search)
    if not (decomposed or search.closed):
        find_best(untouched)
    if not search.closed and search.can_solve and is_mostly_linear(search):
        solve_whole(search, _EASY_EFFORT, _HARD_EFFORT)
    if not search.closed:
        (proof or BranchAndBound(search)).run(give_up=give_up)


def _first_attempt(search: Search) -> BranchAndBound | None:
    """Try for a quick proof. Returns one that can go on."""
    presolved = search.presolved
    if is_mostly_linear(search):
        if search.can_solve:
            solve_whole(search, 0, _EASY_EFFORT)
        return None
    decisions = (presolved.simulation.free & (presolved.root.half[0] > 0)).sum()
    provable = presolved.encodable or np.isfinite(presolved.root.half[0, presolved.is_output]).all()
    if provable and decisions <= _SMALL_INPUTS and search.graph.work < _SMALL_WORK:
        with at_most(_FIRST_SHARE * time_left()):
            find_first(search)
            proof = BranchAndBound(search)
            _run_while_closing(search, proof)
            return proof
    return None


def _run_while_closing(search: Search, proof: BranchAndBound) -> None:
    """Double the proof's work for as long as that halves the gap, and the time would last."""
    work, gap, start = min(_FIRST_WORK, time_left() / 4), np.inf, search.clock.elapsed
    while not search.closed and time_left() > search.clock.elapsed - start:
        proof.run(pause_at=work)
        work, before, gap = 2 * work, gap, search.bound - search.incumbent.value
        if not 0 < gap < before / 2:
            return


def search_blindly(search: Search) -> None:
    """For a problem with an opaque function. Only trying every point can prove anything."""
    if search.closed:
        return
    if search.presolved.nearest is not None:
        _explain_blindly(search)
        return
    fitting = search.presolved.causal.points_within(time_left() / 2)
    if (points := Space(search.presolved).listed(int(min(_MOST_TRIED, fitting)))) is not None:
        try_all(search, points)
        return
    before = search.incumbent.value
    decompose(search, close=False)
    if search.incumbent.value == before or len(search.presolved.problem.uses) <= _MOST_COPIES:
        find_best(search)
        if search.settings.method == "exact" and not search.closed:
            Evolution(search, PATIENT).run()


def _explain_blindly(search: Search) -> None:
    guesser = Guesser(search)
    guesser.try_query()
    try:
        if not search.closed:
            guesser.guess()
        if not (search.closed or enumerate_all(search)):
            Evolution(search, BRIEF).run()
    finally:
        guesser.tidy()


METHODS: dict[str, Method] = {
    "auto": partial(_prove, give_up=True),
    "exact": partial(_prove, give_up=False),
    "local": _local,
    "sampling": sample,
}
