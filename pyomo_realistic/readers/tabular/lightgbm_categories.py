"""Which columns of a LightGBM model hold categories.

The model lists the labels of the pandas `category` columns in order, but not which columns those were. They are
usually its categorical features. But an ordered category is a numeric feature, and integers can be declared
categorical, so the lists are aligned with the values that each column had in training.
"""

import json
import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from ...features import listing
from ...numerics import Array
from .columns import category_index
from .kinds import unusable

# The evidence that a column held a list's codes. Labels that are not numbers cannot be confused with a numeric
# column's values in silence, so for them the usual case outweighs an exact span.
_CATEGORICAL, _EXACT_SPAN, _CATEGORICAL_TEXT, _IMPOSSIBLE = 1, 2, 3, -1e9
_ADVICE = "Give each categorical feature the dtype `category`, and give ordered categories as numbers."


def categories(model: Any, header: dict[str, str], footer: str) -> dict[int, pd.Index]:
    """The categories of each column that has some, by position."""
    infos = header["feature_infos"].split(" ")
    codes = {
        j: pd.Index(sorted({int(code) for code in info.split(":")} - {-1}))
        for j, info in enumerate(infos)
        if info != "none" and not info.startswith("[")
    }
    stored = json.loads(footer.rpartition("pandas_categorical:")[2])
    if not stored:
        return codes
    declared = re.search(r"\[categorical_feature: ([\d,]+)\]", footer)
    categorical = sorted({*codes, *(map(int, declared[1].split(",")) if declared else ())})
    spans = np.full((len(infos), 2), np.nan)  # LightGBM records nothing of a column that it cannot split.
    for j, info in enumerate(infos):
        if info != "none":
            spans[j] = (codes[j].min(), codes[j].max()) if j in codes else info.strip("[]").split(":")
    evidence = np.array([_evidence(labels, spans, categorical) for labels in stored])

    totals = _totals(evidence)
    lists, positions = np.nonzero(totals == totals.max())
    if totals.max() < 0 or len(lists) != len(stored):
        raise unusable(model, "pandas `category` columns that cannot be told from its other columns", _ADVICE)
    if positions.tolist() != categorical and (totals >= 0).sum() > len(stored):
        names = np.array(header["feature_names"].split(" "))[positions]
        warnings.warn(
            "LightGBM does not record which columns had the dtype `category`. By their values in training they "
            f"are taken to be {listing(names)}. If that is wrong, so are the predictions. {_ADVICE}",
            stacklevel=2,
        )
    return codes | {int(j): category_index(labels) for j, labels in zip(positions, stored, strict=True)}


def _evidence(labels: list[Any], spans: Array, categorical: list[int]) -> Array:
    low, high = spans.T
    evidence = np.where((low == 0) & (high == len(labels) - 1), _EXACT_SPAN, 0.0)
    evidence[categorical] += _CATEGORICAL_TEXT if any(isinstance(label, str) for label in labels) else _CATEGORICAL
    return np.where((low < 0) | (high >= len(labels)) | (spans % 1 > 0).any(axis=1), _IMPOSSIBLE, evidence)


def _totals(evidence: Array) -> Array:
    """For each list and column, the most evidence of an alignment that keeps the order and pairs the two."""

    def up_to(table: Array) -> Array:
        best = table.copy()
        for k in range(1, len(best)):
            best[k] += np.append(_IMPOSSIBLE, np.maximum.accumulate(best[k - 1])[:-1])
        return best

    return up_to(evidence) + np.flip(up_to(np.flip(evidence))) - evidence
