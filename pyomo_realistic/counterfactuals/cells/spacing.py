"""The l1 distance that an answer keeps from each earlier one."""

from itertools import combinations

import numpy as np

from ...numerics import ROUNDING, SOLVER_SLACK, TINY, Array
from ..axes import Axes
from ..query import Query

#: Beyond so many earlier answers, only single ones and all of them are averaged.
_MOST_COMBINED = 4


class Spacing:
    """A move in one direction gains at most its mean slope over the whole room, since the gain is convex. Filling the
    steepest directions first bounds the cost of the distance needed from one answer, or on average from several.
    """

    def __init__(self, query: Query, axes: Axes) -> None:
        self._axes = axes
        self._diversity = query.diversity
        self._spacing = query.diversity * (1 + SOLVER_SLACK)
        self._distances = query.from_earlier
        self._rates = np.tile(axes.rates[: axes.numbers], 2)
        self._earlier = axes.signed(np.array(query.earlier)[:, axes.columns])
        count = len(query.earlier)
        sizes = range(1, count + 1) if count <= _MOST_COMBINED else (1, count)
        chosen = [list(each) for size in sizes for each in combinations(range(count), size)]
        self._means = np.array([np.eye(count)[each].mean(axis=0) for each in chosen])
        self._coarseness = np.tile(axes.strides[: axes.numbers], 2) * self._rates

    def _apart(self, points: Array) -> Array:
        return np.hstack([distance.predict(points) for distance in self._distances])

    def hold(self, points: Array) -> Array:
        return self._apart(points).min(axis=1) >= self._diversity

    def project(self, places: Array, rooms: Array, spare: Array) -> tuple[Array, Array]:
        axes, apart = self._axes, self._apart(self._axes.points(places))
        added, moves = np.zeros(len(places)), np.zeros((len(places), 2 * axes.numbers))
        at = np.flatnonzero((apart < self._diversity).any(axis=1))
        needs, rooms = axes.cost_of(self._diversity - apart[at]), rooms[at] * self._rates
        ahead = np.maximum(self._earlier - axes.signed(places[at, : axes.numbers])[:, None], 0) * self._rates
        slopes = np.maximum(1 - 2 * ahead / (rooms[:, None] + TINY), -1)
        costs = _filled(self._means @ slopes, rooms[:, None], needs @ self._means.T * (1 - ROUNDING))
        added[at] = np.maximum(costs.max(axis=1), TINY)

        # The guess goes away from every answer, on the finest axes first.
        needs = needs.max(axis=1, keepdims=True) + axes.cost_of(self._spacing - self._diversity)
        rooms *= ((ahead == 0) | (apart[at, :, None] >= self._diversity + axes.distance_of(1) * needs[:, None])).all(
            axis=1
        )
        order = np.lexsort((-rooms, np.broadcast_to(self._coarseness, rooms.shape)), axis=1)
        rooms = np.take_along_axis(rooms, order, axis=1)
        moves[at[:, None], order] = np.clip(needs - np.cumsum(rooms, axis=1) + rooms, 0, rooms)
        up, down = np.split(moves / self._rates, 2, axis=1)
        return added, np.where(up >= down, up, -down)


def _filled(slopes: Array, rooms: Array, needs: Array) -> Array:
    """The least total move that gains each need, or infinity."""
    order = np.argsort(-slopes, axis=-1)
    slopes = np.maximum(np.take_along_axis(slopes, order, axis=-1), 0)
    gains = slopes * np.take_along_axis(np.broadcast_to(rooms, slopes.shape), order, axis=-1)
    taken = np.clip(needs[..., None] - np.cumsum(gains, axis=-1) + gains, 0, gains)
    return np.where(gains.sum(axis=-1) < needs, np.inf, (taken / (slopes + TINY)).sum(axis=-1))
