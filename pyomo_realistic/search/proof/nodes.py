"""The nodes of the proof: a box, with the pieces of each region that may still hold a better point in it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from ...numerics import Array
from ...problem.presolve import Space
from .bounding import Bounded, bound
from .sifting import sift

#: In place of a variable to split: take the pieces one by one, or nothing helps.
BY_PIECE, UNSPLITTABLE = -1, -2
#: Up to this many free inputs, halving boxes closes gaps faster than a solver.
FEW_DIMENSIONS = 10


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


def root_node(space: Space, bound: float) -> Node:
    pieces = tuple(np.arange(len(union), dtype=np.int32) for union in space.unions)
    return Node(bound, space.root.lower[0], space.root.upper[0], np.zeros(len(space.graph.limits)), pieces)


def split(node: Node) -> tuple[Node, Node]:
    below, above = node.upper.copy(), node.lower.copy()
    below[node.variable], above[node.variable] = (
        node.position,
        np.nextafter(node.position, np.inf) if node.position else 1e-200,
    )
    rest = node.multipliers, node.pieces, UNSPLITTABLE, 0.0, node.solved
    return Node(node.bound, node.lower, below, *rest), Node(node.bound, above, node.upper, *rest)


def has_own_ball(node: Node) -> bool:
    return len(node.pieces) == 1 and len(node.pieces[0]) == 1


def assess(space: Space, nodes: Sequence[Node], cutoff: float, rounds: int) -> tuple[list[Node], Array]:
    """Bound nodes that all have, or all lack, a ball of their own. Returns those left, and a point of each."""
    with np.errstate(all="ignore"):
        lower, upper = np.array([node.lower for node in nodes]), np.array([node.upper for node in nodes])
        where = replace(space.within(cutoff).take(np.zeros(len(nodes), dtype=int)), lower=lower, upper=upper)
        if has_own_ball(nodes[0]):
            union = space.unions[0].take(np.array([node.pieces[0][0] for node in nodes]))
            meets = np.flatnonzero(union.meets(lower, upper))
            nodes, where = [nodes[i] for i in meets.tolist()], union.take(meets).cut(where.take(meets))
        multipliers = np.array([node.multipliers for node in nodes]).reshape(len(nodes), len(space.graph.limits))
        bounded = bound(space.graph, space.propagator, where, multipliers, cutoff, rounds) if nodes else None
        if bounded is None:
            return [], lower[:0]
        nodes = [nodes[i] for i in bounded.kept]
        bounds = np.minimum(bounded.bounds, [node.bound for node in nodes])
        pieces = [[node.pieces[r] for node in nodes] for r in range(len(space.unions))]
        for r, union in enumerate(space.unions if not has_own_ball(nodes[0]) else ()):
            pieces[r] = sift(union, pieces[r], bounded, bounds, cutoff)
        solved = np.array([node.solved for node in nodes])
        lower, upper = bounded.where.lower, bounded.where.upper
        for membership in space.problem.memberships if solved.any() else ():
            columns = np.ix_(solved, membership.columns)
            bounds[np.flatnonzero(solved)[membership.region.excludes(lower[columns], upper[columns])]] = -np.inf
        variables, positions = _choose_splits(
            space, bounded, solved, np.array([len(each) for each in pieces[0]]) if len(pieces) == 1 else None
        )
        alive = bounds > cutoff
        lists = list(zip(*pieces, strict=True)) or [()] * len(nodes)
        fields = bounds.tolist(), lower, upper, bounded.multipliers, lists, variables.tolist(), positions.tolist()
        left = [Node(*row) for row in compress(zip(*fields, solved.tolist(), strict=True), alive)]
        return left, bounded.points[alive]


def _choose_splits(space: Space, bounded: Bounded, solved: Array, sizes: Array | None) -> tuple[Array, Array]:
    lower, upper, rows = bounded.where.lower, bounded.where.upper, np.arange(len(solved))
    share = (upper - lower) / (space.root.upper - space.root.lower)
    share = np.where(space.splittable & (share > 1e-9), share, 0)
    blame = bounded.blame * (share > 0)
    # Where no function is to blame, only a smaller box can help: for the true LOF, or without a solver.
    blameless = ~(blame.max(axis=1) > 0) | solved
    variables = np.where(blameless, share.argmax(axis=1), blame.argmax(axis=1))
    low, high = lower[rows, variables], upper[rows, variables]
    positions = bounded.positions[rows, variables]
    positions = np.where(blameless | ~((low <= positions) & (positions < high)), (low + high) / 2, positions)
    positions = np.where(space.integer[variables], np.floor(positions) + 0.5, positions)
    variables[(share.max(axis=1) == 0) | (blameless & ~solved & space.encodable)] = UNSPLITTABLE
    if sizes is not None:
        # A ball is far smaller than its box in many dimensions, so bounds on it are far tighter.
        columns = len(space.unions[0].balls.columns)
        most = np.inf if columns > FEW_DIMENSIONS else 4096 if columns > 3 else 3 * (len(space.graph.limits) > 0)
        variables[(sizes > 1) & ((sizes <= most) | (variables == UNSPLITTABLE))] = BY_PIECE
    return variables, positions
