"""A problem as a computation: free variables, steps that define the others, and the constraints left to meet.

Batched ascent and batched bounds both run on this view. Solvers get the constraints as they were written.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ..clock import on_time
from ..geometry.neighbourhoods import Neighbourhoods, as_index
from ..numerics import Array
from ..predictors.affine import Affine
from ..predictors.function import Function, Relaxation
from ..predictors.opaque import Opaque
from ..programs.program import Constraints
from .ordering import Ordering
from .problem import Embedding, Problem
from .propagation import one_sided

#: Up to this many entries, a dense matrix is the faster.
_MOST_DENSE = 50_000


class Step:
    """Copies of one function. `inputs` and `outputs` list the variables of each copy."""

    def __init__(self, function: Function, inputs: Array, outputs: Array) -> None:
        self.function, self.inputs, self.outputs = function, inputs, outputs
        self._in, self._out = as_index(inputs.ravel()), outputs.ravel()
        self._shared = len(inputs) > 1 and np.bincount(inputs.ravel()).max() > 1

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

    def __init__(
        self,
        problem: Problem,
        constraints: Constraints,
        box: Neighbourhoods,
        preferred: Array,
        turns: Sequence[Array] = (),
        more: Sequence[Embedding] = (),
    ) -> None:
        """`preferred` and `turns` are those of `Ordering`. `more` embeddings define variables as the problem's do."""
        lower, upper = box.lower[0], box.upper[0]
        self.cost, self.constant = problem.cost(), problem.constant
        embeddings = [*problem.embeddings, *more]
        order = Ordering(embeddings, problem.parents, constraints, upper - lower, preferred, self.cost != 0, turns)
        self.steps = _steps(order, constraints)
        #: The steps that are embedded functions. The others are equations.
        self.embedded = [step for step in self.steps if not isinstance(step.function, Affine)]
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

    def points_within(self, seconds: float) -> float:
        """How many points the opaque functions, whose `cost` is only a guess, can take in this time."""
        opaque = [(step.function, len(step.inputs)) for step in self.steps if isinstance(step.function, Opaque)]
        share = seconds / max(len(opaque), 1)
        return min((function.rows_within(share) / copies for function, copies in opaque), default=np.inf)

    def reduced(self, weights: Any) -> tuple[Any, Array]:
        """`weights @ x` as a sparse matrix on the free variables and the functions' outputs, and a constant."""
        weights = sparse.csr_array(weights)
        constants, identity = np.zeros(weights.shape[0]), sparse.eye_array(len(self.free), format="csr")
        for step in on_time(reversed(self.steps)):
            if isinstance(step.function, Affine) and (own := weights[:, step.outputs[0]]).nnz:
                constants += own @ step.function.offset
                weights = weights - own @ identity[step.outputs[0]]
                weights = weights + own @ step.function.matrix @ identity[step.inputs[0]]
        return weights, constants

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


def _steps(order: Ordering, constraints: Constraints) -> list[Step]:
    steps = [(level, Step(*copies)) for level, copies in order.embedded]
    for level, pairs in order.defined.items():
        equations, defined = np.array(pairs).T
        entries = constraints.matrix[equations].tocoo()
        own = entries.col == defined[entries.row]
        pivots = entries.data[own]
        inputs, column = np.unique(entries.col[~own], return_inverse=True)
        equation = entries.row[~own]
        matrix = sparse.csr_array(
            (-entries.data[~own] / pivots[equation], (equation, column)), (len(equations), len(inputs))
        )
        steps.append((level, Step(Affine(matrix, constraints.upper[equations] / pivots), inputs[None], defined[None])))
    return [step for _, step in sorted(steps, key=lambda pair: pair[0])]
