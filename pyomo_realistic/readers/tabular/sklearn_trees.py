"""scikit-learn's decision trees, forests and boosted trees."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ...numerics import Array
from ..trees.tables import NodeTable, in_output, join, set_bits
from ..trees.thresholds import largest_left
from .columns import Table
from .kinds import kind_of, obstacle_in
from .reading import Forest, Reading, classes_of
from .settings import require_known_fields
from .transformers import transform

_NODE_FIELDS = """
    feature impurity left_cat_bitset left_child missing_go_to_left n_node_samples right_child split_kind threshold
    weighted_n_node_samples
"""
_HISTOGRAM_NODE_FIELDS = """
    bin_threshold bitset_idx count depth feature_idx gain is_categorical is_leaf left missing_go_to_left num_threshold
    right value
"""
_ON_BITSET, _ON_HASH = 1, 2  # The values of `split_kind` that split categories.


def _tree(estimator: Any, value: Array) -> NodeTable:
    tree = estimator.tree_
    stored = tree.__getstate__()["nodes"]
    require_known_fields(estimator, _fields(stored), _NODE_FIELDS)
    children, missing_left = (tree.children_left, tree.children_right), stored["missing_go_to_left"] > 0
    nodes = NodeTable(np.zeros(1, int), tree.feature, tree.threshold, *children, value, missing_left)
    if "split_kind" not in stored.dtype.names or tree.split_kind.max() < _ON_BITSET:
        return nodes
    if tree.split_kind.max() > _ON_HASH:
        raise obstacle_in(estimator, f"split_kind={tree.split_kind.max()}, which its reader does not know,")
    on_bitset, on_hash = (np.flatnonzero(tree.split_kind == kind) for kind in (_ON_BITSET, _ON_HASH))
    bitsets = stored["left_cat_bitset"]
    listed = _members(bitsets[on_bitset], on_bitset)
    hashed = _hashed_members(bitsets[on_hash, 0], tree._n_categories[tree.feature[on_hash]], on_hash)
    threshold = np.where(tree.split_kind >= _ON_BITSET, np.nan, tree.threshold)
    return replace(nodes, threshold=threshold, members=np.vstack([listed, hashed]))


def _fields(nodes: Any) -> Iterator[tuple[str, Array]]:
    return ((name, nodes[name]) for name in nodes.dtype.names)


def _members(bitsets: Array, nodes: Array) -> Array:
    return set_bits(bitsets.ravel(), np.full(len(nodes), bitsets.shape[1]), nodes)


def _hashed_members(seeds: Array, counts: Array, nodes: Array) -> Array:
    """A random split sends a code left if its hash is odd: `mix_uint32` in sklearn/tree/_utils.pxd."""
    owner, code = np.nonzero(np.arange(counts.max(initial=0)) < counts[:, None])
    mixed = seeds[owner] ^ code.astype(np.uint32)
    mixed = (mixed ^ (mixed >> 16)) * np.uint32(0x7FEB352D)
    mixed = (mixed ^ (mixed >> 15)) * np.uint32(0x846CA68B)
    return np.column_stack([nodes[owner], code])[(mixed ^ (mixed >> 16)) % 2 == 1]


def _codes_first(encoder: Any, table: Table, categorical: Array) -> Table:
    """The output of a model's own preprocessor: the codes of the categorical columns, then the other columns."""
    codes = transform(encoder, table.take(np.flatnonzero(categorical)))
    return table.holding(codes.columns + table.take(np.flatnonzero(~categorical)).columns)


def _in_float32(trees: list[NodeTable]) -> NodeTable:
    """These trees cast their inputs to float32, and compare them with float64 thresholds."""
    nodes = join(trees)
    return replace(nodes, threshold=largest_left(nodes.threshold, dtype=np.float32))


