"""Along one decision, sums and products of traced curves are polynomials, which are quick to bound closely."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from ...numerics import Array
from ...predictors.affine import Affine
from ...predictors.formula import Formula
from ...predictors.function import Function
from ...predictors.intervals import evaluate

#: Beyond this degree, the terms of an expansion may be far larger than their sum.
MOST_DEGREE = 3


class Polynomial:
    """`sum of coefficients[k] * t ** k`. Each coefficient is a number, or has one for each cell."""

    __array_ufunc__ = None  # NumPy's numbers then leave their products with it to this class.

    def __init__(self, *coefficients: Any) -> None:
        self.coefficients = coefficients

    @property
    def degree(self) -> int:
        return len(self.coefficients) - 1

    def __add__(self, other: Any) -> "Polynomial":
        pairs = zip_longest(self.coefficients, _lifted(other).coefficients)
        return Polynomial(*(b if a is None else a if b is None else a + b for a, b in pairs))

    def __mul__(self, other: Any) -> "Polynomial":
        sums: dict[int, Any] = {}
        for j, a in enumerate(self.coefficients):
            for k, b in enumerate(_lifted(other).coefficients):
                sums[j + k] = sums[j + k] + a * b if j + k in sums else a * b
        return Polynomial(*sums.values())

    def __pow__(self, exponent: float) -> "Polynomial":
        return self if exponent == 1 else self * self ** (exponent - 1)

    __radd__, __rmul__ = __add__, __mul__

    def line_above(self, half: Array) -> tuple[Any, Any]:
        """The value at zero and the slope of a line that is above it wherever `abs(t) <= half`."""
        value, slope = (*self.coefficients, 0.0)[:2]
        for power, coefficient in enumerate(self.coefficients[2:], 2):
            value = value + (np.abs(coefficient) if power % 2 else np.maximum(coefficient, 0)) * half**power
        return value, slope


def _lifted(value: Any) -> Polynomial:
    return value if isinstance(value, Polynomial) else Polynomial(value)


def is_polynomial(function: Function) -> bool:
    return isinstance(function, Affine) or (isinstance(function, Formula) and function.degree <= MOST_DEGREE)


def composed(function: Function, inputs: Sequence[Polynomial]) -> list[Polynomial]:
    """The outputs of a function that `is_polynomial`."""
    if isinstance(function, Formula):
        return [_lifted(evaluate(function.term, inputs, _no_curve))]
    assert isinstance(function, Affine)
    rows = zip(function.matrix.toarray(), function.offset, strict=True)
    return [sum((row[j] * inputs[j] for j in np.flatnonzero(row).tolist()), Polynomial(offset)) for row, offset in rows]


def _no_curve(name: str, argument: Any) -> None:
    raise AssertionError(f"A polynomial has no {name}.")
