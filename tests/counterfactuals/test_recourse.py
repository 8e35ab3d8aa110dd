"""What a lender hands out: ranges, tolerance, steps, causes, blanks, dates and the table."""

import itertools
import pickle
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from pyomo_realistic import CounterfactualExplainer, LOFRegion, RealisticError, plots
from pyomo_realistic.counterfactuals import failures, finding, ranges
from pyomo_realistic.counterfactuals.wording import stretch
from tests.support import cloud, fitted, linear, logistic


@cache
def spiked():
    """Accepts a gain of 30 to 32, and from 60 on."""
    X = pd.DataFrame({"gain": np.arange(101)})
    return DecisionTreeClassifier().fit(X, X.gain.between(30, 32) | (X.gain >= 60)), X


@cache
def applicants(blanks=False):
    rng = np.random.default_rng(0)
    age = rng.integers(20, 70, 400)
    X = pd.DataFrame({"age": age, "income": age * rng.lognormal(0, 0.2, 400), "debt": rng.uniform(0, 30, 400)})
    X["land"], X["since"] = rng.choice(["de", "fr", "it"], 400), pd.date_range("2020", periods=400)
    y = X.income - X.debt + 15 * (X.land == "it") > 40
    if blanks:
        X = X.assign(debt=X.debt.mask(rng.random(400) < 0.2), land=X.land.mask(rng.random(400) < 0.2))
    return X.set_axis(pd.Index([f"id{k}" for k in range(400)], name="applicant")), y.to_numpy()


@cache
def bank(kind="linear", blanks=False):
    numbers = {"linear": make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())}.get(kind, "passthrough")
    body = LogisticRegression() if kind == "linear" else HistGradientBoostingClassifier(max_iter=20)
    parts = (numbers, ["age", "income", "debt"]), (OneHotEncoder(sparse_output=False), ["land"])
    model, (X, y) = make_pipeline(make_column_transformer(*parts), body), applicants(blanks)
    return model.fit(X, y), X, X[~model.predict(X)]


def test_a_spike_is_plain_to_see_and_tolerance_passes_it():
    model, X = spiked()
    e = CounterfactualExplainer(model, X).explain({"gain": 5}, True)
    assert e.advice == ["gain: 5 \N{RIGHTWARDS ARROW} 30 (30 to 32)"]
    assert "30 to 32" in repr(e)
    assert e.predictions.tolist() == [0, 1]
    for tolerance, expected in (1, 31), (2, 62), (2.9, 62), (40, 100):
        e = CounterfactualExplainer(model, X, tolerance={"gain": tolerance}).explain({"gain": 5}, True)
        assert (e.status, e.counterfactuals.gain.tolist()) == ("optimal", [expected])
    e = CounterfactualExplainer(model, X, tolerance={"gain": 41}).explain({"gain": 5}, True)
    assert e.status == "infeasible"
    assert "cause is tolerance on 'gain'" in e.message


@pytest.mark.parametrize("kind", ["network", "trees", "tanh"])
def test_each_range_is_the_whole_stretch_that_holds(kind, monkeypatch):
    monkeypatch.setattr(ranges, "_MANY_NODES", 0)
    X, model = np.vstack([cloud()[0], [0, 0], [1, 1]]), fitted(kind)
    e = CounterfactualExplainer(model, X, norm=2).explain([0.7, 0.4], (1.7, 1.95))
    answer = e.counterfactuals.to_numpy()[0]
    assert e.predictions.tolist() == pytest.approx(model.predict([[0.7, 0.4], answer]))
    assert list(e.ranges.loc[0].index) == list(e.changes.index)
    for j, (low, high) in e.ranges.loc[0].iterrows():
        points = np.tile(answer, (502, 1))
        points[:, j] = [*np.linspace(low, high, 500), low - 1e-5, high + 1e-5]
        met = (model.predict(points) >= 1.7) & (model.predict(points) <= 1.95)
        assert met[:500].all()
        assert (met[500:] <= [low == 0, high == 1]).all()


def test_printed_values_lie_in_their_range():
    rng = np.random.default_rng(0)
    for size, width in itertools.product([1e-9, 1, 3e3, 1e12], [0, 1e-12, 1e-6, 1]):
        low = size * rng.normal()
        high = low + width * size
        for text in (shown := stretch(low, low, high))[0], *shown[1].removeprefix("exactly ").split(" to "):
            assert low <= float(Decimal(text.replace(",", ""))) <= high


