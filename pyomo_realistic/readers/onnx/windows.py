"""Convolution and pooling, in any number of dimensions."""

from collections.abc import Sequence
from math import prod

import numpy as np
from scipy import sparse

from ...errors import UnsupportedError
from ...numerics import Array
from .arithmetic import reduce_last
from .operation import Operation, operator
from .tensors import Tensor, add, blockwise, check_weights, largest

_PADDING, _OVERHANG = -1, -2


@operator("Conv")
def _conv(op: Operation) -> Tensor:
    x, kernels = op.tensor(), op.constant(1).astype(float)
    groups, (filters, depth) = op.setting("group", default=1), kernels.shape[:2]
    if x.shape[1] != groups * depth:
        raise ValueError(f"it takes {groups * depth} channels, but its input has shape {x.shape}")
    windows, shape = _windows(op, x, kernels.shape[2:])
    check_weights(x, filters * depth * windows.size)

    # Axes: filter, output position, channel within the group, place in the window.
    area = prod(x.shape[2:])
    channels = (np.arange(filters) // (filters // groups) * depth)[:, None] + np.arange(depth)
    rows = channels[:, None, :, None] * area + windows[:, None, :]
    values = np.broadcast_to(kernels.reshape(filters, 1, depth, -1), rows.shape)
    inside = (windows >= 0)[:, None, :] & (values != 0)
    starts = np.append(0, inside.sum(axis=(2, 3)).cumsum())
    matrix = sparse.csc_array((values[inside], rows[inside], starts), shape=(x.shape[1] * area, filters * len(windows)))
    bias = op.constant(2, np.zeros(filters)).reshape(-1, *[1] * len(shape))
    return add(blockwise(x, matrix, (x.shape[0], filters, *shape)), bias)


@operator("AveragePool")
def _average_pool(op: Operation) -> Tensor:
    x = op.tensor()
    windows, shape = _windows(op, x, op.setting("kernel_shape"))
    counts = (windows >= (_PADDING if op.setting("count_include_pad") else 0)).sum(axis=1)
    position, place = np.nonzero(windows >= 0)
    matrix = sparse.csc_array(
        (1 / counts[position], (windows[position, place], position)), shape=(prod(x.shape[2:]), len(windows))
    )
    return blockwise(x, matrix, (*x.shape[:2], *shape))


@operator("MaxPool")
def _max_pool(op: Operation) -> Tensor:
    x = op.tensor()
    windows, shape = _windows(op, x, op.setting("kernel_shape"))
    # Padding goes last and repeats an entry of its window, which leaves the maximum as it is.
    windows = -np.sort(-windows, axis=1)
    if (windows[:, 0] < 0).any():
        raise UnsupportedError("one of its windows holds only padding.")
    windows = np.where(windows < 0, windows[:, :1], windows)
    return largest(x.reshape((*x.shape[:2], -1))[..., windows]).reshape((*x.shape[:2], *shape))


@operator("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(op: Operation) -> Tensor:
    x = op.tensor()
    pooled = reduce_last(x.reshape((*x.shape[:2], -1)), "Max" if op.kind == "GlobalMaxPool" else "Mean")
    return pooled.reshape((*x.shape[:2], *[1] * (x.ndim - 2)))


def _windows(op: Operation, x: Tensor, kernel: Sequence[int]) -> tuple[Array, tuple[int, ...]]:
    """For each output position, the flat input positions in its window; and the output's spatial shape."""
    sizes, rank = np.array(x.shape[2:]), x.ndim - 2
    if len(kernel) != rank:
        raise ValueError(f"its kernel_shape {list(kernel)} does not fit an input of shape {x.shape}")
    strides, dilations = (np.array(op.setting(name) or [1] * rank) for name in ("strides", "dilations"))
    reach = (np.array(kernel) - 1) * dilations + 1
    pads, mode = np.reshape(op.setting("pads") or [0] * 2 * rank, (2, rank)), op.setting("auto_pad")
    if mode in ("SAME_UPPER", "SAME_LOWER"):
        total = np.maximum((-(-sizes // strides) - 1) * strides + reach - sizes, 0)
        before = (total + (mode == "SAME_LOWER")) // 2
        pads = np.array([before, total - before])
    room = sizes + pads.sum(axis=0) - reach
    counts = room // strides + 1
    if op.setting("ceil_mode"):
        # A last, partial window counts if it starts before the end of the input.
        counts += (room % strides > 0) & (counts * strides < sizes + pads[0])
    overhang = np.maximum((counts - 1) * strides - room, 0)

    grid = np.pad(np.arange(sizes.prod()).reshape(sizes), pads.T, constant_values=_PADDING)
    grid = np.pad(grid, [(0, extra) for extra in overhang], constant_values=_OVERHANG)
    steps = tuple(slice(None, None, step) for step in (*strides, *dilations))
    windows = np.lib.stride_tricks.sliding_window_view(grid, tuple(reach))[steps]
    return windows.reshape(-1, prod(kernel)), windows.shape[:rank]
