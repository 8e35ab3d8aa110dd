"""Cheap valid points, found in batches: one change, a greedy chain of changes, or a real row pulled in."""

import math

import numpy as np

from ..numerics import Array
from ..search.incumbent import Check, least_lead
from ..search.state import Search
from .posing import Posed, Setting

#: Shares of the way to a bound at which one feature is tried.
_SHARES = np.unique(np.append(np.geomspace(1e-3, 1, 11), np.linspace(0.1, 1, 7)))
#: A discrete space up to this size is quicker to list than to search.
_MOST_LISTED = 4000


class Guesser:
    """Its points are rows of encoded features, not of the problem's variables."""

    def __init__(self, search: Search, setting: Setting, posed: Posed) -> None:
        self.search, self.posed, self.distance = search, posed, posed.distance
        root, features = search.space.root, setting.features
        self.lower, self.upper = root.lower[0, posed.columns], root.upper[0, posed.columns]
        self.integer, self.owners = root.integer[posed.columns], features.owners
        self.one_hot = np.array([feature.categories is not None for feature in features])[self.owners]
        self.query = self._allowed(posed.distance.centre[None])[0]
        self._start = np.clip(0, root.lower, root.upper)

    def _allowed(self, points: Array) -> Array:
        """Points moved into the bounds. A category that is not allowed becomes the query's, or else any."""
        clipped = np.clip(points, self.lower, self.upper)
        for feature in np.unique(self.owners[self.one_hot & (clipped != points).any(axis=0)]):
            columns = np.flatnonzero(self.owners == feature)
            merit = (
                self.upper[columns] * (1 + 2 * points[:, columns] + self.distance.centre[columns])
                + 9 * self.lower[columns]
            )
            clipped[:, columns] = np.eye(len(columns))[merit.argmax(axis=1)]
        return clipped

    def _full(self, points: Array) -> Array:
        full = np.repeat(self._start, len(points), axis=0)
        full[:, self.posed.columns] = points
        return full

    def _judge(self, points: Array) -> tuple[Array, Array, Array]:
        """Each point's distance, how far it is from flipping, and whether it looks valid."""
        incumbent, (demand,) = self.search.incumbent, self.posed.problem.demands
        full, values = incumbent.complete(self._full(points))
        slack = demand.verdict.slack(full[:, demand.use.scores])
        valid = slack >= least_lead(demand.use.predictor)
        if valid.any():
            valid[valid] = incumbent.meets_rows(full[valid])
            valid[valid] = incumbent.is_realistic(full[valid]) if valid.any() else []
        return -values, slack, valid

    def _offer(self, points: Array, *, or_equal: bool = False) -> Check:
        return self.search.incumbent.offer(self._full(points), or_equal=or_equal)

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
        moves = np.unique((scalars + 1j * steps)[steps != 0])
        columns, levels = moves.real.astype(int), np.flatnonzero(self.one_hot & (self.upper > point))
        return self._moved(
            point, np.append(columns, levels), np.append(point[columns] + moves.imag, np.ones(len(levels)))
        )

    def try_query(self) -> None:
        """The query may be valid as it is."""
        self._offer(self.query[None])

    def guess(self, rows: Array) -> None:
        """`rows` are real rows, of which the valid ones nearest to the query are pulled in."""
        point, (distance, slack, _) = self.query, self._judge(self.query[None])
        best: tuple[float, Array | None] = math.inf, None
        for _ in range(12):
            points = np.vstack([point, self._neighbours(point)])
            distances, slacks, valid = self._judge(points)
            if valid.any() and distances[valid].min() < best[0]:
                best = distances[valid].min(), points[valid][distances[valid].argmin()]
            # Take the change that gains most for its cost, among those that gain a fair part of what is missing.
            gains = np.where(~valid & (distances < best[0]), slacks - slack, 0)
            if gains.max() <= 0 or (best[1] is not None and gains.max() < -slack / 3):
                break
            rates = np.where(gains >= gains.max() / 4, gains / np.maximum(distances - distance, 1e-9), 0)
            point, distance, slack = (part[rates.argmax()] for part in (points, distances, slacks))
            self.search.clock.check()
        if best[1] is not None:
            self._offer(self.pulled_in(best[1])[None])
        if (best[1] is None or (self.distance.steps(best[1][None]) != 0).sum() > 1) and len(rows):
            rows = self._allowed(rows)
            rows = rows[np.argsort(self.distance.predict(rows)[:, 0], kind="stable")[:200]]
            for row in rows[self._judge(rows)[2]][:2]:
                self._offer(self.pulled_in(row)[None])

    def pulled_in(self, point: Array, *, resets_only: bool = False) -> Array:
        """A valid point, with features moved back towards the query for as long as it stays valid."""
        shares = np.array([1.0] if resets_only else [1, 0.75, 0.5, 0.35, 0.2, 0.1, 0.05, 0.025, 0.01, 0.004])
        for _ in range(len(point) + 6):
            back = self.query - point
            scalars, levels = (np.flatnonzero(~self.one_hot & (back != 0)), np.flatnonzero(self.one_hot & (back > 0)))
            values = point[scalars] + shares[:, None] * back[scalars]
            values[0] = self.query[scalars]
            values = np.where(self.integer[scalars], np.round(values), values)
            points = self._moved(
                point, np.append(np.tile(scalars, len(shares)), levels), np.append(values, np.ones(len(levels)))
            )
            points = points[(points != point).any(axis=1)]
            if not len(points):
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
        if point is not None and (point[self.posed.columns] != self.query).sum() > (self.distance.norm != 0):
            tidied = self.pulled_in(point[self.posed.columns], resets_only=self.distance.norm in (1, 2))
            self._offer(tidied[None], or_equal=True)

    def list_all(self) -> bool:
        """Try every point nearer than the incumbent, if all are discrete and few. Says whether that settled it."""
        space, incumbent = self.search.space, self.search.incumbent
        where, alive = space.within(incumbent.cutoff).tightened()
        lower, upper = where.lower[0, self.posed.columns], where.upper[0, self.posed.columns]
        others = np.delete(space.graph.free & (space.root.lower < space.root.upper)[0], self.posed.columns)
        if not alive[0] or others.any() or ((lower < upper) & ~self.integer).any():
            return False
        spans = [np.flatnonzero(self.owners == feature) for feature in range(self.owners[-1] + 1)]
        if (
            math.prod(upper[c].sum() if self.one_hot[c[0]] else upper[c[0]] - lower[c[0]] + 1 for c in spans)
            > _MOST_LISTED
        ):
            return False
        options = [
            np.eye(len(c))[upper[c] > 0] if self.one_hot[c[0]] else np.arange(lower[c[0]], upper[c[0]] + 0.5)[:, None]
            for c in spans
        ]
        choices = np.indices([len(each) for each in options]).reshape(len(options), -1)
        points = np.hstack([each[choice] for each, choice in zip(options, choices, strict=True)])
        points = points[(points >= self.lower).all(axis=1)]
        points = points[np.argsort(self.distance.predict(points)[:, 0], kind="stable")]
        # An offer looks at a few hundred points at most.
        for start in range(0, len(points), 500):
            if self._offer(points[start : start + 500]) is Check.NO_BETTER:
                break
        self.search.tighten(incumbent.cutoff)
        return True
