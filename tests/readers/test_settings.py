"""A setting or a stored field is read as the model uses it, or is named as the obstacle to a proof."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.lib.recfunctions import append_fields
from sklearn import ensemble, linear_model, svm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import all_estimators

from pyomo_realistic.readers import read_predictor
from pyomo_realistic.readers.tabular import estimators, transformers
from pyomo_realistic.readers.tabular.settings import unknown_settings
from tests.zoo.tabular import boosting, data, histogram, lgbm, xgb


def later(cls, setting):
    """The class as a later version of its library might define it, with one more setting."""
    scope = {"cls": cls}
    exec(f"def __init__(self, {setting}=None): cls.__init__(self); self.{setting} = {setting}", scope)
    return type(cls.__name__, (cls,), {"__init__": scope["__init__"], "__module__": cls.__module__})


@pytest.mark.parametrize(
    ("cls", "setting"),
    [
        (linear_model.Ridge, "floor"),
        (ensemble.GradientBoostingRegressor, "categorical_features"),
        (StandardScaler, "clip"),
    ],
)
def test_a_new_setting_is_an_obstacle_unless_it_is_at_its_default(cls, setting):
    X, y = data()
    step = later(cls, setting)(np.array([0, 1]))
    model = (make_pipeline(step, linear_model.Ridge()) if cls is StandardScaler else step).fit(X, y)
    assert f"{cls.__name__} with {setting}=array" in read_predictor(model).function.obstacle
    step.set_params(**{setting: None})
    np.testing.assert_allclose(read_predictor(model).predict(X)[:, 0], model.predict(X))


def test_a_subclass_may_have_settings_of_its_own():
    class Noted(linear_model.Ridge):
        def __init__(self, note=None):
            super().__init__()
            self.note = note

    assert read_predictor(Noted("mine").fit(*data())).function.n_inputs == 3


def test_each_setting_of_the_installed_scikit_learn_is_known():
    from sklearn.experimental import enable_halving_search_cv  # noqa: F401

    asked = (transformers._encoder, transformers._selector)
    kinds = {*estimators.RULES, *estimators.WRAPPERS, "Pipeline"}
    kinds |= {kind for kind, rule in transformers._RULES.items() if rule not in asked}
    assert not [
        (name, *setting) for name, cls in all_estimators() if name in kinds for setting in unknown_settings(cls)
    ]


@pytest.mark.parametrize("name", ["lightgbm", "xgboost"])
def test_each_setting_of_the_installed_boosters_is_known(name):
    library, kinds = pytest.importorskip(name), set(estimators.BOOSTING[name].KINDS) - {"Booster"}
    assert not [(kind, *setting) for kind in kinds for setting in unknown_settings(getattr(library, kind))]


def assert_obstacle_unless_empty(model, store, empty, full):
    store(empty)
    assert read_predictor(model).function.obstacle is None
    store(full)
    assert "stored field 'tilt'" in read_predictor(model).function.obstacle


def test_a_new_field_of_lightgbm(monkeypatch):
    booster = lgbm().fit(*data()).booster_
    text = booster.model_to_string()

    def store(value):
        monkeypatch.setattr(booster, "model_to_string", lambda: text.replace("Tree=2\n", f"Tree=2\ntilt={value}\n"))

    assert_obstacle_unless_empty(booster, store, "0 0", "0 0.5")


def test_a_new_field_of_xgboost(monkeypatch):
    booster = xgb().fit(*data()).get_booster()
    booster.set_attr(note="mine")
    document = json.loads(booster.save_raw("json"))
    monkeypatch.setattr(booster, "save_raw", lambda _: json.dumps(document))
    tree = document["learner"]["gradient_booster"]["model"]["trees"][2]
    assert_obstacle_unless_empty(booster, lambda value: tree.update(tilt=value), [0, 0], [0, 0.5])


def test_a_new_field_of_scikit_learn():
    model = histogram().fit(*data())
    nodes = model._predictors[2][0].nodes
    model._predictors[2][0] = SimpleNamespace(nodes=append_fields(nodes, "tilt", np.ones(len(nodes)), usemask=False))
    assert "stored field 'tilt'" in read_predictor(model).function.obstacle


def test_several_quantiles_come_in_the_order_that_xgboost_gives():
    X, y = data()
    model = xgb(objective="reg:quantileerror", quantile_alpha=[0.45, 0.5, 0.55], n_estimators=30).fit(X, y)
    np.testing.assert_allclose(read_predictor(model).predict(X), model.predict(X), atol=1e-5)


@pytest.mark.parametrize(
    "build",
    [
        lambda: boosting(ensemble.GradientBoostingClassifier),
        lambda: boosting(ensemble.GradientBoostingClassifier, loss="exponential"),
        lambda: make_pipeline(StandardScaler(), svm.SVC(kernel="linear")),
        lambda: svm.NuSVC(kernel="linear", nu=0.9),
        lambda: histogram(ensemble.HistGradientBoostingClassifier),
        lambda: lgbm("LGBMClassifier", min_child_samples=100),
        lambda: xgb("XGBClassifier"),
        lambda: svm.LinearSVC(fit_intercept=False),
        lambda: linear_model.LogisticRegression(fit_intercept=False),
        lambda: linear_model.RidgeClassifier(fit_intercept=False),
    ],
)
def test_a_tie_goes_where_the_model_sends_it(build):
    model = build().fit(np.repeat([-1.0, 0, 0, 1], 8)[:, None], np.repeat([0, 0, 1, 1], 8))
    if isinstance(last := model[-1] if hasattr(model, "steps") else model, svm.SVC | svm.NuSVC):
        last.intercept_[:] = last._intercept_[:] = 0
    predictor = read_predictor(model)
    assert predictor.predict([0]) == pytest.approx(0, abs=1e-15)
    assert model.predict([[0.0]])[0] == predictor.second_wins_ties
