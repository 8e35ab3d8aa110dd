"""Points with what is needed to rank them: first by how far they are from valid, and then by their value."""

from typing import NamedTuple

import numpy as np

from ...numerics import TINY, Array
from ...predictors.function import HUGE
from ..state import Search
from .climbing import Spreads


class Individuals(NamedTuple):
    """Completed points, their values, by how much they miss the constraints, and by how much the regions."""

    points: Array
    values: Array
    misses: Array
    outlying: Array

    def take(self, chosen: Array | slice) -> "Individuals":
        return Individuals(*(part[chosen] for part in self))

    def joined(self, others: "Individuals") -> "Individuals":
        return Individuals(*map(np.concatenate, zip(self, others, strict=True)))

    def faults(self, forgiven: float = 0.0) -> Array:
        return self.outlying + np.maximum(self.misses - forgiven, 0)

    def order(self, forgiven: float = 0.0) -> Array:
        """Best first. Of two equals the earlier wins."""
        return np.lexsort((-self.values, self.faults(forgiven)))

    @property
    def best(self) -> tuple[float, float]:
        """The best individual's faults and value."""
        k = self.order()[0]
        return self.faults()[k], self.values[k]


class Judge:
    def __init__(self, search: Search) -> None:
        self._presolved, self._incumbent = search.presolved, search.incumbent
        self._spreads: Spreads | None = None

    def judged(self, points: Array, parents: Individuals | None = None, forgiven: float = 0.0) -> Individuals:
        """Evaluate and offer the points. Only those that may beat their parents are tested for realism."""
        points, values = self._incumbent.complete(points)
        individuals = Individuals(points, np.fmax(values, -np.inf), self._misses(points), np.zeros(len(points)))
        rivals, graded = np.isfinite(individuals.misses), True
        if parents is not None:
            own, theirs = individuals.faults(forgiven), parents.faults(forgiven)
            rivals &= (own < theirs) | ((own == theirs) & (individuals.values >= parents.values))
            graded = bool(parents.outlying.any())
        individuals.outlying[:] = np.inf
        individuals.outlying[rivals] = self._outlying(points[rivals], graded=graded)
        if (valid := individuals.faults() == 0).any():
            self._incumbent.offer_completed(points[valid], values[valid])
        return individuals

    def _misses(self, points: Array) -> Array:
        """Zero where the constraints and requirements are met, and else the excess in spreads."""
        presolved, graph = self._presolved, self._presolved.simulation
        self._spreads = self._spreads or Spreads.around(graph, points)
        met = self._incumbent.meets_constraints(points)
        for requirement, use in presolved.problem.requirements:
            scores, unit = points[:, use.scores], presolved.unit_of(use.scores)
            lead = requirement.lead(scores)
            won_tie = (lead == 0) & ~requirement.excludes(scores, scores, unit)
            met &= (lead >= 2 * requirement.least_lead(unit)) | won_tie
        excess = np.maximum(graph.excess(points) / self._spreads.constraints, 0).sum(axis=1)
        excess += np.abs(points - np.round(points))[:, presolved.integer].sum(axis=1)
        return np.where(np.isfinite(points).all(axis=1), np.where(met, 0, excess + TINY), np.inf)

    def _outlying(self, points: Array, *, graded: bool) -> Array:
        """Zero where a point is realistic. Elsewhere it grows with the regions' scores if `graded`, or is infinite."""
        total = np.zeros(len(points))
        for _, cases, columns in self._presolved.problem.confinements if len(points) else ():
            own = points[:, columns].reshape(len(points) * len(cases), -1)
            which = np.tile(np.arange(len(cases)), len(points))
            outside = ~cases.holds(which, own)
            scores = np.where(outside, np.inf, 0)
            if graded and outside.any():
                scores[outside] = 1 + np.minimum(np.abs(cases.scores(which[outside], own[outside])), HUGE)
            total += scores.reshape(len(points), -1).sum(axis=1)
        return total
