"""Operators that move entries without changing them. They act on a tensor's array of indices."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from onnx import helper

from ...errors import UnsupportedError
from .operation import Labels, Operation, operator
from .tensors import Tensor, cast, concatenate, together


@operator("ai.onnx.ml.ZipMap")
def _zip_map(op: Operation) -> Any:
    return op.inputs[0]


@operator("Dropout")
def _dropout(op: Operation) -> Tensor:
    if op.constant(2, False):
        raise UnsupportedError("it is in training mode, and so random. Export the model in evaluation mode.")
    return op.tensor()


@operator("Cast", "CastLike")
def _cast(op: Operation) -> Any:
    value, like = op.inputs[0], op.inputs[-1]
    if op.kind == "CastLike" and isinstance(like, Tensor):
        return value
    dtype = helper.tensor_dtype_to_np_dtype(op.setting("to")) if op.kind == "Cast" else like.dtype
    if isinstance(value, Labels):
        return replace(value, classes=value.classes.astype(str if dtype.kind == "O" else dtype))
    if dtype not in (np.float32, np.float64):
        raise UnsupportedError(f"a cast to {dtype} rounds its input.")
    return cast(value, dtype)


@operator("Shape")
def _shape(op: Operation) -> Any:
    return np.array(op.tensor().shape[op.setting("start") : op.setting("end")], dtype=np.int64)


@operator("Size")
def _size(op: Operation) -> Any:
    return np.array(op.tensor().size, dtype=np.int64)


@operator("Reshape")
def _reshape(op: Operation) -> Tensor:
    x, shape = op.tensor(), op.setting("shape", 1)
    if shape and shape[0] > 0 and shape[0] % op.batch == 0:
        shape = [shape[0] // op.batch, *shape[1:]]  # The graph is run on one row of its fixed batch.
    if not op.setting("allowzero"):
        shape = [size or x.shape[axis] for axis, size in enumerate(shape)]
    return x.reshape(shape)


@operator("Flatten")
def _flatten(op: Operation) -> Tensor:
    x = op.tensor()
    return x.reshape((prod(x.shape[: op.setting("axis", default=1)]), -1))


@operator("Transpose")
def _transpose(op: Operation) -> Tensor:
    return op.tensor().transpose(op.setting("perm"))


@operator("Squeeze")
def _squeeze(op: Operation) -> Tensor:
    x, axes = op.tensor(), op.setting("axes", 1)
    return x.view(x.index.squeeze(None if axes is None else tuple(np.ravel(axes))))


@operator("Unsqueeze")
def _unsqueeze(op: Operation) -> Tensor:
    x = op.tensor()
    return x.view(np.expand_dims(x.index, tuple(np.ravel(op.setting("axes", 1)))))


@operator("Expand")
def _expand(op: Operation) -> Tensor:
    x = op.tensor()
    return x.broadcast(np.broadcast_shapes(x.shape, tuple(op.constant(1))))


@operator("Tile")
def _tile(op: Operation) -> Tensor:
    x = op.tensor()
    return x.view(np.tile(x.index, op.constant(1)))


@operator("Concat")
def _concat(op: Operation) -> Tensor:
    return concatenate(op.inputs, op.setting("axis", default=1))


@operator("Slice")
def _slice(op: Operation) -> Tensor:
    x, starts, ends = op.tensor(), op.setting("starts", 1), op.setting("ends", 2)
    axes, steps = op.setting("axes", 3, range(len(starts))), op.setting("steps", 4, [1] * len(starts))
    key = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        key[axis] = slice(start, end, step)
    return x[tuple(key)]


@operator("Split")
def _split(op: Operation) -> list[Tensor]:
    x, axis, parts = op.tensor(), op.setting("axis", default=0), len(op.output_names)
    sizes = op.setting("split", 1) or [-(-x.shape[axis] // parts)] * parts
    return [x.view(index) for index in np.split(x.index, np.cumsum(sizes)[:-1], axis)]


@operator("Gather", "ai.onnx.ml.ArrayFeatureExtractor")
def _gather(op: Operation) -> Tensor | Labels:
    if isinstance(labels := op.inputs[1], Labels):
        return replace(labels, classes=op.constant(0).ravel()[labels.classes])
    x, positions = op.tensor(), op.constant(1)
    if op.kind == "Gather":
        return x.view(np.take(x.index, positions, op.setting("axis", default=0)))
    return x.view(np.atleast_2d(x.index)[..., positions.ravel()])


@operator("Pad")
def _pad(op: Operation) -> Tensor:
    x, mode = op.tensor(), op.setting("mode", default="constant")
    widths = np.zeros((x.ndim, 2), dtype=int)
    widths[op.setting("axes", 3, slice(None))] = np.reshape(op.setting("pads", 1), (2, -1)).T
    crops, widths = np.maximum(-widths, 0), np.maximum(widths, 0)
    x = x[tuple(slice(first, size - last) for (first, last), size in zip(crops, x.shape, strict=True))]
    if mode != "constant":
        return x.view(np.pad(x.index, widths, mode))
    x, fill = together([x, np.array(op.setting("value", 2, 0.0), dtype=float)])
    return x.view(np.pad(x.index, widths, constant_values=fill.index.item()))
