"""z3 in the place of a solver: it finds any point of a subproblem, or proves that there is none."""

import math
from collections.abc import Iterator

import numpy as np

from ..clock import on_time
from ..errors import MissingExtraError, UnsupportedError
from ..numerics import SLACK, Array
from ..programs.program import Program
from ..programs.scaling import ScaledProgram
from .base import Result, Solver, Status, seconds_allowed
from .traits import Traits


class Z3(Solver):
    """Its `OPTIMAL` is a feasible point, with no bound. Its arithmetic is exact, so the constraints get slack."""

    concurrent = False

    def __init__(self) -> None:
        try:
            import z3
        except ImportError as error:
            raise MissingExtraError("method='mip-sat' needs z3. Install the 'smt' extra, or z3-solver.") from error
        super().__init__(Traits("z3", math.inf), 0.0, {})
        self._z3 = z3

    def runs(self, scaled: ScaledProgram) -> Iterator[Result]:
        program, z3, seen = scaled.program, self._z3, 0
        if program.nonlinear or program.ordered_sets:
            raise UnsupportedError("method='mip-sat' takes linear constraints only. Use method='auto'.")
        solver, variables = z3.SimpleSolver(), [z3.Real(f"x{j}") for j in range(len(program))]
        solver.from_string(_variables(program))
        while True:
            if seen < program.n_constraints:
                solver.from_string(_constraints(program, seen))
                seen = program.n_constraints
            solver.set(timeout=math.ceil(1000 * seconds_allowed()))
            if (outcome := solver.check()) != z3.sat:
                yield Result(Status.INFEASIBLE if outcome == z3.unsat else Status.STOPPED)
                return
            model = solver.model()
            values = [model.eval(variable, model_completion=True).as_fraction() for variable in variables]
            fractional = [j for j in np.flatnonzero(program.integer) if values[j].denominator > 1]
            # Splitting on demand is far quicker than z3's mixed integer arithmetic.
            for j in on_time(fractional):
                solver.add(z3.Or(variables[j] <= math.floor(values[j]), variables[j] >= math.ceil(values[j])))
            if not fractional:
                yield Result(Status.OPTIMAL, np.array(values, dtype=float))


def _binary(program: Program) -> Array:
    return program.integer & (program.upper - program.lower == 1)


def _variables(program: Program) -> str:
    """SMT-LIB text, which z3 parses far faster than it builds terms through Python."""
    lines, binary = [], _binary(program)
    for j, (low, high, integer) in enumerate(zip(program.lower, program.upper, program.integer, strict=True)):
        lines.append(f"(declare-const x{j} Real)")
        lines.append(f"(assert {_between(f'x{j}', low, high, 0 if integer else SLACK)})")
        if binary[j]:
            lines.append(
                f"(declare-const b{j} Bool) (assert (ite b{j} (>= x{j} {_number(high)}) (<= x{j} {_number(low)})))"
            )
    return "\n".join(lines)


def _constraints(program: Program, first: int) -> str:
    lines, binary, (matrix, lower, upper) = [], _binary(program), program.constraints(first)
    for i, (low, high) in on_time(enumerate(zip(lower, upper, strict=True))):
        variables, factors = (part[matrix.indptr[i] : matrix.indptr[i + 1]] for part in (matrix.indices, matrix.data))
        slack = SLACK * (low != high or program.integer[variables].all())
        if binary[variables].all() and not program.lower[variables].any() and (factors == 1).all() and low == high == 1:
            choices = " ".join(f"b{j}" for j in variables)
            lines.append(f"(assert (or {choices})) (assert ((_ at-most 1) {choices}))")
        # A big-M constraint becomes the case split that it stands for.
        switch = binary[variables] & (binary[variables].sum() == 1) & (low != high)
        total = " ".join(
            f"(* {_number(factor)} x{j})" for j, factor in zip(variables[~switch], factors[~switch], strict=True)
        )
        if switch.any():
            (j,), (factor,) = variables[switch], factors[switch]
            on, off = (
                _between(f"(+ 0.0 0.0 {total})", low - factor * x, high - factor * x, slack)
                for x in (program.upper[j], program.lower[j])
            )
            lines.append(f"(assert (ite b{j} {on} {off}))")
        else:
            lines.append(f"(assert {_between(f'(+ 0.0 {total})', low, high, slack)})")
    return "\n".join(lines)


def _between(term: str, low: float, high: float, slack: float) -> str:
    if low == high and not slack:
        return f"(= {term} {_number(low)})"
    sides = (">=", low - slack), ("<=", high + slack)
    return f"(and true {' '.join(f'({sign} {term} {_number(side)})' for sign, side in sides if math.isfinite(side))})"


def _number(value: float) -> str:
    digits = np.format_float_positional(abs(value), precision=13, fractional=False, trim="0")
    return f"(- {digits})" if value < 0 else digits
