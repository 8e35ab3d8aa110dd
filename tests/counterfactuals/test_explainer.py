import itertools
import math
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from pyomo_realistic import CounterfactualExplainer, HullRegion, LOFRegion, RealisticError
from pyomo_realistic.counterfactuals import finding
from pyomo_realistic.search.proof import enumeration
from tests.support import cloud, fitted, grid, linear, logistic, random_network

GRADES, JOBS = ["low", "mid", "high"], ["clerk", "cook", "pilot"]
METHODS = ["auto", "mip-obj", "mip-exp", "mip-sat"]
SPACE = pd.DataFrame(
    itertools.product(range(20, 32), range(8), JOBS, GRADES, [False, True]),
    columns=["age", "loans", "job", "grade", "owner"],
)


@pytest.fixture(params=METHODS)
def method(request, monkeypatch):
    monkeypatch.setattr(enumeration, "_MOST_LISTED", 0)  # Else "auto" is the enumeration that it is tested against.
    monkeypatch.setattr(finding, "nearest_of_all", lambda query: None)
    if request.param == "mip-sat":
        pytest.importorskip("z3")
    return request.param


@cache
def lender(kind="network", classes=2):
    X = SPACE.sample(500, random_state=0)
    score = X.age / 6 - X.loans / 3 + (X.job == "pilot") + X.grade.map(GRADES.index) / 2 + X.owner / 2
    body = {
        "network": MLPClassifier((6, 6), solver="lbfgs", alpha=0.1, max_iter=80, random_state=0),
        "forest": RandomForestClassifier(6, max_depth=4, random_state=0),
        "linear": LogisticRegression(),
    }[kind]
    columns = make_column_transformer(
        (OneHotEncoder(drop="first"), ["job"]),
        (OrdinalEncoder(categories=[GRADES]), ["grade"]),
        remainder=StandardScaler(),
    )
    return make_pipeline(columns, body).fit(X, pd.qcut(score, [0, 0.75, 1] if classes == 2 else 3, labels=False)), X


def changes(row, others):
    rank = others.grade.map(GRADES.index).astype(int) - GRADES.index(row.grade)
    parts = [
        (others.age - row.age) / 11,
        (others.loans - row.loans) / 7,
        others.job != row.job,
        rank / 2,
        others.owner != row.owner,
    ]
    return np.abs(np.array(parts, dtype=float).T)


def distance(row, others, norm=1, weights=1):
    sizes = weights * (changes(row, others) > 0 if norm == 0 else changes(row, others))
    return np.linalg.norm(sizes, norm or 1, axis=1) / 5 ** (1 / (norm or 1))


def refused(model, X, count=2):
    return [row for _, row in X[model.predict(X) == 0].head(count).iterrows()]


@pytest.mark.parametrize("kind", ["network", "forest", "linear"])
@pytest.mark.parametrize("norm", [0, 1, 2, math.inf])
def test_the_distance_equals_enumeration(kind, norm, method):
    model, X = lender(kind)
    explainer, valid = (
        CounterfactualExplainer(model, X, ordinal={"grade": GRADES}, norm=norm),
        SPACE[model.predict(SPACE) == 1],
    )
    for row in refused(model, X):
        e = explainer.explain(row, method=method)
        assert e.status == "optimal"
        assert model.predict(e.counterfactuals)[0] == 1
        assert e.distance == pytest.approx(distance(row, valid, norm).min(), rel=1e-4)
        assert e.distance == pytest.approx(distance(row, e.counterfactuals, norm)[0])
        assert e.lower_bound <= e.distance
        assert e.counterfactuals.dtypes.equals(X.dtypes)


