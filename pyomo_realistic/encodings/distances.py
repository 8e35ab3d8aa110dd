"""A distance as constraints."""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from ..numerics import SLACK, Array
from ..predictors.distance import Distance, DistanceForm
from ..programs.program import Program
from .cones import ConeStyle, cone
from .forms import Locator, encode

#: Under the l0 distance, a real feature must move this share of its range to make two answers differ.
LEAST_CHANGE = 1e-4


@encode.register
def _distance(form: DistanceForm, program: Program, inputs: Array, outputs: Array, style: ConeStyle) -> Locator:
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
        program.constrain((1.0, steps), (-high, changed), upper=0)
        program.constrain((1.0, steps), (-low, changed), lower=0)
        program.equal((weights[None] / distance.divisor, changed), (-1.0, outputs))
    else:
        changes, radius = program.variables(len(moves)), program.variables(1, 0)
        program.equal((weights, steps), (-1.0, changes))
        program.equal((unit / distance.divisor, radius), (-1.0, outputs))
        cone(program, changes, radius[0], norm, replace(style, inner=False))

    def locate(solution: Array) -> Array:
        """The inputs, with those that moved only by the solver's rounding put back exactly."""
        same = np.abs(distance.steps(solution[None, inputs])[0]) <= SLACK * unit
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
    program.constrain((1.0, sizes), (-1.0, steps), (-2 * np.minimum(low, 0), rises), upper=-2 * np.minimum(low, 0))
    program.constrain((1.0, sizes), (1.0, steps), (-2 * np.maximum(high, 0), rises), upper=0)
    if norm == 0:
        changed = program.variables(count, 0, 1, integer=True)
        program.constrain((1.0, sizes), (-LEAST_CHANGE / unit, changed), lower=0)
        program.constrain((weights[None] / distance.divisor, changed), (-1.0, outputs), lower=0)
        return
    mean, each = weights[None] / len(distance.weights), np.diag(weights) / distance.divisor
    if norm == 1:
        program.constrain((unit * mean, sizes), (-1.0, outputs), lower=0)
        return
    options = unit * (each if norm == math.inf else np.vstack([mean, each]))
    chosen, needed = program.variables(len(options), 0, 1, integer=True), program.lower[outputs[0]]
    program.equal((np.ones((1, len(options))), chosen), to=1)
    program.constrain((options / needed, sizes), (-1.0, chosen), lower=0)
