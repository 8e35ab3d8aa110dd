"""Cheap valid points, found in batches: one change, a greedy chain of changes, or a real row pulled in."""

import math

import numpy as np

from ...clock import check_time, time_left
from ...numerics import TINY, Array
from ..incumbent import Check
from ..state import Search

#: Shares of the way to a bound at which one feature is tried.
_SHARES = np.unique(np.append(np.geomspace(1e-3, 1, 11), np.linspace(0.1, 1, 7)))
#: Shares of the way back to the query at which one feature is tried.
_RETURNS = np.array([1, 0.75, 0.5, 0.35, 0.2, 0.1, 0.05, 0.025, 0.01, 0.004])
#: The longest greedy chain, the real rows that are pulled in, and the steps for that beyond one for each column.
_MOST_CHANGES, _PULLED_ROWS, _SPARE_STEPS = 12, 2, 6
#: Once there is an answer, a change must gain this part of what is missing. Rivals gain this share of the best.
_FAIR_PART, _RIVAL_SHARE = 1 / 3, 1 / 4
#: Seconds past the limit for which an answer is still tidied.
_OVERTIME = 0.2


class Guesser:
    """For a problem whose objective is a distance. Its points are encoded rows, not all of the problem's variables."""

    def __init__(self, search: Search) -> None:
        self.search, presolved = search, search.presolved
        self.distance, self.columns = presolved.distance
        root, features = presolved.root, self.distance.features
        self.lower, self.upper = root.lower[0, self.columns], root.upper[0, self.columns]
        self.integer, self.owners = root.integer[self.columns], features.owners
        self.one_hot = features.one_hot
        self.query = self._allowed(self.distance.centre[None])[0]

    def _allowed(self, points: Array) -> Array:
        """Points moved into the bounds. A category that is not allowed becomes the query's, or else any."""
        clipped = np.clip(points, self.lower, self.upper)
        for feature in np.unique(self.owners[self.one_hot & (clipped != points).any(axis=0)]):
            columns = np.flatnonzero(self.owners == feature)
            preference = 1 + 2 * points[:, columns] + self.distance.centre[columns]
            merit = np.where(self.lower[columns] > 0, np.inf, self.upper[columns] * preference)
            clipped[:, columns] = np.eye(len(columns))[merit.argmax(axis=1)]
        return clipped

    def _judge(self, points: Array) -> tuple[Array, Array, Array]:
        """Each point's distance, how far it is from flipping, and whether it looks valid."""
        incumbent, presolved = self.search.incumbent, self.search.presolved
        full, values = incumbent.complete(presolved.points_with(self.columns, points))
        lead, valid = np.full(len(points), np.inf), np.ones(len(points), dtype=bool)
        for requirement, use in presolved.problem.requirements:
            own = requirement.lead(full[:, use.scores])
            lead = np.minimum(lead, own)
            valid &= own >= 2 * requirement.least_lead(presolved.unit_of(use.scores))
        if valid.any():
            valid[valid] = incumbent.meets_constraints(full[valid])
            valid[valid] = incumbent.is_realistic(full[valid])
        return -values, lead, valid

    def _offer(self, points: Array, *, or_equal: bool = False) -> Check:
        return self.search.incumbent.offer(self.search.presolved.points_with(self.columns, points), or_equal=or_equal)

    def _moved(self, point: Array, columns: Array, values: Array) -> Array:
        """Copies of the point, each with one feature changed."""
        points = np.repeat(point[None], len(columns), axis=0)
        points[self.one_hot[columns, None] & (self.owners == self.owners[columns, None])] = 0
        points[np.arange(len(columns)), columns] = values
        return points

    def _neighbours(self, point: Array) -> Array:
        scalars = np.flatnonzero(~self.one_hot & (self.lower < self.upper))
        ends = np.array([self.lower[scalars], self.upper[scalars]]) - point[scalars]
        steps = _SHARES[:, None, None] * ends
        steps = np.where(self.integer[scalars], np.sign(steps) * np.ceil(np.abs(steps)), steps)
        new = np.diff(steps, axis=0, prepend=0) != 0
        columns, levels = scalars[np.nonzero(new)[2]], np.flatnonzero(self.one_hot & (self.upper > point))
        return self._moved(
            point, np.append(columns, levels), np.append(point[columns] + steps[new], np.ones(len(levels)))
        )

    def try_query(self) -> None:
        """The query may be valid as it is."""
        self._offer(self.query[None])

    def guess(self) -> None:
        """A greedy chain of changes, and unless one change was enough, the nearest valid examples too."""
        point, (distance, lead, _) = self.query, self._judge(self.query[None])
        best: tuple[float, Array | None] = math.inf, None
        for _ in range(_MOST_CHANGES):
            points = np.vstack([point, self._neighbours(point)])
            distances, leads, valid = self._judge(points)
            if valid.any() and distances[valid].min() < best[0]:
                best = distances[valid].min(), points[valid][distances[valid].argmin()]
            # Take the change that gains most for its cost, among those that gain a fair part of what is missing.
            gains = np.where(~valid & (distances < best[0]), leads - lead, 0)
            if gains.max() <= 0 or (best[1] is not None and gains.max() < -lead * _FAIR_PART):
                break
            rates = np.where(gains >= _RIVAL_SHARE * gains.max(), gains / np.maximum(distances - distance, TINY), 0)
            point, distance, lead = (part[rates.argmax()] for part in (points, distances, leads))
            check_time()
        if best[1] is not None:
            self._offer(self.pulled_in(best[1])[None])
        if best[1] is not None and (self.distance.steps(best[1][None]) != 0).sum() <= 1:
            return
        for _, examples in self.search.presolved.problem.examples:
            rows = self._allowed(examples)
            distances, _, valid = self._judge(rows)
            for row in rows[valid][np.argsort(distances[valid], kind="stable")[:_PULLED_ROWS]]:
                self._offer(self.pulled_in(row)[None])

    def pulled_in(self, point: Array, *, resets_only: bool = False) -> Array:
        """A valid point, with features moved back towards the query for as long as it stays valid."""
        shares = _RETURNS[:1] if resets_only else _RETURNS
        for _ in range(len(point) + _SPARE_STEPS):
            back = self.query - point
            scalars = np.flatnonzero(~self.one_hot & (back != 0))
            levels = np.flatnonzero(self.one_hot & (back > 0))
            values = point[scalars] + shares[:, None] * back[scalars]
            values[0] = self.query[scalars]
            values = np.where(self.integer[scalars], np.round(values), values)
            points = self._moved(
                point, np.append(np.tile(scalars, len(shares)), levels), np.append(values, np.ones(len(levels)))
            )
            points = points[(points != point).any(axis=1)]
            if not len(points) or time_left() < -_OVERTIME:
                break
            distances, _, valid = self._judge(points)
            if not valid.any():
                break
            # Under l0 and l-infinity many points tie, and the one with the least changes in all is best.
            total = np.abs(self.distance.steps(points[valid])).sum(axis=1)
            point = points[valid][np.lexsort((total, distances[valid]))[0]]
        return point

    def tidy(self) -> None:
        """Undo the changes that the answer does not need."""
        point = self.search.incumbent.point
        if point is not None and (point[self.columns] != self.query).sum() > (self.distance.norm != 0):
            tidied = self.pulled_in(point[self.columns], resets_only=self.distance.norm in (1, 2))
            self._offer(tidied[None], or_equal=True)
