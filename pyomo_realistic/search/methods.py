"""Each method, as an order of steps."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..clock import Clock, OutOfTime, at_most, check_time, time_left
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
#: That proof's pace is judged from these guessed seconds on.
_FIRST_WORK = 0.5
#: The shares of the time for that proof, and for the local search. The rest is room for a step that overruns.
_FIRST_SHARE, _LOCAL_SHARE = 0.12, 0.85
#: The share of the time left that the solver may take in one ball.
_BALL_SHARE = 0.25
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
    _solve_if_easy(search)
    try:
        _improve(search, _local_seconds(search))
    except OutOfTime:
        if search.incumbent.point is not None:
            raise
    if search.incumbent.point is None and search.can_solve and not search.closed:
        check_time()
        BranchAndBound(search).run(until_found=True)


def _prove(search: Search, *, give_up: bool) -> None:
    """Unless a proof comes first, this runs the very search of `_local` for as long, so its answer is no worse."""
    decomposed, proof = decompose(search), None
    if search.closed:
        return
    if decomposed and give_up:
        give_up_proof(search)
        if len(search.presolved.problem.uses) <= _MOST_COPIES:
            with at_most(_AFTER_DECOMPOSITION):
                BranchAndBound(search).run(give_up=True)
        return
    if not decomposed:
        _solve_if_easy(search)
        untouched, seconds = search.fork(), _local_seconds(search)
        if not search.closed and _is_small(search):
            proof = _first_attempt(search)
        with at_most(time_left()):
            if not search.closed:
                _improve(untouched, seconds)
    if not search.closed and search.can_solve and is_mostly_linear(search):
        solve_whole(search, _EASY_EFFORT, _HARD_EFFORT)
    if not search.closed:
        (proof or BranchAndBound(search)).run(give_up=give_up)


def _solve_if_easy(search: Search) -> None:
    """Beside a large model, a small block's whole program takes little longer than one of its polytopes."""
    if not search.closed and search.can_solve and is_mostly_linear(search):
        solve_whole(search, 0, _EASY_EFFORT)


def _is_small(search: Search) -> bool:
    """Whether a quick proof is likely."""
    presolved = search.presolved
    decisions = (presolved.simulation.free & (presolved.root.half[0] > 0)).sum()
    provable = presolved.encodable or np.isfinite(presolved.root.half[0, presolved.is_output]).all()
    return provable and decisions <= _SMALL_INPUTS and search.graph.work < _SMALL_WORK and not is_mostly_linear(search)


def _local_seconds(search: Search) -> float:
    """The same under each method, whether or not a first attempt at a proof takes the rest."""
    return time_left() * (_LOCAL_SHARE if _is_small(search) else 1)


def _improve(search: Search, seconds: float) -> None:
    """The local search. It paces itself by a clock of its own, so that what went before does not change its steps."""
    if search.closed:
        return
    with Clock(min(seconds, time_left())).running():
        starts = find_best(search)
        if search.incumbent.point is not None or not search.can_solve or starts is None:
            return
        # No polytope that was tried meets the constraints, so let the solver cross polytopes, ball by ball.
        search.begin("solve")
        for pieces in dict.fromkeys(map(tuple, starts.pieces)) if search.presolved.unions else ():
            node = root_node(search)._replace(pieces=tuple(np.array([p]) for p in pieces))
            solve_groups(search, [group_of(search, [node])], _BALL_SHARE * time_left())
            if search.incumbent.point is not None:
                return


def _first_attempt(search: Search) -> BranchAndBound:
    """Try for a quick proof. Returns one that can go on."""
    proof = BranchAndBound(search)
    with at_most(_FIRST_SHARE * time_left()):
        find_first(search)
        _run_while_closing(search, proof)
    return proof


def _run_while_closing(search: Search, proof: BranchAndBound) -> None:
    """Double the proof's work for as long as that halves the gap."""
    work, gap = _FIRST_WORK, np.inf
    while not search.closed:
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
