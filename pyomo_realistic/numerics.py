"""Each tolerance that a claim rests on, with its unit. Numbers that only tune speed stand beside their code."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

#: One step of each float type, as a share of the value.
FLOAT32_STEP, FLOAT64_STEP = float(np.finfo(np.float32).eps), float(np.finfo(float).eps)
#: What a few float64 operations may lose, as a share of their largest term.
ROUNDING = 4 * FLOAT64_STEP
#: What a long sum, as of a forest's leaves, may lose.
SUM_ROUNDING = 64 * FLOAT64_STEP
#: Stands in for zero as a divisor.
TINY = 1e-300

# A *unit* is the span over which a variable, a constraint or the objective typically moves. `problem.scales`
# measures them.

#: The least gap that counts as closed, in the objective's unit. It matters only where the objective is near zero.
LEAST_GAP = 1e-6
#: By how much a point of our own, and a solver's point, may miss a constraint or a bound, in its unit.
SLACK, SOLVER_SLACK = 1e-9, 1e-7
#: How near to a whole number counts as whole.
INTEGRALITY = 1e-7
#: By how much a point may lie outside a convex region, in the spans of its data.
FEASIBILITY = 1e-6
#: By how much a point may miss a ball and still count as inside, in radii.
BALL_SLACK = 1e-9
#: The least lead by which a score must meet a requirement, in its unit: a smaller one could vanish in a batch.
#: In a model of less precision it is `LEAD_ROUNDINGS` of the model's own rounding errors.
LEAST_LEAD, LEAD_ROUNDINGS = 1.5e-8, 15
#: Scores of trees that are this close, in their unit, are tied: they differ by the order of a sum alone.
TIE = 1e-11
#: By how much the original model may differ from what was read, in its own rounding errors.
AGREEMENT = 1000
#: A model's rounding error counts as at least this, since long sums and folded steps lose digits.
LEAST_PRECISION = 1e-11
#: The relative rounding error of float32 arithmetic.
FLOAT32_PRECISION = 1e-7
#: Each class's odds against the wanted one are known to this share of the odds allowed in all.
ODDS_TOLERANCE = 1e-5

# Beyond these limits, solvers call feasible programs infeasible or ignore a part of them.

#: A network's bounds (its big-M): for a plain solver as they are, and for the search in the unit of the scores.
LARGEST_BIG_M, LOOSEST_BOUNDS = 1e9, 1e7
#: The least gap that a solver can prove, in the unit of the objective within its subproblem.
SOLVER_GAP = 1e-7
#: An exponent. SCIP goes wrong from about 35 on.
LARGEST_EXPONENT = 23
#: A coefficient of a scaled program. HiGHS drops smaller ones.
LEAST_COEFFICIENT = 2e-9
#: The steps in an integer's unit. With more, one step is within solvers' tolerances.
MOST_INTEGER_STEPS = 2**16
#: A formula that varies by less than this share of its size is written as a constant, with that much slack.
FLAT = 2e-9

_FEW_ROWS = 20


def round_inwards(lower: Array, upper: Array) -> tuple[Array, Array]:
    """The whole numbers between two bounds, which may be off by rounding."""
    return -round_down(-lower), round_down(upper)


def round_down(values: Array) -> Array:
    return np.floor(values + (INTEGRALITY + np.minimum(ROUNDING * np.abs(values), 0.5)))


def crossed(lower: Array, upper: Array, units: Array) -> Any:
    """For each box, whether a lower bound is above the upper one by more than the slack."""
    with np.errstate(invalid="ignore"):
        return (lower - upper > SLACK * units + ROUNDING * np.minimum(np.abs(upper), 1 / TINY)).any(axis=-1)


def unit_of_constant(values: Array | float) -> Any:
    """A constant has no span. Its size stands in, but at most 1, so that an offset loosens nothing."""
    return np.minimum(np.abs(values), 1)


def robust_spans(values: Array) -> Array:
    """For each column, the span from the 1st to the 99th percentile, or the range where that is zero.

    The percentiles are rounded inwards to a row, so that one outlier stretches nothing in a small table either.
    A tiny table has no row to spare.
    """
    ordered = np.sort(values, axis=0)
    skipped = math.ceil((len(values) - 1) / 100) * (len(values) >= _FEW_ROWS)
    spans = ordered[-1 - skipped] - ordered[skipped]
    return np.where(spans > 0, spans, ordered[-1] - ordered[0])


def held_tolerances(values: Array) -> Array:
    """For each column that a region holds at one of its `values`, how near counts as equal.

    A value may differ by a cast to float32, but never by enough to confuse two of the values or two whole numbers.
    """
    steps = np.diff(np.sort(values, axis=0), axis=0)
    apart = np.where(steps > 0, steps, np.inf).min(axis=0, initial=np.inf)
    apart = np.where((values % 1).any(axis=0), apart, np.minimum(apart, 1))
    return np.maximum(np.minimum(FLOAT32_STEP * np.abs(values).max(axis=0), apart / 1000), 1e-100)
