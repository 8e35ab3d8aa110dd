"""Batches of neighbourhoods: a box, cut by norm balls over some of its columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..numerics import BALL_SLACK, ROUNDING, TINY, Array, round_down, round_inwards
from . import norms

#: With more consecutive columns than this, a slice pays. With fewer, column-major order does.
_MANY_COLUMNS = 32


def as_index(columns: Array) -> Array | slice:
    """Many consecutive columns as a slice, which NumPy takes without a copy."""
    consecutive = len(columns) > _MANY_COLUMNS and (np.diff(columns) == 1).all()
    return slice(columns[0], columns[-1] + 1) if consecutive else columns


@dataclass(frozen=True, eq=False)
class Balls:
    """`|weights * (x[columns] - centres[i])| <= radii[i]`, for each `i` of a batch."""

    columns: Array
    weights: Array
    norm: float
    centres: Array
    radii: Array

    @cached_property
    def index(self) -> Array | slice:
        return as_index(self.columns)

    @cached_property
    def extent(self) -> tuple[Array, Array]:
        """The box around the centres."""
        return self.centres.min(axis=0), self.centres.max(axis=0)

    def take(self, chosen: Any) -> "Balls":
        return Balls(self.columns, self.weights, self.norm, self.centres[chosen], self.radii[chosen])

    def offsets(self, points: Array) -> Array:
        """Points in the balls' own coordinates."""
        return (points[:, self.index] - self.centres) * self.weights

    def gaps(self, lower: Array, upper: Array) -> Array:
        """In the balls' coordinates, the point of each box nearest to the centre."""
        nearest = norms.clip(self.centres, lower[:, self.index], upper[:, self.index])
        return (nearest - self.centres) * self.weights

    def reaches(self, gaps: Array) -> Array:
        return norms.length(gaps, self.norm) <= self.radii * (1 + BALL_SLACK)

    def keeping(self, kept: Array, gaps: Array) -> "Balls":
        """The balls over the columns in the mask `kept`. What the others use shrinks each radius."""
        radii = norms.remainder(self.radii, norms.length(gaps[:, ~kept], self.norm), self.norm)
        return Balls(self.columns[kept], self.weights[kept], self.norm, self.centres[:, kept], radii)


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """Entry `i` is the box `lower[i] <= x <= upper[i]` within entry `i` of each of `balls`."""

    lower: Array
    upper: Array
    integer: Array
    balls: tuple[Balls, ...] = ()

    @classmethod
    def box(cls, lower: Array, upper: Array) -> "Neighbourhoods":
        """Boxes of real numbers."""
        lower, upper = np.atleast_2d(lower, upper)
        return cls(lower, upper, np.zeros(lower.shape[1], dtype=bool))

    def __len__(self) -> int:
        return len(self.lower)

    def astype(self, kind: type) -> "Neighbourhoods":
        balls = tuple(
            Balls(b.columns, b.weights.astype(kind), b.norm, b.centres.astype(kind), b.radii.astype(kind))
            for b in self.balls
        )
        return Neighbourhoods(self.lower.astype(kind), self.upper.astype(kind), self.integer, balls)

    def take(self, chosen: Any) -> "Neighbourhoods":
        balls = tuple(ball.take(chosen) for ball in self.balls)
        return Neighbourhoods(self.lower[chosen], self.upper[chosen], self.integer, balls)

    def centred(self) -> "Neighbourhoods":
        """The same sets, each moved so that the middle of its box is the origin."""
        balls = tuple(replace(ball, centres=ball.centres - self.middle[:, ball.index]) for ball in self.balls)
        return Neighbourhoods(self.lower - self.middle, self.upper - self.middle, self.integer, balls)

    def around(self, point: Array, columns: Array, reach: Array | float) -> "Neighbourhoods":
        """One neighbourhood, cut to within `reach` of a point in some columns."""
        lower = self.lower.copy()
        upper = self.upper.copy()
        box = self.lower[0, columns], self.upper[0, columns]
        lower[0, columns], upper[0, columns] = np.clip([point[columns] - reach, point[columns] + reach], *box)
        return replace(self, lower=lower, upper=upper)

    def select(self, columns: Array) -> "Neighbourhoods":
        """The shadow on `columns`. Several lists of columns give that many boxes for each neighbourhood."""
        if columns.ndim == 2 and len(columns) > 1:
            shape = (-1, columns.shape[1])
            lower, upper = self.lower[:, columns].reshape(shape), self.upper[:, columns].reshape(shape)
            return Neighbourhoods(lower, upper, np.asarray(self.integer[columns].all(axis=0)))
        columns = columns.ravel()
        position = np.full(len(self.integer), -1)
        position[columns] = np.arange(len(columns))
        balls = []
        for ball in self.balls:
            kept = position[ball.columns] >= 0
            if kept.any():
                ball = ball if kept.all() else ball.keeping(kept, ball.gaps(self.lower, self.upper))
                balls.append(replace(ball, columns=position[ball.columns]))
        return Neighbourhoods(self.lower[:, columns], self.upper[:, columns], self.integer[columns], tuple(balls))

    def tightened(self) -> tuple["Neighbourhoods", Array]:
        """The same sets with the boxes shrunk around them, and a mask of those not proved empty."""
        lower, upper = self.lower.copy(), self.upper.copy()
        alive = np.ones(len(self), dtype=bool)
        for ball in self.balls:
            gaps = ball.gaps(lower, upper)
            alive &= ball.reaches(gaps)
            # A column may use its own gap and all of the radius that the gaps leave.
            spare = norms.remainder(ball.radii, norms.length(gaps, ball.norm), ball.norm)[:, None]
            if ball.norm == 2:
                reach = np.sqrt(spare**2 + gaps**2)
            else:
                reach = spare + np.abs(gaps) if ball.norm == 1 else np.maximum(spare, np.abs(gaps))
            low, high = lower[:, ball.index], upper[:, ball.index]
            lower[:, ball.index] = norms.clip(ball.centres - reach / ball.weights, low, high)
            upper[:, ball.index] = norms.clip(ball.centres + reach / ball.weights, low, high)
        if self.integer.any():
            whole = slice(None), self.integer
            lower[whole], upper[whole] = round_inwards(lower[whole], upper[whole])
        alive &= (lower <= upper).all(axis=1)
        return Neighbourhoods(lower, upper, self.integer, self.balls), alive

    def exceeding(self, slopes: Array, intercepts: Array, least: float) -> "Neighbourhoods":
        """The boxes shrunk around their points with `slopes . x + intercepts >= least`. None becomes empty."""
        terms = slopes * np.where(slopes > 0, self.upper, np.where(slopes < 0, self.lower, 0))
        rounding = ROUNDING * slopes.shape[1] * (np.abs(terms).sum(axis=1) + np.abs(intercepts))
        room = (np.maximum(terms.sum(axis=1) + intercepts - least, 0) + rounding)[:, None] / (np.abs(slopes) + TINY)
        room = np.where(self.integer, round_down(room), room)
        lower = np.where(slopes > 0, np.fmax(self.lower, self.upper - room), self.lower)
        upper = np.where(slopes < 0, np.fmin(self.upper, self.lower + room), self.upper)
        return replace(self, lower=lower, upper=upper)

    @cached_property
    def middle(self) -> Array:
        return (self.lower + self.upper) / 2

    @cached_property
    def half(self) -> Array:
        return (self.upper - self.lower) / 2

    @cached_property
    def _ends(self) -> tuple[Array, Array, Array]:
        """A finite point of each box, and the box in the first ball's coordinates."""
        inner = norms.clip(np.zeros_like(self.lower), self.lower, self.upper)
        if not self.balls:
            return inner, self.lower, self.upper
        return inner, self.balls[0].offsets(self.lower), self.balls[0].offsets(self.upper)

    def maximise(self, slopes: Array) -> tuple[Array, Array]:
        """A bound on `slopes[i] . x` over box `i` and its first ball, and the point that attains it."""
        inner, low, high = self._ends
        points = np.where(slopes > 0, self.upper, np.where(slopes < 0, self.lower, inner))
        bound = np.zeros(len(slopes))
        if self.balls:
            ball = self.balls[0]
            bound, offsets = norms.maximise(slopes[:, ball.index] / ball.weights, low, high, ball.radii, ball.norm)
            points[:, ball.index] = ball.centres
        bound = bound + np.einsum("ij,ij->i", slopes, points)
        if self.balls:
            points[:, ball.index] += offsets / ball.weights
        return bound, np.where(np.isfinite(points), points, inner)

    def support(self, slopes: Array, owners: Array) -> Array:
        """A bound on `slopes[k] . x` over the finite neighbourhood `owners[k]`."""
        # NumPy is several times faster along the long axis.
        order: Any = "F" if slopes.shape[1] < _MANY_COLUMNS else "C"
        slopes = np.asarray(slopes, order=order)

        def owned(table: Array) -> Array:
            return table.T.take(owners, axis=1).T if order == "F" else table[owners]

        bound = np.full(len(slopes), np.inf)
        for ball, anchors, half, low, high in self._supports:
            own = np.einsum("ij,ij->i", slopes, owned(anchors))
            if half is not None:
                own += np.einsum("ij,ij->i", np.abs(slopes), owned(half))
            if ball is not None:
                part = (slopes.T[ball.index].T if order == "F" else slopes[:, ball.index]) / ball.weights
                own += norms.support(part, owned(low), owned(high), ball.radii[owners], ball.norm)
            bound = np.minimum(bound, own)
        return bound

    @cached_property
    def _supports(self) -> list[tuple[Any, ...]]:
        """For each ball: a point that has its centres, the half widths of the other columns, and the box from there."""
        found = []
        for ball in self.balls:
            anchors, half = self.middle.copy(), self.half.copy()
            anchors[:, ball.index], half[:, ball.index] = ball.centres, 0
            found.append(
                (ball, anchors, half if half.any() else None, ball.offsets(self.lower), ball.offsets(self.upper))
            )
        return found or [(None, self.middle, self.half, None, None)]

    def project(self, points: Array) -> Array:
        """Points moved into the box and into each ball in turn."""
        result = norms.clip(points, self.lower, self.upper)
        for k, ball in enumerate(self.balls):
            low, high = self._ends[1:] if k == 0 else (ball.offsets(self.lower), ball.offsets(self.upper))
            offsets = norms.project(ball.offsets(points), low, high, ball.radii, ball.norm)
            result[:, ball.index] = ball.centres + offsets / ball.weights
        return norms.clip(result, self.lower, self.upper)
