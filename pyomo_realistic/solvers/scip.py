"""The SCIP that PySCIPOpt ships, through its own interface. Pyomo's holds the GIL and captures all output."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ..clock import on_time
from ..errors import InputError
from ..predictors.intervals import evaluate
from ..programs.program import Program, finite
from ..programs.scaling import ScaledProgram
from .base import Result, Solver, Status, run_in_thread, seconds_allowed
from .traits import TRAITS

_STATUS = {
    **dict.fromkeys(["optimal", "gaplimit"], Status.OPTIMAL),
    **dict.fromkeys(["unbounded", "inforunbd"], Status.UNDECIDED),
    "infeasible": Status.INFEASIBLE,
}


class Scip(Solver):
    def __init__(self, gap: float, options: Mapping[str, Any]) -> None:
        super().__init__(TRAITS["scip"], gap, options)
        if options:
            self._configured()

    def _configured(self) -> Any:
        import pyscipopt

        model = pyscipopt.Model()
        for name, value in {"misc/catchctrlc": False, **self.options}.items():
            try:
                model.setParam(name, value)
            except (LookupError, ValueError, TypeError) as error:
                raise InputError(f"SCIP does not take the option {name!r} with the value {value!r}.") from error
        return model

    def runs(self, scaled: ScaledProgram) -> Iterator[Result]:
        while True:
            yield self._run(scaled)

    def _run(self, scaled: ScaledProgram) -> Result:
        model, finished = self._configured(), []
        variables = _write(model, scaled.program, scaled.cost)
        model.addObjoffset(scaled.constant)
        model.setMaximize()
        model.setParam("limits/time", seconds_allowed())

        def run() -> None:
            with suppress(Exception):  # Numerical trouble, which PySCIPOpt raises as a bare `Exception`.
                model.optimizeNogil()
                finished.append(True)

        interrupted, _ = run_in_thread(run, model.interruptSolve)
        if not finished:
            return Result(Status.INTERRUPTED if interrupted else Status.STOPPED)
        status, point = _STATUS.get(model.getStatus(), Status.STOPPED), None
        if model.getNSols() and status is not Status.UNDECIDED:
            best = model.getBestSol()
            point = np.array([model.getSolVal(best, variable) for variable in variables])
        bound = model.getDualbound()
        known = abs(bound) < model.infinity() and status is not Status.UNDECIDED
        return Result(Status.INTERRUPTED if interrupted else status, point, bound if known else np.inf)


def _write(model: Any, program: Program, cost: Any) -> list[Any]:
    from pyscipopt.scip import Expr, ExprCons, Term, buildGenExprObj

    columns = zip(*(part.tolist() for part in (program.lower, program.upper, program.integer, cost)), strict=True)
    variables = [
        model.addVar(vtype="I" if integer else "C", lb=finite(lower), ub=finite(upper), obj=price)
        for lower, upper, integer, price in on_time(columns)
    ]
    terms, (matrix, lower, upper) = list(map(Term, variables)), program.constraints()
    starts, at, factors = matrix.indptr.tolist(), matrix.indices.tolist(), matrix.data.tolist()
    for start, stop, low, high in on_time(zip(starts, starts[1:], lower.tolist(), upper.tolist(), strict=False)):
        body = Expr(dict(zip(map(terms.__getitem__, at[start:stop]), factors[start:stop], strict=True)))
        model.addCons(ExprCons(body, finite(low), finite(high)))
    for formula, inputs, output in on_time(program.nonlinear):
        # PySCIPOpt would multiply out a high power of a sum.
        operands = [variables[j] if formula.degree <= 2 else buildGenExprObj(variables[j]) for j in inputs]
        value = evaluate(formula.term, operands, partial(_unary, model))
        model.addCons(value <= 0 if output is None else value - variables[output] == 0)
    for level, members, weights in program.ordered_sets:
        (model.addConsSOS1 if level == 1 else model.addConsSOS2)([variables[j] for j in members], weights.tolist())
    return variables


def _unary(model: Any, name: str, argument: Any) -> Any:
    """SCIP lacks tanh and atan."""
    import pyscipopt

    if name == "tanh":
        return 1 - 2 / (pyscipopt.exp(2 * argument) + 1)
    if name == "atan":
        angle = model.addVar(lb=-math.pi / 2, ub=math.pi / 2)
        model.addCons(argument * pyscipopt.cos(angle) - pyscipopt.sin(angle) == 0)
        return angle
    return abs(argument) if name == "abs" else getattr(pyscipopt, name)(argument)
