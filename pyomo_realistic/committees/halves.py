"""The rows on which each member is trained."""

import numpy as np
import pandas as pd

from ..numerics import Array

#: A column of numbers with at most this many values may be a category to the estimator.
MOST_CATEGORIES = 64


def halves(table: pd.DataFrame, size: int, rng: np.random.RandomState, labels: Array | None = None) -> Array:
    """A mask of shape (members, rows). Members come in pairs with complementary random halves.

    A member that lacks a category or a class could not predict it, so it gets one row with it too.
    """
    columns = [column for _, column in table.items() if _may_be_category(column)]
    codes = [pd.factorize(column)[0] for column in (columns if labels is None else [*columns, labels])]
    masks = np.zeros((size, len(table)), dtype=bool)
    for member, mask in enumerate(masks):
        if member % 2 == 0:
            order = rng.permutation(len(table))
            order = order if labels is None else order[np.argsort(codes[-1][order], kind="stable")]
        mask[order[member % 2 :: 2]] = True
        for code in codes:
            lacking = order[~np.isin(code[order], code[mask])]
            mask[lacking[np.unique(code[lacking], return_index=True)[1]]] = True
    return masks


def _may_be_category(column: pd.Series) -> bool:
    column = column.infer_objects()
    if not pd.api.types.is_numeric_dtype(column):
        return pd.api.types.infer_dtype(column) != "mixed"  # The estimator will refuse lists and the like.
    return column.nunique() <= min(MOST_CATEGORIES, len(column) // 2)
