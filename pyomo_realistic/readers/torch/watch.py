"""Watching the torch calls of a forward pass, for what its result and its trace do not show."""

from collections.abc import Iterator
from math import prod
from numbers import Number
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from ...predictors.links import Link

_LINKS: dict[str, Link] = {"softmax": "softmax", "log_softmax": "log_softmax", "sigmoid": "sigmoid", "exp": "exp"}
#: Calls that give Python a number which does not depend on a tensor's values. `__get__` reads an attribute.
_METADATA = {
    *("__get__", "__hash__", "__len__", "data_ptr", "dim", "element_size", "get_device", "is_complex"),
    *("is_contiguous", "is_floating_point", "ndimension", "nelement", "numel", "size", "storage_offset", "stride"),
}
_SIZED_BY_VALUES = {"argwhere", "bincount", "masked_select", "nonzero", "unique", "unique_consecutive"}


class LinkWatch(TorchFunctionMode):
    """Notes the latest link function."""

    def __init__(self) -> None:
        super().__init__()
        self._latest: tuple[Link, Any, Any, int] | None = None

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = function(*args, **(kwargs or {})), getattr(function, "__name__", "")
        if name in _LINKS and args and _spans_rows(_LINKS[name], result, args, kwargs or {}):
            self._latest = _LINKS[name], args[0], result, result._version
        return result

    def last_step(self, output: Any) -> tuple[Link, Any]:
        """The link that gave `output`, and its argument."""
        if self._latest is not None:
            link, argument, result, version = self._latest
            same = output.data_ptr() == result.data_ptr() and output.numel() == result.numel()
            if same and output.is_contiguous() and result.is_contiguous() and result._version == version:
                return link, argument
        return "identity", output


class Survey(LinkWatch):
    """Also notes the size of the pass, and whether Python can see its values and so branch on them."""

    def __init__(self) -> None:
        super().__init__()
        self.weights, self.activations, self.branches = 0, 0, False
        self._masks: dict[int, Any] = {}  # Held, so that no other tensor takes the id.

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = super().__torch_function__(function, types, args, kwargs)
        name = getattr(function, "__name__", "")
        given = list(_tensors((args, kwargs)))
        if isinstance(result, torch.Tensor):
            self.activations += result.numel()
            if name in ("linear", "conv1d", "conv2d", "conv3d") and len(args) > 1:
                self.weights += result.numel() * prod(args[1].shape[1:])
            if result.dtype == torch.bool:
                self._masks[id(result)] = result
        elif given and isinstance(result, Number | list | np.ndarray) and not any(True for _ in _tensors(result)):
            self.branches |= name not in _METADATA
        # The length of such a result tells Python about the values.
        selects = name == "__getitem__" and any(id(index) in self._masks for index in given[1:])
        self.branches |= selects or name in _SIZED_BY_VALUES or (name == "where" and isinstance(result, tuple))
        return result


class AliasWatch(TorchFunctionMode):
    """Notes whether data passes between tensors that share memory. A trace follows each tensor by itself."""

    def __init__(self) -> None:
        super().__init__()
        self.aliased = False
        #: For each block of memory that was written to, the tensors whose trace includes the latest write.
        self._current: dict[int, list[Any]] = {}

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        given = list(_tensors((args, kwargs)))
        versions = [_version(tensor) for tensor in given]
        result, name = function(*args, **(kwargs or {})), getattr(function, "__name__", "")
        if name in ("__get__", "__set__") and function.__self__.__name__ == "data":
            # The trace holds `.data` as a constant, which only a weight is.
            self.aliased |= name == "__set__" or not isinstance(given[0], torch.nn.Parameter)
        results = list(_tensors(result))
        if results or name not in _METADATA:
            for tensor in given:
                self.use(tensor)
        for tensor, version in zip(given, versions, strict=True):
            if _version(tensor) != version:
                self._current[_memory(tensor)] = [tensor]
        for tensor in results:
            self._current.get(_memory(tensor), []).append(tensor)
        return result

    def use(self, tensor: Any) -> None:
        self.aliased |= not any(tensor is current for current in self._current.get(_memory(tensor), [tensor]))


def _tensors(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, tuple | list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _tensors(part)


def _version(tensor: Any) -> int:
    """The count of writes. Tensors made in inference mode keep none, and cannot be written to outside it."""
    return 0 if tensor.is_inference() else tensor._version


def _memory(tensor: Any) -> int:
    return tensor.untyped_storage().data_ptr()


def _spans_rows(link: Link, result: Any, args: Any, kwargs: Any) -> bool:
    if "softmax" not in link:
        return True
    axis = args[1] if len(args) > 1 else kwargs.get("dim")
    return result.ndim > 1 and result.shape[1 if axis is None else axis] == prod(result.shape[1:])
