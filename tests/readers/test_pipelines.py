"""What the harness does not ask: domains, thresholds, spreads, fixed text and dates, and networks in pipelines."""

import pickle

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from scipy.stats import norm
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, PowerTransformer, SplineTransformer, StandardScaler

from pyomo_realistic import Committee, PredictorBlock, read_predictor
from pyomo_realistic.errors import InputError, InputTypeError
from pyomo_realistic.predictors.trees import TreeEnsemble
from tests.readers.test_blanks import holed
from tests.support import solve, status, transformed
from tests.zoo import graphs
from tests.zoo.pipelines import CASES, catboost, on, quantiles
from tests.zoo.tabular import boosting, data, forest, histogram, mlp, scaled

PRICES = np.linspace(90, 120, 301)


def best_price(model, row, bounds=(90, 120)):
    m = pyo.ConcreteModel()
    m.price = pyo.Var(bounds=bounds)
    m.f = PredictorBlock(predictor=model, inputs={**row, "price": m.price})
    m.best = pyo.Objective(expr=m.f.outputs[0], sense=pyo.maximize)
    return m


def at_prices(row, prices=PRICES):
    return pd.DataFrame([row] * len(prices)).assign(price=prices)


@pytest.mark.parametrize("name", CASES)
def test_far_from_the_data_and_in_a_pickle(name):
    model, X = CASES[name]()
    predictor = pickle.loads(pickle.dumps(read_predictor(model).as_read))
    rows = predictor.features.frame(X).copy()
    rows.iloc[:, :2] *= np.random.default_rng(0).uniform(0.5, 2, (len(rows), 2))
    points = predictor.features.encode(rows)
    scores = predictor.scores(points)
    known = np.isfinite(scores).all(axis=1)
    assert known.mean() > 0.3 and predictor.agrees(points[known], scores[known]).all()


@pytest.mark.parametrize("step", [FunctionTransformer(np.log), PowerTransformer(), quantiles(), quantiles("normal")])
@pytest.mark.parametrize("build", [forest, histogram])
def test_a_monotone_step_only_moves_thresholds(step, build):
    X, y = data()
    model = on(["price"], step, scaled(build())).fit(X, y)
    trees = read_predictor(model).function
    assert isinstance(trees, TreeEnsemble)
    edges = trees.threshold[trees.column == 0]
    rows = at_prices(X.iloc[0], np.concatenate([edges, np.nextafter(edges, np.inf)]))
    np.testing.assert_allclose(trees.predict(rows.to_numpy())[:, 0], model.predict(rows))


@pytest.mark.parametrize("name", ["log_forest", "log1p_mlp"])
def test_a_variable_stays_where_a_logarithm_is_defined(name):
    model, X = CASES[name]()
    m = best_price(model, X.iloc[0], (-50, 120))
    m.low = pyo.Constraint(expr=m.price <= -2)
    assert status(solve(m)) == "infeasible"
    m.low.deactivate()
    m.price.fix(-3)
    with pytest.raises(InputError, match="'price' of f is outside the range in which the model is defined"):
        solve(m)


def test_an_integer_before_a_logarithm_starts_at_one():
    model, X = CASES["log_forest"]()
    m = best_price(model, X.iloc[0], (0, 120))
    m.price.domain, m.best.expr = pyo.Integers, -m.price
    assert status(solve(m)) == "optimal" and m.price.value == 1


@pytest.mark.parametrize("extrapolation", ["constant", "linear", "continue"])
def test_splines_beyond_their_knots(extrapolation):
    X, y = data()
    model = make_pipeline(SplineTransformer(extrapolation=extrapolation, include_bias=False), Ridge()).fit(X, y)
    assert read_predictor(model).function.obstacle is None
    rows = at_prices(X.iloc[0], np.linspace(50, 160, 23))
    np.testing.assert_allclose(read_predictor(model).predict(rows)[:, 0], model.predict(rows))


@pytest.mark.parametrize(
    "build",
    [
        lambda: make_pipeline(SimpleImputer(add_indicator=True), PowerTransformer(), Ridge()),
        lambda: make_pipeline(PowerTransformer(), SimpleImputer(add_indicator=True), mlp()),
        lambda: make_pipeline(quantiles(), SimpleImputer(), boosting()),
        lambda: make_pipeline(quantiles(), histogram()),
        catboost,
        lambda: catboost(nan_mode="Max"),
    ],
)
def test_blanks_beside_curves_and_in_catboost(build):
    X, y = data()
    model, rows = build().fit(holed(X, 0), y), holed(X, 1)
    assert read_predictor(model).function.obstacle is None
    np.testing.assert_allclose(read_predictor(model).predict(rows)[:, 0], model.predict(rows), atol=1e-9)


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("threshold")])
@pytest.mark.parametrize("label", [0, 1])
def test_predicts_follows_the_threshold(name, label):
    model = CASES[name]()[0]
    row, label = {"price": 0, "size": 0.2, "age": 1.0}, model.classes_[label]
    prices = np.linspace(50, 160, 2201)
    valid = prices[model.predict(at_prices(row, prices)) == label]
    m = best_price(model, row, (50, 160))
    m.wanted, m.best.expr = m.f.predicts(label), m.price * (1 if label == model.classes_[0] else -1)
    assert status(solve(m)) == "optimal"
    for each in m, transformed(m):
        assert model.predict(at_prices(row, [each.price.value]))[0] == label
        assert each.price.value == pytest.approx(valid.max() if label == model.classes_[0] else valid.min(), abs=0.06)


