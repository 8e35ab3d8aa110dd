"""Choose the reader for a model."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from ..errors import InputError, InputTypeError, UnsupportedError
from ..features import converted
from ..predictors.predictor import Predictor
from .check import check
from .tabular import read_any

Reader = Callable[[Any], Any]

_MOST_WRAPPERS, _MOST_EXAMPLES = 100, 200
_registered: list[tuple[Any, Reader]] = []


def register_reader(kind: type | Callable[[Any], bool], reader: Reader | None = None) -> Any:
    """Teach `read_predictor` a kind of model: the instances of a class, or whatever a predicate accepts.

    `reader(model)` returns a `Predictor`, or any other model that can be read. Later registrations win,
    also over the built-in readers. Without `reader`, this is a decorator.
    """
    if not callable(kind):
        raise InputTypeError(f"`kind` must be a class or a predicate, not {kind!r}.")
    if reader is None:
        return partial(register_reader, kind)
    if not callable(reader):
        raise InputTypeError(f"`reader` must be a function of the model, not {reader!r}.")
    _registered.append((kind, reader))
    return reader


def read_predictor(
    model: Any, *, input_shape: tuple[int, ...] | None = None, lipschitz: float | None = None, rows: Any = None
) -> Predictor:
    """Read a fitted model, and check the result against the model's own predictions.

    `model` is an estimator or pipeline, a booster, a torch module, a Keras model, an OMLT network, an ONNX model (or
    its bytes or path), or a kind given to `register_reader`. Anything else that has `predict`, and any function of a
    batch of rows, is known through its values alone: its `function.obstacle` says why. A `Predictor` is returned as
    it is.

    `input_shape` is the shape of one input, without the batch axis (torch and ONNX). `lipschitz` bounds the
    change of each output by that multiple of the l2 distance between inputs (torch). `rows` are examples of the
    inputs, for a model that does not tell its features.
    """
    if isinstance(model, Predictor):
        _refuse_options(model, input_shape=input_shape, lipschitz=lipschitz)
        return model
    name, model = type(model).__name__, _unwrap(model)
    options: dict[str, Any] = {"input_shape": input_shape, "lipschitz": lipschitz}
    if isinstance(model, Predictor):
        check(read_predictor(model, input_shape=input_shape, lipschitz=lipschitz), name)
        return model
    if _is_torch(model):
        from .torch import read_torch

        predictor = read_torch(model, input_shape=input_shape, lipschitz=lipschitz)
    elif _is_onnx(model):
        from .onnx import load_onnx, read_onnx

        _refuse_options(model, lipschitz=lipschitz)
        model = load_onnx(model)  # The file may be gone by the time that a pickle is opened.
        check(predictor := read_onnx(model, input_shape=input_shape), name)
    elif _is_layered(model):
        from .layered import read_layered

        _refuse_options(model, **options)
        predictor = read_layered(model)
    else:
        _refuse_options(model, **options)
        options = {"rows": _examples(rows)}
        predictor = read_any(model, name, _Unwrapper(), options["rows"])
    return replace(predictor, source=partial(read_predictor, model, **options))


def read_for_inputs(model: Any, shape: tuple[int, ...], rows: Any = None) -> Predictor:
    """`read_predictor`, given the inputs' shape and examples, in case the model cannot tell its own."""
    return read_predictor(model, input_shape=shape if _is_torch(_unwrap(model)) else None, rows=rows)


def _examples(rows: Any) -> Any:
    """A few of the rows, as a frame. A pickle keeps them."""
    if rows is None:
        return None
    frame = pd.DataFrame(converted(rows))
    return frame.iloc[:: 1 + len(frame) // _MOST_EXAMPLES].infer_objects()


class _Unwrapper(dict[int, Any]):
    """Reads each network inside an estimator, once, and applies the registered readers to its other parts."""

    def __call__(self, model: Any) -> Any:
        if id(model) not in self:
            inner = _unwrap(model)
            is_network = _is_torch(inner) or _is_onnx(inner) or _is_layered(inner)
            self[id(model)] = model, read_predictor(inner) if is_network else inner
        return self[id(model)][1]


def _is_torch(model: Any) -> bool:
    return _derives_from(model, "torch", "Module") and not _is_layered(model)


def _is_onnx(model: Any) -> bool:
    return isinstance(model, str | bytes | os.PathLike) or _derives_from(model, "onnx", "ModelProto")


def _is_layered(model: Any) -> bool:
    return _derives_from(model, "keras", "Model") or _derives_from(model, "omlt", "NetworkDefinition")


def _unwrap(model: Any) -> Any:
    """`model` after the registered readers. One that returns its argument leaves it to the built-in ones."""
    for _ in range(_MOST_WRAPPERS):
        reader = next((reader for kind, reader in reversed(_registered) if _matches(model, kind)), None)
        if reader is None:
            return model
        inner = reader(model)
        if inner is None:
            raise InputTypeError(f"The reader registered for {type(model).__name__} returned None, not a model.")
        if inner is model or isinstance(inner, Predictor):
            return inner
        model = inner
    raise UnsupportedError(f"The registered readers keep returning models like {type(model).__name__}.")


def _matches(model: Any, kind: Any) -> bool:
    return isinstance(model, kind) if isinstance(kind, type) else bool(kind(model))


def _derives_from(model: Any, package: str, name: str) -> bool:
    """`isinstance`, without importing the package."""
    return any(c.__name__ == name and c.__module__.startswith(package) for c in type(model).__mro__)


def _refuse_options(model: Any, **options: Any) -> None:
    takers = {"input_shape": "torch and ONNX models", "lipschitz": "torch modules"}
    for option, value in options.items():
        if value is not None:
            raise InputError(
                f"`{option}` applies to {takers[option]}, not to this {type(model).__name__}. Leave it out."
            )
