"""`SolverFactory("realistic")`."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd
import pyomo.environ as pyo
from pyomo.common.collections import Bunch
from pyomo.common.config import document_class_CONFIG
from pyomo.common.gc_manager import PauseGC
from pyomo.core.base.suffix import active_import_suffix_generator
from pyomo.core.expr.symbol_map import SymbolMap
from pyomo.core.staleflag import StaleFlagManager
from pyomo.opt import Solution, SolutionStatus, SolverResults, SolverStatus, TerminationCondition

from ..clock import Clock, OutOfTime
from ..progress import Progress, logger
from ..search import solve, unfinished
from ..solvers import Result, Status
from ..version import __version__
from .declarative import grouped
from .options import SOLVE, configured, settings_of
from .outputs import variables_of
from .translation import Translation
from .values import present_points

Values = list[tuple[Any, float | None]]

_CONDITIONS = {
    Status.OPTIMAL: TerminationCondition.optimal,
    Status.INFEASIBLE: TerminationCondition.infeasible,
    Status.UNBOUNDED: TerminationCondition.unbounded,
    Status.OUT_OF_TIME: TerminationCondition.maxTimeLimit,
}


def termination_condition(result: Result) -> TerminationCondition:
    unproved = TerminationCondition.noSolution if result.point is None else TerminationCondition.feasible
    return _CONDITIONS.get(result.status, unproved)


@pyo.SolverFactory.register("realistic", doc="The best decision that still looks like the data, with a proven gap")
@document_class_CONFIG(methods=["solve"])
class RealisticSolver:
    """Solves models that hold `PredictorBlock` and `RealisticConstraint`.

    Options given here, or set in `options`, apply to each solve.
    """

    name = "realistic"
    CONFIG = SOLVE

    def __init__(self, options: Mapping[str, Any] | None = None, **more: Any) -> None:
        self.config, self.options = configured(SOLVE, more), Bunch(**options or {})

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

    def warm_start_capable(self) -> bool:
        return True

    def version(self) -> tuple[int, ...]:
        return tuple(int(part) for part in __version__.split(".")[:3])

    def solve(self, model: Any, solver: Any = None, **options: Any) -> SolverResults:
        """Search, load the best verified answer, and return the bounds and the termination condition.

        `results.history` is a table of the incumbent and the bound over time.
        """
        given = {**self.options, **(options.pop("options", None) or {}), **options}
        config = configured(self.config, given if solver is None else given | {"solver": solver})
        clock, translation = Clock(config.time_limit), Translation(model)
        with closing(Progress(clock, translation.sense, tee=config.tee, show=config.progress)) as progress:
            try:
                with clock.running(), PauseGC():
                    problem = translation.read()
                    problem.examples = [translation.columns.start()] if config.warmstart else []
            except (OutOfTime, KeyboardInterrupt) as error:
                result = unfinished(Status.OUT_OF_TIME if isinstance(error, OutOfTime) else Status.INTERRUPTED)
            else:
                result = solve(translation.problem, settings_of(config), progress)
        results = _results(result, translation.sense, model.name, progress)
        with PauseGC():
            if config.load_solutions:
                _load(translation, result, _values(translation, result))
            elif result.point is not None:
                _attach(results, _values(translation, result))
        return results


def _values(translation: Translation, result: Result) -> Values:
    """The value of each variable that the solve decides. Without an answer, outputs have none."""
    point = result.point
    values: Values = []
    if point is None:
        for block in translation.predictors:
            values += [(y, None) for y in (*block.scores.values(), *block.outputs.values(), *block.spreads)]
    else:
        variables = translation.imported.variables
        values += zip(variables.values(), point[list(variables)].tolist(), strict=True)
        for block, (_, predictor, _, scores) in zip(translation.predictors, translation.problem.uses, strict=True):
            if predictor.link != "identity":
                values += zip(
                    variables_of(block.outputs), predictor.outputs(point[None, scores])[0].tolist(), strict=True
                )
        idle = [
            pair
            for pair in zip(translation.predictors, translation.problem.uses, strict=True)
            if pair[0].spreads and not pair[0].needs_spread
        ]
        for pairs in grouped(idle, lambda pair: id(pair[1].predictor)):
            both = pairs[0][1].predictor.with_spread.scores(point[np.array([use.columns for _, use in pairs])])
            spreads = [spread for block, _ in pairs for spread in block.spreads]
            values += zip(spreads, np.hsplit(both, 2)[1].ravel().tolist(), strict=True)
    return [(variable, value) for variable, value in values if not variable.fixed]


def _load(translation: Translation, result: Result, values: Values) -> None:
    StaleFlagManager.mark_all_as_stale()
    for variable, value in values:
        variable.set_value(value, skip_validation=True)
    StaleFlagManager.mark_all_as_stale(delayed=True)
    for block in translation.blocks:
        for name, suffix in active_import_suffix_generator(block):
            logger.warning("The suffix %s is left empty: a search gives no duals or reduced costs.", name)
            suffix.clear_all_values()
    facts = {
        "status": str(termination_condition(result)),
        "message": result.message,
        "objective": None if result.point is None else translation.sense * result.value,
        "bound": translation.sense * result.bound,
    }
    for blocks in grouped(translation.constraints, lambda block: id(block.region)):
        points = present_points([block.entries for block in blocks], blocks[0].features, lenient=True)
        for block, point, unset in zip(blocks, points, np.isnan(points[:, 0]).tolist(), strict=True):
            block.__dict__["result"] = {"point": None if unset else point, **facts}


def _results(result: Result, sense: int, name: str, progress: Progress) -> SolverResults:
    results = SolverResults()
    problem, solver = results.problem, results.solver
    problem.name, problem.sense = name, pyo.maximize if sense > 0 else pyo.minimize
    problem.lower_bound, problem.upper_bound = (sense * float(end) for end in (result.value, result.bound)[::sense])
    solver.name, solver.termination_condition = "realistic", termination_condition(result)
    solver.message = solver.termination_message = result.message
    solver.status = SolverStatus.warning if result.point is None else SolverStatus.ok
    if result.status in (Status.INTERRUPTED, Status.OUT_OF_TIME):
        solver.status = SolverStatus.aborted
    solver.wallclock_time = progress.clock.elapsed
    history = pd.DataFrame(progress.history, columns=["seconds", "step", "incumbent", "bound"])
    vars(results)["history"] = history.replace([np.inf, -np.inf], np.nan)
    return results


def _attach(results: SolverResults, values: Values) -> None:
    """Put the answer where `model.solutions.load_from` finds it."""
    solution, symbols = Solution(), SymbolMap()
    optimal = results.solver.termination_condition == TerminationCondition.optimal
    solution.status = SolutionStatus.optimal if optimal else SolutionStatus.feasible
    for variable, value in values:
        solution.variable[symbols.getSymbol(variable, lambda part: part.name)] = {"Value": value}
    results.solution.insert(solution)
    results._smap = symbols
