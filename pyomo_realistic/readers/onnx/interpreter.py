"""Runs a graph's nodes in order, on constants and symbolic tensors."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ...errors import InputError, RealisticError, UnsupportedError
from . import arithmetic, classical, movement, trees, windows  # noqa: F401  (they register the operators)
from .operation import OPERATORS, Labels, Operation
from .tensors import Tensor

_RESHAPING = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}
_TAKING_LABELS = {"Cast", "CastLike", "Gather", "ai.onnx.ml.ArrayFeatureExtractor"}


class Interpreter:
    """A node that cannot be read yields its error as a value, so it matters only if an output needs it."""

    def __init__(self, model: onnx.ModelProto, inputs: dict[str, Tensor], batch: int) -> None:
        self.values: dict[str, Any] = {"": None, **inputs}
        self._opsets = {_domain(entry.domain): entry.version for entry in model.opset_import}
        self._batch = batch

    def run(self, graph: onnx.GraphProto) -> list[Any]:
        """The values of the graph's declared outputs."""
        self.values.update((tensor.name, _array(tensor)) for tensor in graph.initializer)
        for node in graph.node:
            try:
                results = self._results(node)
            except RealisticError as error:
                results = [error] * len(node.output)
            unread = UnsupportedError(f"Only the first output of {_title(node)} is supported.")
            for position, name in enumerate(node.output):
                if name:
                    self.values[name] = results[position] if position < len(results) else unread
        return [self._value(output.name) for output in graph.output]

    def _value(self, name: str) -> Any:
        if name not in self.values:
            raise InputError(f"The ONNX graph is broken: it uses {name!r} before anything defines it.")
        if isinstance(self.values[name], RealisticError):
            raise self.values[name]
        return self.values[name]

    def _results(self, node: onnx.NodeProto) -> list[Any]:
        inputs = [self._value(name) for name in node.input]
        try:
            results = self._apply(node, inputs)
        except UnsupportedError as error:
            raise UnsupportedError(f"Cannot read {_title(node)}: {error}") from None
        except (ValueError, TypeError, IndexError, KeyError, AttributeError, RuntimeError) as error:
            raise InputError(f"Cannot read {_title(node)}, which is malformed: {error}.") from error
        return results if isinstance(results, list) else [results]

    def _apply(self, node: onnx.NodeProto, inputs: list[Any]) -> Any:
        kind = f"{_domain(node.domain)}.{node.op_type}".lstrip(".")
        attributes = {attribute.name: _attribute(attribute) for attribute in node.attribute}
        op = Operation(
            kind, inputs, attributes, list(node.input), list(node.output), self._opsets.get("", 1), self._batch
        )
        if kind == "Constant" and "value" in attributes:
            return attributes["value"]
        if kind == "If":
            return self.run(attributes["then_branch" if op.constant(0).item() else "else_branch"])
        if kind == "Identity" or (kind in _RESHAPING and isinstance(inputs[0], Labels)):
            return inputs[0]
        if not any(isinstance(value, Tensor | Labels) for value in inputs):
            return self._fold(node, inputs)
        if kind not in OPERATORS:
            raise UnsupportedError("this operator is not supported. If it comes from torch, pass the module.")
        if kind not in _TAKING_LABELS and any(isinstance(value, Labels) for value in inputs):
            raise UnsupportedError("it computes with a class label.")
        return OPERATORS[kind](op)

    def _fold(self, node: onnx.NodeProto, inputs: list[Any]) -> list[Any]:
        from onnx.reference import ReferenceEvaluator  # Slow to import, and plain graphs do without it.

        if node.op_type.startswith("Random") or node.op_type in ("Bernoulli", "Multinomial"):
            raise UnsupportedError("its result is random.")
        feeds = {name: value for name, value in zip(node.input, inputs, strict=True) if name}
        ends = [[helper.make_empty_tensor_value_info(name) for name in names] for names in (feeds, node.output)]
        evaluator = ReferenceEvaluator(helper.make_graph([node], "constant", *ends), opsets=self._opsets)
        return [np.asarray(value) for value in evaluator.run(None, feeds)]


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _title(node: onnx.NodeProto) -> str:
    return f"the ONNX operator {node.op_type} (node {node.name or next(iter(node.output), '')!r})"


def _array(tensor: onnx.TensorProto) -> Any:
    try:
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError) as error:
        raise InputError(f"The ONNX model's constant {tensor.name!r} is broken: {error}.") from error


def _attribute(attribute: onnx.AttributeProto) -> Any:
    if attribute.type == attribute.TENSOR:
        return _array(attribute.t)
    if attribute.type == attribute.STRING:
        return attribute.s.decode()
    if attribute.type == attribute.STRINGS:
        return [text.decode() for text in attribute.strings]
    return helper.get_attribute_value(attribute)
