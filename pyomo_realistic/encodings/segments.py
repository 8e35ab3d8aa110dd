"""A function of one input in pieces, by the incremental formulation: a piece is entered once the one before is full."""

from collections.abc import Callable

import numpy as np

from ..numerics import Array
from ..predictors.formula import Formula
from ..predictors.univariate import Segments
from ..programs.program import Nonlinear, Program


def segment_constraints(program: Program, form: Segments, inputs: Array, outputs: Array) -> Callable[[Array], Array]:
    """Add the constraints, and return a map from a solution to an input within the piece that it chose."""
    count, widths = len(form.start), form.stop - form.start
    filled, entered = program.variables(count, 0, 1), program.variables(count - 1, 0, 1, integer=True)
    program.constrain((1.0, filled[1:]), (-1.0, entered), upper=0)
    program.constrain((1.0, filled[:-1]), (-1.0, entered), lower=0)
    gaps = [((form.start[1:] - np.nextafter(form.stop[:-1], np.inf))[None], entered)] if count > 1 else []
    program.equal((widths[None], filled), *gaps, (-1.0, inputs), to=-form.start[0])
    steps = [((form.first[1:] - form.last[:-1]).T, entered)] if count > 1 else []
    if form.terms is None:
        program.equal(((form.last - form.first).T, filled), *steps, (-1.0, outputs), to=-form.first[0])
    else:
        places = program.variables(count, form.start, form.stop)
        program.equal((widths, filled), (-1.0, places), to=-form.start)
        values = program.variables(form.first.size).reshape(form.first.shape)
        for (p, k), value in np.ndenumerate(values):
            program.nonlinear.append(Nonlinear(Formula(form.terms[p][k], 1), places[[p]], int(value)))
        program.equal(*((1.0, own) for own in values), *steps, (-1.0, outputs), to=form.first[1:].sum(axis=0))

    def locate(solution: Array) -> Array:
        piece = int((solution[entered] > 0.5).sum())
        return np.clip(solution[inputs], form.start[piece], form.stop[piece])

    return locate
