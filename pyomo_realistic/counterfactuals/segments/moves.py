"""A query's network, as a function of the moves from its start."""

from dataclasses import replace

import numpy as np

from ...geometry.neighbourhoods import Balls, Neighbourhoods
from ...numerics import BALL_SLACK, Array
from ...predictors.function import Cell
from ...predictors.network import Layer, Network
from ...predictors.network.folding import FoldedLayer, FoldedNetwork
from ...predictors.network.layers import dense
from ..axes import Axes
from ..query import Query

#: A first guess is this many times the cost along the tangent. Single numbers are tried at these shares of that.
_AHEAD, _RAY_SHARES = 1.25, np.geomspace(0.02, 1, 24)


class Moves:
    """The inputs of `network` are each number's change, and a 0 or 1 for each level. Its outputs are the leads.

    `prices` has the cost that a unit of each input adds to that of the start.
    """

    def __init__(self, query: Query, axes: Axes) -> None:
        self._axes, model = axes, query.model
        assert isinstance(model.body, Network)
        layers, (weights, offsets) = list(model.body.layers), model.leads(query.requirement)
        last = layers[-1]
        layers[-1] = Layer(last.weights @ weights.T, weights @ last.bias + offsets, np.ones(len(offsets)))

        steps = np.zeros((axes.numbers + axes.n_levels, len(query.point)))
        steps[np.arange(axes.numbers), axes.columns] = 1
        for offset, levels in zip(axes.numbers + axes.offsets[axes.numbers :], axes.levels, strict=True):
            steps[offset : offset + len(levels.costs), levels.columns] = levels.values - levels.values[0]
        first, inputs = layers[0], model.inputs(axes.points(axes.start[None]))[0]
        slopes = dense((steps @ model.matrix) @ first.weights)
        layers[0] = replace(first, weights=slopes, bias=inputs @ first.weights + first.bias, blocks=1)
        self.network = Network(layers[:-1], layers[-1].weights, layers[-1].bias)
        self.prices = np.concatenate(
            [axes.rates[: axes.numbers], *(each.costs - each.costs[0] for each in axes.levels)]
        )

    def first_guess(self, most: float) -> float:
        """About the cost of an answer: where the steepest move would arrive, or one number alone does if sooner."""
        leads, pullback = self.network.linearise(np.zeros((1, len(self.prices))))
        slopes = pullback(np.eye(leads.shape[1])[leads.argmin(axis=1)])[0]
        lower, upper = self._box(*self.reach(np.inf))
        gains = np.maximum(slopes * (upper > 0), -slopes * (lower < 0))
        steepest = (gains / self.prices).max(where=self.prices > 0, initial=0)
        costs = np.fmin(_AHEAD * -leads.min() / steepest, most) * _RAY_SHARES
        units = np.eye(self._axes.numbers, len(self.prices)) / self.prices[: self._axes.numbers, None]
        rays = np.clip(costs[:, None, None] * np.vstack([units, -units]), lower, upper)
        arrives = self.network.predict(rays.reshape(-1, len(self.prices))).min(axis=1).reshape(rays.shape[:2]) > 0
        return float(costs.min(where=arrives.any(axis=1), initial=costs[-1]))

    def reach(self, spare: float) -> tuple[Array, Array]:
        """The least and the greatest coordinate on each axis that adds at most `spare` to the cost."""
        axes = self._axes
        ranks = [np.count_nonzero(each.costs - each.costs[0] <= spare) - 1 for each in axes.levels]
        rooms = spare / axes.rates[: axes.numbers]
        ends = axes.signed(axes.start) + np.concatenate([rooms, ranks, rooms, np.zeros(len(ranks))])
        ends = axes.at_most(np.arange(2 * axes.count), np.minimum(ends, axes.ends))
        return -ends[axes.count :], ends[: axes.count]

    def _box(self, low: Array, high: Array) -> tuple[Array, Array]:
        axes, count = self._axes, self._axes.numbers
        ranks = (np.arange(len(each.costs)) for each in axes.levels)
        reached = [(own > 0) & (own <= last) for own, last in zip(ranks, high[count:], strict=True)]
        lower = np.append((low - axes.start)[:count], np.zeros(axes.n_levels))
        return lower, np.concatenate([(high - axes.start)[:count], *reached])

    def folded(self, low: Array, high: Array, spare: float) -> FoldedNetwork:
        """The network between two places, for moves that add at most `spare` to the cost."""
        lower, upper = self._box(low, high)
        priced = np.flatnonzero(self.prices > 0)
        radius = np.array([spare * (1 + BALL_SLACK)])
        balls = (Balls(priced, self.prices[priced], 1, np.zeros((1, len(priced))), radius),) if len(priced) else ()
        form = self.network.restrict(Neighbourhoods(lower[None], upper[None], np.zeros(len(lower), dtype=bool), balls))
        if isinstance(form, Cell):
            zeros = np.zeros(len(form.intercept))
            return FoldedNetwork(lower, upper, [FoldedLayer(form.slope, form.intercept, zeros, zeros, "linear")])
        assert isinstance(form, FoldedNetwork)
        return form
