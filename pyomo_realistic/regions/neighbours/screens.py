"""Cheap lower bounds on the distances from a few points to every row of a table."""

import math
from abc import ABC, abstractmethod

import numpy as np

from ...numerics import Array
from ..blocks import CACHE_CELLS, blocks, spaced_rows

EPSILON = float(np.finfo(np.float32).eps)


class Screen(ABC):
    """If a row is within `d` of a point, then `bounds(points)[point, row] <= limits(d)`."""

    @abstractmethod
    def bounds(self, points: Array) -> Array:
        """A new float32 array of shape (points, rows)."""

    @abstractmethod
    def limits(self, distances: Array) -> Array:
        """Distances in the units of the bounds, rounded up."""


class ProductScreen(Screen):
    """l2: `|a|^2 + |b|^2 - 2 a.b` as one float32 product, on the leading principal axes where that pays.

    A projection only shortens a distance. The rounding error of a product of `m` terms is below
    `m * EPSILON * (|a|^2 + |b|^2)`, so the squared lengths are reduced by more than that.
    """

    def __init__(self, rows: Array) -> None:
        self._lower, self._upper = rows.min(axis=0), rows.max(axis=0)
        self._origin = spaced_rows(rows, 1000).mean(axis=0)
        self._unit = float((self._upper - self._lower).max()) or 1.0
        self._axes = _principal_axes(rows)
        parts = [self._sketch(rows[block]) for block in blocks(len(rows), 2**20 // rows.shape[1])]
        sketch = np.concatenate(parts)
        sketch[:, :-2] *= -2
        sketch[:, -2:] = sketch[:, [-1, -2]]
        self._table = np.ascontiguousarray(sketch.T)

    def bounds(self, points: Array) -> Array:
        # Clipping to the rows' box shortens every distance, and keeps far points within float32.
        return self._sketch(points.clip(self._lower, self._upper)) @ self._table

    def limits(self, distances: Array) -> Array:
        return _single(np.minimum(distances / self._unit, 1e15) ** 2 + 1e-24)  # The term covers underflow.

    def _sketch(self, points: Array) -> Array:
        """Each point as `(a, |a|^2, 1)`."""
        centred = (points - self._origin) / self._unit
        if self._axes is not None:
            centred = centred @ self._axes
        width = centred.shape[1] + 2
        sketch = np.ones((len(points), width), dtype=np.float32)
        sketch[:, :-2] = centred
        sketch[:, -2] = np.einsum("ij,ij->i", centred, centred) * (1 - 2 * (width + 4) * EPSILON)
        return sketch


class GridScreen(Screen):
    """l1 and l-infinity: distances between points rounded to a grid, in 16-bit integers.

    Rounding moves each coordinate by at most half a step, so an l1 distance grows by at most a step a column.
    Under l-infinity only the very ends of the grid round to its ends, which can move a coordinate by a whole
    step: so a bound above `below_span` proves a distance of at least `span`. There the fraction of a bound
    records which run of columns gave it.
    """

    RUN = 32  # Columns whose gaps are summed before the 16-bit total could overflow.

    def __init__(self, rows: Array, norm: float) -> None:
        # Clipping only shortens distances. The box of a sample keeps an outlier from coarsening the grid.
        some = spaced_rows(rows, 2000)
        self._lower, self._upper = some.min(axis=0), some.max(axis=0)
        self._norm = norm
        self._combine = np.add if norm == 1 else np.maximum
        self._top = (2**15 - 1) // (self.RUN if norm == 1 else 1)
        self.span, self.below_span = float((self._upper - self._lower).max()) or 1.0, self._top - 0.25
        self._step = self.span / self._top
        self._slack = np.count_nonzero(self._upper > self._lower) if norm == 1 else 3
        parts = [self._rounded(rows[block]) for block in blocks(len(rows), 2**20 // rows.shape[1])]
        self._table = np.ascontiguousarray(np.concatenate(parts).T)

    def bounds(self, points: Array) -> Array:
        width, count = self._table.shape
        rounded = self._rounded(points)[:, :, None]
        totals = np.zeros((len(points), count), dtype=np.float32)
        tile = 8 * CACHE_CELLS // self.RUN
        for rows in blocks(count, math.ceil(count / math.ceil(count / tile))):
            for columns in blocks(width, self.RUN):
                table = self._table[columns, rows]
                mark = np.float32(0 if self._norm == 1 else columns.start / (2 * width))
                for some in blocks(len(points), 8 * CACHE_CELLS // table.size):
                    gaps = table - rounded[some, columns]
                    run = self._combine.reduce(np.abs(gaps, out=gaps), axis=1, dtype=np.int16)
                    self._combine(totals[some, rows], run + mark, out=totals[some, rows])
        return totals

    def limits(self, distances: Array) -> Array:
        return _single(np.minimum(distances / self._step, 1e30) * (1 + 1e-4) + self._slack)

    def witnesses(self, bounds: Array) -> Array:
        """For each l-infinity bound, the first column of the run that gave it."""
        width = len(self._table)
        starts = np.rint((bounds - np.floor(bounds)) * (2 * width / self.RUN)).astype(np.intp) * self.RUN
        return np.minimum(starts, max(width - self.RUN, 0))

    def _rounded(self, points: Array) -> Array:
        offsets = points.clip(self._lower, self._upper) - self._lower
        levels = np.rint(offsets / self._step).astype(np.int16)
        if self._norm == 1:
            return levels
        return np.where((offsets > 0) & (offsets < self.span), levels.clip(1, self._top - 1), levels)


def _single(limits: Array) -> Array:
    return (limits * (1 + 2 * EPSILON)).astype(np.float32)


def _principal_axes(rows: Array) -> Array | None:
    """Orthonormal axes that make a search cheapest, judged on a sample, or None for all the columns."""
    count, width = rows.shape
    if width < 96 or count < 5000:
        return None
    some = spaced_rows(rows, 4000)
    some = some - some.mean(axis=0)
    most = min(width // 2, 384)
    axes = np.random.default_rng(0).standard_normal((width, most))
    for _ in range(2):  # Subspace iteration: the leading columns turn towards the leading axes.
        axes = np.linalg.qr(some.T @ (some @ axes))[0]
    reach = np.partition(_squared_distances(some), 3, axis=1)[:, 3:4]
    projected = some @ axes

    def cost(size: int) -> float:
        # An exact distance costs as much, for each column, as about 80 terms of the product.
        passed = (_squared_distances(projected[:, :size]) < reach).sum(axis=1).mean()
        return size + 80 * width * max(passed - 4, 0) / len(some)

    best = min(range(16, most + 1, 16), key=cost)
    return np.ascontiguousarray(axes[:, :best]) if cost(best) < width else None


def _squared_distances(rows: Array) -> Array:
    """From a sample of the rows to each of them."""
    lengths = np.einsum("ij,ij->i", rows, rows)
    return spaced_rows(lengths, 64)[:, None] + lengths - 2 * spaced_rows(rows, 64) @ rows.T
