"""A problem as a computation: free variables, steps that define the others, and the constraints left to meet.

Batched ascent and batched bounds both run on this view. Solvers get the constraints as they were written.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from ..clock import check_time, on_time
from ..errors import InputError
from ..geometry.neighbourhoods import Neighbourhoods, as_index
from ..numerics import Array
from ..predictors.affine import Affine
from ..predictors.function import Function, Relaxation
from ..programs.program import Constraints
from .problem import Problem
from .propagation import one_sided

#: Equations stop defining variables at this depth, so that long chains do not become long loops.
_DEEPEST = 24
#: An equation defines no variable whose term is below this share of its largest, which would magnify rounding.
_LEAST_PIVOT = 1e-6
#: Up to this many entries, a dense matrix is the faster.
_MOST_DENSE = 50_000


class Step:
    """Copies of one function. `inputs` and `outputs` list the variables of each copy."""

    def __init__(self, function: Function, inputs: Array, outputs: Array) -> None:
        self.function, self.inputs, self.outputs = function, inputs, outputs
        self._in, self._out = as_index(inputs.ravel()), outputs.ravel()
        self._shared = len(np.unique(inputs)) < inputs.size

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

    def narrowed(self, where: Neighbourhoods, relaxation: Relaxation) -> tuple[Array, Array]:
        """The boxes' bounds, cut by those on the outputs."""
        lower, upper = where.lower.copy(), where.upper.copy()
        self.write_outputs(lower, np.fmax(self.read_outputs(lower), relaxation.lower))
        self.write_outputs(upper, np.fmin(self.read_outputs(upper), relaxation.upper))
        return lower, upper

    def substitute(self, weights: Array, slopes: Array) -> None:
        """Replace the weights on the outputs by the slopes on the inputs that they amount to."""
        self.add_to_inputs(weights, slopes)
        weights[:, self._out] = 0


class Graph:
    """Maximise `cost . x + constant` over the `free` variables, subject to `matrix @ x <= limits`."""

    def __init__(self, problem: Problem, constraints: Constraints, box: Neighbourhoods, preferred: Array) -> None:
        lower, upper = box.lower[0], box.upper[0]
        self.cost, self.constant = problem.cost(), problem.constant
        order = _Ordering(problem, constraints, upper - lower, preferred, self.cost != 0)
        self.steps = order.steps()
        self.free = np.ones(len(lower), dtype=bool)
        for step in self.steps:
            self.free[step.outputs] = False
        self.work = sum(step.function.cost * len(step.inputs) for step in self.steps)
        self.stepwise = any(step.function.stepwise for step in self.steps)

        # A defined variable's own bounds are constraints now.
        program, left = problem.program, np.flatnonzero(~order.used)
        bounded = np.flatnonzero(~self.free & (np.isfinite(program.lower) | np.isfinite(program.upper)))
        ends = (
            np.append(constraints.lower[left], program.lower[bounded]),
            np.append(constraints.upper[left], program.upper[bounded]),
        )
        kept = constraints.matrix[left]
        parts = np.append(kept.data, np.ones(len(bounded))), np.append(kept.indices, bounded)
        starts = np.append(kept.indptr, kept.nnz + 1 + np.arange(len(bounded)))
        matrix, limits = one_sided(
            Constraints(sparse.csr_array((*parts, starts), shape=(len(starts) - 1, len(lower))), *ends)
        )
        owner, at = np.repeat(np.arange(len(limits)), np.diff(matrix.indptr)), matrix.indices
        largest = np.where(self.free[at], matrix.data * np.where(matrix.data > 0, upper[at], lower[at]), np.inf)
        binding = np.flatnonzero(~(np.bincount(owner, largest, len(limits)) <= limits))
        matrix, self.limits = matrix[binding], limits[binding]
        self.matrix: Any = matrix.toarray() if matrix.shape[0] * matrix.shape[1] <= _MOST_DENSE else matrix

    def evaluate(self, points: Array) -> Array:
        """Fill in the defined variables, in place, and return the objective."""
        for step in self.steps:
            step.write_outputs(points, step.function.predict(step.read_inputs(points)))
        return self.objective(points)

    def linearise(self, points: Array) -> tuple[Array, Callable[[Array], Array]]:
        """As `evaluate`, with a map from weights on all variables to the gradient in the free ones."""
        pullbacks = []
        for step in on_time(self.steps):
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
        """By how much each point exceeds each constraint."""
        return points @ self.matrix.T - self.limits

    def lagrangian(self, multipliers: Array, kind: Any = float) -> Array:
        """The weights on the variables in `objective - multipliers . excess`."""
        if not len(self.limits):
            return np.tile(self.cost.astype(kind), (len(multipliers), 1))
        return np.asarray(self.cost - multipliers @ self.matrix, dtype=kind, order="C")


