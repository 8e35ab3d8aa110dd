"""`TransformationFactory("realistic.mip")`: the whole encoding, written into the model for any solver."""

from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.gc_manager import PauseGC
from pyomo.core.base.transformation import Transformation
from pyomo.core.expr import identify_variables

from ..components.declarative import DeclarativeData
from ..encodings.cones import Roundness
from ..encodings.forms import attach, encode
from ..encodings.program import Program
from ..encodings.reading import Reader
from ..encodings.regions import encode_shape, encode_union
from ..encodings.writing import write
from ..errors import InputError, UnsupportedError
from ..features import listing
from ..predictors.function import Cell
from .space import Infeasible, Space
from .translation import Translation, active_blocks, linked_outputs, own

#: The most coefficients that the regions may need. Pyomo takes about 100 bytes for each.
MOST_ENTRIES = 5_000_000
_DEFAULTS = {"targets": None, "quadratic": False, "tolerance": 1e-4, "margin": 1e-6}


@pyo.TransformationFactory.register(
    "realistic.mip", doc="Write PredictorBlocks and RealisticConstraints as rows"
)
class RealisticToMIP(Transformation):
    """Bounds, fixed variables and `Param`s count as they are when it is applied.

    Keyword Args:
        targets: Blocks whose predictors and constraints are to be written. The default is all.
        quadratic: Write l2 balls as exact quadratic rows, for solvers that take them.
        tolerance: Otherwise, how far inside each ball its linear form may lie, as a share of the radius.
        margin: How far a tree's input keeps from each threshold, as a share of its range.
    """

    def _apply_to(self, model: Any, **options: Any) -> None:
        if unknown := set(options) - set(_DEFAULTS):
            raise InputError(f"Unknown option {min(unknown)!r}. The options are {listing(_DEFAULTS)}.")
        targets, quadratic, tolerance, margin = (_DEFAULTS | options).values()
        if not 1e-9 <= tolerance < 1 or not 0 <= margin < 1:
            raise InputError(
                f"tolerance must be from 1e-9 to 1 and margin from 0 to 1, not {tolerance} and {margin}."
            )
        blocks = list(active_blocks(model))
        pending = [
            b for b in blocks if isinstance(b, DeclarativeData) and not b.encoded and _is_within(b, targets)
        ]
        if not pending:
            return
        roundness = Roundness("quadratic") if quadratic else Roundness("lifted", tolerance, inner=True)
        with PauseGC(), np.errstate(all="ignore"):
            encoding = _encoding(blocks, pending, roundness, margin)
        for block in pending:
            block.del_component("guard")
        pending[0].encoding = encoding


def _is_within(block: Any, targets: Any) -> bool:
    if targets is None:
        return True
    roots = targets if isinstance(targets, list | tuple | set) else [targets]
    while block is not None and not any(root is block or root is block.parent_component() for root in roots):
        block = block.parent_block()
    return block is not None


def _encoding(blocks: list[Any], pending: list[Any], roundness: Roundness, margin: float) -> Any:
    """One block with all the rows, built apart so that an error leaves the model as it was."""
    translation = Translation()
    translation.read_blocks(pending)
    problem, reader = translation.problem, translation.reader
    program = problem.program.copy()
    # The user's rows only tighten the bounds. They stay where they are.
    usage = Reader(Program())
    guards = {
        id(block.guard.row) for block in blocks if isinstance(block, DeclarativeData) and not block.encoded
    }
    rows = [row for row in own(blocks, pyo.Constraint) if id(row) not in guards]
    reader.constraints(row for row in rows if row.body.polynomial_degree() == 1)
    encoding = pyo.Block(concrete=True)
    encoding.links = pyo.ConstraintList()
    if any(block.predictor.link != "identity" for block, _ in translation.predictors):
        for part in (*rows, *own(blocks, pyo.Objective)):
            usage.numbers(identify_variables(part.expr))
        for block, _ in translation.predictors:
            for j in linked_outputs(block, usage):
                encoding.links.add(block.outputs[j] == block.link(j))
    try:
        space = Space(problem)
    except Infeasible as reason:
        raise InputError(f"The model is infeasible, so there is nothing to write. {reason}") from None
    _refuse_huge(space)

    count = len(program)
    program.narrow(np.arange(count), space.root.lower[0, :count], space.root.upper[0, :count])
    for membership, union in zip(problem.memberships, space.unions, strict=True):
        encode_union(program, union, roundness)
        encode_shape(membership.region, program, membership.columns, roundness)
    forms = [(e, e.function.restrict(space.root.select(e.inputs))) for e in problem.embeddings]
    for embedding, form in forms:
        if isinstance(form, Cell):
            encode(form, program, embedding.inputs, embedding.outputs, roundness)
    variables = write(encoding, program)
    for j, variable in reader.variables.items():
        if j < count:
            encoding.links.add(variable == variables[j])
    encoding.predictor = pyo.Block(range(len(forms)))
    for part, (embedding, form) in zip(encoding.predictor.values(), forms, strict=True):
        if not isinstance(form, Cell):
            attach(
                part,
                form,
                [variables[j] for j in embedding.inputs],
                [variables[j] for j in embedding.outputs],
                margin,
            )
    return encoding


def _refuse_huge(space: Space) -> None:
    for membership, union in zip(space.problem.memberships, space.unions, strict=True):
        pieces, width = (
            max(len(union), len(getattr(membership.region, "vertices", ()))),
            len(membership.columns),
        )
        if pieces * width > MOST_ENTRIES:
            raise UnsupportedError(
                f"{membership.name} has {pieces:,} pieces in {width:,} columns, which is {pieces * width:,} coefficients; "
                f"the limit is {MOST_ENTRIES:,}. Solve with SolverFactory('realistic'), which never writes them all."
            )
