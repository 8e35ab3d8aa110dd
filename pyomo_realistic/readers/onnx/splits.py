"""ONNX's tests on a tree's inputs, as thresholds on the graph's inputs that are exact to the last bit."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...errors import UnsupportedError
from ...numerics import Array
from ...predictors.network.layers import dense
from ..trees.tables import NodeTable
from ..trees.thresholds import Scaler, largest_left, unscale
from .tensors import Tensor, Vector

# In the order of their codes in the TreeEnsemble operator.
MODES = (*(f"BRANCH_{test}" for test in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER")), "LEAF")
_LEQ, _LT, _GTE, _GT, _EQ, _NEQ, _MEMBER, _LEAF = range(len(MODES))


class Splits(NamedTuple):
    """Trees in flat arrays, as ONNX states them. `members` has the set of each BRANCH_MEMBER node."""

    roots: Array
    mode: Array
    column: Array
    limit: Array
    if_true: Array
    if_false: Array
    value: Array
    members: dict[int, Array]


def on_inputs(splits: Splits, features: Tensor) -> NodeTable:
    """The trees over the graph's inputs, of which each of `features` must be one, possibly scaled."""
    nodes = _thresholds(splits, _dtype(features.vector))
    column = nodes.column.copy()
    threshold = nodes.threshold.copy()
    flipped = np.zeros(len(nodes), dtype=bool)
    for feature in np.unique(column[column >= 0]):
        at = np.flatnonzero(nodes.column == feature)
        column[at], scalers = _origin(features.vector, features.index.item(feature))
        if scalers:
            threshold[at], flipped[at] = unscale(threshold[at], column[at], scalers)
    return replace(nodes, column=column, threshold=threshold).swapped(flipped)


def _thresholds(splits: Splits, dtype: Any) -> NodeTable:
    mode, count = splits.mode, len(splits.mode)
    threshold = largest_left(splits.limit, strict=np.isin(mode, (_LT, _GTE)), dtype=dtype)
    negated = np.isin(mode, (_GTE, _GT, _NEQ))
    left = np.where(negated, splits.if_false, splits.if_true)
    right = np.where(negated, splits.if_true, splits.if_false)

    # A test for a set becomes a chain of thresholds, just below and just above each member.
    added: list[tuple[int, float, int, int]] = []
    for node in np.flatnonzero(np.isin(mode, (_EQ, _NEQ, _MEMBER))).tolist():
        members = np.unique(splits.members.get(node, splits.limit[node]))
        edges = largest_left(np.repeat(members, 2), strict=np.tile([True, False], len(members)), dtype=dtype)
        inside, outside = left[node], right[node]
        rest = outside
        for k in reversed(range(len(edges))):
            added.append((node, edges[k], inside if k % 2 else outside, rest))
            rest = count + len(added) - 1
        threshold[node], right[node] = -np.inf, rest
    owner, edge, below, above = np.reshape(added, (-1, 4)).T
    source = np.append(np.arange(count), owner).astype(int)
    return NodeTable(
        roots=splits.roots,
        column=np.where(mode == _LEAF, -1, splits.column)[source],
        threshold=np.append(threshold, edge),
        left=np.append(left, below).astype(int),
        right=np.append(right, above).astype(int),
        value=splits.value[source],
    )


def _origin(vector: Vector, entry: int) -> tuple[int, list[Scaler]]:
    """The input behind one entry of a vector, and the arithmetic between them."""
    if vector.kind == "input":
        return entry, []
    sources = []
    for tensor, matrix in vector.terms:
        if matrix is None:
            sources.append((tensor, entry, 1.0))
        else:
            weights = dense(matrix[:, [entry]]).ravel()
            sources += [(tensor, row, weights[row]) for row in np.flatnonzero(weights).tolist()]
    if vector.kind != "linear" or len(sources) != 1:
        raise UnsupportedError(
            "The ONNX trees split on a mixture or a nonlinear function of the graph's inputs. Only "
            "selecting, casting and scaling of single inputs (as by Scaler) may come before a TreeEnsemble."
        )
    tensor, row, factor = sources[0]
    column, scalers = _origin(tensor.vector, tensor.index.ravel()[row])
    shift, dtype = np.broadcast_to(vector.bias, vector.size)[entry], _dtype(vector)
    if vector.divisor is not None:
        scalers.append(Scaler(divide=vector.divisor[entry], dtype=dtype))
    elif factor != 1 or shift != 0:
        scalers.append(Scaler(multiply=factor, add=shift, dtype=dtype))
    elif dtype != _dtype(tensor.vector):  # Either way, the value is a float32 on one side of the cast.
        scalers.append(Scaler(dtype=np.float32))
    return column, scalers


def _dtype(vector: Vector) -> Any:
    while vector.dtype is None:
        vector = next(vector.parents)
    return np.dtype(vector.dtype)
