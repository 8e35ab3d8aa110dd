"""Differential evolution: a search that needs values alone, in one large batch for each generation.

A population starts at the best real rows and shrinks as it converges. Differences between its members give steps that
fit the shape of the constraints. A trial replaces its parent if it misses the constraints by less, or else is better.
"""

from typing import NamedTuple

import numpy as np

from ...clock import at_most, check_time, time_left
from ...numerics import TINY, Array
from ..state import Search
from .climbing import Spreads
from .polytopes import pieces_holding, walk
from .space import Space


class Plan(NamedTuple):
    """Runs of `generations`, and so many more `per_feature`. They end after `patience` runs that gain nothing.

    After the first there are `most_runs` at most. With `walks`, a solver improves each one's best point.
    """

    trials: int
    generations: int
    per_feature: int
    patience: int
    most_runs: int
    walks: bool


FULL, BRIEF = Plan(256, 30, 6, 3, 20, True), Plan(192, 20, 1, 1, 0, False)
#: The most generations of a run, and the most entries of one generation.
_MOST_GENERATIONS, _MOST_ENTRIES = 400, 1_000_000
#: The members left at the end of a run: at least, and for each feature.
_LAST_SIZE, _SIZE_PER_FEATURE = 8, 3
#: Faults that shrink by this factor count as a gain.
_LESS_FAULTY = 0.9
#: The shares of the time left for all runs, and for each generation of a slow function.
_TIME_SHARE, _GENERATION_SHARE = 0.85, 0.02
#: The first members are the best of this many times as many real rows.
_OVERSAMPLING = 4
#: The share of the population that leads, and the shares of the trials that jump at random, or back to the query.
_LEADERS, _JUMPING, _RETURNING = 0.2, 0.3, 0.3
#: The shortest jump at the start and at the end of a run, in units.
_FIRST_JUMP, _LAST_JUMP = 3e-2, 1e-4
#: Misses up to that of this share of the first members are forgiven, by ever less until this share of the run.
_FORGIVEN, _STRICT_FROM = 0.2, 0.6
#: A run ages at these paces while it gains, and after so many generations without a gain.
_GAINING_PACE, _IDLE_PACE, _IDLE_GENERATIONS = 0.3, 4, 8
#: Steps of the solver's walk from the best member.
_WALK_STEPS = 4


class Members(NamedTuple):
    """Completed points, their values, by how much they miss the constraints, and by how much the regions."""

    points: Array
    values: Array
    misses: Array
    outlying: Array

    def take(self, chosen: Array | slice) -> "Members":
        return Members(*(part[chosen] for part in self))

    def joined(self, others: "Members") -> "Members":
        return Members(*map(np.concatenate, zip(self, others, strict=True)))

    def faults(self, forgiven: float) -> Array:
        return self.outlying + np.maximum(self.misses - forgiven, 0)

    @property
    def best(self) -> tuple[float, float]:
        """The best member's faults and value."""
        k = self.order(0)[0]
        return self.faults(0)[k], self.values[k]

    def order(self, forgiven: float) -> Array:
        """Best first. Of two equals the earlier wins."""
        return np.lexsort((-self.values, self.faults(forgiven)))


