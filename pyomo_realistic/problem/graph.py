"""A problem as a computation: free variables, steps that define the others, and the rows left to meet.

Batched ascent and batched bounds both run on this view. Solvers get the rows as they were written.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from ..errors import InputError
from ..geometry.neighbourhoods import as_index
from ..numerics import Array
from ..predictors.affine import Affine
from ..predictors.formula import Formula
from ..predictors.function import Function
from ..programs.program import Rows
from .problem import Problem
from .propagation import one_sided

#: Equations stop defining variables at this depth, so that long chains do not become long loops.
_DEEPEST = 24


class Step:
    """Copies of one function. `inputs` and `outputs` have a row of variables for each copy."""

    def __init__(self, function: Function, inputs: Array, outputs: Array) -> None:
        self.function, self.inputs, self.outputs = function, inputs, outputs
        self._in, self._out = as_index(inputs.ravel()), outputs.ravel()
        self._shared = len(np.unique(inputs)) < inputs.size
        self.has_cells = not isinstance(function, Affine | Formula)

    def read_inputs(self, points: Array) -> Array:
        return points[:, self._in].reshape(len(points) * len(self.inputs), -1)

    def read_outputs(self, points: Array) -> Array:
        return points[:, self._out].reshape(len(points) * len(self.inputs), -1)

    def write_inputs(self, points: Array, values: Array) -> None:
        points[:, self._in] = values.reshape(len(points), -1)

    def write_outputs(self, points: Array, values: Array) -> None:
        points[:, self._out] = values.reshape(len(points), -1)

    def add_to_inputs(self, points: Array, values: Array) -> None:
        if self._shared:
            np.add.at(points.T, self.inputs.ravel(), values.reshape(len(points), -1).T)
        else:
            points[:, self._in] += values.reshape(len(points), -1)

    def substitute(self, weights: Array, slopes: Array) -> None:
        """Replace the weights on the outputs by the slopes on the inputs that they amount to."""
        self.add_to_inputs(weights, slopes)
        weights[:, self._out] = 0


class Graph:
    """Maximise `cost . x + constant` over the `free` variables, subject to `matrix @ x <= limits`."""

    def __init__(self, problem: Problem, rows: Rows, lower: Array, upper: Array, preferred: Array) -> None:
        self.cost, self.constant = problem.cost(), problem.constant
        order = _Ordering(problem, rows, lower == upper, preferred, self.cost != 0)
        self.steps = order.steps()
        self.free = np.ones(len(lower), dtype=bool)
        for step in self.steps:
            self.free[step.outputs] = False
        self.work = sum(step.function.cost * len(step.inputs) for step in self.steps)
        self.stepwise = any(step.function.stepwise for step in self.steps)

        # A defined variable's own bounds are rows now.
        program, left = problem.program, np.flatnonzero(~order.used)
        bounded = np.flatnonzero(~self.free & (np.isfinite(program.lower) | np.isfinite(program.upper)))
        ends = (
            np.append(rows.lower[left], program.lower[bounded]),
            np.append(rows.upper[left], program.upper[bounded]),
        )
        kept = rows.matrix[left]
        parts = np.append(kept.data, np.ones(len(bounded))), np.append(kept.indices, bounded)
        starts = np.append(kept.indptr, kept.nnz + 1 + np.arange(len(bounded)))
        matrix, limits = one_sided(Rows(sparse.csr_array((*parts, starts), shape=(len(starts) - 1, len(lower))), *ends))
        owner, at = np.repeat(np.arange(len(limits)), np.diff(matrix.indptr)), matrix.indices
        largest = np.where(self.free[at], matrix.data * np.where(matrix.data > 0, upper[at], lower[at]), np.inf)
        binding = np.flatnonzero(~(np.bincount(owner, largest, len(limits)) <= limits))
        matrix, self.limits = matrix[binding], limits[binding]
        self.matrix: Any = matrix.toarray() if matrix.shape[0] * matrix.shape[1] <= 50_000 else matrix

    def evaluate(self, points: Array) -> Array:
        """Fill in the defined variables, in place, and return the objective."""
        for step in self.steps:
            step.write_outputs(points, step.function.predict(step.read_inputs(points)))
        return self.objective(points)

    def linearise(self, points: Array) -> tuple[Array, Callable[[Array], Array]]:
        """As `evaluate`, with a map from weights on all variables to the gradient in the free ones."""
        pullbacks = []
        for step in self.steps:
            values, pullback = step.function.linearise(step.read_inputs(points))
            step.write_outputs(points, values)
            pullbacks.append(pullback)

        def gradient(weights: Array) -> Array:
            for step, pullback in zip(reversed(self.steps), reversed(pullbacks), strict=True):
                step.substitute(weights, pullback(step.read_outputs(weights)))
            return weights

        return self.objective(points), gradient

    def objective(self, points: Array) -> Array:
        return points @ self.cost.astype(points.dtype) + self.constant

    def excess(self, points: Array) -> Array:
        """By how much each point exceeds each row."""
        return points @ self.matrix.T - self.limits

    def lagrangian(self, multipliers: Array, kind: Any = float) -> Array:
        """The weights on the variables in `objective - multipliers . excess`."""
        if not len(self.limits):
            return np.tile(self.cost.astype(kind), (len(multipliers), 1))
        return np.asarray(self.cost - multipliers @ self.matrix, dtype=kind, order="C")


class _Ordering:
    """Free as few variables as will do: a function defines its outputs, and an equation its last unknown."""

    def __init__(self, problem: Problem, rows: Rows, fixed: Array, preferred: Array, priced: Array) -> None:
        self._problem, self._rows = problem, rows
        self._is_output = np.zeros(len(fixed), dtype=bool)
        for embedding in problem.embeddings:
            self._is_output[embedding.outputs] = True
        self.used = np.zeros(len(rows.lower), dtype=bool)
        self._embedded: dict[tuple[int, int], list[Any]] = defaultdict(list)
        self._defined: dict[int, list[tuple[int, int]]] = defaultdict(list)

        # A task is an embedding, or after those an equation. It is due when `missing` falls to zero.
        self._level = np.where(fixed & ~self._is_output, 0, -1)
        self._level[preferred[~self._is_output[preferred]]] = 0
        self._equations = np.flatnonzero(rows.lower == rows.upper).tolist()
        members = [e.inputs for e in problem.embeddings] + [self._row(i)[0] for i in self._equations]
        self._tasks: dict[int, list[int]] = defaultdict(list)
        self._missing = []
        for task, variables in enumerate(members):
            unknown = variables[self._level[variables] < 0].tolist()
            self._missing.append(len(unknown) - (task >= len(problem.embeddings)))
            for variable in unknown:
                self._tasks[variable].append(task)
        self._run([task for task, missing in enumerate(self._missing) if missing == 0])
        inputs = [j for e in problem.embeddings for i in e.inputs.tolist() for j in problem.parents.get(i, [i])]
        for variable in [*inputs, *np.argsort(priced, kind="stable").tolist()]:
            if self._level[variable] < 0 and not self._is_output[variable]:
                self._run(self._settle([variable], 0))
        if (self._level < 0).any():
            raise InputError("A predictor's inputs hold its own outputs. Tie them through a variable of their own.")

    def _row(self, i: int) -> tuple[Array, Array]:
        span = slice(*self._rows.matrix.indptr[i : i + 2])
        return self._rows.matrix.indices[span], self._rows.matrix.data[span]

    def _settle(self, variables: list[int], level: int) -> list[int]:
        self._level[variables] = level
        due = []
        for task in (task for variable in variables for task in self._tasks[variable]):
            self._missing[task] -= 1
            if self._missing[task] == 0:
                due.append(task)
        return due

    def _run(self, due: list[int]) -> None:
        embeddings = self._problem.embeddings
        while due:
            task = due.pop()
            if task < len(embeddings):
                embedding = embeddings[task]
                level = self._level[embedding.inputs].max() + 1
                self._embedded[level, id(embedding.function)].append(embedding)
                due += self._settle(embedding.outputs.tolist(), level)
                continue
            row = self._equations[task - len(embeddings)]
            variables, factors = self._row(row)
            k, level = self._level[variables].argmin(), max(self._level[variables].max(), 0) + 1
            variable = int(variables[k])
            sound = variable in self._problem.parents or (
                level <= _DEEPEST and abs(factors[k]) > 1e-6 * np.abs(factors).max()
            )
            if self._level[variable] < 0 and not self._is_output[variable] and sound:
                self.used[row] = True
                self._defined[level].append((row, variable))
                due += self._settle([variable], level)

    def steps(self) -> list[Step]:
        steps = []
        for (level, _), copies in self._embedded.items():
            inputs, outputs = np.array([c.inputs for c in copies]), np.array([c.outputs for c in copies])
            steps.append((level, Step(copies[0].function, inputs, outputs)))
        for level, pairs in self._defined.items():
            rows, defined = np.array(pairs).T
            entries = self._rows.matrix[rows].tocoo()
            own = entries.col == defined[entries.row]
            pivots = entries.data[own]
            inputs, column = np.unique(entries.col[~own], return_inverse=True)
            row = entries.row[~own]
            matrix = sparse.csr_array((-entries.data[~own] / pivots[row], (row, column)), (len(rows), len(inputs)))
            steps.append((level, Step(Affine(matrix, self._rows.upper[rows] / pivots), inputs[None], defined[None])))
        return [step for _, step in sorted(steps, key=lambda pair: pair[0])]
