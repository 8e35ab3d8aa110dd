"""One small linear program, solved again and again under other bounds. Each solve starts from the last basis."""

from typing import NamedTuple

import highspy
import numpy as np

from ..errors import SolverError
from ..numerics import SLACK, Array

# The caller scales the program, and no coefficient that HiGHS can keep is dropped.
_OPTIONS = {
    "output_flag": False,
    "presolve": "off",
    "simplex_scale_strategy": 0,
    "simplex_dual_edge_weight_strategy": 1,
    "small_matrix_value": 1e-12,
    "primal_feasibility_tolerance": SLACK,
    "dual_feasibility_tolerance": SLACK,
}


class Vertex(NamedTuple):
    value: float
    point: Array
    duals: Array


class WarmProgram:
    """Minimise `cost . x`, where `lower <= matrix @ x <= upper`. The matrix is dense, and scaled to about 1."""

    def __init__(self, cost: Array, matrix: Array, lower: Array, upper: Array) -> None:
        self._highs, count = highspy.Highs(), len(cost)
        self._each = np.arange(count, dtype=np.int32)
        for name, value in _OPTIONS.items():
            self._highs.setOptionValue(name, value)
        self._highs.addVars(count, np.zeros(count), np.zeros(count))
        self._highs.changeColsCost(count, self._each, cost)
        owners, variables = np.nonzero(matrix)
        starts = owners.searchsorted(np.arange(len(matrix))).astype(np.int32)
        entries = len(owners), starts, variables.astype(np.int32), matrix[owners, variables]
        if self._highs.addRows(len(matrix), lower, upper, *entries) == highspy.HighsStatus.kError:
            raise SolverError("HiGHS refused a constraint with an extreme number.")

    def set_floors(self, floors: Array) -> None:
        """Give the first constraints these lower sides, and no upper ones."""
        for k, floor in enumerate(floors.tolist()):
            self._highs.changeRowBounds(k, floor, np.inf)

    def solve(self, lower: Array, upper: Array) -> Vertex | None:
        """The optimum with the variables in these bounds, or None where it is proved that there is no solution."""
        highs = self._highs
        highs.changeColsBounds(len(self._each), self._each, lower, upper)
        highs.run()
        status = highs.getModelStatus()
        if status == highspy.HighsModelStatus.kInfeasible:
            return None
        if status != highspy.HighsModelStatus.kOptimal:
            raise SolverError(f"HiGHS ended a linear program with the status {status.name}.")
        solution = highs.getSolution()
        return Vertex(highs.getObjectiveValue(), np.array(solution.col_value), np.array(solution.row_dual))
