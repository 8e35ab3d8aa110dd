"""From a library's node arrays to a `TreeEnsemble` that takes the same branch at every float64."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...errors import UnsupportedError
from ...features import BLANK
from ...numerics import Array
from ...predictors.trees import TreeEnsemble
from .thresholds import Scaler, unscale

MOST_ADDED_NODES = 2_000_000
#: The threshold of a split that sends every number left, and is there for blanks.
_ABOVE_ALL = 1e300


@dataclass(frozen=True, eq=False)
class NodeTable:
    """Trees in flat arrays. A value goes left when it is at most `threshold` (see `largest_left`).

    `column` is negative at a leaf. `value` has shape (nodes, outputs). Nodes may share a child.
    A NaN threshold marks a split on a set of codes: `members` has a row (node, code) for each code that
    goes left. `missing_left` says where NaN goes.
    """

    roots: Array
    column: Array
    threshold: Array
    left: Array
    right: Array
    value: Array
    missing_left: Array | bool = False
    members: Array = field(default_factory=lambda: np.empty((0, 2), dtype=int))

    def __len__(self) -> int:
        return len(self.column)

    @property
    def defaults(self) -> Array:
        """`missing_left`, for each node."""
        return np.broadcast_to(np.asarray(self.missing_left, dtype=bool), len(self))

    def swapped(self, where: Array) -> "NodeTable":
        """The same nodes, with the two children exchanged `where` true."""
        left, right = np.where(where, self.right, self.left), np.where(where, self.left, self.right)
        return replace(self, left=left, right=right, missing_left=self.defaults ^ where)


def join(parts: Sequence[NodeTable]) -> NodeTable:
    """One table from several, each of which counts its nodes from zero."""
    starts = np.cumsum([0, *map(len, parts)])

    def gather(name: str, dtype: Any, shift: Any = 0) -> Array:
        arrays = [getattr(part, name) for part in parts]
        joined = np.concatenate(arrays, dtype=dtype)
        if np.any(shift):
            joined += np.multiply.outer(np.repeat(starts[:-1], [len(array) for array in arrays]), shift)
        return joined

    return NodeTable(
        roots=gather("roots", int, 1),
        column=gather("column", int),
        threshold=gather("threshold", float),
        left=gather("left", int, 1),
        right=gather("right", int, 1),
        value=gather("value", float),
        missing_left=gather("defaults", bool),
        members=gather("members", int, [1, 0]),
    )


def in_output(values: Array, output: int, n_outputs: int) -> Array:
    """The `value` table of a tree that adds to the outputs from `output` on."""
    values = values.reshape(len(values), -1)
    table = np.zeros((len(values), n_outputs))
    table[:, output : output + values.shape[1]] = values
    return table


def set_bits(words: Array, lengths: Array, nodes: Array) -> Array:
    """`NodeTable.members` from bit sets, laid end to end: `lengths[i]` 32-bit words belong to `nodes[i]`."""
    word, bit = np.nonzero((words[:, None] >> np.arange(32, dtype=words.dtype)) & 1)
    owner = np.repeat(np.arange(len(nodes)), lengths)[word]
    return np.column_stack([nodes[owner], 32 * (word - (np.cumsum(lengths) - lengths)[owner]) + bit])


def divert(nodes: NodeTable, below: float, top: float, where: Array | bool = True) -> NodeTable:
    """Send values with `below < value <= top` the way of NaN, at the splits `where` true."""
    inner, to_left = (nodes.column >= 0) & where, nodes.defaults
    touches = inner & (below <= nodes.threshold) & (nodes.threshold <= top)
    threshold = np.where(touches, np.where(to_left, top, below), nodes.threshold)
    at = np.flatnonzero(inner & ~np.where(to_left, top <= threshold, threshold <= below))

    # Each such split becomes: value <= below ? split : (value <= top ? default child : split).
    second = len(nodes) + np.arange(len(at))
    moved = second + len(at)
    source = np.concatenate([np.arange(len(nodes)), at, at])
    threshold, left, right = threshold[source], nodes.left[source], nodes.right[source]
    threshold[at], left[at], right[at] = below, moved, second
    threshold[second], right[second] = top, moved
    left[second] = np.where(to_left, nodes.left, nodes.right)[at]
    home = np.arange(len(nodes))
    home[at] = moved
    members = np.column_stack([home[nodes.members[:, 0]], nodes.members[:, 1]])
    return NodeTable(
        nodes.roots, nodes.column[source], threshold, left, right, nodes.value[source], to_left[source], members
    )


def unscaled(nodes: NodeTable, scalers: Sequence[Scaler]) -> NodeTable:
    """The same splits, on the values before `scalers`."""
    if not scalers:
        return nodes
    inner = nodes.column >= 0
    threshold, flipped = nodes.threshold.astype(float), np.zeros(len(nodes), dtype=bool)
    threshold[inner], flipped[inner] = unscale(threshold[inner], nodes.column[inner], scalers)
    return replace(nodes, threshold=threshold).swapped(flipped)


def tree_ensemble(
    nodes: NodeTable, base: Array, n_inputs: int, scalers: Sequence[Scaler] = (), may_be_blank: Array | bool = False
) -> TreeEnsemble:
    """The ensemble over the inputs of `scalers`, whose outputs `nodes` split. No split may be on a set.

    `may_be_blank` says for each node whether its column can be missing.
    """
    nodes = unscaled(nodes, scalers)
    source, left = _reachable(nodes, np.broadcast_to(may_be_blank, len(nodes)))
    inner = left >= 0
    return TreeEnsemble(
        n_inputs=n_inputs,
        roots=np.arange(len(nodes.roots)),
        column=np.where(inner, nodes.column[source], -1).astype(int),
        threshold=np.where(inner, np.clip(nodes.threshold[source], BLANK, _ABOVE_ALL), 0).astype(float),
        left=left,
        right=np.where(inner, left + 1, -1),
        value=np.where(inner[:, None], 0, nodes.value[source]).astype(float),
        base=np.asarray(base, dtype=float),
        blank_left=nodes.defaults[source],
    )


def _reachable(nodes: NodeTable, may_be_blank: Array) -> tuple[Array, Array]:
    """Copy the trees level by level, passing over each split that the splits above it already decide.

    Returns each new node's source and its left child (-1 at a leaf); the right child follows the left.
    """
    sources, lefts = [], []
    level = np.array(nodes.roots, dtype=int)
    path = np.empty((len(level), 0), dtype=int)  # The splits above each node, as 2 * node + went right.
    count, defaults = 0, nodes.defaults
    while len(level):
        pending = np.flatnonzero(nodes.column[level] >= 0)
        while len(pending):
            node, above = level[pending], path[pending]
            row, depth = np.nonzero(nodes.column[above >> 1] == nodes.column[node, None])
            step, threshold = above[row, depth], nodes.threshold[node]
            went_right, limit = (step & 1).astype(bool), nodes.threshold[step >> 1]
            # Numbers above `low` and up to `high` get here, and a blank does if it took each of those turns.
            low, high, blank = np.full(len(node), -np.inf), np.full(len(node), np.inf), may_be_blank[node]
            np.maximum.at(low, row[went_right], limit[went_right])
            np.minimum.at(high, row[~went_right], limit[~went_right])
            blank[row[went_right == defaults[step >> 1]]] = False
            only_left = (np.maximum(low, threshold) >= high) & ~(blank & ~defaults[node])
            only_right = (low >= np.minimum(high, threshold)) & ~(blank & defaults[node])
            decided = only_left | only_right
            pending = pending[decided]
            level[pending] = np.where(only_left, nodes.left[node], nodes.right[node])[decided]
            pending = pending[nodes.column[level[pending]] >= 0]
        inner = nodes.column[level] >= 0
        count += len(level)
        if count > len(nodes) + MOST_ADDED_NODES:
            raise UnsupportedError(
                "The trees treat some numbers as missing (zeros of sparse input, `missing=` or "
                "`zero_as_missing`), and writing that out takes millions of nodes. Fit the model on dense "
                "input (`sparse_threshold=0` in a ColumnTransformer) with NaN for missing values."
            )
        sources.append(level)
        lefts.append(np.where(inner, count + 2 * (np.cumsum(inner) - 1), -1))
        splits = level[inner]
        steps = (2 * splits[:, None] + [0, 1]).reshape(-1, 1)
        path = np.hstack([np.repeat(path[inner], 2, axis=0), steps])
        level = np.column_stack([nodes.left[splits], nodes.right[splits]]).ravel().astype(int)
    return np.concatenate(sources), np.concatenate(lefts)
