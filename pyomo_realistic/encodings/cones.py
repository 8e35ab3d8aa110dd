"""Constraints for `|d| <= radius`, where `d` and `radius` are variables of about unit size."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..numerics import SLACK, Array
from ..predictors.formula import Formula
from ..programs.program import Nonlinear, Program

#: Where each column's parabola is touched at first, in multiples of an even share of the radius.
_FIRST_TANGENTS = (-2.0, -0.6, 0.6, 2.0)


@dataclass(frozen=True)
class ConeStyle:
    """How to write an l2 ball.

    `"lifted"` and `"cuts"` are linear, and within `tolerance` (relative to the radius) of the ball: inside
    it if `inner`, else around it. `"cuts"` needs a solver that is called again after each round of cuts.
    `None` lets the assembly choose, and is lifted unless it does.
    """

    kind: Literal["lifted", "cuts", "quadratic"] | None = None
    tolerance: float = 1e-5
    inner: bool = False


def cone(program: Program, d: Array, radius: int, norm: float, style: ConeStyle) -> None:
    if norm == math.inf or len(d) == 1:
        above_size(program, np.full(len(d), radius), (1.0, d))
    elif norm == 1:
        sizes = program.variables(len(d), 0)
        above_size(program, sizes, (1.0, d))
        program.constrain((np.ones((1, len(d))), sizes), (-1.0, radius), upper=0)
    elif style.kind == "quadratic":
        squares = [("power", ("input", j), 2) for j in range(len(d) + 1)]
        shrink = 1 - style.inner * style.tolerance
        term = ("sum", *squares[:-1], ("product", ("constant", -(shrink**2)), squares[-1]))
        program.nonlinear.append(Nonlinear(Formula(term, len(squares)), np.append(d, radius), None))
    elif style.kind == "cuts":
        _tangents(program, d, radius, style)
    else:
        _lifted(program, d, radius, style)


def above_size(program: Program, size: Array, *terms: tuple[float, Array]) -> None:
    """`size >= |sum of terms|`, entry by entry."""
    for sign in (1, -1):
        program.constrain((1.0, size), *((sign * factor, variables) for factor, variables in terms), lower=0)


def _lifted(program: Program, d: Array, radius: int, style: ConeStyle) -> None:
    """Ben-Tal and Nemirovski (2001): a tournament of planar cones, each folded over and over onto its axis.

    After n folds a point's angle is at most pi / 2^(n + 1), so its abscissa is within that cosine of its length.
    """
    rounds = math.ceil(math.log2(len(d)))
    folds = math.ceil(math.log2(math.pi / math.acos((1 - style.tolerance) ** (1 / rounds)))) - 1
    sizes = program.variables(len(d), 0)
    above_size(program, sizes, (1.0, d))
    winners = program.variables(len(d) - 1, 0)
    # Entrants 2k and 2k + 1 meet in match k, whose winner joins the end of the queue.
    entrants = np.concatenate([sizes, winners[:-1]])
    along, across = entrants[0::2], entrants[1::2]
    for fold in range(1, folds + 1):
        cos, sin = math.cos(math.pi / 2 ** (fold + 1)), math.sin(math.pi / 2 ** (fold + 1))
        turned = winners if fold == folds else program.variables(len(winners), 0)
        program.equal((cos, along), (sin, across), (-1.0, turned))
        if fold < folds:
            folded = program.variables(len(winners), 0)
            above_size(program, folded, (-sin, along), (cos, across))
            along, across = turned, folded
    shrink = math.cos(math.pi / 2 ** (folds + 1)) ** rounds if style.inner else 1.0
    program.constrain((1.0, winners[-1]), (-shrink, radius), upper=0)


def _tangents(program: Program, d: Array, radius: int, style: ConeStyle) -> None:
    """`z_j radius >= n d_j^2` and `mean(z) <= radius`, with tangents added where a solution is outside."""
    count = len(d)
    shrink = 1 - style.inner * style.tolerance
    z = program.variables(count, 0)
    program.constrain((np.full((1, count), 1 / count), z), (-(shrink**2), radius), upper=0)

    def touch(which: Array, at: Array) -> None:
        program.constrain((1.0, z[which]), (-2 * count * at, d[which]), (count * at**2, radius), lower=0)

    def separate(solution: Array) -> bool:
        at = solution[d] / max(solution[radius], SLACK)
        if np.linalg.norm(at) <= shrink + style.tolerance:
            return False
        which = np.flatnonzero(count * at**2 * solution[radius] > solution[z] + style.tolerance / 2)
        touch(which, at[which])
        return len(which) > 0

    for at in _FIRST_TANGENTS:
        touch(np.arange(count), np.full(count, at / math.sqrt(count)))
    program.separators.append(separate)