RESTRICTIONS = {
    "immutable": ({"immutable": ["age", "job"]}, {}, lambda r, s: (s.age == r.age) & (s.job == r.job)),
    "directions": (
        {"increase_only": ["loans"], "decrease_only": ["grade"]},
        {},
        lambda r, s: (s.loans >= r.loans) & (s.grade.map(GRADES.index) <= GRADES.index(r.grade)),
    ),
    "bounds": (
        {"bounds": {"age": (None, 24), "grade": ("low", "mid")}},
        {},
        lambda r, s: (s.age <= 24) & (s.grade != "high"),
    ),
    "weights": ({"weights": {"age": 5, "loans": 3, "owner": 0}}, {}, lambda r, s: s.age > 0),
    "max_changes": ({}, {"max_changes": 1}, lambda r, s: (changes(r, s) > 0).sum(axis=1) <= 1),
    "constraints": (
        {},
        {"constraints": lambda x: [x["age"] <= 26 + 5 * x["job"]["cook"], x["loans"] >= 2]},
        lambda r, s: (s.age <= 26 + 5 * (s.job == "cook")) & (s.loans >= 2),
    ),
    "probability": ({}, {"probability": 0.8}, None),
    "region": ({"region": LOFRegion(SPACE.query("loans > 1").sample(150, random_state=1), 10)}, {}, None),
}


@pytest.mark.parametrize("kind", ["network", "forest"])
@pytest.mark.parametrize("name", RESTRICTIONS)
def test_restrictions_against_enumeration(kind, name, method):
    (model, X), (settings, options, allowed) = lender(kind), RESTRICTIONS[name]
    explainer = CounterfactualExplainer(model, X, ordinal={"grade": GRADES}, **settings)
    weights = np.array([settings.get("weights", {}).get(column, 1) for column in X])
    for row in refused(model, X):
        keep = (model.predict(SPACE) == 1) & (model.predict_proba(SPACE)[:, 1] >= options.get("probability", 0))
        keep &= allowed(row, SPACE) if allowed else settings["region"].contains(SPACE) if name == "region" else True
        e = explainer.explain(row, method=method, **options)
        assert e.status == ("optimal" if keep.any() else "infeasible")
        assert e.distance == pytest.approx(distance(row, SPACE[keep], 1, weights).min(initial=np.inf), rel=1e-4)
        assert len(e.counterfactuals.merge(SPACE[keep])) == keep.any()


@pytest.mark.parametrize("norm", [0, 1, 2, math.inf])
@pytest.mark.parametrize("listed", [0, 4000])
def test_diverse_answers(norm, listed, monkeypatch):
    monkeypatch.setattr(enumeration, "_MOST_LISTED", listed)
    if not listed:
        monkeypatch.setattr(finding, "nearest_of_all", lambda query: None)
    model, X = lender()
    (row,), valid = refused(model, X, 1), SPACE[model.predict(SPACE) == 1]
    e = CounterfactualExplainer(model, X, ordinal={"grade": GRADES}, norm=norm).explain(row, count=3, diversity=0.25)
    assert len(e.counterfactuals) == 3
    assert (model.predict(e.counterfactuals) == 1).all()
    for k, (_, answer) in enumerate(e.counterfactuals.iterrows()):
        assert (np.delete(distance(answer, e.counterfactuals, norm), k) >= 0.25 - 1e-12).all()
        assert norm == 2 or e.distances[k] == pytest.approx(distance(row, valid, norm).min(), rel=1e-4)
        valid = valid[distance(answer, valid, norm) >= 0.25 - 1e-12]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_no_margin_on_the_diversity_enters_a_proof(dtype):
    """The first answer is (0, 0.5), and the second is as far from it as the bounds allow."""
    explainer = CounterfactualExplainer(linear([0, 1]), np.eye(2, dtype=dtype), immutable=[0], solver="highs")
    first = explainer.explain([0, 0], (0.5, None)).distance
    e = explainer.explain([0, 0], (0.5, None), count=2, diversity=0.5 - first - 5e-7)
    assert len(e.distances) == 2 or "not proved" in e.message


def test_the_opposite_of_three_classes():
    model, X = lender("network", 3)
    explainer = CounterfactualExplainer(model, X, ordinal={"grade": GRADES})
    for (_, row), label, e in zip(
        X.head(4).iterrows(), model.predict(X), explainer.explain_many(X.head(4), "opposite"), strict=False
    ):
        assert e.status == "optimal"
        assert e.distance == pytest.approx(distance(row, SPACE[model.predict(SPACE) != label]).min())


