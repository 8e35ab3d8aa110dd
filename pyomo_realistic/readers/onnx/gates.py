"""SiLU and GELU as exporters write them: `x * sigmoid(x)` and `x * (1 + erf(x / sqrt(2)))`, with any factors."""

import math

import numpy as np

from ...numerics import Array
from .tensors import Tensor, Vector, activate, add, scale


def gated(first: Tensor, second: Tensor) -> Tensor | None:
    """The product, if one factor is a gate on a multiple of the other."""
    if first.shape != second.shape:
        return None
    for x, other in (first, second), (second, first):
        gate, gain, shift = _entrywise(other)
        if gate.vector.kind not in ("sigmoid", "erf"):
            continue
        source, factor, offset = _entrywise(x)
        inner, rate, inner_offset = _entrywise(gate.vector.argument[gate.index])
        same = inner.vector is source.vector and np.array_equal(inner.index, source.index)
        if not (same and factor.all() and rate.all() and np.allclose(inner_offset / rate, offset / factor, atol=0)):
            continue
        z = gate.vector.argument[gate.index]
        if gate.vector.kind == "erf":  # erf(u) = 2 Phi(sqrt(2) u) - 1
            z, rate, gain, shift = scale(z, math.sqrt(2)), rate * math.sqrt(2), 2 * gain, shift - gain
        product = scale(activate(z, "gelu" if gate.vector.kind == "erf" else "silu"), gain * factor / rate)
        return add(product, scale(x, shift)) if shift.any() else product
    return None


def _entrywise(tensor: Tensor) -> tuple[Tensor, Array, Array]:
    """The tensor as `factor * source + offset`, with the earliest source that allows it."""
    factor, offset = np.ones(tensor.shape), np.zeros(tensor.shape)
    while (diagonal := _diagonal(vector := tensor.vector)) is not None:
        offset = offset + factor * np.broadcast_to(vector.bias, vector.size)[tensor.index]
        factor, tensor = factor * diagonal[tensor.index], vector.argument[tensor.index]
    return tensor, factor, offset


def _diagonal(vector: Vector) -> Array | None:
    if vector.kind != "linear" or len(vector.terms) != 1 or vector.terms[0][0].size != vector.size:
        return None
    if (matrix := vector.terms[0][1]) is None:
        return np.ones(vector.size)
    return matrix.diagonal() if (matrix != 0).sum() == np.count_nonzero(matrix.diagonal()) else None
