"""A traced curve is the model's own prediction along its line."""

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier, RandomForestRegressor

from pyomo_realistic import read_predictor
from pyomo_realistic.predictors.trees import leaf_sets
from tests.support import cloud, fitted, random_network

X, y = cloud(3)
MODELS = {
    "boosting": lambda: fitted("trees", 3),
    "classes": lambda: GradientBoostingClassifier(n_estimators=5).fit(X, np.digitize(y, [1, 2])),
    "forest": lambda: RandomForestRegressor(3, random_state=0).fit(X, np.column_stack([y, X[:, 2]])),
    "network": lambda: random_network([3, 40, 40, 2]),
    "linear": lambda: fitted("linear", 3),
}


@pytest.mark.parametrize("tables", [0, np.inf])
@pytest.mark.parametrize("kind", MODELS)
def test_curves_equal_predictions(kind, tables, monkeypatch):
    monkeypatch.setattr(leaf_sets, "_MOST_BYTES", tables)
    model, rng = MODELS[kind](), np.random.default_rng(0)
    lower, upper = np.tile(rng.random((300, 3)), (2, 1, 1))
    upper[10:, 2] += rng.random(290)
    curve = read_predictor(model).function.trace(lower, upper, 2)
    assert (curve.starts[curve.lines.searchsorted(np.arange(300))] == lower[:, 2]).all()
    ends = np.where(
        np.diff(curve.lines, append=-1) == 0, np.nextafter(np.roll(curve.starts, -1), -1), upper[curve.lines, 2]
    )
    for places in curve.starts, ends, (curve.starts + ends) / 2:
        expected = getattr(model, "decision_function", model.predict)(np.column_stack([lower[curve.lines, :2], places]))
        found = curve.values + curve.slopes * (places - curve.starts)[:, None]
        np.testing.assert_allclose(found, expected.reshape(len(places), -1), atol=1e-9)
