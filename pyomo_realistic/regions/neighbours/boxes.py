"""Which rows may be, and which must be, among the k nearest to the points of a box."""

from typing import NamedTuple

import numpy as np

from ...numerics import BALL_SLACK, Array
from .index import Index, lengths


class Candidates(NamedTuple):
    """For each box: rows, their least distance from it, and whether each is a possible and a sure neighbour.

    The position -1 stands for any row that was not looked at.
    """

    positions: Array
    near: Array
    possible: Array
    sure: Array


def candidates(index: Index, lower: Array, upper: Array, k: int, count: int) -> Candidates:
    """Looks at the `count` rows nearest to the middle of each finite box."""
    norm, middle, half = index.norm, (lower + upper) / 2, (upper - lower)[:, None] / 2
    distances, positions = index.query(middle, count)
    gaps = index.gaps(middle, positions)
    near, far = lengths(np.maximum(gaps - half, 0), norm), lengths(gaps + half, norm)
    trends = _trends(index.rows[positions] - middle[:, None], half, near, norm)
    if count < len(index.rows):
        # The rows not looked at are no nearer than the last one. k stand-ins are as many as can matter.
        beyond = np.maximum(distances[:, -1:] - lengths(half, norm), 0)
        near, far, positions = (
            np.hstack([known, np.broadcast_to(rest, (len(lower), k))])
            for known, rest in ((near, beyond), (far, np.inf), (positions, -1))
        )
    # A row is a possible neighbour unless k rows are always nearer, and sure unless k others may be.
    possible = near <= np.partition(far, k - 1, axis=1)[:, k - 1, None] * (1 + BALL_SLACK)
    sure = far * (1 + BALL_SLACK) < np.partition(near, k, axis=1)[:, k, None]

    # No box is small enough to part rows that tie all over it. They take the open places in their order.
    boxes, rows = np.nonzero((possible & ~sure)[:, :count])
    ahead, behind = _places(np.column_stack([boxes, trends[boxes, rows]]))
    open_places, left_out = k - sure.sum(axis=1), possible.sum(axis=1) - k
    possible[boxes, rows] = ahead < open_places[boxes]
    sure[boxes, rows] = behind >= left_out[boxes]
    return Candidates(positions, near, possible, sure)


def _trends(offsets: Array, half: Array, near: Array, norm: float) -> Array:
    """Rows with equal trends keep, all over the box, the order that they have at its middle."""
    if norm == 1:
        return np.clip(offsets, -half, half)
    if norm == 2:
        return np.where(half > 0, offsets, 0)
    can_lead = (np.abs(offsets) + half) * (1 + BALL_SLACK) >= near[..., None]
    varies = (can_lead & (half > 0)).any(axis=-1, keepdims=True)
    return np.where(can_lead & varies, offsets, np.inf)


def _places(keys: Array) -> tuple[Array, Array]:
    """For each key, how many equal ones come before it and after it."""
    _, labels, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    labels, ahead = labels.ravel(), np.empty(len(keys), dtype=int)
    order = np.argsort(labels, kind="stable")
    ahead[order] = np.arange(len(keys)) - (np.cumsum(counts) - counts)[labels[order]]
    return ahead, counts[labels] - 1 - ahead
