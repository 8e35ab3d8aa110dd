"""Realism constraints as `Cases`, and how their answers stand in them."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..numerics import Array
from ..regions.cases import BESIDE, Cases
from .values import constant_columns, present

STATUSES = REALISTIC, OTHERWISE, UNREALISTIC, FAR, NO_ANSWER = (
    "realistic",
    "otherwise",
    "not realistic",
    "far context",
    "no answer",
)


def cases_of(blocks: Sequence[Any], example: Any, contexts: Array, points: Array) -> Cases:
    """For blocks with the region of `example`. `points` has their columns outside the context: NaN where one moves.

    A fallback keeps the fixed value of each column that it does not name.
    """
    region = example.region
    cases = (
        region.cases(contexts).with_blanks(points)
        if region.context
        else Cases.alike(region, example.features, len(blocks))
    )
    if all(block.fallback is None for block in blocks):
        return cases
    fallbacks = np.where([[block.fallback is not None] for block in blocks], points, np.nan)
    for j, feature in enumerate(cases.features):
        naming = [k for k, block in enumerate(blocks) if feature.name in (block.fallback or ())]
        values = [present(blocks[k].fallback[feature.name]) for k in naming]
        fallbacks[naming, cases.features.columns(j)] = np.nan
        if known := [k for k, value in zip(naming, values, strict=True) if not pd.isna(value)]:
            values = [value for value in values if not pd.isna(value)]
            fallbacks[known, cases.features.columns(j)] = constant_columns(
                feature, values, [blocks[k] for k in known], lenient=False
            )
    return replace(cases, fallbacks=fallbacks)


class Standing(NamedTuple):
    """For each answer. `usual` has the usual value of each numeric decision, where the region has a context."""

    cases: Cases
    points: Array
    statuses: list[str]
    scores: Array
    usual: dict[Hashable, Array]


def standing(blocks: Sequence[Any], points: Array, example: Any) -> Standing:
    """Of blocks with the region of `example`, at their encoded points."""
    region, each = example.region, np.arange(len(blocks))
    contexts, points = points[:, region.is_context], points[:, ~region.is_context]
    if not blocks:
        return Standing(Cases.alike(region, example.features, 0), points, [], np.empty(0), {})
    cases = cases_of(blocks, example, contexts, points)
    tests = [cases.is_realistic(each, points), cases.meets_fallback(each, points, points, BESIDE), ~cases.near]
    statuses = np.select(tests, [REALISTIC, OTHERWISE, FAR], UNREALISTIC).tolist()
    numbers = [(f.name, j) for f, j in zip(cases.features, cases.features.starts, strict=False) if f.categories is None]
    usual = {name: -cases.origins[:, j] for name, j in numbers if np.isfinite(cases.lower[:, j]).any()}
    return Standing(cases, points, statuses, cases.scores(each, points), usual)
