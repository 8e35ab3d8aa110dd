"""A tree ensemble along lines: each leaf that a line reaches adds its value between two thresholds."""

import numpy as np

from ...clock import on_time
from ...geometry.neighbourhoods import Neighbourhoods
from ...numerics import Array
from ..function import Curve
from .descent import Descent, reach, right_of
from .leaf_sets import LeafSets

#: Pairs of a line and a tree, and of a line and a threshold, that are traced at once: few enough to stay in cache.
_CHUNK_TREES, _CHUNK_BINS = 50_000, 500_000


def traced(nodes: Descent, sets: LeafSets | None, base: Array, lower: Array, upper: Array, column: int) -> Curve:
    thresholds = np.unique(nodes.threshold[~nodes.is_leaf & (nodes.column == column)])
    first, last, _ = nodes.bins_reaching(column, thresholds)
    width, parts = len(thresholds) + 2, []
    step = max(min(_CHUNK_TREES // len(nodes.roots), _CHUNK_BINS // (width * len(base))), 1)
    shares = [(values, owners.argmax(axis=1)[nodes.tree]) for values, owners in nodes.values]
    for start in on_time(range(0, len(lower), step)):
        low, high = lower[start : start + step], upper[start : start + step]
        owner, leaves = sets.pairs(low, high) if sets else _reached_leaves(nodes, low, high)
        opens = owner * width + np.maximum(first.take(leaves), np.searchsorted(thresholds, low[:, column]).take(owner))
        closes, size = owner * width + last.take(leaves) + 1, len(low) * width
        pieces = np.flatnonzero(np.bincount(opens, minlength=size))
        changes = np.zeros(len(base) * size)
        for values, outputs in shares:
            own, offsets = values.take(leaves), size * outputs.take(leaves) if len(base) > 1 else 0
            changes += np.bincount(offsets + opens, own, len(changes)) - np.bincount(
                offsets + closes, own, len(changes)
            )
        scores = base + changes.reshape(-1, width).cumsum(axis=1).reshape(len(base), size)[:, pieces].T
        parts.append((start + pieces // width, pieces % width, scores))
    lines, bins, scores = map(np.concatenate, zip(*parts, strict=True))
    starts = np.maximum(np.append(-np.inf, right_of(thresholds))[bins], lower[lines, column])
    return Curve(lines, starts, scores, np.zeros_like(scores))


def _reached_leaves(nodes: Descent, lower: Array, upper: Array) -> tuple[Array, Array]:
    levels = reach(nodes, Neighbourhoods.box(lower, upper))
    found = [(owner[leaf], node[leaf]) for _, owner, node, _ in levels for leaf in [nodes.is_leaf[node]]]
    return np.concatenate([owner for owner, _ in found]), np.concatenate([leaf for _, leaf in found])
