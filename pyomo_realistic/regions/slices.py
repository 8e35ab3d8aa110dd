"""The pieces that are left to each of many cases, once most of their columns are fixed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import cKDTree, distance

from ..clock import on_time
from ..geometry import norms
from ..geometry.neighbourhoods import Balls
from ..geometry.unions import Union
from ..numerics import BALL_SLACK, Array
from .blocks import blocks
from .cases import Cases

#: So many cases that lie near each other are cut at once, by the balls that come near any of them.
_BLOCK = 64
_MOST_ENTRIES = 6e7
_METRICS = {1: "cityblock", 2: "euclidean", np.inf: "chebyshev"}


@dataclass(frozen=True, eq=False)
class Slices:
    """Case `k` has the pieces of `union` from `starts[k]` to `starts[k + 1]`, in the cases' own columns."""

    union: Union
    starts: Array

    @property
    def owners(self) -> Array:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    @property
    def is_line(self) -> bool:
        return len(self.union.balls.columns) == 1 and not len(self.union.held)

    def take(self, which: Array) -> "Slices":
        return Slices(
            self.union.take(members(self.starts, which)[1]), np.cumsum([0, *np.diff(self.starts)[which].tolist()])
        )

    def boxes(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """Each case's box, shrunk around its pieces. Without any it is NaN."""
        union, reach = self.union, self.union.balls.radii[:, None] / self.union.balls.weights
        lower, upper, filled = lower.copy(), upper.copy(), np.flatnonzero(np.diff(self.starts))
        for columns, low, high in (
            (union.balls.columns, union.balls.centres - reach, union.balls.centres + reach),
            (union.held, union.held_values, union.held_values),
        ):
            at = np.ix_(filled, columns)
            ends = np.minimum.reduceat(low, self.starts[filled]), np.maximum.reduceat(high, self.starts[filled])
            lower[at], upper[at] = np.clip(ends, lower[at], upper[at])
        lower[np.diff(self.starts) == 0] = upper[np.diff(self.starts) == 0] = np.nan
        return lower, upper


def members(starts: Array, which: Array) -> tuple[Array, Array]:
    """For groups that run from one of `starts` to the next: each position in `which` with each member of that group."""
    return spanned(starts[which], np.diff(starts)[which])


def spanned(firsts: Array, counts: Array) -> tuple[Array, Array]:
    """Each position in `firsts`, with each of so many numbers from that first one on."""
    positions = np.repeat(np.arange(len(firsts)), counts)
    return positions, np.arange(len(positions)) + (firsts - np.cumsum(counts) + counts).take(positions)


def sliced(cases: Cases, lower: Array, upper: Array) -> Slices | None:
    """The pieces that meet each case's box, over the columns that move in any. None if they are too many.

    On a line they are merged.
    """
    pieces, each = cases.base.pieces, np.arange(len(cases))
    union = Union.of(pieces, np.arange(len(pieces.weights)))
    moves = np.append((lower < upper).any(axis=0), np.zeros(len(pieces.weights) - lower.shape[1], dtype=bool))
    wanted, features = cases.may_hold(each, lower, upper), cases.features
    wanted &= (np.add.reduceat(upper, features.starts[:-1], axis=1) > 0)[:, features.one_hot[features.starts[:-1]]].all(
        axis=1
    )
    lower, upper = np.clip([cases.lower, cases.upper], lower, upper)
    low, high = cases.in_base(each, lower), cases.in_base(each, upper)
    round_, held = moves[union.balls.columns], moves[union.held]
    is_line = round_.sum() == 1 and not held.any()
    if is_line:
        union = union.take(np.argsort(union.balls.centres[:, round_][:, 0]))
    balls = Balls(
        union.balls.columns[round_],
        union.balls.weights[round_],
        pieces.norm,
        union.balls.centres[:, round_],
        union.balls.radii,
    )
    moving = Union(balls, union.held[held], union.held_values[:, held], union.tolerances[held])
    owners, parts, count = [each[:0]], [], 0
    for block, chosen, radii in _cut(union, moves, low, high, np.flatnonzero(wanted)):
        owner, part = (_merged if is_line else _listed)(moving.take(chosen), radii)
        owners.append(block[owner])
        parts.append(part)
        if not is_line:  # There may be too many to hold them all.
            owners[-1], parts[-1] = _within(cases, owners[-1], part, lower, upper)
        if (count := count + len(parts[-1])) * (1 + moves.sum()) > _MOST_ENTRIES:
            return None
    owner, joined = np.concatenate(owners), Union.joined(parts or [moving.take(each[:0])])
    if is_line:
        owner, joined = _within(cases, owner, joined, lower, upper)
    counts = np.bincount(owner, minlength=len(cases))
    return Slices(joined.take(np.argsort(owner, kind="stable")), np.append(0, np.cumsum(counts)))


def _within(cases: Cases, owner: Array, union: Union, lower: Array, upper: Array) -> tuple[Array, Union]:
    """The pieces that meet their owners' boxes, moved from the base's columns to the owners' own."""
    centres = union.balls.centres - cases.origins[np.ix_(owner, union.balls.columns)]
    union = replace(union, balls=replace(union.balls, centres=centres))
    meets = union.meets(lower[owner], upper[owner])
    return owner[meets], union.take(meets)


def _cut(union: Union, moves: Array, low: Array, high: Array, wanted: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Some cases, some pieces, and the radius that the fixed columns leave to each pair, or NaN."""
    balls, round_, held = union.balls, ~moves[union.balls.columns], ~moves[union.held]

    def scaled(in_balls: Array, in_held: Array) -> tuple[Array, Array]:
        """A column of zeros keeps each table from being empty."""
        offsets = ((in_balls - balls.centres[0]) * balls.weights)[:, round_], (in_held / union.tolerances)[:, held]
        return np.pad(offsets[0], ((0, 0), (0, 1))), np.pad(offsets[1], ((0, 0), (0, 1)))

    places, keys = scaled(low[:, balls.columns], low[:, union.held])
    centres, values = scaled(balls.centres, union.held_values)
    order = wanted[cKDTree(np.hstack([keys, places])[wanted], leafsize=_BLOCK // 4).indices]
    widest = np.ptp(places, axis=0).argmax()
    along, reach = centres[:, widest].copy(), balls.radii * (1 + BALL_SLACK)
    for block in on_time(order[part] for part in blocks(len(order), _BLOCK)):
        own = places[block]
        chosen = np.flatnonzero((along + reach >= own[:, widest].min()) & (along - reach <= own[:, widest].max()))
        chosen = chosen[union.take(chosen).meets(low[block].min(axis=0)[None], high[block].max(axis=0)[None])]
        used = distance.cdist(own, centres[chosen], _METRICS[balls.norm])
        missed = used > reach[chosen]
        if held.any():
            missed |= distance.cdist(keys[block], values[chosen], "chebyshev") > 1
        yield block, chosen, np.where(missed, np.nan, norms.remainder(balls.radii[chosen], used, balls.norm))


def _listed(union: Union, radii: Array) -> tuple[Array, Union]:
    owner, piece = np.nonzero(~np.isnan(radii))
    union = union.take(piece)
    return owner, replace(union, balls=replace(union.balls, radii=radii[owner, piece]))


def _merged(union: Union, radii: Array) -> tuple[Array, Union]:
    """The pieces are in the order of their centres, so a gap lies where all before it end and all after it start."""
    centres, reach = union.balls.centres[:, 0], radii / union.balls.weights
    ends = np.fmax.accumulate(centres + reach, axis=1)
    starts = np.fmin.accumulate((centres - reach)[:, ::-1], axis=1)[:, ::-1]
    # Before the first piece and after the last, one side is NaN.
    gap = np.ones((len(radii), len(centres) + 1), dtype=bool)
    gap[:, 1:-1] = ~(starts[:, 1:] <= ends[:, :-1])
    present = ~np.isnan(radii)
    first, last = np.flatnonzero(present & gap[:, :-1]), np.flatnonzero(present & gap[:, 1:])
    owners, firsts = np.divmod(first, max(len(centres), 1))
    return owners, union.of_intervals(starts[owners, firsts], ends.take(last))
