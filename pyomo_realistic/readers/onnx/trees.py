"""The three tree operators of ai.onnx.ml, as tables of nodes."""

from typing import Any

import numpy as np

from ...errors import UnsupportedError
from ...numerics import Array
from ...predictors.network.layers import dense
from ...predictors.trees import TreeEnsemble
from ..trees.tables import tree_ensemble
from .assembly import AffineForm
from .classical import binary_probabilities, class_labels, transformed
from .operation import Labels, Operation, operator
from .splits import MODES, Splits, on_inputs
from .tensors import Tensor, Vector, add, concatenate, scale

_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")


def ensemble(trees: Vector, after: AffineForm) -> TreeEnsemble:
    """The vector's trees, with the affine steps that follow them folded into their leaves."""
    splits, matrix = trees.detail, dense(after.matrix)
    nodes = on_inputs(splits._replace(value=splits.value @ matrix), trees.argument)
    try:
        return tree_ensemble(nodes, after.bias, trees.ancestry()[0].size)
    except UnsupportedError as error:
        raise UnsupportedError(
            "The ONNX trees have so many BRANCH_EQ or BRANCH_MEMBER splits that writing them as thresholds "
            "takes millions of nodes. Pass the original model, whose categories are known."
        ) from error


@operator("ai.onnx.ml.TreeEnsembleRegressor")
def _regressor(op: Operation) -> Tensor:
    splits = _listed_splits(op, "target", op.setting("n_targets", default=1))
    total = _total(op, splits, op.setting("aggregate_function", default="SUM"))
    return transformed(_with_base(op, total), op.setting("post_transform", default="NONE"))


@operator("ai.onnx.ml.TreeEnsembleClassifier")
def _classifier(op: Operation) -> list[Labels | Tensor]:
    classes, transform = class_labels(op), op.setting("post_transform", default="NONE")
    total = _with_base(op, _total(op, _listed_splits(op, "class", len(classes)), "SUM"))
    shares = transform == "NONE" and bool((op.array("class_weights") >= 0).all())
    voted = np.unique(op.array("class_ids"))
    if len(classes) == 2 and len(voted) == 1:
        # Two classes come as one score, which is the second class's whatever its id.
        score = total[:, voted]
        if transform == "LOGISTIC":
            shown = binary_probabilities(score)
        else:
            shown = transformed(concatenate([add(scale(score, -1), float(shares)), score], axis=1), transform)
    else:
        shown = transformed(total, transform)
    return [Labels(classes, shown, op.output_names[1], shares), shown]


@operator("ai.onnx.ml.TreeEnsemble")
def _ensemble(op: Operation) -> Tensor:
    mode, weights = op.array("nodes_modes").astype(int), op.array("leaf_weights")
    value = np.zeros((len(mode) + len(weights), op.setting("n_targets", default=1)))
    value[len(mode) + np.arange(len(weights)), op.array("leaf_targetids")] = weights
    listed = op.array("membership_values").astype(float)
    sets = [part[~np.isnan(part)] for part in np.split(listed, np.flatnonzero(np.isnan(listed)))]

    def with_leaves(array: Array, fill: Any) -> Array:
        return np.concatenate([array, np.full(len(weights), fill)])

    def child(side: str) -> Array:
        return with_leaves(op.array(f"nodes_{side}nodeids") + len(mode) * op.array(f"nodes_{side}leafs"), 0)

    splits = Splits(
        roots=op.array("tree_roots"),
        mode=with_leaves(mode, MODES.index("LEAF")),
        column=with_leaves(op.array("nodes_featureids"), 0),
        limit=with_leaves(op.array("nodes_splits"), 0.0),
        if_true=child("true"),
        if_false=child("false"),
        value=value,
        members=dict(zip(np.flatnonzero(mode == MODES.index("BRANCH_MEMBER")).tolist(), sets, strict=False)),
    )
    total = _total(op, splits, _AGGREGATES[op.setting("aggregate_function", default=1)])
    return transformed(total, _TRANSFORMS[op.setting("post_transform", default=0)])


def _listed_splits(op: Operation, prefix: str, n_outputs: int) -> Splits:
    """The older operators name each node by a pair (tree, node), and list the leaves' votes apart."""
    trees, ids = op.array("nodes_treeids"), op.array("nodes_nodeids")
    stride = ids.max() + 1
    keys = trees * stride + ids
    order = np.argsort(keys)

    def position(tree: Array, node: Array) -> Array:
        found = order[np.searchsorted(keys, tree * stride + node, sorter=order)]
        if (ids[found] != node).any() or (trees[found] != tree).any():
            raise ValueError("it refers to a node that does not exist")
        return found

    mode = np.array(list(map(MODES.index, op.setting("nodes_modes"))))
    leaf = mode == MODES.index("LEAF")
    if_true, if_false = (
        position(trees, np.where(leaf, ids, op.array(f"nodes_{side}nodeids"))) for side in ("true", "false")
    )
    value = np.zeros((len(ids), n_outputs))
    voters = position(op.array(f"{prefix}_treeids"), op.array(f"{prefix}_nodeids"))
    np.add.at(value, (voters, op.array(f"{prefix}_ids")), op.array(f"{prefix}_weights"))
    roots = np.unique(trees, return_index=True)[1]
    return Splits(roots, mode, op.array("nodes_featureids"), op.array("nodes_values"), if_true, if_false, value, {})


def _total(op: Operation, splits: Splits, aggregate: str) -> Tensor:
    if aggregate not in ("SUM", "AVERAGE"):
        raise UnsupportedError(f"its aggregate_function is {aggregate}; SUM and AVERAGE are supported.")
    x = op.tensor()
    if splits.column[splits.mode != MODES.index("LEAF")].max(initial=0) >= x.size:
        raise ValueError(f"it splits on a feature beyond the {x.size} that it is given")
    total = Vector(splits.value.shape[1], [(x, None)], kind="trees", detail=splits).tensor((1, -1))
    return scale(total, 1 / len(splits.roots)) if aggregate == "AVERAGE" else total


def _with_base(op: Operation, total: Tensor) -> Tensor:
    base = op.array("base_values")
    return add(total, base) if base.size else total
