"""Models that are known through their values alone, as users give them."""

import numpy as np
import pyomo.environ as pyo
import pytest
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from pyomo_realistic import Committee, CounterfactualExplainer, PredictorBlock, read_predictor
from pyomo_realistic.errors import InputError, UnsupportedError
from tests.readers.test_pipelines import at_prices, best_price
from tests.support import solve, status, transformed
from tests.zoo import graphs
from tests.zoo.pipelines import catboost
from tests.zoo.tabular import data, encoded, lgbm, scaled


def by_name(rows):
    return -((rows["price"] - 100 - 5 * (rows["shop"] == "web")) ** 2)


def by_position(rows):
    return -((rows[:, 0] - 105) ** 2)


class Rule:
    def predict(self, rows):
        return np.where(rows["price"] + 5 * rows["size"] > 110, "yes", "no")


class Flag:
    def predict(self, rows):
        return rows["price"] + 5 * rows["size"] > 110


@pytest.mark.parametrize(
    ("build", "table", "obstacle"),
    [
        (lambda: encoded(KNeighborsRegressor()), "mixed", "KNeighborsRegressor"),
        (lambda: lgbm(reg_sqrt=True), "categories", "regression sqrt"),
        (lambda: Committee(scaled(KNeighborsRegressor()), 2, random_state=0), "frame", "KNeighborsRegressor"),
    ],
)
def test_the_answer_is_verified_and_the_obstacle_is_named(build, table, obstacle):
    X, y = data(table)
    model = build().fit(X, y)
    results = solve(m := best_price(model, X.iloc[0]))
    assert status(results) == "feasible" and obstacle in results.solver.termination_message
    values = model.predict(at_prices(X.iloc[0], [m.price.value, *np.linspace(90, 120, 61)]).astype(X.dtypes))
    assert m.best() == pytest.approx(values[0]) == values.max()
    with pytest.raises(UnsupportedError, match=obstacle):
        transformed(m)


@pytest.mark.parametrize(("function", "fixed"), [(by_name, {"shop": "web"}), (by_position, {})])
def test_a_plain_function_on_an_indexed_block(function, fixed):
    m = pyo.ConcreteModel()
    m.price = pyo.Var(range(2), bounds=(90, 120))
    m.f = PredictorBlock(range(2), predictor=function, inputs=lambda m, i: {"price": m.price[i], **fixed})
    m.best = pyo.Objective(expr=m.f[0].outputs[0] + m.f[1].outputs[0], sense=pyo.maximize)
    results = solve(m)
    assert status(results) == "feasible" and function.__name__ in results.solver.termination_message
    assert [price.value for price in m.price.values()] == pytest.approx([105, 105], abs=0.05)


@pytest.mark.parametrize(
    ("function", "message"), [(lambda row: 3.0, "must take a batch"), (lambda rows: rows["cost"], "raised KeyError")]
)
def test_a_function_that_cannot_be_used_says_why(function, message):
    with pytest.raises(InputError, match=message):
        best_price(function, {"size": 1.0})


def test_a_blank_that_the_model_refuses_is_named():
    X, y = data()
    with pytest.raises(InputError, match="'size'"):
        solve(best_price(KNeighborsRegressor().fit(X, y), {**X.iloc[0], "size": np.nan}))


@pytest.mark.parametrize(
    ("build", "table", "target"),
    [
        (lambda: encoded(KNeighborsClassifier()), "mixed", "yes"),
        (lambda: FixedThresholdClassifier(GaussianNB(), threshold=0.2), "frame", "yes"),
        (lambda: catboost("CatBoostClassifier", cat_features=["shop", "grade"], one_hot_max_size=2), "mixed", "yes"),
        (Rule, "frame", "yes"),
        (Flag, "frame", 1),
    ],
)
def test_a_counterfactual_lies_just_past_the_models_own_boundary(build, table, target):
    (X, y), model = data(table, "words"), build()
    model = model.fit(X, y) if hasattr(model, "fit") else model
    query = X[model.predict(X) != target].iloc[[0]]
    labels = list(X.columns[3:])
    explanation = CounterfactualExplainer(model, X, immutable=labels, categorical=labels).explain(query, target)
    found = explanation.counterfactuals
    assert explanation.status == "feasible" and model.predict(found)[0] == target
    nearer = found.assign(**{name: 0.95 * found[name] + 0.05 * query[name].item() for name in X.columns[:3]})
    assert model.predict(nearer)[0] != target


@pytest.mark.parametrize("framework", ["torch", "keras"])
def test_a_network_that_cannot_be_read_says_why(framework):
    if framework == "torch":
        network, obstacle = graphs.CASES["torch_mish"]()[0], "Mish"
    else:
        keras, obstacle = graphs.seeded_keras(), "LayerNormalization"
        network = keras.Sequential([keras.Input((3,)), keras.layers.LayerNormalization(), keras.layers.Dense(1)])
    results = solve(m := best_price(network, {"size": 100.0, "age": 101.0}))
    assert status(results) == "feasible" and obstacle in results.solver.termination_message
    assert m.f.prediction_error() < 1e-4


def test_a_function_needs_rows_to_be_read_alone():
    X = data("mixed")[0]
    with pytest.raises(InputError, match="Pass some as `rows`"):
        read_predictor(by_name)
    np.testing.assert_allclose(read_predictor(by_name, rows=X).predict(X)[:, 0], by_name(X))
