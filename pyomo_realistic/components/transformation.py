"""`TransformationFactory("realistic.mip")`: the whole encoding, written into the model for any solver."""

from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.gc_manager import PauseGC
from pyomo.common.modeling import unique_component_name
from pyomo.core.base.transformation import Transformation
from pyomo.core.expr import identify_variables

from ..encodings.cones import Roundness
from ..encodings.forms import attach, encode
from ..encodings.regions import encode_shape, encode_union
from ..errors import InputError, UnsupportedError
from ..features import listing
from ..predictors.function import Cell
from ..problem.presolve import Infeasible, Space
from ..problem.problem import Problem
from ..programs.from_pyomo import Reader
from ..programs.program import Program
from ..programs.to_pyomo import write
from ..progress import logger
from . import PredictorBlockData
from .declarative import DeclarativeData
from .translation import Translation, active_blocks, linked_outputs, own

#: The most coefficients that the regions may need. Pyomo takes about 100 bytes for each.
MOST_ENTRIES = 5_000_000
_DEFAULTS: dict[str, Any] = {"targets": None, "quadratic": False, "tolerance": 1e-4, "margin": 1e-6}


@pyo.TransformationFactory.register("realistic.mip", doc="Write PredictorBlocks and RealisticConstraints as rows")
class RealisticToMIP(Transformation):
    """Bounds, fixed variables and parameters count as they are when it is applied.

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
            raise InputError(f"tolerance must be from 1e-9 to 1 and margin from 0 to 1, not {tolerance} and {margin}.")
        blocks = list(active_blocks(model))
        pending = [b for b in blocks if isinstance(b, DeclarativeData) and not b.encoded and _is_within(b, targets)]
        if not pending:
            return
        roundness = Roundness("quadratic") if quadratic else Roundness("lifted", tolerance, inner=True)
        rows = _user_rows(blocks)
        with PauseGC(), np.errstate(all="ignore"):
            encoding = _encoding(pending, rows, roundness, margin)
        model.add_component(unique_component_name(model, "realistic_encoding"), encoding)
        _write_links([*rows, *own(blocks, pyo.Objective)], pending)
        for block in pending:
            block.del_component("guard")


def _user_rows(blocks: list[Any]) -> list[Any]:
    guards = {id(b.guard.row) for b in blocks if isinstance(b, DeclarativeData) and not b.encoded}
    return [row for row in own(blocks, pyo.Constraint) if id(row) not in guards]


def _is_within(block: Any, targets: Any) -> bool:
    if targets is None:
        return True
    roots = targets if isinstance(targets, list | tuple | set) else [targets]
    while block is not None and not any(root is block or root is block.parent_component() for root in roots):
        block = block.parent_block()
    return block is not None


def _write_links(parts: list[Any], pending: list[Any]) -> None:
    """Outputs behind a nonlinear last step: rows if the model uses them, and else expressions, which need no solver."""
    linked = [b for b in pending if isinstance(b, PredictorBlockData) and b.predictor.link != "identity"]
    usage = Reader(Program())
    for part in parts if linked else ():
        usage.numbers(identify_variables(part.expr))
    for block in linked:
        links = {j: block.link(j) for j in block.outputs}
        if linked_outputs(block, usage):
            block.links = pyo.Constraint(list(links), rule={j: block.outputs[j] == links[j] for j in links})
        else:
            block.del_component("outputs")
            block.outputs = pyo.Expression(list(links), initialize=links)


def _screened(problem: Problem, reader: Reader, rows: list[Any]) -> Space:
    """The user may change a row later, so rows narrow the bounds only if they pin a variable or bounds are lacking."""
    linear = [row for row in rows if row.body.polynomial_degree() == 1]
    reader.constraints(row for row in linear if row.equality and len(list(identify_variables(row.body))) == 1)
    try:
        return Space(problem)
    except InputError:
        reader.constraints(linear)
        return Space(problem)


def _encoding(pending: list[Any], rows: list[Any], roundness: Roundness, margin: float) -> Any:
    """One block with all the rows, built apart so that an error leaves the model as it was."""
    translation, encoding = Translation(), pyo.Block(concrete=True)
    translation.read_blocks(pending)
    problem, reader = translation.problem, translation.reader
    program = problem.program.copy()
    encoding.links = pyo.ConstraintList()
    try:
        space = _screened(problem, reader, rows)
    except Infeasible as reason:
        logger.warning("The model is infeasible. %s", reason)
        encoding.nothing = pyo.Var(bounds=(0, 1))
        encoding.links.add(encoding.nothing >= 2)
        return encoding
    _refuse_huge(space)

    count = len(program)
    program.narrow(np.arange(count), space.root.lower[0, :count], space.root.upper[0, :count])
    for membership, union in zip(problem.memberships, space.unions, strict=True):
        encode_union(program, union, roundness)
        encode_shape(membership.region, program, membership.columns, roundness)
    forms = list(zip(problem.embeddings, space.restricted(space.root), strict=True))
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
                part, form, [variables[j] for j in embedding.inputs], [variables[j] for j in embedding.outputs], margin
            )
    return encoding


def _refuse_huge(space: Space) -> None:
    for membership, union in zip(space.problem.memberships, space.unions, strict=True):
        pieces, width = (max(len(union), len(getattr(membership.region, "vertices", ()))), len(membership.columns))
        if pieces * width > MOST_ENTRIES:
            raise UnsupportedError(
                f"{membership.name} has {pieces:,} pieces in {width:,} columns: {pieces * width:,} coefficients. "
                f"The limit is {MOST_ENTRIES:,}. Solve with SolverFactory('realistic'), which never writes them all."
            )