class _Ordering:
    """Free as few variables as will do: a function defines its outputs, and an equation its last unknown."""

    def __init__(
        self, problem: Problem, constraints: Constraints, widths: Array, preferred: Array, priced: Array
    ) -> None:
        self._problem, self._constraints = problem, constraints
        self._widths, fixed = widths, widths == 0
        self._is_output = np.zeros(len(fixed), dtype=bool)
        for embedding in problem.embeddings:
            self._is_output[embedding.outputs] = True
        self.used = np.zeros(len(constraints.lower), dtype=bool)
        self._embedded: dict[tuple[int, int], list[Any]] = defaultdict(list)
        self._defined: dict[int, list[tuple[int, int]]] = defaultdict(list)

        # A task is an embedding, or after those an equation. It is due when `missing` falls to zero.
        self._level = np.where(fixed & ~self._is_output, 0, -1)
        self._level[preferred[~self._is_output[preferred]]] = 0
        self._equations = np.flatnonzero(constraints.lower == constraints.upper).tolist()
        members = [e.inputs for e in problem.embeddings] + [self._equation(i)[0] for i in on_time(self._equations)]
        self._tasks: dict[int, list[int]] = defaultdict(list)
        self._missing = []
        for task, variables in on_time(enumerate(members)):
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

    def _equation(self, i: int) -> tuple[Array, Array]:
        span = slice(*self._constraints.matrix.indptr[i : i + 2])
        return self._constraints.matrix.indices[span], self._constraints.matrix.data[span]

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
            check_time()
            task = due.pop()
            if task < len(embeddings):
                embedding = embeddings[task]
                level = self._level[embedding.inputs].max() + 1
                self._embedded[level, id(embedding.function)].append(embedding)
                due += self._settle(embedding.outputs.tolist(), level)
                continue
            equation = self._equations[task - len(embeddings)]
            variables, factors = self._equation(equation)
            k, level = self._level[variables].argmin(), max(self._level[variables].max(), 0) + 1
            variable = int(variables[k])
            terms = np.abs(factors) * self._widths[variables]
            stable = terms[k] >= _LEAST_PIVOT * terms.max(where=np.isfinite(terms), initial=0)
            sound = variable in self._problem.parents or (level <= _DEEPEST and stable)
            if self._level[variable] < 0 and not self._is_output[variable] and sound:
                self.used[equation] = True
                self._defined[level].append((equation, variable))
                due += self._settle([variable], level)

    def steps(self) -> list[Step]:
        steps = []
        for (level, _), copies in self._embedded.items():
            inputs, outputs = np.array([c.inputs for c in copies]), np.array([c.outputs for c in copies])
            steps.append((level, Step(copies[0].function, inputs, outputs)))
        for level, pairs in self._defined.items():
            equations, defined = np.array(pairs).T
            entries = self._constraints.matrix[equations].tocoo()
            own = entries.col == defined[entries.row]
            pivots = entries.data[own]
            inputs, column = np.unique(entries.col[~own], return_inverse=True)
            equation = entries.row[~own]
            matrix = sparse.csr_array(
                (-entries.data[~own] / pivots[equation], (equation, column)), (len(equations), len(inputs))
            )
            steps.append(
                (level, Step(Affine(matrix, self._constraints.upper[equations] / pivots), inputs[None], defined[None]))
            )
        return [step for _, step in sorted(steps, key=lambda pair: pair[0])]
