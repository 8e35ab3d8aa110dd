"""Products of powers of the inputs."""

from functools import reduce
from typing import Any

import numpy as np

from ..geometry.neighbourhoods import Neighbourhoods
from ..numerics import Array
from .band import Band
from .formula import Formula, Formulas
from .function import Form, Function, Pullback
from .intervals import Interval, Term, raised, times


class Monomials(Function):
    """Output `k` is the product of the inputs `factors[k]`, which may repeat. Each has as many.

    >>> Monomials([[0, 0], [0, 1]], n_inputs=2).predict(np.array([[3.0, 2.0]]))
    array([[9., 6.]])
    """

    def __init__(self, factors: Any, n_inputs: int) -> None:
        self.factors, self.n_inputs, self.n_outputs = np.sort(factors, axis=1), n_inputs, len(factors)
        self.cost = 10 * self.n_outputs * n_inputs
        same = self.factors[:, :, None] == self.factors[:, None, :]
        # An input's whole power stands at its first place among the factors.
        self._powers = same.sum(axis=2) * (same.argmax(axis=2) == np.arange(self.factors.shape[1]))

    def predict(self, points: Array) -> Array:
        return points[:, self.factors].prod(axis=2)

    def _gradients(self, points: Array) -> Array:
        gradients, each = np.zeros((len(points), self.n_outputs, self.n_inputs)), np.arange(self.n_outputs)
        for place, inputs in enumerate(self.factors.T):
            gradients[:, each, inputs] += points[:, np.delete(self.factors, place, axis=1)].prod(axis=2)
        return gradients

    def linearise(self, points: Array) -> tuple[Array, Pullback]:
        return self.predict(points), lambda weights: np.einsum("bk,bkj->bj", weights, self._gradients(points))

    def relax(self, where: Neighbourhoods) -> Band:
        """The tangent at the middle. What it leaves out is largest where all factors grow in size."""
        sizes, halves = np.abs(where.middle)[:, self.factors], where.half[:, self.factors]
        constant, linear, rest = np.ones(sizes.shape[:2]), 0.0, 0.0
        for size, half in zip(np.moveaxis(sizes, 2, 0), np.moveaxis(halves, 2, 0), strict=True):
            constant, linear, rest = (
                constant * size,
                linear * size + constant * half,
                rest * (size + half) + linear * half,
            )
        at_middle = self.predict(where.middle)
        is_square = (self._powers[:, 0] == 2) & (self.factors.shape[1] == 2)
        offsets = Interval(at_middle - rest * ~is_square, at_middle + rest)
        slopes = self._gradients(where.middle)
        # Inputs may have any units, so each one's part is measured by what it adds to the products.
        added = self._gradients(np.abs(where.middle) + where.half) - np.abs(slopes)
        return Band(where, self._range(where), slopes, offsets, added.sum(axis=1) * where.half)

    def _range(self, where: Neighbourhoods) -> Interval:
        parts = []
        for inputs, powers in zip(self.factors.T, self._powers.T, strict=True):
            low, high = np.ones((2, len(where), self.n_outputs))
            for exponent in set(powers.tolist()) - {0}:
                own = powers == exponent
                ends = Interval(where.lower[:, inputs[own]], where.upper[:, inputs[own]])
                low[:, own], high[:, own] = raised(ends, exponent)
            parts.append(Interval(low, high))
        return reduce(times, parts)

    def restrict(self, where: Neighbourhoods) -> Form:
        return Formulas([Formula(_product(own), self.n_inputs) for own in self.factors.tolist()])


def _product(factors: list[int]) -> Term:
    first: Term = ("input", factors[0])
    return ("product", first, _product(factors[1:])) if factors[1:] else first
