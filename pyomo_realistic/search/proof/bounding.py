"""Bounds on the user's whole model over batches of neighbourhoods, without a solver.

Multipliers move the constraints into the objective, each function's relaxation turns weights on its outputs into
weights on its inputs, and the neighbourhood maximises what is left. Any multipliers give a valid bound.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...clock import check_time, on_time
from ...geometry.neighbourhoods import Neighbourhoods
from ...numerics import ROUNDING, SLACK, Array, crossed
from ...predictors.function import LinearBound, Relaxation
from ...problem.graph import Step
from ...problem.presolve import Presolved
from ...problem.substitution import substituted
from .multipliers import Multipliers

#: The rate at which relaxations' free slopes move in the first round, and its decay.
_FIRST_RATE, _RATE_DECAY = 0.5, 0.75
#: Closed neighbourhoods leave a batch once the open ones are below this share.
_COMPACT_BELOW = 0.7


@dataclass
class Bounds:
    """For each neighbourhood, `slopes . x + intercepts` bounds the objective, and is at most `values`, at `points`."""

    values: Array
    multipliers: Array
    slopes: Array
    intercepts: Array
    points: Array


class Bounded(NamedTuple):
    """The neighbourhoods, numbered by `kept`, that may hold a point above the cut-off.

    `split_scores` say how much each free variable's range loosens the bound, and `positions` where to split it.
    """

    kept: Array
    where: Neighbourhoods
    bounds: Bounds
    split_scores: Array
    positions: Array


def _taken(record: Any, chosen: Array) -> Any:
    return replace(record, **{name: part[chosen] for name, part in vars(record).items()})


class _Batch:
    """The neighbourhoods still open, with their relaxations."""

    def __init__(self, presolved: Presolved, where: Neighbourhoods) -> None:
        self.presolved, self.graph, self.where, self.kept = presolved, presolved.graph, where, np.arange(len(where))
        self.relaxations: list[Relaxation] = []

    def keep(self, mask: Array) -> None:
        if not mask.all():
            self.where, self.kept = self.where.take(np.flatnonzero(mask)), self.kept[mask]
            self.relaxations = [each.take(np.flatnonzero(mask.repeat(len(step.inputs)))) for step, each in self.pairs()]

    def pairs(self) -> list[tuple[Step, Relaxation]]:
        return list(zip(self.graph.steps, self.relaxations, strict=False))

    def _narrow(self, lower: Array, upper: Array) -> None:
        self.where = replace(self.where, lower=np.minimum(lower, upper), upper=upper)
        self.keep(~crossed(lower, upper, self.presolved.scales.sizes))

    def propagate(self, cutoff: float) -> None:
        self._narrow(
            *self.presolved.propagator.tighten(self.where.lower, self.where.upper, cutoff - self.graph.constant)
        )
        self.where, alive = self.where.tightened()
        self.keep(alive)

    def relax(self) -> None:
        for step in on_time(self.graph.steps):
            if len(self.where):
                self.relaxations.append(step.function.relax(self.where.select(step.inputs)))
                self._narrow(*step.narrowed(self.where, self.relaxations[-1]))

    def drop_lost_ties(self) -> None:
        for requirement, use in self.presolved.problem.requirements:
            lower, upper = self.where.lower[:, use.scores], self.where.upper[:, use.scores]
            self.keep(~requirement.excludes(lower, upper, self.presolved.unit_of(use.scores)))

    def linear_bound(self, multipliers: Array, splits: tuple[Array, Array] | None = None) -> LinearBound:
        """Slopes on the free variables, and intercepts. Also fills in the scores and positions of `splits`."""
        graph = self.graph
        bound = substituted(graph.steps, self.relaxations, graph.lagrangian(multipliers), splits)
        return bound._replace(intercepts=bound.intercepts + graph.constant + multipliers @ graph.limits)


def bound(
    presolved: Presolved, where: Neighbourhoods, multipliers: Array, cutoff: float, rounds: int
) -> Bounded | None:
    """Bound each neighbourhood, starting from its multipliers. None means that none can beat `cutoff`."""
    batch = _Batch(presolved, where)
    batch.propagate(cutoff)
    batch.relax()
    batch.propagate(cutoff)
    batch.drop_lost_ties()
    bounds = _descend(batch, multipliers[batch.kept], cutoff, rounds) if len(batch.where) else None
    if bounds is None:
        return None
    scores, positions = np.zeros_like(batch.where.lower), batch.where.middle.copy()
    batch.linear_bound(bounds.multipliers, (scores, positions))
    return Bounded(batch.kept, batch.where, bounds, scores * presolved.graph.free, positions)


def _descend(batch: _Batch, start: Array, cutoff: float, rounds: int) -> Bounds | None:
    """Lower the bounds, by steps on the multipliers and on the relaxations' free slopes."""
    graph, scales, where = batch.graph, batch.presolved.scales, batch.where
    box, costs, unit = replace(where, balls=()), np.tile(graph.cost, (len(where), 1)), scales.objective or 1.0
    ceiling, floor = graph.constant + box.maximise(costs)[0], graph.constant - box.maximise(-costs)[0]
    # A bound below the objective's least value proves that the constraints cannot be met.
    noise = np.abs(graph.cost) @ (scales.noise + ROUNDING * np.abs(scales.centres))
    goal = np.maximum(cutoff, floor - SLACK * unit - noise)
    spreads = np.where(np.isfinite(where.half), where.half, scales.units) @ abs(graph.matrix).T
    multipliers = Multipliers.starting(start, spreads, goal, ceiling, unit)
    unset, endless = np.zeros_like(where.lower), np.full(len(where), np.inf)
    best = Bounds(endless, start.copy(), unset, endless.copy(), np.clip(unset, where.lower, where.upper))
    for turn in range(rounds):
        check_time()
        slopes, intercepts, follow = batch.linear_bound(multipliers.values)
        values, points = batch.where.maximise(slopes)
        found = Bounds(values + intercepts, multipliers.values, slopes, intercepts, points)
        better = found.values < best.values
        for kept, new in zip(vars(best).values(), vars(found).values(), strict=True):
            kept[better] = new[better]
        alive = (best.values > multipliers.goal) & (ceiling > cutoff)
        if not alive.any():
            return None
        if turn < rounds - 1:
            points = follow(points, _FIRST_RATE * _RATE_DECAY**turn)
            if len(graph.limits):
                multipliers.move(np.nan_to_num(graph.excess(points), posinf=0, neginf=0), found.values, better)
        if turn == rounds - 1 or alive.mean() < _COMPACT_BELOW:
            batch.keep(alive)
            best, multipliers, ceiling = _taken(best, alive), _taken(multipliers, alive), ceiling[alive]
    return replace(best, values=np.minimum(best.values, ceiling))
