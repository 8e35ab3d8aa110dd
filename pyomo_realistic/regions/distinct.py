"""Repeated rows, and rows that share a key."""

import numpy as np
import pandas as pd

from ..numerics import Array
from .blocks import CACHE_CELLS, blocks


def distinct_rows(points: Array) -> tuple[Array, Array]:
    """The position of the first of each distinct row, ascending, and for each row its place among those."""
    positions = np.arange(len(points))
    original = positions.copy()
    # Only rows whose hash repeats are compared in full.
    suspects = np.flatnonzero(pd.Index(_hashes(points)).duplicated(keep=False))
    if len(suspects):
        words = _words(points[suspects])
        whole_rows = words.view(f"V{words.shape[1] * words.itemsize}").ravel()
        _, first, inverse = np.unique(whole_rows, return_index=True, return_inverse=True)
        original[suspects] = suspects[first[inverse]]
    is_first = original == positions
    return positions[is_first], (np.cumsum(is_first) - 1)[original]


def grouped_rows(keys: Array) -> list[Array]:
    """The positions of the rows that share each distinct key. Keys with no columns form one group."""
    if not keys.shape[1]:
        return [np.arange(len(keys))]
    return list(positions_by_label(distinct_rows(keys)[1]).values())


def positions_by_label(labels: Array) -> dict[int, Array]:
    order = np.argsort(labels, kind="stable")
    found, starts = np.unique(labels[order], return_index=True)
    return dict(zip(found.tolist(), np.split(order, starts)[1:], strict=True))


def _words(points: Array) -> Array:
    return np.add(points, 0.0, order="C").view(np.uint64)  # Adding zero turns -0.0 into 0.0.


def _hashes(points: Array) -> Array:
    count, width = points.shape
    factors = np.random.default_rng(0).integers(2**63, size=width, dtype=np.uint64) | np.uint64(1)
    hashes = np.empty(count, dtype=np.uint64)
    for block in blocks(count, CACHE_CELLS // width):
        words = _words(points[block])
        words ^= words >> np.uint64(37)  # Round numbers differ in their top bits only, which products lose.
        hashes[block] = words @ factors
    return hashes
