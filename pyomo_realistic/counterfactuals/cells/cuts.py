"""Where to part each box. All of it tunes speed."""

import numpy as np

from ...numerics import TINY, Array
from .leaves import Leaves
from .nodes import CellNodes, Cuts

#: A move that costs nothing counts as this share of the spare cost.
_LEAST_SHARE = 0.02


def cuts_among(nodes: CellNodes, leaves: Leaves, owners: Array, pairs: Array, gains: Array, cutoff: float) -> Cuts:
    """For each of the `owners`, a cut in the direction in which its pairs' leaves spend most for their `gains`.

    The near side then loses those leaves, and the far side the cost.
    """
    axes, width, places = leaves.axes, 2 * leaves.axes.count, nodes.places.take(owners, axis=0)
    nearest = leaves.places(nodes.leaves.take(pairs), places)
    moves = np.flatnonzero(nearest != places)
    k, axis = np.divmod(moves, axes.count)
    there, here, owner = nearest.take(moves), places.take(moves), owners.take(k)
    slots = owner * width + axis + axes.count * (there < here)
    needs = np.where(there < here, -there, there)
    shares = (axes.costs(axis, there) - axes.costs(axis, here)) / (cutoff - nodes.costs).take(owner)
    weights = gains.take(k) * (np.minimum(shares, 1) + _LEAST_SHARE)
    scores = np.bincount(slots, weights, len(nodes) * width).reshape(len(nodes), width)
    directions, totals = scores.argmax(axis=1), scores.max(axis=1)

    # The cut is at a leaf's near end, at or below their mean.
    at = np.flatnonzero(slots == owner * width + directions.take(owner))
    owner, needs, firsts = owner.take(at), needs.take(at), np.full(len(nodes), np.inf)
    below = needs <= (np.bincount(owner, weights.take(at) * needs, len(nodes)) / (totals + TINY)).take(owner)
    np.minimum.at(firsts, owner, needs)
    np.maximum.at(firsts, owner[below], needs[below])
    chosen = np.flatnonzero(totals > 0)
    return Cuts(chosen, directions[chosen], firsts[chosen])


def in_order(parts: list[Cuts]) -> Cuts:
    nodes, directions, firsts = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(nodes)
    return Cuts(nodes[order], directions[order], firsts[order])
