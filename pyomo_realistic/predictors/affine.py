"""A sparse linear map: a pipeline's steps, or the equations that define variables. Its inputs may be unbounded."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ..geometry.neighbourhoods import Neighbourhoods
from ..numerics import TINY, Array
from .function import HUGE, Function, LinearBound, Pullback, Relaxation


class Affine(Function):
    """`scores = matrix @ x + offset`."""

    degree = 1

    def __init__(self, matrix: Any, offset: Any) -> None:
        self.matrix, self.offset = sparse.csr_array(matrix), np.asarray(offset, dtype=float)
        self.n_outputs, self.n_inputs = self.matrix.shape
        self.cost = 10 * self.matrix.nnz

    @cached_property
    def _transposed(self) -> Any:
        return self.matrix.T

    @cached_property
    def _rising(self) -> Any:
        return self.matrix.maximum(0)

    @cached_property
    def _falling(self) -> Any:
        return self.matrix.minimum(0)

    def predict(self, points: Array) -> Array:
        return (self.matrix @ points.T).T + self.offset

    def pull(self, weights: Array) -> Array:
        return (self._transposed @ weights.T).T

    def linearise(self, points: Array) -> tuple[Array, Pullback]:
        return self.predict(points), self.pull

    def relax(self, where: Neighbourhoods) -> Relaxation:
        low, high = where.lower.T, where.upper.T
        lower, upper = self._rising @ low + self._falling @ high, self._rising @ high + self._falling @ low
        return _AffineRelaxation(self, where, lower.T + self.offset, upper.T + self.offset)

    def share_out(self, scores: Array, half: Array) -> Array:
        """Share each output's split score among the inputs, as their ranges make up its range."""
        sizes, half = self._rising - self._falling, np.minimum(half, HUGE)
        return half * (sizes.T @ (scores / ((sizes @ half.T).T + TINY)).T).T


class _AffineRelaxation(Relaxation):
    def __init__(self, affine: Affine, where: Neighbourhoods, lower: Array, upper: Array) -> None:
        super().__init__(where, lower, upper)
        self._affine = affine

    def above(self, weights: Array) -> LinearBound:
        affine = self._affine
        return LinearBound(affine.pull(weights), weights @ affine.offset, lambda points, rate: affine.predict(points))

    def split_scores(self, weights: Array) -> tuple[Array, Array]:
        return np.zeros_like(self.where.lower), self.where.middle
