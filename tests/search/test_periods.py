"""Processes over time, in which each prediction feeds the next."""

import itertools
from functools import cache

import numpy as np
import pyomo.environ as pyo
import pytest
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pyomo_realistic import LOFRegion, PredictorBlock, RealisticConstraint
from tests.search.opaque import opaque
from tests.support import linear, solve, status

START = 5.0


@cache
def history():
    """A price, the sales before, and the sales. Buyers come back, so a low price pays later."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(1, 3, 400), rng.uniform(1, 9, 400)])
    return X, 6 - 2.2 * X[:, 0] + 0.7 * X[:, 1] + 0.3 * np.sin(5 * X[:, 0])


@cache
def demand(kind):
    network = MLPRegressor(hidden_layer_sizes=(8,), solver="lbfgs", random_state=0)
    trees = GradientBoostingRegressor(n_estimators=30, learning_rate=0.3, random_state=0)
    return (trees if kind == "trees" else make_pipeline(StandardScaler(), network)).fit(*history())


@cache
def usual():
    return LOFRegion(history()[0], threshold=1.1)


def season(predictor, periods, region=None, *, direct=False, backwards=False):
    m = pyo.ConcreteModel()
    m.T = pyo.Set(initialize=range(periods)[:: -1 if backwards else 1])
    m.p, m.q = pyo.Var(range(periods), bounds=(1, 3)), pyo.Var(range(periods))
    m.f, m.real = pyo.Block(m.T), pyo.Block(m.T)
    for t in m.T:
        before = START if t == 0 else m.f[t - 1].own.outputs[0] if direct else m.q[t - 1]
        m.f[t].own = PredictorBlock(predictor=predictor, inputs=[m.p[t], before])
        if region is not None:
            m.real[t].own = RealisticConstraint(inputs=[m.p[t], before], region=region)
    m.link = pyo.Constraint(m.T, rule=lambda m, t: m.q[t] == m.f[t].own.outputs[0])
    m.obj = pyo.Objective(expr=sum((m.p[t] - 0.5) * m.q[t] for t in m.T), sense=pyo.maximize)
    return m


def replayed(model, prices, region=None):
    """The profit of each row of prices, or minus infinity where it is not realistic; and the sales."""
    sold, profits, sales = np.full(len(prices), START), np.zeros(len(prices)), []
    for price in prices.T:
        rows = np.column_stack([price, sold])
        sold = model.predict(rows)
        profits += np.where(region is None or region.contains(rows), (price - 0.5) * sold, -np.inf)
        sales.append(sold)
    return profits, np.transpose(sales)


def prices_of(m):
    return np.array([[each.value for each in m.p.values()]])


def best_by_states(model, periods, region):
    """Dynamic programming, which keeps the best plan for each hundredth of sales."""
    sold, profits, prices = np.array([START]), np.zeros(1), np.linspace(1, 3, 41)
    for _ in range(periods):
        rows, before = np.array(list(itertools.product(sold, prices)))[:, ::-1], profits.repeat(len(prices))
        kept = region.contains(rows) if region else slice(None)
        sold = model.predict(rows[kept])
        profits = before[kept] + (rows[kept, 0] - 0.5) * sold
        order = np.argsort(-profits)
        order = order[np.unique(sold[order].round(1), return_index=True)[1]]
        sold, profits = sold[order], profits[order]
    return profits.max()


@pytest.mark.parametrize(
    ("kind", "in_region", "options"),
    [("trees", True, {}), ("trees", False, {"backwards": True}), ("network", True, {"direct": True})],
)
def test_the_plan_is_as_good_as_dynamic_programming(kind, in_region, options):
    model, region = demand(kind), usual() if in_region else None
    m = season(model, 12, region, **options)
    found = solve(m, method="local", gap=2e-3).problem.lower_bound
    assert replayed(model, prices_of(m), region)[0][0] == pytest.approx(found)
    assert found >= 0.995 * best_by_states(model, 12, region)


def test_an_opaque_process():
    model = demand("network")
    found = solve(season(opaque(model.predict, 2), 6, usual()), gap=2e-3).problem.lower_bound
    assert found >= 0.995 * best_by_states(model, 6, usual())


@pytest.mark.parametrize("kind", ["trees", "network"])
@pytest.mark.parametrize("region", [None, usual()], ids=["box", "region"])
def test_fixed_decisions_are_proved(kind, region):
    m = season(demand(kind), 52, region)
    m.p.fix(2.0)
    results = solve(m)
    assert status(results) == "optimal"
    assert results.problem.lower_bound == pytest.approx(replayed(demand(kind), prices_of(m), region)[0][0])


def test_fixed_decisions_that_lead_out_of_the_region_are_infeasible():
    m = season(demand("network"), 30, usual())
    m.p.fix(1.2)
    assert replayed(demand("network"), prices_of(m), usual())[0][0] == -np.inf
    results = solve(m)
    assert status(results) == "infeasible" and "The region causes this" in results.solver.message


def test_a_short_process_is_proved():
    m = season(demand("trees"), 2, usual())
    results = solve(m, method="exact", gap=1e-3)
    every = np.array(list(itertools.product(np.linspace(1, 3, 61), repeat=2)))
    assert status(results) == "optimal"
    assert replayed(demand("trees"), every, usual())[0].max() <= results.problem.upper_bound


def test_whole_decisions_under_a_budget():
    model, m = demand("trees"), season(demand("trees"), 8)
    m.p.domain = pyo.Integers
    m.mean = pyo.Constraint(expr=sum(m.p.values()) == 14)
    m.stock = pyo.Constraint(expr=sum(m.q.values()) <= 50)
    every = np.array(list(itertools.product([1.0, 2, 3], repeat=8)))
    profits, sales = replayed(model, every)
    best = profits[(every.sum(axis=1) == 14) & (sales.sum(axis=1) <= 50)].max()
    assert solve(m, method="local").problem.lower_bound == pytest.approx(best)


def test_ramps_stock_and_the_cost_of_changes():
    """With a linear model it is a linear program, whose optimum the transformation gives."""
    m = season(linear([-2.0, 0.6], 6.0), 10)
    m.q.setlb(0), m.q.setub(20)
    m.change, m.stock, m.made = (pyo.Var(m.T, bounds=(0, most)) for most in (None, 8, 5))
    m.rules = pyo.ConstraintList()
    for t in m.T:
        step = m.p[t] - (m.p[t - 1] if t else 2)
        for rule in step <= m.change[t], -step <= m.change[t], m.change[t] <= 0.3:
            m.rules.add(rule)
        m.rules.add(m.stock[t] == (m.stock[t - 1] if t else 4) + m.made[t] - m.q[t])
    m.rules.add(sum(m.p.values()) == 20)
    m.obj.expr = sum((3 + np.sin(t)) * m.q[t] - m.change[t] - 0.1 * m.stock[t] - m.made[t] for t in m.T)
    plain = pyo.TransformationFactory("realistic.mip").create_using(m)
    pyo.SolverFactory("highs").solve(plain)
    assert solve(m, method="local").problem.lower_bound == pytest.approx(pyo.value(plain.obj), rel=1e-3)
