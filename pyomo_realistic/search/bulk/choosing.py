"""One small mixed-integer program: a cell for each part, and a point in it, under the shared constraints."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ...clock import Clock, time_left
from ...numerics import Array
from ...programs.program import Program
from ...programs.scaling import Objective, ScaledProgram
from ...solvers import Status
from ..state import Search
from .batch import Batch
from .cells import Cells
from .prices import Market, Mix

#: Points beyond the mixture's own that are offered to the solver: for one shared constraint, and at most.
_SPARE_POINTS, _MOST_SPARE = 60, 400
#: The share of the time left that one program may take, and its seconds at most.
_PROGRAM_SHARE, _PROGRAM_SECONDS = 0.3, 3


class Choice(NamedTuple):
    """For each batch: each copy's option, and its decisions. `bound` holds for the options' linear bounds."""

    bound: float
    loose: Array | None = None
    options: Sequence[Array] = ()
    decisions: Sequence[Array] = ()


def near_mixture(batches: Sequence[Batch], mixture: Mix, tolerance: float, breadth: int) -> list[Cells]:
    """The points that the mixture uses, and spare ones that can make up for rounding it.

    A point's kind is the shared constraint in which it differs most from its copy's best point, and the sign and the
    size of that difference. Each kind gives the points that lose least at the mixture's prices.
    """
    losses, kinds = [], []
    for batch, choices, weights in zip(batches, mixture.choices, mixture.weights, strict=True):
        points, prices = batch.points, mixture.prices[batch.family.prices]
        priced = points.intercepts[:, : prices.shape[1]] * prices[points.copies]
        changes = priced - priced[points.leaders(priced.sum(axis=1), len(prices))[points.copies]]
        losses.append(-changes.sum(axis=1))
        losses[-1][choices[weights > 0]] = -np.inf
        term = np.abs(changes * (np.arange(prices.shape[1]) > 0)).argmax(axis=1)
        change = changes[np.arange(len(points)), term]
        size = np.sign(change) * np.ceil(np.log2(1 + np.abs(change) / tolerance))
        kinds.append(np.column_stack([batch.family.prices[points.copies, term], size]))
    table = pd.DataFrame(np.vstack(kinds), columns=["constraint", "size"]).assign(loss=np.concatenate(losses))
    spare = table[table["loss"] > -np.inf].sort_values("loss")
    ranks = spare.groupby(["constraint", "size"]).cumcount().sort_values(kind="stable")
    kept = np.array(table["loss"] == -np.inf)
    kept[ranks.index[: breadth * min(_SPARE_POINTS * (len(mixture.prices) - 2), _MOST_SPARE)]] = True
    ends = np.cumsum([len(batch.points) for batch in batches])[:-1]
    return [batch.points.take(own) for batch, own in zip(batches, np.split(kept, ends), strict=True)]


def choose(search: Search, market: Market, batches: Sequence[Batch], options: Sequence[Cells]) -> Choice:
    program, count = Program(), len(market.constants)
    program.variables(len(market.units), *market.box, search.presolved.integer[market.parts.loose])
    entries, constants = [(*sparse.find(market.terms),)], np.append(market.constants, 0)
    numbers = [_add(program, *pair, entries, constants) for pair in zip(batches, options, strict=True)]
    prices, variables, factors = map(np.concatenate, zip(*entries, strict=True))
    shared = (prices > 0) & (prices < count)
    program.entries(count - 1, prices[shared] - 1, variables[shared], factors[shared], lower=-constants[1:-1])
    cost = np.bincount(variables[prices == 0], factors[prices == 0], len(program))
    objective = Objective(cost, constants[0], search.presolved.scales.scaled_objective.origin)
    with Clock(min(_PROGRAM_SHARE * time_left(), _PROGRAM_SECONDS)).running():
        result = search.solver.solve(ScaledProgram(program, objective, market.units, market.centres))
    if result.status is Status.INTERRUPTED:
        raise KeyboardInterrupt
    if result.point is None:
        return Choice(result.bound)
    chosen, decisions = [], []
    for batch, cells, (taken, steps, scales) in zip(batches, options, numbers, strict=True):
        chosen.append(own := cells.leaders(result.point[taken], len(batch.family)))
        at = np.clip(cells.lower + scales * result.point[steps], cells.lower, cells.upper)[own]
        decisions.append(np.where(batch.template.whole, np.round(at), at))
    return Choice(result.bound, result.point[: len(market.units)], chosen, decisions)


def _add(program: Program, batch: Batch, cells: Cells, entries: list, constants: Array) -> tuple[Array, Array, Array]:
    """A cell is `taken` or not, and its point is `lower + scales * steps`. Adds its priced terms to the last two."""
    family = batch.family
    count = batch.family.prices.shape[1]
    widths = cells.upper - cells.lower
    alone = np.bincount(cells.copies)[cells.copies] == 1
    whole = np.broadcast_to(batch.template.whole, widths.shape)
    scales = np.where(whole, 1, widths)
    taken = program.variables(len(cells), alone, 1, integer=~alone)
    most = np.where(whole, widths, widths > 0)
    steps = program.variables(most.size, 0, most.ravel(), (whole & (most > 0)).ravel()).reshape(most.shape)
    program.entries(len(family), cells.copies, taken, np.ones(len(cells)), 1, 1)
    if (moves := (most > 0) & ~alone[:, None]).any():
        program.constrain((1.0, steps[moves]), (-most[moves], taken[np.nonzero(moves)[0]]), upper=0)
    # Each term is counted from its value in one cell of the copy, so that an offset stays out of the program.
    values, origins = cells.terms(cells.lower), np.zeros((len(family), count))
    origins[cells.copies] = values[:, :count]
    values[:, :count] -= origins[cells.copies]
    constants += np.bincount(family.prices.ravel(), origins.ravel(), len(constants))
    factors = np.concatenate([values[..., None], cells.slopes * scales[:, None]], axis=2)
    variables = np.broadcast_to(np.column_stack([taken, steps])[:, None], factors.shape)
    prices = np.broadcast_to(family.prices[cells.copies][..., None], factors[:, :count].shape)
    entries.append((prices.ravel(), variables[:, :count].ravel(), factors[:, :count].ravel()))
    least = values[:, count:] + (np.minimum(factors[:, count:, 1:], 0) * most[:, None]).sum(axis=2)
    cell, term = np.nonzero((least < 0) & most.any(axis=1, keepdims=True))
    owners = np.repeat(np.arange(len(cell)), factors.shape[2])
    program.entries(
        len(cell), owners, variables[cell, count + term].ravel(), factors[cell, count + term].ravel(), lower=0
    )
    return taken, steps, scales
