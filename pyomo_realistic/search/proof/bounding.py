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
from ...predictors.network.bounds import NetworkRelaxation
from ...predictors.network.enclosure import Neurons
from ...problem.graph import Step
from ...problem.presolve import Presolved
from ...problem.substitution import substituted
from .multipliers import Multipliers
from .neurons import Layout, neuron_scores

#: The rate at which relaxations' free slopes move in the first round, and its decay, each over the root of
#: the rounds. Longer steps would undo what a node inherits.
_FIRST_RATE, _RATE_DECAY = 1.3, 0.65
#: The first rate where multipliers on constraints move too.
_CONSTRAINED_RATE = 0.8
#: Closed neighbourhoods leave a batch once the open ones are below this share.
_COMPACT_BELOW = 0.7
#: The neighbourhoods of a batch for which stepwise functions guess a point.
_GUESSES = 64
#: A guess goes this share of the way from its cell's middle to the side that eases the constraints.
_LEANING = 0.99


@dataclass
class Bounds:
    """For each neighbourhood, `slopes . x + intercepts` bounds the objective, and is at most `values`, at `points`.

    `swings` say how much the bound still moved in the last rounds.
    """

    values: Array
    multipliers: Array
    slopes: Array
    intercepts: Array
    points: Array
    swings: Array


class Bounded(NamedTuple):
    """The neighbourhoods, numbered by `kept`, that may hold a point above the cut-off.

    `split_scores` say how much each free variable's range loosens the bound, and `positions` where to split it.
    `neuron_scores` say the same of each neuron, and `neurons` is where the next bounds should start.
    `guesses` are points in the first few boxes at which stepwise functions may do well.
    """

    kept: Array
    where: Neighbourhoods
    bounds: Bounds
    split_scores: Array
    positions: Array
    neuron_scores: Array
    neurons: Neurons
    guesses: Array


def _taken(record: Any, chosen: Array) -> Any:
    return replace(record, **{name: part[chosen] for name, part in vars(record).items()})


class _Relaxed:
    """The neighbourhoods still open, with their relaxations."""

    def __init__(self, presolved: Presolved, where: Neighbourhoods) -> None:
        self.presolved = presolved
        self.graph = presolved.graph
        self.where = where
        self.kept = np.arange(len(where))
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

    def relax(self, layout: Layout, neurons: Neurons) -> None:
        for k, step in on_time(enumerate(self.graph.steps)):
            if len(self.where):
                own = Neurons(*(part[self.kept] for part in neurons)) if k in layout.spans else neurons
                self.relaxations.append(layout.relax(k, step, self.where, own))
                self._narrow(*step.narrowed(self.where, self.relaxations[-1]))

    def drop_lost_ties(self) -> None:
        for requirement, use in self.presolved.problem.requirements:
            lower, upper = self.where.lower[:, use.scores], self.where.upper[:, use.scores]
            self.keep(~requirement.excludes(lower, upper, self.presolved.unit_of(use.scores)))

    def linear_bound(self, multipliers: Array) -> LinearBound:
        """Slopes on the free variables, and intercepts."""
        graph = self.graph
        bound = substituted(graph.steps, self.relaxations, graph.lagrangian(multipliers))
        return bound._replace(intercepts=bound.intercepts + graph.constant + multipliers @ graph.limits)

    def scored(self, bounds: Bounds, layout: Layout) -> Bounded:
        scores = np.zeros_like(self.where.lower)
        positions = self.where.middle.copy()
        count = len(self.where)
        of_neurons, neurons = np.zeros((count, layout.width)), Neurons.unknown(count, layout.width)

        guesses = bounds.points[: _GUESSES * self.graph.stepwise].copy()
        easing = -(bounds.multipliers[: len(guesses)] @ self.graph.matrix)

        def score(k: int, weights: Array) -> None:
            relaxation, step = self.relaxations[k], self.graph.steps[k]
            if step.function.stepwise:
                own = np.arange(len(guesses) * len(step.inputs))
                if (ends := relaxation.take(own).guess(weights[own])) is not None:
                    shares = (1 + _LEANING * np.sign(step.read_inputs(easing))) / 2
                    step.write_inputs(guesses, ends[0] + shares * (ends[1] - ends[0]))
            if k in layout.spans and isinstance(relaxation, NetworkRelaxation):
                of_neurons[:, layout.spans[k]] = neuron_scores(relaxation, weights).reshape(count, -1)
                for part, own in zip(neurons, relaxation.neurons(weights), strict=True):
                    part[:, layout.spans[k]] = own.reshape(count, -1)

        substituted(
            self.graph.steps, self.relaxations, self.graph.lagrangian(bounds.multipliers), (scores, positions), score
        )
        return Bounded(self.kept, self.where, bounds, scores * self.graph.free, positions, of_neurons, neurons, guesses)


