"""Algebraic functions, such as price x demand."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..geometry.neighbourhoods import Neighbourhoods
from ..numerics import FLAT, LARGEST_EXPONENT, Array
from .band import Band
from .function import HUGE, Form, Function, Pullback
from .intervals import UNARY, Interval, Term, enclose, evaluate, subterms

#: Points at which a steep formula is tested for flatness.
_CUTS = 1025


class Formula(Function):
    """One score, which a nonlinear solver takes as it is. `intervals` describes the term.

    >>> Formula(("product", ("input", 0), ("exp", ("input", 1))), n_inputs=2).predict(np.array([[3.0, 0.0]]))
    array([[3.]])
    """

    n_outputs = 1
    cost = 2000

    def __init__(self, term: Term, n_inputs: int) -> None:
        self.term, self.n_inputs = term, n_inputs

    @cached_property
    def degree(self) -> float:  # type: ignore[override]
        return max(_degree(self.term), 1)

    def predict(self, points: Array) -> Array:
        """NaN where the value is undefined or infinite."""
        with np.errstate(all="ignore"):
            values = evaluate(self.term, points.T, lambda name, argument: UNARY[name].value(argument))
        return np.where(np.isfinite(values), values, np.full(len(points), np.nan))[:, None]

    def linearise(self, points: Array) -> tuple[Array, Pullback]:
        slope = enclose(self.term, points, points)[1].low
        gradient = np.where(np.isfinite(slope), slope, 0)
        return self.predict(points), lambda weights: weights * gradient

    def relax(self, where: Neighbourhoods) -> Band:
        """`f(x) = f(m) + g . (x - m)` for some `g` in the gradient's range."""
        values, gradients = enclose(self.term, where.lower, where.upper)
        with np.errstate(all="ignore"):
            at_middle, slopes = self.predict(where.middle), (gradients.low + gradients.high) / 2
            errors = np.where(where.half == 0, 0, (gradients.high - slopes) * where.half)
            error = errors.sum(axis=1, keepdims=True)
            causes = np.where(np.isfinite(errors), errors, HUGE) * np.isfinite(where.half)
            band = Band(where, values, slopes[:, None], Interval(at_middle - error, at_middle + error), causes)
        # A point at which the formula is undefined has an empty range.
        empty = (where.lower == where.upper).all(axis=1) & np.isnan(at_middle[:, 0])
        band.lower[empty], band.upper[empty] = np.inf, -np.inf
        return band

    def restrict(self, where: Neighbourhoods) -> Form:
        lower, upper = where.lower, where.upper
        if self._is_tame(lower, upper):
            return Exact(self, has_pole=self._has_pole(lower, upper))
        if (lower < upper).sum() > 1 or not np.isfinite(where.half).all():
            return Exact(self, tame=False)
        # A steep sigmoid is flat wherever its exponential is huge.
        cuts = np.linspace(lower[0], upper[0], _CUTS)
        reach = np.where(lower < upper, np.inf, 0)
        boxes = np.vstack([lower, lower - reach]), np.vstack([upper, upper + reach])
        within, anywhere = np.abs(enclose(self.term, *boxes)[0]).max(axis=(0, 2))
        error = FLAT * (anywhere if np.isfinite(anywhere) else within)
        if not np.isfinite(error):
            return Exact(self, tame=False)
        tails = (np.broadcast_to(lower, cuts.shape), cuts), (cuts, np.broadcast_to(upper, cuts.shape))
        below, above = ((high - low <= error).sum() for low, high in (enclose(self.term, *tail)[0] for tail in tails))
        start = cuts[max(below - 1, 0)]
        stop = np.maximum(cuts[-max(above, 1)], start)
        if (start < stop).any() and not self._is_tame(start[None], stop[None]):
            return Exact(self, tame=False)
        return Clamped(self, lower[0], upper[0], start, stop, error)

    def _is_tame(self, lower: Array, upper: Array) -> bool:
        """Whether every exponential stays moderate in one box. Solvers write tanh(x) with exp(2x)."""
        return all(
            enclose(term[1], lower, upper)[0].high.item() * (1 + (term[0] == "tanh")) <= LARGEST_EXPONENT
            for term in subterms(self.term)
            if term[0] in ("exp", "tanh")
        )

    def _has_pole(self, lower: Array, upper: Array) -> bool:
        singular = (t for t in subterms(self.term) if t[0] == "log" or (t[0] == "power" and t[2] < 0))
        return any(low <= 0 <= high for low, high in (enclose(term[1], lower, upper)[0] for term in singular))


def generalised(formulas: list[Formula], fewest: int) -> Iterator[tuple[Formula, list[int], Array]]:
    """Few formulas that stand for all. Each comes with the positions of its members, and further inputs for each.

    Where `fewest` or more differ only in their constants, those constants become inputs.
    """
    by_term, by_shape = defaultdict(list), defaultdict(list)
    for k, formula in enumerate(formulas):
        by_term[formula.term].append(k)
    for term in by_term:
        constants: list[float] = []
        by_shape[_with_constants(term, constants.append)].append((term, constants))
    for variants in by_shape.values():
        if len(variants) < fewest:
            yield from (
                (formulas[own[0]], own, np.empty((len(own), 0))) for term, _ in variants for own in [by_term[term]]
            )
            continue
        members = [k for term, _ in variants for k in by_term[term]]
        table = np.array([constants for term, constants in variants for _ in by_term[term]])
        first = formulas[members[0]]
        varies = (table != table[0]).any(axis=0)
        places = first.n_inputs + np.cumsum(varies) - 1
        stand_ins = iter(
            [
                ("input", int(j)) if each else ("constant", c)
                for j, each, c in zip(places, varies, variants[0][1], strict=True)
            ]
        )
        general = Formula(
            _with_constants(first.term, lambda _, rest=stand_ins: next(rest)), first.n_inputs + int(varies.sum())
        )
        general.degree = first.degree
        yield general, members, table[:, varies]


def _with_constants(term: Term, stand_in: Callable[..., Any]) -> Term:
    if term[0] == "constant":
        return stand_in(term[1])
    return tuple([_with_constants(part, stand_in) if type(part) is tuple else part for part in term])


def _degree(term: Term) -> float:
    """The degree as a polynomial, or infinity."""
    kind, *operands = term
    if kind in ("input", "constant"):
        return kind == "input"
    if kind in ("sum", "product"):
        return (max if kind == "sum" else sum)(map(_degree, operands))
    return _degree(operands[0]) * operands[1] if kind == "power" and operands[1] in range(1, 100) else np.inf


@dataclass(eq=False)
class Exact(Form):
    formula: Formula
    tame: bool = True
    has_pole: bool = False

    def is_sound(self, outputs: Neighbourhoods, units: Array) -> bool:
        """Solvers keep away from a pole, so they miss the values there unless something rules those out."""
        return self.tame and not (self.has_pole and np.isinf(outputs.half).any())


@dataclass(eq=False)
class Formulas(Form):
    """One for each output."""

    formulas: list[Formula]


@dataclass(eq=False)
class Clamped(Form):
    """The formula at its inputs clipped from the box `lower, upper` to `start, stop`, give or take `error`."""

    formula: Formula
    lower: Array
    upper: Array
    start: Array
    stop: Array
    error: float
