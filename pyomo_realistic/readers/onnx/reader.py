"""From an ONNX file to a predictor: loading, and the meaning of the graph's outputs."""

import os
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from ...errors import InputError, InputTypeError, MissingFileError, UnsupportedError
from ...numerics import FLOAT32_PRECISION
from ...predictors.function import Function
from ...predictors.links import Link
from ...predictors.network.layers import dense
from ...predictors.predictor import Predictor
from .assembly import affine, network_of
from .interpreter import Interpreter
from .operation import Labels
from .runtime import Runtime
from .shapes import checked_shape
from .signature import Signature
from .tensors import Tensor, add, concatenate, scale
from .trees import ensemble
from .unlabelled import positions


def read_onnx(model: Any, *, input_shape: Sequence[int] | None = None) -> Predictor:
    """Read a `ModelProto`, its bytes, or a path to it.

    `input_shape` is the shape of one input, without the batch axis. Only a graph that leaves sizes open
    needs it.
    """
    model = load_onnx(model)
    signature = Signature(model.graph, checked_shape(input_shape))
    values = Interpreter(model, signature.symbols(), signature.batch).run(model.graph)
    outputs = {declared.name: value for declared, value in zip(model.graph.output, values, strict=True)}
    if any(isinstance(value, Labels) for value in values):
        return _classifier(model, signature, outputs)
    if not any(isinstance(value, Tensor) for value in values):
        raise InputError("The outputs of the ONNX graph do not depend on its input.")

    scores, link = before_link(concatenate(values))
    original = Runtime(model, signature, list(outputs), link=link)
    regressor = any(node.domain == "ai.onnx.ml" for node in model.graph.node) or model.producer_name == "skl2onnx"
    return Predictor(
        signature.features(),
        _function(scores),
        original,
        link=link,
        classes=None if regressor else positions(scores.size),
        probability=None if regressor else "logits",
        precision=FLOAT32_PRECISION,
        shape=signature.shape,
    )


def _classifier(model: onnx.ModelProto, signature: Signature, outputs: dict[str, Any]) -> Predictor:
    (name, labels), *others = [item for item in outputs.items() if isinstance(item[1], Labels)]
    if others:
        raise UnsupportedError(f"The ONNX graph has {len(others) + 1} label outputs; only one is supported.")
    source, shown = labels.source, labels.scores
    for candidate, value in outputs.items():
        if isinstance(value, Tensor) and value.size == shown.size and labels.scores.vector in value.vector.ancestry():
            source, shown = candidate, value
    logits = _logits(shown)
    scores, link = before_link(shown) if logits is None else (logits, cast(Link, "identity"))
    return Predictor(
        signature.features(),
        _function(scores),
        Runtime(model, signature, [source], label=name),
        link=link,
        classes=tuple(labels.classes.tolist()),
        probability="logits" if logits or link == "log_softmax" else "shares" if labels.shares else None,
        shows_probabilities=logits is not None or labels.shares,
        precision=FLOAT32_PRECISION,
        shape=signature.shape,
    )


def _logits(probabilities: Tensor) -> Tensor | None:
    """The scores behind class probabilities, if a softmax or sigmoid gives them: one for two classes."""
    scores, link = before_link(probabilities)
    if link == "softmax":
        return add(scores[1:], scale(scores[:1], -1)) if scores.size == 2 else scores
    if (found := affine(probabilities)) and found[0].kind == "sigmoid":
        vector, (matrix, bias) = found
        if np.array_equal(dense(matrix), [[-1, 1]]) and np.array_equal(bias, [1, 0]):
            return vector.argument
    return None


def before_link(output: Tensor) -> tuple[Tensor, Link]:
    vector, index = output.vector, output.index.ravel()
    whole = np.array_equal(np.sort(index), np.arange(vector.size))
    if vector.kind in ("sigmoid", "exp") or (vector.kind in ("softmax", "log_softmax") and whole):
        return vector.argument[index], cast(Link, vector.kind)
    if vector.kind == "softmax" and (vector.size, len(index)) == (2, 1):
        return add(vector.argument[index], scale(vector.argument[1 - index], -1)), "sigmoid"
    return output.ravel(), "identity"


def _function(scores: Tensor) -> Function:
    has_trees = any(vector.kind == "trees" for vector in scores.vector.ancestry())
    if has_trees and (found := affine(scores)) and found[0].kind == "trees":
        return ensemble(*found)
    return network_of(scores)


def load_onnx(source: Any) -> onnx.ModelProto:
    model, what = source, "The model"
    try:
        if isinstance(source, bytes):
            model, what = onnx.ModelProto(), "The byte string"
            model.ParseFromString(source)
        elif isinstance(source, str | os.PathLike):
            what = f"The file {os.fspath(source)!r}"
            model = onnx.load(source, "protobuf")
    except FileNotFoundError as error:
        raise MissingFileError(f"{what} does not exist. Pass the path of an ONNX model.") from error
    except (DecodeError, OSError, ValueError, onnx.checker.ValidationError) as error:
        raise InputError(f"{what} cannot be read as ONNX: {error}") from error
    if not isinstance(model, onnx.ModelProto):
        raise InputTypeError(f"Expected an ONNX model, its bytes or a path, not {type(source).__name__}.")
    if not model.graph.input or not model.graph.output:
        raise InputError(f"{what} holds no ONNX graph with inputs and outputs.")
    if any(map(onnx.external_data_helper.uses_external_data, model.graph.initializer)):
        raise InputError("The ONNX model keeps its weights in an external data file. Pass the model's path.")
    return onnx.inliner.inline_local_functions(model) if model.functions else model
