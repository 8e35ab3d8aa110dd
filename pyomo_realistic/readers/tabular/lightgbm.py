"""LightGBM's estimators and boosters, read from the text form of the model, which holds every bit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...numerics import Array
from ...predictors.links import Link
from ..trees.tables import NodeTable, divert, in_output, join, set_bits
from .columns import Table, entering
from .kinds import kind_of, obstacle_in, untrained
from .lightgbm_categories import categories
from .reading import Forest, Reading, classes_of
from .settings import require_known_fields

KINDS = ("Booster", "LGBMClassifier", "LGBMModel", "LGBMRanker", "LGBMRegressor")

_LINKS: dict[str, Link] = {
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair", "quantile", "mape"], "identity"),
    **dict.fromkeys(["custom", "lambdarank", "rank_xendcg"], "identity"),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], "exp"),
    **dict.fromkeys(["binary", "cross_entropy"], "sigmoid"),
    "multiclass": "softmax",
}
_ZERO = float(np.float32(1e-35))  # LightGBM reads any value of at most this size as zero.
_BELOW_ZERO = float(np.nextafter(-_ZERO, -1))
_INFINITY = 1e300
_ON_SET, _DEFAULT_LEFT, _MISSING_ZERO, _MISSING_NAN = 1, 2, 4, 8  # The bits of `decision_type`.
_FIELDS = """
    cat_boundaries cat_threshold decision_type feature_infos feature_names internal_count internal_value
    internal_weight label_index leaf_count leaf_value leaf_weight left_child max_feature_idx monotone_constraints
    num_cat num_class num_leaves num_tree_per_iteration objective right_child shrinkage split_feature split_gain
    threshold tree_sizes version is_linear leaf_coeff leaf_const leaf_features num_features
"""


@dataclass(frozen=True, eq=False)
class BoosterClassifier:
    """A `Booster` that predicts probabilities, with the methods of a classifier."""

    booster: Any

    def predict_proba(self, table: Any) -> Array:
        shares = self.booster.predict(table)
        return shares if shares.ndim == 2 else np.column_stack([1 - shares, shares])

    def predict(self, table: Any) -> Array:
        return self.predict_proba(table).argmax(axis=1)


def as_estimator(booster: Any, reading: Reading | None) -> Any:
    return booster if reading is None or reading.classes is None else BoosterClassifier(booster)


def read(model: Any, table: Table) -> Reading:
    is_booster = kind_of(model) == "Booster"
    booster = model if is_booster else model.booster_
    # Like `predict`, this stops at the best iteration.
    text, _, footer = booster.model_to_string().partition("\nend of trees")
    header, *trees = map(_fields, text.split("\nTree="))
    if not trees:
        raise untrained(model)
    names = header["feature_names"].split(" ")
    invented = names == [f"Column_{j}" for j in range(len(names))]
    table = entering(table, model, len(names), None if invented else names)
    table = table.with_codes(categories(model, header, footer), model)
    require_known_fields(model, (field for part in (header, *trees) for field in part.items()), _FIELDS)
    if not is_booster and str(model.get_params().get("pred_early_stop")).lower() in ("true", "+"):
        raise obstacle_in(model, "pred_early_stop=True", "Call `set_params(pred_early_stop=False)`.")
    objective, *options = header.get("objective", "custom").split()
    if objective not in _LINKS or any(not option.startswith(("num_class:", "sigmoid:")) for option in options):
        raise obstacle_in(model, f"the objective {header['objective']!r}")

    n_outputs, link = int(header["num_tree_per_iteration"]), _LINKS[objective]
    reading = Reading(table, _forest(trees, n_outputs, len(names)), link)
    steepness = float(dict(option.split(":") for option in options).get("sigmoid", 1))
    raw = reading
    reading = reading.scaled(steepness * (n_outputs / len(trees) if "average_output" in header else 1))

    classes = classes_of(model)
    if is_booster and objective in ("binary", "multiclass"):
        classes = tuple(range(max(2, n_outputs)))
    if classes is None:
        return reading
    if link not in ("sigmoid", "softmax"):
        raise obstacle_in(model, f"the objective {objective!r}", "Use 'binary' or 'multiclass'.")
    decisions = None if steepness == 1 and "average_output" not in header else raw.scores()
    return replace(reading, link="identity", classes=classes, probability="logits", decisions=decisions)


def _fields(section: str) -> dict[str, str]:
    return {key: value for key, _, value in (line.partition("=") for line in section.split("\n"))}


def _forest(trees: list[dict[str, str]], n_outputs: int, n_columns: int) -> Forest:
    """A linear leaf's value holds its slopes too, until the nodes are in their last order."""
    linear = any(tree.get("is_linear") == "1" for tree in trees)
    nodes = _nodes(trees, n_outputs, n_columns * linear)
    table = nodes.value.reshape(len(nodes), n_outputs, -1)
    return Forest(replace(nodes, value=table[:, :, 0]), np.zeros(n_outputs), table[:, :, 1:] if linear else None)


