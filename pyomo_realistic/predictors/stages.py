"""Functions made of functions: one after another, side by side, or summed.

A problem embeds each part by itself, so the search needs nothing more of the whole than its values.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

import numpy as np
from scipy import sparse

from ..errors import InputError
from ..numerics import Array
from .affine import Affine
from .function import Function


class Composite(Function):
    def __init__(self, *parts: Function) -> None:
        self.parts, self.n_inputs, self.cost = parts, parts[0].n_inputs, sum(part.cost for part in parts)
        degrees = [part.degree for part in parts if part.degree is not None]
        self.degree = max(degrees) if len(degrees) == len(parts) else None


class Chain(Composite):
    """Each stage takes the outputs of the one before.

    >>> Chain(Affine([[2.0]], [1.0]), Affine([[-1.0]], [0.0])).predict(np.array([[3.0]]))
    array([[-7.]])
    """

    def __init__(self, *stages: Function) -> None:
        super().__init__(*stages)
        for first, second in pairwise(stages):
            if first.n_outputs != second.n_inputs:
                raise InputError(f"A stage with {first.n_outputs} outputs cannot feed one of {second.n_inputs} inputs.")
        self.n_outputs, self.stepwise = stages[-1].n_outputs, any(stage.stepwise for stage in stages)

    def predict(self, points: Array) -> Array:
        return reduce(lambda values, stage: stage.predict(values), self.parts, points)

    def magnitude(self, points: Array) -> Array:
        sizes = np.zeros(len(points))
        for stage in self.parts:
            # Rounding ahead of a stepwise stage moves no score. A linear stage passes it on, times its gain.
            gain = abs(stage.matrix).sum(axis=1).max() if isinstance(stage, Affine) else not stage.stepwise
            sizes, points = gain * sizes + stage.magnitude(points), stage.predict(points)
        return sizes


class Stack(Composite):
    """The outputs of several functions of the same inputs, side by side."""

    def __init__(self, *parts: Function) -> None:
        super().__init__(*parts)
        if any(part.n_inputs != self.n_inputs for part in parts):
            raise InputError("Functions side by side must take the same number of inputs.")
        self.n_outputs = sum(part.n_outputs for part in parts)
        self.stepwise = all(part.stepwise for part in parts)

    def predict(self, points: Array) -> Array:
        return np.hstack([part.predict(points) for part in self.parts])

    def magnitude(self, points: Array) -> Array:
        return np.max([part.magnitude(points) for part in self.parts], axis=0)


def weighted_sum(functions: Sequence[Function], weights: Sequence[float]) -> Chain:
    """`sum_k weights[k] * functions[k](x)`."""
    count = functions[0].n_outputs
    return Chain(Stack(*functions), Affine(sparse.kron([weights], sparse.eye_array(count)), np.zeros(count)))
