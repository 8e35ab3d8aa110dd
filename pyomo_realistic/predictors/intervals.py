"""Interval arithmetic on the terms of a formula, with their gradients.

A term is a tuple: `("input", j)`, `("constant", c)`, `("power", term, p)`, or an operator followed by its operands.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..numerics import Array

Term: TypeAlias = tuple[Any, ...]


class Interval(NamedTuple):
    low: Any
    high: Any


def subterms(term: Term) -> Iterator[Term]:
    yield term
    for part in term:
        if isinstance(part, tuple):
            yield from subterms(part)


def _add(a: Interval, b: Interval) -> Interval:
    return Interval(a.low + b.low, a.high + b.high)


def times(a: Interval, b: Interval) -> Interval:
    pairs = [(x, y) for x in a[: 1 + (a.low is not a.high)] for y in b[: 1 + (b.low is not b.high)]]
    ends = [x * y for x, y in pairs]
    if np.isnan(low := reduce(np.minimum, ends)).any():  # Zero times anything is zero.
        ends = [np.where((x == 0) | (y == 0), 0, x * y) for x, y in pairs]
        low = reduce(np.minimum, ends)
    return Interval(low, reduce(np.maximum, ends))


def raised(a: Interval, exponent: float) -> Interval:
    if exponent != round(exponent):
        a = Interval(np.maximum(a.low, 0), a.high)
    # A pole at an end is approached from within the interval, whatever the sign of its zero.
    ends = np.power(a.low + 0.0, exponent), np.power(np.where(a.high == 0, -0.0, a.high), exponent)
    low, high, crosses = np.minimum(*ends), np.maximum(*ends), (a.low < 0) & (a.high > 0)
    if exponent < 0:
        return Interval(np.where(crosses, -np.inf if exponent % 2 else low, low), np.where(crosses, np.inf, high))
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


class Unary(NamedTuple):
    """A function of one argument, and the ranges of its value and of its derivative."""

    value: Callable[[Any], Any]
    values: Callable[[Interval], Interval]
    slopes: Callable[[Interval], Interval]


UNARY = {
    "exp": Unary(np.exp, _rising(np.exp), _rising(np.exp)),
    "log": Unary(np.log, _rising(lambda x: np.log(np.maximum(x, 0))), lambda a: raised(a, -1)),
    "tanh": Unary(np.tanh, _rising(np.tanh), _falling_in_size(lambda x: 1 - np.tanh(x) ** 2)),
    "atan": Unary(np.arctan, _rising(np.arctan), _falling_in_size(lambda x: 1 / (1 + x * x))),
    "abs": Unary(np.abs, _size, _rising(np.sign)),
    "sin": Unary(np.sin, _sine, lambda a: _sine(a, np.pi / 2)),
    "cos": Unary(np.cos, lambda a: _sine(a, np.pi / 2), lambda a: _sine(a, np.pi)),
}


def evaluate(term: Term, inputs: Any, unary: Callable[[str, Any], Any]) -> Any:
    """The term over any numbers or expressions. `unary(name, argument)` applies a function of one argument."""
    kind, *operands = term
    if kind in ("input", "constant"):
        return inputs[operands[0]] if kind == "input" else operands[0]
    values = [evaluate(operand, inputs, unary) for operand in operands if isinstance(operand, tuple)]
    if kind in ("sum", "product"):
        return sum(values[1:], values[0]) if kind == "sum" else values[0] * values[1]
    if kind == "power":
        return 1 / values[0] if operands[1] == -1 else values[0] ** operands[1]
    return unary(kind, values[0])


def enclose(term: Term, lower: Array, upper: Array) -> tuple[Interval, Interval]:
    """The range of the value and of the gradient over each box. NaN marks an undefined value."""
    seeds = np.eye(lower.shape[1])

    def visit(term: Term) -> tuple[Interval, Interval]:
        kind, *operands = term
        if kind == "input":
            seed = seeds[operands]
            return Interval(lower[:, operands], upper[:, operands]), Interval(seed, seed)
        if kind == "constant":
            return Interval(operands[0], operands[0]), Interval(0.0, 0.0)
        if kind == "sum":
            values, slopes = zip(*map(visit, operands), strict=True)
            return reduce(_add, values), reduce(_add, slopes)
        value, slope = visit(operands[0])
        if kind == "product":
            other, other_slope = visit(operands[1])
            return times(value, other), _add(times(value, other_slope), times(other, slope))
        if kind == "power":
            derivative = times(Interval(operands[1], operands[1]), raised(value, operands[1] - 1))
            return raised(value, operands[1]), times(derivative, slope)
        return UNARY[kind].values(value), times(UNARY[kind].slopes(value), slope)

    with np.errstate(all="ignore"):
        value, slope = visit(term)
    shapes = (len(lower), 1), lower.shape
    return tuple(  # type: ignore[return-value]
        Interval(*(np.broadcast_to(end, shape) for end in ends))
        for ends, shape in zip((value, slope), shapes, strict=True)
    )
