"""Any other solver, through Pyomo's interface to it."""

import math
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.config import ConfigDict
from pyomo.common.gc_manager import PauseGC
from pyomo.common.log import LoggingIntercept
from pyomo.contrib.solver.common.base import LegacySolverWrapper, SolverBase
from pyomo.contrib.solver.common.results import TerminationCondition as NewCondition
from pyomo.contrib.solver.common.results import legacy_termination_condition_map
from pyomo.opt import TerminationCondition
from pyomo.solvers.plugins.solvers.persistent_solver import PersistentSolver
from scipy import sparse

from ..errors import InputTypeError, SolverError
from ..programs.scaling import ScaledProgram
from ..programs.to_pyomo import linear_sums, write
from .base import Result, Solver, Status, seconds_allowed
from .traits import TRAITS, Traits

_STATUS = {
    TerminationCondition.optimal: Status.OPTIMAL,
    TerminationCondition.globallyOptimal: Status.OPTIMAL,
    TerminationCondition.infeasible: Status.INFEASIBLE,
    TerminationCondition.unbounded: Status.UNDECIDED,
    TerminationCondition.infeasibleOrUnbounded: Status.UNDECIDED,
    TerminationCondition.userInterrupt: Status.INTERRUPTED,
}
#: A solver that has used this share of its time may be cut short: CBC then calls a feasible program infeasible.
_NEARLY_OUT_OF_TIME = 0.8
#: Pyomo's interfaces redirect the output of the whole process, and deadlock when two do so at once.
_one_at_a_time = threading.RLock()


class PyomoSolver(Solver):
    needs_processes = True

    def __init__(self, given: Any, gap: float, options: Mapping[str, Any], *, linear: bool) -> None:
        self._given, self._interface, self.concurrent = given, _interface(given), isinstance(given, str)
        words = (
            given if self.concurrent else f"{getattr(given, 'name', '')} {[c.__name__ for c in type(given).__mro__]}"
        )
        # Of another solver we cannot know that a nonlinear optimum is global.
        other = Traits(str(getattr(given, "name", given)), math.inf, proves=linear, reports_bound=True)
        super().__init__(next((f for key, f in TRAITS.items() if key in words.lower()), other), gap, options)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_interface": None}

    def runs(self, scaled: ScaledProgram) -> Iterator[Result]:
        while True:
            yield self._run(scaled)

    def _run(self, scaled: ScaledProgram) -> Result:
        model, program = pyo.ConcreteModel(), scaled.program
        variables = write(model, program)
        for variable, value in zip(variables, np.clip(0, program.lower, program.upper).tolist(), strict=True):
            variable.set_value(value, skip_validation=True)
        # Several interfaces fail on a model with no constraint, or mishandle a constant in the objective.
        model.one = pyo.Var(bounds=(0, 2), initialize=1)
        model.constraints.add(model.one == 1)
        costs = sparse.csr_array(-np.append(scaled.cost, scaled.constant)[None])
        model.objective = pyo.Objective(expr=next(linear_sums(costs, [*variables, model.one])) + 0 * model.one)
        status, solved, least = self._call(model)
        point = np.array([variable.value for variable in variables], dtype=float) if solved else None
        # Without integers, `gurobi_direct` reports its incumbent as the bound.
        reported = self.traits.reports_bound and program.integer.any() and isinstance(least, int | float)
        bound = -least if reported and math.isfinite(least) else np.inf
        if status is not Status.OPTIMAL:
            return Result(status, point, bound)
        if point is None:
            return Result(Status.STOPPED)
        value = scaled.cost @ point + scaled.constant
        if bound == np.inf:
            gaps = (
                float(self.options.get(name or "", 0)) for name in (self.traits.relative_gap, self.traits.absolute_gap)
            )
            branched = program.integer.any() or bool(program.nonlinear)
            bound = value + branched * max(next(gaps) * abs(value), next(gaps))
        return Result(status, point, max(value, bound))

    def _call(self, model: Any) -> tuple[Status, bool, Any]:
        name = self.traits.time_limit
        try:
            # Collecting an old Gurobi interface can close the licence that Pyomo is just closing.
            with _one_at_a_time, LoggingIntercept(module="pyomo"), PauseGC():
                interface = self._interface = self._interface or _interface(self._given)
                seconds, start = seconds_allowed(), time.perf_counter()
                seconds = seconds if name not in (None, "tmlim") else math.ceil(seconds)
                with _settings_kept(interface):
                    options = self.options | ({name: seconds} if name else {})
                    condition, solved, least = _call(interface, model, options, None if name else seconds)
        except Exception as error:
            if "error in LP solver" in str(error):  # SCIP's numerical trouble: this subproblem proves nothing.
                return Status.STOPPED, False, None
            raise SolverError(
                f"{self.traits.title} failed on a subproblem: {error}\n"
                "HiGHS (solver='highs') and SCIP (solver='scip') have no size limit."
            ) from error
        status = _STATUS.get(condition, Status.STOPPED)
        late = time.perf_counter() - start > _NEARLY_OUT_OF_TIME * seconds
        if status in (Status.INFEASIBLE, Status.UNDECIDED) and (late or not self.traits.proves):
            return Status.STOPPED, False, None
        return status, solved, least


