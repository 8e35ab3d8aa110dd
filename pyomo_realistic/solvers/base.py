"""What every solver is asked, and what it says."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np

from ..clock import time_left
from ..errors import SolverError
from ..numerics import SOLVER_GAP, Array
from ..programs.scaling import OBJECTIVE_SIZE, ScaledProgram
from .traits import Traits

#: Seconds between looks at a running solver, and for which it is awaited after its time is up.
_POLL, _GRACE = 0.05, 0.3
#: A solver's own gaps are this share of ours.
_GAP_SHARE = 0.1
#: The range of time limits that every solver takes.
_FEWEST_SECONDS, _MOST_SECONDS = 1e-3, 1e6


class Status(Enum):
    OPTIMAL = auto()
    INFEASIBLE = auto()
    UNBOUNDED = auto()
    #: Infeasible or unbounded.
    UNDECIDED = auto()
    #: Ended without a proof.
    STOPPED = auto()
    OUT_OF_TIME = auto()
    INTERRUPTED = auto()


@dataclass(frozen=True)
class Result:
    """What a solver, or the whole search, found for an objective that is maximised.

    No solution is above `bound`. `work` is a repeatable guess at the seconds spent.
    """

    status: Status
    point: Array | None = None
    bound: float = np.inf
    work: float = 0.02
    value: float = -np.inf
    message: str = ""


class Solver(ABC):
    """To add a solver, give it `Traits` and `runs`, and name it in `choose_solver`."""

    #: Whether several subproblems may be solved at once, and whether that takes processes.
    concurrent, needs_processes = True, False

    def __init__(self, traits: Traits, gap: float, options: Mapping[str, Any]) -> None:
        gaps = {traits.relative_gap: _GAP_SHARE * gap, traits.absolute_gap: _GAP_SHARE * SOLVER_GAP * OBJECTIVE_SIZE}
        self.traits = traits
        self.options = {name: value for name, value in gaps.items() if name} | dict(traits.settings) | dict(options)

    @abstractmethod
    def runs(self, scaled: ScaledProgram) -> Iterator[Result]:
        """A result in the scaled units, and another whenever asked, with the constraints gained meanwhile."""

    def solve(self, scaled: ScaledProgram) -> Result:
        """Solve in the time left, adding cuts until none is violated. The result is in the source's units."""
        if scaled.contradictory:
            return Result(Status.INFEASIBLE, bound=-np.inf)
        if any(each.formula.degree > self.traits.degree for each in scaled.program.nonlinear):
            raise SolverError(
                f"{self.traits.title} cannot take the nonlinear constraints of a function's form. "
                "Set the function's `degree`, or pass solver='scip'."
            )
        runs = (
            self.runs(scaled) if len(scaled.program) else iter([Result(Status.OPTIMAL, np.empty(0), scaled.constant)])
        )
        while True:
            result = next(runs)
            point = None if result.point is None else scaled.point(result.point)
            bound = -np.inf if result.status is Status.INFEASIBLE else scaled.value(result.bound)
            result = replace(result, point=point, bound=bound)
            if result.status is not Status.OPTIMAL or point is None or not scaled.separate(point):
                return result
            if time_left() <= 0:
                return replace(result, status=Status.STOPPED)


def seconds_allowed() -> float:
    return min(max(time_left(), _FEWEST_SECONDS), _MOST_SECONDS)


def run_in_thread(run: Callable[[], Any], stop: Callable[[], Any]) -> tuple[bool, bool]:
    """Run a solver that releases the GIL, and return whether Ctrl-C was heard and whether the solver has ended.

    Some steps of a solver look at no clock for seconds. The thread is then left to end by itself.
    """
    done, interrupted = threading.Event(), False

    def work() -> None:
        try:
            run()
        finally:
            done.set()

    try:
        threading.Thread(target=work).start()
        while not done.wait(_POLL) and time_left() > -_POLL:
            pass
    except KeyboardInterrupt:
        interrupted = True
    for _ in range(round(_GRACE / _POLL)):
        if not done.is_set():
            stop()
            done.wait(_POLL)
    return interrupted, done.is_set()
