"""A sparse linear map, for variables that an equation defines. Its inputs may be unbounded."""

from typing import Any

import numpy as np

from ..geometry.neighbourhoods import Neighbourhoods
from ..numerics import Array
from .function import Form, Function, Pullback, Relaxation


class Affine(Function):
    """`scores = matrix @ x + offset`, with a SciPy CSR `matrix`."""

    def __init__(self, matrix: Any, offset: Array) -> None:
        self.matrix, self.offset, self.cost = matrix, offset, 10 * matrix.nnz
        self.n_outputs, self.n_inputs = matrix.shape
        self.rising, self.falling, self.transposed = matrix.maximum(0), matrix.minimum(0), matrix.T.tocsr()

    def predict(self, points: Array) -> Array:
        return (self.matrix @ points.T).T + self.offset

    def pull(self, weights: Array) -> Array:
        return (self.transposed @ weights.T).T

    def linearise(self, points: Array) -> tuple[Array, Pullback]:
        return self.predict(points), self.pull

    def relax(self, where: Neighbourhoods) -> Relaxation:
        return _Exact(self, where)

    def restrict(self, where: Neighbourhoods) -> Form:
        return self.cell(np.zeros(self.n_inputs), where)

    def pass_blame(self, blame: Array, half: Array) -> Array:
        """Share each score's blame among the inputs, as their ranges make up its range."""
        sizes, half = self.rising - self.falling, np.minimum(half, 1e30)
        return half * (sizes.T @ (blame / ((sizes @ half.T).T + 1e-300)).T).T


class _Exact(Relaxation):
    def __init__(self, affine: Affine, where: Neighbourhoods) -> None:
        low, high = where.lower.T, where.upper.T
        lower, upper = (affine.rising @ low + affine.falling @ high, affine.rising @ high + affine.falling @ low)
        super().__init__(where, lower.T + affine.offset, upper.T + affine.offset)
        self._affine = affine

    def above(self, weights: Array) -> tuple[Array, Array]:
        return self._affine.pull(weights), weights @ self._affine.offset

    def follow(self, points: Array, rate: float) -> Array:
        return self._affine.predict(points)

    def blame(self, weights: Array) -> tuple[Array, Array]:
        return np.zeros_like(self.where.lower), self.where.middle
