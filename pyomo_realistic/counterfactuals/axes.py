"""The features that may move, as axes. A *place* has one coordinate on each.

A number is its own coordinate. A category, or a group of dummies, has the rank of its level, from the cheapest up.
Each axis has two *directions*: direction `a` is axis `a` upwards, and `a + count` the same axis negated.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..numerics import Array

if TYPE_CHECKING:
    from .query import Query


@dataclass(frozen=True, eq=False)
class Levels:
    """For each level: its values in `columns`, its cost, and the number of features that it changes."""

    columns: Array
    values: Array
    costs: Array
    changes: Array


class Axes:
    """The numbers come first. A *cost* is a distance before its root and its divisor, so that costs add up."""

    def __init__(self, query: "Query") -> None:
        self._distance, (lower, upper), features = query.distance, query.box, query.population.features
        self.norm, self._power = query.distance.norm, 2 if query.distance.norm == 2 else 1
        self.combine = np.maximum if self.norm == np.inf else np.add
        groups = [features.starts[j] + np.arange(f.width) for j, f in enumerate(features) if f.categories]
        groups = [(columns, 1, 1) for columns in groups] + query.dummies
        moves = (lower < upper) | (lower != query.point)
        self.levels = [self._levels(query, *group) for group in groups if moves[group[0]].any()]
        for columns, _, _ in groups:
            moves[columns] = False
        self.columns = columns = np.flatnonzero(moves)
        self.numbers, self.count, self._point = len(columns), len(columns) + len(self.levels), query.point

        def padded(values: Array, level: float | list[int]) -> Array:
            return np.append(values[columns], np.broadcast_to(level, len(self.levels)))

        sizes = [len(each.costs) for each in self.levels]
        #: Where each axis starts in the tables of all levels.
        self.offsets = np.append(np.zeros(self.numbers, dtype=int), np.cumsum([0, *sizes])[:-1])
        self._costs, self._changes = (
            np.concatenate([[], *(getattr(each, name) for each in self.levels)]) for name in ("costs", "changes")
        )
        self.n_levels, self.centre = sum(sizes), padded(query.point, 0)
        weights = query.distance.weights[features.owners]
        self.rates = padded(weights * (query.distance.rates if self.norm else 1), 0)
        steps = padded(query.by_column("step"), 1)
        #: The distance between neighbouring values in each direction, or 0 for real numbers.
        self.strides = np.tile(np.where(steps > 0, steps, padded(query.by_column("integer"), 1)), 2)
        self._origins = self.signed(self.centre * (steps > 0))
        narrow = query.population.narrow_floats.items()
        self._narrow = {dtype: np.tile(padded(mask, 0) > 0, 2) for dtype, mask in narrow}
        ends = np.append(padded(upper, [size - 1 for size in sizes]), -padded(lower, 0))
        #: The farthest value in each direction, and the nearest place to the query.
        self.ends = self.at_most(np.arange(2 * self.count), ends)
        self.start = np.clip(self.centre, -self.ends[self.count :], self.ends[: self.count])

    def _levels(self, query: "Query", columns: Array, least: float, most: float) -> Levels:
        own, (lower, upper) = query.point[columns], query.box[:, columns]
        values = np.unique(np.vstack([own, np.zeros(len(columns)), np.eye(len(columns))]), axis=0)
        ones = values.sum(axis=1)
        values = values[(least <= ones) & (ones <= most) & ((lower <= values) & (values <= upper)).all(axis=1)]
        points = np.tile(query.point, (len(values), 1))
        points[:, columns] = values
        costs = self.cost_of(self._distance.predict(points)[:, 0])
        changes = (self._distance.steps(points) != 0).sum(1)
        order = np.lexsort((changes, costs))
        return Levels(columns, values[order], costs[order], changes[order])

    @property
    def is_empty(self) -> bool:
        return bool((self.ends[: self.count] < -self.ends[self.count :]).any())

    @property
    def sizes(self) -> Array:
        """The number of values on each axis: infinity for a real number that moves."""
        widths, strides = self.ends[: self.count] + self.ends[self.count :], self.strides[: self.count]
        return np.round(np.divide(widths, strides, out=np.where(widths > 0, np.inf, 0), where=strides > 0)) + 1

    @property
    def farthest(self) -> float:
        """The most that a place costs."""
        corners = np.array([self.ends[: self.count], -self.ends[self.count :]])
        return float(self.combine.reduce(self.costs(np.arange(self.count), corners).max(axis=0)))

    def cost_of(self, distance: Array | float) -> Array:
        return np.asarray((distance * self._distance.divisor) ** self._power)

    def distance_of(self, cost: float) -> float:
        return float(cost ** (1 / self._power) / self._distance.divisor)

    def signed(self, places: Array) -> Array:
        return np.concatenate([places, -places], axis=-1)

    def costs(self, axes: Array, values: Array) -> Array:
        steps = values - self.centre.take(axes)
        costs = self.rates.take(axes) * (np.abs(steps) if self.norm else steps != 0)
        return self._with_levels(costs * costs if self.norm == 2 else costs, self._costs, axes, values)

    def changes(self, axes: Array, values: Array) -> Array:
        return self._with_levels((values != self.centre.take(axes)) * 1.0, self._changes, axes, values)

    def _with_levels(self, results: Array, table: Array, axes: Array, values: Array) -> Array:
        if self.levels and (is_level := axes >= self.numbers).any():
            ranks = (self.offsets.take(axes) + values * is_level).astype(int)
            return np.where(is_level, table.take(ranks, mode="clip"), results)
        return results

    def total(self, places: Array) -> Array:
        return self.combine.reduce(self.costs(np.arange(self.count), places), axis=-1, initial=0)

    def points(self, places: Array) -> Array:
        """The encoded rows."""
        points = np.tile(self._point, (len(places), 1))
        points[:, self.columns] = places[:, : self.numbers]
        for levels, ranks in zip(self.levels, places[:, self.numbers :].T.astype(int), strict=True):
            points[:, levels.columns] = levels.values[ranks]
        return points

    def at_most(self, directions: Array, values: Array) -> Array:
        """The greatest value that each direction can take, up to these."""
        strides, origins = self.strides.take(directions), self._origins.take(directions)
        counts = np.floor((values - origins) / np.where(strides > 0, strides, 1))
        below, on, above = (self._rounded(directions, origins + strides * (counts + k)) for k in (-1, 0, 1))
        results = np.where(strides > 0, np.where(on > values, below, np.where(above <= values, above, on)), values)
        for dtype, mask in self._narrow.items():
            held = results.astype(dtype)
            held = np.where(held > results, np.nextafter(held, dtype.type(-np.inf)), held)
            results = np.where(mask.take(directions), held, results)
        return results

    def at_least(self, directions: Array, values: Array) -> Array:
        return -self.at_most((directions + self.count) % (2 * self.count), -values)

    def _rounded(self, directions: Array, values: Array) -> Array:
        for dtype, mask in self._narrow.items():
            values = np.where(mask.take(directions), values.astype(dtype), values)
        return values
