"""Recourse on models that have only `predict`, and on pipelines with steps of their own."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from pyomo_realistic import CounterfactualExplainer, LOFRegion, RealisticError
from tests.counterfactuals.test_data import applicants as dummies
from tests.counterfactuals.test_recourse import applicants
from tests.support import cloud


class Counted:
    classes_ = (False, True)

    def __init__(self):
        self.calls = 0

    def predict(self, rows):
        self.calls += 1
        return np.asarray(rows) @ np.arange(1, 7) > 12


@pytest.mark.parametrize("norm", [0, 1, 2, np.inf])
def test_labels_alone_give_nearly_the_optimum_in_a_few_calls(norm):
    X, model = np.vstack([np.random.default_rng(0).random((300, 6)), np.zeros(6), np.ones(6)]), Counted()
    explainer = CounterfactualExplainer(model, X, norm=norm)
    model.calls = 0
    e = explainer.explain(np.full(6, 0.45), True)
    calls, missing = model.calls, 12 - 0.45 * 21
    best = {0: 1 / 6, 1: missing / 6 / 6, 2: missing / 91**0.5 / 6**0.5, np.inf: missing / 21}[norm]
    assert e.status == "feasible"
    assert "No proof is possible" in e.message
    assert model.predict(e.counterfactuals)[0]
    assert best <= e.distance <= best * (1.1 if norm < 2 else 1.25)
    assert calls <= 30


def neighbours():
    X, y = applicants()
    columns = make_column_transformer((StandardScaler(), ["age", "income", "debt"]), (OneHotEncoder(), ["land"]))
    X = X.drop(columns="since")
    model = make_pipeline(columns, KNeighborsClassifier()).fit(X, y)
    return model, X, X[~model.predict(X) & (X.age > 35)]


def test_restrictions_bind_a_model_that_has_only_predict():
    model, X, rejected = neighbours()
    region = LOFRegion(X, coverage=0.95)
    settings = {"immutable": "age", "steps": {"debt": 0.5}, "bounds": {"land": ["de", "fr"]}, "region": region}
    e = CounterfactualExplainer(model, X, **settings).explain(
        rejected.iloc[0], True, count=2, diversity=0.05, max_changes=2
    )
    answers, row = e.counterfactuals, rejected.iloc[0]
    assert len(answers) == 2
    assert model.predict(answers).all()
    assert region.contains(answers).all()
    assert (answers.age == row.age).all()
    assert answers.land.isin(["de", "fr"]).all()
    assert (answers.ne(row).sum(axis=1) <= 2).all()
    assert ((answers.debt - row.debt) / 0.5).round(9).mod(1).eq(0).all()
    assert e.predictions.tolist() == pytest.approx(model.predict_proba(pd.concat([e.query, answers]))[:, 1])
    for (k, name), ends in e.ranges.iterrows():
        assert model.predict(answers.loc[[k, k]].assign(**{name: ends.to_numpy()})).all()


def assert_holds_throughout(model, e, X, tolerance):
    changed = [name for name in tolerance if name in e.changes.index]
    shifts = np.array(list(itertools.product(np.linspace(-1, 1, 21), repeat=len(changed))))
    points = e.counterfactuals.iloc[[0] * len(shifts)].copy()
    for name, own in zip(changed, shifts.T, strict=True):
        points[name] = np.clip(points[name] + own * tolerance[name], X[name].min(), X[name].max())
    assert changed
    assert model.predict(points).all()


def test_a_tolerance_that_cannot_be_proved_says_so():
    (model, X, rejected), tolerance = neighbours(), {"income": 1, "debt": 1}
    e = CounterfactualExplainer(model, X, immutable=["age", "land"], tolerance=tolerance).explain(
        rejected.iloc[0], True
    )
    assert e.status == "feasible"
    assert "tolerance holds at each point that was sampled, but it is not proved" in e.message
    assert_holds_throughout(model, e, X, tolerance)


def trees():
    return HistGradientBoostingClassifier(max_iter=10, learning_rate=0.5)


MODELS = {
    "threshold": lambda: FixedThresholdClassifier(trees(), threshold=0.8),
    "calibrated": lambda: CalibratedClassifierCV(trees(), cv=2),
    "voting": lambda: VotingClassifier([("a", trees()), ("b", LogisticRegression())], voting="soft"),
    "kernel": lambda: SVC(gamma=3),
    "log": lambda: make_pipeline(FunctionTransformer(np.log), trees()),
}


@pytest.mark.parametrize("kind", MODELS)
def test_tolerance_through_other_stages(kind):
    X, y = cloud()
    X, tolerance = pd.DataFrame(X + 1, columns=["a", "b"]), {"a": 0.02, "b": 0.02}
    model = MODELS[kind]().fit(X, y > np.median(y))
    e = CounterfactualExplainer(model, X, tolerance=tolerance).explain(X.iloc[[y.argmin()]], True, time_limit=20)
    assert e.status == "optimal"
    assert_holds_throughout(model, e, X, tolerance)


def test_an_answer_stays_where_the_model_is_defined():
    X = pd.DataFrame({"a": np.linspace(1, 2, 100)})
    model = make_pipeline(FunctionTransformer(np.log), trees()).fit(X, X.a < 1.3)
    explainer = CounterfactualExplainer(model, X, bounds={"a": (-5, None)})
    assert explainer.explain({"a": 2}, True).ranges.low.iloc[0] > 0
    with pytest.raises(RealisticError, match="'a' is -1"):
        explainer.explain({"a": -1}, True)


def weekday(rows):
    return rows.apply(lambda column: column.dt.day_of_week)


def test_a_date_that_the_model_reads():
    X, _ = applicants()
    X, y = X[["income", "since"]], X.income + 20 * (X.since.dt.day_of_week > 4) > 60
    columns = make_column_transformer((FunctionTransformer(weekday), ["since"]), remainder="passthrough")
    model = make_pipeline(columns, RandomForestClassifier(5, random_state=0)).fit(X, y)
    rows = pd.DataFrame({"income": 20.0, "since": pd.to_datetime(["2031-01-04", "2031-01-06"])})
    table = CounterfactualExplainer(model, X, tolerance={"income": 1}).explain_many(rows, True).table
    assert (table.status == "optimal").all()
    assert table.since.tolist() == rows.since.tolist()
    assert model.predict(table[X.columns]).all()
    assert table.income.tolist() == pytest.approx([41, 61], abs=4)


@pytest.mark.parametrize("options", [{}, {"drop_first": True}])
def test_trees_on_dummies_against_the_solver(options):
    X, y = dummies(**options)
    model = RandomForestClassifier(5, max_depth=5, random_state=0).fit(X, y)
    explainer = CounterfactualExplainer(model, X, weights={"pay": 8})
    for _, row in X[~model.predict(X)].head(3).iterrows():
        e, other = (explainer.explain(row, True, method=method) for method in ("auto", "mip-obj"))
        assert (e.status, e.distance) == (other.status, pytest.approx(other.distance, rel=1e-4))
        assert e.counterfactuals.filter(like="home_town").sum(axis=1)[0] in ((1,) if not options else (0, 1))


def test_a_model_that_refuses_a_blank_fails_that_row_alone():
    X, y = applicants(blanks=True)
    X = X[["income", "debt"]]
    model = KNeighborsClassifier().fit(X.dropna(), y[X.debt.notna()])
    table = CounterfactualExplainer(model, X).explain_many(X.head(2).assign(income=20.0, debt=[np.nan, 9]), True).table
    assert table.status.tolist() == ["error", "feasible"]
    assert "'debt' is missing" in table.message.iloc[0]
