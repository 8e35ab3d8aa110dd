"""What the two components share: they record their arguments, and are read afresh at each solve."""

from collections.abc import Mapping
from types import FunctionType
from typing import Any

import pyomo.environ as pyo
from pyomo.core.base.block import BlockData
from pyomo.core.base.global_set import UnindexedComponent_index, UnindexedComponent_set

from ..errors import InputTypeError
from .guard import add_guard


class DeclarativeData(BlockData):
    def build(self, *index: Any) -> None:
        add_guard(self)

    @property
    def encoded(self) -> bool:
        """Whether the transformation has written this block's constraints."""
        return self.component("guard") is None

    def argument(self, name: str) -> Any:
        """A constructor argument, or what its rule gives for this index."""
        return for_index(self.parent_component().arguments[name], self)


def for_index(value: Any, block: Any) -> Any:
    """Call a rule as Pyomo does, with the parent block and the index."""
    is_pyomo = hasattr(value, "is_component_type") or hasattr(value, "_call_stack")
    if is_pyomo or not callable(value):
        return value
    index = block.index()
    return value(block.parent_block(), *(() if index is None else index if isinstance(index, tuple) else (index,)))


def per_index(value: Any, block: Any) -> Any:
    """A model or a region, which an indexed block may also take from a rule or a mapping by index."""
    if isinstance(value, Mapping) and block.index() in value:
        return value[block.index()]
    return for_index(value, block) if isinstance(value, FunctionType) and block.index() is not None else value


def _build(block: DeclarativeData, *index: Any) -> None:
    block.build(*index)


class Declarative(pyo.Block):
    """Becomes its subclass's `scalar` or `indexed` form, as Pyomo's own components do."""

    scalar: type
    indexed: type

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
        self.arguments = arguments
        if isinstance(self, BlockData):
            self._data[None], self._index = self, UnindexedComponent_index

    def construct(self, data: Any = None) -> None:
        try:
            super().construct(data)
        except Exception:
            # Pyomo would leave the half-built block on the user's model.
            if self.parent_block() is not None:
                self.parent_block().del_component(self)
            raise

    def update_after_discretization(self) -> None:
        """Build the indexes that `pyomo.dae` has added."""
        for index in self.index_set():
            self[index]
