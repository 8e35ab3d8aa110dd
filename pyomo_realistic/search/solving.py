"""One search from start to end, for any client."""

import numpy as np

from ..clock import OutOfTime
from ..problem import diagnosis
from ..problem.diagnosis import Infeasible
from ..problem.presolve import Presolved
from ..problem.problem import Problem
from ..progress import Progress, logger
from ..solvers import Result, Status, choose_solver
from .methods import METHODS, NEAREST_METHODS
from .proof.root import bound_by_root
from .state import Search, Settings

CONTRADICTION = "A verified point beats the bound, so the proof is wrong and is withdrawn. Please report this model."


def solve(problem: Problem, settings: Settings, progress: Progress) -> Result:
    """Maximise, by the clock of `progress`. `OPTIMAL`, `INFEASIBLE` and `UNBOUNDED` are proved."""
    degree = max((e.function.degree or 1 for e in problem.embeddings), default=1)
    solver = choose_solver(settings.solver, settings.solver_options or {}, settings.gap, problem.program, degree)
    search, ending, reason = None, Status.STOPPED, None
    with np.errstate(all="ignore"):
        try:
            with progress.clock.running():
                search = Search(Presolved(problem), solver, settings, progress)
                search.incumbent.offer(search.presolved.samples)
                bound_by_root(search)
                (METHODS if search.presolved.nearest is None else NEAREST_METHODS)[settings.method](search)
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


def _result(search: Search, ending: Status, infeasible: str | None) -> Result:
    point, value = search.incumbent.point, search.incumbent.value
    if point is None:
        if infeasible or search.closed:
            return Result(Status.INFEASIBLE, bound=-np.inf, message=infeasible or diagnosis.BY_SEARCH)
        return unfinished(ending, bound=search.bound)
    if infeasible or search.contradicted:
        logger.error(CONTRADICTION)
        return Result(Status.STOPPED, point, value=value, message=CONTRADICTION)
    if search.has_ray:
        return Result(Status.UNBOUNDED, message="The objective is unbounded. Give its variables bounds.")
    if search.closed:
        message = "The answer is verified, and the gap is closed."
        return Result(Status.OPTIMAL, point, search.bound, value=value, message=message)
    return unfinished(ending, point, value, search.bound)


def unfinished(
    ending: Status, point: np.ndarray | None = None, value: float = -np.inf, bound: float = np.inf
) -> Result:
    """The result of a search that ended without a proof."""
    start = {Status.OUT_OF_TIME: "The time was up. ", Status.INTERRUPTED: "Interrupted. "}.get(ending, "")
    found = "No answer was found; one may exist." if point is None else "The answer is verified, but not proved best."
    return Result(ending, point, bound, value=value, message=start + found)
