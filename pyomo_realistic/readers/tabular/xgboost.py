"""XGBoost's estimators and boosters, read from the JSON form of the model."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from ...numerics import FLOAT32_PRECISION, Array
from ...predictors.links import LINKS, Link
from ...predictors.network import Network
from ...predictors.network.sorting import sorting_network
from ..trees.tables import NodeTable, divert, in_output, join
from ..trees.thresholds import largest_left
from .columns import Table, category_index, entering
from .kinds import kind_of, obstacle_in, several_labels, untrained, unusable
from .reading import Forest, Reading, classes_of
from .settings import require_known_fields

KINDS = ("Booster", "XGBClassifier", "XGBModel", "XGBRanker", "XGBRegressor", "XGBRFClassifier", "XGBRFRegressor")

_LINKS: dict[str, Link] = {
    **dict.fromkeys(["reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror"], "identity"),
    **dict.fromkeys(["reg:absoluteerror", "reg:quantileerror"], "identity"),
    **dict.fromkeys(["rank:map", "rank:ndcg", "rank:pairwise"], "identity"),
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie", "survival:aft", "survival:cox"], "exp"),
    **dict.fromkeys(["binary:logistic", "reg:logistic"], "sigmoid"),
    **dict.fromkeys(["multi:softmax", "multi:softprob"], "softmax"),
}
_FIELDS = """
    base_score base_weights boost_from_average boosted_rounds categories categories_nodes categories_segments
    categories_sizes cats default_left enc feature_names feature_segments feature_types gbtree gbtree_model_param
    gradient_booster id iteration_indptr leaf_weights learner learner_model_param left_children loss_changes model name
    num_class num_deleted num_feature num_nodes num_parallel_tree num_target num_trees offsets parents right_children
    size_leaf_vector sorted_idx split_conditions split_indices split_type sum_hessian tree_info tree_param trees type
    utf8_bytes values version weight_drop weights
