"""No part of the space gets lost between the waves."""

import numpy as np
import pytest

from pyomo_realistic import LOFRegion
from pyomo_realistic.predictors.network.enclosure import Neurons
from pyomo_realistic.search.proof import schedule
from pyomo_realistic.search.proof.nodes import MOST_SPLITS, Nodes
from tests.search.proof.test_branching import alone  # noqa: F401
from tests.support import linear, model_over, solve, status


@pytest.mark.usefixtures("alone")
@pytest.mark.parametrize("seed", range(3))
def test_each_ball_is_reached_when_they_fill_many_waves(monkeypatch, seed):
    """A linear model's best value in a ball is known, and in 12 columns the balls are taken one by one."""
    monkeypatch.setattr(schedule, "_BATCH_NODES", 2)
    monkeypatch.setattr(schedule, "_FIRST_CREDIT", -np.inf)
    monkeypatch.setattr("pyomo_realistic.search.proof.assessing.sift", lambda union, pieces, *_: pieces)
    rng = np.random.default_rng(seed)
    rows, slopes = rng.normal(size=(40, 12)), rng.normal(size=12)
    region = LOFRegion(rows[np.argsort(rows @ slopes)], threshold=1.1, scale=None)
    results = solve(model_over(linear(slopes), region, 12, bounds=(-20, 20)), method="exact")
    best = (region.pieces.centres @ slopes + region.radii * np.linalg.norm(slopes)).max()
    assert status(results) == "optimal"
    assert results.problem.lower_bound == pytest.approx(best, rel=2e-4)


@pytest.mark.parametrize("depth", [1, 3, MOST_SPLITS])
def test_each_point_is_in_exactly_one_part_of_its_node(depth):
    """Variables repeat, positions are missing or outside, and the last column is whole. Then come two neurons."""
    rng, count, integer = np.random.default_rng(depth), 40, np.array([False, False, True])
    variables = rng.integers(-1, 3, (count, MOST_SPLITS))
    variables[::2, 0], variables[::3, 2] = 3, 4
    positions = rng.choice([np.nan, -1, 0, 1, 2.5, 3, 7], variables.shape)
    box, neurons = (np.zeros((count, 3)), np.full((count, 3), 3.0)), Neurons.unknown(count, 2)
    nothing, flags = np.zeros((count, 0)), np.zeros((3, count), dtype=bool)
    nodes = Nodes(np.arange(count), *box, nothing, *neurons, nothing, variables, positions, *flags)
    parts = nodes.split(depth, integer)
    assert parts.size > 2 ** (depth / 2) * count
    for _ in range(200):
        point = np.where(integer | (rng.random(3) < 0.3), rng.integers(4, size=3), rng.uniform(0, 3, 3))
        holds = ((parts.lower <= point) & (point <= parts.upper)).all(axis=1)
        holds &= (parts.signs * rng.choice([-1, 1], 2) >= 0).all(axis=1)
        assert parts.bound[holds].tolist() == list(range(count))
