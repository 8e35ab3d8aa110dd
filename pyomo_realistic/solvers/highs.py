"""HiGHS through its own interface, which costs a tenth of Pyomo's on small subproblems."""

import threading
from collections.abc import Iterator, Mapping
from typing import Any

import highspy
import numpy as np

from ..errors import InputError, SolverError
from ..programs.scaling import ScaledProgram
from .base import Result, Solver, Status, run_in_thread, seconds_allowed
from .traits import TRAITS

_STATUS = {
    highspy.HighsModelStatus.kOptimal: Status.OPTIMAL,
    highspy.HighsModelStatus.kInfeasible: Status.INFEASIBLE,
    highspy.HighsModelStatus.kUnbounded: Status.UNDECIDED,
    highspy.HighsModelStatus.kUnboundedOrInfeasible: Status.UNDECIDED,
}
# Most subproblems have a cut-off and no solution, so heuristics and restarts only cost time.
_TUNING = {
    "output_flag": False,
    "mip_allow_restart": False,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_detect_symmetry": False,
    "mip_pscost_minreliable": 2,
    "mip_feasibility_tolerance": 1e-7,
}
#: A linear program with at most this many coefficients is over before a thread would have started.
_SMALL = 20_000
#: A guess at the seconds for a solve, for each simplex iteration, and for each coefficient in one.
_SOLVE_WORK, _ITERATION_WORK, _ENTRY_WORK = 0.005, 3e-5, 1e-8


class Highs(Solver):
    def __init__(self, gap: float, options: Mapping[str, Any]) -> None:
        super().__init__(TRAITS["highs"], gap, options)
        if options:
            self._configured()

    def _configured(self) -> Any:
        highs = highspy.Highs()
        for name, value in _TUNING.items():
            highs.setOptionValue(name, value)
        for name, value in self.options.items():
            if highs.setOptionValue(name, value) != highspy.HighsStatus.kOk:
                raise InputError(f"HiGHS does not take the option {name!r} with the value {value!r}.")
        return highs

    def runs(self, scaled: ScaledProgram) -> Iterator[Result]:
        """Each run starts from the last basis."""
        program, highs, seen = scaled.program, self._configured(), 0
        whole = np.flatnonzero(program.integer).astype(np.int32)
        highs.addVars(len(program), program.lower, program.upper)
        highs.changeColsCost(len(program), np.arange(len(program), dtype=np.int32), -scaled.cost)
        highs.changeObjectiveOffset(-scaled.constant)
        highs.changeColsIntegrality(len(whole), whole, np.ones(len(whole), dtype=np.uint8))
        while True:
            (matrix, lower, upper), seen = program.constraints(seen), program.n_constraints
            entries = matrix.nnz, matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data
            if highs.addRows(len(lower), lower, upper, *entries) == highspy.HighsStatus.kError:
                raise SolverError("HiGHS refused a constraint with an extreme number.")
            # HiGHS counts the time of all solves of one model against the limit.
            highs.setOptionValue("time_limit", highs.getRunTime() + seconds_allowed())
            yield self._run(highs, mixed=len(whole) > 0)

    def _run(self, highs: Any, *, mixed: bool) -> Result:
        interrupted, ended = False, True
        # HiGHS fixes its number of threads at the first solve in each thread of ours.
        if mixed or highs.getNumNz() > _SMALL or "threads" in self.options:
            stop, callback = threading.Event(), highs.cbMipInterrupt if mixed else highs.cbSimplexInterrupt
            callback.subscribe(lambda event: stop.is_set() and event.interrupt())
            interrupted, ended = run_in_thread(highs.run, stop.set)
            if not ended:
                return Result(Status.INTERRUPTED if interrupted else Status.STOPPED)
            callback.clear()
        else:
            highs.run()
        own, info = highs.getModelStatus(), highs.getInfo()
        status = _STATUS.get(own, Status.STOPPED)
        solved = info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
        bound = -info.objective_function_value if status is Status.OPTIMAL else np.inf
        if mixed and (status is Status.OPTIMAL or own == highspy.HighsModelStatus.kTimeLimit):
            bound = -info.mip_dual_bound
        work = _SOLVE_WORK + max(info.simplex_iteration_count, 0) * (_ITERATION_WORK + _ENTRY_WORK * highs.getNumNz())
        point = np.array(highs.getSolution().col_value) if solved else None
        return Result(Status.INTERRUPTED if interrupted else status, point, bound, work)
