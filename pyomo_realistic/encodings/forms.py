"""Each kind of form as constraints of a `Program`, and as an OMLT block."""

from collections.abc import Callable
from functools import singledispatch
from typing import Any, TypeAlias

import numpy as np
import pyomo.environ as pyo
from omlt import OmltBlock

from ..errors import UnsupportedError
from ..numerics import LARGEST_BIG_M, Array
from ..predictors.formula import Clamped, Exact, Formula, Formulas
from ..predictors.function import Cell, Form
from ..predictors.intervals import enclose
from ..predictors.kernels import Deviation
from ..predictors.linear_trees import LinearLeaves
from ..predictors.network.folding import FoldedNetwork
from ..predictors.trees.ensemble import ReachableTrees
from ..predictors.univariate import Segments
from ..programs.from_pyomo import PyomoImport
from ..programs.program import Nonlinear, Program
from .cones import ConeStyle
from .networks import build_network
from .segments import segment_constraints
from .trees import TreeFormulation, linear_leaf_constraints, tree_constraints

#: Maps a solution to inputs in the cell that it chose, where the inputs alone do not tell.
Locator: TypeAlias = Callable[[Array], Array] | None


@singledispatch
def encode(form: Form, program: Program, inputs: Array, outputs: Array, style: ConeStyle) -> Locator:
    """Add constraints under which the variables `outputs` are the form's scores at the variables `inputs`."""
    raise UnsupportedError(f"{type(form).__name__} has no constraints. Register them with `encodings.forms.encode`.")


@encode.register
def _cell(form: Cell, program: Program, inputs: Array, outputs: Array, style: ConeStyle) -> None:
    program.narrow(inputs, form.lower, form.upper)
    program.equal((form.slope.T, inputs), (-1.0, outputs), to=-form.intercept)
    if form.facets is not None and form.offsets is not None:
        program.constrain((form.facets.T, inputs), lower=-form.offsets)


@encode.register
def _exact(form: Exact, program: Program, inputs: Array, outputs: Array, style: ConeStyle) -> None:
    program.nonlinear.append(Nonlinear(form.formula, inputs, int(outputs[0])))


@encode.register
def _formulas(form: Formulas, program: Program, inputs: Array, outputs: Array, style: ConeStyle) -> None:
    program.nonlinear += map(Nonlinear, form.formulas, [inputs] * len(outputs), outputs.tolist())


@encode.register
def _deviation(form: Deviation, program: Program, inputs: Array, outputs: Array, style: ConeStyle) -> None:
    count, most = len(form.covariances), np.sqrt(form.variance)
    covariances, whitened = program.variables(count), program.variables(count, -most, most)
    _formulas(Formulas(form.covariances), program, inputs, covariances, style)
    program.equal((form.cholesky, whitened), (-1.0, covariances))
    squares = Formula(("sum", *(("power", ("input", j), 2) for j in range(count + 1))), count + 1)
    (total,) = program.variables(1, form.variance, form.variance)
    program.narrow(outputs, 0, most)
    program.nonlinear.append(Nonlinear(squares, np.append(whitened, outputs), int(total)))


@encode.register
def _segments(form: Segments, program: Program, inputs: Array, outputs: Array, style: ConeStyle) -> Locator:
    return segment_constraints(program, form, inputs, outputs)


@encode.register
def _clamped(form: Clamped, program: Program, inputs: Array, outputs: Array, style: ConeStyle) -> None:
    """`x = core + over - under`, where each excess needs `core` at its own end."""
    count, span = len(inputs), form.stop - form.start
    core, excesses = program.variables(count, form.start, form.stop), []
    for sign, room, other_end in (
        (1.0, form.upper - form.stop, form.start),
        (-1.0, form.start - form.lower, form.stop),
    ):
        excess = program.variables(count, 0, room)
        beyond = program.variables(count, 0, room > 0, integer=True)
        program.constrain((1.0, excess), (-room, beyond), upper=0)
        program.constrain((sign, core), (-span, beyond), lower=sign * other_end)
        excesses.append((sign, excess))
    program.equal((1.0, core), *excesses, (-1.0, inputs))
    low, high = enclose(form.formula.term, form.start[None], form.stop[None])[0]
    value = program.variables(1, low.item(), high.item())
    program.nonlinear.append(Nonlinear(form.formula, core, int(value[0])))
    program.constrain((1.0, outputs), (-1.0, value), lower=-form.error, upper=form.error)


@encode.register
def _trees(form: ReachableTrees, program: Program, inputs: Array, outputs: Array, style: ConeStyle) -> Locator:
    return tree_constraints(program, form, inputs, outputs)


@encode.register
def _linear_leaves(form: LinearLeaves, program: Program, inputs: Array, outputs: Array, style: ConeStyle) -> Locator:
    return linear_leaf_constraints(program, form, inputs, outputs)


@encode.register
def _network(form: FoldedNetwork, program: Program, inputs: Array, outputs: Array, style: ConeStyle) -> None:
    block = OmltBlock(concrete=True)
    used = inputs[build_network(block, form)]
    imported = PyomoImport(program)
    # OMLT's copies of the inputs and outputs are the same variables, so the constraints between them are empty.
    for copies in (block.inputs, block.scaled_inputs, block.layer[block.layers.first()].z):
        imported.identify(copies.values(), used.tolist())
    last = block.layer[block.layers.last()]
    for copies in (block.outputs, block.scaled_outputs, last.z, last.zhat):
        imported.identify(copies.values(), outputs.tolist())
    imported.constraints(
        part for layer in block.layer.values() for part in layer.component_data_objects(pyo.Constraint)
    )


#: The forms that the transformation writes as OMLT blocks.
OmltForm: TypeAlias = FoldedNetwork | ReachableTrees


def attach(parent: Any, form: OmltForm, inputs: list[Any], outputs: list[Any], margin: float) -> None:
    """Put the form on a Pyomo block as `parent.omlt`, linked to the given variables."""
    parent.omlt = block = OmltBlock()
    if isinstance(form, FoldedNetwork):
        big_m = max(max(-layer.lower.min(), layer.upper.max()) for layer in form.layers[:-1])
        if big_m > LARGEST_BIG_M:
            raise UnsupportedError(
                f"A neuron's bound (big-M) is {big_m:.1e}; past {LARGEST_BIG_M:.0e} solvers give wrong answers. "
                "Narrow the inputs' bounds, or solve with SolverFactory('realistic') and a RealisticConstraint."
            )
        used = build_network(block, form)
    else:
        block.build_formulation(TreeFormulation(form, margin))
        used = np.arange(len(inputs))
    parent.links = pyo.ConstraintList()
    ours = [inputs[j] for j in used] + outputs
    for mine, theirs in zip(ours, [*block.inputs.values(), *block.outputs.values()], strict=True):
        parent.links.add(mine == theirs)
