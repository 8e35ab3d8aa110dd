"""Feed-forward networks: a chain of hidden layers, then a linear map to the scores."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from ...clock import on_time
from ...geometry.neighbourhoods import Neighbourhoods
from ...numerics import Array
from ..function import Cell, Form, Function, Pullback, Trace
from .activations import Smooth
from .bounds import NetworkRelaxation
from .folding import fold
from .layers import Layer, dense
from .tracing import traced


class Network(Function):
    """Hidden layers, then `scores = h @ weights + bias`. With no hidden layer it is a linear model."""

    def __init__(self, hidden: Sequence[Layer], weights: Any, bias: Array) -> None:
        self.hidden, self.weights, self.bias = tuple(hidden), weights, bias
        self.layers = (*hidden, Layer(weights, bias, np.ones(len(bias))))
        self.n_inputs, self.n_outputs = self.layers[0].weights.shape[0], len(bias)
        self.degree = 1 if all(layer.activation == "relu" for layer in hidden) else None
        self.cost = sum(layer.weights.size // layer.blocks for layer in self.layers)

    def predict(self, points: Array) -> Array:
        return self._forward(points)[0]

    def linearise(self, points: Array) -> tuple[Array, Pullback]:
        scores, layers, states = self._forward(points)

        def pullback(weights: Array) -> Array:
            gradient = weights @ layers[-1].weights.T
            for layer, state in zip(layers[-2::-1], states[::-1], strict=True):
                gradient *= layer.mix(1, layer.rule.derivative(*state))
                gradient = layer.backward(gradient)
            return gradient

        return scores, pullback

    def pattern(self, points: Array) -> Array:
        if self.degree is None:
            return points
        signs = [value > 0 for _, value in self._forward(points)[2]]
        return np.packbits(np.hstack([np.zeros((len(points), 1), dtype=bool), *signs]), axis=1)

    def magnitude(self, points: Array) -> Array:
        z, value = self._forward(points)[2][-1] if self.hidden else (points, points)
        # Far in its tail, a smooth ramp is the small difference of terms as large as its argument.
        sizes = np.abs(z if self.hidden and isinstance(self.hidden[-1].rule, Smooth) else value)
        return super().magnitude(points) + (sizes @ self.layers[-1].magnitudes).max(axis=1)

    def rebased(self, groups: Sequence[tuple[slice, int]]) -> "Network":
        first = self.layers[0]
        weights, bias = dense(first.weights).copy(), first.bias.copy()
        for columns, base in groups:
            bias += weights[base]
            weights[columns] -= weights[base].copy()
        if not self.hidden:
            return Network((), weights, bias)
        return Network((replace(first, weights=weights, bias=bias), *self.hidden[1:]), self.weights, self.bias)

    def relax(self, where: Neighbourhoods) -> NetworkRelaxation:
        return NetworkRelaxation(self.layers, where)

    def trace(self, lower: Array, upper: Array, column: int) -> Trace | None:
        return None if self.degree is None else traced(self.layers, lower, upper, column)

    def restrict(self, where: Neighbourhoods) -> Form:
        return fold(self.layers, NetworkRelaxation(self.layers, where))

    def cell(self, point: Array, where: Neighbourhoods) -> Form:
        if self.degree is None:
            return super().cell(point, where)
        facets, offsets = [np.empty((self.n_inputs, 0))], [np.empty(0)]
        slope, intercept = dense(self.layers[0].weights), self.layers[0].bias
        for layer, following in on_time(pairwise(self.layers)):
            active = point @ slope + intercept > 0
            sign = np.where(active, 1.0, -1.0)
            # Only a facet that the neighbourhood reaches can bind.
            beyond = where.support(-(slope * sign).T, np.zeros(len(sign), dtype=int)) - sign * intercept
            reached = (beyond > 0) & (layer.leak != 1)
            facets.append(slope[:, reached] * sign[reached])
            offsets.append(intercept[reached] * sign[reached])
            gain = layer.mix(1, active)
            slope = (slope * gain) @ following.weights
            intercept = (intercept * gain) @ following.weights + following.bias
        return Cell(where.lower[0], where.upper[0], slope, intercept, np.hstack(facets), np.hstack(offsets))

    def _forward(self, points: Array) -> tuple[Array, Sequence[Layer], list[tuple[Array, Array]]]:
        """The scores, the layers in the precision of `points`, and each activation's arguments and values."""
        layers = [layer.single for layer in self.layers] if points.dtype == np.float32 else self.layers
        states = []
        for layer in layers[:-1]:
            z = layer.forward(points)
            z += layer.bias
            states.append((z, layer.rule.value(z)))
            points = layer.mix(z, states[-1][1])
        return points @ layers[-1].weights + layers[-1].bias, layers, states
