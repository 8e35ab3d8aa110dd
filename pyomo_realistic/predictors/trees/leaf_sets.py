"""The leaves that a box reaches, as one word of bits for each tree (after QuickScorer: Lucchese and others, 2015).

Each column's range rules some leaves out. Tables hold what it leaves, so a box costs an AND for each column.
"""

from dataclasses import dataclass

import numpy as np

from ...features import BLANK
from ...numerics import Array
from .descent import Descent

#: The most bytes in the tables, and the most columns for each level of the trees. Past these, descending is better.
_MOST_BYTES, _MOST_COLUMNS_PER_LEVEL = 200e6, 30


@dataclass(frozen=True, eq=False)
class ColumnSets:
    """A value above `b` of the `thresholds` is in bin `b`, and a blank in the last.

    `from_[b]` has the leaves that values of bin `b` or more can reach, and `up_to[b]` those of bin `b` or less.
    """

    column: int
    thresholds: Array
    from_: Array
    up_to: Array

    def bins(self, values: Array) -> Array:
        return np.where(values <= BLANK, len(self.thresholds) + 1, np.searchsorted(self.thresholds, values))


@dataclass(frozen=True, eq=False)
class LeafSets:
    """Bit `b` of tree `t` is the node `leaves[t, b]`. Each tree's bits rise with its leaves' first values."""

    leaves: Array
    everything: Array
    columns: list[ColumnSets]

    @classmethod
    def of(cls, nodes: Descent) -> "LeafSets | None":
        """None for trees of over 64 leaves, or where the tables would not pay."""
        leaves, splits = np.flatnonzero(nodes.is_leaf), np.flatnonzero(~nodes.is_leaf)
        counts = np.bincount(nodes.tree[leaves], minlength=len(nodes.roots))
        used = np.unique(nodes.column[splits])
        if not 1 < counts.max(initial=0) <= 64 or len(used) > _MOST_COLUMNS_PER_LEVEL * len(nodes.levels):
            return None
        word = np.min_scalar_type(2 ** int(counts.max()) - 1)
        by_column = [splits[nodes.column[splits] == column] for column in used]
        thresholds = [np.unique(nodes.threshold[own]) for own in by_column]
        if 2 * word.itemsize * len(counts) * sum(map(len, thresholds)) > _MOST_BYTES:
            return None
        leaves = leaves[np.lexsort((nodes.values[0][0][leaves], nodes.tree[leaves]))]
        bits = np.arange(len(leaves)) - np.repeat(np.cumsum(counts) - counts, counts)
        table, below = np.repeat(nodes.roots[:, None], 8 * word.itemsize, axis=1), np.zeros(len(nodes.tree), dtype=word)
        table[nodes.tree[leaves], bits], below[leaves] = leaves, word.type(1) << bits.astype(word)
        for level in reversed(nodes.levels):
            below[level] = below[nodes.children[level, 0]] | below[nodes.children[level, 1]]
        columns = [_column_sets(nodes, below, *each) for each in zip(used.tolist(), by_column, thresholds, strict=True)]
        return cls(table, below[nodes.roots], columns)

    def reached(self, lower: Array, upper: Array) -> Array:
        """For each box and tree, the word of its leaves."""
        words, shared = np.tile(self.everything, (len(lower), 1)), self.everything.copy()
        for sets in self.columns:
            for table, end in (sets.from_, lower), (sets.up_to, upper):
                bins = sets.bins(end[:, sets.column])
                if bins.min(initial=len(table)) == bins.max(initial=0):
                    shared &= table[bins[0]]
                else:
                    words &= table.take(bins, axis=0)
        words &= shared
        return words

    def leaves_at(self, points: Array) -> Array:
        return self.leaves.take(
            lowest_bits(self.reached(points, points)) + np.arange(0, self.leaves.size, self.leaves.shape[1])
        )

    def pairs(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """Each box with each leaf that it reaches."""
        words = self.reached(lower, upper).ravel()
        places, found = np.arange(len(words), dtype=np.int32), []
        while len(left := np.flatnonzero(words)):
            words, places = words[left], places[left]
            found.append((places, lowest_bits(words)))
            words &= words - 1
        places, bits = map(np.concatenate, zip(*found, strict=True))
        owner = places // len(self.leaves)
        return owner, self.leaves.take((places - owner * len(self.leaves)) * self.leaves.shape[1] + bits)


def lowest_bits(words: Array) -> Array:
    """The position of each word's lowest set bit. No word may be zero."""
    return np.bitwise_count(~words & (words - 1))


def _column_sets(nodes: Descent, below: Array, column: int, splits: Array, thresholds: Array) -> ColumnSets:
    bins, trees = np.searchsorted(thresholds, nodes.threshold[splits]), nodes.tree[splits]
    left, right = below[nodes.children[splits].T]
    from_, up_to = np.tile(below[nodes.roots], (2, len(thresholds) + 2, 1))
    np.bitwise_and.at(from_, (bins + 1, trees), ~left)
    np.bitwise_and.at(up_to, (bins, trees), ~right)
    np.bitwise_and.at(from_[-1], trees, ~np.where(nodes.blank_left[splits], right, left))
    np.bitwise_and.accumulate(from_[:-1], out=from_[:-1])
    np.bitwise_and.accumulate(up_to[-2::-1], out=up_to[-2::-1])
    return ColumnSets(column, thresholds, from_, up_to)
