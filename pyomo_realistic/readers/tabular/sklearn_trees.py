"""scikit-learn's decision trees, forests and boosted trees."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...numerics import Array
from ..trees.tables import NodeTable, in_output, join, set_bits
from ..trees.thresholds import largest_left
from .columns import Table
from .kinds import kind_of, refusal
from .reading import Forest, Reading, classes_of
from .transformers import transform


def _tree(estimator: Any, value: Array) -> NodeTable:
    tree = estimator.tree_
    return NodeTable(np.zeros(1, int), tree.feature, tree.threshold, tree.children_left, tree.children_right, value)


def _in_float32(trees: list[NodeTable]) -> NodeTable:
    """These trees cast their inputs to float32, and compare them with float64 thresholds."""
    nodes = join(trees)
    return replace(nodes, threshold=largest_left(nodes.threshold, dtype=np.float32))


def _forest(model: Any, table: Table) -> Reading:
    classes, trees = classes_of(model), getattr(model, "estimators_", [model])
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
    return Reading(table, forest, classes=classes, probability="logits" if classes else None)


def _start(model: Any, n_outputs: int) -> Array:
    """The scores before the first tree."""
    first = model.init_
    if first == "zero":
        return np.zeros(n_outputs)
    if kind_of(first) == "DummyRegressor":
        return np.ravel(first.constant_).astype(float)
    if kind_of(first) != "DummyClassifier" or first.strategy != "prior":
        raise refusal(model, f"init={type(first).__name__}", "Use the default, or init='zero'.")
    logs = np.log(np.maximum(first.class_prior_, np.finfo(float).eps))
    return np.diff(logs) if n_outputs == 1 else logs - logs.mean()


def _histogram_boosting(model: Any, table: Table) -> Reading:
    """The trees, their start and their encoder have no public attributes."""
    if model.is_categorical_ is not None:
        encoder = model._preprocessor.named_transformers_["encoder"]
        codes = transform(encoder, table.take(np.flatnonzero(model.is_categorical_)))
        table = table.holding(codes.columns + table.take(np.flatnonzero(~model.is_categorical_)).columns)
    base = np.ravel(model._baseline_prediction).astype(float)
    trees = [_histogram_tree(tree, k, len(base)) for step in model._predictors for k, tree in enumerate(step)]
    forest, classes = Forest(join(trees), base), classes_of(model)
    if classes is not None:
        return Reading(table, forest, classes=classes, probability="logits")
    return Reading(table, forest, link="exp" if model.loss in ("poisson", "gamma") else "identity")


def _histogram_tree(tree: Any, output: int, n_outputs: int) -> NodeTable:
    nodes = tree.nodes
    on_set = np.flatnonzero(nodes["is_categorical"] > nodes["is_leaf"])
    bitsets = tree.raw_left_cat_bitsets[nodes["bitset_idx"][on_set]]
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
        members=set_bits(bitsets.ravel(), np.full(len(on_set), bitsets.shape[1]), on_set),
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
