"""CatBoost's models, read from their JSON form."""

import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import logit

from ...errors import InputError
from ...features import Hashed, plain
from ...predictors.links import Link
from ..trees.tables import NodeTable, join
from ..trees.thresholds import largest_left
from .columns import Column, Table, entering
from .kinds import kind_of, obstacle_in, untrained
from .reading import Forest, Reading, classes_of

KINDS = ("CatBoost", "CatBoostClassifier", "CatBoostRanker", "CatBoostRegressor")

_LOGITS = ("Logloss", "CrossEntropy", "MultiClass")
_LINKS: dict[str, Link] = {"Poisson": "exp", "Tweedie": "exp"}


def _saved(model: Any, pool: Any = None) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(str(path := Path(folder, "model.json")), format="json", pool=pool)
        return json.loads(path.read_text(encoding="utf-8"))


@dataclass(frozen=True, eq=False)
class _Hasher:
    """A model stores only its labels' hashes, but it saves those of any table that is saved with it."""

    first_tree: Any
    name: Any
    known: dict[str, int] = field(default_factory=dict)

    def __call__(self, label: Any) -> int:
        import catboost

        whole = isinstance(label, float) and label.is_integer()
        if not (whole or isinstance(plain(label), str | int)):
            raise InputError(f"CatBoost takes text or whole numbers as the labels of {self.name!r}, not {label!r}.")
        if (text := str(int(label) if whole else label)) not in self.known:
            positions, names = self.first_tree.get_cat_feature_indices(), self.first_tree.feature_names_
            row = [text if j in positions else 0.0 for j in range(len(names))]
            saved = _saved(self.first_tree, catboost.Pool([row], cat_features=positions, feature_names=names))
            self.known[text] = saved["features_info"]["cat_features_hash"][0]["hash"] % 2**32
        return self.known[text]


def read(model: Any, table: Table) -> Reading:
    if not model.is_fitted():
        raise untrained(model)
    names = model.feature_names_
    table = entering(table, model, len(names), None if names == list(map(str, range(len(names)))) else names)
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise obstacle_in(model, "text or embedding features")
    saved = _saved(model)
    info, (scale, bias) = saved["features_info"], saved["scale_and_bias"]
    table, places = _with_indicators(model, table, info.get("categorical_features", []))
    if info.get("ctrs"):
        raise obstacle_in(
            model, "target statistics of categories", "Fit it with a `one_hot_max_size` that covers them."
        )
    numbers = {each["feature_index"]: each for each in info.get("float_features", [])}
    trees = [_oblivious(tree, len(bias)) for tree in saved.get("oblivious_trees", [])] or saved["trees"]
    nodes = join([_nodes(tree, numbers, places, len(bias)) for tree in trees])
    nodes = replace(nodes, threshold=largest_left(nodes.threshold, dtype=np.float32))
    reading = Reading(table, Forest(nodes, np.zeros(len(bias)))).scaled(scale, np.array(bias))

    loss = saved["model_info"].get("params", {}).get("loss_function", {}).get("type")
    if kind_of(model) != "CatBoostClassifier":
        return replace(
            reading, link=_LINKS.get(loss, "identity") if kind_of(model) == "CatBoostRegressor" else "identity"
        )
    if loss not in _LOGITS:
        raise obstacle_in(model, f"the loss {loss!r}")
    threshold = float(logit(model.get_probability_threshold())) if len(bias) == 1 else 0.0
    return replace(reading, classes=classes_of(model), probability="logits", threshold=threshold)


def _with_indicators(model: Any, table: Table, categorical: list[Any]) -> tuple[Table, dict[tuple[int, int], int]]:
    """The table with a 0/1 column for each label that is split on, and those columns by feature and hash."""
    columns, places, first_tree = list(table.columns), {}, None
    for each in categorical:
        column, hashes = columns[each["flat_feature_index"]], each.get("values", [])
        untouched = isinstance(column, Column) and replace(column, blank=np.nan).is_raw
        if not isinstance(column, Column) or not untouched or column.feature in table.schema.labels:
            raise obstacle_in(model, "categories that an earlier step has computed")
        if first_tree is None:
            first_tree = model.copy()
            first_tree.shrink(1)
        hasher = _Hasher(first_tree, model.feature_names_[each["flat_feature_index"]])
        kind = Hashed(None, None, column.fill, hashes=tuple(own % 2**32 for own in hashes), hash_of=hasher)
        if isinstance(known := table.schema.kinds.get(column.feature), Hashed):
            kind = replace(kind, hashes=tuple(dict.fromkeys(known.hashes + kind.hashes)))
        table.schema.kinds[column.feature] = kind
        for own in hashes:
            places[each["feature_index"], own] = len(columns)
            columns.append(Column(column.feature, blank=None, part=2 + kind.hashes.index(own % 2**32)))
    return table.holding(columns), places


def _oblivious(tree: dict[str, Any], n_outputs: int) -> dict[str, Any]:
    """As nested nodes. The last split gives the highest bit of a leaf's number."""

    def node(splits: list[Any], values: Any) -> dict[str, Any]:
        if not splits:
            return {"value": values[0]}
        half = len(values) // 2
        return {
            "split": splits[-1],
            "left": node(splits[:-1], values[:half]),
            "right": node(splits[:-1], values[half:]),
        }

    return node(tree["splits"] or [], np.reshape(tree["leaf_values"], (-1, n_outputs)))


def _nodes(root: dict[str, Any], numbers: dict[int, Any], places: dict[Any, int], n_outputs: int) -> NodeTable:
    def rows(waiting: list[Any]) -> Iterator[tuple[Any, ...]]:
        for node in waiting:
            if (split := node.get("split")) is None:
                yield -1, 0.0, 0, 0, np.zeros(n_outputs) + node["value"], False
                continue
            if split["split_type"] == "OneHotFeature":
                test, missing_left = (places[split["cat_feature_index"], split["value"]], 0.5), True
            else:
                feature = numbers[split["float_feature_index"]]
                test = feature["flat_feature_index"], float(np.float32(split["border"]))
                missing_left = feature["nan_value_treatment"] != "AsTrue"
            yield *test, len(waiting), len(waiting) + 1, np.zeros(n_outputs), missing_left
            waiting += node["left"], node["right"]

    column, threshold, left, right, value, missing_left = map(np.array, zip(*rows([root]), strict=True))
    return NodeTable(np.zeros(1, int), column, threshold.astype(float), left, right, value, missing_left)
