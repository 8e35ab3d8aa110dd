"""The tree formulation of Misic (2020), which OMLT uses, built in time linear in its size.

`y[k] = 1` when the input is left of the k-th distinct threshold, and `z[l] = 1` at each tree's chosen leaf.
"""

from collections.abc import Callable

import numpy as np
from omlt.formulation import _setup_scaled_inputs_outputs
from omlt.gbt import GBTBigMFormulation
from scipy import sparse

from ..numerics import Array
from ..predictors.linear_trees import LinearLeaves, constants_and_slopes
from ..predictors.trees.bounds import inside
from ..predictors.trees.descent import right_of
from ..predictors.trees.ensemble import ReachableTrees
from ..programs.program import Program
from ..programs.to_pyomo import write


def tree_constraints(
    program: Program, trees: ReachableTrees, inputs: Array, outputs: Array, margin: float | None = None
) -> Callable[[Array], Array]:
    """Add the constraints, and return a map from a solution to inputs within the cell that it chose."""
    z, locate = _chosen_leaves(program, trees, inputs, margin)
    program.equal((trees.value.T, z), (-1.0, outputs), to=-trees.base)
    return locate


def linear_leaf_constraints(
    program: Program, form: LinearLeaves, inputs: Array, outputs: Array
) -> Callable[[Array], Array]:
    """Each leaf has a copy of each input that it or its tree's other leaves use: zero unless the leaf is chosen."""
    trees = form.trees
    z, locate = _chosen_leaves(program, trees, inputs, form.margin)
    constants, slopes = constants_and_slopes(trees.value, form.n_outputs)
    (base,), (base_slopes,) = constants_and_slopes(trees.base[None], form.n_outputs)
    tree = np.repeat(np.arange(len(trees.starts) - 1), np.diff(trees.starts))
    widths = trees.upper - trees.lower
    # The copies measure each input from its lower bound, as a share of its range.
    terms = [((constants + slopes @ trees.lower).T, z), (base_slopes, inputs), (-1.0, outputs)]
    for j in np.flatnonzero((widths > 0) & slopes.any(axis=(0, 1))).tolist():
        leaves = np.flatnonzero(np.isin(tree, tree[slopes[:, :, j].any(axis=1)]))
        low, high = (np.clip((ends[leaves] - trees.lower[j]) / widths[j], 0, 1) for ends in _leaf_ranges(trees, j))
        shares = program.variables(len(leaves), 0, 1)
        owner = np.unique(tree[leaves], return_inverse=True)[1]
        program.constrain((1.0, shares), (-low, z[leaves]), lower=0)
        program.constrain((1.0, shares), (-high, z[leaves]), upper=0)
        sums = sparse.coo_array((np.full(len(leaves), widths[j]), (owner, np.arange(len(leaves)))))
        program.equal((sums, shares), (-1.0, inputs[j]), to=-trees.lower[j])
        terms.append((slopes[leaves, :, j].T * widths[j], shares))
    program.equal(*terms, to=-base)
    return locate


def _leaf_ranges(trees: ReachableTrees, column: int) -> tuple[Array, Array]:
    low, high = np.full((2, len(trees.value)), [[-np.inf], [np.inf]])
    for s in np.flatnonzero(trees.column == column):
        left, right = slice(trees.first[s], trees.middle[s]), slice(trees.middle[s], trees.last[s])
        high[left], low[right] = np.minimum(high[left], trees.threshold[s]), np.maximum(low[right], trees.threshold[s])
    return low, high


def _chosen_leaves(
    program: Program, trees: ReachableTrees, inputs: Array, margin: float | None
) -> tuple[Array, Callable[[Array], Array]]:
    """The variables `z`, and the map to the chosen cell.

    With a `margin` (a share of each input's range) inputs stay off the thresholds. Without one the constraints
    exclude no point, so that their bound is valid.
    """
    order = np.lexsort((trees.threshold, trees.column))
    is_new = np.append(True, (np.diff(trees.column[order]) != 0) | (np.diff(trees.threshold[order]) != 0))
    column, threshold = trees.column[order[is_new]], trees.threshold[order[is_new]]
    cut_of_split = (np.cumsum(is_new) - 1)[np.argsort(order)]
    y, z = program.variables(len(column), 0, 1, integer=True), program.variables(len(trees.value), 0, 1)
    program.equal((_spans(trees.starts[:-1], trees.starts[1:], len(z)), z), to=1)
    program.constrain((_spans(trees.first, trees.middle, len(z)), z), (-1.0, y[cut_of_split]), upper=0)
    program.constrain((_spans(trees.middle, trees.last, len(z)), z), (1.0, y[cut_of_split]), upper=1)
    same = column[1:] == column[:-1]
    program.constrain((1.0, y[:-1][same]), (-1.0, y[1:][same]), upper=0)

    # The cells on the left and on the right of each threshold.
    box = trees.lower[column], trees.upper[column], trees.integer[column]
    previous = np.append(-np.inf, np.where(same, right_of(threshold[:-1]), -np.inf))
    following = np.append(np.where(same, threshold[1:], np.inf), np.inf)
    left = _cell(previous, threshold, *box, margin)
    right = _cell(right_of(threshold), following, *box, margin)
    # Each end of the chosen cell is that of the last cell, less a step for each threshold that it is left of.
    used, owner = np.unique(column, return_inverse=True)
    last = np.append(~same, True)
    for end, side in enumerate(("lower", "upper")):
        steps = sparse.coo_array((right[end] - left[end], (owner, np.arange(len(y)))))
        program.constrain((1.0, inputs[used]), (steps, y), **{side: right[end][last]})

    def locate(solution: Array) -> Array:
        lower, upper, is_left = trees.lower.copy(), trees.upper.copy(), solution[y] > 0.5
        np.minimum.at(upper, column[is_left], left[1][is_left])
        np.maximum.at(lower, column[~is_left], right[0][~is_left])
        return np.clip(solution[inputs], lower, upper)

    return z, locate


def _cell(
    lower: Array, upper: Array, box_lower: Array, box_upper: Array, integer: Array, margin: float | None
) -> tuple[Array, Array]:
    if margin is not None:
        return inside(lower, upper, box_lower, box_upper, integer, margin)
    lower, upper = np.maximum(lower, box_lower), np.minimum(upper, box_upper)
    return np.where(integer, np.ceil(lower), lower), upper


def _spans(starts: Array, stops: Array, width: int) -> sparse.csr_array:
    """Entry i has ones from `starts[i]` up to `stops[i]`."""
    ends = np.cumsum(np.append(0, stops - starts))
    columns = np.arange(ends[-1]) + np.repeat(starts - ends[:-1], stops - starts)
    return sparse.csr_array((np.ones(len(columns)), columns, ends), shape=(len(starts), width))


class TreeFormulation(GBTBigMFormulation):
    """`tree_constraints` on an `OmltBlock`. OMLT has no hook for trees, so this replaces its builder."""

    def __init__(self, trees: ReachableTrees, margin: float) -> None:
        super().__init__(None)
        self._trees, self._margin = trees, margin

    @property
    def input_indexes(self) -> list[int]:
        return list(range(len(self._trees.lower)))

    @property
    def output_indexes(self) -> list[int]:
        return list(range(len(self._trees.base)))

    def _build_formulation(self) -> None:
        block, trees, program = self.block, self._trees, Program()
        _setup_scaled_inputs_outputs(block)
        tree_constraints(
            program, trees, program.variables(len(trees.lower)), program.variables(len(trees.base)), self._margin
        )
        write(block, program, [*block.scaled_inputs.values(), *block.scaled_outputs.values()])
