"""The solvers of subproblems, behind one protocol."""

from collections.abc import Mapping
from typing import Any

from ..errors import SolverError
from ..programs.program import Program
from .base import Result, Solver, Status
from .highs import Highs
from .pyomo import PyomoSolver
from .scip import Scip
from .z3 import Z3

__all__ = ["Z3", "Result", "Solver", "Status", "choose_solver"]

_DIRECT = dict.fromkeys(["highs", "appsi_highs"], Highs) | dict.fromkeys(
    ["scip", "scip_direct", "scip_persistent"], Scip
)


def choose_solver(given: Any, options: Mapping[str, Any], gap: float, program: Program, degree: float) -> Solver:
    """A solver by name or Pyomo instance, or with `None` the one that the program and its functions' `degree` need."""
    if given is None:
        given = "scip" if degree > 1 or program.ordered_sets else "highs"
    direct = _DIRECT.get(given) if isinstance(given, str) else None
    solver: Solver = direct(gap, options) if direct else PyomoSolver(given, gap, options, linear=degree <= 1)
    traits = solver.traits
    for refused, what in (
        (degree > traits.degree, "nonlinear terms, such as a product of variables or a probability"),
        (program.ordered_sets and not traits.ordered_sets, "SOS constraints"),
        ((program.integer & (program.lower < program.upper)).any() and not traits.integers, "integer variables"),
    ):
        if refused:
            raise SolverError(
                f"{traits.title} cannot take this model: it has {what}. "
                "SCIP can: pass solver='scip', or leave solver out."
            )
    return solver
