"""The bound from prices holds at any prices, and the best prices make it tight."""

import numpy as np
import pyomo.environ as pyo
import pytest

from pyomo_realistic import PredictorBlock, RealisticConstraint
from pyomo_realistic.search.proof import decomposition
from tests.support import band, fitted, solve

CONTEXTS, STEPS = np.linspace(0.2, 0.8, 12), np.linspace(0, 1, 2001)


@pytest.mark.parametrize("kind", ["network", "trees", "tanh"])
@pytest.mark.parametrize("realistic", [False, True])
def test_the_bound_at_any_price_against_each_copys_best_sample(kind, realistic, monkeypatch):
    m, tables = pyo.ConcreteModel(), []
    m.x = pyo.Var(range(12), bounds=(0, 1))
    m.f = PredictorBlock(range(12), predictor=fitted(kind), inputs=lambda m, i: [CONTEXTS[i], m.x[i]])
    if realistic:
        m.real = RealisticConstraint(range(12), inputs=lambda m, i: m.f[i].inputs, region=band())
    m.budget = pyo.Constraint(expr=sum(m.x.values()) <= 7)
    m.obj = pyo.Objective(expr=sum(block.outputs[0] for block in m.f.values()), sense=pyo.maximize)
    monkeypatch.setattr(decomposition._Table, "offer_best_of", lambda table, merits: tables.append(table))
    solve(m, method="local")
    rows = np.stack(np.meshgrid(CONTEXTS, STEPS, indexing="ij"), axis=-1).reshape(-1, 2)
    values = np.where(band().contains(rows) | (not realistic), fitted(kind).predict(rows), -np.inf).reshape(12, -1)
    for price in 0, 0.7, 2, 5:
        expected = (values - price * STEPS).max(axis=1).sum() + 7 * price
        with np.errstate(all="ignore"):
            assert expected - 1e-9 <= tables[0].bound(np.array([1, price])) <= expected + 0.12 * (price + 3)
