"""One search from start to end, for any client."""

from dataclasses import replace

import numpy as np

from ..clock import Clock, OutOfTime
from ..errors import InputError
from ..problem import diagnosis
from ..problem.diagnosis import Infeasible
from ..problem.presolve import Presolved
from ..problem.problem import Problem
from ..progress import Progress, logger
from ..solvers import Result, Status, choose_solver
from .local.resuming import offer_start, walk_from_start
from .methods import METHODS, Method, search_blindly
from .nearest import NEAREST_METHODS
from .proof.root import can_wait, offer_samples, open_search
from .state import Search, Settings

#: The least time that may go into the cause of an infeasible result, within the limit.
_CAUSE_SECONDS = 3
_STUCK = (
    "The search could go no further: the true LOF cuts off the best point of a ball, the solver cannot take this "
    "model, or the open nodes fill their memory. Try a larger gap, tighter bounds or another solver."
)
_OBSTACLE = "No proof is possible, because only the values of {} are known."
CONTRADICTION = "A verified point beats the bound, so the proof is wrong and is withdrawn. Please report this model."


def solve(problem: Problem, settings: Settings, progress: Progress) -> Result:
    """Maximise, by the clock of `progress`. `OPTIMAL`, `INFEASIBLE` and `UNBOUNDED` are proved."""
    result = _solve(problem, settings, progress)
    if result.message in (diagnosis.CROSSED_BOUNDS, diagnosis.BY_SEARCH) and problem.confinements and settings.diagnose:
        return replace(result, message=f"{result.message} {_cause(problem, settings, progress.clock)}")
    return result


def _cause(problem: Problem, settings: Settings, clock: Clock) -> str:
    """Whether the regions make the problem infeasible, from a solve without them."""
    progress = Progress(Clock(min(clock.left, max(_CAUSE_SECONDS, 2 * clock.elapsed))))
    settings, plain, caveat = replace(settings, method="exact"), problem.without_regions(), ""
    try:
        result = _solve(plain, settings, progress)
    except InputError:  # Only the regions bounded some input.
        with np.errstate(all="ignore"):
            diagnosis.bound_loosely(plain, problem.confinements)
        result = _solve(plain, settings, progress)
        caveat = f", within {diagnosis.LOOSE_SPANS} spans of the data"
    if result.point is not None:
        return diagnosis.BY_REGION
    return (
        diagnosis.BY_OWN_CONSTRAINTS.format(caveat) if result.status is Status.INFEASIBLE else diagnosis.CAUSE_UNKNOWN
    )


def _solve(problem: Problem, settings: Settings, progress: Progress) -> Result:
    degree = max(
        (each.degree or 1 for each in {id(e.function): e.function for e in problem.embeddings}.values()), default=1
    )
    solver = choose_solver(settings.solver, settings.solver_options or {}, settings.gap, problem.program, degree)
    search, ending, reason = None, Status.STOPPED, None
    with np.errstate(all="ignore"):
        try:
            with progress.clock.running():
                search = Search(Presolved(problem), solver, settings, progress)
                _run(search)
        except Infeasible as error:
            reason = str(error)
        except OutOfTime:
            ending = Status.OUT_OF_TIME
        except KeyboardInterrupt:
            ending = Status.INTERRUPTED
        if search is None:
            return unfinished(ending) if reason is None else Result(Status.INFEASIBLE, bound=-np.inf, message=reason)
        search.begin("done")
        search.incumbent.confirm()
    return _result(search, ending, reason)


def _run(search: Search) -> None:
    settings = search.settings
    if not settings.warmstart and settings.method != "sampling" and can_wait(search.presolved):
        try:
            _method(search)(search)  # Each starts with `decompose`, which opens the search unless it closes it.
        except (OutOfTime, KeyboardInterrupt):
            offer_samples(search)
            raise
        return
    start = offer_start(search, *search.presolved.problem.examples[0]) if settings.warmstart else None
    open_search(search)
    if start is not None:
        walk_from_start(search, start)
    _method(search)(search)


def _method(search: Search) -> Method:
    name, presolved = search.settings.method, search.presolved
    if presolved.opaque and name in ("auto", "exact", "local"):
        return search_blindly
    return (METHODS if presolved.nearest is None else NEAREST_METHODS)[name]


def _result(search: Search, ending: Status, infeasible: str | None) -> Result:
    point, value = search.incumbent.point, search.incumbent.value
    if point is None:
        if infeasible or search.closed:
            return Result(Status.INFEASIBLE, bound=-np.inf, message=infeasible or diagnosis.BY_SEARCH)
        return _explained(search, unfinished(ending, bound=search.bound))
    if infeasible or search.contradicted:
        logger.error(CONTRADICTION)
        return Result(Status.STOPPED, point, value=value, message=CONTRADICTION)
    if search.has_ray:
        return Result(Status.UNBOUNDED, message="The objective is unbounded. Give its variables bounds.")
    if search.closed:
        message = "The answer is verified, and the gap is closed."
        return Result(Status.OPTIMAL, point, search.bound, value=value, message=message)
    return _explained(search, unfinished(ending, point, value, search.bound))


def _explained(search: Search, result: Result) -> Result:
    """The result, with what kept the search from a proof."""
    reason = (search.advice or _STUCK) if result.status is Status.STOPPED else ""
    if search.presolved.obstacles:
        reason = _OBSTACLE.format(" and ".join(search.presolved.obstacles))
    return replace(result, message=f"{result.message} {reason}".strip())


def unfinished(
    ending: Status, point: np.ndarray | None = None, value: float = -np.inf, bound: float = np.inf
) -> Result:
    """The result of a search that ended without a proof."""
    start = {Status.OUT_OF_TIME: "The time was up. ", Status.INTERRUPTED: "Interrupted. "}.get(ending, "")
    found = "No answer was found; one may exist." if point is None else "The answer is verified, but not proved best."
    return Result(ending, point, bound, value=value, message=start + found)
