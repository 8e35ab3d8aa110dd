"""Affine operators and activations."""

from functools import reduce
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from ...errors import UnsupportedError
from .gates import gated
from .operation import Labels, Operation, operator
from .tensors import Tensor, Value, activate, add, blockwise, divide, largest, maximum, relu, scale

_NO_LIMIT = float(np.finfo(np.float32).max)  # Clip's default, which exporters also write out.
_SELU = 1.6732632423543772, 1.0507009873554805


@operator("Add", "Sum")
def _add(op: Operation) -> Tensor:
    return add(*op.inputs)


@operator("Mean")
def _mean(op: Operation) -> Tensor:
    return scale(add(*op.inputs), 1 / len(op.inputs))


@operator("Sub")
def _sub(op: Operation) -> Tensor:
    return add(op.inputs[0], scale(op.inputs[1], -1))


@operator("Neg")
def _neg(op: Operation) -> Tensor:
    return scale(op.tensor(), -1)


@operator("Mul")
def _mul(op: Operation) -> Tensor:
    if all(isinstance(factor, Tensor) for factor in op.inputs) and (product := gated(*op.inputs)):
        return product
    varying = 0 if isinstance(op.inputs[0], Tensor) else 1
    return scale(op.inputs[varying], op.constant(1 - varying))


@operator("Div")
def _div(op: Operation) -> Tensor:
    divisor = op.constant(1).astype(float)
    if not divisor.all():
        raise UnsupportedError("it divides by zero.")
    return divide(op.tensor(), divisor)


def matmul(left: Value, right: Value) -> Tensor:
    if isinstance(left, Tensor) and isinstance(right, Tensor):
        raise UnsupportedError("both of its factors depend on the graph's input, so it is not linear.")
    if isinstance(right, Tensor):
        if left.ndim == 1 or right.ndim == 1:
            return matmul(_swapped(right), _swapped(left))
        return _swapped(matmul(_swapped(right), _swapped(left)))
    assert isinstance(left, Tensor)
    if right.ndim > 2:
        raise UnsupportedError(f"its constant factor is a stack of matrices, of shape {right.shape}.")
    if left.shape[-1] != len(right):
        raise ValueError(f"shapes {left.shape} and {right.shape} do not multiply")
    return blockwise(left, right.reshape(len(right), -1).astype(float), left.shape[:-1] + right.shape[1:])


def _swapped(value: Any) -> Any:
    return value if value.ndim < 2 else value.transpose([*range(value.ndim - 2), -1, -2])


@operator("MatMul")
def _matmul(op: Operation) -> Tensor:
    return matmul(*op.inputs)


@operator("Gemm")
def _gemm(op: Operation) -> Tensor:
    a, b, *added = op.inputs
    a, b = _swapped(a) if op.setting("transA") else a, _swapped(b) if op.setting("transB") else b
    product = matmul(a, b) if isinstance(a, Tensor) or isinstance(b, Tensor) else a.astype(float) @ b
    if (alpha := op.setting("alpha", default=1.0)) != 1:
        product = scale(product, alpha)
    return add(product, *(scale(c, op.setting("beta", default=1.0)) for c in added if c is not None))


@operator("BatchNormalization")
def _batch_normalization(op: Operation) -> Tensor:
    if op.setting("training_mode") or any(op.output_names[1:]):
        raise UnsupportedError("it uses the statistics of each batch. Export the model in evaluation mode.")
    x = op.tensor()
    gain, shift, mean, variance = (op.constant(k).astype(float).reshape(-1, *[1] * (x.ndim - 2)) for k in range(1, 5))
    factor = gain / np.sqrt(variance + op.setting("epsilon", default=1e-5))
    return add(scale(x, factor), shift - mean * factor)


def reduce_last(x: Tensor, how: str) -> Tensor:
    """The "Sum", "Mean", "Max" or "Min" over the last axis."""
    if how == "Max":
        return largest(x)
    if how == "Min":
        return scale(largest(scale(x, -1)), -1)
    column = np.full((x.shape[-1], 1), 1 / x.shape[-1] if how == "Mean" else 1.0)
    return blockwise(x, sparse.csc_array(column), x.shape[:-1])


