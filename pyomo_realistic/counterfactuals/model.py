"""A model as seen from the explainer's columns: a linear map, its first other stage, and what follows that."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse

from ..numerics import Array
from ..predictors.affine import Affine
from ..predictors.function import Function
from ..predictors.opaque import Opaque
from ..predictors.stages import Chain, Stack
from ..problem.requirements import Requirement
from .views import View


@dataclass(frozen=True, eq=False)
class SeenModel:
    """The inputs of `body` are `points @ matrix + offset`."""

    matrix: Any
    offset: Array
    body: Function
    after: list[Function]

    @classmethod
    def of(cls, view: View, function: Function, point: Array, fixed: Array) -> "SeenModel":
        """The `fixed` columns keep the point's values, so that any step on them alone is a constant."""
        matrix = sparse.csr_array(sparse.diags_array(~fixed * 1.0) @ view.matrix)
        offset, parts = view(point[None] * fixed)[0], _flattened(function)
        while len(parts) > 1 and (linear := _linear(parts[0], matrix, offset)):
            (matrix, offset), parts = linear, parts[1:]
        matrix = sparse.csr_array(matrix, copy=True)
        matrix.eliminate_zeros()
        return cls(matrix, offset, parts[0], parts[1:])

    @property
    def obstacles(self) -> list[str]:
        """The stages of which only values are known."""
        return [str(stage.obstacle) for stage in (self.body, *self.after) if isinstance(stage, Opaque)]

    @property
    def ends_linearly(self) -> bool:
        return all(isinstance(stage, Affine) for stage in self.after)

    def leads(self, requirement: Requirement) -> tuple[Array, Array]:
        """If the model ends linearly, the leads are `weights @ outputs + offsets` for the outputs of `body`."""
        weights = requirement.weights
        offsets = weights @ self.finish(np.zeros((1, self.body.n_outputs)))[0] - requirement.limits
        for stage in reversed(self.after):
            assert isinstance(stage, Affine)
            weights = stage.pull(weights)
        return weights, offsets

    def inputs(self, points: Array) -> Array:
        return np.ascontiguousarray(points @ self.matrix + self.offset)

    def finish(self, outputs: Array) -> Array:
        """The scores, from the outputs of `body`."""
        return reduce(lambda values, stage: stage.predict(values), self.after, outputs)

    @cached_property
    def copies(self) -> Array:
        """For each input of `body`, the column that it equals, or -1."""
        matrix, copies = self.matrix.tocsc(), np.full(len(self.offset), -1)
        same = (np.diff(matrix.indptr) == 1) & (matrix.sum(axis=0) == 1) & (self.offset == 0)
        copies[same] = matrix.indices[matrix.indptr[:-1][same]]
        return copies

    def readers(self, column: int) -> Array:
        """The inputs of `body` that depend on a column."""
        return self.matrix.indices[slice(*self.matrix.indptr[column : column + 2])]


def _flattened(function: Function) -> list[Function]:
    return (
        [stage for part in function.parts for stage in _flattened(part)] if isinstance(function, Chain) else [function]
    )


def _linear(function: Function, matrix: Any, offset: Array) -> tuple[Any, Array] | None:
    """The function of `points @ matrix + offset` in the same form, if it has that form."""
    if isinstance(function, Affine):
        return matrix @ function.matrix.T, function.predict(offset[None])[0]
    if isinstance(function, Chain):
        start: tuple[Any, Array] | None = matrix, offset
        return reduce(lambda linear, stage: linear and _linear(stage, *linear), function.parts, start)
    if not matrix.count_nonzero():
        return sparse.csr_array((matrix.shape[0], function.n_outputs)), function.predict(offset[None])[0]
    if isinstance(function, Stack) and all(parts := [_linear(part, matrix, offset) for part in function.parts]):
        matrices, offsets = zip(*filter(None, parts), strict=True)
        return sparse.hstack(matrices, format="csr"), np.concatenate(offsets)
    return None
