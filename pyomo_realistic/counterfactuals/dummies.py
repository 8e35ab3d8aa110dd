"""Columns of 0 and 1 that together encode one category, as `pd.get_dummies` writes them."""

from collections import defaultdict
from collections.abc import Hashable
from itertools import groupby

import numpy as np
import pandas as pd

from ..numerics import Array

_SEPARATORS = "_=:. -["
#: Unnamed columns count as a group only if independent ones would have overlapped in this many rows.
_EXPECTED_OVERLAPS = 10


def dummy_groups(data: pd.DataFrame) -> list[tuple[list[Hashable], int]]:
    """Each group of which no row has two ones, and the fewest that a row has: 0 where a level was dropped.

    A group is a set of columns with a common prefix, or else a run of neighbours whose exclusion is no accident.
    """
    numbers = data.infer_objects().select_dtypes(["number", "bool"])
    values = numbers.to_numpy(dtype=float, na_value=np.nan)
    binary = ((values == 0) | (values == 1) | np.isnan(values)).all(axis=0)
    if binary.sum() < 2:
        return []
    numbers = numbers.loc[:, binary].dropna()
    ones = {name: (column == 1).to_numpy(bool) for name, column in numbers.items()}
    by_prefix = defaultdict(list)
    for name in (name for name in ones if isinstance(name, str)):
        for end in (end for end in range(1, len(name)) if name[end] in _SEPARATORS):
            by_prefix[name[: end + 1]].append(name)
    groups: list[list] = []
    free = set(ones if len(numbers) else ())
    for prefix in sorted(by_prefix, key=len):
        names = by_prefix[prefix]
        if len(names) > 1 and free.issuperset(names) and _counts(ones, names).max() <= 1:
            groups.append(names)
            free -= set(names)
    for is_free, neighbours in groupby(data.columns, free.__contains__):
        groups += _exclusive_runs(ones, list(neighbours)) if is_free else []
    return [(names, int(_counts(ones, names).min())) for names in groups]


def _counts(ones: dict[Hashable, Array], names: list) -> Array:
    return np.sum([ones[name] for name in names], axis=0)


def _exclusive_runs(ones: dict[Hashable, Array], names: list[Hashable]) -> list[list[Hashable]]:
    runs, covered = [names[:1]], ones[names[0]]
    for name in names[1:]:
        if (covered & ones[name]).any():
            runs.append([])
            covered = np.zeros_like(covered)
        runs[-1].append(name)
        covered = covered | ones[name]

    def is_no_accident(run: list[Hashable]) -> bool:
        shares = np.array([ones[name].mean() for name in run])
        return len(covered) * (shares.sum() ** 2 - shares @ shares) / 2 >= _EXPECTED_OVERLAPS

    return list(filter(is_no_accident, runs))
