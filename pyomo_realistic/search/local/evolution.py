"""Differential evolution: a search that needs values alone, in one large batch for each generation.

A population starts at the real rows and shrinks as it converges. Differences between individuals give steps that fit
the shape of the constraints. The best point is often in a ball that touches no other, so individuals at first stay in
their own balls, breed with their neighbours, and survive if they are far from any better one.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from ...clock import at_most, check_time, time_left
from ...numerics import TINY, Array
from ...predictors.function import HUGE
from ..state import Search
from .individuals import Individuals, Judge
from .polytopes import pieces_holding, walk
from .space import Space


class Plan(NamedTuple):
    """Runs of `generations`, and so many more `per_feature`. They end after `patience` runs that gain nothing.

    The first run starts with `breadth` times the `trials` of a generation, and `most_runs` may follow it. With `walks`,
    a solver improves each one's best point.
    """

    trials: int
    breadth: int
    generations: int
    per_feature: int
    patience: int
    most_runs: int
    walks: bool


#: For a counterfactual, for any other answer, and for one that may take all the time.
BRIEF = Plan(192, 1, 20, 1, patience=1, most_runs=0, walks=False)
FULL = Plan(256, 6, 30, 6, patience=3, most_runs=20, walks=True)
PATIENT = Plan(512, 4, 60, 10, patience=12, most_runs=100, walks=True)
#: The most generations of a run, and the most entries of one generation.
_MOST_GENERATIONS, _MOST_ENTRIES = 400, 1_000_000
#: The individuals left at the end of a run: at least, and for each feature.
_LAST_SIZE, _SIZE_PER_FEATURE = 8, 3
#: The shares of the time left for all runs, and for each generation of a slow function.
_TIME_SHARE, _GENERATION_SHARE = 0.85, 0.01
#: The shares of a first population that are the best rows, and centres of pieces. The rest is random.
_BEST_ROWS, _CENTRES = 1 / 4, 5 / 8
#: A run's age goes from 0 to 1. A broad start has narrowed by the first age, and all may leave home from the second.
_NARROW_AGE, _ROAMING_AGE = 0.3, 0.5
#: A run ages at these paces while it gains, and after so many generations without a gain.
_GAINING_PACE, _IDLE_PACE, _IDLE_GENERATIONS = 0.3, 4, 8
#: Faults that shrink by this factor count as a gain.
_LESS_FAULTY = 0.9
#: Misses up to that of this share of the first individuals are forgiven, by ever less until this age.
_FORGIVEN, _STRICT_AGE = 0.2, 0.6
#: An individual's mates, and the powers that favour remote individuals for survival and good ones for further trials.
_MATES, _REMOTENESS, _FAVOUR = 8, 3, 3
#: The share of the mates that lead, and the shares of the trials that jump at random: at first, and at last.
_LEADERS, _FIRST_JUMPING, _LAST_JUMPING = 0.2, 0.7, 0.3
#: A step is at least this share of the differences between mates.
_LEAST_STEP = 0.3
#: The shortest jump at the start and at the end of a run, in units.
_FIRST_JUMP, _LAST_JUMP = 5e-3, 1e-4
#: The share of the trials that move back to a query, and the steps of a solver's walk.
_RETURNING, _WALK_STEPS = 0.3, 4


class Evolution:
    def __init__(self, search: Search, plan: Plan = FULL) -> None:
        self.search = search
        self.presolved = search.presolved
        self.space = Space(search.presolved)
        self._plan = plan
        self._judge, self._rng = Judge(search), np.random.default_rng([search.settings.seed, plan.patience])
        graph = self.presolved.simulation
        fitting = min(_MOST_ENTRIES / len(graph.free), graph.points_within(_GENERATION_SHARE * time_left()))
        self._count = max(int(min(plan.trials, fitting)), _LAST_SIZE)
        self._breadth = max(int(min(plan.breadth * plan.trials, 4 * fitting)), _LAST_SIZE)

    def run(self, starts: Array | None = None) -> None:
        """Fresh populations find other optima. The last run breeds the best of them all, and the `starts`."""
        search, plan, idle = self.search, self._plan, 0
        search.begin("evolve")
        with at_most(_TIME_SHARE * time_left()):
            if (self.presolved.loose & self.presolved.simulation.free).any() and search.incumbent.point is None:
                self._walk(self.presolved.samples[0])
            if not self.space.dimension or search.closed:
                return
            individuals = self._first_individuals(self._breadth, best=True)
            if search.incumbent.point is not None:
                individuals = individuals.joined(self._judge.judged(search.incumbent.point))
            elite = self._converged(individuals, apart=plan.most_runs > 0)
            elite = elite if starts is None else elite.joined(self._judge.judged(starts))
            for run in range(plan.most_runs):
                if search.closed or idle == plan.patience:
                    return
                breeds, before = idle == plan.patience - 1 or run == plan.most_runs - 1, elite.best
                individuals = elite if breeds else self._first_individuals(self._count, best=run == 0)
                elite = elite.joined(self._converged(individuals, apart=not breeds and run % 2 == 1))
                idle = 0 if self._gains(elite.best, before) else idle + 1

    def _gains(self, new: tuple[float, float], old: tuple[float, float]) -> bool:
        better = new[0] <= old[0] and new[1] > old[1] + self.search.incumbent.tolerance
        return better or new[0] < _LESS_FAULTY * old[0]

    def _walk(self, point: Array) -> None:
        if not self.search.closed and np.isfinite(point).all():
            walk(self.search, point, pieces_holding(self.presolved.unions, point), _WALK_STEPS)

    @cached_property
    def _sample_values(self) -> Array:
        """Presolve leaves auxiliary variables at zero, where they would say nothing of a sample's worth."""
        presolved = self.presolved
        if presolved.simulation is presolved.causal:
            return presolved.graph.objective(presolved.samples)
        return self.search.incumbent.complete(presolved.samples)[1]

    def _first_individuals(self, count: int, *, best: bool) -> Individuals:
        """Real rows and random points. Without `best` any rows will do, so that a run looks elsewhere."""
        space = self.space
        rng = self._rng
        known = self.search.incumbent.point
        samples = self.presolved.samples
        values = self._sample_values if best else rng.random(len(samples))
        rows = samples[np.argsort(-np.fmax(values, -np.inf), kind="stable")[: int(count * _BEST_ROWS)]]
        rows = np.vstack([rows, space.centres(samples[0], int(count * _CENTRES), rng)])[:, space.columns]
        box = space.box.lower[0, space.columns], space.box.upper[0, space.columns]
        points = np.tile(samples[0] if known is None else known, (count, 1))
        points[:, space.columns] = np.vstack([np.nan_to_num(rows), rng.uniform(*box, (count - len(rows), len(box[0])))])
        return self._judge.judged(space.repaired(points, points, rng))

    def _converged(self, individuals: Individuals, *, apart: bool) -> Individuals:
        """One run, which keeps its individuals `apart` or not. It hurries where the time would not last."""
        plan, count, dimension = self._plan, self._count, self.space.dimension
        seconds, slack = time_left(), np.quantile(np.minimum(individuals.misses, HUGE), _FORGIVEN)
        generations = min(plan.generations + plan.per_feature * dimension, _MOST_GENERATIONS)
        last = min(max(_LAST_SIZE, _SIZE_PER_FEATURE * dimension), count)
        sizes = np.log([max(len(individuals.values), count), count * (last / count) ** _NARROW_AGE, last])
        age, idle, record = 0.0, 0, individuals.best
        while age < 1 and not self.search.closed:
            check_time()
            forgiven = slack * max(1 - age / _STRICT_AGE, 0) ** 4
            size = round(np.exp(np.interp(age, [0, _NARROW_AGE, 1], sizes)))
            individuals, mates = self._survivors(individuals.take(individuals.order(forgiven)), size, apart * (1 - age))
            individuals = self._bred(individuals, mates, age, forgiven)
            idle, record = (0, individuals.best) if self._gains(individuals.best, record) else (idle + 1, record)
            pace = _GAINING_PACE if not idle else _IDLE_PACE if idle > _IDLE_GENERATIONS else 1
            age += (1 if apart and age < _ROAMING_AGE else pace) / generations
            age = max(age, 1 - time_left() / seconds if np.isfinite(seconds) else 0)
        if plan.walks and (len(self.presolved.graph.limits) or not self.presolved.opaque):
            self._walk(individuals.points[individuals.order()[0]])
        return individuals

    def _survivors(self, individuals: Individuals, size: int, apartness: float) -> tuple[Individuals, Array]:
        """Up to `size` individuals, and the positions of each one's mates. All are in order, best first."""
        size = min(size, len(individuals.values))
        if not apartness:
            return individuals.take(slice(size)), np.broadcast_to(np.arange(size), (size, size))
        genes = individuals.points[:, self.space.columns]
        genes = (genes - genes[0]) / self.space.units
        distances = cdist(genes, genes)
        to_better = distances.min(axis=1, where=np.tri(len(genes), k=-1, dtype=bool), initial=np.inf)
        ranks = np.log(np.arange(1, len(genes) + 1)) - _REMOTENESS * apartness * np.log(to_better + TINY)
        kept, count = np.sort(np.argsort(ranks, kind="stable")[:size]), min(_MATES, size)
        nearest = np.argpartition(distances[kept][:, kept], count - 1, axis=1)[:, :count]
        return individuals.take(kept), np.sort(nearest, axis=1)

    def _bred(self, individuals: Individuals, mates: Array, age: float, forgiven: float) -> Individuals:
        """Each individual, or the best of its trials. A trial that ties wins, so that they drift across plateaus."""
        size, rng = len(mates), self._rng
        favoured = size * rng.random(max(self._count - size, self._count // 2)) ** _FAVOUR
        parents = np.append(np.arange(size), favoured.astype(int))
        points = individuals.points[parents]
        points[:, self.space.columns] = self._varied(individuals.points[:, self.space.columns], parents, mates, age)
        at_home = rng.random((len(parents), 1)) < (1 - age) / (1 - _ROAMING_AGE)
        points = self.space.repaired(points, np.where(at_home, individuals.points[parents], points), rng)
        both = self._judge.judged(points, individuals.take(parents), forgiven).joined(individuals)
        order, family = both.order(forgiven), np.append(parents, np.arange(size))
        return both.take(order[np.unique(family[order], return_index=True)[1]])

    def _varied(self, genes: Array, parents: Array, mates: Array, age: float) -> Array:
        """Each parent's decisions, after a step by its mates, or a jump in a few features."""
        space, rng, count, size = self.space, self._rng, len(parents), mates.shape[1]
        own = genes[parents]
        leaders = genes[mates[parents, rng.integers(max(round(_LEADERS * size), 2), size=count) % size]]
        first, second = genes[mates[parents, rng.integers(size, size=(2, count))]]
        steps = rng.uniform(_LEAST_STEP, 1, (count, 1)) * (leaders - own + first - second)
        steps *= self._some_features(rng.uniform(0, 2, (count, 1)))

        shortest = _FIRST_JUMP * (_LAST_JUMP / _FIRST_JUMP) ** age
        jumps = rng.standard_normal(own.shape) * space.units * shortest ** rng.random((count, 1))
        jumps = np.where(self.presolved.integer[space.columns], np.sign(jumps) * np.ceil(np.abs(jumps)), jumps)
        jumps = np.where(space.one_hot[space.columns], rng.random(own.shape) - own, jumps)
        jumps *= self._some_features(rng.uniform(0, 3 / space.dimension, (count, 1)))
        jumping = rng.random((count, 1)) < _FIRST_JUMPING + age * (_LAST_JUMPING - _FIRST_JUMPING)
        varied = own + np.where(jumping, jumps, steps)
        return varied if self.presolved.nearest is None else self._returned(varied)

    def _returned(self, genes: Array) -> Array:
        """In some of the trials, a few features go back to the query, or part of the way."""
        (distance, columns), rng, shape = self.presolved.distance, self._rng, (len(genes), 1)
        query = self.presolved.points_with(columns, distance.centre[None])[:, self.space.columns]
        chosen = self._some_features(rng.random(shape) ** 2) & (rng.random(shape) < _RETURNING)
        return np.where(chosen, query + np.maximum(rng.uniform(-1, 1, shape), 0) * (genes - query), genes)

    def _some_features(self, rates: Array) -> Array:
        """For each rate, a mask of the columns of about that share of the features, and of one at least."""
        draws = self._rng.random((len(rates), self.space.dimension))
        return (draws <= np.maximum(rates, draws.min(axis=1, keepdims=True)))[:, self.space.features]