def _interface(solver: Any) -> Any:
    name = solver
    with _one_at_a_time, LoggingIntercept(module="pyomo"):
        if isinstance(solver, str):
            solver = pyo.SolverFactory(solver)
        elif not hasattr(solver, "solve") or not hasattr(solver, "available"):
            raise InputTypeError(f"solver must be a Pyomo solver's name or instance, not {type(solver).__name__}.")
        try:
            available = bool(solver.available())
        except Exception:  # Each interface raises its own error for a missing program.
            available = False
    if not available or getattr(solver, "name", None) == "realistic":
        name = name if isinstance(name, str) else type(solver).__name__
        raise SolverError(
            f"The solver {name!r} is not available. Install it, or use 'highs' or 'scip', which come with this package."
        )
    return solver


def _call(interface: Any, model: Any, options: dict[str, Any], seconds: float | None) -> tuple[Any, bool, Any]:
    """The termination condition, whether a solution was loaded, and the reported bound."""
    if isinstance(interface, SolverBase) and not isinstance(interface, LegacySolverWrapper):
        settings = {"load_solutions": False, "raise_exception_on_nonoptimal_result": False, "time_limit": seconds}
        new = interface.solve(model, solver_options=interface.config.solver_options.value() | options, **settings)
        if new.incumbent_objective is not None:
            new.solution_loader.load_vars()
        return (
            legacy_termination_condition_map[new.termination_condition],
            new.incumbent_objective is not None,
            new.objective_bound,
        )
    if isinstance(interface, PersistentSolver):
        interface.set_instance(model)
    limit = {} if seconds is None else {"timelimit": math.ceil(seconds)}
    results = interface.solve(model, load_solutions=False, options=options, **limit)
    condition = results.solver.termination_condition
    # Gurobi takes Ctrl-C for itself, and Pyomo says so in words alone.
    message = str(results.solver.termination_message)
    if message == str(NewCondition.interrupted) or "terminated by the user" in message:
        condition = TerminationCondition.userInterrupt
    solved = len(results.solution) > 0 and _STATUS.get(condition) not in (Status.INFEASIBLE, Status.UNDECIDED)
    if solved:
        results.solver.status = pyo.SolverStatus.ok
        model.solutions.load_from(results)
    return condition, solved, results.problem.lower_bound


@contextmanager
def _settings_kept(interface: Any) -> Iterator[None]:
    """Several interfaces keep one call's options and time limit for the next."""
    config, options = getattr(interface, "config", None), getattr(interface, "options", None)
    settings = (
        {key: config[key] for key in config if not isinstance(config[key], ConfigDict)}
        if isinstance(config, ConfigDict)
        else {}
    )
    saved = dict(options.items()) if options is not None else {}
    try:
        yield
    finally:
        for key, value in settings.items():
            if interface.config[key] != value:
                interface.config[key] = value
        if options is not None:
            options = interface.options
            for key in set(options.keys()) - set(saved):
                del options[key]
            for key, value in saved.items():
                options[key] = value
