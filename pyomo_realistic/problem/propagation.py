"""Bounds that linear constraints imply, for batches of boxes."""

from typing import Any

import numpy as np
from scipy import sparse

from ..clock import on_time
from ..numerics import ROUNDING, Array, round_down
from ..programs.program import Constraints

#: Rounds end once no bound has moved by this share of its range.
_LEAST_GAIN = 1e-6


def one_sided(constraints: Constraints) -> tuple[Any, Array]:
    """The constraints as `matrix @ x <= limits`."""
    matrix, lower, upper = constraints
    count = np.diff(matrix.indptr)
    both = sparse.csr_array(
        (np.append(matrix.data, -matrix.data), np.tile(matrix.indices, 2), np.cumsum([0, *count, *count])),
        shape=(2 * len(lower), matrix.shape[1]),
    )
    limits = np.append(upper, -lower)
    kept = np.flatnonzero(limits < np.inf)
    return both[kept], limits[kept]


class Propagator:
    """For some constraints, and for `cost . x >= least`, whose side changes."""

    def __init__(self, constraints: Constraints, cost: Array, integer: Array) -> None:
        matrix, limits = one_sided(constraints)
        counts, priced = np.diff(matrix.indptr), np.flatnonzero(cost)
        self._variable = np.append(matrix.indices, priced)
        self._factor = np.append(matrix.data, -cost[priced])
        counts = np.append(counts, [len(priced)])
        self._limits = np.append(limits, np.inf)[counts > 0]
        self._integer = integer
        self._priced = len(priced) > 0
        counts = counts[counts > 0]
        self._owner, self._starts = np.repeat(np.arange(len(counts)), counts), np.cumsum(counts) - counts
        self._rounding = ROUNDING * np.sqrt(counts)
        self._alone = counts[self._owner] == 1
        # Entries grouped by the bound that they tighten: upper bounds first, then lower bounds negated.
        slots = self._variable + len(cost) * (self._factor < 0)
        self._order = np.argsort(slots, kind="stable")
        self._slots, self._firsts = np.unique(slots[self._order], return_index=True)
        self._opposite = (self._slots + len(cost)) % (2 * len(cost))
        self._source = self._variable + len(cost) * (self._factor > 0)

    def tighten(self, lower: Array, upper: Array, least: float = -np.inf, rounds: int = 2) -> tuple[Array, Array]:
        """New bounds. They cross where a box is empty."""
        ends, size = np.hstack([upper, -lower]), np.abs(self._factor)
        limits, integer = self._limits.copy(), np.tile(self._integer, 2)
        if self._priced:
            limits[-1] = -least
        for _ in on_time(range(rounds if len(size) else 0)):
            terms = -size * ends[:, self._source]
            endless = np.isinf(terms)
            terms[endless] = 0
            total, count, scale = (
                np.add.reduceat(part, self._starts, axis=1)
                for part in (terms, endless.view(np.int8).astype(int), np.abs(terms))
            )
            # The padding covers rounding. A constraint of one variable has none, so that it acts as a bound.
            room = np.where(
                self._alone, limits[self._owner], (limits - total + self._rounding * scale)[:, self._owner] + terms
            )
            implied = np.where(count[:, self._owner] > endless, np.inf, room / size)
            implied = np.minimum.reduceat(implied[:, self._order], self._firsts, axis=1)
            implied = np.where(integer[self._slots], round_down(implied), implied)
            before = ends[:, self._slots]
            ends[:, self._slots] = np.minimum(before, implied)
            width = np.abs(ends[:, self._slots] + ends[:, self._opposite])
            if not (implied < before - _LEAST_GAIN * np.minimum(width, np.abs(implied))).any():
                break
        return -ends[:, lower.shape[1] :], ends[:, : lower.shape[1]]
