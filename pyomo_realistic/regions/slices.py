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
    counts = np.diff(starts)[which]
    positions = np.repeat(np.arange(len(which)), counts)
    return positions, np.arange(len(positions)) + (starts[which] - np.cumsum(counts) + counts)[positions]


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
    owners, parts, count = [], [], 0
    for block, chosen, radii in _cut(union, moves, low, high, np.flatnonzero(wanted)):
        owner, part = (_merged if is_line else _listed)(moving.take(chosen), radii)
        owner = block[owner]
        part = replace(
            part, balls=replace(part.balls, centres=part.balls.centres - cases.origins[np.ix_(owner, balls.columns)])
        )
        meets = part.meets(lower[owner], upper[owner])
        owners.append(owner[meets])
        parts.append(part.take(meets))
        if (count := count + meets.sum()) * (1 + moves.sum()) > _MOST_ENTRIES:
            return None
    owner = np.concatenate([each[:0], *owners])
    joined = Union.joined(parts or [moving.take(each[:0])]).take(np.argsort(owner, kind="stable"))
    return Slices(joined, np.append(0, np.cumsum(np.bincount(owner, minlength=len(cases)))))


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
    for block in on_time(order[part] for part in blocks(len(order), _BLOCK)):
        chosen = np.flatnonzero(union.meets(low[block].min(axis=0)[None], high[block].max(axis=0)[None]))
        used = distance.cdist(places[block], centres[chosen], _METRICS[balls.norm])
        radii = balls.radii[chosen]
        reached = used <= radii * (1 + BALL_SLACK)
        if held.any():
            reached &= distance.cdist(keys[block], values[chosen], "chebyshev") <= 1
        yield block, chosen, np.where(reached, norms.remainder(radii, used, balls.norm), np.nan)


def _listed(union: Union, radii: Array) -> tuple[Array, Union]:
    owner, piece = np.nonzero(~np.isnan(radii))
    union = union.take(piece)
    return owner, replace(union, balls=replace(union.balls, radii=radii[owner, piece]))


def _merged(union: Union, radii: Array) -> tuple[Array, Union]:
    """The pieces are in the order of their centres, so a gap lies where all before it end and all after it start."""
    centres, reach = union.balls.centres[:, 0], radii / union.balls.weights
    ends = np.fmax.accumulate(centres + reach, axis=1)
    starts = np.fmin.accumulate((centres - reach)[:, ::-1], axis=1)[:, ::-1]
    present, gap = ~np.isnan(radii), np.ones((len(radii), len(centres) + 1), dtype=bool)
    gap[:, 1:-1] = ~(starts[:, 1:] <= ends[:, :-1])
    first, last = np.nonzero(present & gap[:, :-1]), np.nonzero(present & gap[:, 1:])
    return first[0], union.of_intervals(starts[first], ends[last])
