"""Models of many small parts, against a grid and SciPy's MILP solver. PORTFOLIOS=500 runs more of them."""

import os

import pytest

from pyomo_realistic.problem import presolve, samples
from pyomo_realistic.search.proof import decomposition
from tests.portfolios import DECISIONS, Portfolio
from tests.support import solve, status

GAP = 1e-3


def checked(portfolio, **options):
    """The results, once the answer is verified and no point of the grid beats the bound."""
    m = portfolio.declare()
    results = solve(m, gap=GAP, **options)
    found, bound = (
        portfolio.sense * end for end in (results.problem.lower_bound, results.problem.upper_bound)[:: portfolio.sense]
    )
    grid = portfolio.grid_value()
    assert "parts" in set(results.history.step)
    assert portfolio.verified_value(m) == pytest.approx(found, rel=1e-6)
    assert grid <= bound + 1e-7
    assert status(results) != "optimal" or bound - found <= GAP * abs(found)
    return results


@pytest.mark.parametrize("seed", range(int(os.environ.get("PORTFOLIOS", 24))))
def test_random_models_with_one_decision_are_proved(seed, monkeypatch):
    if seed % 2:  # As with thousands of copies.
        monkeypatch.setattr(presolve, "_BULKY_COPIES", 1)
        monkeypatch.setattr(decomposition, "_SAMPLED_CELLS", 1)
        monkeypatch.setattr(decomposition, "_SAMPLED_FOR_EACH", 2)
        monkeypatch.setattr(samples, "_MOST_WORK", 0)
    assert status(checked(Portfolio.random(seed, decisions=DECISIONS[seed % 3]))) == "optimal"


@pytest.mark.parametrize("seed", range(int(os.environ.get("PORTFOLIOS", "24")) // 4))
def test_random_models_with_more_decisions_keep_their_bound(seed):
    portfolio = Portfolio.random(seed, decisions=DECISIONS[3 + seed % 4], kind=["trees", "network", "linear"][seed % 3])
    results = checked(portfolio, method="local", time_limit=10)
    assert results.problem.upper_bound - results.problem.lower_bound <= 0.02 * abs(results.problem.upper_bound)
