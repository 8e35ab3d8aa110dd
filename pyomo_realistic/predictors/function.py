"""The contract between the search and whatever a model computes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ..geometry.neighbourhoods import Neighbourhoods
from ..numerics import Array

Pullback: TypeAlias = Callable[[Array], Array]


class Form:
    """A function as it acts within one neighbourhood. `encodings` turns each kind of form into rows."""

    #: A guess at the seconds that its binaries add to a mixed-integer solve. It only orders the work.
    effort: float = 0.0
    #: False where its numbers are so large that solvers call feasible models infeasible.
    sound: bool = True


@dataclass(eq=False)
class Cell(Form):
    """`scores = x @ slope + intercept`, where `lower <= x <= upper` and `x @ facets + offsets >= 0`."""

    lower: Array
    upper: Array
    slope: Array
    intercept: Array
    facets: Array | None = None
    offsets: Array | None = None


class Relaxation:
    """Bounds on the scores over a batch of neighbourhoods. This base knows constant bounds only."""

    def __init__(self, where: Neighbourhoods, lower: Array, upper: Array) -> None:
        self.where, self.lower, self.upper = where, lower, upper

    def above(self, weights: Array) -> tuple[Array, Array]:
        """Slopes and intercepts such that `weights . f(x) <= slope . x + intercept` in each neighbourhood."""
        self._ends = np.where(weights > 0, self.upper, np.where(weights < 0, self.lower, 0))
        self._weights = weights
        return np.zeros_like(self.where.lower), (weights * self._ends).sum(axis=1)

    def follow(self, points: Array, rate: float) -> Array:
        """The scores that the last `above` allows at `points`. Free slopes move by `rate` to tighten there."""
        return np.where(self._weights == 0, np.clip(0, self.lower, self.upper), self._ends)

    def blame(self, weights: Array) -> tuple[Array, Array]:
        """How much of the looseness of `above(weights)` each input's range causes, and where to split it."""
        half = self.where.half
        spread = (np.abs(weights) * np.minimum(self.upper - self.lower, 1e30)).sum(axis=1, keepdims=True)
        return spread * half / (half.sum(axis=1, keepdims=True) + 1e-300), self.where.middle

    def take(self, rows: Array) -> "Relaxation":
        taken = copy(self)
        taken.where, taken.lower, taken.upper = self.where.take(rows), self.lower[rows], self.upper[rows]
        return taken


class Function(ABC):
    """A map from `n_inputs` columns to `n_outputs` scores. Points come in batches, one a row."""

    n_inputs: int
    n_outputs: int
    #: Piecewise constant, so that gradients say nothing.
    stepwise = False
    #: Whether `restrict` gives rows that a mixed-integer linear solver can take.
    linear_rows = True
    #: Roughly the multiplications that one point costs.
    cost = 1

    @abstractmethod
    def predict(self, points: Array) -> Array:
        """The scores, of shape (points, n_outputs)."""

    def linearise(self, points: Array) -> tuple[Array, Pullback]:
        """The scores, and a map from weights on the scores to the gradient of their weighted sum."""
        return self.predict(points), lambda weights: np.zeros_like(points)

    def pattern(self, points: Array) -> Array:
        """A row for each point. Points with equal rows share a cell."""
        return points

    def propose(self, points: Array, rng: np.random.Generator) -> Array:
        """For a stepwise function, each point moved into a neighbouring cell."""
        return points

    def rebased(self, groups: Sequence[tuple[slice, int]]) -> "Function":
        """The same function on one-hot groups of inputs, made independent of one input in each where it can be."""
        return self

    @abstractmethod
    def relax(self, where: Neighbourhoods) -> Relaxation:
        """Bounds over each neighbourhood."""

    @abstractmethod
    def restrict(self, where: Neighbourhoods) -> Form:
        """An exact form within one neighbourhood."""

    def cell(self, point: Array, where: Neighbourhoods) -> Form:
        """A form without binaries around `point`, within one neighbourhood. By default, the tangent."""
        scores, pullback = self.linearise(np.tile(point, (self.n_outputs, 1)))
        slope = pullback(np.eye(self.n_outputs)).T
        return Cell(where.lower[0], where.upper[0], slope, scores[0] - point @ slope)

    @property
    def exact_cells(self) -> bool:
        """Whether `cell` equals the function throughout the cell."""
        return self.linear_rows
