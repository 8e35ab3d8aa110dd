"""`TransformationFactory("realistic.mip")`: the whole encoding, written into the model for any solver."""

from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.config import document_class_CONFIG
from pyomo.common.gc_manager import PauseGC
from pyomo.common.modeling import unique_component_name
from pyomo.core.base.transformation import Transformation
from pyomo.core.expr import identify_variables

from ..encodings.cones import ConeStyle
from ..encodings.forms import OmltForm, attach
from ..encodings.regions import has_constraints
from ..errors import InputError, UnsupportedError
from ..features import BLANK
from ..predictors.linear_trees import LinearLeaves
from ..predictors.univariate import Segments
from ..problem.assembly import Assembly, Subproblem
from ..problem.diagnosis import Infeasible
from ..problem.presolve import Presolved
from ..programs.from_pyomo import PyomoImport
from ..programs.program import Program
from ..programs.to_pyomo import write
from ..progress import logger
from ..regions.cases import Case
from .options import TRANSFORM, configured
from .outputs import NamedExpression
from .translation import Translation, linked_outputs
from .traversal import own

#: The most coefficients that the regions may need. Pyomo takes about 100 bytes for each.
MOST_ENTRIES = 5_000_000


@pyo.TransformationFactory.register(
    "realistic.mip", doc="Write PredictorBlocks and RealisticConstraints as constraints"
)
@document_class_CONFIG()
class RealisticToMIP(Transformation):
    """Bounds, fixed variables and parameters count as they are when it is applied."""

    CONFIG = TRANSFORM

    def _apply_to(self, model: Any, **options: Any) -> None:
        config, translation = configured(TRANSFORM, options), Translation(model)
        translation.predictors = [block for block in translation.predictors if _is_within(block, config.targets)]
        translation.constraints = [block for block in translation.constraints if _is_within(block, config.targets)]
        if not (pending := [*translation.predictors, *translation.constraints]):
            return
        style = ConeStyle("quadratic") if config.quadratic else ConeStyle("lifted", config.tolerance, inner=True)
        constraints = list(own(translation.blocks, pyo.Constraint))
        with PauseGC(), np.errstate(all="ignore"):
            encoding = _encoding(translation, constraints, style, config.margin)
        model.add_component(unique_component_name(model, "realistic_encoding"), encoding)
        _write_links([*constraints, *own(translation.blocks, pyo.Objective)], translation.predictors)
        all_spreads = _writes_all_spreads(translation)
        for block in translation.predictors:
            block.lacks_spread = not (block.needs_spread or all_spreads)
        for block in sorted(pending, key=lambda block: block.component("guard") is not None):
            block.mark_encoded()


def _writes_all_spreads(translation: Translation) -> bool:
    """A constraint on a spread may be added later. But that of a Gaussian process is too dear to write unasked."""
    cautions = (block.predictor.caution for block in translation.predictors)
    return not any(caution is not None and caution.normal for caution in cautions)


def _is_within(block: Any, targets: Any) -> bool:
    if targets is None:
        return True
    roots = targets if isinstance(targets, list | tuple | set) else [targets]
    while block is not None and not any(root is block or root is block.parent_component() for root in roots):
        block = block.parent_block()
    return block is not None


def _write_links(parts: list[Any], predictors: list[Any]) -> None:
    """Outputs behind a nonlinear last step: constraints if the model uses them, and else expressions."""
    linked = [b for b in predictors if b.predictor.link != "identity"]
    usage = PyomoImport(Program())
    for part in parts if linked else ():
        usage.numbers(identify_variables(part.expr))
    for block in linked:
        links = {key: block.link(j) for j, key in enumerate(block.outputs)}
        if linked_outputs(block, usage):
            block.links = pyo.Constraint(list(links), rule={j: block.outputs[j] == links[j] for j in links})
        else:
            expressions = NamedExpression if block.named else pyo.Expression
            block.del_component("outputs")
            block.outputs = expressions(list(links), initialize=links)


def _presolved(translation: Translation, constraints: list[Any]) -> Presolved:
    """A constraint may change later, so it narrows the bounds only if it pins a variable or bounds are lacking."""
    linear = [each for each in constraints if each.body.polynomial_degree() == 1]
    pinning = [each for each in linear if each.equality and len(list(identify_variables(each.body))) == 1]

    def under(chosen: list[Any]) -> Presolved:
        translation.imported.constraints(chosen)
        presolved = Presolved(translation.problem)
        presolved.bound_outputs()
        return presolved

    try:
        return under(pinning)
    except InputError:
        return under(linear)


def _encoding(translation: Translation, constraints: list[Any], style: ConeStyle, margin: float) -> Any:
    """One block with all the constraints, built apart so that an error leaves the model as it was."""
    translation.read_blocks(all_spreads=_writes_all_spreads(translation))
    base, encoding = translation.problem.program.copy(), pyo.Block(concrete=True)
    encoding.links = pyo.ConstraintList()
    try:
        presolved = _presolved(translation, constraints)
    except Infeasible as reason:
        logger.warning("The model is infeasible. %s", reason)
        encoding.nothing = pyo.Var(bounds=(0, 1))
        encoding.links.add(encoding.nothing >= 2)
        return encoding
    _refuse_unwritable(presolved)

    forms = presolved.restricted(presolved.root)
    forms = [form.with_margin(margin) if isinstance(form, Segments | LinearLeaves) else form for form in forms]
    others = [None if isinstance(form, OmltForm) else form for form in forms]
    program = Assembly(presolved, Subproblem(presolved.root, presolved.unions, others, style), base=base).program
    blank = program.upper <= BLANK  # No constraint holds one, and solvers would take it for infinity.
    program.lower[blank] = program.upper[blank] = 0
    variables = write(encoding, program)
    for j, variable in translation.imported.variables.items():
        if j < len(base):
            encoding.links.add(variable == variables[j])
    encoding.predictor = pyo.Block(range(len(forms)))
    for part, (_, inputs, outputs), form in zip(
        encoding.predictor.values(), presolved.problem.embeddings, forms, strict=True
    ):
        if isinstance(form, OmltForm):
            attach(part, form, [variables[j] for j in inputs], [variables[j] for j in outputs], margin)
    return encoding


def _refuse_unwritable(presolved: Presolved) -> None:
    for (name, region, _, columns), union in zip(presolved.problem.memberships, presolved.unions, strict=True):
        if not has_constraints(region):
            raise UnsupportedError(
                f"The {type(region).__name__} of {name} has no constraints. Register them with "
                "`encodings.regions.encode_shape`, or solve with SolverFactory('realistic')."
            )
        pieces = max(
            len(union), len(getattr(region.cases.base if isinstance(region, Case) else region, "vertices", ()))
        )
        if pieces * len(columns) > MOST_ENTRIES:
            raise UnsupportedError(
                f"{name} has {pieces:,} pieces in {len(columns):,} columns: {pieces * len(columns):,} coefficients. "
                f"The limit is {MOST_ENTRIES:,}. Solve with SolverFactory('realistic'), which never writes them all."
            )
