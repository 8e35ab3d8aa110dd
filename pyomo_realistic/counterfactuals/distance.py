"""The distance from a point, as a function that the search can embed."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..encodings.cones import Roundness, cone
from ..encodings.forms import Locator, encode
from ..geometry import norms
from ..geometry.neighbourhoods import Neighbourhoods
from ..numerics import Array
from ..predictors.function import Form, Function, Relaxation
from ..programs.program import Program

#: Under the l0 distance, a real feature must move this share of its range to make two answers differ.
LEAST_CHANGE = 1e-4


class Distance(Function):
    """Feature g changes by `weights[g] * |sum of rates * (x - centre) over its columns|`.

    The distance is the changes' mean (norm 1), root mean square (2) or maximum (infinity), or the weighted
    share of features that change (0). Its rows bound it from above, which suits a distance that should be
    small; with `apart` they bound it from below.
    """

    n_outputs = 1

    def __init__(
        self, centre: Array, rates: Array, owners: Array, weights: Array, norm: float, *, apart: bool = False
    ) -> None:
        self.centre, self.rates, self.owners, self.weights, self.norm, self.apart = (
            centre,
            rates,
            owners,
            weights,
            norm,
            apart,
        )
        self.n_inputs, self.cost = len(centre), 20 * len(centre)
        self._starts = np.flatnonzero(np.diff(owners, prepend=-1))
        #: The distance is the norm of the changes, divided by this.
        self.divisor = len(weights) ** (1 / (norm or 1))

    def steps(self, points: Array) -> Array:
        """Each feature's signed change, before its weight."""
        return np.add.reduceat((points - self.centre) * self.rates, self._starts, axis=1)

    def combine(self, steps: Array) -> Array:
        changes = self.weights * (steps != 0 if self.norm == 0 else steps)
        return norms.length(changes, self.norm or 1)[:, None] / self.divisor

    def predict(self, points: Array) -> Array:
        return self.combine(self.steps(points))

    def relax(self, where: Neighbourhoods) -> Relaxation:
        low, high = self.steps(where.lower), self.steps(where.upper)
        return _Range(where, self.combine(np.clip(0, low, high)), self.combine(np.maximum(-low, high)))

    def restrict(self, where: Neighbourhoods) -> Form:
        return _Within(self, where.lower[0], where.upper[0])

    def cell(self, point: Array, where: Neighbourhoods) -> Form:
        form = _Within(self, where.lower[0], where.upper[0])
        if self.norm == 0 and not self.apart:
            same = (self.steps(point[None])[0] == 0)[self.owners]
            return replace(
                form, lower=np.where(same, self.centre, form.lower), upper=np.where(same, self.centre, form.upper)
            )
        return form


class _Range(Relaxation):
    def blame(self, weights: Array) -> tuple[Array, Array]:
        """The ball around the query accounts for the distance, so no split is for its sake."""
        return np.zeros_like(self.where.lower), self.where.middle


@dataclass(eq=False)
class _Within(Form):
    distance: Distance
    lower: Array
    upper: Array


@encode.register
def _rows(form: _Within, program: Program, inputs: Array, outputs: Array, roundness: Roundness) -> Locator:
    distance = form.distance
    program.narrow(inputs, form.lower, form.upper)
    low, high = distance.steps(np.array([form.lower, form.upper]))
    moves = np.flatnonzero((low != 0) | (high != 0))
    low, high, weights, norm = low[moves], high[moves], distance.weights[moves], distance.norm
    if not len(moves):
        program.narrow(outputs, 0, 0)
        return None
    # In units of the largest step, so that tolerances mean the same for near and far answers.
    unit = np.maximum(-low, high).max()
    low, high, steps = low / unit, high / unit, program.variables(len(moves), low / unit, high / unit)
    matrix = sparse.csr_array((distance.rates / unit, (distance.owners, np.arange(len(inputs)))))[moves]
    program.equal((matrix, inputs), (-1.0, steps), to=matrix @ distance.centre)
    changed = None
    if distance.apart:
        _apart(program, distance, steps, low, high, weights, unit, outputs)
    elif norm == 0:
        changed = program.variables(len(moves), 0, 1, integer=True)
        program.rows((1.0, steps), (-high, changed), upper=0)
        program.rows((1.0, steps), (-low, changed), lower=0)
        program.equal((weights[None] / distance.divisor, changed), (-1.0, outputs))
    else:
        changes, radius = program.variables(len(moves)), program.variables(1, 0)
        program.equal((weights, steps), (-1.0, changes))
        program.equal((unit / distance.divisor, radius), (-1.0, outputs))
        cone(program, changes, radius[0], norm, replace(roundness, inner=False))

    def locate(solution: Array) -> Array:
        """The inputs, with those that moved only by the solver's rounding put back exactly."""
        same = np.abs(distance.steps(solution[None, inputs])[0]) <= 1e-12
        if changed is not None:
            same[moves] |= solution[changed] < 0.5
        return np.where(same[distance.owners], distance.centre, solution[inputs])

    return None if distance.apart else locate


def _apart(
    program: Program,
    distance: Distance,
    steps: Array,
    low: Array,
    high: Array,
    weights: Array,
    unit: float,
    outputs: Array,
) -> None:
    """`outputs <= distance`. A root mean square is at least the mean and each change over root n: the better counts."""
    count, norm = len(steps), distance.norm
    sizes = program.variables(count, 0, np.maximum(-low, high))
    rises = program.variables(count, low >= 0, high > 0, integer=True)
    program.rows((1.0, sizes), (-1.0, steps), (-2 * np.minimum(low, 0), rises), upper=-2 * np.minimum(low, 0))
    program.rows((1.0, sizes), (1.0, steps), (-2 * np.maximum(high, 0), rises), upper=0)
    if norm == 0:
        changed = program.variables(count, 0, 1, integer=True)
        program.rows((1.0, sizes), (-LEAST_CHANGE / unit, changed), lower=0)
        program.rows((weights[None] / distance.divisor, changed), (-1.0, outputs), lower=0)
        return
    mean, each = weights[None] / len(distance.weights), np.diag(weights) / distance.divisor
    options = unit * (mean if norm == 1 else each if norm == math.inf else np.vstack([mean, each]))
    chosen, needed = program.variables(len(options), 0, 1, integer=True), program.lower[outputs[0]]
    program.equal((np.ones((1, len(options))), chosen), to=1)
    program.rows((options / needed, sizes), (-1.0, chosen), lower=0)
