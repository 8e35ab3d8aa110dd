"""z3 in the place of a solver: it finds any point of a subproblem, or proves that there is none."""

import math
from typing import Any

import numpy as np

from ..errors import MissingExtraError, UnsupportedError
from ..search.compact import Compact, Result

#: z3's arithmetic is exact, and the rows' coefficients are rounded.
_SLACK = 1e-9


class Z3:
    direct = by_name = False

    def __init__(self) -> None:
        try:
            import z3
        except ImportError as error:
            raise MissingExtraError("method='mip-sat' needs z3. Install the 'smt' extra, or z3-solver.") from error
        self._z3 = z3

    def solve(self, compact: Compact, separators: list[Any], seconds: float) -> Result:
        program, z3 = compact.program, self._z3
        if program.nonlinear or program.ordered_sets:
            raise UnsupportedError("method='mip-sat' takes linear constraints only. Use method='auto'.")
        if compact.contradictory:
            return Result("infeasible")
        solver = z3.Solver()
        solver.set(timeout=int(1000 * min(seconds, 1e6)) + 1)
        solver.from_string(_script(compact))
        outcome = solver.check()
        if outcome != z3.sat:
            return Result("infeasible" if outcome == z3.unsat else "stopped")
        point, model = np.zeros(len(program)), solver.model()
        for declaration in model.decls():
            if declaration.name().startswith("x"):
                value = model[declaration]
                point[int(declaration.name()[1:])] = value.as_long() if z3.is_int_value(value) else value.as_fraction()
        return Result("stopped", compact.expand(point))


def _script(compact: Compact) -> str:
    """SMT-LIB text, which z3 parses far faster than it builds terms through Python."""
    program, lines = compact.program, []

    def between(term: str, low: float, high: float, slack: float) -> None:
        if low == high and not slack:
            lines.append(f"(assert (= {term} {_number(low)}))")
            return
        for sign, side in ((">=", low - slack), ("<=", high + slack)):
            if math.isfinite(side):
                lines.append(f"(assert ({sign} {term} {_number(side)}))")

    for j, (low, high, integer) in enumerate(zip(program.lower, program.upper, program.integer, strict=True)):
        binary = integer and high - low == 1
        lines.append(f"(declare-const x{j} {'Int' if integer and not binary else 'Real'})")
        between(f"x{j}", low, high, 0 if integer else _SLACK)
        if binary:
            lines.append(f"(assert (or (<= x{j} {_number(low)}) (>= x{j} {_number(high)})))")
    matrix, lower, upper = program.matrix()
    for i, (low, high) in enumerate(zip(lower, upper, strict=True)):
        variables, factors = (part[matrix.indptr[i] : matrix.indptr[i + 1]] for part in (matrix.indices, matrix.data))
        terms = " ".join(f"(* {_number(factor)} x{j})" for j, factor in zip(variables, factors, strict=True))
        between(f"(+ 0.0 {terms})", low, high, _SLACK * (low != high or program.integer[variables].all()))
    return "\n".join(lines)


def _number(value: float) -> str:
    digits = np.format_float_positional(abs(value), precision=13, fractional=False, trim="0")
    return f"(- {digits})" if value < 0 else digits
