"""A model as seen from the explainer's columns: a linear map, its first other stage, and what follows that."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse

from ..numerics import Array
from ..predictors.affine import Affine
from ..predictors.function import Function
from ..predictors.stages import Chain
from .views import View


@dataclass(frozen=True, eq=False)
class Stages:
    """The inputs of `body` are `points @ matrix + offset`."""

    matrix: Any
    offset: Array
    body: Function
    after: list[Function]

    @classmethod
    def of(cls, view: View, function: Function) -> "Stages":
        matrix, offset, parts = view.matrix, view.offset, _flattened(function)
        while len(parts) > 1 and isinstance(first := parts[0], Affine):
            matrix, offset, parts = matrix @ first.matrix.T, first.predict(offset[None])[0], parts[1:]
        matrix = sparse.csr_array(matrix, copy=True)
        matrix.eliminate_zeros()
        return cls(matrix, offset, parts[0], parts[1:])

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
