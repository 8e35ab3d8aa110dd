"""Which of a node's pieces may still hold a better point."""

from dataclasses import replace

import numpy as np

from ...clock import on_time
from ...geometry import norms
from ...geometry.neighbourhoods import Neighbourhoods
from ...geometry.unions import Union
from ...numerics import Array
from .bounding import Bounded

#: Entries for the pairs of a node and a piece that are sifted at once.
_PAIR_ENTRIES = 400_000
#: With more columns than this, and as many batches of pairs for one node, sifting is not worth its time.
_WIDE = 10


def sift(union: Union, pieces: list[Array], bounded: Bounded, bounds: Array, cutoff: float) -> list[Array]:
    """The pieces in which each node's linear bound beats the cut-off.

    Updates, in place, the bounds, the boxes (to hold just those pieces) and the points (to lie in the best).
    """
    columns = union.columns
    # One box says little about very many wide balls. They are bounded one by one instead.
    if not len(columns) or (len(columns) > _WIDE and max(map(len, pieces)) * len(columns) > _WIDE * _PAIR_ENTRIES):
        return pieces
    local = union.renumbered()
    where, slopes = bounded.where, bounded.bounds.slopes[:, columns]
    boxes = Neighbourhoods(where.lower[:, columns], where.upper[:, columns], where.integer[columns])
    others = bounded.bounds.slopes.copy()
    others[:, columns] = 0
    rest = bounded.bounds.intercepts + replace(where, balls=()).maximise(others)[0]
    sizes = np.array([len(each) for each in pieces])
    sifted: list[Array] = []
    ends = np.flatnonzero(np.diff(np.cumsum(sizes) * len(columns) // _PAIR_ENTRIES)) + 1
    for nodes in on_time(np.split(np.arange(len(pieces)), ends)):
        owner, piece = np.repeat(nodes, sizes[nodes]), np.concatenate([pieces[i] for i in nodes])
        meets = local.take(piece).meets(boxes.lower[owner], boxes.upper[owner])
        owner, piece = owner[meets], piece[meets]
        pairs = local.take(piece).cut(boxes.take(owner)) if len(owner) else boxes.take(owner)
        values = np.fmin(rest[owner] + pairs.support(slopes[owner], np.arange(len(owner))), np.inf)
        good = np.flatnonzero(values > cutoff)
        pairs, alive = pairs.take(good).tightened()
        pairs, owner, piece, values = (pairs.take(alive), *(part[good[alive]] for part in (owner, piece, values)))
        found, starts = np.unique(owner, return_index=True)
        before, bounds[nodes] = bounds[found], -np.inf
        lists = [piece[:0]] * len(nodes)
        if len(found):
            bounds[found] = np.minimum(before, np.maximum.reduceat(values, starts))
            lower, upper = np.minimum.reduceat(pairs.lower, starts), np.maximum.reduceat(pairs.upper, starts)
            where.lower[np.ix_(found, columns)], where.upper[np.ix_(found, columns)] = lower, upper
            best = np.lexsort((-values, owner))[starts]
            bounded.bounds.points[np.ix_(found, columns)] = pairs.take(best).maximise(slopes[found])[1]
            for i, mine in zip(found - nodes[0], np.split(piece, starts[1:]), strict=True):
                lists[i] = mine
            # One ball that holds the whole box makes the others needless.
            balls, slot = local.take(piece).balls, np.searchsorted(found, owner)
            farthest = np.maximum(np.abs(balls.offsets(lower[slot])), np.abs(balls.offsets(upper[slot])))
            pinned = (lower == upper)[:, local.held].all(axis=1)
            holds = (norms.length(farthest, balls.norm) <= balls.radii) & pinned[slot]
            covered, first = np.unique(owner[holds], return_index=True)
            for i, only in zip(covered - nodes[0], piece[holds][first], strict=True):
                lists[i] = np.array([only])
        sifted += lists
    return sifted
