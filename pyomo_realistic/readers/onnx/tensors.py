"""Symbolic tensors: views on a graph of vectors, each an affine function of earlier ones or an activation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from math import prod
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from ...errors import UnsupportedError
from ...numerics import Array

MOST_WEIGHTS = 50_000_000

_serials = count()


@dataclass(frozen=True, eq=False)
class Vector:
    """`z = bias + the sum of tensor.ravel() @ matrix` over `terms`, then the function named by `kind`.

    A matrix of None is the identity. `detail` is the leak of a ReLU, or the tables of a tree ensemble.
    `dtype` (where the graph sets one) and `divisor` (where it divides) record how the graph rounds, which
    decides the side of a tree's threshold.
    """

    size: int
    terms: Sequence[tuple["Tensor", Any]] = ()
    bias: Array | float = 0.0
    kind: str = "linear"
    detail: Any = None
    dtype: Any = None
    divisor: Array | None = None
    serial: int = field(default_factory=lambda: next(_serials))

    @property
    def parents(self) -> Iterator["Vector"]:
        return (tensor.vector for tensor, _ in self.terms)

    @property
    def argument(self) -> "Tensor":
        """What a nonlinear vector is applied to, flattened."""
        return self.terms[0][0].ravel()

    def tensor(self, shape: Sequence[int]) -> "Tensor":
        return Tensor(self, np.arange(self.size).reshape(shape))

    def ancestry(self) -> list["Vector"]:
        """This vector and all that it depends on, parents first."""
        found, stack = {self}, [self]
        while stack:
            fresh = set(stack.pop().parents) - found
            found |= fresh
            stack += fresh
        return sorted(found, key=lambda vector: vector.serial)


@dataclass(frozen=True, eq=False)
class Tensor:
    """The entries `vector[index]`. Operators that only move data act on `index` alone."""

    vector: Vector
    index: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.index.shape

    @property
    def ndim(self) -> int:
        return self.index.ndim

    @property
    def size(self) -> int:
        return self.index.size

    def view(self, index: Array) -> "Tensor":
        return Tensor(self.vector, np.asarray(index))

    def __getitem__(self, key: Any) -> "Tensor":
        return self.view(self.index[key])

    def ravel(self) -> "Tensor":
        return self.view(self.index.ravel())

    def reshape(self, shape: Sequence[int]) -> "Tensor":
        return self.view(self.index.reshape(shape))

    def transpose(self, axes: Sequence[int] | None = None) -> "Tensor":
        return self.view(self.index.transpose(axes))

    def broadcast(self, shape: Sequence[int]) -> "Tensor":
        return self.view(np.broadcast_to(self.index, shape))


Value: TypeAlias = Tensor | Array


def check_weights(tensor: Tensor, added: int) -> None:
    """Refuse to apply `added` more weights to the tensor if memory would not hold them all."""
    matrices = (matrix for vector in tensor.vector.ancestry() for _, matrix in vector.terms if matrix is not None)
    if added + sum(matrix.size for matrix in matrices) > MOST_WEIGHTS:
        raise UnsupportedError(
            f"written as matrices, the graph has more than {MOST_WEIGHTS:,} weights. "
            "Pass the torch module instead, which is searched through its gradients."
        )


def linear(tensor: Tensor, matrix: Any, shape: Sequence[int]) -> Tensor:
    """`tensor.ravel() @ matrix`, in the given shape."""
    return Vector(prod(shape), [(tensor, matrix)]).tensor(shape)


def blockwise(tensor: Tensor, matrix: Any, shape: Sequence[int]) -> Tensor:
    """`matrix` applied to each consecutive block of the tensor's entries."""
    blocks = tensor.size // matrix.shape[0]
    if blocks > 1:
        check_weights(tensor, blocks * matrix.size)
        matrix = sparse.kron(sparse.eye_array(blocks), matrix, format="csc")
    return linear(tensor, matrix, shape)


