"""The linear program that mixes the buckets' choices. It gains columns, and each solve starts from the last."""

from typing import Any, NamedTuple

import highspy
import numpy as np
from scipy import sparse

from ...numerics import Array
from ...solvers.base import seconds_allowed

#: The price of breaking a shared constraint, in spreads of the objective for each of its own.
_PENALTY = 1e6


class Pricing(NamedTuple):
    """`prices` are those of the shared constraints. A new column pays if it is worth more than its bucket's `floor`."""

    value: float
    loose: Array
    shortfalls: Array
    weights: Array
    prices: Array
    floors: Array


class Master:
    """Each variable has an entry for the objective and one for each shared constraint, all of about unit size.

    The objective is maximised, each constraint's sum is at least minus its `room`, and each bucket's weights sum to 1.
    """

    def __init__(self, loose: Any, lower: Array, upper: Array, room: Array, buckets: int) -> None:
        """`loose` has a row of entries for each variable that is in no part."""
        self._shared, self._loose = len(room), len(lower)
        self._highs = highs = highspy.Highs()
        highs.setOptionValue("output_flag", False)
        highs.setOptionValue("presolve", "off")
        highs.changeObjectiveSense(highspy.ObjSense.kMaximize)
        sides = np.append(-room, np.ones(buckets)), np.append(np.full(len(room), np.inf), np.ones(buckets))
        highs.addRows(len(sides[0]), *sides, 0, np.zeros(len(sides[0]), dtype=np.int32), [], [])
        own, each = sparse.coo_array(loose), np.arange(len(room))
        self._refused = False
        self._add(own.row, own.col, own.data, lower, upper)
        shortfalls = np.tile(each, 2), np.append(0 * each, 1 + each), np.repeat([-_PENALTY, 1], len(room))
        self._add(*shortfalls, np.zeros(len(room)), np.full(len(room), np.inf))

    def add_columns(self, buckets: Array, totals: Any) -> None:
        """`totals` has a row of entries for each."""
        own, each = sparse.coo_array(totals), np.arange(len(buckets))
        rows, values = np.append(own.col, 1 + self._shared + buckets), np.append(own.data, np.ones(len(buckets)))
        self._add(np.append(own.row, each), rows, values, np.zeros(len(buckets)), np.full(len(buckets), np.inf))

    def _add(self, variables: Array, rows: Array, values: Array, lower: Array, upper: Array) -> None:
        """Row 0 is the objective."""
        costs = np.bincount(variables[rows == 0], values[rows == 0], len(lower))
        kept = np.flatnonzero(rows)[np.argsort(variables[rows > 0], kind="stable")]
        starts = variables[kept].searchsorted(np.arange(len(lower))).astype(np.int32)
        entries = len(kept), starts, (rows[kept] - 1).astype(np.int32), values[kept]
        self._refused |= self._highs.addCols(len(lower), costs, lower, upper, *entries) == highspy.HighsStatus.kError

    def solve(self) -> Pricing | None:
        """None if the solver fails."""
        highs = self._highs
        # HiGHS counts the time of all solves of one model against the limit.
        highs.setOptionValue("time_limit", highs.getRunTime() + seconds_allowed())
        highs.run()
        if self._refused or highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return None
        solution = highs.getSolution()
        loose, shortfalls, weights = np.split(solution.col_value, [self._loose, self._loose + self._shared])
        duals, floors = np.split(solution.row_dual, [self._shared])
        return Pricing(highs.getObjectiveValue(), loose, shortfalls, weights, np.maximum(-duals, 0), floors)
