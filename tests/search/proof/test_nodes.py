"""No part of the space gets lost between the waves."""

import numpy as np
import pytest

from pyomo_realistic import LOFRegion
from pyomo_realistic.search.proof import schedule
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