def _nodes(trees: list[dict[str, str]], n_outputs: int, n_slopes: int) -> NodeTable:
    parts = [_tree(tree, t % n_outputs, n_outputs, n_slopes) for t, tree in enumerate(trees)]
    nodes = join([part for part, _ in parts])
    zero_is_missing = np.concatenate([mask for _, mask in parts])
    threshold = np.select(
        [nodes.threshold >= _INFINITY, nodes.threshold <= -_INFINITY, np.abs(nodes.threshold) <= _ZERO],
        [np.inf, -np.inf, np.where(nodes.threshold < 0, _BELOW_ZERO, _ZERO)],
        nodes.threshold,
    )
    return divert(replace(nodes, threshold=threshold), _BELOW_ZERO, _ZERO, zero_is_missing)


def _tree(tree: dict[str, str], output: int, n_outputs: int, n_slopes: int) -> tuple[NodeTable, Array]:
    """The splits, then the leaves; and the splits at which zero counts as missing."""

    def numbers(key: str, dtype: type = int) -> Array:
        return np.fromstring(tree.get(key, ""), dtype=dtype, sep=" ")

    leaves = numbers("leaf_value", float)
    splits, width = len(leaves) - 1, 1 + n_slopes
    value = np.zeros((splits + len(leaves), width))
    value[splits:, 0] = numbers("leaf_const", float) if tree.get("is_linear") == "1" else leaves
    if (counts := numbers("num_features")).any():
        owners = splits + np.repeat(np.arange(len(leaves)), counts)
        value[owners, 1 + numbers("leaf_features")] = numbers("leaf_coeff", float)

    def padded(array: Array, filler: int = 0) -> Array:
        return np.concatenate([array[:splits], np.full(len(leaves), filler)])

    left, right = (padded(numbers(key)) for key in ("left_child", "right_child"))
    flags, threshold = padded(numbers("decision_type")), padded(numbers("threshold", float))
    on_set = np.flatnonzero(flags & _ON_SET)
    members = np.empty((0, 2), dtype=int)
    if len(on_set):  # The threshold of such a split is the index of its bit set.
        owners = on_set[np.argsort(threshold[on_set])]
        members = set_bits(numbers("cat_threshold"), np.diff(numbers("cat_boundaries")), owners)
        threshold[on_set], flags[on_set] = np.nan, 0
    nodes = NodeTable(
        roots=np.zeros(1, int),
        column=padded(numbers("split_feature"), -1),
        threshold=threshold,
        left=np.where(left < 0, splits + ~left, left),
        right=np.where(right < 0, splits + ~right, right),
        value=in_output(value, output * width, n_outputs * width),
        missing_left=np.where(flags & (_MISSING_ZERO | _MISSING_NAN), flags & _DEFAULT_LEFT, threshold >= 0) > 0,
        members=members,
    )
    return nodes, flags & _MISSING_ZERO > 0
