"""Functions of one input, in pieces: logarithms, power and quantile transforms, splines, calibration curves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import UnsupportedError
from ..geometry.neighbourhoods import Neighbourhoods
from ..numerics import SLACK, TINY, Array
from .band import Band
from .function import Cell, Form, Function, Pullback, Trace
from .intervals import Interval, Term

#: A curved piece is bounded in this many parts. The bound's excess falls with their square.
_PARTS = 4
#: The step of a difference quotient, as a share of the input.
_STEP = 1e-6
#: A guess at a solve's seconds for each piece.
_PIECE_EFFORT = 5e-4


class Univariate(Function):
    """`values` maps a vector of inputs to one output, or to a row of outputs, for each.

    Piece `p` holds `knots[p - 1] < x <= knots[p]`, and the function may jump between pieces. `terms[p]` are its
    outputs there, as formulas for a solver; `linear` pieces need none. Between the knots and the `turns`, each output
    is monotone, and convex or concave. `direction` is 1 if the whole never falls, and -1 if it never rises. Outside
    its `domain` it is NaN.
    """

    n_inputs = 1
    cost = 1000

    def __init__(
        self,
        name: str,
        values: Callable[[Array], Array],
        *,
        knots: Any = (),
        turns: Any = (),
        terms: Sequence[Sequence[Term]] | None = None,
        linear: bool = False,
        direction: int = 0,
        domain: tuple[float, float] = (-np.inf, np.inf),
    ) -> None:
        self.name = name
        self.values = values
        self.terms = terms
        self.direction = direction
        self.domain = domain
        self.knots, self.degree = np.unique(np.asarray(knots, dtype=float)), 1 if linear else None
        self.linear, self._cuts = linear, np.union1d(self.knots, turns)
        self.n_outputs = self(np.ones(1)).size

    def __call__(self, x: Array) -> Array:
        """The values at the nearest points of the domain."""
        with np.errstate(all="ignore"):
            return self.values(np.clip(np.asarray(x, dtype=float), *self.domain))

    def _at(self, x: Array) -> Array:
        return self(x.ravel()).reshape(*x.shape, self.n_outputs)

    def predict(self, points: Array) -> Array:
        values = self._at(points[:, 0])
        return np.where((points >= self.domain[0]) & (points <= self.domain[1]) & np.isfinite(values), values, np.nan)

    def linearise(self, points: Array) -> tuple[Array, Pullback]:
        slopes = self._slopes(points[:, 0].astype(float))
        return self.predict(points), lambda weights: (weights * slopes).sum(axis=1, keepdims=True)

    def _slopes(self, x: Array) -> Array:
        """Difference quotients that stay within each point's piece, and shrink towards the ends of the domain."""
        room = np.minimum(1 + np.abs(x), np.minimum(x - self.domain[0], self.domain[1] - x))
        step = _STEP * np.where(room > 0, room, _STEP) * (1 / _STEP if self.linear else 1)
        start, stop = self._ends(self.knots, np.searchsorted(self.knots, x), x - step, x + step)
        with np.errstate(all="ignore"):
            return np.nan_to_num((self._at(stop) - self._at(start)) / (stop - start)[:, None], posinf=0, neginf=0)

    def _ends(self, cuts: Array, pieces: Array, lower: Any, upper: Any) -> tuple[Array, Array]:
        starts = np.append(self.domain[0], np.nextafter(cuts, np.inf))[pieces]
        return np.maximum(starts, lower), np.minimum(np.append(cuts, self.domain[1])[pieces], upper)

    def _pieces(self, cuts: Array, lower: Array, upper: Array) -> tuple[Array, Array, Array, Array]:
        """For each piece that each interval meets: the interval, the piece, and the two ends of what they share."""
        lower, upper = np.clip(lower, *self.domain), np.clip(upper, *self.domain)
        first = np.searchsorted(cuts, lower)
        counts = np.maximum(np.searchsorted(cuts, upper) - first, 0) + 1
        owner = np.repeat(np.arange(len(lower)), counts)
        pieces = np.arange(len(owner)) + (first + counts - np.cumsum(counts))[owner]
        return owner, pieces, *self._ends(cuts, pieces, lower[owner], upper[owner])

    def relax(self, where: Neighbourhoods) -> Band:
        """A convex or concave part strays from its chord by at most twice what it does at its middle."""
        owner, _, start, stop = self._pieces(self._cuts, where.lower[:, 0], where.upper[:, 0])
        firsts = np.searchsorted(owner, np.arange(len(where)))
        lasts = np.append(firsts[1:], len(owner)) - 1
        x = np.stack([start, stop])
        if not self.linear:
            parts = _PARTS if len(owner) < _PARTS * len(where) else 1
            inner = start + np.linspace(0, 1, 2 * parts + 1)[1:-1, None] * (stop - start)
            x = np.vstack([start, inner, stop])
        y = self._at(x)
        slopes = (y[-1, lasts] - y[0, firsts]) / (stop[lasts] - start[firsts] + TINY)[:, None]
        below = above = y - slopes[owner] * (x - where.middle[owner, 0])[:, :, None]
        if not self.linear:
            left, middle, right = above[:-1:2], above[1::2], above[2::2]
            bulge = 2 * middle - left - right
            below = np.minimum(left, right) + np.minimum(bulge, 0)
            above = np.maximum(left, right) + np.maximum(bulge, 0)

        def span(low: Array, high: Array) -> Interval:
            return Interval(np.minimum.reduceat(low.min(axis=0), firsts), np.maximum.reduceat(high.max(axis=0), firsts))

        band = Band(where, span(y[[0, -1]], y[[0, -1]]), slopes[:, :, None], span(below, above), where.half)
        empty = (where.upper[:, 0] < self.domain[0]) | (where.lower[:, 0] > self.domain[1])
        band.lower[empty], band.upper[empty] = np.inf, -np.inf
        return band

    def trace(self, lower: Array, upper: Array, column: int) -> Trace | None:
        if not self.linear:
            return None
        lines, _, start, stop = self._pieces(self.knots, lower[:, 0], upper[:, 0])
        first = self._at(start)
        return Trace(lines, start, first, (self._at(stop) - first) / (stop - start + TINY)[:, None])

    def restrict(self, where: Neighbourhoods) -> Form:
        if not self.linear and self.terms is None:
            raise UnsupportedError(
                f"{self.name} has no formula that a plain solver takes. Solve with SolverFactory('realistic')."
            )
        _, pieces, start, stop = self._pieces(self.knots, where.lower[:, 0], where.upper[:, 0])
        terms = None if self.terms is None else [self.terms[p] for p in pieces]
        return Segments(start, stop, self._at(start), self._at(stop), terms)

    def cell(self, point: Array, where: Neighbourhoods) -> Form:
        """The tangent, or the point's own linear piece."""
        point = np.clip(point, *self.domain)
        low, high = np.clip(where.lower[0], *self.domain), np.clip(where.upper[0], *self.domain)
        slope = self._slopes(point)
        if self.linear:
            start, stop = self._ends(self.knots, np.searchsorted(self.knots, point), low, high)
            margin = np.minimum(SLACK * (high - low), (stop - start) / 3)  # Rounding must not cross a jump.
            low, high = start + margin * (start > low), stop - margin * (stop < high)
        return Cell(low, high, slope, self._at(point)[0] - point @ slope)

    def pattern(self, points: Array) -> Array:
        return np.searchsorted(self.knots, points) if self.linear else points


@dataclass(eq=False)
class Segments(Form):
    """Piece `p` runs from `first[p]` at `start[p]` to `last[p]` at `stop[p]`: along `terms[p]`, or else straight."""

    start: Array
    stop: Array
    first: Array
    last: Array
    terms: Sequence[Sequence[Term]] | None

    def with_margin(self, margin: float) -> "Segments":
        """Short of each jump by a share of the range, so that a solver's tolerance cannot cross it."""
        widths = self.stop - self.start
        spans = np.ptp([self.first, self.last], axis=(0, 1))
        jumps = (np.abs(self.first[1:] - self.last[:-1]) > SLACK * spans).any(axis=1)
        if self.terms is not None or not jumps.any():
            return self
        shares = np.minimum(margin * (self.stop[-1] - self.start[0]) / (widths + TINY), 1 / 3)
        lead = shares * np.append(False, jumps)
        trail = shares * np.append(jumps, False)
        rises = self.last - self.first
        ends = self.first + lead[:, None] * rises, self.last - trail[:, None] * rises
        return Segments(self.start + lead * widths, self.stop - trail * widths, *ends, None)

    def __post_init__(self) -> None:
        self.effort, self.size = _PIECE_EFFORT * len(self.start), self.first.size
