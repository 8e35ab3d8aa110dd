"""A committee with Gaussian processes in it: against scikit-learn's process, its own predictions and a grid."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

from pyomo_realistic import Committee, CounterfactualExplainer, PredictorBlock, RealisticError, read_predictor
from pyomo_realistic.committees import processes
from tests.support import assert_best, band, cloud, fitted, grid, model_over, point, solve

X, CLEAN = cloud()
Y = CLEAN + np.random.default_rng(0).normal(0, 0.2, len(X))
TREE = DecisionTreeRegressor(max_depth=3)


@cache
def blend(share):
    return Committee(TREE, 4, blend=share, random_state=0).fit(X, Y)


def assert_read_right(model, rows):
    both = np.column_stack([model.predict(rows), model.spread(rows)])
    assert read_predictor(model).with_spread.predict(rows) == pytest.approx(both)


def test_scikit_learns_checks():
    check_estimator(Committee(DecisionTreeRegressor(), 2, blend=0.5), on_skip=None)


def test_each_process_is_the_exact_posterior_of_its_rows_given_all_centres(monkeypatch):
    monkeypatch.setattr(processes, "_UNEXPLAINED", 1e-9)
    monkeypatch.setattr(processes, "_BATCH", 17)
    rows, y, masks = 5 * X[:60], Y[:60], np.arange(60) % 2 == [[0], [1]]
    model, (lengths, noise) = processes.Processes().fit(rows, y, masks), processes._hyperparameters(rows, y - y.mean())
    for ours, mask in zip(model.predict(5 * X).T, masks, strict=True):
        exact = GaussianProcessRegressor(Matern(lengths, nu=2.5), alpha=noise / 2, optimizer=None)
        assert ours == pytest.approx(exact.fit(rows[mask], y[mask] - y.mean()).predict(5 * X) + y.mean(), abs=1e-4)


def test_the_gradient_of_the_loss():
    logs = np.array([-1.0, 0.5, -2.0])
    slopes = approx_fprime(logs, lambda logs: processes._loss(logs, X[:50], Y[:50])[0], 1e-6)
    assert processes._loss(logs, X[:50], Y[:50])[1] == pytest.approx(slopes, rel=1e-3)


def test_each_member_is_a_weighted_mean_of_the_same_clone_and_its_process():
    model, clones = blend(0.3), np.array([each.predict(X) for each in blend(0).estimators_])
    values = 0.7 * clones + 0.3 * model.blended.processes[0].predict(X).T
    assert model.predict(X) == pytest.approx(values.mean(axis=0))
    assert model.spread(X) == pytest.approx(np.abs(values - values.mean(axis=0)).mean(axis=0))


def test_each_output_gets_the_share_that_suits_it():
    targets = np.column_stack([Y, X[:, 0] > 0.5])
    model = Committee(DecisionTreeRegressor(), 4, blend="auto", random_state=0).fit(X, targets)
    assert model.shares_[0] >= 0.8 and model.shares_[1] <= 0.3
    assert_read_right(model, X)


def test_a_process_that_adds_nothing_is_left_out():
    model = Committee(TREE, blend="auto", random_state=0).fit(X.round(1), X[:, 0].round(1) > 0.5)
    assert model.shares_ == [0] and read_predictor(model).with_spread.function.degree == 1


def test_a_level_holds_for_new_rows_and_sorted_rows_do_no_harm():
    rng = np.random.default_rng(0)
    rows = rng.uniform(size=(7000, 2))
    rows[:2000] = rows[np.argsort(rows[:2000, 0])]
    clean = np.sin(12 * np.maximum(rows[:, 0] - 0.3, 0)) + rows[:, 1]
    y = clean + 0.2 * rng.exponential(size=7000)
    model = Committee(TREE, blend="auto", random_state=0).fit(rows[:2000], y[:2000])
    assert np.std(model.predict(rows) - clean) < 0.05
    assert 0.88 < (y[2000:] >= model.low(rows[2000:], 0.9)).mean() < 0.95


@pytest.mark.parametrize("share", [0.5, 1])
def test_the_cautious_optimum_is_proved(share):
    model, m = blend(share), model_over(blend(share), band())
    m.obj.expr = m.f.low()
    m = pickle.loads(pickle.dumps(m))
    assert_best(solve(m), model.low(grid(band())))
    assert pyo.value(m.obj) == pytest.approx(model.low(point(m))[0])


def test_in_a_constraint_and_a_counterfactual():
    model, m = blend(1), model_over(blend(1), band())
    m.strong = pyo.Constraint(expr=m.f.low(0.8) >= 2)
    m.obj.expr = m.x[0]
    assert_best(solve(m), grid(band())[model.low(grid(band()), 0.8) >= 2, 0])
    e = CounterfactualExplainer(model, X).explain(X[Y.argmin()], (1.8, None), cautious=True)
    assert model.low(e.counterfactuals.to_numpy())[0] >= 1.8


def test_clones_with_a_link():
    assert_read_right(Committee(PoissonRegressor(), 2, blend=0.5).fit(X, Y + 2), X)


def test_clones_that_cannot_be_read():
    model = Committee(KNeighborsRegressor(), 2, blend=0.5).fit(X, Y)
    assert_read_right(model, X)


@pytest.mark.parametrize("frames", ["pandas", "polars"])
def test_categories_blanks_text_and_a_column_that_the_pipeline_drops(frames):
    rng = np.random.default_rng(0)
    shops = rng.choice(["a", "b", "c"], 200)
    y = Y + (shops == "b")
    table = {"leak": y, "shop": shops.tolist(), "price": X[:, 0], "size": np.where(X[:, 1] > 0.8, np.nan, X[:, 1])}
    table["note"] = [f"{word} {k}" for k, word in enumerate(rng.choice(["new", "old"], 200))]
    steps = (OneHotEncoder(), ["shop"]), (SimpleImputer(), ["price", "size"]), (CountVectorizer(min_df=5), "note")
    steps = steps if frames == "pandas" else steps[:2]
    frame = pytest.importorskip(frames).DataFrame(table)
    model = Committee(make_pipeline(make_column_transformer(*steps), Ridge()), 2, blend=0.8).fit(frame, y)
    rows = pd.DataFrame(table)
    assert model.predict(rows.assign(leak=0.0)) == pytest.approx(model.predict(frame))
    assert model.score(frame, y) > 0.85
    m = pyo.ConcreteModel()
    m.price = pyo.Var(bounds=(0.2, 0.8))
    context = {"leak": 0.0, "shop": "b", "size": np.nan, "note": "new"}
    m.f = PredictorBlock(predictor=model, inputs={"price": m.price, **context})
    m.obj = pyo.Objective(expr=m.f.low(), sense=pyo.maximize)
    line = pd.DataFrame({"price": np.linspace(0.2, 0.8, 200), **context})[rows.columns]
    assert_best(solve(m), model.low(line))


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_in_other_units(unit):
    model = Committee(Ridge(0), 4, blend=1, random_state=0).fit((X + 100) / unit, unit * (Y + 100))
    assert model.low((X + 100) / unit) / unit - 100 == pytest.approx(blend(1).low(X), abs=1e-3)
    assert_read_right(model, (X + 100) / unit)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Committee(TREE, blend=2).fit(X, Y), "from 0 to 1"),
        (lambda: Committee(TREE, blend=True).fit(X, Y), "'auto'"),
        (lambda: Committee(TREE, blend=1).fit(sparse.csr_array(X), Y), "sparse"),
        (lambda: Committee(LogisticRegression(), blend="auto").fit(X, Y > 2), "classifier"),
        (lambda: Committee(DummyRegressor(), blend=0.5).fit(X, Y), "that the estimator uses"),
        (lambda: Committee([fitted(), fitted("trees")], blend=0.5).predict(X), "list of fitted"),
    ],
)
def test_wrong_use_is_named(call, words):
    with pytest.raises(RealisticError, match=words):
        call()


def test_few_centres_are_not_spent_on_outliers(monkeypatch):
    monkeypatch.setattr(processes, "_MOST_CENTRES", 25)
    rng = np.random.default_rng(0)
    rows = np.vstack([rng.uniform(-1, 1, (400, 2)), 30 * rng.normal(size=(30, 2))])
    y = np.sin(3 * rows[:, 0]) * np.cos(2 * rows[:, 1]) * (np.arange(430) < 400)
    model = processes.Processes().fit(rows, y, np.ones((1, 430), dtype=bool))
    assert np.std(model.predict(rows)[:, 0] - y) < 0.5 * y.std()
