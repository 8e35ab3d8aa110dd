"""Trees whose leaves are linear functions."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..geometry.neighbourhoods import Neighbourhoods
from ..numerics import TINY, Array
from .band import Band
from .function import Cell, Form, Function, Pullback
from .intervals import Interval
from .trees import TreeEnsemble

#: How much longer a solve takes than with constant leaves.
_EFFORT = 5


@dataclass(eq=False)
class LinearLeaves(Form):
    """`trees` are reachable trees with the outputs of `LinearTrees.trees`."""

    trees: Any
    n_outputs: int
    margin: float | None = None

    def with_margin(self, margin: float) -> "LinearLeaves":
        return replace(self, margin=margin)

    def __post_init__(self) -> None:
        self.effort, self.size = _EFFORT * self.trees.effort, self.trees.size + 4 * self.trees.value.size


def constants_and_slopes(values: Array, n_outputs: int) -> tuple[Array, Array]:
    """Of the shapes (rows, outputs) and (rows, outputs, inputs)."""
    return values[:, :n_outputs], values[:, n_outputs:].reshape(
        len(values), n_outputs, values.shape[1] // n_outputs - 1
    )


class LinearTrees(Function):
    """The outputs of `trees` are each score's constant, and then each score's slopes on the first inputs."""

    degree, jumps = 1, True

    def __init__(self, trees: TreeEnsemble, n_outputs: int) -> None:
        arrays, self.n_inputs, self.n_outputs = trees.arrays(), trees.n_inputs, n_outputs
        for name in "value", "base":
            constants, slopes = constants_and_slopes(np.atleast_2d(arrays[name]), n_outputs)
            slopes = np.pad(slopes, [(0, 0), (0, 0), (0, self.n_inputs - slopes.shape[2])])
            arrays[name] = np.hstack([constants, slopes.reshape(len(slopes), -1)]).reshape(*arrays[name].shape[:-1], -1)
        self.trees, self.cost = TreeEnsemble(**arrays), 4 * trees.cost

    def predict(self, points: Array) -> Array:
        return self.linearise(points)[0]

    def linearise(self, points: Array) -> tuple[Array, Pullback]:
        constants, slopes = constants_and_slopes(self.trees.predict(points), self.n_outputs)
        scores = constants + np.einsum("bkj,bj->bk", slopes, points)
        return scores, lambda weights: np.einsum("bk,bkj->bj", weights, slopes)

    def pattern(self, points: Array) -> Array:
        return self.trees.pattern(points)

    def relax(self, where: Neighbourhoods) -> Band:
        """Each tree's reachable leaves, measured from the slopes of the leaf that holds the middle."""
        trees, count, shape = self.trees, len(where), (len(where), len(self.trees.roots), self.n_outputs)
        central = trees.pattern(where.middle)
        slopes = constants_and_slopes(trees.value[central].sum(axis=1) + trees.base, self.n_outputs)[1]
        ends = np.full((4, *shape), -np.inf)
        causes, merits, positions = np.zeros((3, count, self.n_inputs))
        box, tree = np.divmod(np.arange(count * len(trees.roots)), len(trees.roots))
        node, lower, upper = trees.roots[tree], where.lower[box], where.upper[box]
        while len(node):
            leaf = trees.column[node] < 0
            self._reach(ends, where, central, *(each[leaf] for each in (box, tree, node, lower, upper)))
            box, tree, node, lower, upper = (each[~leaf] for each in (box, tree, node, lower, upper))
            column, threshold, each = trees.column[node], trees.threshold[node], np.arange(len(node))
            left, right = lower[each, column] <= threshold, upper[each, column] > threshold
            both = box[left & right], column[left & right]
            # Split where the most trees do, and near the middle of the range.
            merit = 2 - np.abs(threshold[left & right] - where.middle[both]) / (where.half[both] + TINY)
            np.add.at(causes, both, 1)
            np.maximum.at(merits, both, merit)
            best = merit == merits[both]
            positions[both[0][best], both[1][best]] = threshold[left & right][best]
            taken = np.append(each[left], each[right])
            goes_left = np.arange(left.sum() + right.sum()) < left.sum()
            box, tree, node, lower, upper = (each[taken] for each in (box, tree, node, lower, upper))
            cut, edge = (np.arange(len(node)), column[taken]), threshold[taken]
            upper[cut] = np.where(goes_left, np.minimum(upper[cut], edge), upper[cut])
            lower[cut] = np.where(goes_left, lower[cut], np.maximum(lower[cut], edge))
            node = np.where(goes_left, trees.left[node], trees.right[node])
        least, most, below, above = ends.sum(axis=2)
        base = trees.base[: self.n_outputs]
        band = _SplitBand(
            where, Interval(base - least, base + most), slopes, Interval(base - below, base + above), causes
        )
        band.positions = np.where(causes > 0, positions, where.middle)
        return band

    def _reach(
        self, ends: Array, where: Neighbourhoods, central: Array, box: Array, tree: Array, leaf: Array, *part: Array
    ) -> None:
        """Take in the leaves' values over their parts of the boxes: as they are, and less the central slopes."""
        constants, slopes = constants_and_slopes(self.trees.value[leaf], self.n_outputs)
        own = constants_and_slopes(self.trees.value[central[box, tree]], self.n_outputs)[1]
        middle, half = (part[0] + part[1])[:, None] / 2, (part[1] - part[0])[:, None] / 2
        values = constants + (slopes * middle).sum(axis=2)
        offsets = values - (own * (middle - where.middle[box, None])).sum(axis=2)
        reach, spread = (np.abs(slopes) * half).sum(axis=2), (np.abs(slopes - own) * half).sum(axis=2)
        for end, found in zip(ends, (reach - values, reach + values, spread - offsets, spread + offsets), strict=True):
            np.maximum.at(end, (box, tree), found)

    def restrict(self, where: Neighbourhoods) -> Form:
        form = self.trees.restrict(where)
        return self._sloped(form) if isinstance(form, Cell) else LinearLeaves(form, self.n_outputs)

    def cell(self, point: Array, where: Neighbourhoods) -> Form:
        return self._sloped(self.trees.cell(point, where))

    def _sloped(self, cell: Cell) -> Cell:
        constants, slopes = constants_and_slopes(cell.intercept[None], self.n_outputs)
        return Cell(cell.lower, cell.upper, slopes[0].T, constants[0])


class _SplitBand(Band):
    positions: Array

    def split_scores(self, weights: Array) -> tuple[Array, Array]:
        return super().split_scores(weights)[0], self.positions
