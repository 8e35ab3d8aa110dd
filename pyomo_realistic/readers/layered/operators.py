"""The ONNX reader's operators, called by name."""

from math import prod
from typing import Any

from ...errors import UnsupportedError
from ..onnx.operation import OPERATORS, Operation
from ..onnx.tensors import Tensor, Vector, activate, add, scale

_OPSET = 20
#: An activation's name in Keras or OMLT, with its operator and that operator's settings.
_ACTIVATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    **{name: (name.title(), {}) for name in ("relu", "tanh", "sigmoid", "softplus", "softmax", "elu", "selu", "gelu")},
    "leaky_relu": ("LeakyRelu", {"alpha": 0.2}),
    "relu6": ("Clip", {"min": 0.0, "max": 6.0}),
    "hard_sigmoid": ("HardSigmoid", {"alpha": 1 / 6}),
    "exponential": ("Exp", {}),
    "log_softmax": ("LogSoftmax", {}),
}


def inputs(shape: tuple[int, ...]) -> Tensor:
    """A batch of one row."""
    return Vector(prod(shape), kind="input").tensor((1, *shape))


def apply(kind: str, *operands: Any, **settings: Any) -> Tensor:
    names = [""] * len(operands)
    result = OPERATORS[kind](Operation(kind, list(operands), settings, names, [""], _OPSET, 1))
    return result[0] if isinstance(result, list) else result


def activated(x: Tensor, name: Any) -> Tensor:
    if name == "linear":
        return x
    if name in ("silu", "swish"):
        return activate(x, "silu")
    if not isinstance(name, str) or name not in _ACTIVATIONS:
        raise UnsupportedError(f"the activation {name.get('config') if isinstance(name, dict) else name}")
    kind, settings = _ACTIVATIONS[name]
    return apply(kind, x, **settings)


def line(x: Tensor, slope: Any, intercept: Any) -> Tensor:
    return add(scale(x, slope), intercept)
