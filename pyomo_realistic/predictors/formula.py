"""Algebraic functions, such as price x demand, with interval bounds on their values and gradients.

A formula is a tree of tuples: `("input", j)`, `("constant", c)`, or an operator followed by its operands.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..geometry.neighbourhoods import Neighbourhoods
from ..numerics import Array
from .function import Cell, Form, Function, Pullback, Relaxation

#: SCIP calls feasible models infeasible once an exponent passes about 35.
_LARGEST_EXPONENT = 23
#: A formula that varies by less than this is constant to any solver.
_FLAT = 2e-9


class Interval(NamedTuple):
    low: Any
    high: Any


def _add(a: Interval, b: Interval) -> Interval:
    return Interval(a.low + b.low, a.high + b.high)


def _times(a: Interval, b: Interval) -> Interval:
    ends = [np.where((x == 0) | (y == 0), 0, x * y) for x in a for y in b]
    return Interval(reduce(np.minimum, ends), reduce(np.maximum, ends))


def _power(a: Interval, exponent: float) -> Interval:
    if exponent != round(exponent):
        a = Interval(np.maximum(a.low, 0), a.high)
    ends = np.power(a.low, exponent), np.power(a.high, exponent)
    low, high, crosses = np.minimum(*ends), np.maximum(*ends), (a.low < 0) & (a.high >= 0)
    if exponent < 0:
        return Interval(np.where(crosses, -np.inf, low), np.where(crosses, np.inf, high))
    return Interval(np.where(crosses, np.minimum(low, 0.0**exponent), low), high)


def _rising(function: Callable[[Array], Array]) -> Callable[[Interval], Interval]:
    return lambda a: Interval(function(a.low), function(a.high))


def _size(a: Interval) -> Interval:
    return Interval(np.maximum(np.maximum(a.low, -a.high), 0), np.maximum(-a.low, a.high))


def _sine(a: Interval, phase: float = 0.0) -> Interval:
    low, high = a.low + phase, a.high + phase
    peak, trough = (np.floor((high - at) / (2 * np.pi)) * 2 * np.pi + at >= low for at in (np.pi / 2, -np.pi / 2))
    ends = np.sin(low), np.sin(high)
    return Interval(np.where(trough, -1, np.minimum(*ends)), np.where(peak, 1, np.maximum(*ends)))


def _falling_in_size(function: Callable[[Array], Array]) -> Callable[[Interval], Interval]:
    return lambda a: Interval(function(_size(a).high), function(_size(a).low))


#: For each function of one argument, the range of its value and of its derivative.
UNARY: dict[str, tuple[Callable[[Interval], Interval], Callable[[Interval], Interval]]] = {
    "exp": (_rising(np.exp), _rising(np.exp)),
    "log": (_rising(lambda x: np.log(np.maximum(x, 0))), lambda a: _power(a, -1)),
    "tanh": (_rising(np.tanh), _falling_in_size(lambda x: 1 - np.tanh(x) ** 2)),
    "atan": (_rising(np.arctan), _falling_in_size(lambda x: 1 / (1 + x * x))),
    "abs": (_size, _rising(np.sign)),
    "sin": (_sine, lambda a: _sine(a, np.pi / 2)),
    "cos": (lambda a: _sine(a, np.pi / 2), lambda a: _sine(a, np.pi)),
}


class Formula(Function):
    """One score, which a nonlinear solver takes as it is."""

    n_outputs = 1
    linear_rows = False
    cost = 2000

    def __init__(self, tree: tuple[Any, ...], n_inputs: int) -> None:
        self.tree, self.n_inputs = tree, n_inputs

    @property
    def exact_cells(self) -> bool:
        return True

    @property
    def degree(self) -> float:
        """The degree as a polynomial, or infinity."""

        def of(node: tuple[Any, ...]) -> float:
            kind, *operands = node
            if kind in ("input", "constant"):
                return kind == "input"
            if kind in ("sum", "product"):
                return (max if kind == "sum" else sum)(map(of, operands))
            return of(operands[0]) * operands[1] if kind == "power" and operands[1] in range(1, 100) else np.inf

        return of(self.tree)

    def enclose(self, lower: Array, upper: Array) -> tuple[Interval, Interval]:
        """The range of the value and of the gradient over each box. NaN marks an undefined value."""
        seeds = np.eye(self.n_inputs)

        def visit(node: tuple[Any, ...]) -> tuple[Interval, Interval]:
            kind, *operands = node
            if kind == "input":
                return Interval(lower[:, operands], upper[:, operands]), Interval(seeds[operands], seeds[operands])
            if kind == "constant":
                return Interval(operands[0], operands[0]), Interval(0.0, 0.0)
            if kind == "sum":
                values, slopes = zip(*map(visit, operands), strict=True)
                return reduce(_add, values), reduce(_add, slopes)
            value, slope = visit(operands[0])
            if kind == "product":
                other, other_slope = visit(operands[1])
                return _times(value, other), _add(_times(value, other_slope), _times(other, slope))
            if kind == "power":
                derivative = _times(Interval(operands[1], operands[1]), _power(value, operands[1] - 1))
                return _power(value, operands[1]), _times(derivative, slope)
            return UNARY[kind][0](value), _times(UNARY[kind][1](value), slope)

        with np.errstate(all="ignore"):
            value, slope = visit(self.tree)
        return value, Interval(*(np.broadcast_to(end, lower.shape) for end in slope))

    def predict(self, points: Array) -> Array:
        return self.linearise(points)[0]

    def linearise(self, points: Array) -> tuple[Array, Pullback]:
        value, slope = self.enclose(points, points)
        gradient = np.where(np.isfinite(slope.low), slope.low, 0)
        return np.where(value.low == value.high, value.low, np.nan), lambda weights: weights * gradient

    def relax(self, where: Neighbourhoods) -> Relaxation:
        return _MeanValue(self, where)

    def restrict(self, where: Neighbourhoods) -> Form:
        lower, upper = where.lower, where.upper
        if self._is_tame(lower, upper):
            return Exact(self)
        moving = np.flatnonzero(lower[0] < upper[0])
        if len(moving) > 1 or not np.isfinite(where.half).all():
            return Exact(self, sound=False)
        # A steep sigmoid is flat wherever its exponential is huge.
        cuts = np.linspace(lower[0], upper[0], 1025)
        with np.errstate(invalid="ignore"):
            flat_below, flat_above = (
                np.subtract(*self.enclose(*ends)[0]).ravel() >= -_FLAT
                for ends in ((np.broadcast_to(lower, cuts.shape), cuts), (cuts, np.broadcast_to(upper, cuts.shape)))
            )
        if flat_below[-1]:
            return Cell(lower[0], upper[0], np.zeros((self.n_inputs, 1)), self.predict(lower)[0])
        start, stop = cuts[max(flat_below.sum() - 1, 0)], cuts[-max(flat_above.sum(), 1)]
        if not len(moving) or (start > stop).any() or not self._is_tame(start[None], stop[None]):
            return Exact(self, sound=False)
        return Clamped(self, lower[0], upper[0], start, stop)

    def cell(self, point: Array, where: Neighbourhoods) -> Form:
        return self.restrict(where)

    def _is_tame(self, lower: Array, upper: Array) -> bool:
        """Whether every exponential stays moderate in one box."""

        def exponents(node: tuple[Any, ...]) -> list[tuple[Any, ...]]:
            inner = [each for part in node if isinstance(part, tuple) for each in exponents(part)]
            return [*inner, node[1]] if node[0] == "exp" else inner

        return all(
            np.all(Formula(tree, self.n_inputs).enclose(lower, upper)[0].high <= _LARGEST_EXPONENT)
            for tree in exponents(self.tree)
        )


@dataclass(eq=False)
class Exact(Form):
    formula: Formula
    sound: bool = True


@dataclass(eq=False)
class Clamped(Form):
    """The formula at its inputs clipped from the box `lower, upper` to `start, stop`, beyond which it is flat."""

    formula: Formula
    lower: Array
    upper: Array
    start: Array
    stop: Array


class _MeanValue(Relaxation):
    """`f(x) = f(m) + g . (x - m)` for some `g` in the gradient's range, or else the value's own range."""

    def __init__(self, formula: Formula, where: Neighbourhoods) -> None:
        value, slope = formula.enclose(where.lower, where.upper)
        lower, upper = np.fmax(value.low, -np.inf), np.fmin(value.high, np.inf)
        super().__init__(where, lower, upper)
        with np.errstate(all="ignore"):
            middle, spread = (slope.low + slope.high) / 2, (slope.high - slope.low) / 2
            errors = spread * where.half
            intercept = formula.predict(where.middle) - (middle * where.middle).sum(axis=1, keepdims=True)
            error = errors.sum(axis=1, keepdims=True)
            usable = np.isfinite(intercept + error) & (error <= (upper - lower) / 2)
            self._slope = np.where(usable, middle, 0)
            self._errors = np.where(np.isfinite(errors), errors, 1e30) * np.isfinite(where.half)
            self._below = np.where(usable, intercept - error, lower)
            self._above = np.where(usable, intercept + error, upper)

    def above(self, weights: Array) -> tuple[Array, Array]:
        self._ends = np.where(weights > 0, self._above, self._below)
        return weights * self._slope, (weights * np.where(weights == 0, 0, self._ends))[:, 0]

    def follow(self, points: Array, rate: float) -> Array:
        return (self._slope * points).sum(axis=1, keepdims=True) + self._ends

    def blame(self, weights: Array) -> tuple[Array, Array]:
        with np.errstate(invalid="ignore"):
            return np.abs(weights) * self._errors, self.where.middle

    def take(self, rows: Array) -> "Relaxation":
        taken = super().take(rows)
        for name in ("_slope", "_errors", "_below", "_above"):
            setattr(taken, name, getattr(self, name)[rows])
        return taken