"""
# `predict` refuses integer labels of another type than those in training.
_LABEL_TYPES = dict(enumerate(["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"], start=9))
_SORTS_QUANTILES = _STORES_WHOLE_LABELS = [3, 4]  # The first version that does.


@dataclass(frozen=True, eq=False)
class BoosterEstimator:
    """A `Booster` with the methods of an estimator."""

    booster: Any
    classifies: bool

    def predict_proba(self, table: Any) -> Array:
        margin = self._predict(table, output_margin=True)  # `multi:softmax` predicts labels only.
        return softmax(margin if margin.shape[1] > 1 else np.hstack([0 * margin, margin]), axis=1)

    def predict(self, table: Any) -> Array:
        return self.predict_proba(table).argmax(axis=1) if self.classifies else self._predict(table)

    def _predict(self, table: Any, **options: Any) -> Array:
        import xgboost

        matrix = xgboost.DMatrix(table, enable_categorical=True)
        return self.booster.predict(matrix, **options).reshape(len(table), -1).astype(float)


def as_estimator(booster: Any, reading: Reading | None) -> Any:
    return BoosterEstimator(booster, reading is not None and reading.classes is not None)


def read(model: Any, table: Table) -> Reading:
    is_booster = kind_of(model) == "Booster"
    try:
        saved = (model if is_booster else model.get_booster()).save_raw("json")
    except ValueError as error:
        raise untrained(model) from error
    document = json.loads(saved)
    learner, version = document["learner"], document["version"]
    objective, sizes = learner["objective"]["name"], learner["learner_model_param"]
    link = _LINKS.get(objective, "identity")
    n_outputs = max(int(sizes["num_class"]), int(sizes["num_target"]))
    # The base score is stored after the link, except before a softmax.
    base = np.zeros(n_outputs) + np.array(json.loads(sizes["base_score"]), dtype=np.float32)
    base = (LINKS[link].inverse or np.asarray)(base)
    table = entering(table, model, int(sizes["num_feature"]), learner["feature_names"] or None)
    require_known_fields(model, _fields(document), _FIELDS)
    missing = np.nan if is_booster or model.missing is None else model.missing

    booster = learner["gradient_booster"]
    body: Network | Forest
    if booster["name"] == "gblinear":
        if not np.isnan(missing) and missing != 0:
            raise obstacle_in(model, f"booster='gblinear' and missing={missing}")
        weights = _floats(booster["model"]["weights"]).reshape(-1, n_outputs)
        body = Network([], weights[:-1], weights[-1] + base[0])  # One base score serves all outputs.
    else:
        forest = booster.get("gbtree", booster)["model"]
        # An estimator predicts with its best iteration, and a Booster with all.
        best = None if is_booster else learner["attributes"].get("best_iteration")
        count = len(forest["trees"]) if best is None else forest["iteration_indptr"][int(best) + 1]
        if not count:
            raise untrained(model)
        tree_weights = forest.get("weight_drop") or booster.get("weight_drop") or [1.0] * count
        nodes = _nodes(forest, tree_weights[:count], n_outputs)
        table = table.with_codes(_codes(model, learner["feature_types"], forest, nodes, version), model)
        if table.sparse:  # A zero that is not stored is missing.
            nodes = divert(nodes, np.nextafter(0, -1), 0.0)
        if not np.isnan(missing):
            nodes = divert(nodes, *largest_left(np.float32(missing), strict=[True, False], dtype=np.float32))
        body = Forest(nodes, base)

    if objective not in _LINKS:  # Only now are the categories known, which a search without a proof needs too.
        raise obstacle_in(model, f"the objective {objective!r}")
    reading, classes = Reading(table, body, link, precision=FLOAT32_PRECISION), classes_of(model)
    if objective == "reg:quantileerror" and n_outputs > 1 and version >= _SORTS_QUANTILES:
        return reading.then(sorting_network(n_outputs))
    if is_booster and (link == "softmax" or (objective == "binary:logistic" and n_outputs == 1)):
        classes = tuple(range(max(2, n_outputs)))
    if classes is None:
        return reading
    if link not in ("sigmoid", "softmax"):
        raise obstacle_in(model, f"the objective {objective!r}", "Use 'binary:logistic' or 'multi:softprob'.")
    if link == "sigmoid" and n_outputs > 1:
        raise several_labels(model)
    return replace(reading, link="identity", classes=classes, probability="logits")


def _fields(part: Any) -> Iterator[tuple[str, Any]]:
    """The fields at every depth. The attributes are the user's notes, and an objective's fields are for fitting."""
    if isinstance(part, dict):
        for name, value in part.items():
            if name not in ("attributes", "objective"):
                yield name, value
                yield from _fields(value)
    elif isinstance(part, list) and part and isinstance(part[0], dict):
        for entry in part:
            yield from _fields(entry)


def _floats(numbers: Any) -> Array:
    """The text holds just enough digits to tell float32 values apart."""
    return np.array(numbers, dtype=np.float32).astype(float)


def _nodes(forest: dict[str, Any], weights: list[float], n_outputs: int) -> NodeTable:
    trees = zip(forest["trees"], forest["tree_info"], weights, strict=False)
    nodes = join([_tree(tree, output, weight, n_outputs) for tree, output, weight in trees])
    nodes = replace(nodes, threshold=largest_left(nodes.threshold, strict=True, dtype=np.float32))
    return nodes.swapped(np.isnan(nodes.threshold))  # The listed categories go right.


def _tree(tree: dict[str, Any], output: int, weight: float, n_outputs: int) -> NodeTable:
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    threshold = _floats(tree["split_conditions"])
    value, width = weight * threshold, int(tree["tree_param"]["size_leaf_vector"])
    if width > 1:  # Newer versions keep vector leaves apart, at the index in `right_children`.
        rows = np.where(left < 0, right, 0) if "leaf_weights" in tree else slice(None)
        value = weight * _floats(tree.get("leaf_weights", tree["base_weights"])).reshape(-1, width)[rows]
    on_set = np.array(tree["categories_nodes"], dtype=int)
    threshold[on_set] = np.nan
    return NodeTable(
        roots=np.zeros(1, int),
        column=np.where(left < 0, -1, tree["split_indices"]),
        threshold=threshold,
        left=left,
        right=right,
        value=in_output(value, output, n_outputs),
        missing_left=np.array(tree["default_left"], dtype=bool),
        members=np.column_stack([np.repeat(on_set, tree["categories_sizes"]), tree["categories"]]).astype(int),
    )


def _codes(
    model: Any, types: list[str], forest: dict[str, Any], nodes: NodeTable, version: list[int]
) -> dict[int, pd.Index]:
    """The categories of each categorical column: the labels where the model stores them, else the codes."""
    stored, codes = forest.get("cats", {}).get("enc"), {}
    for j in (j for j, kind in enumerate(types) if kind == "c"):
        if stored and len(labels := _labels(model, stored[j], version)):
            codes[j] = category_index(labels)
        else:
            listed = nodes.members[nodes.column[nodes.members[:, 0]] == j, 1]
            codes[j] = pd.RangeIndex(listed.max(initial=0) + 2)  # The last stands for all that no split lists.
    return codes


def _labels(model: Any, stored: dict[str, Any], version: list[int]) -> Any:
    if "offsets" not in stored:
        return pd.Index(stored["values"], dtype=_LABEL_TYPES.get(stored["type"]))
    text = bytes(byte % 256 for byte in stored.get("utf8_bytes") or stored.get("values", ()))  # `values` are signed.
    if text.isascii() or version >= _STORES_WHOLE_LABELS:
        with suppress(UnicodeDecodeError):  # An older version may have fitted the model.
            return [text[start:stop].decode() for start, stop in pairwise(stored["offsets"])]
    raise unusable(model, "category labels that are not ASCII, which XGBoost before 3.4 cuts short,", "Rename them.")