def add(*values: Value | float) -> Tensor:
    shape = np.broadcast_shapes(*(getattr(value, "shape", ()) for value in values))
    terms = [(value.broadcast(shape), None) for value in values if isinstance(value, Tensor)]
    bias = sum((np.asarray(value, float) for value in values if not isinstance(value, Tensor)), np.zeros(shape))
    return Vector(prod(shape), terms, np.ravel(bias)).tensor(shape)


def scale(value: Value, factor: Array | float) -> Any:
    """The elementwise product: a tensor for a tensor, and an array for an array."""
    factor = np.asarray(factor, float)
    if not isinstance(value, Tensor):
        return value * factor
    shape = np.broadcast_shapes(value.shape, factor.shape)
    diagonal = sparse.diags_array(np.broadcast_to(factor, shape).ravel(), format="csc")
    return linear(value.broadcast(shape), diagonal, shape)


def divide(tensor: Tensor, divisor: Array) -> Tensor:
    result = scale(tensor, 1 / divisor)
    return replace(result.vector, divisor=np.broadcast_to(divisor, result.shape).ravel()).tensor(result.shape)


def cast(tensor: Tensor, dtype: Any) -> Tensor:
    if tensor.vector.kind not in ("input", "linear"):
        return tensor
    return Vector(tensor.size, [(tensor, None)], dtype=dtype).tensor(tensor.shape)


def together(values: Sequence[Value]) -> list[Tensor]:
    """The same values as views on one vector, so that their indices can be mixed."""
    vectors = {value.vector if isinstance(value, Tensor) else None for value in values}
    if len(vectors) == 1 and None not in vectors:
        return [value for value in values if isinstance(value, Tensor)]
    starts = np.cumsum([0, *(value.size for value in values)]).tolist()
    terms, bias = [], np.zeros(starts[-1])
    for value, start in zip(values, starts, strict=False):
        if isinstance(value, Tensor):
            terms.append((value, sparse.eye_array(value.size, len(bias), k=start, format="csc")))
        else:
            bias[start : start + value.size] = value.ravel()
    vector = Vector(len(bias), terms, bias)
    return [
        Tensor(vector, np.arange(start, start + value.size).reshape(value.shape))
        for value, start in zip(values, starts, strict=False)
    ]


def concatenate(values: Sequence[Value], axis: int | None = None) -> Tensor:
    parts = together(values)
    return parts[0].view(np.concatenate([part.index for part in parts], axis=axis))


def activate(tensor: Tensor, kind: str, detail: Any = None) -> Tensor:
    return Vector(tensor.size, [(tensor, None)], kind=kind, detail=detail).tensor(tensor.shape)


def relu(tensor: Tensor, leak: Array | float = 0.0) -> Tensor:
    leak = np.broadcast_to(np.asarray(leak, float), tensor.shape)
    if ((leak >= 0) & (leak <= 1)).all():
        return activate(tensor, "relu", leak.ravel())
    # A layer's leak lies in [0, 1], which keeps each neuron convex and increasing.
    return add(scale(tensor, leak), scale(relu(tensor), 1 - leak))


def maximum(first: Value, second: Value) -> Value:
    """`b + relu(a - b)`. A constant takes the place of `b`, so that nothing passes through the layer."""
    if not isinstance(first, Tensor):
        if not isinstance(second, Tensor):
            return np.maximum(first, second)
        first, second = second, first
    return add(second, relu(add(first, scale(second, -1))))


def largest(tensor: Tensor) -> Tensor:
    """The maximum over the last axis, as a tournament: n entries take log2(n) layers."""
    while (width := tensor.shape[-1]) > 1:
        half = width // 2
        winners = maximum(tensor[..., :half], tensor[..., half : 2 * half])
        tensor = concatenate([winners, tensor[..., -1:]] if width % 2 else [winners], axis=-1)
    return tensor[..., 0]
