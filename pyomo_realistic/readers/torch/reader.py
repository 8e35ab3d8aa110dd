"""torch modules: a `Network` where the ONNX reader can write one, and otherwise values and gradients."""

import copy
import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from math import inf
from numbers import Real
from typing import Any

import numpy as np
import torch

from ...errors import InputError, RealisticError, UnsupportedError
from ...features import Features
from ...predictors.predictor import Predictor
from ..check import check, gist
from ..onnx import read_onnx
from ..onnx.shapes import candidate_shapes, checked_shape
from ..onnx.unlabelled import positions
from .function import TorchFunction

logger = logging.getLogger(__package__)

_MOST_WEIGHTS = 20_000_000
_MOST_ACTIVATIONS = 2_000_000


def read_torch(module: Any, *, input_shape: Sequence[int] | None = None, lipschitz: float | None = None) -> Predictor:
    """Read a module as it behaves in evaluation mode, check the result, and leave the module as it is.

    `input_shape` is the shape of one input, without the batch axis. `lipschitz` bounds the change of each
    output by that multiple of the l2 distance; a `Network` has tighter bounds of its own and needs none.
    """
    if lipschitz is not None and not (isinstance(lipschitz, Real) and 0 < float(lipschitz) < inf):
        raise InputError(f"`lipschitz` must be a positive number, not {lipschitz!r}.")
    if any(map(torch.nn.parameter.is_lazy, module.parameters())):
        raise InputError(f"The {type(module).__name__} has uninitialised lazy layers. Train it first.")
    function = _probed(module, checked_shape(input_shape))
    try:
        return _as_network(function)
    except RealisticError as reason:
        logger.info("The %s is read as a differentiable model. %s", type(module).__name__, reason)
        function.obstacle = f"the torch module {type(module).__name__} ({_culprit(module, reason)})"
    if lipschitz is not None and function.link != "identity":
        raise InputError(
            f"`lipschitz` must bound the scores, but the module ends in {function.link}. Remove that step."
        )
    function.lipschitz = lipschitz
    if lipschitz is not None:
        function.obstacle = None
    function.require_gradients()
    predictor = Predictor(
        Features.positional(function.n_inputs),
        function,
        function,
        link=function.link,
        classes=positions(function.n_outputs),
        probability="logits",
        precision=function.precision,
        shape=function.shape,
    )
    check(predictor, type(module).__name__)
    return predictor


def _culprit(module: Any, reason: Exception) -> str:
    """The layer in whose scope the exporter put the operator that was refused, or else the reason itself."""
    if found := re.search(r"operator (\w+) \(node '([^']*)/", str(reason)):
        scope = found[2].rpartition("/")[2].removeprefix("module.")
        kinds = {type(layer).__name__ for name, layer in module.named_modules() if f".{name}".endswith(f".{scope}")}
        return f"its {kinds.pop()}" if len(kinds) == 1 else f"its operator {found[1]}"
    return gist(reason)


def _probed(module: Any, shape: tuple[int, ...] | None) -> TorchFunction:
    """The module on the first shape that it accepts in batches, or else one row at a time."""
    name, layers = type(module).__name__, list(module.modules())
    features = next((layer.in_features for layer in layers if hasattr(layer, "in_features")), None)
    convolutions = (layer for layer in layers if hasattr(layer, "in_channels") and hasattr(layer, "kernel_size"))
    convolution = next(((layer.in_channels, np.size(layer.kernel_size)) for layer in convolutions), None)
    failures, row_by_row = [], []
    for candidate in candidate_shapes(shape, features, convolution):
        try:
            function = TorchFunction(module, candidate)
        except RealisticError:
            raise
        except Exception as error:  # The user's own `forward` may raise anything.
            failures.append(f" With shape {candidate}: {type(error).__name__}: {error}")
            continue
        if function.takes_batches:
            return function
        row_by_row.append(function)  # A convolution can mistake a batch of one for a single channel.
    if row_by_row:
        return row_by_row[0]
    raise InputError(
        f"Pass `input_shape` with the shape of one input of the {name}, without the batch axis." + "".join(failures[:1])
    )


def _as_network(function: TorchFunction) -> Predictor:
    if function.cost > _MOST_WEIGHTS or function.activations > _MOST_ACTIVATIONS:
        raise UnsupportedError("It is too large to hold as matrices.")
    if function.branches:
        raise UnsupportedError("Its Python code reads the values of tensors, so one trace does not describe it.")
    try:
        if function.writes_through_aliases():
            raise UnsupportedError("It writes through a view or uses `.data`, which a trace may drop.")
        predictor = read_onnx(function.exported())
        original = copy.copy(function)  # `function` keeps its own link, in case the check fails.
        original.link = predictor.link
        predictor = replace(predictor, original=original, precision=function.precision)
        check(predictor, "trace")
    except RealisticError:
        raise
    except Exception as error:  # The exporter's errors share no other base, and it runs the user's code.
        raise UnsupportedError(f"It cannot be exported to ONNX: {type(error).__name__}: {error}") from error
    return predictor
