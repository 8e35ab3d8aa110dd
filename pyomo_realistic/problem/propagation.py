"""Bounds that linear rows imply, for batches of boxes."""

from typing import Any

import numpy as np
from scipy import sparse

from ..numerics import Array
from ..programs.program import Rows


def one_sided(rows: Rows) -> tuple[Any, Array]:
    """The rows as `matrix @ x <= limits`."""
    matrix, lower, upper = rows
    count = np.diff(matrix.indptr)
    both = sparse.csr_array(
        (np.append(matrix.data, -matrix.data), np.tile(matrix.indices, 2), np.cumsum([0, *count, *count])),
        shape=(2 * len(lower), matrix.shape[1]),
    )
    limits = np.append(upper, -lower)
    kept = np.flatnonzero(limits < np.inf)
    return both[kept], limits[kept]


class Propagator:
    """For the rows `matrix @ x <= limits`, and for `cost . x >= least`, whose side changes."""

    def __init__(self, matrix: Any, limits: Array, cost: Array, integer: Array) -> None:
        counts, priced = np.diff(matrix.indptr), np.flatnonzero(cost)
        self._variable, self._factor = (np.append(matrix.indices, priced), np.append(matrix.data, -cost[priced]))
        counts = np.append(counts, len(priced))
        self._limits, self._integer, self._priced = (np.append(limits, np.inf)[counts > 0], integer, len(priced) > 0)
        counts = counts[counts > 0]
        self._row, self._starts = np.repeat(np.arange(len(counts)), counts), np.cumsum(counts) - counts
        self._alone = counts[self._row] == 1
        # Entries grouped by the bound that they tighten: upper bounds first, then lower bounds negated.
        slots = self._variable + len(cost) * (self._factor < 0)
        self._order = np.argsort(slots, kind="stable")
        self._slots, self._firsts = np.unique(slots[self._order], return_index=True)
        self._source = self._variable + len(cost) * (self._factor > 0)

    def tighten(
        self, lower: Array, upper: Array, least: float = -np.inf, rounds: int = 2
    ) -> tuple[Array, Array, Array]:
        """New bounds, and a mask of the boxes that are not proved empty."""
        ends, size = np.hstack([upper, -lower]), np.abs(self._factor)
        limits, integer = self._limits.copy(), np.tile(self._integer, 2)
        if self._priced:
            limits[-1] = -least
        for _ in range(rounds if len(size) else 0):
            terms = -size * ends[:, self._source]
            endless = np.isinf(terms)
            terms[endless] = 0
            total, count, scale = (
                np.add.reduceat(part, self._starts, axis=1)
                for part in (terms, endless.view(np.int8).astype(int), np.abs(terms))
            )
            # The padding covers rounding. A row of one variable has none, so that it acts as a bound.
            room = np.where(self._alone, limits[self._row], (limits - total + 1e-14 * scale)[:, self._row] + terms)
            implied = np.where(count[:, self._row] > endless, np.inf, room / size)
            implied = np.minimum.reduceat(implied[:, self._order], self._firsts, axis=1)
            implied = np.where(integer[self._slots], np.floor(implied + 1e-7), implied)
            before = ends[:, self._slots]
            ends[:, self._slots] = np.minimum(before, implied)
            if not (implied < before - 1e-6 * np.abs(implied)).any():
                break
        upper, lower = ends[:, : lower.shape[1]], -ends[:, lower.shape[1] :]
        alive = ~crossed(lower, upper)
        return np.minimum(lower, upper), upper, alive


def crossed(lower: Array, upper: Array) -> Array:
    """For each box, whether a lower bound is above the upper one by more than rounding."""
    return (lower - upper > 1e-9 * (1 + np.minimum(np.abs(upper), 1e300))).any(axis=1)
