"""A tree ensemble along lines: each leaf that a line reaches adds its value between two thresholds.

Many lines reach the same leaves of a tree, so each such group of leaves is summed once.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...clock import on_time
from ...geometry.neighbourhoods import Neighbourhoods
from ...numerics import Array
from ..function import Trace
from .descent import Descent, reach, right_of
from .leaf_sets import LeafSets, lowest_bits

#: Pairs of a line and a tree, and of a line and a threshold, that are traced at once.
_CHUNK_TREES, _CHUNK_BINS = 320_000, 1_000_000
#: About how many groups a chunk has. pandas would make room for one for each word, which is far slower.
_GROUPS = 20_000


def traced(nodes: Descent, sets: LeafSets | None, base: Array, lower: Array, upper: Array, column: int) -> Trace:
    thresholds = np.unique(nodes.threshold[~nodes.is_leaf & (nodes.column == column)])
    bins, parts = np.arange(len(thresholds) + 1), []
    by_leaf = _changes(nodes, column, thresholds)
    step = max(min(_CHUNK_TREES // len(nodes.roots), _CHUNK_BINS // by_leaf.shape[1]), 1)
    for start in on_time(range(0, len(lower), step)):
        low, high = lower[start : start + step], upper[start : start + step]
        groups, members = _shared_groups(sets, low, high) if sets else _own_groups(nodes, low, high)
        by_group = sparse.csr_array((np.ones(len(members[0])), members), (groups.max() + 1, len(nodes.tree))) @ by_leaf
        changes = _summed(by_group, groups).reshape(len(low), len(base), len(bins))
        first, last = (thresholds.searchsorted(end[:, [column]]) for end in (low, high))
        begins = (changes != 0).any(axis=1) & (bins > first) & (bins <= last) | (bins == first)
        lines, own = np.divmod(np.flatnonzero(begins), len(bins))
        parts.append((start + lines, own, base + changes.cumsum(axis=2)[lines, :, own]))
    lines, own, scores = map(np.concatenate, zip(*parts, strict=True))
    starts = np.maximum(np.append(-np.inf, right_of(thresholds)).take(own), lower[:, column].take(lines))
    return Trace(lines, starts, scores, np.zeros_like(scores))


def _changes(nodes: Descent, column: int, thresholds: Array) -> Any:
    """A row for each node. For each output and bin: by how much a leaf changes the score on entering that bin."""
    first, last, _ = nodes.bins_reaching(column, thresholds)
    leaves, outputs = np.nonzero(nodes.value * (nodes.is_leaf & (first <= last))[:, None])
    values, width = nodes.value[leaves, outputs], len(thresholds) + 1
    ends = last[leaves] + 1 < width
    places = np.append(outputs * width + first[leaves], (outputs * width + last[leaves] + 1)[ends])
    entries = np.append(values, -values[ends]), (np.append(leaves, leaves[ends]), places)
    return sparse.csr_array(entries, (len(nodes.tree), nodes.value.shape[1] * width))


def _summed(rows: Any, chosen: Array) -> Array:
    """For each row of `chosen`, the sum of those sparse `rows`."""
    picked = rows[chosen.ravel()]
    starts = picked.indptr[:: chosen.shape[1]]
    return np.asarray(sparse.csr_array((picked.data, picked.indices, starts), (len(chosen), rows.shape[1])).toarray())


def _shared_groups(sets: LeafSets, lower: Array, upper: Array) -> tuple[Array, tuple[Array, Array]]:
    """For each line its groups, and pairs of a group and a leaf in it. A group is a value of one word."""
    words = sets.reached(lower, upper)
    count, distinct = words.shape[1], None
    if words.dtype == np.uint64:  # It leaves no room in a key for the word's number.
        codes, distinct = pd.factorize(words.ravel(), size_hint=_GROUPS)
        keys = codes.reshape(words.shape) * count
    else:
        keys = np.multiply(words, count, dtype=np.int64)
    keys += np.arange(count)
    groups, keys = pd.factorize(keys.ravel(), size_hint=_GROUPS)
    codes, places = np.divmod(keys, count)
    bits = codes.astype(words.dtype) if distinct is None else distinct[codes]
    owners, found = np.arange(len(keys)), []
    while len(left := np.flatnonzero(bits)):
        bits, owners = bits[left], owners[left]
        found.append((owners, sets.leaves[places[owners], lowest_bits(bits)]))
        bits &= bits - 1
    owners, leaves = map(np.concatenate, zip(*found, strict=True))
    return groups.reshape(words.shape), (owners, leaves)


def _own_groups(nodes: Descent, lower: Array, upper: Array) -> tuple[Array, tuple[Array, Array]]:
    """The same, with all the leaves of a line as one group."""
    levels = reach(nodes, Neighbourhoods.box(lower, upper))
    found = [(owner[leaf], node[leaf]) for _, owner, node, _ in levels for leaf in [nodes.is_leaf[node]]]
    owners, leaves = map(np.concatenate, zip(*found, strict=True))
    return np.arange(len(lower))[:, None], (owners, leaves)
