"""Tree ensembles: `scores = base + the sum over trees of the value at the leaf reached`."""

import numpy as np

from ..features import Array
from .function import Function


class TreeEnsemble(Function):
    """All trees' nodes in flat arrays. A point goes left exactly when `point[column] <= threshold`.

    The comparison is in float64: readers move each threshold to the largest float64 that the original
    model sends left. `column` is -1 at a leaf, where `left`, `right` and `threshold` mean nothing. `value`
    has shape (nodes, outputs), is already divided or shrunk as the model does it, and counts at leaves only.
    """

    def __init__(
        self,
        *,
        n_inputs: int,
        roots: Array,
        column: Array,
        threshold: Array,
        left: Array,
        right: Array,
        value: Array,
        base: Array,
    ) -> None:
        self.n_inputs, self.n_outputs = n_inputs, len(base)
        self.roots, self.column, self.threshold = roots, column, threshold
        self.left, self.right, self.value, self.base = left, right, value, base

    def predict(self, points: Array) -> Array:
        node = np.tile(self.roots, (len(points), 1))
        while (inner := self.column[node] >= 0).any():
            goes_left = np.take_along_axis(points, self.column[node], axis=1) <= self.threshold[node]
            node = np.where(inner, np.where(goes_left, self.left[node], self.right[node]), node)
        return self.base + self.value[node].sum(axis=1)
