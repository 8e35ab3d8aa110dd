"""Seeded random models: no realistic point beats a bound, and no answer breaks a constraint."""

import math

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.util.infeasible import find_infeasible_constraints
from sklearn.ensemble import RandomForestRegressor
from sklearn.neighbors import LocalOutlierFactor

from pyomo_realistic import LOFRegion
from tests.support import cloud, model_over, point, random_network, snapshot, solve, status, transformed


@pytest.mark.parametrize("seed", range(36))
def test_bounds_and_answers(seed):
    rng = np.random.default_rng(seed)
    width, norm, k = rng.integers(2, 6), (1, 2, math.inf)[seed % 3], rng.choice([1, 5, 20])
    X, y = cloud(width, 120, seed)
    model = (
        random_network([width, 10, 10, 1], seed)
        if seed % 4
        else RandomForestRegressor(5, max_depth=4, random_state=seed).fit(X, y)
    )
    region = LOFRegion(X, k, threshold=rng.uniform(1.2, 1.6), norm=norm)
    m, costs, rows = (
        model_over(model, region, width),
        rng.normal(size=width) * (seed % 2),
        rng.normal(size=(seed % 5, width + 1)),
    )
    samples = np.clip(
        X[rng.integers(len(X), size=20_000)] + rng.normal(size=(20_000, width)) * rng.uniform(0, 0.08, (20_000, 1)),
        0,
        1,
    )
    samples = samples[region.contains(samples)]
    table = np.column_stack([samples, model.predict(samples)])
    limits, terms = np.quantile(table @ rows.T, 0.6, axis=0), [*m.x.values(), m.f.outputs[0]]
    m.rows = pyo.Constraint(range(len(rows)), rule=lambda m, i: rows[i] @ terms <= limits[i])
    m.obj.expr = np.append(costs, 1) @ terms
    values, before = (table @ np.append(costs, 1))[(table @ rows.T <= limits).all(axis=1)], snapshot(m)

    for method in "local", "exact":
        results = solve(m, method=method, time_limit=10)
        assert snapshot(m) == before
        assert results.problem.upper_bound >= values.max(initial=-np.inf) - 1e-9
        if math.isfinite(results.problem.lower_bound):
            assert not list(find_infeasible_constraints(m))
            assert m.f.outputs[0].value == pytest.approx(model.predict(point(m))[0])
            lof = LocalOutlierFactor(k, p=norm, novelty=True).fit(X / region.scales)
            assert -lof.score_samples(point(m) / region.scales)[0] <= region.threshold * (1 + 1e-8)
            assert np.linalg.norm((point(m)[0] - m.real.centre) / region.scales, norm) <= m.real.radius * (1 + 1e-8)
    # The gap may stay open only where the true LOF rejects points of a ball that are better than the answer.
    if status(results) not in ("optimal", "infeasible"):
        assert status(results) == "feasible"
        assert transformed(m).real.score() > region.threshold
    assert results.problem.lower_bound >= values.max(initial=-np.inf) - 0.02 * np.ptp(table[:, -1])
