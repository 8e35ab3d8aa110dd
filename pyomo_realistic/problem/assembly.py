"""The one place where the problem, or a part of it, is put together as a program."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..clock import on_time
from ..encodings.cones import ConeStyle
from ..encodings.forms import encode
from ..encodings.regions import encode_shape, encode_union
from ..geometry.neighbourhoods import Neighbourhoods
from ..geometry.unions import Union
from ..numerics import SUM_ROUNDING, Array
from ..predictors.function import Form
from ..programs.program import Program
from ..programs.scaling import Objective, ScaledProgram
from .presolve import Presolved

#: With more columns than this, an l2 ball is not lifted: it is quadratic or written with cuts, where that can be.
_MOST_LIFTED = 40
#: Cuts in many columns converge slowly, so they stop at this tolerance, and at ten times it beyond `_MOST_FINE`.
_CUT_TOLERANCE, _MOST_FINE = 1e-5, 200
#: Solvers meet a quadratic constraint to within this share of the radius.
_QUADRATIC_TOLERANCE = 2e-6
#: The most units that a solver is given within the range of a function's output.
_MOST_OUTPUT_UNITS = 1e3


@dataclass(frozen=True)
class Subproblem:
    """`forms[e]` stands for embedding `e`, and `unions[r]` for region `r`, within the neighbourhood `where`.

    An embedding whose form is None, and a region past the end of `unions`, are left out. `cutoff` is the least
    objective allowed. `margins[k]` is the lead that requirement `k` must have, and `clearance` the share of its
    unit by which each inequality must hold. With either, or with an inner `style`, it is for answers, not bounds.
    """

    where: Neighbourhoods
    unions: Sequence[Union]
    forms: Sequence[Form | None]
    style: ConeStyle
    cutoff: float = -np.inf
    margins: Sequence[float | None] = ()
    clearance: float = 0.0


class Assembly:
    """`program` starts with the problem's own variables. More may be added to it before it is scaled."""

    def __init__(
        self,
        presolved: Presolved,
        subproblem: Subproblem,
        *,
        base: Program | None = None,
        quadratic: bool = False,
        integers: bool = True,
    ) -> None:
        """`base` replaces the problem's program. The last two say what the solver takes."""
        self._presolved = presolved
        self.subproblem = subproblem
        self._quadratic = quadratic
        self._integers = integers
        problem, graph, where = presolved.problem, presolved.graph, subproblem.where
        self.program = program = (problem.program if base is None else base).copy()
        own = np.arange(len(program))
        # An output's bounds and its form round differently, and a solver must not find them in conflict.
        padded = presolved.is_output & (where.half[0] > 0)
        lower, upper = (
            np.where(padded, end + sign * SUM_ROUNDING * np.abs(end), end)[own]
            for end, sign in ((where.lower[0], -1), (where.upper[0], 1))
        )
        program.narrow(own, lower, upper)
        self._locators = [
            (inputs, encode(form, program, inputs, outputs, self._style(0)))
            for (_, inputs, outputs), form in on_time(zip(problem.embeddings, subproblem.forms, strict=True))
            if form is not None
        ]
        for membership, union in on_time(zip(problem.memberships, subproblem.unions, strict=False)):
            style = self._style(len(membership.columns))
            encode_union(program, union, style)
            encode_shape(membership.region, program, membership.columns, style)
        for (requirement, use), margin in zip(problem.requirements, subproblem.margins, strict=False):
            if margin is not None:
                requirement.encode(program, use.scores, margin)
        if subproblem.clearance:
            matrix, lower, upper = presolved.constraints
            room = subproblem.clearance * presolved.scales.constraints + abs(matrix) @ presolved.scales.noise
            room = np.minimum(room, (upper - lower) / 2)
            real = abs(matrix) @ (presolved.scales.is_real) > 0
            program.constrain((matrix, own), lower=lower + real * room, upper=upper - real * room)
        if subproblem.cutoff > -np.inf:
            program.constrain((graph.cost[None], own), lower=subproblem.cutoff - graph.constant)

    def _style(self, columns: int) -> ConeStyle:
        style, program = self.subproblem.style, self.program
        if style.kind is not None:
            return style
        if self._quadratic and (columns > _MOST_LIFTED or not self._integers):
            return replace(style, kind="quadratic", tolerance=max(style.tolerance, _QUADRATIC_TOLERANCE))
        if columns > _MOST_LIFTED and not (program.integer & (program.lower < program.upper)).any():
            return replace(style, kind="cuts", tolerance=_CUT_TOLERANCE * (10 if columns > _MOST_FINE else 1))
        return style

    def scaled(self, objective: Objective | None = None) -> ScaledProgram:
        scales, widths = self._presolved.scales, 2 * self.subproblem.where.half[0]
        # A steep function may be all but flat at the samples that gave its unit.
        least = np.where(self._presolved.is_output & np.isfinite(widths), widths / _MOST_OUTPUT_UNITS, 0)
        units = np.maximum(scales.units, least)
        return ScaledProgram(self.program, objective or scales.scaled_objective, units, scales.centres)

    def point(self, solution: Array) -> Array:
        """The problem's variables, with each function's inputs inside the cell that the solver chose."""
        solution = solution.copy()
        for inputs, locate in self._locators:
            if locate is not None:
                solution[inputs] = locate(solution)
        return solution[: len(self._presolved.integer)]


def confined(where: Neighbourhoods, unions: Sequence[Union]) -> Neighbourhoods | None:
    """One neighbourhood cut by each union that is down to one piece, or None if that leaves nothing."""
    for union in on_time(unions):
        if len(union) == 1:
            if not union.meets(where.lower, where.upper)[0]:
                return None
            where = union.cut(where)
    where, alive = where.tightened()
    return where if alive[0] else None
