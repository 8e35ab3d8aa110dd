"""Random models and restrictions, against every point of a small space."""

import itertools
import math
import os
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from pyomo_realistic import CounterfactualExplainer, LOFRegion
from pyomo_realistic.counterfactuals import finding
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


def check(kind, seed):
    rng, (model, labels) = np.random.default_rng(seed), lender(kind, seed % 4)
    target, norm = rng.choice(labels), (1, 1, 1, 2, 0, math.inf)[rng.integers(6)]
    at = rng.choice(np.flatnonzero(labels != target))
    codes, weights, bounds = CODES[at], rng.choice([1, 1, 0.3], 4), np.array([[0] * 4, SHAPE]) - [[0], [1]]
    settings, options = {"weights": dict(zip(SPACE, weights, strict=True)), "bounds": {}}, {}
    valid = labels == target
    if rng.random() < 0.2:
        bounds[:, 0] = settings["bounds"]["pay"] = 3, 12
    if rng.random() < 0.6:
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
    if rng.random() < 0.25:
        options["max_changes"] = rng.integers(1, 3)
        valid &= (codes != CODES).sum(axis=1) <= options["max_changes"]
    if rng.random() < 0.3:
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


@pytest.mark.parametrize("seed", range(SEEDS or 30))
@pytest.mark.parametrize("kind", ["forest", "booster"])
def test_trees(kind, seed):
    check(kind, seed)


@pytest.mark.parametrize("seed", range(SEEDS // 4 or 8))
@pytest.mark.parametrize("kind", ["network", "booster"])
def test_the_general_search(kind, seed, monkeypatch):
    monkeypatch.setattr(finding, "nearest_cell", lambda *arguments: None)
    monkeypatch.setattr(enumeration, "_MOST_LISTED", 4000 * (seed % 2))
    check(kind, seed)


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
    monkeypatch.setattr(finding, "nearest_cell", lambda *arguments: None)
    other = explainer.explain(row, True, time_limit=3)
    assert other.lower_bound <= e.distance <= other.distance * (1 + 1e-4)
    assert e.lower_bound <= other.distance
