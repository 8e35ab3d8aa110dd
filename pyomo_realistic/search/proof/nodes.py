"""The nodes of the proof: a box, with the pieces of each region that may still hold a better point in it."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from ...clock import on_time
from ...numerics import TINY, Array
from ...problem.presolve import Presolved
from ..state import Search
from .bounding import Bounded, bound
from .sifting import sift

#: In place of a variable to split: take the pieces one by one, or nothing helps.
BY_PIECE, UNSPLITTABLE = -1, -2
#: Up to this many free inputs, halving boxes closes gaps faster than a solver.
FEW_DIMENSIONS = 10
#: A node's pieces are taken one by one up to this many: in more than `_LOW` columns, and else only under constraints.
_MANY_PIECES, _FEW_PIECES, _LOW = 4096, 3, 3
#: A range is not split below this share of its unit, or of its own size where that is smaller.
_FINEST = 1e-9


class Node(NamedTuple):
    """A node is `solved` once a solver has found its optimum and verification has rejected that."""

    bound: float
    lower: Array
    upper: Array
    multipliers: Array
    pieces: tuple[Array, ...]
    variable: int = UNSPLITTABLE
    position: float = 0.0
    solved: bool = False


def root_node(search: Search) -> Node:
    presolved = search.presolved
    pieces = tuple(np.arange(len(union), dtype=np.int32) for union in presolved.unions)
    return Node(
        search.bound, presolved.root.lower[0], presolved.root.upper[0], np.zeros(len(presolved.graph.limits)), pieces
    )


def split(node: Node) -> tuple[Node, Node]:
    below, above = node.upper.copy(), node.lower.copy()
    below[node.variable], above[node.variable] = (
        node.position,
        max(np.nextafter(node.position, np.inf), node.position + TINY),
    )
    rest = node.multipliers, node.pieces, UNSPLITTABLE, 0.0, node.solved
    return Node(node.bound, node.lower, below, *rest), Node(node.bound, above, node.upper, *rest)


def has_own_ball(node: Node) -> bool:
    return len(node.pieces) == 1 and len(node.pieces[0]) == 1


def assess(presolved: Presolved, nodes: Sequence[Node], cutoff: float, rounds: int) -> tuple[list[Node], Array]:
    """Bound nodes that all have, or all lack, a ball of their own. Returns those left, and a point of each."""
    lower, upper = np.array([node.lower for node in nodes]), np.array([node.upper for node in nodes])
    where, own_balls = presolved.within(cutoff, lower, upper), has_own_ball(nodes[0])
    if own_balls:
        union = presolved.unions[0].take(np.array([node.pieces[0][0] for node in nodes]))
        meets = np.flatnonzero(union.meets(lower, upper))
        nodes, where = [nodes[i] for i in meets.tolist()], union.take(meets).cut(where.take(meets))
    multipliers = np.array([node.multipliers for node in nodes]).reshape(len(nodes), len(presolved.graph.limits))
    bounded = bound(presolved, where, multipliers, cutoff, rounds) if nodes else None
    if bounded is None:
        return [], lower[:0]
    nodes = [nodes[i] for i in bounded.kept]
    bounds = np.minimum(bounded.bounds.values, [node.bound for node in nodes])
    pieces = [[node.pieces[r] for node in nodes] for r in range(len(presolved.unions))]
    for r, union in on_time(enumerate(() if own_balls else presolved.unions)):
        pieces[r] = sift(union, pieces[r], bounded, bounds, cutoff)
    solved, lower, upper = np.array([node.solved for node in nodes]), bounded.where.lower, bounded.where.upper
    for membership in on_time(presolved.problem.memberships if solved.any() else ()):
        columns = np.ix_(solved, membership.columns)
        bounds[np.flatnonzero(solved)[membership.region.excludes(lower[columns], upper[columns])]] = -np.inf
    sizes = np.array([len(each) for each in pieces[0]]) if len(pieces) == 1 else None
    variables, positions = _choose_splits(presolved, bounded, solved, sizes)
    lists = list(zip(*pieces, strict=True)) or [()] * len(nodes)
    fields = bounds.tolist(), lower, upper, bounded.bounds.multipliers, lists, variables.tolist(), positions.tolist()
    alive = bounds > cutoff
    left = [Node(*each) for each in compress(zip(*fields, solved.tolist(), strict=True), alive)]
    return left, bounded.bounds.points[alive]


def _choose_splits(presolved: Presolved, bounded: Bounded, solved: Array, sizes: Array | None) -> tuple[Array, Array]:
    lower, upper, each = bounded.where.lower, bounded.where.upper, np.arange(len(solved))
    share = (upper - lower) / presolved.scales.units
    finest = _FINEST * np.clip(np.maximum(-lower, upper) / presolved.scales.units, _FINEST, 1) * ~presolved.integer
    share = np.where(presolved.splittable & (share > finest), share, 0)
    scores = bounded.split_scores * (share > 0)
    # Where no function is loose, only a smaller box can help: for the true LOF, or without a solver.
    tight = ~(scores.max(axis=1) > 0) | solved
    variables = np.where(tight, share.argmax(axis=1), scores.argmax(axis=1))
    low, high = lower[each, variables], upper[each, variables]
    positions = bounded.positions[each, variables]
    positions = np.where(tight | ~((low <= positions) & (positions < high)), (low + high) / 2, positions)
    positions = np.where(
        presolved.integer[variables], np.floor(positions) + 0.5, np.where(positions < high, positions, low)
    )
    variables[(share.max(axis=1) == 0) | (tight & ~solved & presolved.encodable)] = UNSPLITTABLE
    if sizes is not None:
        # A ball is far smaller than its box in many dimensions, so bounds on it are far tighter.
        columns = len(presolved.unions[0].balls.columns)
        most = (
            np.inf
            if columns > FEW_DIMENSIONS
            else _MANY_PIECES
            if columns > _LOW
            else _FEW_PIECES * (len(presolved.graph.limits) > 0)
        )
        variables[(sizes > 1) & ((sizes <= most) | (variables == UNSPLITTABLE))] = BY_PIECE
    return variables, positions
