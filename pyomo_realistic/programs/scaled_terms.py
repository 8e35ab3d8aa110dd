"""Formulas rewritten so that each part is near one. Solvers take 1e20 for infinity, and 1e-9 for zero."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ..predictors.intervals import UNARY, Term


class ScaledTerm(NamedTuple):
    """`constant + sum of factor * part`, where each part is a term of about unit size."""

    constant: float
    parts: dict[Term, float]

    def times(self, factor: float) -> "ScaledTerm":
        return ScaledTerm(self.constant * factor, {part: own * factor for part, own in self.parts.items() if factor})

    def term(self) -> Term:
        parts = [
            part if factor == 1 else ("product", ("constant", factor), part) for part, factor in self.parts.items()
        ]
        return parts[0] if len(parts) == 1 and not self.constant else ("sum", ("constant", self.constant), *parts)

    def normalised(self) -> tuple[Term, float]:
        """A term of about unit size, and its factor."""
        size = max(map(abs, (self.constant, *self.parts.values())))
        return self.times(1 / size).term(), size


def added(sums: list[ScaledTerm]) -> ScaledTerm:
    parts: dict[Term, float] = defaultdict(float)
    for each in sums:
        for part, factor in each.parts.items():
            parts[part] += factor
    return ScaledTerm(
        math.fsum(each.constant for each in sums), {part: factor for part, factor in parts.items() if factor}
    )


def rewritten(term: Term, inputs: list[ScaledTerm]) -> ScaledTerm:
    """The term at these inputs, with constants folded and each scale moved outwards."""
    kind, *operands = term
    if kind in ("input", "constant"):
        return inputs[operands[0]] if kind == "input" else ScaledTerm(operands[0], {})
    first, *others = (rewritten(operand, inputs) for operand in operands if isinstance(operand, tuple))
    if kind == "sum":
        return added([first, *others])
    if kind == "product":
        (second,) = others
        products = [first.times(second.constant), ScaledTerm(0.0, second.parts).times(first.constant)]
        if first.parts and second.parts:
            (left, size), (right, other_size) = (ScaledTerm(0.0, each.parts).normalised() for each in (first, second))
            products.append(ScaledTerm(0.0, {("product", left, right): size * other_size}))
        return added(products)
    if not first.parts:
        value = np.power(first.constant, float(operands[1])) if kind == "power" else UNARY[kind].value(first.constant)
        return ScaledTerm(float(value), {})
    argument, size = first.normalised()
    if kind == "power":
        return ScaledTerm(0.0, {("power", argument, operands[1]): float(np.power(size, float(operands[1])))})
    if kind == "log":
        return ScaledTerm(math.log(size), {("log", argument): 1.0})
    return ScaledTerm(0.0, {("abs", argument): size} if kind == "abs" else {(kind, first.term()): 1.0})
