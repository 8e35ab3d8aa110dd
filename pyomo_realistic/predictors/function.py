"""The contract between the search and whatever a model computes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from ..errors import UnsupportedError
from ..geometry.neighbourhoods import Neighbourhoods
from ..numerics import TINY, Array

Pullback: TypeAlias = Callable[[Array], Array]

#: Stands in for an endless range in the scores that choose splits.
HUGE = 1e30


class Form:
    """A function as it acts within one neighbourhood. `encodings` turns each kind of form into constraints."""

    #: A guess at the seconds that its binaries add to a mixed-integer solve. It only orders the work.
    effort: float = 0.0
    #: Roughly the coefficients in its constraints, where they can be very many.
    size: int = 0

    def is_sound(self, outputs: Neighbourhoods, units: Array) -> bool:
        """Whether a solver's bound can be trusted, given the box and the units of the outputs."""
        return True

    def without_margins(self) -> "Form":
        """The same cell, without the room that it keeps from its sides in case an answer is cast to float32."""
        return self


@dataclass(eq=False)
class Cell(Form):
    """`scores = x @ slope + intercept`, where `lower <= x <= upper` and `x @ facets + offsets >= 0`."""

    lower: Array
    upper: Array
    slope: Array
    intercept: Array
    facets: Array | None = None
    offsets: Array | None = None


class Trace(NamedTuple):
    """A function along lines, in pieces. From `starts[p]` on, line `lines[p]` has the scores `values[p]`, and they
    change by `slopes[p]`. The pieces are in order, and each line's first starts where the line does."""

    lines: Array
    starts: Array
    values: Array
    slopes: Array


class LinearBound(NamedTuple):
    """`weights . f(x) <= slopes . x + intercepts` in each neighbourhood.

    `follow(points, rate)` gives the scores that the bound allows at the points, and moves any free slopes of the
    relaxation by `rate`, to tighten it there.
    """

    slopes: Array
    intercepts: Array
    follow: Callable[[Array, float], Array]


class Relaxation:
    """Bounds on the scores over a batch of neighbourhoods. This base knows constant bounds only.

    Each attribute that is an array has one entry for each neighbourhood.
    """

    def __init__(self, where: Neighbourhoods, lower: Array, upper: Array) -> None:
        self.where, self.lower, self.upper = where, lower, upper

    def above(self, weights: Array) -> LinearBound:
        ends = np.where(weights > 0, self.upper, np.where(weights < 0, self.lower, np.clip(0, self.lower, self.upper)))
        return LinearBound(np.zeros_like(self.where.lower), (weights * ends).sum(axis=1), lambda points, rate: ends)

    def split_scores(self, weights: Array) -> tuple[Array, Array]:
        """How much of the looseness of `above(weights)` each input's range causes, and where to split it."""
        half = self.where.half
        spread = (np.abs(weights) * np.minimum(self.upper - self.lower, HUGE)).sum(axis=1, keepdims=True)
        return spread * half / (half.sum(axis=1, keepdims=True) + TINY), self.where.middle

    def guess(self, weights: Array) -> tuple[Array, Array] | None:
        """In each box, the ends of a smaller one where the weighted scores may be high. None where slopes say it."""
        return None

    def take(self, chosen: Array) -> Self:
        taken = copy(self)
        vars(taken).update((name, part[chosen]) for name, part in vars(self).items() if isinstance(part, np.ndarray))
        taken.where = self.where.take(chosen)
        return taken


class Function(ABC):
    """A map from `n_inputs` columns to `n_outputs` scores, on batches of points.

    `predict` alone gives answers. `linearise` makes them good, `relax` proves them, and `restrict` lets a solver help.
    """

    n_inputs: int
    n_outputs: int
    #: Piecewise constant, so that gradients say nothing.
    stepwise = False
    #: Has jumps, though it is not stepwise, so that its relaxation says where to split.
    jumps = False
    #: Roughly the multiplications that one point costs.
    cost = 1
    #: The solver that the forms of `restrict` and `cell` need: 1 linear, 2 quadratic, infinity any nonlinear.
    #: None keeps them from the search's solver, which then gets tangents.
    degree: float | None = None
    #: For a function that is known through its values alone: the step of the user's model that prevents a proof.
    obstacle: str | None = None

    @property
    def has_thresholds(self) -> bool:
        return self.stepwise or self.jumps

    @property
    def relax_cost(self) -> float:
        """Roughly the multiplications that `relax` costs for one neighbourhood, before any back-substitution."""
        return self.cost

    @abstractmethod
    def predict(self, points: Array) -> Array:
        """The scores, of shape (points, n_outputs)."""

    def linearise(self, points: Array) -> tuple[Array, Pullback]:
        """The scores, and a map from weights on the scores to the gradient of their weighted sum."""
        return self.predict(points), lambda weights: np.zeros_like(points)

    def relax(self, where: Neighbourhoods) -> Relaxation:
        """Bounds over each neighbourhood. By default there are none, except at a single point."""
        lower = np.full((len(where), self.n_outputs), -np.inf)
        upper, single = -lower, (where.lower == where.upper).all(axis=1)
        if single.any():
            lower[single] = upper[single] = self.predict(where.lower[single])
        return Relaxation(where, lower, upper)

    def trace(self, lower: Array, upper: Array, column: int) -> Trace | None:
        """For boxes in which only `column` moves: the exact scores, if they are piecewise linear."""
        return None

    def restrict(self, where: Neighbourhoods) -> Form:
        """An exact form within one neighbourhood."""
        raise UnsupportedError(
            f"The {type(self).__name__} is known only through its values and gradients, so it has no constraints "
            "for a plain solver. Solve with SolverFactory('realistic')."
        )

    def cell(self, point: Array, where: Neighbourhoods) -> Form:
        """A form around `point` that is quick to solve: exact if there is a `degree`, and else the tangent."""
        if self.degree is not None:
            return self.restrict(where)
        scores, pullback = self.linearise(np.tile(point, (self.n_outputs, 1)))
        slope = pullback(np.eye(self.n_outputs)).T
        return Cell(where.lower[0], where.upper[0], slope, scores[0] - point @ slope)

    def pattern(self, points: Array) -> Array:
        """A code for each point, of shape (points, any). Points with equal codes share a cell."""
        return points[:, :0] if self.degree is not None else points

    def propose(self, points: Array, rng: np.random.Generator) -> Array:
        """For a stepwise function, each point moved into a neighbouring cell."""
        return points

    def magnitude(self, points: Array) -> Array:
        """For each point, the size of the terms that its scores sum. Their rounding grows with it."""
        scores, pullback = self.linearise(points)
        return np.abs(scores).max(axis=1) + np.abs(pullback(np.ones_like(scores)) * points).sum(axis=1)

    def rebased(self, groups: Sequence[tuple[slice, int]]) -> "Function":
        """The same function on one-hot groups of inputs, made independent of one input in each where it can be."""
        return self
