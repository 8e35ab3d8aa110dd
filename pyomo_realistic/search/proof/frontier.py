"""The open nodes, in slots of arrays that grow."""

import numpy as np

from ...numerics import Array
from .nodes import Nodes

#: The memory for open nodes, and what a list of pieces takes beyond its entries.
_MOST_BYTES, _LIST_BYTES = 1e9, 120
#: The arrays grow to this many times what that memory holds, for the children of a last wave.
_MOST_SPARE = 1.1


class Frontier:
    """A free slot has the bound minus infinity. Of nodes with equal bounds, the newer comes first."""

    def __init__(self, like: Nodes) -> None:
        self.nodes = like.take(np.zeros(0, dtype=int))
        self._serials = np.zeros(0, dtype=int)
        self._added = 0
        self._most = _MOST_BYTES / (sum(part[:1].nbytes for part in like) + _LIST_BYTES * like.pieces.shape[1])
        self.size = 0

    @property
    def is_full(self) -> bool:
        return self.size >= self._most

    @property
    def bound(self) -> float:
        return float(self.nodes.bound.max(initial=-np.inf))

    def add(self, nodes: Nodes) -> None:
        """Their bounds must be above minus infinity."""
        if self.size + nodes.size > self.nodes.size:
            self._grow(int(max(self.size + nodes.size, min(2 * self.nodes.size, _MOST_SPARE * self._most))))
        slots = np.flatnonzero(self.nodes.bound == -np.inf)[: nodes.size]
        for kept, new in zip(self.nodes, nodes, strict=True):
            kept[slots] = new
        self._serials[slots] = self._added + np.arange(nodes.size)
        self.size, self._added = self.size + nodes.size, self._added + nodes.size

    def _grow(self, capacity: int) -> None:
        def grown(part: Array) -> Array:
            new = np.zeros((capacity, *part.shape[1:]), part.dtype)
            new[: len(part)] = part
            return new

        before = self.nodes.size
        self.nodes, self._serials = Nodes(*map(grown, self.nodes)), grown(self._serials)
        self.nodes.bound[before:] = -np.inf

    def best(self, count: int, among: Array | None = None) -> Array:
        """The slots of the best nodes, in order. `among` are the slots to choose from."""
        bounds = self.nodes.bound if among is None else self.nodes.bound[among]
        least = np.partition(bounds, -count)[-count] if count < len(bounds) else -np.inf
        slots = np.flatnonzero(bounds >= least if least > -np.inf else bounds > least)
        slots = slots if among is None else among[slots]
        return slots[np.lexsort((-self._serials[slots], -self.nodes.bound[slots]))[:count]]

    def remove(self, slots: Array) -> Nodes:
        nodes = self.nodes.take(slots)
        self.nodes.bound[slots], self.nodes.diving[slots], self.size = -np.inf, False, self.size - len(slots)
        return nodes

    def drop(self, cutoff: float) -> float:
        """Remove the nodes that cannot beat the cut-off, and return the best of their bounds."""
        beaten = np.flatnonzero((self.nodes.bound <= cutoff) & (self.nodes.bound > -np.inf))
        return float(self.remove(beaten).bound.max()) if len(beaten) else -np.inf

    def next_wave(self, count: int, width: int) -> Nodes:
        """Remove the best nodes, and the `width` best of the dive: a beam search, which finds answers early.

        Where the dive has run out, the best nodes start the next.
        """
        diving = np.flatnonzero(self.nodes.diving)
        self.nodes.diving[diving] = False
        beam = self.remove(self.best(width, diving if len(diving) else None))
        beam.diving[:] = True
        return Nodes.joined([beam, self.remove(self.best(max(count - beam.size, 1)))])
