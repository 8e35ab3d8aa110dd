"""The active parts of a Pyomo model. What cannot be honoured is refused, never passed over."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyomo.environ as pyo
from pyomo.core.base.block import BlockData
from pyomo.gdp import Disjunct

from ..errors import InputError, InputTypeError, UnsupportedError
from .declarative import DeclarativeData

_INERT = {pyo.Var, pyo.Param}
_READ = {pyo.Block, pyo.Constraint, pyo.Objective, pyo.SOSConstraint, pyo.Suffix}
#: Components that are never active, and yet mean nothing until a transformation has replaced them.
_UNDISCRETISED = ("DerivativeVar", "Integral")
#: Suffixes by which AMPL's solvers receive SOS constraints.
_SOS_SUFFIXES = ("sosno", "ref", "sos", "sosref")
#: Unordered index sets are sorted, so that a seed gives the same answer in every process.
_IN_ORDER = pyo.SortComponents.ORDERED_INDICES


def active_blocks(model: Any) -> list[Any]:
    """The active blocks, without the guards."""
    if not isinstance(model, BlockData):
        raise InputTypeError(f"Expected a Pyomo model or block, not {type(model).__name__}.")
    if not model.parent_component().is_constructed():
        raise InputError("The model is abstract. Call create_instance() and pass the result.")
    blocks = _within(model) if model.active else []
    for disjunct in own(filter(has_parts, blocks), Disjunct):
        for block in filter(is_pending, disjunct.block_data_objects(active=True, descend_into=(pyo.Block, Disjunct))):
            raise UnsupportedError(
                f"{block.name} is inside the Disjunct {disjunct.name}. Declare it outside, and put only "
                "constraints on its inputs and outputs in the Disjunct."
            )
    for block in filter(is_pending, blocks) if hasattr(model.model(), "component_scaling_factor_map") else ():
        raise UnsupportedError(
            f"'core.scale_model' has scaled this model, but it cannot scale the inputs of {block.name}. Pass the "
            "unscaled model: SolverFactory('realistic') scales it by itself."
        )
    return blocks


def _within(block: Any) -> list[Any]:
    blocks, is_ours = [block], isinstance(block, DeclarativeData)
    for child in own([block], pyo.Block):
        if not has_parts(child):
            blocks.append(child)
        elif not (is_ours and child.local_name == "guard"):
            blocks += _within(child)
    return blocks


def has_parts(block: Any) -> bool:
    """Whether a block holds more than variables and parameters. Most of ours do not, and there may be very many."""
    return not block._ctypes.keys() <= _INERT  # `collect_ctypes` takes ten times as long.


def is_pending(block: Any) -> bool:
    """Whether this is one of our blocks, and the transformation has not written it."""
    return isinstance(block, DeclarativeData) and not block.encoded


def own(blocks: Iterable[Any], kind: type) -> Iterator[Any]:
    """The active components of one kind that the blocks hold themselves."""
    return (
        part for block in blocks for part in block.component_data_objects(kind, True, _IN_ORDER, descend_into=False)
    )


def refuse_unreadable(block: Any) -> None:
    for kind in block.collect_ctypes(active=True, descend_into=False) - _READ:
        for part in own([block], kind) if hasattr(kind, "deactivate") or kind.__name__ in _UNDISCRETISED else ():
            raise UnsupportedError(
                f"{part.name} is an active {kind.__name__}. Turn it into constraints first, with a "
                "transformation such as 'gdp.bigm' or 'dae.collocation'."
            )
    for suffix in block.component_objects(pyo.Suffix, active=True, descend_into=False):
        if suffix.local_name in _SOS_SUFFIXES and suffix.export_enabled() and len(suffix):
            raise UnsupportedError(f"The suffix {suffix.name} declares SOS constraints. Use pyo.SOSConstraint instead.")


def plain_constraints(blocks: Iterable[Any]) -> Iterator[Any]:
    for constraint in own(blocks, pyo.Constraint):
        if hasattr(constraint, "_complementarity"):
            raise UnsupportedError(
                f"{constraint.name} is a complementarity condition that 'mpec.nl' wrote for AMPL's solvers. Use "
                "'mpec.simple_disjunction' and then 'gdp.bigm'."
            )
        yield constraint