class Evolution:
    def __init__(self, search: Search) -> None:
        self.search, self.presolved, self.space = search, search.presolved, Space(search.presolved)
        # Its own stream, so that it finds the same whatever has run before.
        self._rng = np.random.default_rng([search.settings.seed, 1])
        self._spreads: Spreads | None = None

    def run(self, plan: Plan = FULL) -> None:
        """Fresh populations find other optima. Each that gains is then bred with the best of all the earlier ones."""
        search, incumbent = self.search, self.search.incumbent
        search.begin("evolve")
        with at_most(_TIME_SHARE * time_left()):
            if (self.presolved.loose & self.presolved.simulation.free).any() and incumbent.point is None:
                self._walk(self.presolved.samples[0])
            if not self.space.dimension:
                return
            graph, idle = self.presolved.simulation, 0
            fitting = min(_MOST_ENTRIES / len(graph.free), graph.points_within(_GENERATION_SHARE * time_left()))
            count = max(int(min(plan.trials, fitting)), _LAST_SIZE)
            elite = self._converged(self._first_members(count, best=True), plan, count)
            for run in range(plan.most_runs):
                before = elite.best
                if idle == plan.patience - 1 or run == plan.most_runs - 1:
                    found = self._converged(elite, plan, count)
                else:
                    found = self._converged(self._first_members(count, best=False), plan, count)
                elite = elite.joined(found)
                idle = 0 if self._gains(elite.best, before) else idle + 1
                if search.closed or idle == plan.patience:
                    return

    def _gains(self, new: tuple[float, float], old: tuple[float, float]) -> bool:
        return new[0] < _LESS_FAULTY * old[0] or (
            new[0] <= old[0] and new[1] > old[1] + self.search.incumbent.tolerance
        )

    def _walk(self, point: Array) -> None:
        if not self.search.closed and np.isfinite(point).all():
            walk(self.search, point, pieces_holding(self.presolved.unions, point), _WALK_STEPS)

    def _converged(self, members: Members, plan: Plan, count: int) -> Members:
        """One run, with `count` trials in each generation. It hurries where the time would not last."""
        seconds, slack = time_left(), np.quantile(np.minimum(members.misses, 1 / TINY), _FORGIVEN)
        generations = min(plan.generations + plan.per_feature * self.space.dimension, _MOST_GENERATIONS)
        last_size = min(max(_LAST_SIZE, _SIZE_PER_FEATURE * self.space.dimension), count)
        age, idle, record = 0.0, 0, members.best
        while age < 1 and not self.search.closed:
            check_time()
            forgiven = slack * max(1 - age / _STRICT_FROM, 0) ** 4
            members = members.take(members.order(forgiven)[: round(count * (last_size / count) ** age)])
            parents = np.arange(count) % len(members.values)
            trials = self._judged(self._trials(members, parents, age), members.take(parents), forgiven)
            # Each family's best survives. A trial that ties wins, so that members drift across plateaus.
            both, family = trials.joined(members), np.append(parents, np.arange(len(members.values)))
            order = both.order(forgiven)
            members = both.take(order[np.unique(family[order], return_index=True)[1]])
            idle, record = (0, members.best) if self._gains(members.best, record) else (idle + 1, record)
            age += (_GAINING_PACE if not idle else _IDLE_PACE if idle > _IDLE_GENERATIONS else 1) / generations
            age = max(age, 1 - time_left() / seconds if np.isfinite(seconds) else 0)
        if plan.walks and (len(self.presolved.graph.limits) or not self.presolved.opaque):
            self._walk(members.points[members.order(0)[0]])
        return members

    def _first_members(self, count: int, *, best: bool) -> Members:
        """Real rows and random points. Without `best` any rows will do, so that a run looks elsewhere."""
        space, rng, incumbent = self.space, self._rng, self.search.incumbent
        samples, columns = self.presolved.samples, space.columns
        if best:
            order = np.argsort(-np.fmax(self.presolved.graph.objective(samples), -np.inf), kind="stable")
            samples = samples[np.union1d(order[:count], rng.permutation(len(samples))[: _OVERSAMPLING * count])]
        else:
            samples = samples[rng.permutation(len(samples))[: count // 2]]
        known = [] if incumbent.point is None or not best else [incumbent.point]
        drawn = max(count // 2, (_OVERSAMPLING if best else 1) * count - len(samples))
        random = rng.uniform(space.box.lower[0, columns], space.box.upper[0, columns], (drawn, len(columns)))
        points = np.tile(samples[0] if incumbent.point is None else incumbent.point, (len(samples) + drawn, 1))
        points[:, columns] = np.vstack([np.nan_to_num(samples[:, columns]), random])
        return self._judged(np.vstack([*known, space.repaired(points, rng)]))

    def _trials(self, members: Members, parents: Array, age: float) -> Array:
        """The members are in order, best first."""
        space, rng, count = self.space, self._rng, len(parents)
        genes, size = members.points[:, space.columns], len(members.values)
        own, kind = genes[parents], rng.random((count, 1))
        leaders = genes[rng.integers(max(round(_LEADERS * size), 2), size=count) % size]
        first, second = genes[rng.integers(size, size=(2, count))]
        steps = rng.uniform(0.3, 1, (count, 1)) * (leaders - own + first - second)
        steps *= self._some_features(np.minimum(rng.uniform(0, 2, (count, 1)), 1))

        few = self._some_features(rng.random((count, 1)) * 3 / space.dimension)
        shortest = _FIRST_JUMP * (_LAST_JUMP / _FIRST_JUMP) ** age
        jumps = rng.standard_normal(own.shape) * space.units * shortest ** rng.random((count, 1))
        jumps = np.where(self.presolved.integer[space.columns], np.sign(jumps) * np.ceil(np.abs(jumps)), jumps)
        jumps = np.where(space.one_hot[space.columns], rng.random(own.shape) - own, jumps)
        genes = own + np.where(kind < _JUMPING, jumps * few, steps)

        points = members.points[parents]
        points[:, space.columns] = genes
        if self.presolved.nearest is not None:
            self._return(points, kind[:, 0])
        return space.repaired(points, rng)

    def _return(self, points: Array, kind: Array) -> None:
        """Move a few features of some points back to the query, or part of the way."""
        (distance, columns), space, rng = self.presolved.distance, self.space, self._rng
        query = self.presolved.points_with(columns, distance.centre[None])[:, space.columns]
        genes = points[:, space.columns]
        rates = rng.random((len(points), 1)) ** 2
        chosen = self._some_features(rates) & (np.abs(kind - _JUMPING) < _RETURNING / 2)[:, None]
        kept = np.maximum(rng.uniform(-1, 1, (len(points), 1)), 0)
        points[:, space.columns] = np.where(chosen, query + kept * (genes - query), genes)

    def _some_features(self, rates: Array) -> Array:
        """For each rate, a mask of the columns of about that share of the features, and of one at least."""
        draws = self._rng.random((len(rates), self.space.dimension))
        return (draws <= np.maximum(rates, draws.min(axis=1, keepdims=True)))[:, self.space.features]

    def _judged(self, points: Array, parents: Members | None = None, forgiven: float = 0.0) -> Members:
        """Evaluate and offer the points. Only those that may beat their parents are tested for realism."""
        incumbent = self.search.incumbent
        points, values = incumbent.complete(points)
        members = Members(points, np.fmax(values, -np.inf), self._misses(points), np.zeros(len(points)))
        rivals = np.isfinite(members.misses)
        if parents is not None:
            own, theirs = members.faults(forgiven), parents.faults(forgiven)
            rivals &= (own < theirs) | ((own == theirs) & (members.values >= parents.values))
        members.outlying[:] = np.inf
        members.outlying[rivals] = self._outlying(
            points[rivals], graded=parents is None or bool(parents.outlying.any())
        )
        if (valid := members.faults(0) == 0).any():
            incumbent.offer_completed(points[valid], values[valid])
        return members

    def _misses(self, points: Array) -> Array:
        """Zero where the constraints and requirements are met, and else the excess in spreads."""
        presolved, graph = self.presolved, self.presolved.simulation
        self._spreads = self._spreads or Spreads.around(graph, points)
        met = self.search.incumbent.meets_constraints(points)
        for requirement, use in presolved.problem.requirements:
            scores, unit = points[:, use.scores], presolved.unit_of(use.scores)
            lead = requirement.lead(scores)
            won_tie = (lead == 0) & ~requirement.excludes(scores, scores, unit)
            met &= (lead >= 2 * requirement.least_lead(unit)) | won_tie
        excess = np.maximum(graph.excess(points) / self._spreads.constraints, 0).sum(axis=1)
        excess += np.abs(points - np.round(points))[:, presolved.integer].sum(axis=1)
        return np.where(np.isfinite(points).all(axis=1), np.where(met, 0, excess + TINY), np.inf)

    def _outlying(self, points: Array, *, graded: bool) -> Array:
        """Zero where a point is realistic, and else a number that grows with the regions' scores if `graded`."""
        total = np.zeros(len(points))
        for _, cases, columns in self.presolved.problem.confinements if len(points) else ():
            own = points[:, columns].reshape(len(points) * len(cases), -1)
            which = np.tile(np.arange(len(cases)), len(points))
            outside = ~cases.holds(which, own)
            scores = outside * (1.0 if graded else np.inf)
            if graded and outside.any():
                scores[outside] += np.minimum(np.abs(cases.scores(which[outside], own[outside])), 1 / TINY**0.5)
            total += scores.reshape(len(points), -1).sum(axis=1)
        return total
