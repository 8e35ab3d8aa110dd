"""Both ways of reaching leaves, held to scikit-learn's own trees on every cell of a small grid."""

import itertools

import numpy as np
import pytest
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

from pyomo_realistic import read_predictor
from pyomo_realistic.features import BLANK
from pyomo_realistic.geometry.neighbourhoods import Neighbourhoods
from pyomo_realistic.predictors.trees import TreeEnsemble, leaf_sets

STEPS = 7
GRID = np.array(list(itertools.product(range(STEPS), repeat=3)), dtype=float)
MODELS = {
    "one word": (RandomForestRegressor(4, max_depth=3, random_state=0), 50),
    "many words": (RandomForestRegressor(4, random_state=0), 1000),
    "two classes": (RandomForestClassifier(4, min_samples_leaf=2, random_state=0), 2),
    "three classes": (RandomForestClassifier(4, min_samples_leaf=3, random_state=0), 3),
    "a tree for each class": (GradientBoostingClassifier(n_estimators=3, random_state=0), 3),
}


@pytest.fixture(params=["sets", "descent"])
def way(request, monkeypatch):
    if request.param == "descent":
        monkeypatch.setattr(leaf_sets, "_MOST_BYTES", 0)


def tree_by_tree(model, points):
    """Each tree's part of the scores, of shape (trees, points, outputs)."""
    if isinstance(model, GradientBoostingClassifier):
        parts = [(k, tree) for stage in model.estimators_ for k, tree in enumerate(stage)]
        return model.learning_rate * np.array([np.outer(tree.predict(points), np.eye(3)[k]) for k, tree in parts])
    call = "predict_proba" if isinstance(model, RandomForestClassifier) else "predict"
    return np.array([getattr(tree, call)(points).reshape(len(points), -1) for tree in model]) / len(model)


def boxes(rng, count=40):
    return np.sort(rng.integers(STEPS, size=(2, count, 3)), axis=0).astype(float)


@pytest.mark.parametrize("name", MODELS)
def test_each_tree_is_at_its_best_and_worst_in_a_box(way, name):
    rng, (model, values) = np.random.default_rng(0), MODELS[name]
    trees = read_predictor(model.fit(GRID, rng.integers(values, size=len(GRID)))).function
    parts, (lower, upper) = tree_by_tree(model, GRID), boxes(rng)
    assert trees.predict(GRID) == pytest.approx(trees.base + parts.sum(axis=0))
    relaxation = trees.relax(Neighbourhoods.box(lower, upper))
    for i in range(len(lower)):
        inside = parts[:, ((lower[i] <= GRID) & (upper[i] >= GRID)).all(axis=1)]
        assert relaxation.lower[i] == pytest.approx(trees.base + inside.min(axis=1).sum(axis=0))
        assert relaxation.upper[i] == pytest.approx(trees.base + inside.max(axis=1).sum(axis=0))
    scores, positions = relaxation.split_scores(np.eye(trees.n_outputs)[[0] * len(lower)])
    assert ((lower <= positions) & (positions < upper))[scores > 0].all()
    assert (scores.max(axis=1) > 0)[relaxation.upper[:, 0] > relaxation.lower[:, 0] + 1e-9].all()


def test_a_blank_takes_its_own_way(way):
    rng = np.random.default_rng(1)
    X = np.where(rng.random(GRID.shape) < [0.2, 0, 0], np.nan, GRID)
    model = RandomForestRegressor(4, random_state=0).fit(X, rng.random(len(X)))
    trees, points = read_predictor(model).function, np.nan_to_num(X, nan=BLANK)
    assert trees.predict(points)[:, 0] == pytest.approx(model.predict(X))
    relaxation = trees.relax(Neighbourhoods.box(points, points))
    assert relaxation.lower[:, 0] == pytest.approx(model.predict(X))
    assert relaxation.upper[:, 0] == pytest.approx(model.predict(X))


def test_the_cut_is_where_best_leaves_conflict():
    """Two stumps want opposite sides of x1 = 0.7. A stronger one on x0 has no rival."""
    trees = TreeEnsemble(
        n_inputs=2,
        roots=np.array([0, 3, 6]),
        column=np.array([0, -1, -1, 1, -1, -1, 1, -1, -1]),
        threshold=np.repeat([0.5, 0.7, 0.7], 3),
        left=np.arange(9) + 1,
        right=np.arange(9) + 2,
        value=np.array([[0, 0, 3, 0, 0, 1, 0, 1, 0.0]]).T,
        base=np.zeros(1),
    )
    scores, positions = trees.relax(Neighbourhoods.box(np.zeros(2), np.ones(2))).split_scores(np.ones((1, 1)))
    assert (scores.argmax(), positions[0, 1]) == (1, 0.7)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_guess_is_the_optimum_of_a_sum_of_stumps(sign):
    model = GradientBoostingRegressor(n_estimators=60, max_depth=1).fit(GRID, np.sin(GRID * [1, 2, 3]).sum(axis=1))
    (lower, upper), trees = boxes(np.random.default_rng(2)), read_predictor(model).function
    low, high = trees.relax(Neighbourhoods.box(lower, upper)).guess(np.full((len(lower), 1), sign))
    guesses = low + np.random.default_rng(0).choice([0.001, 0.999], low.shape) * (high - low)
    inside = ((lower[:, None] <= GRID) & (upper[:, None] >= GRID)).all(axis=2)
    assert ((lower <= guesses) & (guesses <= upper)).all()
    assert sign * model.predict(guesses) == pytest.approx(np.where(inside, sign * model.predict(GRID), -9).max(axis=1))
