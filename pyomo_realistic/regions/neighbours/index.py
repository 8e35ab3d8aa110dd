"""The contract of a neighbour search, and its rule for ties."""

from abc import ABC, abstractmethod

import numpy as np

from ...numerics import Array
from ..blocks import for_each_block

#: Distances that differ by less than this share are tied.
SAME_DISTANCE = 1e-12


class Index(ABC):
    """The rows of a table, ready for searches in one norm."""

    def __init__(self, rows: Array, norm: float) -> None:
        self.rows = rows
        self.norm = norm

    def query(self, points: Array, k: int) -> tuple[Array, Array]:
        """Distances to and positions of the `k` rows nearest to each point, nearest first."""
        distances, positions = np.empty((len(points), k)), np.empty((len(points), k), dtype=np.intp)

        def work(block: slice) -> None:
            distances[block], positions[block] = self._query(points[block], k)

        for_each_block(work, len(points), self._block_size)
        return distances, positions

    def among_themselves(self, k: int) -> tuple[Array, Array]:
        """For each row, itself and then its `k` nearest rows."""
        return self.query(self.rows, k + 1)

    def gaps(self, points: Array, positions: Array) -> Array:
        """How far each point is from the rows at its own positions, column by column."""
        return np.abs(self.rows[positions] - points[:, None])

    @abstractmethod
    def covers(self, points: Array, radii: Array) -> Array:
        """For each point, whether some row is within its own radius of it. A negative radius is no ball."""

    @property
    @abstractmethod
    def _block_size(self) -> int: ...

    @abstractmethod
    def _query(self, points: Array, k: int) -> tuple[Array, Array]: ...


def lengths(gaps: Array, norm: float) -> Array:
    """The norm along the last axis. It overwrites `gaps`."""
    if norm == 2:
        return np.sqrt(np.einsum("...i,...i->...", gaps, gaps))
    np.abs(gaps, out=gaps)
    return np.einsum("...i->...", gaps) if norm == 1 else gaps.max(axis=-1)


def break_ties(distances: Array, positions: Array, k: int) -> tuple[Array, Array]:
    """The first `k` of each point's sorted neighbours, with each run of ties put in the order of the rows."""
    steps = distances[:, 1:] > distances[:, :-1] * (1 + SAME_DISTANCE)
    tied = np.flatnonzero(~steps[:, :k].all(axis=1))
    if len(tied):
        keys = positions[tied].astype(np.int64)
        keys[:, 1:] += steps[tied].cumsum(axis=1, dtype=np.int64) << 32
        positions[tied] = np.sort(keys, axis=1) & (2**32 - 1)
    return distances[:, :k], positions[:, :k]
