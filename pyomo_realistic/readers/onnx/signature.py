"""What a graph takes: the shapes of its inputs, with and without the batch axis."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from ...errors import InputError, UnsupportedError
from ...features import Feature, Features
from ...numerics import Array
from .tensors import Tensor, Vector


@dataclass(frozen=True)
class Port:
    """One input of the graph. `shape` is that of one row; `batch` is None where there is no batch axis."""

    name: str
    dtype: Any
    shape: tuple[int, ...]
    batch: int | None

    def fed(self, row: Array, batch: int) -> Array:
        row = row.reshape(self.shape)
        return row if self.batch is None else np.repeat(row[None], batch, axis=0)


class Signature:
    """The graph's inputs, flattened and joined in order, are the predictor's columns."""

    def __init__(self, graph: onnx.GraphProto, input_shape: tuple[int, ...] | None) -> None:
        constants = {tensor.name for tensor in graph.initializer}
        inputs = [value for value in graph.input if value.name not in constants]
        if not inputs:
            raise InputError("Every input of the ONNX graph is a constant.")
        wanted = input_shape if len(inputs) == 1 else None
        self.ports = [_port(value, wanted, _dimensions(graph.output[0])) for value in inputs]
        if len({port.dtype for port in self.ports}) > 1:
            raise UnsupportedError("The ONNX inputs mix FLOAT and DOUBLE. Export them with one type.")
        self.batch = max(port.batch or 1 for port in self.ports)
        self._starts = np.cumsum([0, *(prod(port.shape) for port in self.ports)]).tolist()
        self.width: int = self._starts[-1]
        self.shape = (self.ports[0].shape if len(inputs) == 1 else ()) or (self.width,)

    def features(self) -> Features:
        if len(self.ports) == self.width > 1:
            return Features((Feature(port.name) for port in self.ports), named=True)
        return Features.positional(self.width)

    def symbols(self) -> dict[str, Tensor]:
        """The inputs as symbolic tensors, at batch size 1."""
        vector = Vector(self.width, kind="input", dtype=self.ports[0].dtype)
        return {port.name: Tensor(vector, port.fed(part, 1)) for port, part in self._split(np.arange(self.width))}

    def feeds(self, point: Array) -> dict[str, Array]:
        """One point as the graph takes it, repeated to fill a batch of fixed size."""
        return {port.name: port.fed(part.astype(port.dtype), self.batch) for port, part in self._split(point)}

    def _split(self, point: Array) -> list[tuple[Port, Array]]:
        return [(port, point[self._starts[k] : self._starts[k + 1]]) for k, port in enumerate(self.ports)]


def _dimensions(value: onnx.ValueInfoProto) -> list[int] | None:
    """The declared sizes, with 0 for a free one."""
    kind = value.type.tensor_type
    return [max(dimension.dim_value, 0) for dimension in kind.shape.dim] if kind.HasField("shape") else None


def _port(value: onnx.ValueInfoProto, wanted: tuple[int, ...] | None, output: list[int] | None) -> Port:
    kind = value.type.tensor_type.elem_type
    if kind not in (TensorProto.FLOAT, TensorProto.DOUBLE):
        raise UnsupportedError(
            f"The ONNX input {value.name!r} has type {TensorProto.DataType.Name(kind)}; only FLOAT and "
            "DOUBLE are supported. Export it with such inputs, or pass the original model."
        )
    sizes = _dimensions(value)
    if sizes is None:
        sizes = [0] * (1 + len(wanted or [0]))
    batch = None
    if _has_batch(sizes, wanted, output):
        batch, sizes = sizes[0] or 1, sizes[1:]
    return Port(value.name, helper.tensor_dtype_to_np_dtype(kind), _filled(value.name, sizes, wanted), batch)


def _has_batch(sizes: list[int], wanted: tuple[int, ...] | None, output: list[int] | None) -> bool:
    if len(sizes) < 2:
        return sizes == [0] and prod(wanted or ()) == 1
    if sizes[0] <= 1:
        return True
    if wanted is not None and all(sizes):
        return prod(wanted) == prod(sizes[1:]) or (prod(wanted) != prod(sizes) and _has_batch(sizes, None, output))
    # A fixed leading size is a batch when the output keeps it.
    return output is None or output[:1] in ([sizes[0]], [0], [])


def _filled(name: str, sizes: list[int], wanted: tuple[int, ...] | None) -> tuple[int, ...]:
    shape = sizes
    if wanted is not None and len(wanted) == len(sizes):
        shape = [size or given for size, given in zip(sizes, wanted, strict=True)]
    elif wanted is not None and sizes.count(0) == 1:
        shape = [size or prod(wanted) // prod(filter(None, sizes)) for size in sizes]
    declared = "(" + ", ".join(str(size or "?") for size in sizes) + ")"
    if 0 in shape:
        raise InputError(
            f"The ONNX input {name!r} has shape {declared}. Pass input_shape, the shape of one input "
            "without the batch axis."
        )
    if wanted is not None and prod(wanted) != prod(shape):
        raise InputError(
            f"The ONNX input {name!r} takes {prod(shape)} features, in shape {declared}, but was given "
            f"{prod(wanted)} (input_shape {wanted})."
        )
    return tuple(shape)
