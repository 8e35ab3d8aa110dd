"""HiGHS through its own interface, which costs a tenth of Pyomo's on small subproblems."""

import threading
import time
from collections.abc import Mapping
from typing import Any

import highspy
import numpy as np

from ..errors import InputError, SolverError
from ..programs.scaling import Compact, Result

#: Seconds for which HiGHS is awaited after its time is up.
_GRACE = 0.5
_STATUS = {
    highspy.HighsModelStatus.kOptimal: "optimal",
    highspy.HighsModelStatus.kInfeasible: "infeasible",
    highspy.HighsModelStatus.kUnbounded: "unbounded",
    highspy.HighsModelStatus.kUnboundedOrInfeasible: "undecided",
}
# Most subproblems have a cut-off and no solution, so heuristics and restarts only cost time.
_TUNING = {
    "mip_allow_restart": False,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_detect_symmetry": False,
    "mip_pscost_minreliable": 2,
    "mip_feasibility_tolerance": 1e-7,
}


def configured(options: Mapping[str, Any]) -> Any:
    highs = highspy.Highs()
    for name, value in {"output_flag": False, **_TUNING}.items():
        highs.setOptionValue(name, value)
    for name, value in options.items():
        if highs.setOptionValue(name, value) != highspy.HighsStatus.kOk:
            raise InputError(f"HiGHS does not take the option {name!r} with the value {value!r}.")
    return highs


class HighsSession:
    """One program. Solving again adds its new rows and starts from the last basis."""

    def __init__(self, compact: Compact, options: Mapping[str, Any]) -> None:
        self._compact, self._highs, self._seen = compact, configured(options), 0
        program, highs = compact.program, self._highs
        self._whole = np.flatnonzero(program.integer).astype(np.int32)
        highs.addVars(len(program), program.lower, program.upper)
        highs.changeColsCost(len(program), np.arange(len(program), dtype=np.int32), compact.cost)
        highs.changeObjectiveOffset(compact.constant)
        highs.changeColsIntegrality(len(self._whole), self._whole, np.ones(len(self._whole), dtype=np.uint8))

    def solve(self, seconds: float) -> Result:
        highs, program = self._highs, self._compact.program
        matrix, lower, upper = program.matrix(self._seen)
        self._seen = program.n_rows
        starts, indices = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32)
        if (
            highs.addRows(len(lower), lower, upper, matrix.nnz, starts, indices, matrix.data)
            == highspy.HighsStatus.kError
        ):
            raise SolverError("HiGHS refused a row with an extreme number. Rescale the model.")
        # HiGHS counts the time of all solves of one model against the limit.
        highs.setOptionValue("time_limit", highs.getRunTime() + seconds)
        interrupted = False
        if len(self._whole) or highs.getNumNz() > 20_000:
            interrupted, finished = self._run(seconds)
            if not finished:
                return Result("interrupted" if interrupted else "stopped")
        else:
            highs.run()
        status, info = _STATUS.get(highs.getModelStatus(), "stopped"), highs.getInfo()
        point = np.array(highs.getSolution().col_value) if info.primal_solution_status == 2 else None
        bound = info.objective_function_value if status == "optimal" else -np.inf
        if len(self._whole) and (status == "optimal" or highs.getModelStatus() == highspy.HighsModelStatus.kTimeLimit):
            bound = info.mip_dual_bound
        work = 0.005 + max(info.simplex_iteration_count, 0) * (3e-5 + 1e-8 * highs.getNumNz())
        return Result("interrupted" if interrupted else status, point, bound, work)

    def _run(self, seconds: float) -> tuple[bool, bool]:
        """Solve in a thread, and return whether Ctrl-C was heard and whether HiGHS has stopped.

        Some of its steps look at no clock for seconds. The thread is then left to end by itself.
        """
        highs, stop, done = self._highs, threading.Event(), threading.Event()

        def poll(event: Any) -> None:
            if stop.is_set():
                event.interrupt()

        def run() -> None:
            try:
                highs.run()
            finally:
                done.set()

        callback = highs.cbMipInterrupt if len(self._whole) else highs.cbSimplexInterrupt
        callback.subscribe(poll)
        threading.Thread(target=run).start()
        deadline, interrupted = time.perf_counter() + seconds, False
        try:
            while not done.wait(0.1) and time.perf_counter() < deadline:
                pass
        except KeyboardInterrupt:
            interrupted = True
        if interrupted or not done.wait(_GRACE / 2):
            stop.set()
        if done.wait(_GRACE / 2):
            callback.unsubscribe(poll)
        return interrupted, done.is_set()