@operator("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin")
def _reduce(op: Operation) -> Tensor:
    x, axes = op.tensor(), op.setting("axes", 1)
    if axes in (None, []):
        axes = [] if op.setting("noop_with_empty_axes") else range(x.ndim)
    axes = [axis % x.ndim for axis in np.ravel(axes).astype(int)]
    others = [axis for axis in range(x.ndim) if axis not in axes]
    groups = x.transpose([*others, *axes]).reshape([*(x.shape[axis] for axis in others), -1])
    result = reduce_last(groups, op.kind.removeprefix("Reduce"))
    return result.view(np.expand_dims(result.index, axes)) if op.setting("keepdims", default=1) else result


@operator("Relu")
def _relu(op: Operation) -> Tensor:
    return relu(op.tensor())


@operator("LeakyRelu")
def _leaky_relu(op: Operation) -> Tensor:
    return relu(op.tensor(), op.setting("alpha", default=0.01))


@operator("PRelu")
def _parametric_relu(op: Operation) -> Tensor:
    return relu(op.tensor(), op.constant(1))


@operator("Abs")
def _abs(op: Operation) -> Tensor:
    return relu(op.tensor(), -1.0)


@operator("Max")
def _max(op: Operation) -> Value:
    return reduce(maximum, op.inputs)


@operator("Min")
def _min(op: Operation) -> Tensor:
    return scale(reduce(maximum, [scale(value, -1) for value in op.inputs]), -1)


@operator("Clip")
def _clip(op: Operation) -> Tensor:
    low, high = op.setting("min", 1, -_NO_LIMIT), op.setting("max", 2, _NO_LIMIT)
    return _clipped(op.tensor(), np.asarray(low).item(), np.asarray(high).item())


@operator("HardSigmoid")
def _hard_sigmoid(op: Operation) -> Tensor:
    line = add(scale(op.tensor(), op.setting("alpha", default=0.2)), op.setting("beta", default=0.5))
    return _clipped(line, 0.0, 1.0)


def _clipped(x: Tensor, low: float, high: float) -> Tensor:
    """`low + relu(x - low) - relu(x - high)`, which takes one layer."""
    if low <= -_NO_LIMIT:
        return x if high >= _NO_LIMIT else add(high, scale(relu(add(high, scale(x, -1))), -1))
    low = min(low, high)
    above = add(low, relu(add(x, -low)))
    return above if high >= _NO_LIMIT else add(above, scale(relu(add(x, -high)), -1))


@operator("Tanh", "Sigmoid", "Softplus", "Exp", "Erf")
def _smooth(op: Operation) -> Tensor:
    return activate(op.tensor(), op.kind.lower())


@operator("Gelu")
def _gelu(op: Operation) -> Tensor:
    return activate(op.tensor(), "tanh_gelu" if op.setting("approximate") == "tanh" else "gelu")


@operator("Swish")
def _swish(op: Operation) -> Tensor:
    rate = op.setting("alpha", default=1.0)
    return scale(activate(scale(op.tensor(), rate), "silu"), 1 / rate)


@operator("Elu", "Selu", "Celu")
def _elu(op: Operation) -> Tensor:
    x, (alpha, gamma) = op.tensor(), _SELU if op.kind == "Selu" else (1.0, 1.0)
    alpha, gamma = op.setting("alpha", default=alpha), op.setting("gamma", default=gamma)
    if op.kind == "Celu":
        return scale(activate(scale(x, 1 / alpha), "elu"), alpha)
    # The plain ELU is smooth. Any other has a kink at zero.
    curved = scale(activate(x, "elu"), alpha)
    return scale(curved if alpha == 1 else add(curved, scale(relu(x), 1 - alpha)), gamma)


@operator("Softmax", "LogSoftmax")
def _softmax(op: Operation) -> Tensor:
    x = op.tensor()
    # Until opset 13 the axes from `axis` on counted as one.
    axis = op.setting("axis", default=1 if op.opset < 13 else -1)
    span = prod(x.shape[axis:]) if op.opset < 13 else x.shape[axis]
    _require_whole(x, span)
    return activate(x, "softmax" if op.kind == "Softmax" else "log_softmax")


@operator("ArgMax")
def _arg_max(op: Operation) -> Labels:
    x = op.tensor()
    _require_whole(x, x.shape[op.setting("axis", default=0)])
    if op.setting("select_last_index"):
        raise UnsupportedError("with select_last_index, ties go to the last class and not the first.")
    return Labels(np.arange(x.size), x, op.input_names[0])


def _require_whole(x: Tensor, span: int) -> None:
    if span != x.size:
        raise UnsupportedError(f"it must span one row's whole tensor, but spans {span} of {x.size} entries.")
