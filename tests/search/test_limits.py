"""Time and memory. The clock here is a count of looks at it, so that no test depends on the machine's speed."""

import itertools
import math

import numpy as np
import pyomo.environ as pyo
import pytest
from sklearn.ensemble import RandomForestRegressor

from pyomo_realistic import (
    CounterfactualExplainer,
    LOFRegion,
    PredictorBlock,
    RealisticConstraint,
    RealisticError,
    clock,
)
from pyomo_realistic.predictors.trees import descent
from pyomo_realistic.problem.presolve import Presolved
from pyomo_realistic.search.proof import groups, stopping
from pyomo_realistic.solvers import Solver
from tests.support import assert_best, band, cloud, fitted, grid, model_over, random_network, solve, status


@pytest.fixture
def looks(monkeypatch):
    """Each look at the clock takes a second."""
    ticks = itertools.count()
    monkeypatch.setattr(clock, "time", type("time", (), {"perf_counter": staticmethod(lambda: next(ticks))}))


def chain(kind):
    m = pyo.ConcreteModel()
    m.x, m.state = pyo.Var(range(3), bounds=(0, 1)), pyo.Var(range(4), bounds=(0, 1))
    m.f = PredictorBlock(range(3), predictor=fitted(kind), inputs=lambda m, t: [m.state[t], m.x[t]])
    m.real = RealisticConstraint(range(3), inputs=lambda m, t: m.f[t].inputs, region=band())
    m.link = pyo.Constraint(range(3), rule=lambda m, t: m.state[t + 1] == m.f[t].outputs[0] / 4)
    m.obj = pyo.Objective(expr=m.state[3] - 0.1 * sum(m.x.values()), sense=pyo.maximize)
    return m


@pytest.mark.parametrize("kind", ["network", "trees"])
def test_the_claims_hold_wherever_the_time_runs_out(kind, request):
    best = solve(chain(kind)).problem
    request.getfixturevalue("looks")
    for limit in np.geomspace(1, 1500, 14):
        results = solve(chain(kind), method="exact", time_limit=limit)
        assert status(results) in ("maxTimeLimit", "optimal")
        assert results.problem.lower_bound <= best.upper_bound + 1e-7
        assert results.problem.upper_bound >= best.lower_bound - 1e-7
        assert results.solver.wallclock_time <= limit + 40


def test_reading_a_long_model_keeps_to_the_limit(looks):
    m = model_over(fitted())
    m.y = pyo.Var(range(500), bounds=(0, 1))
    m.many = pyo.Constraint(range(500), rule=lambda m, i: m.y[i] <= m.x[0])
    m.last = pyo.Constraint(expr=pyo.sinh(m.x[0]) <= 1)  # Reaching it would raise.
    assert status(solve(m, time_limit=100)) == "maxTimeLimit"
    with pytest.raises(RealisticError, match="sinh"):
        solve(m, time_limit=None)


def test_the_best_real_row_comes_before_the_first_bound(monkeypatch):
    def too_slow(presolved):
        raise clock.OutOfTime

    monkeypatch.setattr(Presolved, "bound_outputs", too_slow)
    m = model_over(fitted(), band())
    results = solve(m)
    assert (status(results), results.problem.upper_bound) == ("maxTimeLimit", math.inf)
    assert pyo.value(m.obj) >= fitted().predict(cloud()[0][band().anchors]).max() - 1e-12


def test_auto_gives_up_without_a_time_limit(monkeypatch):
    monkeypatch.setattr(stopping, "_PATIENCE", 1)
    monkeypatch.setattr(stopping, "_LEAST_SECONDS", 0.5)
    m = model_over(random_network([14, *[60] * 4, 1]), LOFRegion(np.random.default_rng(0).random((300, 14))), 14)
    assert status(solve(m, time_limit=None)) == "feasible"


def test_a_program_past_the_cap_is_split_and_never_written(monkeypatch):
    sizes, original = [], Solver.solve

    def noting(solver, scaled):
        sizes.append(scaled.program.constraints().matrix.nnz)
        return original(solver, scaled)

    X, y = cloud()
    explainer = CounterfactualExplainer(RandomForestRegressor(4, random_state=0).fit(X, y), X)
    monkeypatch.setattr(Solver, "solve", noting)
    expected = explainer.explain(X[y.argmin()], (2.5, None), method="mip-obj")
    assert max(sizes) > 2000
    sizes.clear()
    monkeypatch.setattr(groups, "MOST_COEFFICIENTS", 200)
    e = explainer.explain(X[y.argmin()], (2.5, None), method="mip-obj")
    assert (e.status, e.distance) == ("optimal", pytest.approx(expected.distance, rel=2e-4))
    assert max(sizes) < 2000


def test_trees_descend_in_parts(monkeypatch):
    monkeypatch.setattr(descent, "_MOST_PAIRS", 7)
    assert_best(solve(model_over(fitted("trees"), band())), fitted("trees").predict(grid(band())))
