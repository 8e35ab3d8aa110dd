"""One search from start to end, for any client."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from pyomo.common.config import ConfigDict
from pyomo.opt import TerminationCondition

from ..numerics import Array
from ..problem.presolve import Infeasible, Space
from ..problem.problem import Problem
from ..progress import Clock, OutOfTime, Progress
from ..solvers.pyomo import Solver
from .local.ascent import QUICK, THOROUGH, LocalSearch
from .local.sampling import sample
from .proof.branching import Proof
from .proof.decomposition import decompose
from .proof.leaves import leaf, solve_leaves
from .proof.nodes import root_node
from .state import Search
from .subproblems import Unbounded


@dataclass(frozen=True)
class Answer:
    """`value` and `bound` are in the problem's own sense: it maximises."""

    status: TerminationCondition
    message: str
    point: Array | None = None
    value: float = -np.inf
    bound: float = np.inf
    history: list[tuple[float, str, float, float]] = field(default_factory=list)
    interrupted: bool = False


def run(problem: Problem, config: ConfigDict, clock: Clock, method: Callable[[Search], None] | None = None) -> Answer:
    """Search with `method`, or with the one that `config` names."""
    solver = Solver(config.solver, config.solver_options or {}, config.gap, problem)
    progress = Progress(clock, problem.sense, tee=config.tee, show=config.progress)
    search, stopped = None, None
    try:
        with np.errstate(all="ignore"):
            search = Search(Space(problem), solver, config, clock, progress)
            clock.check()
            (method or _METHODS[config.method])(search)
    except Infeasible as reason:
        return Answer(TerminationCondition.infeasible, str(reason), bound=-np.inf)
    except Unbounded:
        return Answer(TerminationCondition.unbounded, "The objective is unbounded. Give its variables bounds.")
    except (OutOfTime, KeyboardInterrupt) as error:
        stopped = error
    finally:
        if search is not None:
            search.begin("done")
        progress.close()
    interrupted = isinstance(stopped, KeyboardInterrupt)
    if search is None:
        return Answer(TerminationCondition.noSolution, "Interrupted.", interrupted=True)
    incumbent = search.incumbent
    incumbent.confirm()
    status, message = _status(search, timed_out=isinstance(stopped, OutOfTime), interrupted=interrupted)
    bound = max(search.bound, incumbent.value)
    return Answer(status, message, incumbent.point, incumbent.value, bound, progress.history, interrupted)


def _status(search: Search, *, timed_out: bool, interrupted: bool) -> tuple[TerminationCondition, str]:
    found = search.incumbent.point is not None
    if search.closed and found:
        return TerminationCondition.optimal, "The answer is verified, and the gap is closed."
    if search.closed:
        return (TerminationCondition.infeasible, "It is proved that no point meets the constraints and is realistic.")
    if timed_out:
        return TerminationCondition.maxTimeLimit, "The time was up " + (
            "with the gap open." if found else "before an answer was found; one may exist."
        )
    start = "Interrupted. " if interrupted else ""
    if found:
        return TerminationCondition.feasible, start + "The answer is verified, but not proved best."
    return TerminationCondition.noSolution, start + "No answer was found; one may exist."


def _local(search: Search) -> None:
    if decompose(search) and search.incumbent.point is not None:
        return
    starts = LocalSearch(search).run(THOROUGH, walks=6)
    space = search.space
    if search.incumbent.point is not None or not search.can_solve:
        return
    # No polytope that was tried meets the constraints, so let the solver cross polytopes, ball by ball.
    search.begin("solve")
    for pieces in dict.fromkeys(map(tuple, starts.pieces)):
        node = root_node(space, search.bound)._replace(pieces=tuple(np.array([p]) for p in pieces))
        solve_leaves(search, [leaf(search, [node])], search.clock.left / 4)
        if search.incumbent.point is not None:
            return
    Proof(search).run(give_up=False, until_found=True)


def _prove(search: Search, *, give_up: bool) -> None:
    decomposed = decompose(search) and search.incumbent.point is not None
    if not decomposed:
        local = LocalSearch(search)
        small = local.starter.moving.sum() <= 32 and search.space.graph.work < 1e6 and search.space.encodable
        local.run(QUICK if small else THOROUGH, walks=1 if small else 4)
    if not search.closed:
        # A solver closes the little gap that a decomposition leaves either soon or never.
        with search.clock.at_most(10 if decomposed and give_up else np.inf):
            Proof(search).run(give_up=give_up)


_METHODS: dict[str, Callable[[Search], None]] = {
    "auto": lambda search: _prove(search, give_up=True),
    "exact": lambda search: _prove(search, give_up=False),
    "local": _local,
    "sampling": sample,
}