@pytest.mark.parametrize("norm", [1, 2])
def test_tolerance_on_a_linear_model_has_a_closed_form(norm):
    explainer = CounterfactualExplainer(linear([1, 2]), np.eye(2), tolerance={0: 0.01, 1: 0.02}, norm=norm)
    e = explainer.explain([0, 0], (1, None))
    expected = [0, 0.52] if norm == 1 else [0.21, 0.42]
    assert (e.status, e.counterfactuals.iloc[0].tolist()) == ("optimal", pytest.approx(expected, abs=3e-3))


@pytest.mark.parametrize(("low", "high"), [(0.51, 0.52), (0.5 + 1e-7, 0.5 + 1.5e-7)])
def test_a_change_below_its_tolerance_counts_in_full(low, high):
    """The constraint forces a small rise, whose box reaches below the query."""
    explainer = CounterfactualExplainer(linear([1, 2]), np.eye(2), tolerance={0: 0.2})
    e = explainer.explain([0.5, 0], (1, None), constraints=lambda x: [x[0] >= low, x[0] <= high])
    assert (e.status, e.counterfactuals.iloc[0, 1]) == ("optimal", pytest.approx((1.2 - low) / 2, abs=1e-4))
    assert low - 1e-9 <= e.counterfactuals.iloc[0, 0] <= high + 1e-9


@pytest.mark.parametrize("kind", ["network", "tanh"])
def test_no_point_of_a_networks_box_misses_the_target(kind):
    X, model = np.vstack([cloud()[0], [0, 0], [1, 1]]), fitted(kind)
    e = CounterfactualExplainer(model, X, tolerance={0: 0.02, 1: 0.03}).explain([0.7, 0.4], (1.7, 2.1))
    answer = e.counterfactuals.to_numpy()[0]
    shifts = np.array(list(itertools.product(np.linspace(-1, 1, 51), repeat=2))) * [0.02, 0.03] * (answer != [0.7, 0.4])
    values = model.predict(np.clip(answer + shifts, 0, 1))
    assert e.status == "optimal"
    assert 1.7 <= values.min() <= values.max() <= 2.1
    assert min(values.min() - 1.7, 2.1 - values.max()) < 1e-3


@pytest.mark.parametrize("kind", ["trees", "network"])
def test_a_dip_between_the_samples_is_found(kind, monkeypatch):
    monkeypatch.setattr(failures, "_FIRST_SAMPLES", 0)
    X = np.linspace(0, 1, 2001)[:, None]
    if kind == "trees":
        model = DecisionTreeClassifier().fit(X, (X[:, 0] > 0.3) & (np.abs(X[:, 0] - 0.37) > 1e-4))
    else:
        model = MLPClassifier((5,), max_iter=1).fit(X[:2], [False, True])
        model.coefs_ = [np.ones((1, 5)), np.array([[1], [0], [-1e3], [2e3], [-1e3]])]
        model.intercepts_ = [-np.array([0, 0, 0.3698, 0.37, 0.3702]), np.array([-0.3])]
    e = CounterfactualExplainer(model, X, tolerance={0: 0.05}).explain([0.0], True)
    assert (e.status, e.counterfactuals.iloc[0, 0]) == ("optimal", pytest.approx(0.42, abs=5e-4))


@pytest.mark.parametrize("kind", ["linear", "booster"])
def test_steps_and_listed_categories(kind):
    model, X, rejected = bank(kind)
    options = {"steps": {"income": 2.5, "debt": 0.1}, "bounds": {"land": ["de", "fr"]}, "immutable": "age"}
    for e in CounterfactualExplainer(model, X, **options).explain_many(rejected.groupby("land").head(1), True):
        counts = (e.counterfactuals[["income", "debt"]] - e.query[["income", "debt"]]).to_numpy() / [2.5, 0.1]
        assert e.status == "optimal"
        assert counts == pytest.approx(counts.round(), abs=1e-9)
        assert e.counterfactuals.land[0] in ("de", "fr")
        assert e.predictions.tolist() == pytest.approx(
            model.predict_proba(pd.concat([e.query, e.counterfactuals]))[:, 1]
        )
        assert model.predict(e.counterfactuals)[0]