def _forest(model: Any, table: Table) -> Reading:
    classes, trees = classes_of(model), getattr(model, "estimators_", [model])
    if (categorical := getattr(model, "is_categorical_", None)) is not None:
        if model._categorical_encoder is None:
            raise obstacle_in(model, "categories that only its forest can encode", "Give the forest.")
        # These models put the columns back in their first order.
        places = np.argsort(np.argsort(~categorical, kind="stable"))
        table = _codes_first(model._categorical_encoder, table, categorical).take(places)
    nodes = _in_float32([_tree(tree, tree.tree_.value.reshape(tree.tree_.node_count, -1)) for tree in trees])
    forest = Forest(nodes, np.zeros(nodes.value.shape[1]))
    reading = Reading(table, forest, classes=classes, probability="shares" if classes else None)
    return reading.scaled(1 / len(trees))


def _boosting(model: Any, table: Table) -> Reading:
    classes, n_outputs = classes_of(model), model.estimators_.shape[1]
    trees = [
        _tree(tree, in_output(model.learning_rate * tree.tree_.value, k, n_outputs))
        for (_, k), tree in np.ndenumerate(model.estimators_)
    ]
    nodes = _in_float32(trees)
    if model.loss == "exponential":
        nodes = replace(nodes, value=2 * nodes.value)  # That loss fits half the logit.
    forest = Forest(nodes, _start(model, n_outputs))
    if classes is None:
        return Reading(table, forest)
    # Its `predict` tests `score >= 0`, where the other classifiers test `score > 0`.
    reading = Reading(table, forest, classes=classes, probability="logits", second_wins_ties=n_outputs == 1)
    return replace(reading, decisions=reading.scaled(0.5).scores()) if model.loss == "exponential" else reading


def _start(model: Any, n_outputs: int) -> Array:
    """The scores before the first tree."""
    first = model.init_
    if first == "zero":
        return np.zeros(n_outputs)
    if kind_of(first) == "DummyRegressor":
        return np.ravel(first.constant_).astype(float)
    if kind_of(first) != "DummyClassifier" or first.strategy != "prior":
        raise obstacle_in(model, f"init={type(first).__name__}", "Use the default, or init='zero'.")
    logs = np.log(np.maximum(first.class_prior_, np.finfo(float).eps))
    return np.diff(logs) if n_outputs == 1 else logs - logs.mean()


def _histogram_boosting(model: Any, table: Table) -> Reading:
    """The trees, their start and their encoder have no public attributes."""
    if model.is_categorical_ is not None:
        table = _codes_first(model._preprocessor.named_transformers_["encoder"], table, model.is_categorical_)
    base = np.ravel(model._baseline_prediction).astype(float)
    trees = [_histogram_tree(model, tree, k, len(base)) for step in model._predictors for k, tree in enumerate(step)]
    forest, classes = Forest(join(trees), base), classes_of(model)
    if classes is not None:
        return Reading(table, forest, classes=classes, probability="logits")
    return Reading(table, forest, link="exp" if model.loss in ("poisson", "gamma") else "identity")


def _histogram_tree(model: Any, tree: Any, output: int, n_outputs: int) -> NodeTable:
    nodes = tree.nodes
    require_known_fields(model, _fields(nodes), _HISTOGRAM_NODE_FIELDS)
    on_set = np.flatnonzero(nodes["is_categorical"] > nodes["is_leaf"])
    threshold = nodes["num_threshold"].copy()
    threshold[on_set] = np.nan
    return NodeTable(
        roots=np.zeros(1, int),
        column=np.where(nodes["is_leaf"], -1, nodes["feature_idx"]),
        threshold=threshold,
        left=nodes["left"],
        right=nodes["right"],
        value=in_output(nodes["value"], output, n_outputs),
        missing_left=nodes["missing_go_to_left"],
        members=_members(tree.raw_left_cat_bitsets[nodes["bitset_idx"][on_set]], on_set),
    )


RULES: dict[str, Callable[[Any, Table], Reading]] = {
    family + task: rule
    for family, rule in {
        **dict.fromkeys(["DecisionTree", "ExtraTree", "ExtraTrees", "RandomForest"], _forest),
        "GradientBoosting": _boosting,
        "HistGradientBoosting": _histogram_boosting,
    }.items()
    for task in ("Classifier", "Regressor")
}
