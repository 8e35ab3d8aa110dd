"""The distance from a point, as a function that the search can embed."""

from dataclasses import dataclass, replace

import numpy as np

from ..features import Features
from ..geometry import norms
from ..geometry.neighbourhoods import Balls, Neighbourhoods
from ..numerics import BALL_SLACK, Array
from .function import Form, Function, Relaxation
from .network import Network
from .network.layers import Layer


@dataclass(eq=False)
class Distance(Function):
    """Feature g changes by `weights[g] * |sum of rates * (x - centre) over its columns|`.

    The distance is the changes' mean (norm 1), root mean square (2) or maximum (infinity), or the weighted
    share of features that change (0). Its constraints bound it from above, which suits a distance that should be
    small; with `apart` they bound it from below.
    """

    features: Features
    centre: Array
    rates: Array
    weights: Array
    norm: float
    apart: bool = False

    def __post_init__(self) -> None:
        self.n_inputs, self.n_outputs, self.cost, self.degree = len(self.centre), 1, 20 * len(self.centre), 1
        self.owners = self.features.owners
        #: The distance is the norm of the changes, divided by this.
        self.divisor = len(self.weights) ** (1 / (self.norm or 1))

    def steps(self, points: Array) -> Array:
        """Each feature's signed change, before its weight."""
        return np.add.reduceat((points - self.centre) * self.rates, self.features.starts[:-1], axis=1)

    def ball(self, distance: float, columns: Array) -> tuple[Balls, ...]:
        """A ball over the variables `columns` that holds every point within `distance`, if there is one."""
        weights = self.rates * self.weights[self.owners]
        priced = weights > 0
        if self.norm == 0 or not priced.any() or distance == np.inf:
            return ()
        radius = np.array([max(distance, 0) * self.divisor * (1 + BALL_SLACK)])
        return (Balls(columns[priced], weights[priced], self.norm, self.centre[None, priced], radius),)

    def excess(self, other: "Distance") -> Network:
        """The other l1 distance less this one. For a step `u` of at most `a` towards its centre, that is `a - 2u`."""
        one_hot, prices = self.features.one_hot, self.weights[self.owners] / self.divisor
        moved = np.flatnonzero(~one_hot & (other.centre != self.centre))
        steps = (other.centre - self.centre)[moved]
        sizes = np.abs(steps) * (self.rates * prices)[moved]
        # Neurons for the share of each step that is taken, and for what goes beyond it. The last is the categories'.
        shares = np.eye(self.n_inputs)[:, moved] / steps
        weights = np.column_stack([shares, shares, one_hot * (other.rates - self.rates) * prices])
        bias = np.concatenate([-self.centre @ shares, -other.centre @ shares, [0]])
        layer = Layer(weights, bias, np.append(np.zeros(2 * len(moved)), 1))
        return Network([layer], np.concatenate([-2 * sizes, 2 * sizes, [1]])[:, None], np.array([sizes.sum()]))

    def combine(self, steps: Array) -> Array:
        changes = self.weights * (steps != 0 if self.norm == 0 else steps)
        return norms.length(changes, self.norm or 1)[:, None] / self.divisor

    def predict(self, points: Array) -> Array:
        return self.combine(self.steps(points))

    def relax(self, where: Neighbourhoods) -> Relaxation:
        low, high = self.steps(where.lower), self.steps(where.upper)
        return _Range(where, self.combine(np.clip(0, low, high)), self.combine(np.maximum(-low, high)))

    def restrict(self, where: Neighbourhoods) -> Form:
        return DistanceForm(self, where.lower[0], where.upper[0])

    def cell(self, point: Array, where: Neighbourhoods) -> Form:
        form = DistanceForm(self, where.lower[0], where.upper[0])
        if self.norm == 0 and not self.apart:
            same = (self.steps(point[None])[0] == 0)[self.owners]
            return replace(
                form, lower=np.where(same, self.centre, form.lower), upper=np.where(same, self.centre, form.upper)
            )
        return form


class _Range(Relaxation):
    def split_scores(self, weights: Array) -> tuple[Array, Array]:
        """The ball around the query accounts for the distance, so no split is for its sake."""
        return np.zeros_like(self.where.lower), self.where.middle


@dataclass(eq=False)
class DistanceForm(Form):
    distance: Distance
    lower: Array
    upper: Array