@pytest.mark.parametrize(
    ("settings", "options", "words"),
    [
        ({"immutable": [0, 1]}, {}, "cause is immutable on"),
        ({"immutable": [0], "increase_only": [1], "bounds": {1: (0, 0.7)}}, {}, "cause is bounds on 1"),
        ({"decrease_only": [0, 1]}, {}, "cause is increase_only or decrease_only on"),
        ({"steps": {0: 0.7, 1: 0.7}, "bounds": {0: (0, 0.65)}, "immutable": [1]}, {}, "cause is bounds on 0"),
        ({"steps": {0: 0.9, 1: 0.9}}, {}, "cause is steps on"),
        ({}, {"max_changes": 0}, "cause is max_changes=0"),
        ({}, {"constraints": lambda x: [x[0] + x[1] <= 0.9]}, "cause is constraints"),
        ({"region": LOFRegion(cloud()[0] / 3)}, {}, "cause is region: .* region=True"),
        ({"immutable": [0, 1]}, {"max_changes": 0}, "causes are max_changes=0 and immutable on"),
        ({"immutable": [0]}, {"probability": 0.99}, "No restriction is the cause"),
    ],
)
def test_infeasible_names_its_cause(settings, options, words):
    e = CounterfactualExplainer(logistic([1, 1], -1), np.eye(2), **settings).explain([0.25, 0.25], **options)
    assert e.status == "infeasible"
    assert pd.Series([e.message]).str.contains(words)[0], e.message


@pytest.mark.parametrize("kind", ["linear", "booster"])
def test_blanks_and_dates_stay_as_they_are(kind):
    model, X, rejected = bank(kind, blanks=True)
    rows = pd.concat([rejected[rejected[name].isna()].head(2) for name in ("debt", "land")])
    for region in None, LOFRegion(X.drop(columns="since"), coverage=0.95):
        explanations = CounterfactualExplainer(model, X, region=region, immutable="since").explain_many(rows, True)
        for (_, row), e in zip(rows.iterrows(), explanations, strict=True):
            answer = e.counterfactuals
            assert e.status == "optimal"
            assert answer.isna().iloc[0].equals(row.isna().rename(0))
            assert answer.since[0] == row.since
            assert answer.dtypes.equals(X.dtypes)
            assert model.predict(answer)[0]
            assert not set(e.changes.index) & set(row.index[row.isna()])
            assert region is None or region.contains(answer)[0]


def test_a_blank_that_cannot_be_taken_is_named():
    model, X, rejected = bank("booster")
    row = rejected.iloc[[0]].assign(age=np.nan)
    assert CounterfactualExplainer(model, X).explain(row, True).counterfactuals.age.isna().all()
    with pytest.raises(RealisticError, match=r"'age' is missing.*region"):
        CounterfactualExplainer(model, X, region=LOFRegion(X[["age", "income"]])).explain(row, True)
    with pytest.raises(RealisticError, match=r"'age', which is missing"):
        CounterfactualExplainer(model, X).explain(row, True, constraints=lambda x: [x["income"] <= x["age"]])
    with pytest.raises(RealisticError, match=r"'land' is missing.*model"):
        CounterfactualExplainer(model, X).explain(row.assign(land=None), True)


@cache
def lenient():
    model, X, _ = bank("booster")
    return CounterfactualExplainer(model, X, immutable=["age", "land"], region=True)


def test_the_region_for_recourse(monkeypatch):
    (model, X, rejected), explainer = bank("booster"), lenient()
    region, rows = explainer.region, rejected[lenient().region.contains(rejected) & (rejected.age > 35)].head(6)
    free = CounterfactualExplainer(model, X, immutable=["age", "land"]).explain_many(rows, True).table
    table = explainer.explain_many(rows, True).table
    assert set(region.context) == {"age", "land", "since"}
    assert (table.status == "optimal").all()
    assert region.contains(table[X.columns]).all()
    assert not region.contains(free[X.columns]).all()
    monkeypatch.setattr(finding, "nearest_cell", lambda *arguments: None)
    others = explainer.explain_many(rows.head(3), True, time_limit=2)
    for e, distance in zip(others, table.distance, strict=False):
        assert e.lower_bound <= distance <= e.distance * (1 + 1e-4)


@pytest.mark.parametrize("values", [{"age": 200}, {"debt": 45.0}, {"debt": np.nan}, {"age": 21, "income": 55.0}])
def test_an_unusual_applicant_is_not_refused(values):
    model, _, rejected = bank("booster")
    row = rejected.iloc[[0]].assign(**{"age": 50, "income": 35.0, "debt": 25.0, "land": "de"} | values)
    e = lenient().explain(row, True)
    assert not model.predict(row)[0]
    assert row.debt.hasnans or not lenient().region.contains(row)[0]
    assert e.status == "optimal"
    assert model.predict(e.counterfactuals)[0]
    assert ("not applied" in e.message) >= row.debt.hasnans


