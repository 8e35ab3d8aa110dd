"""The nodes of the proof: a box, the pieces of each region that may hold a better point in it, and neurons' signs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...numerics import TINY, Array
from ...predictors.network.enclosure import CHOSEN, Neurons
from ..state import Search
from .neurons import Layout

#: In place of a variable to split: take the pieces one by one, or nothing helps.
BY_PIECE, UNSPLITTABLE = -1, -2
#: Up to this many free inputs, halving boxes closes gaps faster than a solver.
FEW_DIMENSIONS = 10
#: The most splits of a node before its parts are bounded.
MOST_SPLITS = 6


class Node(NamedTuple):
    """One part of the space."""

    lower: Array
    upper: Array
    pieces: tuple[Array, ...]
    signs: Array | None = None


class Nodes(NamedTuple):
    """Parts of the space with their bounds. Each field has an entry for each.

    `pieces[i, r]` is an array of the pieces of region `r`. `variables` are those to split, best first, at `positions`.
    One past the box's last stands for a neuron.
    A node is `solved` once a solver has found its optimum and verification has rejected that.
    """

    bound: Array
    lower: Array
    upper: Array
    pieces: Array
    signs: Array
    duals: Array
    idle: Array
    multipliers: Array
    variables: Array
    positions: Array
    solved: Array
    #: Whether more rounds of bounding might have closed it.
    unsettled: Array
    #: Whether the node belongs to the present dive.
    diving: Array

    @classmethod
    def root(cls, search: Search) -> "Nodes":
        root = root_node(search)
        return cls(
            np.array([search.bound]),
            root.lower[None].copy(),
            root.upper[None].copy(),
            listed(root.pieces)[None],
            *Neurons.unknown(1, Layout.of(search.graph).width),
            np.zeros((1, len(search.graph.limits))),
            np.full((1, MOST_SPLITS), UNSPLITTABLE),
            np.zeros((1, MOST_SPLITS)),
            *np.zeros((3, 1), dtype=bool),
        )

    @classmethod
    def joined(cls, parts: Sequence["Nodes"]) -> "Nodes":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.bound)

    def take(self, chosen: Any) -> "Nodes":
        return Nodes(*(part[chosen] for part in self))

    def piece_counts(self) -> Array:
        """For each node, its number of pieces if there is just one region, and else zero."""
        if self.pieces.shape[1] != 1:
            return np.zeros(self.size, dtype=int)
        return np.fromiter(map(len, self.pieces[:, 0]), int, self.size)

    def hull(self) -> Node:
        """One node that holds them all. A sign that was proved in each need not hold between them."""
        pieces = tuple(np.unique(np.concatenate(lists)) for lists in self.pieces.T)
        signs = self.signs[0] * ((self.signs == self.signs[0]).all(axis=0) & (np.abs(self.signs[0]) == CHOSEN))
        return Node(self.lower.min(axis=0), self.upper.max(axis=0), pieces, signs)

    def split(self, depth: int, integer: Array) -> "Nodes":
        """The parts of each node, split at up to `depth` of its variables. `integer` marks the whole ones."""
        parts = self
        for turn in range(depth):
            parts = parts._halves(turn, integer)
        return parts

    def _halves(self, turn: int, integer: Array) -> "Nodes":
        variables, width = self.variables[:, turn], len(integer)
        counts = 1 + (variables >= 0)
        halves, firsts = self.take(np.arange(self.size).repeat(counts)), np.cumsum(counts) - counts
        boxed, signed = np.flatnonzero((variables >= 0) & (variables < width)), np.flatnonzero(variables >= width)
        columns, neurons = variables[boxed], variables[signed] - width
        low, high, positions = self.lower[boxed, columns], self.upper[boxed, columns], self.positions[boxed, turn]
        # A position is outside its range where there was none, or where an earlier split has used it.
        positions = np.where((low <= positions) & (positions < high), positions, (low + high) / 2)
        positions = np.where(integer[columns], np.floor(positions) + 0.5, np.where(positions < high, positions, low))
        halves.upper[firsts[boxed], columns] = np.minimum(positions, high)
        halves.lower[firsts[boxed] + 1, columns] = np.maximum(np.nextafter(positions, np.inf), positions + TINY)
        for side, sign in enumerate((-CHOSEN, CHOSEN)):
            halves.signs[firsts[signed] + side, neurons], halves.duals[firsts[signed] + side, neurons] = sign, 0
        return halves

    def by_piece(self, most: int) -> tuple["Nodes", "Nodes"]:
        """A node for each of the first `most` pieces, and the nodes that keep the other pieces."""
        counts = self.piece_counts()
        taken = np.clip(most - (np.cumsum(counts) - counts), 0, counts)
        children, rest = self.take(np.arange(self.size).repeat(taken)), self.take(taken < counts)
        if children.size:
            pieces = np.concatenate([own[:count] for own, count in zip(self.pieces[:, 0], taken, strict=True)])
            children.pieces[:, 0] = listed(pieces[:, None])
        if rest.size:
            rest.pieces[:, 0] = listed(
                [own[k:] for own, k in zip(rest.pieces[:, 0], taken[taken < counts], strict=True)]
            )
        return children, rest


def listed(arrays: Any) -> Array:
    """An array of arrays, even where their lengths are equal."""
    return np.fromiter(arrays, object, len(arrays))


def root_node(search: Search) -> Node:
    presolved = search.presolved
    pieces = tuple(np.arange(len(union), dtype=np.int32) for union in presolved.unions)
    return Node(presolved.root.lower[0], presolved.root.upper[0], pieces)
