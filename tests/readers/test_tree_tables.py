"""Exact thresholds, and the pruning of node tables."""

import numpy as np
import pytest

from pyomo_realistic.errors import UnsupportedError
from pyomo_realistic.readers.trees import tables as tree_tables
from pyomo_realistic.readers.trees.tables import NodeTable, divert, tree_ensemble
from pyomo_realistic.readers.trees.thresholds import Scaler, largest_left, unscale

RNG = np.random.default_rng(0)
SPREAD = RNG.normal(size=200) * 10.0 ** RNG.integers(-12, 12, 200)
THRESHOLDS = np.concatenate([SPREAD, SPREAD.astype(np.float32), [0, 0.5, -1, 1e-46, -1e-46]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("strict", "goes_left"), [(False, np.less_equal), (True, np.less)])
def test_largest_left(dtype, strict, goes_left):
    edge = largest_left(THRESHOLDS, strict=strict, dtype=dtype)
    assert goes_left(edge.astype(dtype), THRESHOLDS).all()
    assert not goes_left(np.nextafter(edge, np.inf).astype(dtype), THRESHOLDS).any()
    assert largest_left([-np.inf, np.inf], strict=strict, dtype=dtype).tolist() == [-np.inf, np.inf]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_unscale(dtype):
    column = np.arange(len(THRESHOLDS)) % 3
    steps = [Scaler(np.array([1e6, 0.1, 0]), np.array([0.3, 7, 1]), dtype=dtype), Scaler(0, 1, [1, -3, 0.1], 2)]
    edge, flipped = unscale(THRESHOLDS, column, steps)

    def goes_left(x):
        return steps[1].take(column)(steps[0].take(column)(x)) <= THRESHOLDS

    assert (flipped == (column == 1)).all()
    assert (goes_left(edge) != flipped).all()
    assert (goes_left(np.nextafter(edge, np.inf)) == flipped).all()


def chain(*thresholds):
    """Split k sends left to the next split, and right to a leaf worth k. The last left leaf is worth -1."""
    count = len(thresholds)
    at = np.arange(2 * count + 1)
    value = np.concatenate([np.zeros(count), [-1], np.arange(count)])[:, None]
    return NodeTable(at[:1], np.where(at < count, 0, -1), np.resize(thresholds, len(at)), at + 1, at + count + 1, value)


def test_unreachable_nodes_are_dropped():
    trees = tree_ensemble(chain(np.inf, 5.0, 7.0, 5.0, 2.0), np.zeros(1), 1)
    assert trees.threshold[trees.column >= 0].tolist() == [5, 2]
    assert trees.predict(np.array([[2.0], [3], [6]]))[:, 0].tolist() == [-1, 4, 1]


def test_a_scale_of_zero_decides_every_split():
    trees = tree_ensemble(chain(1.0, -1.0), np.zeros(1), 1, [Scaler(multiply=0.0)])
    assert trees.value.tolist() == [[1]]


def test_diverted_values_take_the_default_branch(monkeypatch):
    nodes = divert(chain(5.0, 2.0), 0.0, 1.0)
    values = tree_ensemble(nodes, np.zeros(1), 1).predict(np.array([[0.0], [0.5], [1], [1.5], [3], [6]]))
    assert values[:, 0].tolist() == [-1, 0, 0, -1, 1, 0]
    monkeypatch.setattr(tree_tables, "MOST_ADDED_NODES", -5)
    with pytest.raises(UnsupportedError, match="sparse_threshold=0"):
        tree_ensemble(nodes, np.zeros(1), 1)
