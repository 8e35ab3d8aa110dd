"""Boxes of the parts' decisions, each with linear bounds on its part's terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...numerics import Array
from ...regions.slices import members


@dataclass(frozen=True, eq=False)
class Cells:
    """In cell `i`, term `t` of the copy `copies[i]` is at most `slopes[i, t] . x + intercepts[i, t]`.

    Each slot that is traced there equals `curves[i, 0] + curves[i, 1] * (x - curves[i, 2])`. `scores` say how much each
    decision's range loosens the bounds, and `positions` where to split it. A verified point is a cell too.
    """

    copies: Array
    lower: Array
    upper: Array
    curves: Array
    slopes: Array
    intercepts: Array
    scores: Array
    positions: Array

    @classmethod
    def unbounded(cls, copies: Array, lower: Array, upper: Array, curves: Array) -> "Cells":
        return cls(
            copies, lower, upper, curves, np.empty((len(copies), 0, 0)), np.empty((len(copies), 0)), lower, lower
        )

    @classmethod
    def joined(cls, parts: Sequence["Cells"]) -> "Cells":
        filled = [part for part in parts if len(part)] or parts[:1]
        return (
            filled[0]
            if len(filled) == 1
            else cls(*map(np.concatenate, zip(*(vars(part).values() for part in filled), strict=True)))
        )

    def __len__(self) -> int:
        return len(self.copies)

    def take(self, chosen: Any) -> "Cells":
        chosen = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return Cells(*(part.take(chosen, axis=0) for part in vars(self).values()))

    def cut(self, copies: Array, lower: Array, upper: Array) -> "Cells":
        """The parts of these cells, which are in their copies' order, within some boxes of those copies."""
        boxes, own = members(self.copies.searchsorted(np.arange(copies.max(initial=0) + 2)), copies)
        lower = np.maximum(lower[boxes], self.lower[own])
        upper = np.minimum(upper[boxes], self.upper[own])
        kept = np.flatnonzero((lower <= upper).all(axis=1))
        return replace(self.take(own[kept]), lower=lower[kept], upper=upper[kept])

    def at(self, points: Array, terms: Array) -> "Cells":
        """A point of each cell, where the terms have these values."""
        return replace(self, lower=points, upper=points, slopes=np.zeros_like(self.slopes), intercepts=terms)

    def priced(self, prices: Array) -> tuple[Array, Array]:
        """The slopes and the intercept of the bound on the priced terms' sum. `prices` has a row for each copy."""
        slopes, intercepts = np.zeros_like(self.lower), np.zeros(len(self))
        for t, own in enumerate(prices.T):
            own = own[0] if (own == own[0]).all() else own.take(self.copies)
            slopes += self.slopes[:, t] * np.reshape(own, (-1, 1))
            intercepts += self.intercepts[:, t] * own
        return slopes, intercepts

    def maximise(self, slopes: Array) -> tuple[Array, Array]:
        corners = np.where(slopes > 0, self.upper, self.lower)
        return np.einsum("ij,ij->i", slopes, corners), corners

    def best(self, prices: Array) -> tuple[Array, Array]:
        """Each cell's bound at these prices, and the corner that has it."""
        slopes, intercepts = self.priced(prices)
        values, corners = self.maximise(slopes)
        return values + intercepts, corners

    def best_values(self, prices: Array) -> Array:
        """For each copy, the largest of its cells' bounds."""
        return self.tops(self.best(prices)[0], len(prices))

    def worth(self, terms: Array, prices: Array) -> Array:
        """The priced sum of some values of each cell's terms."""
        return np.einsum("ij,ij->i", terms[:, : prices.shape[1]], prices[self.copies])

    def capped(self, prices: Array, caps: Array) -> "Cells":
        """With one more term, which is at least zero where the priced sum is at most the cell's cap."""
        slopes, intercepts = self.priced(prices)
        slopes = np.hstack([self.slopes, -slopes[:, None]])
        intercepts = np.c_[self.intercepts, caps - intercepts]
        return replace(self, slopes=slopes, intercepts=intercepts)

    def terms(self, points: Array) -> Array:
        return np.einsum("itj,ij->it", self.slopes, points) + self.intercepts

    def tops(self, values: Array, count: int) -> Array:
        """For each of `count` copies, the largest of its cells' values, or minus infinity."""
        tops = np.full(count, -np.inf)
        np.maximum.at(tops, self.copies, values)
        return tops

    def leaders(self, values: Array, count: int) -> Array:
        """For each copy the first cell with its largest value, or -1."""
        leaders = np.full(count, -1)
        tied = np.flatnonzero(values >= self.tops(values, count).take(self.copies))[::-1]
        leaders[self.copies[tied]] = tied
        return leaders
