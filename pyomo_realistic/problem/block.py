"""The predictors and regions of a large model by themselves, with prices in place of all the rest."""

import numpy as np
from scipy.optimize import linprog

from ..numerics import Array
from ..programs.program import Constraints
from ..programs.scaling import maxima
from ..solvers.base import seconds_allowed
from .presolve import Presolved
from .problem import Problem
from .propagation import one_sided


def priced_block(presolved: Presolved, point: Array) -> tuple[Problem, Array]:
    """A problem whose objective is what its variables are worth to the whole near `point`, and their numbers there."""
    whole, root, (matrix, lower, upper) = presolved.problem, presolved.root, presolved.constraints
    inside = presolved.feeds | presolved.is_output
    for variables in *(use.scores for use in whole.uses), *whole.parents.values(), list(whole.parents):
        inside[list(variables)] = True
    own = abs(matrix) @ ~inside == 0
    variables, number = np.flatnonzero(inside), np.cumsum(inside) - 1

    block = Problem()
    numbers = block.program.variables(
        len(variables), root.lower[0, inside], root.upper[0, inside], root.integer[inside]
    )
    if own.any():
        block.program.constrain((matrix[own][:, variables], numbers), lower=lower[own], upper=upper[own])
    block.embeddings = [e._replace(inputs=number[e.inputs], outputs=number[e.outputs]) for e in whole.embeddings]
    block.uses = [use._replace(columns=number[use.columns], scores=number[use.scores]) for use in whole.uses]
    block.confinements = [each._replace(columns=number[each.columns]) for each in whole.confinements]
    block.spans = [(numbers, presolved.data_spans[inside])]
    block.roundings = [each._replace(columns=number[each.columns]) for each in whole.roundings]
    block.parents = {int(number[j]): number[list(parents)].tolist() for j, parents in whole.parents.items()}
    worth = _worth(presolved, Constraints(matrix[~own], lower[~own], upper[~own]), inside, point)
    block.set_objective(numbers.tolist(), worth[inside].tolist(), 0.0, 1)
    return block, variables


def _worth(presolved: Presolved, constraints: Constraints, inside: Array, point: Array) -> Array:
    """The reduced costs of the linear relaxation with the block held at the point, or else the plain costs."""
    program, cost, scales = presolved.problem.program, presolved.graph.cost, presolved.scales
    matrix, limits = one_sided(constraints)
    units, unit = np.where(scales.sizes > 0, scales.sizes, 1), scales.objective or 1
    scaled = (matrix * units).tocoo()
    sizes = maxima(scaled.row, np.abs(scaled.data), len(limits))
    sizes[sizes == 0] = 1
    bounds = np.where(inside, 0, [program.lower - point, program.upper - point]) / units
    room = (limits - matrix @ point) / sizes
    options = {"time_limit": seconds_allowed()}
    result = linprog(-cost * units / unit, scaled / sizes[:, None], room, bounds=bounds.T, options=options)
    return cost + (result.ineqlin.marginals * unit / sizes) @ matrix if result.success else cost