def test_the_spread_of_a_gaussian_process_is_its_standard_deviation():
    model, X = CASES["process"]()
    row, m = X.iloc[0], best_price(model, X.iloc[0], (80, 130))
    m.best.expr = m.f.low(level=0.95)
    assert status(results := solve(m)) == "optimal"
    mean, deviation = model.predict(at_prices(row, [m.price.value, *np.linspace(80, 130, 501)]), return_std=True)
    assert m.f.spread().value == pytest.approx(deviation[0])
    assert m.best() == pytest.approx((lows := mean - norm.ppf(0.95) * deviation)[0])
    assert lows.max() <= results.problem.upper_bound <= m.best() + 1e-3
    m.price.fix(100)
    plain = pyo.TransformationFactory("realistic.mip").create_using(m)
    pyo.SolverFactory("scip_direct").solve(plain, options={"nlp/disable": True, "display/verblevel": 0})
    assert plain.f.spread().value == pytest.approx(
        model.predict(at_prices(row, [100]), return_std=True)[1][0], abs=1e-3
    )


def test_a_spread_that_was_not_written_cannot_be_used():
    model, X = CASES["process"]()
    m = pyo.TransformationFactory("realistic.mip").create_using(best_price(model, X.iloc[0]))
    with pytest.raises(InputError, match="transformed without its spread"):
        m.f.spread()


def date_parts(frame):
    return np.column_stack([frame["day"].dt.month, frame["day"].dt.day_of_week])


def notes(last):
    X, y = data()
    rng = np.random.default_rng(0)
    X = X.assign(
        note=[" ".join(rng.choice(["late", "gift", "bulk", "new"], 2)) for _ in y],
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 365, len(y)), unit="D"),
    )
    steps = (TfidfVectorizer(), "note"), (FunctionTransformer(date_parts), ["day"])
    model = make_pipeline(make_column_transformer(*steps, remainder=StandardScaler(), sparse_threshold=0), last)
    return model, X, y + X["note"].str.contains("gift") + X["day"].dt.month / 6


@pytest.mark.parametrize("kind", ["trees", "network", "committee"])
def test_any_step_on_fixed_text_and_dates(kind):
    model, X, y = notes(mlp() if kind == "network" else boosting())
    model = (Committee(model, 2, random_state=0) if kind == "committee" else model).fit(X, y)
    rows = X.iloc[:14].assign(note=["a gift that was never seen", *X["note"].iloc[1:14]])
    m = pyo.ConcreteModel()
    m.price = pyo.Var(range(14), bounds=(90, 120))
    m.f = PredictorBlock(range(14), predictor=model, inputs=rows.assign(price=list(m.price.values())))
    m.best = pyo.Objective(expr=sum(block.outputs[0] for block in m.f.values()), sense=pyo.maximize)
    m = pickle.loads(pickle.dumps(m))
    best = sum(model.predict(at_prices(row)).max() for _, row in rows.iterrows())
    plain = transformed(m)
    assert status(solve(m)) == "optimal"
    for each in m, plain:
        assert each.best() == pytest.approx(
            model.predict(rows.assign(price=[p.value for p in each.price.values()])).sum()
        )
        assert each.best() >= best - 1e-2


def test_an_unread_step_on_a_decision_is_searched():
    X, y = data()
    model = on(["price"], FunctionTransformer(np.round), scaled(mlp())).fit(X, y)
    m = best_price(model, X.iloc[0])
    results = solve(m)
    assert status(results) == "feasible" and "round" in results.solver.termination_message
    assert m.best() == pytest.approx(model.predict(at_prices(X.iloc[0])).max())


def test_a_label_of_catboost_is_no_number():
    model, X = CASES["catboost_labels"]()
    m = pyo.ConcreteModel()
    m.grade = pyo.Var(bounds=(10, 30))
    with pytest.raises(InputTypeError, match="'grade' of f is a category"):
        m.f = PredictorBlock(predictor=model, inputs={**X.iloc[0], "grade": m.grade})
    rows = X.assign(shop="unheard of")
    np.testing.assert_allclose(read_predictor(model).predict(rows)[:, 0], model.predict(rows))


@pytest.mark.parametrize("name", ["torch_relu", "torch_softmax", "onnx_boosting", "keras_sequential", "omlt_relu"])
def test_a_network_as_the_last_step(name):
    network, X = graphs.CASES[name]()[0], data()[0]
    scaler = StandardScaler().fit(X)
    model, alone = Pipeline([("scaler", scaler), ("network", network)]), read_predictor(network)
    m = best_price(model, X.iloc[0])
    m.best.expr = m.f.scores[0]
    assert status(solve(m)) == "optimal" and m.f.prediction_error() < 1e-4
    assert m.best() >= alone.scores(scaler.transform(at_prices(X.iloc[0])))[:, 0].max() - 1e-2
    assert m.best() == pytest.approx(alone.scores(scaler.transform(at_prices(X.iloc[0], [m.price.value])))[0, 0])


def test_the_bounds_of_an_omlt_network_hold():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(3))
    m.f = PredictorBlock(predictor=graphs.omlt_network("relu", dict.fromkeys(range(3), (-1, 2)))[0], inputs=m.x)
    m.best = pyo.Objective(expr=m.x[0] - m.x[2], sense=pyo.maximize)
    assert status(solve(m)) == "optimal" and m.best() == pytest.approx(3)
