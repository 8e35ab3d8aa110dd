"""Move a forest's splits from the columns of a pipeline to the encoded features.

Monotone steps go into the thresholds. A split on a categorical feature becomes `sum of the 0/1 columns of one
side <= 0.5`. That sum, like an output of PCA, comes from an affine stage before the trees.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ...features import BLANK, Features, Flagged
from ...numerics import Array
from ...predictors.affine import Affine
from ...predictors.function import Function
from ...predictors.linear_trees import LinearTrees
from ...predictors.merging import chained
from ..trees.tables import NodeTable, tree_ensemble, unscaled
from ..trees.thresholds import Scaler
from .columns import Column, Combination
from .folding import AnyColumns, Slots
from .reading import Forest


def fold_forest(forest: Forest, columns: AnyColumns, slots: Slots) -> Function:
    """The trees, after an affine stage if they need one."""
    if forest.slopes is not None:
        return _linear_trees(forest, forest.slopes, columns, slots)
    before, trees = _trees(forest, columns, slots)
    return trees if before is None else chained(before, trees)


def _linear_trees(forest: Forest, slopes: Array, columns: AnyColumns, slots: Slots) -> Function:
    """Each leaf holds its constants and then its slopes on the vector, and what the trees split follows that vector."""
    (matrix, offset), count = slots.affine(columns), len(slopes)
    on_vector = (slopes.reshape(-1, len(columns)) @ matrix.T).reshape(count, -1)
    value = np.hstack([forest.nodes.value + slopes @ offset, on_vector])
    base = np.append(forest.base, np.zeros(on_vector.shape[1]))
    before, trees = _trees(Forest(replace(forest.nodes, value=value), base), columns, slots, extend=True)
    linear = LinearTrees(trees, forest.n_outputs)
    return linear if before is None else chained(before, linear)


def _trees(forest: Forest, columns: AnyColumns, slots: Slots, *, extend: bool = False) -> tuple[Affine | None, Any]:
    features = slots.features
    nodes, columns = _split_on_sets(_routing_fills(forest.nodes, columns), columns, features)
    nodes, columns = _split_before_steps(nodes, columns, features)

    # AnyColumns that are the same function share a place, and the encoded columns keep theirs if they suffice.
    blanks = np.array([isinstance(each, Column) and features[each.feature].fill == BLANK for each in columns])
    may_be_blank = (nodes.column >= 0) & blanks[np.maximum(nodes.column, 0)]
    parts_blanks = may_be_blank & (nodes.defaults != (nodes.threshold > 0))
    used = np.unique(nodes.column[(nodes.column >= 0) & (np.isfinite(nodes.threshold) | parts_blanks)])
    matrix, offset = slots.affine([columns[k] for k in used])
    single = (np.diff(matrix.indptr) == 1) & (matrix.sum(axis=0) == 1) & (offset == 0)
    identity = slots.width + np.arange(len(used))
    identity[single] = matrix.indices[matrix.indptr[:-1][single]]
    place, before = np.zeros(len(columns), dtype=int), None
    if single.all():
        place[used] = identity
    else:
        if extend:
            matrix = sparse.hstack([sparse.eye_array(slots.width), matrix], format="csc")
            offset = np.append(np.zeros(slots.width), offset)
            identity = np.append(np.arange(slots.width), identity)
        _, first, places = np.unique(identity, return_index=True, return_inverse=True)
        place[used], before = places[-len(used) :], Affine(matrix[:, first].T, offset[first])
    needed = np.isin(nodes.column, used)
    nodes = replace(nodes, column=np.where(nodes.column >= 0, place[np.maximum(nodes.column, 0)], -1))
    n_inputs = slots.width if before is None else before.n_outputs
    return before, tree_ensemble(nodes, forest.base, n_inputs, may_be_blank=may_be_blank & needed)


def _routing_fills(nodes: NodeTable, columns: AnyColumns) -> NodeTable:
    """Send a missing value the way of whatever a step has put in its place."""
    fills = np.array([each.blank if isinstance(each, Column) and each.is_filled else np.nan for each in columns])
    at = np.flatnonzero((nodes.column >= 0) & np.isfinite(fills[np.maximum(nodes.column, 0)]))
    missing_left = nodes.defaults.copy()
    missing_left[at] = fills[nodes.column[at]] <= nodes.threshold[at]
    listed = nodes.members[nodes.members[:, 1] == fills[nodes.column[nodes.members[:, 0]]], 0]
    missing_left[listed] = True
    return replace(nodes, missing_left=missing_left)


def _split_on_sets(nodes: NodeTable, columns: AnyColumns, features: Features) -> tuple[NodeTable, AnyColumns]:
    """Point each split on a categorical feature at a new column, one for each distinct set."""
    column = nodes.column.copy()
    threshold = nodes.threshold.copy()
    swap = np.zeros(len(nodes), dtype=bool)
    order = np.argsort(column, kind="stable")
    starts = np.searchsorted(column[order], np.arange(len(columns) + 1))
    sets: dict[tuple[int, bytes], int] = {}
    for k, source in enumerate(columns):
        at = order[starts[k] : starts[k + 1]]
        if isinstance(source, Combination):
            if not source.parts:
                threshold[at] = np.where(source.offset <= threshold[at], np.inf, -np.inf)
        elif len(at) and isinstance(source, Column) and (labels := features[source.feature].categories) is not None:
            left = _goes_left(nodes, at, source.at(labels))
            # The smaller side names the set, so that a split and its mirror image share a column.
            excess = 2 * left.sum(axis=1) - len(labels)
            swap[at] = (excess < 0) | ((excess == 0) & ~left[:, 0])
            side = left == swap[at, None]
            threshold[at] = np.where(side.any(axis=1), 0.5, np.inf)
            side[~side.any(axis=1), 0] = True  # Any column serves to tell a missing label from the rest.
            distinct, which = np.unique(side.view(f"V{len(labels)}")[:, 0], return_inverse=True)
            places = [sets.setdefault((source.feature, bytes(row)), len(sets)) for row in distinct]
            column[at] = len(columns) + np.array(places)[which]
    sums = [Column(j, (), features[j].categories, np.frombuffer(row, bool).astype(float)) for j, row in sets]
    return replace(nodes, column=column, threshold=threshold).swapped(swap), [*columns, *sums]


def _goes_left(nodes: NodeTable, at: Array, values: Array) -> Array:
    """Of shape (nodes `at`, which is sorted, values)."""
    left = values <= nodes.threshold[at, None]
    if np.isnan(nodes.threshold[at]).any():
        node, code = nodes.members[np.isin(nodes.members[:, 0], at)].T
        known, which = np.unique(np.trunc(values), return_inverse=True)
        position = np.minimum(np.searchsorted(known, code), len(known) - 1)
        present = known[position] == code
        in_set = np.zeros((len(at), len(known)), dtype=bool)
        in_set[np.searchsorted(at, node[present]), position[present]] = True
        left |= in_set[:, which]
    return np.ascontiguousarray(np.where(np.isnan(values), nodes.defaults[at, None], left))


def _split_before_steps(nodes: NodeTable, columns: AnyColumns, features: Features) -> tuple[NodeTable, AnyColumns]:
    bare, chains = list(columns), {}
    threshold, flipped = nodes.threshold.astype(float), np.zeros(len(nodes), dtype=bool)
    for k, column in enumerate(columns):
        if not isinstance(column, Column) or features[column.feature].categories is not None:
            continue
        if isinstance(features[column.feature], Flagged):
            continue
        bare[k] = replace(column, steps=(), indicator=False)
        steps: Any = (Scaler(multiply=0.0), *column.steps) if column.indicator else column.steps
        if column.is_curved:
            at = np.flatnonzero(nodes.column == k)
            distinct, which = np.unique(threshold[at], return_inverse=True)
            moved, flipped[at] = replace(column, steps=steps).sources_of(distinct)
            threshold[at] = moved[which]
        else:  # Scalers alone are undone for all columns at once.
            chains[k] = steps
    operands = np.tile(Scaler().operands, (max(map(len, chains.values()), default=0), len(columns), 1))
    for k, chain in chains.items():
        for depth, scaler in enumerate(chain):
            operands[depth, k] = scaler.operands
    nodes = replace(nodes, threshold=threshold).swapped(flipped)
    return unscaled(nodes, [Scaler(*stage.T) for stage in operands]), bare
