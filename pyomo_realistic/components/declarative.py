"""What the two components share: they record their arguments, and are read afresh at each solve."""

import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property
from types import FunctionType
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.gc_manager import PauseGC
from pyomo.core.base.block import BlockData
from pyomo.core.base.global_set import UnindexedComponent_index, UnindexedComponent_set

from ..errors import InputTypeError
from ..features import Features
from ..numerics import Array
from .frames import FrameRows, with_rows
from .guard import add_guard
from .inputs import Row, match
from .values import check_constants, present_points


class DeclarativeData(BlockData):
    """One guard serves a whole component, for as long as the block that holds it is active and not encoded.

    Attributes:
        encoded: Whether the transformation has written this block's constraints.
    """

    encoded: bool
    #: The features that `entries` stand for, and whether they may have unseen categories.
    features: Features
    entries: list[Any]
    lenient = False

    def build(self, *index: Any) -> None:
        self.encoded, component = False, self.parent_component()
        if not component.shares_guard or len(component) == 1:
            add_guard(self)

    def argument(self, name: str) -> Any:
        """A constructor argument, or what its rule or its frame gives for this index."""
        value = self.parent_component().arguments.get(name)
        return value.row(self, name) if isinstance(value, FrameRows) else for_index(value, self)

    def matched(
        self, entries: dict[Hashable, Any], features: Features, owner: str, *, spare: bool
    ) -> dict[Hashable, Any]:
        """`match`, whose work the indexes with the same names share."""
        known, key = self.parent_component().known, (features, type(entries), *entries)
        if key not in known:
            names = type(entries)(zip(entries, entries, strict=True))
            known[key] = match(names, features, f"The {owner} of {self.name}", spare=spare or isinstance(entries, Row))
        known["inputs"] = names = known[key]
        return dict(zip(names, map(entries.__getitem__, names.values()), strict=True))

    def present_point(self) -> Array | None:
        """The encoded point that the entries have now, or None while a variable has no value."""
        (point,) = present_points([self.entries], self.features, lenient=self.lenient)
        return None if np.isnan(point[0]) else point

    def mark_encoded(self) -> None:
        self.encoded = True
        self._pass_guard_on()
        self.del_component("guard")

    def deactivate(self) -> None:
        self._pass_guard_on()
        super().deactivate()

    def _pass_guard_on(self) -> None:
        component = self.parent_component()
        if component.shares_guard and self.component("guard") is not None:
            component.shares_guard = False
            for block in component.values():
                if not block.encoded and block.component("guard") is None:
                    add_guard(block)


def grouped(blocks: Iterable[Any], key: Callable[[Any], Any]) -> list[list[Any]]:
    groups = defaultdict(list)
    for block in blocks:
        groups[key(block)].append(block)
    return list(groups.values())


def for_index(value: Any, block: Any) -> Any:
    """Call a rule as Pyomo does, with the parent block and the index."""
    is_pyomo = hasattr(value, "is_component_type") or hasattr(value, "_call_stack")
    if is_pyomo or not callable(value):
        return value
    index = block.index()
    return value(block.parent_block(), *(() if index is None else index if isinstance(index, tuple) else (index,)))


def varies(value: Any) -> bool:
    """Whether `per_index` may give each index something else."""
    return isinstance(value, Mapping | FunctionType)


def per_index(value: Any, block: Any) -> Any:
    """A model or a region, which an indexed block may also take from a rule or a mapping by index."""
    if isinstance(value, Mapping) and block.index() in value:
        return value[block.index()]
    return for_index(value, block) if isinstance(value, FunctionType) and block.index() is not None else value


def _empty_block(component: Any, index: Any) -> DeclarativeData:
    """As Pyomo makes it, in a third of the time: its constructor sets each attribute through `__setattr__`."""
    block = object.__new__(component._ComponentDataClass)
    for slot, value in ("_component", weakref.ref(component)), ("_index", index), ("_active", True):
        object.__setattr__(block, slot, value)
    block.__dict__.update(_ctypes={}, _decl={}, _decl_order=[], _private_data=None)
    return block


def _build(block: DeclarativeData, *index: Any) -> None:
    block.build(*index)


class Declarative(pyo.Block):
    """Becomes its subclass's `scalar` or `indexed` form, as Pyomo's own components do."""

    scalar: type
    indexed: type
    shares_guard = False
    #: While a component is built from frames, the indexes after the first wait here, with their empty blocks.
    _waiting: dict[Any, Any] | None = None

    def __new__(cls, *sets: Any, **options: Any) -> Any:
        unindexed = not sets or (len(sets) == 1 and sets[0] is UnindexedComponent_set)
        return super().__new__(cls if "scalar" not in vars(cls) else cls.scalar if unindexed else cls.indexed)

    def __init__(self, sets: tuple[Any, ...], options: dict[str, Any], **arguments: Any) -> None:
        unknown = set(options) - {"name", "doc"}
        if unknown:
            raise InputTypeError(f"Unknown option {min(unknown)!r}. The options are {', '.join(arguments)}.")
        if isinstance(self, BlockData):
            BlockData.__init__(self, component=self)
        pyo.Block.__init__(self, *sets, rule=_build, **options)
        self.arguments, self.shares_guard = arguments, True
        arguments.update((name, with_rows(arguments[name])) for name in ("inputs", "otherwise") if name in arguments)
        if isinstance(self, BlockData):
            self._data[None], self._index = self, UnindexedComponent_index

    def construct(self, data: Any = None) -> None:
        try:
            with PauseGC():
                self._waiting = {} if self._differs_only_in_rows() else None
                super().construct(data)
                if self._waiting:
                    self._build_like(next(iter(self._data.values())), self._waiting)
                for blocks in grouped(self.values(), lambda block: id(block.features)):
                    rows = [block.entries for block in blocks]
                    check_constants(rows, blocks[0].features, blocks, lenient=blocks[0].lenient)
        except Exception:
            # Pyomo would leave the half-built block on the user's model.
            if self.parent_block() is not None:
                self.parent_block().del_component(self)
            raise
        finally:
            self.__dict__.pop("known", None)
            self.__dict__.pop("_waiting", None)

    def _getitem_when_not_present(self, index: Any) -> Any:
        if self._waiting is None or not self._data:
            return super()._getitem_when_not_present(index)
        block = self._waiting[index] = self._data[index] = _empty_block(self, index)
        return block

    def _differs_only_in_rows(self) -> bool:
        """Whether the indexes differ only in their rows of frames, so that no rule has to run for each."""
        return self.is_indexed() and isinstance(self.arguments["inputs"], FrameRows)

    def _build_like(self, first: Any, blocks: dict[Any, Any]) -> None:
        """Build the blocks, which are given by index, from their rows and from what `first` has worked out."""
        rows = self.arguments["inputs"].rows(self, list(blocks), "inputs", self.known["inputs"])
        for block, inputs in zip(blocks.values(), rows, strict=True):
            block.__dict__.update(inputs=inputs, encoded=False)  # A block's `__setattr__` is slow.

    @cached_property
    def known(self) -> dict[Any, Any]:
        """What the indexes share while they are built. Under "inputs": the key given for each of the last's inputs."""
        return {}

    def __delitem__(self, index: Any) -> None:
        for block in self.values():
            block._pass_guard_on()
            if not self.shares_guard:
                break
        super().__delitem__(index)

    def update_after_discretization(self) -> None:
        """Build the indexes that `pyomo.dae` has added."""
        for index in self.index_set():
            self[index]
        self.__dict__.pop("known", None)
