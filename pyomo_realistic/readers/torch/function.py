"""Running a torch module on NumPy rows, without changing it."""

import io
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import torch

from ...errors import InputTypeError, UnsupportedError
from ...numerics import FLOAT32_PRECISION, FLOAT64_STEP, SLACK, Array
from ...predictors.differentiable import Differentiable
from ...predictors.function import Pullback
from ...predictors.links import Link
from ..onnx.unlabelled import winners
from .watch import AliasWatch, LinkWatch, Survey

_MOST_ROWS = 4096
_BATCH_ACTIVATIONS = {"cpu": 2**27, "accelerator": 2**30}
_PRECISION = {torch.float64: FLOAT64_STEP, torch.float32: FLOAT32_PRECISION, torch.float16: 1e-5, torch.bfloat16: 1e-4}
#: Guesses: the activations of a module whose steps are hidden, as in a ResNet, and an accelerator's speed in CPUs.
_ACTIVATIONS_PER_INPUT, _ACCELERATION = 250, 50

_mode_lock = threading.RLock()


class TorchFunction(Differentiable):
    """A module on rows of flattened inputs, in mini-batches. It also serves as the predictor's original."""

    def __init__(self, module: Any, shape: tuple[int, ...]) -> None:
        self.module, self.shape, self.n_inputs = module, shape, prod(shape)
        self.link: Link = "identity"
        points = np.random.default_rng(0).uniform(size=(2, self.n_inputs))
        with torch.no_grad(), Survey() as watch:
            output = _output(self._call(self._tensor(points[:1])))
        self.n_outputs, self.link = output.numel(), watch.last_step(output)[0]
        self.cost = max(watch.weights, sum(parameter.numel() for parameter in module.parameters()))
        self.activations, self.branches = watch.activations, watch.branches
        if isinstance(module, torch.jit.ScriptModule):
            self.activations = _ACTIVATIONS_PER_INPUT * self.n_inputs
        on_cpu = output.device.type == "cpu"
        self.cost //= 1 if on_cpu else _ACCELERATION
        # Accelerators run float32 convolutions with fewer digits.
        self.precision = max(_PRECISION[self._like.dtype], 0 if on_cpu else _PRECISION[torch.float16])
        budget = _BATCH_ACTIVATIONS["cpu" if on_cpu else "accelerator"]
        self.batch_size = int(np.clip(budget // self.activations, 1, _MOST_ROWS))
        self.takes_batches = not self.branches and self._keeps_rows_apart(points, output)
        if not self.takes_batches:
            self.batch_size = 1

    def predict(self, points: Array) -> Array:
        return self._run(points, self.link)

    def linearise(self, points: Array) -> tuple[Array, Pullback]:
        # One mini-batch keeps its graph. Several are run again, which bounds the memory.
        kept = self._traced(points) if 0 < len(points) <= self.batch_size else None

        def pullback(weights: Array) -> Array:
            weights = np.broadcast_to(weights, (len(points), self.n_outputs))
            gradients = np.empty(points.shape, _float_type(points))
            for rows in self._batches(points):
                x, scores = kept or self._traced(points[rows])
                given = torch.tensor(np.ascontiguousarray(weights[rows]), dtype=scores.dtype, device=scores.device)
                gradients[rows] = _array(torch.autograd.grad(scores, x, given, retain_graph=bool(kept))[0])
            return gradients

        return _array(kept[1]).astype(_float_type(points)) if kept else self.predict(points), pullback

    def values(self, rows: pd.DataFrame) -> Array:
        return self._run(rows.to_numpy(dtype=float), "identity")

    def labels(self, rows: pd.DataFrame) -> Array:
        return winners(self.values(rows), self.link)

    def require_gradients(self) -> None:
        try:
            self.linearise(np.full((1, self.n_inputs), 0.5))[1](np.ones(self.n_outputs))
        except RuntimeError as error:
            raise UnsupportedError(
                f"The {type(self.module).__name__} is neither piecewise linear nor differentiable: {error}"
            ) from error

    def writes_through_aliases(self) -> bool:
        """Whether a step changes one tensor by way of another, as through a view or `.data`."""
        with torch.inference_mode(False), torch.no_grad(), AliasWatch() as watch:
            output = _output(self._call(self._tensor(np.full((1, self.n_inputs), 0.5))))
        watch.use(output)
        return watch.aliased

    def exported(self) -> bytes:
        """ONNX by tracing, which takes milliseconds where `torch.export` takes seconds."""
        file, example = io.BytesIO(), self._tensor(np.full((1, self.n_inputs), 0.5)).reshape(1, *self.shape)
        module = self.module if isinstance(self.module, torch.jit.ScriptModule) else _OneOutput(self.module)
        with _evaluating(module), warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                module,
                (example,),
                file,
                dynamo=False,
                opset_version=20,
                do_constant_folding=False,
                training=torch.onnx.TrainingMode.PRESERVE,
                # Unknown operators are left for the reader to refuse: a failed export prints its graph.
                operator_export_type=torch.onnx.OperatorExportTypes.ONNX_FALLTHROUGH,
            )
        return file.getvalue()

    @property
    def _like(self) -> Any:
        """A tensor with the module's present device and type."""
        tensors = (t for group in (self.module.parameters(), self.module.buffers()) for t in group)
        return next((tensor for tensor in tensors if tensor.is_floating_point()), torch.empty(0))

    def _tensor(self, points: Array) -> Any:
        like = self._like
        return torch.tensor(np.ascontiguousarray(points), dtype=like.dtype, device=like.device)

    def _call(self, x: Any) -> Any:
        with _evaluating(self.module):
            return self.module(x.reshape(len(x), *self.shape).clone())  # The first step may work in place.

    def _before(self, x: Any, link: Link) -> Any:
        """The module's values before its last step `link`, one row for each of `x`."""
        if link == "identity":
            return _output(self._call(x)).reshape(len(x), -1)
        with LinkWatch() as watch:
            output = _output(self._call(x))
        return watch.last_step(output)[1].reshape(len(x), -1)

    def _run(self, points: Array, link: Link) -> Array:
        results = np.empty((len(points), self.n_outputs), _float_type(points))
        with torch.no_grad():
            for rows in self._batches(points):
                results[rows] = _array(self._before(self._tensor(points[rows]), link))
        return results

    def _traced(self, points: Array) -> tuple[Any, Any]:
        with torch.inference_mode(False), torch.enable_grad():
            x = self._tensor(points).requires_grad_()
            return x, self._before(x, self.link)

    def _batches(self, points: Array) -> Iterator[slice]:
        return (slice(start, start + self.batch_size) for start in range(0, len(points), self.batch_size))

    def _keeps_rows_apart(self, points: Array, first: Any) -> bool:
        try:
            together, alone = self._run(points, "identity")[0], _array(first).ravel()
        except (RuntimeError, ValueError):
            return False
        return np.allclose(together, alone, rtol=0, atol=100 * max(self.precision, SLACK) * max(1, np.abs(alone).max()))


class _OneOutput(torch.nn.Module):
    def __init__(self, module: Any) -> None:
        super().__init__()
        self.module = module

    def forward(self, x: Any) -> Any:
        return _output(self.module(x.clone()))


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    """Evaluation mode by the flags alone: `train()` would overwrite those of layers that the user froze."""
    with _mode_lock:
        training = [layer for layer in module.modules() if layer.training]
        try:
            for layer in training:
                layer.training = False
            yield
        finally:
            for layer in training:
                layer.training = True


def _output(result: Any) -> Any:
    result = result.get("logits", result) if isinstance(result, Mapping) else getattr(result, "logits", result)
    if isinstance(result, tuple | list) and result:
        parts = [_output(part) for part in result]
        return parts[0] if len(parts) == 1 else torch.cat([part.reshape(len(part), -1) for part in parts], 1)
    if not (isinstance(result, torch.Tensor) and result.is_floating_point()):
        raise InputTypeError(
            "The module must return a float tensor, a tuple of them or an object with `logits`, "
            f"not {getattr(result, 'dtype', type(result).__name__)}."
        )
    return result


def _array(tensor: Any) -> Array:
    tensor = tensor.detach().cpu()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


def _float_type(points: Array) -> Any:
    return points.dtype if points.dtype.kind == "f" else float