@pytest.mark.parametrize("norm", [0, 1, 2, math.inf])
@pytest.mark.parametrize("kind", ["network", "trees", "tanh"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_range_for_a_regressor_on_real_features(kind, norm, dtype):
    X, model = np.vstack([cloud()[0], [0, 0], [1, 1]]).astype(dtype), fitted(kind)
    row, values = np.array([0.7, 0.4], dtype=dtype), model.predict(grid())
    e = CounterfactualExplainer(model, X, norm=norm).explain(row, (1.8, 1.9), count=2, diversity=0.05, time_limit=20)
    answers, valid = e.counterfactuals.to_numpy(), grid()[(values >= 1.8) & (values <= 1.9)]
    assert len(answers) == 2
    assert ((model.predict(answers) >= 1.8) & (model.predict(answers) <= 1.9)).all()
    if norm:
        nearest = np.linalg.norm(valid - row, norm, axis=1).min() / 2 ** (1 / norm)
        assert e.status == "optimal"
        assert nearest - 0.01 <= e.distance <= nearest * (1 + 1e-4)
        assert np.linalg.norm(answers[0] - answers[1], norm) / 2 ** (1 / norm) >= 0.05


def test_an_immutable_feature_is_identical_to_the_bit(method):
    e = CounterfactualExplainer(logistic([1, 1], -1), np.eye(2), immutable=[0]).explain([0.123456789, 0], method=method)
    a, b = e.counterfactuals.iloc[0]
    assert a == 0.123456789
    assert 1 - a < b < 1 - a + 1e-6
    assert list(e.changes.index) == [1]


def test_an_exact_tie_is_left_to_the_model(method):
    X = pd.DataFrame({"a": [0, 5], "b": [0, 5]})
    explainer = CounterfactualExplainer(logistic([1, 1], -3), X)
    up, down = explainer.explain([0, 0], 1, method=method), explainer.explain([5, 5], 0, method=method)
    assert (up.counterfactuals.sum().sum(), down.counterfactuals.sum().sum()) == (4, 3)
    assert up.status == down.status == "optimal"


@pytest.mark.parametrize("target", [0, 1])
def test_a_forest_with_a_tied_region(method, target):
    X = np.array([[0.0], [1.0]])
    forest = RandomForestClassifier(2, bootstrap=False).fit(X, [0, 1])
    forest.estimators_[0].tree_.threshold[0], forest.estimators_[1].tree_.threshold[0] = 0.25, 0.75
    e = CounterfactualExplainer(forest, X).explain([1.0 - target], target, method=method)
    assert forest.predict(e.counterfactuals.to_numpy())[0] == target
    assert e.counterfactuals.iloc[0, 0] == pytest.approx(0.75, abs=1e-6)
    assert e.status == "optimal"


def test_an_answer_is_not_rounded_to_the_datas_decimals(method):
    X = np.linspace(0, 1, 101).round(2)[:, None]
    tree = DecisionTreeClassifier().fit(X, X[:, 0] > 0.504)
    tree.tree_.threshold[0] = 0.504
    e = CounterfactualExplainer(tree, X).explain([0.4], True, method=method)
    assert 0.504 < e.counterfactuals.iloc[0, 0] < 0.50401


def test_an_impossible_one_hot_is_no_answer(method):
    X = pd.DataFrame({"job": JOBS})
    model = make_pipeline(OneHotEncoder(drop="first"), LogisticRegression()).fit(X, [0, 1, 0])
    model[-1].coef_, model[-1].intercept_ = np.ones((1, 2)), np.array([-1.5])
    e = CounterfactualExplainer(model, X).explain({"job": "clerk"}, method=method)
    assert (e.status, e.distance, list(e.counterfactuals), len(e.counterfactuals)) == (
        "infeasible",
        math.inf,
        ["job"],
        0,
    )
    assert "infeasible" in repr(e)


def test_a_time_limit_is_not_none_exists():
    X = np.random.default_rng(0).random((200, 30))
    model = random_network([30, *[100] * 4, 1])
    e = CounterfactualExplainer(model, X).explain(X[0], (model.predict(X).max() + 1, None), time_limit=1)
    assert e.status == "maxTimeLimit"
    assert e.lower_bound < e.distance


def test_a_hull_as_the_region():
    X, y = cloud()
    model, region = GradientBoostingRegressor(n_estimators=10).fit(X, y), HullRegion(X)
    e = CounterfactualExplainer(model, X, region=region).explain([0.9, 0.9], (1.9, None))
    assert e.status == "optimal"
    assert region.contains(e.counterfactuals)[0]


def test_only_a_query_has_a_category_that_the_data_lacks():
    model, X = lender()
    X = X[X.job != "pilot"].astype({"job": "category"})
    explainer = CounterfactualExplainer(model, X, immutable=["age", "loans"])
    row = {"age": 27, "loans": 3, "job": "cook", "grade": "low", "owner": False}
    assert "pilot" not in explainer.explain(row, count=5).counterfactuals.job.tolist()
    assert explainer.explain(row | {"job": "pilot"}).counterfactuals.job[0] == "pilot"


def test_queries_at_the_edges():
    model, X = lender()
    explainer, accepted = CounterfactualExplainer(model, X), X[model.predict(X) == 1].iloc[[0]]
    e = explainer.explain(accepted)
    assert (e.status, e.distance, len(e.changes)) == ("optimal", 0, 0)
    assert e.counterfactuals.equals(accepted.reset_index(drop=True))
    young = {"age": 18, "loans": 3, "job": "cook", "grade": "low", "owner": False, "id": "extra"}
    e = CounterfactualExplainer(model, X, immutable="age").explain(young)
    assert e.counterfactuals.age[0] == 18
    for wrong, words in (
        ({"job": "spy"}, "'job' has no category 'spy'"),
        ({"loans": np.nan}, "'loans'.*missing"),
        ({"age": 20.5}, "'age'"),
    ):
        with pytest.raises(RealisticError, match=words):
            explainer.explain(young | wrong)


@pytest.mark.parametrize(
    "variant",
    [
        lambda X: X[X.columns[::-1]],
        lambda X: X.set_axis([7] * len(X)),
        lambda X: X.astype({"job": "category", "grade": pd.CategoricalDtype(GRADES, ordered=True)}),
        lambda X: X.convert_dtypes(),
        lambda X: X.astype({"job": object, "age": "int8", "loans": "uint8"}),
    ],
)
def test_frames_as_people_have_them(variant):
    model, X = lender()
    (row,), other = refused(model, X, 1), variant(X)
    before = other.copy()
    e = CounterfactualExplainer(model, other, ordinal={"grade": GRADES}).explain(row)
    assert e.distance == pytest.approx(
        CounterfactualExplainer(model, X, ordinal={"grade": GRADES}).explain(row).distance
    )
    assert e.counterfactuals.dtypes.equals(other.dtypes)
    assert other.equals(before)
    assert "<table" in e._repr_html_()


@pytest.mark.parametrize(
    ("settings", "options", "words"),
    [
        ({"immutable": ["agee"]}, {}, "agee"),
        ({"increase_only": ["job"]}, {}, "no order"),
        ({"ordinal": {"grade": ["low", "mid"]}}, {}, "'high'"),
        ({"bounds": {"age": (30, 20)}}, {}, "bounds of 'age'"),
        ({"weights": {"age": -1}}, {}, "weight"),
        ({"norm": 3}, {}, "norm"),
        ({}, {"target": 5}, "no class 5"),
        ({}, {"target": (0, 1)}, "regressor"),
        ({}, {"method": "dice"}, "method"),
        ({}, {"count": 0}, "count"),
        ({}, {"probability": 1.5}, "probability"),
        ({}, {"constraints": lambda x: [x["wage"] >= 0]}, "wage"),
    ],
)
def test_wrong_arguments_are_named(settings, options, words):
    model, X = lender()
    with pytest.raises(RealisticError, match=words):
        CounterfactualExplainer(model, X, **settings).explain(X.iloc[0], **options)
