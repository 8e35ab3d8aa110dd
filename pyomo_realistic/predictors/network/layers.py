"""One hidden layer: `z = h @ weights + bias`, then `h = leak * z + (1 - leak) * activation(z)`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ...numerics import Array
from .activations import ACTIVATIONS, Activation


@dataclass(frozen=True, eq=False)
class Layer:
    """`weights` is a float64 array or a SciPy CSR array, of shape (inputs, neurons).

    `leak` has one entry a neuron: 0 gives the plain activation, a small number a leaky ReLU, and 1 passes
    the neuron through, which is how residual connections and max pooling fit in a chain of layers.
    Dense weights may be zero outside `blocks` equal blocks on their diagonal, which products then skip.
    """

    weights: Any
    bias: Array
    leak: Array
    activation: str = "relu"
    blocks: int = 1

    @cached_property
    def leaks(self) -> bool:
        return bool(self.leak.any())

    @property
    def rule(self) -> Activation:
        return ACTIVATIONS[self.activation]

    @cached_property
    def magnitudes(self) -> Any:
        return abs(self.weights)

    @cached_property
    def single(self) -> "Layer":
        """The layer in float32."""
        weights, bias, leak = (part.astype(np.float32) for part in (self.weights, self.bias, self.leak))
        return Layer(weights, bias, leak, self.activation, self.blocks)

    @cached_property
    def _diagonal(self) -> Array:
        each, (inputs, neurons) = np.arange(self.blocks), self.weights.shape
        return self.weights.reshape(self.blocks, inputs // self.blocks, self.blocks, neurons // self.blocks)[
            each, :, each
        ]

    def forward(self, values: Array) -> Array:
        """`values @ weights`."""
        return values @ self.weights if self.blocks == 1 else _blockwise(values, self._diagonal)

    def backward(self, values: Array) -> Array:
        """`values @ weights.T`."""
        return values @ self.transposed if self.blocks == 1 else _blockwise(values, self._diagonal.transpose(0, 2, 1))

    def mix(self, passed: Any, activated: Array) -> Array:
        """Combine what passes through with what goes through the activation."""
        return self.leak * passed + (1 - self.leak) * activated if self.leaks else activated

    def columns(self, neurons: Array) -> Array:
        """The weights into `neurons`, of shape (neurons, inputs)."""
        return dense(self.transposed[neurons])

    @cached_property
    def transposed(self) -> Any:
        return sparse.csr_array(self.weights.T) if sparse.issparse(self.weights) else self.weights.T.copy()


def _blockwise(values: Array, blocks: Array) -> Array:
    count, inputs, outputs = blocks.shape
    result = np.empty((len(values), count, outputs), np.result_type(values, blocks))
    np.matmul(values.reshape(len(values), count, inputs).transpose(1, 0, 2), blocks, out=result.transpose(1, 0, 2))
    return result.reshape(len(values), count * outputs)


def dense(matrix: Any) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
