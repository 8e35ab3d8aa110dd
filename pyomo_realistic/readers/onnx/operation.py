"""One node of an ONNX graph with its inputs' values, and the table of operators."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import UnsupportedError
from ...numerics import Array
from .tensors import Tensor


@dataclass(frozen=True, eq=False)
class Labels:
    """`classes[argmax(scores)]`. `source` is the graph's name for the scores."""

    classes: Array
    scores: Tensor
    source: str
    shares: bool = False


@dataclass(frozen=True, eq=False)
class Operation:
    """`inputs` are arrays, tensors, labels or None (omitted). `batch` is the graph's fixed batch size."""

    kind: str
    inputs: list[Any]
    attributes: dict[str, Any]
    input_names: list[str]
    output_names: list[str]
    opset: int
    batch: int

    def tensor(self) -> Tensor:
        """The first input, for operators whose other inputs are settings or weights."""
        if not isinstance(self.inputs[0], Tensor):
            raise UnsupportedError("only its first input may depend on the graph's input.")
        return self.inputs[0]

    def constant(self, position: int, default: Any = None) -> Any:
        value = self.inputs[position] if position < len(self.inputs) else None
        if isinstance(value, Tensor | Labels):
            raise UnsupportedError(
                f"{self.input_names[position]!r} must be a constant, but depends on the graph's input."
            )
        return default if value is None else value

    def setting(self, name: str, position: int | None = None, default: Any = None) -> Any:
        """An attribute, or the input at `position` that replaces it in later opsets, as Python values."""
        value = self.attributes.get(name, default)
        if position is not None:
            value = self.constant(position, value)
        return value.tolist() if isinstance(value, np.ndarray) else value

    def array(self, name: str, default: Any = ()) -> Array:
        """An attribute of an ai.onnx.ml operator, which may also come as a tensor."""
        return np.asarray(self.attributes.get(f"{name}_as_tensor", self.attributes.get(name, default)))


Operator = Callable[[Operation], Any]

OPERATORS: dict[str, Operator] = {}


def operator(*kinds: str) -> Callable[[Operator], Operator]:
    """Register a function that gives an operation's output, or a list of its outputs."""

    def register(function: Operator) -> Operator:
        OPERATORS.update(dict.fromkeys(kinds, function))
        return function

    return register
