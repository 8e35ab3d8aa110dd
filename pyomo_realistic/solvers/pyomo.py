"""The user's solver. This is the only module that talks to Pyomo's solver interfaces."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.config import ConfigDict
from pyomo.common.log import LoggingIntercept
from pyomo.contrib.solver.common.base import LegacySolverWrapper, SolverBase
from pyomo.contrib.solver.common.results import TerminationCondition as NewCondition
from pyomo.contrib.solver.common.results import legacy_termination_condition_map
from pyomo.opt import TerminationCondition
from pyomo.solvers.plugins.solvers.persistent_solver import PersistentSolver
from scipy import sparse

from ..errors import InputTypeError, SolverError
from ..predictors.formula import Formula
from ..problem.problem import Problem
from ..programs.scaling import Compact, Result
from ..programs.to_pyomo import linear_sums, write
from ..search.incumbent import ABSOLUTE_GAP
from .families import FAMILIES, Family
from .highs import HighsSession, configured

_STATUS = {
    TerminationCondition.optimal: "optimal",
    TerminationCondition.globallyOptimal: "optimal",
    TerminationCondition.infeasible: "infeasible",
    TerminationCondition.unbounded: "undecided",
    TerminationCondition.infeasibleOrUnbounded: "undecided",
    TerminationCondition.userInterrupt: "interrupted",
}


class Solver:
    """A solver by name or instance, or with `None` the one that the problem needs."""

    def __init__(self, solver: Any, options: Mapping[str, Any], gap: float, problem: Problem) -> None:
        formulas = [e.function for e in problem.embeddings if isinstance(e.function, Formula)]
        degree, program = max((formula.degree for formula in formulas), default=1), problem.program
        if solver is None:
            solver = "scip" if degree > 1 or program.ordered_sets else "highs"
        self.direct = solver in ("highs", "appsi_highs")
        self.by_name = isinstance(solver, str)
        self._given = solver
        self._interface = None if self.direct else _interface(solver)
        words = (
            solver if self.by_name else f"{getattr(solver, 'name', '')} {[c.__name__ for c in type(solver).__mro__]}"
        )
        # Of another solver we cannot know that a nonlinear optimum is global.
        other = Family(str(getattr(solver, "name", solver)), math.inf, proves=degree <= 1)
        self.family = family = next((f for key, f in FAMILIES.items() if key in words.lower()), other)
        for refused, what in (
            (degree > family.degree, "nonlinear terms, such as a product of variables or a probability"),
            (program.ordered_sets and not family.ordered_sets, "SOS constraints"),
            ((program.integer & (program.lower < program.upper)).any() and not family.integers, "integer variables"),
        ):
            if refused:
                raise SolverError(
                    f"{family.title} cannot take this model: it has {what}. "
                    "SCIP can: pass solver='scip', or leave solver out."
                )
        gaps = zip(family.options[1:], (gap / 10, ABSOLUTE_GAP / 10), strict=True)
        self._options = {name: value for name, value in gaps if name} | dict(family.settings) | dict(options)
        if family is FAMILIES["highs"]:
            configured(self._options)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_interface": None}

    def solve(self, compact: Compact, separators: list[Any], seconds: float) -> Result:
        """Solve, adding cuts until none is violated. The point is in the variables of the compact's source."""
        deadline = time.perf_counter() + seconds
        if compact.contradictory:
            return Result("infeasible")
        if not len(compact.program):
            return Result("optimal", compact.expand(np.empty(0)), compact.constant)
        session = HighsSession(compact, self._options) if self.direct else None
        while True:
            seconds = max(deadline - time.perf_counter(), 1e-3)
            result = session.solve(seconds) if session else self._through_pyomo(compact, seconds)
            result = result._replace(point=None if result.point is None else compact.expand(result.point))
            if result.status != "optimal" or not sum(separate(result.point) for separate in separators):
                return result
            if time.perf_counter() > deadline:
                return result._replace(status="stopped")
            compact.take_new_rows()

    def _through_pyomo(self, compact: Compact, seconds: float) -> Result:
        model, program, family = pyo.ConcreteModel(), compact.program, self.family
        variables = write(model, program)
        start = np.clip(0, program.lower, program.upper)
        for variable, value in zip(variables, start.tolist(), strict=True):
            variable.set_value(value, skip_validation=True)
        # Several interfaces fail on a model with no row, or mishandle a constant in the objective.
        model.one = pyo.Var(bounds=(0, 2), initialize=1)
        model.rows.add(model.one == 1)
        costs = sparse.csr_array(np.append(compact.cost, compact.constant)[None])
        model.objective = pyo.Objective(expr=next(linear_sums(costs, [*variables, model.one])) + 0 * model.one)
        interface = self._interface = self._interface or _interface(self._given)
        limit = family.options[0]
        seconds = min(seconds, 1e6)
        timing = {limit: math.ceil(seconds) if limit == "tmlim" else seconds} if limit else {}
        try:
            with LoggingIntercept(module="pyomo"), _settings_kept(interface):
                condition, solved, bound = _call(interface, model, self._options | timing, None if limit else seconds)
        except Exception as error:
            if "error in LP solver" in str(error):  # SCIP's numerical trouble: this subproblem proves nothing.
                return Result("stopped")
            raise SolverError(
                f"{family.title} failed on a subproblem: {error}\n"
                "HiGHS (solver='highs') and SCIP (solver='scip') have no size limit."
            ) from error
        status = _STATUS.get(condition, "stopped")
        point = np.array([variable.value for variable in variables], dtype=float) if solved else None
        bound = bound if isinstance(bound, int | float) and math.isfinite(bound) else None
        if status == "optimal" and point is not None:
            value = compact.cost @ point + compact.constant
            return Result(
                status,
                point,
                value if bound is None or (not program.integer.any() and not program.nonlinear) else min(value, bound),
            )
        status = "stopped" if status == "optimal" else status
        return Result(
            status,
            point,
            bound
            if bound is not None and family.reports_bound and (program.integer.any() or program.nonlinear)
            else -np.inf,
        )


def _interface(solver: Any) -> Any:
    name = solver
    with LoggingIntercept(module="pyomo"):
        if isinstance(solver, str):
            solver = pyo.SolverFactory("scip_direct" if solver == "scip" else solver)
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
    if str(NewCondition.interrupted) == results.solver.termination_message:
        condition = TerminationCondition.userInterrupt
    solved = len(results.solution) > 0 and _STATUS.get(condition) not in ("infeasible", "undecided")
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
