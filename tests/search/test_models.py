"""Whole Pyomo models against brute force."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from pyomo.gdp import Disjunct, Disjunction
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from pyomo_realistic import EllipsoidRegion, HullRegion, LOFRegion, PredictorBlock, RealisticConstraint, RealisticError
from tests.support import assert_best, band, cloud, fitted, grid, model_over, point, solve, status

kinds = pytest.mark.parametrize("kind", ["network", "trees", "linear", "tanh"])


@kinds
@pytest.mark.parametrize("method", ["auto", "exact", "local", "sampling"])
@pytest.mark.parametrize("sense", [pyo.maximize, pyo.minimize])
def test_each_method_and_sense(kind, method, sense):
    m, sign = model_over(fitted(kind), band(), sense=sense), 1 if sense == pyo.maximize else -1
    results, values = solve(m, method=method, samples=5), sign * fitted(kind).predict(grid(band()))
    assert band().contains(point(m))[0]
    assert pyo.value(m.obj) == pytest.approx(fitted(kind).predict(point(m))[0])
    assert (results.problem.upper_bound if sign > 0 else -results.problem.lower_bound) >= values.max() - 1e-9
    assert sign * pyo.value(m.obj) >= values.max() - (0.3 if method == "sampling" else 3e-4)
    assert status(results) == "optimal" or (method in ("local", "sampling") and status(results) == "feasible")


@kinds
@pytest.mark.parametrize("method", ["exact", "local"])
def test_an_output_in_a_constraint(kind, method):
    m, points = model_over(fitted(kind), band()), grid(band())
    m.obj.expr = m.x[0] - 0.3 * m.x[1]
    m.enough = pyo.Constraint(expr=m.f.outputs[0] >= 1.8)
    results, values = solve(m, method=method), points[fitted(kind).predict(points) >= 1.8] @ [1, -0.3]
    assert fitted(kind).predict(point(m))[0] >= 1.8 - 1e-6
    assert pyo.value(m.obj) >= values.max() - 2e-3
    if method == "exact":
        assert_best(results, values)


@kinds
def test_other_variables_and_a_binary(kind):
    m, points = model_over(fitted(kind), band()), grid(band())
    m.open, m.profit = pyo.Var(within=pyo.Binary), pyo.Var()
    m.needs_opening = pyo.Constraint(expr=m.x[1] <= 0.55 + m.open)
    m.books = pyo.Constraint(expr=m.profit == 2 * m.f.outputs[0] - 0.7 * m.open)
    m.obj.expr = m.profit
    assert_best(solve(m), 2 * fitted(kind).predict(points) - 0.7 * (points[:, 1] > 0.55))
    assert m.open.value in (0, 1)


@kinds
def test_inputs_that_are_expressions_of_integers(kind):
    m = pyo.ConcreteModel()
    m.n = pyo.Var(range(2), within=pyo.Integers, bounds=(0, 20))
    inputs = [m.n[0] / 20, 0.04 * m.n[1] + 0.005 * m.n[0]]
    m.f = PredictorBlock(predictor=fitted(kind), inputs=inputs)
    m.real = RealisticConstraint(inputs=m.f.inputs, region=band())
    m.obj = pyo.Objective(expr=m.f.outputs[0] - 0.01 * m.n[1], sense=pyo.maximize)
    counts = np.array(list(itertools.product(range(21), repeat=2)))
    points = counts @ np.array([[1 / 20, 0.005], [0, 0.04]])
    assert_best(solve(m), (fitted(kind).predict(points) - 0.01 * counts[:, 1])[band().contains(points)], slack=1e-9)


@kinds
def test_price_times_demand(kind):
    m, points = model_over(fitted(kind), band()), grid(band())
    m.obj.expr = (m.x[0] + 0.2) * m.f.outputs[0] - pyo.exp(m.x[1]) / 3
    assert_best(solve(m), (points[:, 0] + 0.2) * fitted(kind).predict(points) - np.exp(points[:, 1]) / 3)


@kinds
def test_without_a_region(kind):
    assert_best(solve(model_over(fitted(kind))), fitted(kind).predict(grid()))


def test_without_an_objective_or_a_predictor():
    m = model_over(fitted(), band())
    m.del_component(m.obj)
    m.window = pyo.Constraint(expr=(1.5, m.f.outputs[0], 1.501))
    assert status(solve(m)) == "optimal"
    assert 1.5 - 1e-6 <= fitted().predict(point(m))[0] <= 1.501 + 1e-6
    m.window.deactivate()
    m.f.deactivate()
    m.obj = pyo.Objective(expr=m.x[0] + m.x[1], sense=pyo.maximize)
    assert_best(solve(m), grid(band()).sum(axis=1))
    m.real.deactivate()
    assert_best(solve(m), np.array([2.0]))


@kinds
def test_params_numbers_and_fixed_variables_are_read_at_each_solve(kind):
    m = pyo.ConcreteModel()
    m.x, m.context = pyo.Var(bounds=(0, 1)), pyo.Param(initialize=0.3, mutable=True)
    m.f = PredictorBlock(predictor=fitted(kind), inputs=[m.context, m.x])
    m.real = RealisticConstraint(inputs=m.f.inputs, region=band())
    m.obj = pyo.Objective(expr=m.f.outputs[0], sense=pyo.maximize)
    with pyo.SolverFactory("realistic") as solver:
        for context, upper in (0.3, 1), (0.6, 1), (0.6, 0.5), (0.3, 1):
            m.context, line = context, np.column_stack([np.full(2001, context), np.linspace(0, upper, 2001)])
            m.x.setub(upper)
            assert_best(solver.solve(m), fitted(kind).predict(line[band().contains(line)]), slack=0.01)
        m.x.fix(0.75)
        assert_best(solver.solve(m), fitted(kind).predict([[0.3, 0.75]]), slack=1e-9)


def row_of(m, i):
    return [m.x[i, 0], m.x[i, 1]]


def coupled(kind="network"):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(2), range(2), bounds=(0, 1))
    m.f = PredictorBlock(range(2), predictor=fitted(kind), inputs=row_of)
    m.real = RealisticConstraint(range(2), inputs=row_of, region=band())
    m.shared = pyo.Constraint(expr=m.x[0, 1] + m.x[1, 1] <= 1.2)
    m.obj = pyo.Objective(expr=m.f[0].outputs[0] + 2 * m.f[1].outputs[0], sense=pyo.maximize)
    return m


@pytest.mark.parametrize("kind", ["network", "trees"])
def test_coupled_constraints_on_indexed_blocks(kind):
    points = grid(band())
    best = pd.Series(fitted(kind).predict(points)).groupby(points[:, 1]).max()
    values = np.add.outer(best.to_numpy(), 2 * best.to_numpy())[
        np.add.outer(best.index.to_numpy(), best.index.to_numpy()) <= 1.2
    ]
    m = coupled(kind)
    for model in m, m.clone(), pickle.loads(pickle.dumps(m)):
        assert_best(solve(model), values)
        assert all(block.score() <= 1.5 + 1e-8 for block in model.real.values())
    assert solve(coupled(kind), method="local").problem.lower_bound >= values.max() - 0.05


def test_two_predictors_in_a_sub_block_and_one_feeding_another():
    m, points = pyo.ConcreteModel(), grid(band())
    m.x = pyo.Var(range(2), bounds=(0, 1))
    m.part = pyo.Block()
    m.part.f = PredictorBlock(predictor=fitted(), inputs=m.x)
    m.part.g = PredictorBlock(predictor=fitted("trees"), inputs=[m.part.f.outputs[0] / 4, m.x[1]])
    m.part.real = RealisticConstraint(inputs=m.x, region=band())
    m.obj = pyo.Objective(expr=m.part.g.outputs[0] - 0.2 * m.part.f.outputs[0], sense=pyo.maximize)
    first = fitted().predict(points)
    assert_best(solve(m), fitted("trees").predict(np.column_stack([first / 4, points[:, 1]])) - 0.2 * first)


def test_an_epigraph_variable_without_bounds():
    m, points = model_over(fitted(), band()), grid(band())
    m.g, m.worst = PredictorBlock(predictor=fitted("trees"), inputs=m.x), pyo.Var()
    m.rows = pyo.Constraint(range(2), rule=lambda m, i: m.worst <= (m.f, m.g)[i].outputs[0] - i * m.x[0])
    m.obj.expr = m.worst
    assert_best(solve(m), np.minimum(fitted().predict(points), fitted("trees").predict(points) - points[:, 0]))


def test_an_abstract_model():
    m = pyo.AbstractModel()
    m.J = pyo.Set()
    m.x = pyo.Var(m.J, bounds=(0, 1))
    m.f = PredictorBlock(predictor=fitted(), inputs=m.x)
    m.real = RealisticConstraint(inputs=m.x, region=band())
    m.obj = pyo.Objective(rule=lambda m: m.f.outputs[0], sense=pyo.maximize)
    assert_best(solve(m.create_instance({None: {"J": {None: [0, 1]}}})), fitted().predict(grid(band())))
    with pytest.raises(RealisticError, match="create_instance"):
        solve(m)


def test_disjunctions():
    m, points = model_over(fitted(), band()), grid(band())
    m.either = Disjunction(expr=[[m.x[0] <= 0.2], [m.x[0] >= 0.6]])
    with pytest.raises(RealisticError, match=r"gdp\.bigm"):
        solve(m)
    pyo.TransformationFactory("gdp.bigm").apply_to(m)
    assert_best(solve(m), fitted().predict(points[(points[:, 0] <= 0.2) | (points[:, 0] >= 0.6)]))
    m.option = Disjunct()
    m.option.real = RealisticConstraint(inputs=m.x, region=band())
    for refuser in solve, pyo.TransformationFactory("realistic.mip").apply_to:
        with pytest.raises(RealisticError, match="inside the Disjunct"):
            refuser(m)


def test_a_piecewise_cost_with_an_ordered_set():
    m, points = model_over(fitted(), band()), grid(band())
    m.cost = pyo.Var()
    m.curve = pyo.Piecewise(m.cost, m.x[1], pw_pts=[0, 0.5, 0.7, 1], f_rule=[0, 0.2, 1.5, 1.6], pw_constr_type="EQ")
    m.obj.expr = m.f.outputs[0] - m.cost
    assert_best(solve(m), fitted().predict(points) - np.interp(points[:, 1], [0, 0.5, 0.7, 1], [0, 0.2, 1.5, 1.6]))


@pytest.mark.parametrize("kind", ["network", "trees"])
@pytest.mark.parametrize("shape", [HullRegion, EllipsoidRegion])
def test_convex_regions(kind, shape):
    region = shape(cloud()[0])
    m, values = model_over(fitted(kind), region), fitted(kind).predict(grid(region, 81))
    assert_best(solve(m), values, slack=0.1)
    assert region.contains(point(m))[0]
    assert solve(m, method="local").problem.lower_bound >= values.max() - 0.2


def test_a_hull_with_targets_binds_the_prediction():
    (X, y), points = cloud(), grid(None, 81)
    region, m = HullRegion(X, targets=y - 0.2), model_over(fitted())
    m.real = RealisticConstraint(inputs=m.x, region=region, outputs=[m.f.outputs[0]])
    values = fitted().predict(points)
    assert_best(solve(m), values[region.contains(points, values)], slack=0.3)
    assert pyo.value(m.obj) <= y.max() - 0.2 + 1e-6


@pytest.fixture(scope="module")
def shops():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"shop": rng.choice(["north", "south", "west"], 300), "month": rng.choice([1, 2, 3], 300), "year": 2020}
    )
    X["price"] = rng.normal(X["shop"].map({"north": 1, "south": 2, "west": 3}), 0.2)
    columns = make_column_transformer((OneHotEncoder(drop="first"), ["shop", "month"]), remainder=StandardScaler())
    model = make_pipeline(columns, MLPRegressor(hidden_layer_sizes=(6,), solver="lbfgs", max_iter=80, random_state=0))
    return X, model.fit(X, np.sin(2 * X["price"]) + (X["shop"] == "south") + 0.2 * X["month"])


@pytest.mark.parametrize("match", [(), ["shop"]])
@pytest.mark.parametrize("decide", [True, False])
def test_categories_as_decisions_and_as_context(shops, match, decide):
    (X, model), m = shops, pyo.ConcreteModel()
    region, names = LOFRegion(X.drop(columns="year"), n_neighbors=10, match=match), ["north", "south", "west"]
    m.price, m.month, m.shop = (pyo.Var(bounds=(0, 5)), pyo.Var(within=pyo.Integers), pyo.Var(names, within=pyo.Binary))
    inputs = {"year": 2021, "price": m.price, "month": m.month, "shop": m.shop if decide else "west"}
    m.f = PredictorBlock(predictor=model, inputs=inputs)
    m.real = RealisticConstraint(inputs=inputs, region=region)
    m.obj = pyo.Objective(expr=m.f.outputs[0], sense=pyo.maximize)
    rows = pd.DataFrame(
        itertools.product(names if decide else ["west"], [1, 2, 3], [2021], np.linspace(0, 5, 1001)), columns=X.columns
    )
    assert_best(solve(m), model.predict(rows[region.contains(rows)]), slack=0.02)
    assert m.f.prediction_error() < 1e-9


def test_a_context_that_the_data_lacks(shops):
    X, m = shops[0], pyo.ConcreteModel()
    m.price, m.month = pyo.Var(bounds=(0, 5)), pyo.Param(initialize=1, mutable=True)
    m.shop = pyo.Param(initialize="east", mutable=True, within=pyo.Any)
    inputs = {"shop": m.shop, "month": m.month, "price": m.price}
    m.real = RealisticConstraint(inputs=inputs, region=LOFRegion(X.drop(columns="year"), 10, match=["shop"]))
    results = solve(m)
    assert status(results) == "infeasible"
    assert "'shop'" in results.solver.message
    m.shop, m.month = "west", 40
    results = solve(m)
    assert status(results) == "infeasible"
    for words in "real has no", "columns at fault are 'month'", "row ", "month=3", "threshold":
        assert words in results.solver.message
    assert "month" in str(m.real.report())


@pytest.mark.parametrize("probability", [None, 0.4, 0.9])
@pytest.mark.parametrize(
    "classifier", [LogisticRegression(C=100), MLPClassifier((8,), solver="lbfgs", alpha=0.1, random_state=0)]
)
@pytest.mark.parametrize("classes", [2, 3])
def test_predicts(classifier, classes, probability):
    (X, y), points = cloud(), grid()
    classifier.fit(X, np.array(["low", "mid", "top"])[(y.argsort().argsort() * classes // len(y))])
    m = model_over(classifier)
    m.wanted = m.f.predicts("mid", probability)
    m.obj.expr = m.x[0] - m.x[1]
    valid = (classifier.predict(points) == "mid") & (classifier.predict_proba(points)[:, 1] >= (probability or 0))
    assert_best(solve(m, solver="highs"), (points @ [1, -1])[valid])
    assert classifier.predict(point(m))[0] == "mid"
    assert pyo.value(m.f.probability("mid")) == pytest.approx(classifier.predict_proba(point(m))[0, 1])
    assert classifier.predict_proba(point(m))[0, 1] >= (probability or 0)
    plain = pyo.TransformationFactory("realistic.mip").create_using(m)
    pyo.SolverFactory("highs").solve(plain)
    assert classifier.predict(point(plain))[0] == "mid"
    assert classifier.predict_proba(point(plain))[0, 1] >= (probability or 0)
    assert pyo.value(plain.obj) == pytest.approx(pyo.value(m.obj), abs=2e-3)


@pytest.mark.parametrize("by_rule", [True, False])
def test_predicts_on_indexed_blocks(by_rule):
    X, y = cloud()
    classifier, m = LogisticRegression(C=100).fit(X, y > np.median(y)), pyo.ConcreteModel()
    m.x = pyo.Var(range(2), range(2), bounds=(0, 1))
    m.f = PredictorBlock(range(2), predictor=classifier, inputs=row_of)
    m.wanted = (
        pyo.Block(range(2), rule=lambda _, i: m.f[i].predicts(bool(i)))
        if by_rule
        else m.f.predicts({0: False, 1: True})
    )
    m.obj = pyo.Objective(expr=m.x[1, 1] - m.x[0, 1] + m.x[0, 0] - m.x[1, 0])
    copy = m.clone()
    assert status(solve(copy)) == "optimal"
    assert classifier.predict(point(copy).reshape(2, 2)).tolist() == [False, True]


def test_a_probability_as_the_objective():
    (X, y), points = cloud(), grid(band())
    classifier = MLPClassifier((8,), solver="lbfgs", alpha=1, random_state=0).fit(X, y > np.median(y))
    m = model_over(classifier, band())
    m.obj.expr = m.f.probability(True) - m.x[1]
    assert_best(solve(m), classifier.predict_proba(points)[:, 1] - points[:, 1])


def test_a_nonlinear_link_needs_a_nonlinear_solver_only_if_its_output_is_used():
    X, y = cloud()
    model = PoissonRegressor(alpha=0.01).fit(X, np.exp(y))
    m, values = model_over(model, band()), model.predict(grid(band()))
    with pytest.raises(RealisticError, match=r"HiGHS cannot.*SCIP"):
        solve(m, solver="highs")
    assert_best(solve(m), values, slack=0.5)
    m.obj.expr = m.f.scores[0]
    assert_best(solve(m, solver="highs"), np.log(values))
    assert m.f.outputs[0].value == pytest.approx(model.predict(point(m))[0])


@pytest.mark.parametrize("kind", ["network", "trees", "tanh"])
@pytest.mark.parametrize("variant", ["plain", "region", "revenue", "exact budget"])
def test_many_copies_under_one_budget_against_dynamic_programming(kind, variant):
    contexts, steps, m = np.linspace(0.2, 0.8, 15), np.linspace(0, 1, 101), pyo.ConcreteModel()
    m.x, m.total = pyo.Var(range(15), bounds=(0, 0.5)), pyo.Var()
    m.f = PredictorBlock(range(15), predictor=fitted(kind), inputs=lambda m, i: [contexts[i], 2 * m.x[i]])
    if variant == "region":
        m.real = RealisticConstraint(range(15), inputs=lambda m, i: m.f[i].inputs, region=band())
    m.budget = pyo.Constraint(expr=(8.5 if variant == "exact budget" else None, 2 * sum(m.x.values()), 8.5))
    m.books = pyo.Constraint(
        expr=m.total == sum(m.f[i].outputs[0] * (1 - m.x[i] if variant == "revenue" else 1) for i in m.x)
    )
    m.obj = pyo.Objective(expr=m.total + 3, sense=pyo.maximize)
    best = np.append(3, np.full(850, -np.inf))
    for context in contexts:
        rows = np.column_stack([np.full(101, context), steps])
        values = fitted(kind).predict(rows) * (1 - steps / 2 if variant == "revenue" else 1)
        allowed = np.flatnonzero(band().contains(rows)) if variant == "region" else range(101)
        best = np.max([np.append(np.full(k, -np.inf), best[: 851 - k]) + values[k] for k in allowed], axis=0)
    results, expected = solve(m, method="local"), best[-1] if variant == "exact budget" else best.max()
    assert expected - 1e-9 <= results.problem.upper_bound <= expected * 1.03
    assert results.problem.lower_bound >= expected * 0.99
