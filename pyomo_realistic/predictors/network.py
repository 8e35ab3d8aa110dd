"""Feed-forward networks: `z = h @ weights + bias`, then `h = leak * z + (1 - leak) * activation(z)`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from ..features import Array
from .function import Function

ACTIVATIONS = {"relu": lambda z: np.maximum(z, 0), "tanh": np.tanh, "sigmoid": expit}


@dataclass(frozen=True, eq=False)
class Layer:
    """`weights` is a float64 array or a SciPy CSR array, of shape (inputs, neurons).

    `leak` has one entry a neuron: 0 gives the plain activation, a small number a leaky ReLU, and 1 passes
    the neuron through, which is how residual connections and max pooling fit in a chain of layers.
    """

    weights: Any
    bias: Array
    leak: Array
    activation: str = "relu"


class Network(Function):
    """Hidden layers, then `scores = h @ weights + bias`. With no hidden layer it is a linear model."""

    def __init__(self, hidden: Sequence[Layer], weights: Any, bias: Array) -> None:
        self.hidden, self.weights, self.bias = tuple(hidden), weights, bias
        self.n_inputs = (hidden[0].weights if hidden else weights).shape[0]
        self.n_outputs = len(bias)

    def predict(self, points: Array) -> Array:
        for layer in self.hidden:
            z = points @ layer.weights + layer.bias
            points = layer.leak * z + (1 - layer.leak) * ACTIVATIONS[layer.activation](z)
        return points @ self.weights + self.bias