def test_the_table_and_the_importance():
    model, X, rejected = bank()
    rows = rejected.head(4).assign(land=["de", "es", "fr", "de"], age=[30, 30, 30.5, 40])
    explanations = CounterfactualExplainer(model, X, immutable="age").explain_many(rows, True, count=2, diversity=0.1)
    table, answered = explanations.table, [explanations[0], explanations[3]]
    assert isinstance(explanations, list)
    assert table.index.names == ["applicant", "answer"]
    assert list(table.index.get_level_values(0)) == list(rows.index[[0, 0, 1, 2, 3, 3]])
    assert table.status.tolist() == ["optimal", "optimal", "error", "error", "optimal", "optimal"]
    assert "'es'" in table.message.iloc[2]
    assert "'age'" in table.message.iloc[3]
    found = table[table.status == "optimal"]
    assert found.after.tolist() == pytest.approx(model.predict_proba(found[X.columns])[:, 1])
    assert found.before.tolist() == pytest.approx(model.predict_proba(rows.iloc[[0, 0, 3, 3]])[:, 1])
    steps = np.concatenate([e.counterfactuals.income - e.query.income[0] for e in answered])
    importance = explanations.importance
    assert importance.loc["income"].tolist() == pytest.approx(
        [np.mean(steps != 0), np.abs(steps[steps != 0]).mean() / np.ptp(X.income), steps[steps != 0].mean()]
    )
    assert importance.share["age"] == 0
    assert pickle.loads(pickle.dumps(explanations)).table.equals(table)
    assert "<table" in explanations._repr_html_()
    assert "error" in repr(explanations)
    pytest.importorskip("matplotlib").use("agg")
    assert plots.plot_importance(explanations).containers[0][0].get_width() == 100 * importance.share.max()


def test_tables_at_the_edges():
    X = pd.DataFrame({"status": np.arange(10), "b": np.arange(10) % 2 == 0})
    model = RandomForestClassifier(3, bootstrap=False, max_features=None).fit(X, X.status > 4)
    explainer, rows = CounterfactualExplainer(model, X), X.head(2).set_index([["x", "x"], [1, 1]])
    table = explainer.explain_many(rows, True).table
    assert table.index.tolist() == [("x", 1, 0)] * 2
    assert table[["status", "status (feature)"]].to_numpy().tolist() == [["optimal", 5]] * 2
    for explanations in explainer.explain_many(X.head(0), True), explainer.explain_many(rows, True, max_changes=0):
        assert list(explanations.table) == list(table)
        assert explanations.importance.share.tolist() == [0, 0]
    with pytest.raises(RealisticError, match="no class 5"):
        explainer.explain_many(rows, 5)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"steps": {"age": 0.5}}, "'age' holds whole numbers"),
        ({"steps": {"land": 1}}, "'land' as levels"),
        ({"tolerance": {"income": -1}}, "tolerance of 'income'"),
        ({"tolerance": 300}, "tolerance must be a mapping"),
        ({"tolerance": {"since": 3}}, "'since' is a date"),
        ({"bounds": {"land": ["de", "es"]}}, "no 'es'"),
        ({"bounds": {"land": "de"}}, "must list categories"),
        ({"region": "yes"}, "region must be True"),
        ({"region": True, "immutable": ["age", "income", "debt", "land"]}, "all are immutable"),
    ],
)
def test_wrong_settings_are_named(settings, words):
    with pytest.raises(RealisticError, match=words):
        CounterfactualExplainer(*bank()[:2], **settings)


def test_a_context_must_be_immutable():
    with pytest.raises(RealisticError, match=r"'land', which may change"):
        CounterfactualExplainer(*bank()[:2], immutable="age", region=lenient().region)


@pytest.mark.parametrize("kind", ["linear", "booster"])
def test_no_time_is_no_answer(kind):
    model, X, rejected = bank(kind)
    for tolerance in None, {"income": 1}:
        e = CounterfactualExplainer(model, X, tolerance=tolerance).explain(rejected.iloc[0], True, time_limit=0)
        assert (e.status, e.lower_bound) == ("maxTimeLimit", 0)


def test_diverse_answers_pass_the_earlier_ones():
    e = CounterfactualExplainer(*spiked()).explain({"gain": 5}, True, count=9, diversity=0.095)
    assert e.counterfactuals.gain.tolist() == [30, 60, 70, 80, 90, 100]
    e = CounterfactualExplainer(*spiked()).explain({"gain": 65}, True, count=4, diversity=0.095)
    assert e.counterfactuals.gain.tolist() == [65, 75, 85, 95]


def test_an_unusual_row_that_meets_the_target_is_its_own_answer():
    X, rows = np.random.default_rng(0).lognormal(size=(200, 2)), [[2.4, 10.7], [11.7, 19.3], [2.7, 5.2]]
    explainer = CounterfactualExplainer(linear([1, 1]), X, region=True)
    assert not explainer.region.contains(rows).any()
    assert [e.distance for e in explainer.explain_many(rows, (0, None))] == [0, 0, 0]
