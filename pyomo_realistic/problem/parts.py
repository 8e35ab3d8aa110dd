"""A problem as many small parts that only some linear constraints tie together, such as a shared budget."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..clock import on_time
from ..numerics import Array
from ..predictors.formula import Formula
from ..programs.program import Constraints
from .connections import connected
from .presolve import Presolved
from .problem import MANY_COPIES
from .propagation import one_sided
from .screening import MOST_MOVING

#: A part has at most so many variables, and so many real decisions.
_MOST_VARIABLES, MOST_REAL = 300, 4
#: With fewer than `MANY_COPIES`, the general search does better on loose variables and shared equations.
_FEWEST_PARTS = 4
_MOST_SHARED = 5000
#: In turn until the parts are small: how many groups of functions one constraint may join, and whether it may draw
#: in variables that no function or region has.
_JOINS = ((3, True), (1, True), (1, False))


class Parts(NamedTuple):
    """Maximise `cost . x + constant` with `shared @ x <= limits`, where each part also meets its `local` constraints.

    All of these have lost their fixed variables, whose `values` are folded in. `owner` has each variable's part, or
    -1. The `loose` variables move and are in no part. `local_numbers` are the problem's numbers for `local`.
    """

    owner: Array
    values: Array
    loose: Array
    cost: Array
    constant: float
    shared: Any
    limits: Array
    has_equations: bool
    local: Constraints
    local_numbers: Array


def find_parts(presolved: Presolved) -> Iterator[Parts]:
    """Ever finer ways to make many parts, each with few inputs."""
    problem, (matrix, lower, upper) = presolved.problem, presolved.constraints
    if max(len(problem.uses), sum(len(each.names) for each in problem.confinements)) < _FEWEST_PARTS:
        return
    moving, values = _moving(presolved)
    if problem.program.ordered_sets or not np.isfinite(values).all():
        return
    shift, matrix = matrix @ values, sparse.csr_array(matrix * moving)
    matrix.eliminate_zeros()
    constraints = Constraints(matrix, lower - shift, upper - shift)
    for owner in on_time(_groupings(presolved, constraints, moving)):
        sizes, first = np.diff(matrix.indptr), np.full(len(lower), -1)
        first[sizes > 0] = owner[matrix.indices[matrix.indptr[:-1][sizes > 0]]]
        strays = np.bincount(constraints.owners, owner[matrix.indices] != np.repeat(first, sizes), len(lower))
        local = (sizes > 0) & (strays == 0) & (first >= 0)
        if not _are_small(presolved, owner, first[local & (lower == upper)]):
            continue
        numbers, others = np.flatnonzero(local), np.flatnonzero(~local & (sizes > 0))
        if len(others) <= _MOST_SHARED:
            own, tied = (Constraints(*(part[chosen] for part in constraints)) for chosen in (numbers, others))
            loose, has_equations = np.flatnonzero(moving & (owner < 0)), bool((tied.lower == tied.upper).any())
            cost, constant = presolved.graph.cost * moving, float(presolved.graph.objective(values))
            if owner.max() + 1 < MANY_COPIES and (len(loose) or has_equations):
                return
            yield Parts(owner, values, loose, cost, constant, *one_sided(tied), has_equations, own, numbers)


def _moving(presolved: Presolved) -> tuple[Array, Array]:
    """An output moves with its inputs, even where a constraint holds it at one value."""
    moving = (presolved.root.lower < presolved.root.upper)[0]
    values = presolved.root.lower[0].copy()
    for step in on_time(presolved.graph.embedded):
        moves = moving[step.inputs].any(axis=1, keepdims=True)
        if len(late := np.flatnonzero(~moves[:, 0] & moving[step.outputs].any(axis=1))):
            values[step.outputs[late]] = step.function.predict(values[step.inputs[late]])
        moving[step.outputs] = moves
    return moving, np.where(moving, 0, values)


def _groupings(presolved: Presolved, constraints: Constraints, moving: Array) -> Iterator[Array]:
    """Each variable's part, in ever finer parts."""
    tables = [np.hstack([step.inputs, step.outputs]) for step in presolved.graph.embedded]
    tables += [each.columns for each in presolved.problem.confinements]
    firsts = np.cumsum([0, *map(len, tables)])
    pairs = [(first + np.nonzero(moving[t])[0], t[moving[t]]) for first, t in zip(firsts, tables, strict=False)]
    relations, members = np.hstack([np.empty((2, 0), dtype=int), *pairs])
    groups = _seeded(connected(relations, members, len(moving)), members)
    of, at = constraints.owners, constraints.matrix.indices
    count = len(constraints.lower)
    joined = np.bincount(np.unique((of * len(moving) + groups[at])[groups[at] >= 0]) // len(moving), minlength=count)
    loose = np.bincount(of, groups[at] < 0, count)
    for most, draws_in in _JOINS:
        kept = ((joined <= most) & (loose <= draws_in * (MOST_MOVING + 1)))[of]
        labels = connected(np.append(relations, firsts[-1] + of[kept]), np.append(members, at[kept]), len(moving))
        yield _seeded(labels, members)


def _seeded(labels: Array, seeds: Array) -> Array:
    """Numbers from 0 for the labels that some seed has, and -1 for the others."""
    seeded = np.zeros(len(labels), dtype=bool)
    seeded[labels[seeds]] = True
    return np.where(seeded, np.cumsum(seeded) - 1, -1)[labels]


def _are_small(presolved: Presolved, owner: Array, equations: Array) -> bool:
    count = owner.max() + 1
    # An auxiliary variable may yet turn out to follow the others.
    inputs = (owner >= 0) & ~presolved.is_output & (_is_modelled(presolved) | presolved.integer)
    if count < _FEWEST_PARTS or np.bincount(owner[owner >= 0]).max() > _MOST_VARIABLES:
        return False
    defined, real = np.bincount(equations, minlength=count), inputs & ~presolved.integer
    decisions, reals, endless = (
        np.bincount(owner[mask], minlength=count) - defined
        for mask in (inputs, real, inputs & np.isinf(presolved.root.half[0]))
    )
    return decisions.max() <= MOST_MOVING and reals.max() <= MOST_REAL and endless.max() <= 0


def _is_modelled(presolved: Presolved) -> Array:
    """A mask of the variables that a region or a function other than a formula takes."""
    modelled = np.zeros(len(presolved.integer), dtype=bool)
    for step in presolved.graph.embedded:
        modelled[step.inputs] |= not isinstance(step.function, Formula)
    for confinement in presolved.problem.confinements:
        modelled[confinement.columns] = True
    return modelled
