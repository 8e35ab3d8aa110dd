"""The leaves that a box reaches, as words of bits for each tree (after QuickScorer: Lucchese and others, 2015).

Each column's range rules some leaves out. Tables hold what it leaves, so a box costs an AND for each end of a range.
A tree's bits rise with its leaves' values, so its bounds are its first and its last bit.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...features import BLANK
from ...numerics import Array
from .descent import Descent

#: The most bytes in the tables, and the most columns for each level of the trees. Past these, descending is better.
_MOST_BYTES, _MOST_COLUMNS_PER_LEVEL = 200e6, 30
_WIDEST_WORD = 64


@dataclass(frozen=True, eq=False)
class ColumnSets:
    """A value above `b` of the `thresholds` is in bin `b`, and a blank in the last.

    `from_[b]` has the leaves that values of bin `b` or more can reach, and `up_to[b]` those of bin `b` or less.
    """

    column: int
    thresholds: Array
    from_: Array
    up_to: Array

    @cached_property
    def at(self) -> Array:
        return self.from_ & self.up_to

    def bins(self, values: Array, blank: Array) -> Array:
        bins = self.thresholds.searchsorted(values)
        bins[blank] = len(self.thresholds) + 1
        return bins


@dataclass(frozen=True, eq=False)
class LeafSets:
    """Bit `b` of word `w` is the node `leaves[w, b]`. Tree `t` owns the words from `starts[t]` to the next tree's."""

    leaves: Array
    starts: Array
    everything: Array
    columns: list[ColumnSets]

    @classmethod
    def of(cls, nodes: Descent) -> "LeafSets | None":
        """None where the tables would not pay."""
        splits, counts = np.flatnonzero(~nodes.is_leaf), np.diff(nodes.first_ranks)
        used = np.unique(nodes.column[splits])
        if not 0 < len(used) <= _MOST_COLUMNS_PER_LEVEL * len(nodes.levels):
            return None
        word = np.min_scalar_type(2 ** min(int(counts.max()), _WIDEST_WORD) - 1)
        bits = 8 * word.itemsize
        starts = np.cumsum([0, *-(-counts // bits)])
        thresholds = [np.unique(nodes.threshold[splits[nodes.column[splits] == column]]) for column in used]
        if 3 * word.itemsize * starts[-1] * sum(map(len, thresholds)) > _MOST_BYTES:
            return None
        leaves = nodes.rankings[0].leaves
        places = np.arange(len(leaves)) + np.repeat(bits * starts[:-1] - nodes.first_ranks[:-1], counts)
        table = np.zeros((starts[-1], bits), dtype=np.intp)
        table.flat[places] = leaves
        words, masks = places // bits, word.type(1) << (places % bits).astype(word)
        everything = np.zeros(starts[-1], dtype=word)
        np.add.at(everything, words, masks)
        columns = []
        for column, own in zip(used.tolist(), thresholds, strict=True):
            first, last, takes_blanks = (part[leaves] for part in nodes.bins_reaching(column, own))
            from_, up_to = np.zeros((2, len(own) + 2, starts[-1]), dtype=word)
            np.add.at(from_.ravel(), last * starts[-1] + words, masks)
            np.add.at(up_to.ravel(), first * starts[-1] + words, masks)
            for b in range(len(own)):  # Quicker than `accumulate`, which goes down one word at a time.
                up_to[b + 1] |= up_to[b]
                from_[-3 - b] |= from_[-2 - b]
            np.add.at(from_[-1], words[takes_blanks], masks[takes_blanks])
            up_to[-1] = everything
            columns.append(ColumnSets(column, own, from_, up_to))
        return cls(table, starts[:-1], everything, columns)

    @property
    def lookups(self) -> int:
        """The most words that one box takes from the tables."""
        return 2 * len(self.columns) * len(self.everything)

    def reached(self, lower: Array, upper: Array) -> Array:
        """For each box, the words of its leaves."""
        lower, upper, lookups = lower.T, upper.T, []
        for sets in self.columns:
            blank = upper[sets.column] <= BLANK
            first, last = sets.bins(lower[sets.column], blank), sets.bins(upper[sets.column], blank)
            lookups += [(sets.at, first)] if (first == last).all() else [(sets.from_, first), (sets.up_to, last)]
        return self._common(lookups, lower.shape[1])

    def leaves_at(self, points: Array) -> Array:
        values = np.asarray(points.T, dtype=float, order="C")
        blank = values <= BLANK
        lookups = ((sets.at, sets.bins(values[sets.column], blank[sets.column])) for sets in self.columns)
        return self.first(self._common(lookups, len(points)))

    def _common(self, lookups: Iterable[tuple[Array, Array]], count: int) -> Array:
        words, shared = np.tile(self.everything, (count, 1)), self.everything.copy()
        for table, bins in lookups:
            if count and (bins == bins[0]).all():
                shared &= table[bins[0]]
            else:
                words &= table.take(bins, axis=0)
        words &= shared
        return words

    def first(self, words: Array) -> Array:
        """For each box and tree, the leaf of the lowest bit. Each tree must have a bit."""
        places, words = self._end_words(words, 0)
        return self.leaves.take(places * self.leaves.shape[1] + lowest_bits(words))

    def last(self, words: Array) -> Array:
        places, words = self._end_words(words, -1)
        return self.leaves.take(places * self.leaves.shape[1] + highest_bits(words))

    def _end_words(self, words: Array, end: int) -> tuple[Array, Array]:
        """The number and the bits of each tree's first (0) or last (-1) word that is not zero."""
        if len(self.starts) == len(self.everything):
            return self.starts, words
        filled, offsets = np.flatnonzero(words), np.arange(len(words))[:, None] * words.shape[1]
        edges = np.append(self.starts[1:], words.shape[1]) if end else self.starts
        places = filled[filled.searchsorted(offsets + edges) + end]
        return places - offsets, words.take(places)


def lowest_bits(words: Array) -> Array:
    """The position of each word's lowest set bit. No word may be zero."""
    return np.bitwise_count(~words & (words - 1))


def highest_bits(words: Array) -> Array:
    filled, shift = words >> 1, 1
    while shift < 8 * words.itemsize:
        filled |= filled >> shift
        shift *= 2
    return np.bitwise_count(filled)
