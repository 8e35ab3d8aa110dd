"""Boxes of the parts' decisions, each with linear bounds on its part's terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...numerics import Array
from ...regions.slices import spanned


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
        nothing = np.empty((len(copies), 0))
        return cls(copies, lower, upper, curves, nothing[:, None], nothing, nothing, nothing)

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
        if isinstance(chosen, slice):
            return Cells(*(part[chosen] for part in vars(self).values()))
        chosen = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return Cells(*(part.take(chosen, axis=0) for part in vars(self).values()))

    def cut(self, copies: Array, lower: Array, upper: Array) -> "Cells":
        """The parts of these cells within some boxes of their copies.

        The cells must be in the order of their copies and then of their first decision, and must not overlap in it.
        """
        # Complex numbers are ordered by their real part first.
        starts = self.copies + 1j * self.lower[:, 0]
        firsts, lasts = (starts.searchsorted(copies + 1j * end[:, 0], "right") for end in (lower, upper))
        firsts = np.maximum(firsts - 1, self.copies.searchsorted(copies))
        boxes, own = spanned(firsts, np.maximum(lasts - firsts, 0))
        cells = self.take(own)
        np.maximum(cells.lower, lower.take(boxes, axis=0), out=cells.lower)
        np.minimum(cells.upper, upper.take(boxes, axis=0), out=cells.upper)
        filled = (cells.lower <= cells.upper).all(axis=1)
        return cells if filled.all() else cells.take(filled)

    def at(self, points: Array, terms: Array) -> "Cells":
        """A point of each cell, where the terms have these values."""
        return replace(self, lower=points, upper=points, slopes=np.zeros_like(self.slopes), intercepts=terms)

    def priced(self, prices: Array) -> tuple[Array, Array]:
        """The slopes and the intercept of the bound on the priced terms' sum. `prices` has a row for each copy."""
        # The first term is the objective, whose price is 1.
        slopes, intercepts = self.slopes[:, 0].copy(), self.intercepts[:, 0].copy()
        for t, own in enumerate(prices.T[1:], 1):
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

    def terms(self, points: Array, chosen: Array | slice = slice(None)) -> Array:
        """The bound on each term, at a point of each of the `chosen` cells."""
        return np.einsum("itj,ij->it", self.slopes[chosen], points) + self.intercepts[chosen]

    def thinned(self, stride: int) -> "Cells":
        """One cell in `stride`, and both ends of each run of one copy's cells."""
        changes = np.diff(self.copies, prepend=-1, append=-1) != 0
        kept = changes[1:] | changes[:-1]
        kept[::stride] = True
        return self.take(kept)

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
