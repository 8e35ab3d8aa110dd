"""Data in extreme units, in narrow dtypes, with outliers and with dummies."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pyomo_realistic import CounterfactualExplainer
from pyomo_realistic.counterfactuals.dummies import dummy_groups
from tests.support import cloud, linear, logistic

methods = pytest.mark.parametrize("method", ["auto", "mip-obj", "mip-exp"])


@methods
@pytest.mark.parametrize("size", [1e-12, 1, 1e14])
def test_scores_and_targets_of_any_size(method, size):
    for model, target in (logistic([size, 2 * size], -size), 1), (linear([size, 2 * size]), (size, None)):
        e = CounterfactualExplainer(model, np.eye(2)).explain([0, 0], target, method=method)
        assert (e.status, e.distance) == ("optimal", pytest.approx(0.25, rel=1e-4))


@methods
@pytest.mark.parametrize("immutable", [[], [1]])
def test_one_huge_value_leaves_the_answer_as_it_was(method, immutable):
    X = np.vstack([cloud()[0], [1e9, 0.5]])
    e = CounterfactualExplainer(logistic([4, 1], -3), X, immutable=immutable).explain([0.2, 0.6], method=method)
    assert e.status == "optimal"
    assert e.counterfactuals.iloc[0].tolist() == pytest.approx([0.6, 0.6], abs=1e-4)


@methods
def test_a_float32_regressor_far_from_zero_has_a_true_bound(method):
    xgboost, (X, y) = pytest.importorskip("xgboost"), cloud()
    model, steps = (
        xgboost.XGBRegressor(n_estimators=15, max_depth=2).fit(X, 1e5 + y),
        np.linspace(X.min(0), X.max(0), 300),
    )
    points = np.stack(np.meshgrid(*steps.T), axis=-1).reshape(-1, 2)
    row, target = X[y.argmin()], float(np.sort(model.predict(X))[150])
    nearest = (np.abs(points - row) / np.ptp(X, axis=0)).mean(axis=1)[model.predict(points) >= target].min()
    e = CounterfactualExplainer(model, X).explain(row, (target, None), method=method, time_limit=5)
    assert model.predict(e.counterfactuals.to_numpy())[0] >= target
    assert e.lower_bound <= nearest
    assert e.status != "optimal" or e.distance <= nearest


@methods
def test_a_lead_far_below_a_solvers_tolerance_counts(method):
    """The votes tie from 0.25 on. From 0.5 on the second class leads by 1e-7, and from 0.75 on clearly."""
    X = np.array([[0.0], [1.0]])
    forest = RandomForestClassifier(4, bootstrap=False).fit(X, [0, 1])
    for tree, threshold in zip(forest.estimators_, (0.25, 0.25, 0.5, 0.75), strict=True):
        tree.tree_.threshold[0] = threshold
    forest.estimators_[2].tree_.value[2, 0] = 1 - 2e-7, 2e-7
    e = CounterfactualExplainer(forest, X).explain([0.0], 1, method=method)
    assert forest.predict([[0.4], [0.6]]).tolist() == [0, 1]
    assert e.lower_bound <= 0.5 + 1e-7
    assert e.status != "optimal" or e.distance == pytest.approx(0.5, abs=1e-4)


@methods
def test_a_network_that_ties_on_a_plateau(method):
    classifier = MLPClassifier((1,), max_iter=1).fit(np.eye(2), [0, 1])
    classifier.coefs_, classifier.intercepts_ = [np.ones((2, 1)), np.ones((1, 1))], [-np.ones(1), np.zeros(1)]
    e = CounterfactualExplainer(classifier, np.eye(2)).explain([0.1, 0.2], 1, method=method)
    assert (e.status, e.distance) == ("optimal", pytest.approx(0.35, rel=1e-4))


@methods
def test_wide_integers_and_timestamps(method):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"cents": rng.integers(0, 10**11, 50), "when": rng.integers(0, 10**16, 50) + 1_700_000_000_000_000_001}
    )
    model = make_pipeline(StandardScaler(), LinearRegression()).fit(X, X.cents / 1e11 + (X.when - 1.7e18) / 5e15)
    row = X.iloc[[model.predict(X).argmin()]]
    target = model.predict(row)[0] + 0.5, None
    for immutable, moved, distance in ([], "when", 2.5e15), (["when"], "cents", 5e10):
        e = CounterfactualExplainer(model, X, immutable=immutable).explain(row, target, method=method)
        assert (e.status, list(e.changes.index)) == ("optimal", [moved])
        assert e.distance == pytest.approx(distance / np.ptp(X[moved]) / 2, rel=1e-4)
        assert model.predict(e.counterfactuals)[0] >= target[0]
        assert e.counterfactuals.drop(columns=moved).values.tolist() == row.drop(columns=moved).values.tolist()


@pytest.mark.parametrize(("dtype", "target"), [("int8", 149.5), ("uint8", 299.5), ("Int8", 149.5), ("float16", 149.5)])
def test_an_answer_beyond_a_narrow_dtype(dtype, target):
    X = pd.DataFrame({"a": np.arange(100)}).astype(dtype)
    model = LinearRegression().fit(X.astype(float), np.arange(100))
    e = CounterfactualExplainer(model, X, bounds={"a": (0, 400)}).explain(X.iloc[[0]], (target, None))
    assert target <= e.counterfactuals.a[0] <= target + 0.5


@pytest.mark.parametrize("seed", range(6))
def test_float32_columns_are_verified_in_float32(seed):
    X = pd.DataFrame(cloud(seed=seed)[0] + 300, columns=["a", "b"]).astype("float32")
    y = cloud(seed=seed)[1] > 1.6
    model = make_pipeline(StandardScaler(), RandomForestClassifier(5, random_state=0)).fit(X, y)
    for e in CounterfactualExplainer(model, X).explain_many(X[~model.predict(X)].head(4), True):
        assert e.counterfactuals.dtypes.equals(X.dtypes)
        assert model.predict(e.counterfactuals)[0]


def applicants(**options):
    rng = np.random.default_rng(0)
    raw = pd.DataFrame({"pay": rng.uniform(0, 1, 600), "home_town": rng.choice(list("abcd"), 600)})
    raw["home_kind"], raw["has_car"], raw["has_cat"] = (
        rng.choice(["flat", "house", "van"], 600),
        *(rng.random((2, 600)) < 0.5),
    )
    return pd.get_dummies(raw, **options), raw.pay + raw.home_town.map({"a": 0, "b": 0.6, "c": 0.5, "d": -0.7}) > 0.9


@methods
@pytest.mark.parametrize("options", [{}, {"dtype": float}, {"drop_first": True}, {"prefix": "", "prefix_sep": ""}])
def test_dummies_stay_one_category(method, options):
    X, y = applicants(**options)
    model = LogisticRegression(C=100, max_iter=1000).fit(X, y)
    towns = [name for name in X if name[-2:] in ("_a", "_b", "_c", "_d") or name in "abcd"]
    explainer = CounterfactualExplainer(model, X, immutable=["pay"])
    for e in explainer.explain_many(X[(X[towns[-1]] == 1) & (X.pay > 0.5)].head(3), True, method=method):
        assert e.status == "optimal"
        assert sorted(e.counterfactuals[towns].astype(float).iloc[0])[-2:] in ([0, 1], [0, 0])[: 1 + (len(towns) == 3)]
        assert model.predict(e.counterfactuals)[0]


def test_the_groups_that_a_table_shows():
    X = applicants()[0].assign(rare=np.arange(600) == 3, rarer=np.arange(600) == 9)
    towns, kinds = [f"home_town_{town}" for town in "abcd"], ["home_kind_flat", "home_kind_house", "home_kind_van"]
    assert dummy_groups(X) == [(towns, 1), (kinds, 1)]
    assert dummy_groups(X.drop(columns=towns[0])[X.columns.drop(towns[0])[::-1]]) == [
        (kinds[::-1], 1),
        (towns[:0:-1], 0),
    ]
    assert dummy_groups(pd.DataFrame(X.to_numpy(float))) == [([3, 4, 5, 6], 1), ([7, 8, 9], 1)]
