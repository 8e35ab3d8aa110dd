"""Random models and restrictions, against every point of a small space."""

import itertools
import math
import os
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from pyomo_realistic import CounterfactualExplainer, LOFRegion
from pyomo_realistic.counterfactuals import cells, finding
from pyomo_realistic.search.proof import enumeration
from tests.support import cloud

SEEDS = int(os.environ.get("SEEDS", "0"))
JOBS, SHAPE = ["clerk", "cook", "pilot"], (16, 12, 4, 3)
SPACE = pd.DataFrame(itertools.product(*map(range, SHAPE[:3]), JOBS), columns=["pay", "debt", "kids", "job"])
CODES = np.indices(SHAPE).reshape(4, -1).T


@cache
def lender(kind, seed):
    """Noisy labels give the trees spikes."""
    rng, X = np.random.default_rng(seed), SPACE.sample(300, random_state=seed)
    merit = X.pay / 4 - X.debt / 4 + np.sin(X.pay + X.kids) + (X.job == "cook") + rng.normal(0, 0.7, len(X))
    body = {
        "forest": RandomForestClassifier(8, random_state=seed),
        "booster": GradientBoostingClassifier(n_estimators=15, learning_rate=0.5, random_state=seed),
        "network": MLPClassifier((8,), solver="lbfgs", max_iter=60, random_state=seed),
    }[kind]
    columns = make_column_transformer((OneHotEncoder(), ["job"]), remainder=StandardScaler())
    model = make_pipeline(columns, body).fit(X, pd.qcut(merit, 2 + seed % 2, labels=False))
    return model, model.predict(SPACE)


def distances(codes, norm, weights):
    sizes = np.abs(CODES - codes) / (np.array(SHAPE) - 1)
    sizes[:, 3] = sizes[:, 3] > 0
    return np.linalg.norm(weights * (sizes > 0 if norm == 0 else sizes), norm or 1, axis=1) / 4 ** (1 / (norm or 1))


def holds_throughout(valid, codes, tolerance, bounds):
    valid, reach = valid.reshape(SHAPE), (codes != CODES) * tolerance
    lower, upper = np.maximum(CODES - reach, bounds[0]), np.minimum(CODES + reach, bounds[1]) + 1
    return np.array([valid[tuple(map(slice, low, high))].all() for low, high in zip(lower, upper, strict=True)])


def without(monkeypatch, *searches):
    for name in searches:
        monkeypatch.setattr(finding, name, lambda *arguments: None)


def check(kind, seed, plain=False):
    """A `plain` query has the l1 distance, and no tolerance, region or limit on the changes."""
    rng, (model, labels) = np.random.default_rng(seed), lender(kind, seed % 4)
    target, norm = rng.choice(labels), (1, 1, 1, 2, 0, math.inf)[0 if plain else rng.integers(6)]
    at = rng.choice(np.flatnonzero(labels != target))
    codes, weights, bounds = CODES[at], rng.choice([1, 1, 0.3], 4), np.array([[0] * 4, SHAPE]) - [[0], [1]]
    settings, options = {"weights": dict(zip(SPACE, weights, strict=True)), "bounds": {}}, {}
    valid = labels == target
    if rng.random() < 0.2:
        bounds[:, 0] = settings["bounds"]["pay"] = 3, 12
    if rng.random() < 0.6 and not plain:
        tolerance = np.append(rng.integers(0, 3, 2), [0, 0])
        settings["tolerance"] = {"pay": tolerance[0], "debt": tolerance[1]}
        valid = holds_throughout(valid, codes, tolerance, bounds)
    valid &= ((bounds[0] <= CODES) & (bounds[1] >= CODES)).all(axis=1)
    if rng.random() < 0.3:
        settings["steps"] = {"pay": 3}
        valid &= (CODES[:, 0] - codes[0]) % 3 == 0
    if rng.random() < 0.2:
        settings["bounds"]["job"] = JOBS[1:]
        valid &= CODES[:, 3] > 0
    if rng.random() < 0.3:
        settings |= {"immutable": ["kids"], "decrease_only": ["debt"]}
        valid &= (CODES[:, 2] == codes[2]) & (CODES[:, 1] <= codes[1])
    if rng.random() < 0.25 and not plain:
        options["max_changes"] = rng.integers(1, 3)
        valid &= (codes != CODES).sum(axis=1) <= options["max_changes"]
    if rng.random() < 0.3 and not plain:
        settings["region"] = LOFRegion(SPACE.query("abs(pay - debt) < 5").sample(80, random_state=seed), 5)
        valid &= settings["region"].contains(SPACE)
    count = 3 if norm == 1 and rng.random() < 0.5 else 1
    explainer = CounterfactualExplainer(model, SPACE, norm=norm, **settings)
    e = explainer.explain(SPACE.iloc[at], target, count=count, diversity=0.0713, time_limit=10, **options)
    assert e.status == ("optimal" if valid.any() else "infeasible")
    assert "not proved" not in e.message
    found = [SPACE.index[SPACE.eq(answer).all(axis=1)][0] for _, answer in e.counterfactuals.iterrows()]
    assert len(found) <= count
    # Answers at one distance are in no particular order.
    for k, distance in zip(found, e.distances, strict=True):
        assert valid[k]
        assert distance == pytest.approx(distances(codes, norm, weights)[valid].min(), rel=1e-4)
        valid &= distances(CODES[k], norm, weights) >= 0.0713
    assert len(found) == count or not valid.any()


def share_at_once(monkeypatch):
    for name in "_PLAIN_PAIRS", "_MANY_AXES", "_MANY_WITH_CONDITIONS":
        monkeypatch.setattr(cells.search, name, 0)