def bound(
    presolved: Presolved,
    where: Neighbourhoods,
    multipliers: Array,
    cutoff: float,
    rounds: int,
    neurons: Neurons | None = None,
) -> Bounded | None:
    """Bound each neighbourhood, starting from its multipliers. None means that none can beat `cutoff`."""
    relaxed, layout = _Relaxed(presolved, where), Layout.of(presolved.graph)
    relaxed.propagate(cutoff)
    relaxed.relax(layout, Neurons.unknown(len(where), layout.width) if neurons is None else neurons)
    relaxed.propagate(cutoff)
    relaxed.drop_lost_ties()
    bounds = _descend(relaxed, multipliers[relaxed.kept], cutoff, rounds) if len(relaxed.where) else None
    if bounds is None:
        return None
    relaxed.where = relaxed.where.exceeding(bounds.slopes, bounds.intercepts, cutoff)
    return relaxed.scored(bounds, layout)


def _descend(relaxed: _Relaxed, start: Array, cutoff: float, rounds: int) -> Bounds | None:
    """Lower the bounds, by steps on the multipliers and on the relaxations' free slopes."""
    graph, scales, where = relaxed.graph, relaxed.presolved.scales, relaxed.where
    box = replace(where, balls=())
    costs = np.tile(graph.cost, (len(where), 1))
    unit = scales.objective or 1.0
    ceiling, floor = graph.constant + box.maximise(costs)[0], graph.constant - box.maximise(-costs)[0]
    # A bound below the objective's least value proves that the constraints cannot be met.
    noise = np.abs(graph.cost) @ (scales.noise + ROUNDING * np.abs(scales.centres))
    goal = np.maximum(cutoff, floor - SLACK * unit - noise)
    spreads = np.where(np.isfinite(where.half), where.half, scales.units) @ abs(graph.matrix).T
    multipliers = Multipliers.starting(start, spreads, goal, ceiling, unit)
    unset, endless = np.zeros_like(where.lower), np.full(len(where), np.inf)
    best = Bounds(
        endless, start.copy(), unset, endless.copy(), np.clip(unset, where.lower, where.upper), np.zeros(len(where))
    )
    rate, pace = _CONSTRAINED_RATE if len(graph.limits) else _FIRST_RATE, 1 / np.sqrt(rounds)
    previous = np.zeros(0)
    for turn in range(rounds):
        check_time()
        slopes, intercepts, follow = relaxed.linear_bound(multipliers.values)
        values, points = relaxed.where.maximise(slopes)
        found = Bounds(values + intercepts, multipliers.values, slopes, intercepts, points, best.swings)
        if turn:
            best.swings[:] = (best.swings + np.abs(found.values - best.values)) / 2
        better = found.values < best.values
        for kept, new in zip(vars(best).values(), vars(found).values(), strict=True):
            kept[better] = new[better]
        alive = (best.values > multipliers.goal) & (ceiling > cutoff)
        if not alive.any():
            return None
        is_fixed = not len(graph.limits) and np.array_equal(found.values, previous)  # Not all bounds have free slopes.
        is_last = is_fixed or turn == rounds - 1
        if not is_last:
            points = follow(points, rate * pace * (1 - _RATE_DECAY * pace) ** turn)
            if len(graph.limits):
                multipliers.move(np.nan_to_num(graph.excess(points), posinf=0, neginf=0), found.values, better)
        previous = found.values
        if is_last or alive.mean() < _COMPACT_BELOW:
            relaxed.keep(alive)
            best, multipliers, ceiling = _taken(best, alive), _taken(multipliers, alive), ceiling[alive]
        if is_last:
            break
    return replace(best, values=np.minimum(best.values, ceiling))
