"""Models that are known through their values alone."""

import pickle
import time

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from scipy.optimize import linprog
from sklearn.neighbors import KNeighborsClassifier

from pyomo_realistic import CounterfactualExplainer, EllipsoidRegion, LOFRegion, PredictorBlock, RealisticConstraint
from pyomo_realistic.errors import InputError, UnsupportedError
from tests.search.opaque import opaque
from tests.support import band, cloud, grid, model_over, point, solve, status, transformed


def waves(x):
    return np.sin(9 * x[:, 0]) * np.cos(7 * x[:, 1]) + x[:, 0]


def terraces(x):
    return np.floor(8 * waves(x))


def holes(x):
    return waves(x) + np.log(0.4 - x[:, 0]) / 10


def bowl(x):
    return -((x - np.linspace(0.2, 0.9, x.shape[1])) ** 2).sum(axis=1)


@pytest.mark.parametrize("function", [waves, terraces, holes])
@pytest.mark.parametrize("region", [None, band(), band(1), EllipsoidRegion(cloud()[0])], ids=str)
def test_no_point_of_a_grid_is_better(function, region):
    predictor = opaque(function, 2)
    m = model_over(predictor, region)
    results = solve(m)
    assert status(results) == "feasible" and "the step 'secret'" in results.solver.message
    assert results.problem.upper_bound == np.inf
    assert region is None or region.contains(point(m))[0]
    with np.errstate(all="ignore"):
        assert function(point(m))[0] == pytest.approx(results.problem.lower_bound)
        assert function(point(m))[0] >= np.nanmax(function(grid(region))) - 1e-3
    assert len(predictor.original.batches) < 400 and np.median(predictor.original.batches) >= 100


@pytest.mark.parametrize("in_region", [False, True])
def test_linear_equations_are_met(in_region):
    rows = np.random.default_rng(0).dirichlet(np.full(5, 2), 300)
    m = model_over(opaque(bowl, 5), LOFRegion(rows, threshold=3) if in_region else None, width=5)
    m.whole = pyo.Constraint(expr=sum(m.x.values()) == 1)
    m.ratio = pyo.Constraint(expr=m.x[4] == 2 * m.x[3])
    m.least = pyo.Constraint(expr=m.x[0] + m.x[1] >= 0.3)
    solve(m)
    exact = m.clone()
    exact.f.deactivate()
    exact.obj.expr = -sum(
        (x - centre) ** 2 for x, centre in zip(exact.x.values(), np.linspace(0.2, 0.9, 5), strict=True)
    )
    if in_region:
        exact.real.deactivate()
    best = solve(exact, solver="scip").problem.lower_bound
    assert abs(point(m).sum() - 1) < 1e-7 and abs(m.x[4].value - 2 * m.x[3].value) < 1e-7
    assert bowl(point(m))[0] == pytest.approx(best, abs=1e-3)


def test_an_equation_on_the_prediction_is_met():
    m = model_over(opaque(bowl, 3), width=3)
    m.level = pyo.Constraint(expr=m.f.outputs[0] == -0.01)
    m.obj.expr = sum(m.x.values())
    solve(m)
    assert bowl(point(m))[0] == pytest.approx(-0.01, abs=1e-6)
    assert point(m).sum() == pytest.approx(1.65 + 0.1 * np.sqrt(3), abs=1e-3)


@pytest.mark.parametrize("match", [None, (), "shop"])
def test_integers_and_categories(match):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"shop": rng.choice(list("abcd"), 600), "price": rng.uniform(1, 3, 600)})
    rows = rows.assign(day=rng.integers(0, 13, 600), night=lambda rows: 12 - rows.day)

    def profit(x):
        return x[:, :4] @ [0, 1, 3, 2] + np.sin(3 * x[:, 4]) - (x[:, 5] - 8.3) ** 2 / 9 + np.cos(x[:, 6])

    predictor, m = opaque(profit, rows), pyo.ConcreteModel()
    m.shop, m.price = pyo.Var(list("abcd"), domain=pyo.Binary), pyo.Var(bounds=(1, 3))
    m.staff = pyo.Var(range(2), bounds=(0, 12), domain=pyo.Integers)
    inputs = {"shop": dict(m.shop.items()), "price": m.price, "day": m.staff[0], "night": m.staff[1]}
    m.f = PredictorBlock(predictor=predictor, inputs=inputs)
    m.all = pyo.Constraint(expr=m.staff[0] + m.staff[1] == 12)
    m.dear = pyo.Constraint(expr=m.price <= 3 - m.shop["c"])
    m.obj = pyo.Objective(expr=m.f.outputs[0], sense=pyo.maximize)
    every = pd.MultiIndex.from_product([list("abcd"), np.linspace(1, 3, 101), range(13)], names=rows.columns[:3])
    every = every.to_frame(index=False).eval("night = 12 - day").query("shop != 'c' or price <= 2")
    if match is not None:
        region = LOFRegion(rows, match=match)
        m.real, every = RealisticConstraint(inputs=inputs, region=region), every[region.contains(every)]
    found = solve(m).problem.lower_bound
    assert sorted(each.value for each in m.shop.values()) == [0, 0, 0, 1]
    assert m.staff[0].value % 1 == 0 and m.staff[0].value + m.staff[1].value == 12
    assert -1e-4 <= found - predictor.original.values(every).max() <= 0.06


