"""The same problem in other units has the same status and answer. `RESTATEMENTS=1000 pytest` runs more of each."""

import os

import pyomo.environ as pyo
import pytest

from tests.restating import explanation, problem
from tests.support import solve, status

#: SCIP's probing cuts off the optimum; the true LOF binds where neighbours tie; an output's bound is a rounding short.
HARD = 175, 584, 1528
seeds = pytest.mark.parametrize("seed", sorted({*range(int(os.environ.get("RESTATEMENTS", "38"))), *HARD}))


@seeds
def test_a_problem(seed):
    (plain, _), (restated, objective) = problem(seed, False), problem(seed, True)
    expected, results = solve(plain, time_limit=20), solve(restated, time_limit=20)
    best = expected.problem.lower_bound
    assert objective.back(results.problem.upper_bound) >= best - 1e-5
    assert objective.back(results.problem.lower_bound) <= expected.problem.upper_bound + 1e-5
    assert status(results) == status(expected)
    if status(expected) == "optimal":
        assert objective.back(pyo.value(restated.obj)) == pytest.approx(best, abs=1e-3)


@seeds
def test_a_counterfactual(seed):
    (expected, _), (e, is_valid) = explanation(seed, False), explanation(seed, True)
    assert e.status == expected.status
    assert is_valid
    assert e.distance == pytest.approx(expected.distance, rel=3e-4, abs=1e-5)
    assert e.lower_bound <= expected.distance + 1e-6
