"""A program as solvers take it best: no fixed variables, no idle rows, and numbers of a moderate size."""

from typing import NamedTuple

import numpy as np

from ..errors import SolverError
from ..numerics import Array
from ..predictors.formula import Formula
from .program import Nonlinear, Program, SpecialOrderedSet


class Result(NamedTuple):
    """`status` is "optimal", "infeasible", "unbounded", "undecided" (one of those two), "stopped" or
    "interrupted". `bound` is on the least value of the objective. `seconds` is a repeatable guess at the work."""

    status: str
    point: Array | None = None
    bound: float = -np.inf
    seconds: float = 0.02


class Compact:
    """Minimise `cost . u + constant` over `program`, where `x = origin + scale * u` on the kept variables."""

    def __init__(self, source: Program, cost: Array, constant: float, rescaled: Array) -> None:
        """The variables `rescaled` are put in units of their range; others only where that is small."""
        self._source, self._seen = source, 0
        lower, upper = source.lower, source.upper
        plain = source.integer.copy()
        kept = lower < upper
        for ordered_set in source.ordered_sets:
            plain[ordered_set.variables] = kept[ordered_set.variables] = True
        width = np.where(plain | ~kept, 1, np.maximum(upper - lower, 1e-6 * np.abs(lower) + 1e-12))
        scale = np.where(np.isfinite(width), np.minimum(width, 1), 1)
        scale[rescaled] = np.where(np.isfinite(width), width, 1)[rescaled]
        self._scale = np.exp2(np.round(np.log2(scale)))
        self._origin = np.where(~kept | ~plain & (np.abs(lower) > 16 * (upper - lower)), lower, 0)
        self._kept, self._number = np.flatnonzero(kept), np.cumsum(kept) - 1

        self.program = program = Program()
        low, high = (((end - self._origin) / self._scale)[kept] for end in (lower, upper))
        program.variables(len(self._kept), low, high, source.integer[kept])
        self.cost, self.constant = (cost * self._scale)[kept], constant + cost @ self._origin
        #: Whether a row fails whatever the variables are.
        self.contradictory = bool((lower - upper > 1e-9 * (1 + np.abs(lower))).any())
        for level, variables, weights in source.ordered_sets:
            program.ordered_sets.append(SpecialOrderedSet(level, self._number[variables], weights))
        for row in source.nonlinear:
            self._add_nonlinear(row, kept)
        self.take_new_rows()

    def expand(self, point: Array) -> Array:
        """A solution in the source's variables."""
        full = self._origin.copy()
        full[self._kept] += self._scale[self._kept] * point[: len(self._kept)]
        return full

    def take_new_rows(self) -> None:
        """Bring over the rows that the source has gained."""
        source = self._source
        matrix, lower, upper = source.matrix(self._seen)
        self._seen, count = source.n_rows, len(lower)
        if np.abs(matrix.data).max(initial=0) >= 1e15:
            raise SolverError("A constraint has a coefficient of 1e15 or more, which solvers mishandle. Rescale it.")
        row, at, factors = np.repeat(np.arange(count), np.diff(matrix.indptr)), matrix.indices, matrix.data
        moved, size = (
            np.bincount(row, factors * self._origin[at], count),
            np.bincount(row, np.abs(factors * self._origin[at]), count),
        )
        ends = factors * source.lower[at], factors * source.upper[at]
        least, most = np.bincount(row, np.minimum(*ends), count), np.bincount(row, np.maximum(*ends), count)
        free = np.isin(at, self._kept, kind="table") if len(self._kept) else np.zeros(len(at), dtype=bool)
        idle, slack = np.bincount(row, free, count) == 0, 1e-9 * (1 + size)
        self.contradictory |= bool((idle & ((least > upper + slack) | (most < lower - slack))).any())
        needed = ~idle & ((least < lower) | (most > upper))
        entry = free & needed[row]
        row, at, factors = row[entry], at[entry], (factors * self._scale[at])[entry]
        largest = np.zeros(count)
        np.maximum.at(largest, row, np.abs(factors))
        unit = np.maximum(np.maximum(np.minimum(largest, 1), largest / 1e4), 1e-6 * size + 1e-12)
        unit = np.exp2(np.round(np.log2(unit)))
        sides = (((side - moved) / unit)[needed] for side in (lower, upper))
        self.program.entries(needed.sum(), (np.cumsum(needed) - 1)[row], self._number[at], factors / unit[row], *sides)

    def _add_nonlinear(self, row: Nonlinear, kept: Array) -> None:
        """Rewrite a formula over the new variables, with its output moved inside where that was rescaled."""
        variables = np.append(row.inputs, [] if row.output is None else [row.output]).astype(int)
        places = np.cumsum(kept[variables]) - 1

        def leaf(k: int) -> tuple:
            origin, scale = float(self._origin[variables[k]]), float(self._scale[variables[k]])
            if not kept[variables[k]]:
                return "constant", origin
            return "sum", ("constant", origin), ("product", ("constant", scale), ("input", int(places[k])))

        def rewrite(tree: tuple) -> tuple:
            if tree[0] == "input":
                return leaf(tree[1])
            return tuple(rewrite(part) if isinstance(part, tuple) else part for part in tree)

        tree, inputs = rewrite(row.formula.tree), self._number[variables[kept[variables]]]
        if row.output is not None:
            tree = "sum", tree, ("product", ("constant", -1.0), leaf(len(variables) - 1))
        zero = None if row.output is None else int(self.program.variables(1, 0, 0)[0])
        self.cost = np.append(self.cost, np.zeros(len(self.program) - len(self.cost)))
        if len(inputs) or zero is not None:
            self.program.nonlinear.append(Nonlinear(Formula(tree, len(inputs)), inputs, zero))
