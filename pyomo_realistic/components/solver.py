"""`SolverFactory("realistic")`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyomo.environ as pyo
from pyomo.common.config import document_class_CONFIG
from pyomo.core.expr.symbol_map import SymbolMap
from pyomo.core.staleflag import StaleFlagManager
from pyomo.opt import Solution, SolutionStatus, SolverResults, SolverStatus, TerminationCondition

from ..progress import Clock
from ..search.methods import Answer, run
from ..search.options import OPTIONS, configured
from ..version import __version__
from .constraint import Outcome
from .translation import Translation


@pyo.SolverFactory.register("realistic", doc="The best decision that still looks like the data, with a proven gap")
@document_class_CONFIG(methods=["solve"])
class RealisticSolver:
    """Solves models that hold `PredictorBlock` and `RealisticConstraint`. Options given here apply to each solve."""

    name = "realistic"
    CONFIG = OPTIONS

    def __init__(self, **options: Any) -> None:
        self.config = configured(OPTIONS, options)

    def __enter__(self) -> "RealisticSolver":
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def set_options(self, options: Mapping[str, Any] | str) -> None:
        """Change the defaults. Pyomo passes `"solver=cbc"` for `SolverFactory("realistic:cbc")`."""
        pairs = dict(pair.split("=", 1) for pair in options.split()) if isinstance(options, str) else options
        self.config = configured(self.config, pairs)

    def available(self, exception_flag: bool = True) -> bool:
        return True

    def license_is_valid(self) -> bool:
        return True

    def version(self) -> tuple[int, ...]:
        return tuple(int(part) for part in __version__.split(".")[:3])

    def solve(self, model: Any, solver: Any = None, **options: Any) -> SolverResults:
        """Search, load the best verified answer, and return the bounds and the termination condition.

        `results.history` is a table of the incumbent and the bound over time.
        """
        config = configured(self.config, options if solver is None else {"solver": solver, **options})
        clock = Clock(config.time_limit)
        translation = Translation.of(model)
        answer = run(translation.problem, config, clock)
        values = _values(translation, answer)
        results = _results(answer, translation.problem.sense, model.name, clock)
        if config.load_solutions:
            _load(translation, answer, values)
        elif answer.point is not None:
            _attach(results, values)
        return results


def _values(translation: Translation, answer: Answer) -> list[tuple[Any, float | None]]:
    """The value of each variable that the solve decides. Without an answer, outputs have none."""
    point = answer.point
    values: list[tuple[Any, float | None]] = []
    if point is not None:
        values += [(variable, float(point[j])) for j, variable in translation.reader.variables.items()]
    for block, use in translation.predictors:
        if point is None:
            values += [(variable, None) for variable in (*block.scores.values(), *block.outputs.values())]
        elif use.predictor.link != "identity":
            values += zip(
                block.outputs.values(), use.predictor.outputs(point[None, use.scores])[0].tolist(), strict=True
            )
    return [(variable, value) for variable, value in values if not variable.fixed]


def _load(translation: Translation, answer: Answer, values: list[tuple[Any, float | None]]) -> None:
    StaleFlagManager.mark_all_as_stale()
    for variable, value in values:
        variable.set_value(value, skip_validation=True)
    StaleFlagManager.mark_all_as_stale(delayed=True)
    sense = translation.problem.sense
    objective = None if answer.point is None else sense * answer.value
    for block in translation.constraints:
        block.outcome = Outcome(
            block.present_point(), str(answer.status), answer.message, objective, sense * answer.bound
        )


def _results(answer: Answer, sense: int, name: str, clock: Clock) -> SolverResults:
    results = SolverResults()
    problem, solver = results.problem, results.solver
    problem.name, problem.sense = name, pyo.maximize if sense > 0 else pyo.minimize
    problem.lower_bound, problem.upper_bound = (
        (answer.value, answer.bound) if sense > 0 else (-answer.bound, -answer.value)
    )
    solver.name, solver.termination_condition = "realistic", answer.status
    solver.message = solver.termination_message = answer.message
    stopped = answer.interrupted or answer.status == TerminationCondition.maxTimeLimit
    solver.status = (
        SolverStatus.aborted if stopped else SolverStatus.warning if answer.point is None else SolverStatus.ok
    )
    solver.wallclock_time = clock.elapsed
    history = pd.DataFrame(answer.history, columns=["seconds", "step", "incumbent", "bound"])
    vars(results)["history"] = history.replace([np.inf, -np.inf], np.nan)
    return results


def _attach(results: SolverResults, values: list[tuple[Any, float | None]]) -> None:
    """Put the answer where `model.solutions.load_from` finds it."""
    solution, symbols = Solution(), SymbolMap()
    optimal = results.solver.termination_condition == TerminationCondition.optimal
    solution.status = SolutionStatus.optimal if optimal else SolutionStatus.feasible
    for variable, value in values:
        solution.variable[symbols.getSymbol(variable, lambda part: part.name)] = {"Value": value}
    results.solution.insert(solution)
    results._smap = symbols