@pytest.mark.parametrize("seed", range(SEEDS or 30))
@pytest.mark.parametrize("kind", ["forest", "booster"])
def test_trees(kind, seed, monkeypatch):
    if seed % 4 == 2:
        share_at_once(monkeypatch)
        monkeypatch.setattr(cells.search._CellSearch, "_find", lambda self: None)
    check(kind, seed)


@pytest.mark.parametrize("seed", range(SEEDS // 4 or 6))
def test_shared_costs_on_many_features(seed, monkeypatch):
    """The bound with tolls must keep the answer that the search finds without them, and from no first answer."""
    X, y = make_classification(200, 10, n_informative=6, random_state=seed)
    kind = (RandomForestClassifier, GradientBoostingClassifier)[seed % 2]
    model = kind(n_estimators=12, max_depth=4, random_state=0).fit(X, y)
    explainer, rows = CounterfactualExplainer(model, X, norm=(1, 2, 0)[seed % 3]), X[model.predict(X) == 0][:3]
    plain = explainer.explain_many(rows)
    share_at_once(monkeypatch)
    monkeypatch.setattr(cells.search._CellSearch, "_find", lambda self: None)
    for e, expected in zip(explainer.explain_many(rows), plain, strict=True):
        assert (e.status, e.distance) == ("optimal", pytest.approx(expected.distance, rel=1e-4))


@pytest.mark.parametrize("seed", range(SEEDS // 4 or 8))
@pytest.mark.parametrize("kind", ["network", "booster"])
def test_the_general_search(kind, seed, monkeypatch):
    without(monkeypatch, "nearest_cell", "nearest_of_all", "nearest_by_segments")
    monkeypatch.setattr(enumeration, "_MOST_LISTED", 4000 * (seed % 2))
    check(kind, seed)


@pytest.mark.parametrize("seed", range(SEEDS or 12))
def test_a_small_space_in_one_call(seed):
    check("network", seed)


@pytest.mark.parametrize("seed", range(SEEDS or 16))
def test_segments_on_whole_numbers(seed, monkeypatch):
    without(monkeypatch, "nearest_of_all")
    monkeypatch.setattr(finding, "nearest_in_general", lambda *arguments: pytest.fail("The segments gave way."))
    check("network", seed, plain=True)


@pytest.mark.parametrize("seed", range(SEEDS or 8))
def test_segments_on_real_numbers_against_a_grid(seed, monkeypatch):
    rng, X = np.random.default_rng(seed), np.vstack([cloud()[0], [0, 0], [1, 1]])
    model = MLPRegressor(hidden_layer_sizes=(8, 6), max_iter=1, random_state=seed).fit(X, X[:, 0])
    model.coefs_ = [rng.normal(size=each.shape) for each in model.coefs_]
    points = np.indices((301, 301)).reshape(2, -1).T / 300
    values = model.predict(points)
    low, high = np.quantile(values, [0.7, 0.8 + 0.2 * (seed % 2)]) - [0.01 * values.std(), 0]
    row, valid = rng.choice(points[values < low]), points[(low <= values) & (values <= high)]
    monkeypatch.setattr(finding, "nearest_in_general", lambda *arguments: pytest.fail("The segments gave way."))
    e = CounterfactualExplainer(model, X).explain(row, (low, high), count=3, diversity=0.0413)
    answers = e.counterfactuals.to_numpy()
    assert (e.status, len(answers)) == ("optimal", 3)
    assert ((low <= model.predict(answers)) & (model.predict(answers) <= high)).all()
    assert pdist(answers, "cityblock").min() / 2 >= 0.0413
    for answer, distance in zip(answers, e.distances, strict=True):
        assert distance * (1 - 1e-4) <= np.abs(valid - row).mean(axis=1).min(initial=1)
        valid = valid[np.abs(valid - answer).mean(axis=1) >= 0.0413]
    general = monkeypatch.undo() or CounterfactualExplainer(model, X, solver="highs").explain(row, (low, high))
    assert e.lower_bound <= general.distance == pytest.approx(e.distance, rel=2e-4)


@pytest.mark.parametrize("seed", range(SEEDS // 4 or 8))
def test_real_numbers_against_the_general_search_and_a_grid(seed, monkeypatch):
    rng, (X, y) = np.random.default_rng(seed), cloud(seed=seed)
    model = GradientBoostingClassifier(n_estimators=12, learning_rate=0.5, random_state=0)
    model.fit(X, y + rng.normal(0, 0.3, len(y)) > np.median(y))
    row, tolerance = X[rng.choice(np.flatnonzero(~model.predict(X)))], rng.choice([0, 0.02, 0.05], 2)
    region = LOFRegion(X, threshold=1.1) if seed % 2 else None
    explainer = CounterfactualExplainer(model, X, tolerance=dict(enumerate(tolerance)), region=region)
    e = explainer.explain(row, True, count=1 + 2 * (seed % 4 == 0), diversity=0.1)
    assert e.status == "optimal"
    for answer in e.counterfactuals.to_numpy():
        shifts = np.array(list(itertools.product(np.linspace(-1, 1, 41), repeat=2))) * tolerance * (answer != row)
        assert model.predict(np.clip(answer + shifts, X.min(axis=0), X.max(axis=0))).all()
        assert region is None or region.contains([answer])[0]
    without(monkeypatch, "nearest_cell")
    other = explainer.explain(row, True, time_limit=3)
    assert other.lower_bound <= e.distance <= other.distance * (1 + 1e-4)
    assert e.lower_bound <= other.distance
