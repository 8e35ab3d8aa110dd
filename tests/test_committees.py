"""A committee against its members' own predictions, and against a grid."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from pyomo_realistic import Committee, CounterfactualExplainer, PredictorBlock, RealisticError, read_predictor
from pyomo_realistic.predictors.network import Network
from pyomo_realistic.predictors.trees import TreeEnsemble
from tests.support import assert_best, band, cloud, fitted, grid, model_over, need_solver, point, solve, transformed

X, CLEAN = cloud()
Y = CLEAN + np.random.default_rng(0).normal(0, 0.2, len(X))


@cache
def committee(kind):
    if kind == "mixed":
        shallow = MLPRegressor(hidden_layer_sizes=(4,), solver="lbfgs", max_iter=40, random_state=1).fit(X, Y)
        members = [
            fitted("trees"),
            fitted("network"),
            fitted("linear"),
            shallow,
            DecisionTreeRegressor(max_depth=3).fit(X, Y),
        ]
        return Committee(members).calibrate(*cloud(seed=1))
    estimator = {
        "network": make_pipeline(
            StandardScaler(), MLPRegressor(hidden_layer_sizes=(4, 3), solver="lbfgs", max_iter=40)
        ),
        "trees": GradientBoostingRegressor(n_estimators=6, max_depth=2, learning_rate=0.4),
        "poisson": PoissonRegressor(alpha=0.01),
    }[kind]
    return Committee(estimator, size=4, random_state=0).fit(X, Y + 2 * (kind == "poisson"))


kinds = pytest.mark.parametrize("kind", ["network", "trees", "mixed"])


@parametrize_with_checks(
    [Committee(Ridge()), Committee(DecisionTreeRegressor(), 4), Committee(LogisticRegression(), 3)]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


class Noting(RegressorMixin, BaseEstimator):
    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, X, y):
        self.seen_ = set(y)
        return self

    def predict(self, X):
        return np.zeros(len(X))


def test_members_have_complementary_halves_and_seeds_of_their_own():
    members = Committee(make_pipeline(StandardScaler(), Noting()), random_state=0).fit(X, np.arange(200)).estimators_
    seen = [member[-1].seen_ for member in members]
    assert all(len(a) == len(b) == 100 and not a & b for a, b in zip(seen[::2], seen[1::2], strict=True))
    assert len(set(map(frozenset, seen))) == len({member[-1].random_state for member in members}) == 8


def test_jobs_and_the_bar_change_nothing(capsys):
    parallel = Committee(RandomForestRegressor(3), random_state=1, n_jobs=2, progress=True).fit(X, Y)
    assert "member" in capsys.readouterr().err
    assert (parallel.low(X, 0.9) == Committee(RandomForestRegressor(3), random_state=1).fit(X, Y).low(X, 0.9)).all()


@kinds
def test_the_formulas(kind):
    model = committee(kind)
    values = np.array([member.predict(X) for member in model.members])
    mean, spread = values.mean(axis=0), np.abs(values - values.mean(axis=0)).mean(axis=0)
    assert np.allclose([model.predict(X), model.spread(X)], [mean, spread])
    assert np.allclose([model.low(X), model.high(X)], [mean - 1.25 * spread, mean + 1.25 * spread])
    assert np.allclose(read_predictor(model).with_spread.predict(X).T, [mean, spread])


@pytest.mark.parametrize("level", [0.7, 0.9])
def test_a_level_holds_for_that_share_of_new_rows(level):
    rng = np.random.default_rng(0)
    rows = rng.uniform(size=(9000, 2))
    y = np.sin(4 * rows[:, 0]) + rows[:, 1] + 0.2 * rng.exponential(size=9000)
    model = Committee(DecisionTreeRegressor(max_depth=5), random_state=0).fit(rows[:2000], y[:2000])
    for each in model, Committee(model.estimators_).calibrate(rows[2000:4000], y[2000:4000]):
        assert (y[4000:] >= each.low(rows[4000:], level)).mean() == pytest.approx(level, abs=0.035)
        assert (y[4000:] <= each.high(rows[4000:], level)).mean() == pytest.approx(level, abs=0.035)


def test_the_search_sees_one_function():
    assert isinstance(read_predictor(committee("network")).with_spread.function, Network)
    trees, summary = read_predictor(committee("trees")).with_spread.function.parts
    assert (type(trees), trees.n_outputs, type(summary)) == (TreeEnsemble, 4, Network)


@kinds
@pytest.mark.parametrize("level", [None, 0.9])
@pytest.mark.parametrize("end", ["low", "high"])
@pytest.mark.parametrize("sign", [1, -1])
def test_each_end_in_each_direction(kind, level, end, sign):
    model, m = committee(kind), model_over(committee(kind), band())
    m.obj.expr = sign * getattr(m.f, end)(level)
    assert_best(solve(m), sign * getattr(model, end)(grid(band()), level), slack=0.3)
    assert pyo.value(m.obj) == pytest.approx(sign * getattr(model, end)(point(m), level)[0])


@kinds
@pytest.mark.parametrize("route", ["highs", "scip", "cbc", "glpk", "gurobi_direct", "transformation"])
def test_in_a_constraint_on_each_solver(kind, route):
    need_solver(route if route in ("cbc", "glpk", "gurobi_direct") else "highs")
    model, m = committee(kind), model_over(committee(kind))
    m.strong = pyo.Constraint(expr=m.f.low(level=0.8) >= 1.5)
    m.obj.expr = m.x[0] - m.x[1] + 0.5 * m.f.spread()
    values = (grid() @ [1, -1] + 0.5 * model.spread(grid()))[model.low(grid(), 0.8) >= 1.5]
    if route == "transformation":
        m = transformed(m)
    else:
        assert_best(solve(m, solver=route), values)
    assert pyo.value(m.obj) == pytest.approx(values.max(), abs=0.02)
    assert model.low(point(m), 0.8)[0] >= 1.5 - 1e-6


def test_a_product_on_an_indexed_block_that_is_cloned_and_pickled():
    model, m = committee("network"), pyo.ConcreteModel()
    m.price = pyo.Var(range(2), bounds=(0, 1))
    m.f = PredictorBlock(range(2), predictor=model, inputs={0: m.price[0], 1: m.price[1]})
    m.obj = pyo.Objective(expr=sum((1 - m.price[i]) * m.f[i].low() for i in m.f), sense=pyo.maximize)
    for each in m.clone(), pickle.loads(pickle.dumps(m)):
        assert_best(solve(each), (2 - grid().sum(axis=1)) * model.low(grid()))
    assert b"Network" not in pickle.dumps(m)


def test_the_range_is_loaded_where_only_the_mean_was_optimised():
    model, m = committee("trees"), model_over(committee("trees"), band())
    assert_best(solve(m), model.predict(grid(band())))
    assert pyo.value(m.f.high(0.9)) == pytest.approx(model.high(point(m), 0.9)[0])


def test_members_with_a_link_and_with_several_outputs():
    model, m = committee("poisson"), model_over(committee("poisson"), band())
    m.obj.expr = m.f.low()
    assert_best(solve(m), model.low(grid(band())))
    model = Committee(RandomForestRegressor(2, max_depth=2), 4, random_state=0).fit(X, np.column_stack([Y, X[:, 0]]))
    m = model_over(model)
    m.obj.expr = m.f.low() - 3 * m.f.high(0.8, output=1)
    assert_best(solve(m), model.low(grid())[:, 0] - 3 * model.high(grid(), 0.8)[:, 1], slack=0.2)


def test_torch_and_onnx_members(tmp_path):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    modules = [torch.nn.Sequential(torch.nn.Linear(2, 5), torch.nn.ReLU(), torch.nn.Linear(5, 1)) for _ in range(2)]
    torch.onnx.export(modules[1], (torch.zeros(1, 2),), tmp_path / "second.onnx", dynamo=False)
    model, points = Committee([modules[0], tmp_path / "second.onnx", fitted("linear")]), grid(None, 41)
    values = np.array(
        [*(each(torch.tensor(points).float()).detach().ravel() for each in modules), fitted("linear").predict(points)]
    )
    assert model.predict(points) == pytest.approx(values.mean(axis=0), abs=1e-6)
    m = model_over(model)
    m.obj.expr = m.f.spread()
    assert_best(solve(m), np.abs(values - values.mean(axis=0)).mean(axis=0) - 1e-6)


@pytest.mark.parametrize("frames", ["pandas", "polars"])
def test_categories_rare_ones_too(frames):
    rng = np.random.default_rng(0)
    table = {
        "shop": ["only", *rng.choice(["a", "b", "c"], 199).tolist()],
        "month": rng.integers(1, 4, 200),
        "price": X[:, 0],
    }
    frame, y = pytest.importorskip(frames).DataFrame(table), Y + (np.array(table["shop"]) == "b")

    def pipeline(encoder, columns, last):
        return make_pipeline(make_column_transformer((encoder, columns), remainder="passthrough"), last)

    cloned = Committee(pipeline(OneHotEncoder(), ["shop", "month"], Ridge()), random_state=0).fit(frame, y)
    trees = [pipeline(OrdinalEncoder(), ["shop"], DecisionTreeRegressor(max_depth=d)).fit(frame, y) for d in (2, 4)]
    for model in cloned, Committee([*trees, cloned.estimators_[0]]):
        assert (
            pytest.approx(np.array([model.predict(frame), model.spread(frame)]))
            == read_predictor(model).with_spread.predict(frame).T
        )


def test_members_whose_columns_are_in_another_order():
    frame = pd.DataFrame(X, columns=["a", "b"])
    members = [LinearRegression().fit(frame, Y), Ridge(9).fit(frame[["b", "a"]], Y)]
    expected = (members[0].predict(frame) + members[1].predict(frame[["b", "a"]])) / 2
    assert read_predictor(Committee(members)).predict(frame)[:, 0] == pytest.approx(expected)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "estimator", [LogisticRegression(C=10), RandomForestClassifier(2, max_depth=2)], ids=["logit", "forest"]
)
def test_a_class_probability_low_and_high(estimator, classes):
    labels = np.array(["bad", "good", "top"])[Y.argsort().argsort() * classes // len(Y)]
    model, points = Committee(estimator, size=3, random_state=0).fit(X, labels), grid(band())
    assert model.predict_proba(X) == pytest.approx(
        np.mean([each.predict_proba(X) for each in model.estimators_], axis=0)
    )
    m = model_over(model, band())
    m.wanted = m.f.predicts("good")
    m.obj.expr = m.f.low(label="good") - m.f.high(label="bad") - m.x[1]
    values = model.low(points)[:, 1] - model.high(points)[:, 0] - points[:, 1]
    assert_best(solve(m), values[model.predict(points) == "good"], slack=0.1)
    assert model.predict(point(m))[0] == "good"
    e = CounterfactualExplainer(model, X).explain(X[Y.argmin()], "good", cautious=True, probability=0.35)
    assert model.predict(e.counterfactuals.to_numpy())[0] == "good"
    assert model.low(e.counterfactuals.to_numpy())[0, 1] >= 0.35


@kinds
@pytest.mark.parametrize("options", [{"cautious": True}, {"level": 0.7}])
def test_a_counterfactual_on_the_cautious_value(kind, options):
    model, row, level = committee(kind), X[Y.argmin()], options.get("level")
    e = CounterfactualExplainer(model, np.vstack([X, [0, 0], [1, 1]])).explain(row, (1.6, 2.6), **options)
    valid = (model.low(grid(), level) >= 1.6) & (model.high(grid(), level) <= 2.6)
    assert e.status == "optimal"
    assert (
        1.6
        <= model.low(e.counterfactuals.to_numpy(), level)[0]
        <= model.high(e.counterfactuals.to_numpy(), level)[0]
        <= 2.6
    )
    assert e.distance == pytest.approx(np.abs(grid() - row).mean(axis=1)[valid].min(), abs=0.005)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: model_over(fitted()).f.low(), "Only a committee"),
        (lambda: model_over(committee("trees")).f.low(output=1), "output=1"),
        (lambda: model_over(committee("trees")).f.low(1.5), "level must"),
        (lambda: committee("trees").low(X, 0.9999), "needs at least 9999"),
        (lambda: Committee([fitted(), fitted("trees")]).low(X, 0.9), "calibrate"),
        (lambda: Committee([fitted(), fitted("trees")]).fit(X, Y), "needs no fit"),
        (lambda: Committee([fitted(), fitted("trees")]).calibrate(X, Y[1:]), "200 rows"),
        (lambda: Committee([fitted()]).predict(X), "at least 2"),
        (lambda: Committee(Ridge(), size=1).fit(X, Y), "size"),
        (lambda: read_predictor(Committee(Ridge())), "not fitted"),
        (lambda: read_predictor(Committee([fitted(), fitted("linear", 3)])), "3 features"),
        (lambda: Committee([fitted(), LogisticRegression().fit(X, Y > 2)]).predict(X), "all be regressors"),
        (lambda: Committee(LogisticRegression()).fit(X, Y > 2).low(X, 0.9), "takes no level"),
        (lambda: CounterfactualExplainer(fitted(), X).explain(X[0], (2, None), cautious=True), "Only a committee"),
    ],
)
def test_wrong_use_is_named(call, words):
    with pytest.raises(RealisticError, match=words):
        call()