def test_a_solver_moves_a_large_model_beside_it():
    gains, m = np.random.default_rng(0).random(200), model_over(opaque(bowl, 2))
    m.y = pyo.Var(range(200), bounds=(0, 1))
    m.stock = pyo.Constraint(expr=sum(m.y.values()) <= 50 + 20 * m.f.outputs[0] + 4 * m.x[0])
    m.pairs = pyo.Constraint(range(199), rule=lambda m, i: m.y[i] + m.y[i + 1] <= 1.2)
    m.obj.expr = sum(gains[i] * m.y[i] for i in m.y)
    matrix = np.vstack([np.ones(200), (np.eye(200) + np.eye(200, k=1))[:-1]])
    best = -linprog(-gains, matrix, [51, *[1.2] * 199], bounds=(0, 1)).fun  # The stock is greatest at (0.3, 0.9).
    assert solve(m).problem.lower_bound == pytest.approx(best, rel=1e-4)


def test_a_proof_is_claimed_only_where_it_is_real():
    m = model_over(opaque(waves, 2))
    m.x.fix(0.3)
    m.y = pyo.Var(range(2), domain=pyo.NonNegativeIntegers)
    m.room = pyo.Constraint(expr=2 * m.y[0] + 3 * m.y[1] <= 30 * m.f.outputs[0] + 5)
    m.obj.expr = 3 * m.y[0] + 5 * m.y[1]
    results = solve(m)
    assert status(results) == "optimal" and results.problem.lower_bound == 11 and "secret" not in results.solver.message

    m = model_over(opaque(waves, 2), bounds=(0, 20))
    m.x.domain = pyo.Integers
    results = solve(m)
    assert status(results) == "optimal"
    assert results.problem.lower_bound == pytest.approx(waves(np.indices((21, 21)).reshape(2, -1).T).max())

    m = model_over(opaque(waves, 2))
    m.high = pyo.Constraint(expr=m.f.outputs[0] >= 5)
    results = solve(m)
    assert status(results) == "noSolution" and "secret" in results.solver.message


def test_a_function_without_any_value_gives_no_answer():
    assert status(solve(model_over(opaque(lambda x: np.full(len(x), np.inf), 2)))) == "noSolution"


def test_a_slow_function_gets_small_batches():
    def slow(x):
        time.sleep(0.002 * len(x))
        return waves(x)

    predictor = opaque(slow, 2)
    results = solve(model_over(predictor, LOFRegion(cloud(rows=2000)[0])), time_limit=1.5)
    assert results.problem.lower_bound > 0 and sum(predictor.original.batches) <= 900


def test_it_pickles_and_repeats():
    m = model_over(opaque(waves, 2), band())
    twin = pickle.loads(pickle.dumps(m))
    solve(m), solve(twin)
    assert (point(m) == point(twin)).all()


def test_refusals_name_the_step():
    with pytest.raises(UnsupportedError, match="the step 'secret'"):
        transformed(model_over(opaque(waves, 2)))
    with pytest.raises(InputError, match="'secret' gave an array of shape"):
        solve(model_over(opaque(lambda x: x, 2)))


@pytest.mark.parametrize("in_region", [False, True])
def test_counterfactuals_are_valid_and_near(in_region):
    X, y = cloud()
    model, region = KNeighborsClassifier(4).fit(X, y > np.median(y)), band() if in_region else None
    explainer = CounterfactualExplainer(opaque(model.predict_proba, 2, classifier=True), X, region=region)
    points = grid(region)
    points = points[model.predict(points) & ((X.min(axis=0) <= points) & (points <= X.max(axis=0))).all(axis=1)]
    for row in X[~model.predict(X)][:4]:
        explanation = explainer.explain(row)
        answer = explanation.counterfactuals.to_numpy()
        assert model.predict(answer)[0] and (region is None or region.contains(answer)[0])
        assert str(explanation.status) == "feasible" and "secret" in explanation.message
        distances = (np.abs(np.vstack([answer, points]) - row) / np.ptp(X, axis=0)).mean(axis=1)
        assert distances[0] <= 1.05 * distances[1:].min()
