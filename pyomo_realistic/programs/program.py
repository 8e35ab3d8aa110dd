"""Variables and constraints as arrays: the form in which subproblems are put together."""

import math
from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..numerics import Array
from ..predictors.formula import Formula


class Nonlinear(NamedTuple):
    """`formula(x[inputs]) == x[output]`, or `formula(x[inputs]) <= 0` when there is no output."""

    formula: Formula
    inputs: Array
    output: int | None


class SpecialOrderedSet(NamedTuple):
    level: int
    variables: Array
    weights: Array


class Constraints(NamedTuple):
    """`lower <= matrix @ x <= upper`."""

    matrix: Any
    lower: Array
    upper: Array

    @property
    def owners(self) -> Array:
        """For each entry of the matrix, its constraint."""
        return np.repeat(np.arange(len(self.lower)), np.diff(self.matrix.indptr))


def finite(bound: float) -> float | None:
    """A bound as Pyomo and SCIP take it."""
    return bound if math.isfinite(bound) else None


def _with_room(values: Array, size: int) -> Array:
    if isinstance(values.base, np.ndarray) and values.base.dtype == values.dtype and values.base.size >= size:
        return values.base
    store = np.empty(2 * size, values.dtype)
    store[: len(values)] = values
    return store


class Program:
    """A growing set of variables, numbered from 0, and of constraints on them."""

    def __init__(self) -> None:
        self.lower, self.upper, self.integer = np.empty(0), np.empty(0), np.empty(0, dtype=bool)
        self.n_constraints = 0
        self._blocks: list[tuple[Array, ...]] = []
        self.nonlinear: list[Nonlinear] = []
        self.ordered_sets: list[SpecialOrderedSet] = []
        #: Each takes a solution, adds constraints that cut it off if it must go, and says whether it added any.
        self.separators: list[Callable[[Array], bool]] = []

    def __len__(self) -> int:
        return len(self.lower)

    def copy(self) -> "Program":
        twin = copy(self)
        twin.__dict__ = {name: copy(value) for name, value in vars(self).items()}
        return twin

    def variables(self, count: int, lower: Any = -np.inf, upper: Any = np.inf, integer: Any = False) -> Array:
        """Add variables and return their numbers."""
        first, size = len(self), len(self) + count
        arrays = self.lower, self.upper, self.integer
        # Each array is a view of one with room to spare, so that adding stays cheap however many there are.
        stores = [_with_room(each, size) for each in arrays]
        for store, value in zip(stores, (lower, upper, integer), strict=True):
            store[first:size] = value
        self.lower, self.upper, self.integer = (store[:size] for store in stores)
        return np.arange(first, first + count)

    def narrow(self, variables: Array, lower: Any, upper: Any) -> None:
        self.lower[variables] = np.maximum(self.lower[variables], lower)
        self.upper[variables] = np.minimum(self.upper[variables], upper)

    def entries(
        self, count: int, owners: Any, variables: Any, values: Any, lower: Any = -np.inf, upper: Any = np.inf
    ) -> Array:
        """Add `count` constraints from their entries, with `owners` counting from 0, and return their numbers."""
        first = self.n_constraints
        sides = np.full(count, lower, dtype=float), np.full(count, upper, dtype=float)
        self._blocks.append((np.asarray(owners, dtype=int) + first, np.asarray(variables, dtype=int), values, *sides))
        self.n_constraints += count
        return np.arange(first, self.n_constraints)

    def constrain(self, *terms: tuple[Any, Any], lower: Any = -np.inf, upper: Any = np.inf) -> Array:
        """Add constraints `lower <= sum of terms <= upper`.

        A term is `(coefficients, variables)`. Coefficients of two dimensions are a matrix that multiplies the
        variables; otherwise constraint i gets coefficient i times variable i, and single ones are repeated.
        """
        count = max(c.shape[0] if np.ndim(c) == 2 else max(np.size(c), np.size(v)) for c, v in terms)
        if any(np.ndim(c) < 2 and not np.size(v) for c, v in terms):
            count = 0
        parts = []
        for coefficients, numbers in terms:
            if np.ndim(coefficients) < 2:
                owner = np.arange(count)
                number = np.full(count, numbers)
                value = np.full(count, coefficients, float)
            elif sparse.issparse(coefficients):
                matrix = coefficients.tocoo()
                owner, number, value = matrix.row, numbers[matrix.col], matrix.data
            else:
                owner, column = np.nonzero(coefficients)
                number, value = numbers[column], coefficients[owner, column]
            parts.append((owner, number, value))
        owners, variables, values = map(np.concatenate, zip(*parts, strict=True))
        return self.entries(count, owners, variables, values, lower, upper)

    def equal(self, *terms: tuple[Any, Any], to: Any = 0.0) -> Array:
        return self.constrain(*terms, lower=to, upper=to)

    def constraints(self, first: int = 0) -> Constraints:
        """The linear constraints from number `first` on."""
        empty = (np.empty(0, dtype=int),) * 2 + (np.empty(0),) * 3
        owners, variables, values, lower, upper = map(np.concatenate, zip(empty, *self._blocks, strict=True))
        matrix = sparse.csr_array((values, (owners, variables)), shape=(self.n_constraints, len(self)))
        matrix.eliminate_zeros()
        return Constraints(matrix[first:], lower[first:], upper[first:]) if first else Constraints(matrix, lower, upper)
