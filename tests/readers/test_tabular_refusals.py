"""What cannot be read exactly is known by its values, with the obstacle named, or is refused."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from pyomo_realistic.errors import InputError, InputTypeError, UnsupportedError
from pyomo_realistic.readers import read_predictor
from tests.zoo.tabular import boosting, data, encoded, forest, lgbm, mlp, scaled, xgb


class Clipped(Ridge):
    def predict(self, X):
        return np.minimum(super().predict(X), 1e6)


class Renamed(Ridge):
    pass


class Squares(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.fitted_ = True
        return self

    def transform(self, X):
        return X**2


def before_ridge(*steps):
    return make_pipeline(*steps, Ridge())


SEARCHED = [
    ("KNeighborsRegressor", KNeighborsRegressor, "real"),
    ("Clipped with its own `predict`", Clipped, "real"),
    ("function sort of a FunctionTransformer", lambda: before_ridge(FunctionTransformer(np.sort)), "real"),
    ("step Squares", lambda: before_ridge(Squares()), "real"),
    ("SimpleImputer with missing_values=0", lambda: before_ridge(SimpleImputer(missing_values=0)), "real"),
    ("missing_values=0", lambda: make_pipeline(SimpleImputer(missing_values=0), forest()), "real"),
    (
        "OneHotEncoder with categories",
        lambda: before_ridge(StandardScaler(), OneHotEncoder(handle_unknown="ignore")),
        "real",
    ),
    ("SVC with break_ties", lambda: scaled(SVC(break_ties=True)), "three"),
    ("init=Ridge", lambda: boosting(init=Ridge()), "real"),
    ("regression sqrt", lambda: lgbm(reg_sqrt=True), "positive"),
    ("multiclassova", lambda: lgbm("LGBMClassifier", objective="multiclassova"), "three"),
    ("pred_early_stop=True", lambda: lgbm("LGBMClassifier", pred_early_stop=True), "binary"),
    ("binary:hinge", lambda: xgb("XGBClassifier", objective="binary:hinge"), "binary"),
]


@pytest.mark.parametrize(("obstacle", "build", "target"), SEARCHED, ids=[row[0] for row in SEARCHED])
def test_searched(obstacle, build, target):
    X, y = data(target=target)
    predictor = read_predictor(model := build().fit(X, y), rows=X)
    assert obstacle in predictor.function.obstacle
    found = predictor.predict(X)
    np.testing.assert_allclose(predictor.winners(found) if predictor.classes else found[:, 0], model.predict(X))


def test_a_search_that_was_not_refitted():
    with pytest.raises(InputError, match="refit=False"):
        read_predictor(GridSearchCV(Ridge(), {"alpha": [1]}, cv=2, refit=False).fit(*data()))


@pytest.mark.parametrize(
    "build",
    [RidgeClassifier, lambda: mlp(MLPClassifier), lambda: forest(RandomForestClassifier), lambda: xgb("XGBClassifier")],
)
def test_several_labels(build):
    X, y = data("unit", "binary")
    with pytest.raises(UnsupportedError, match="several labels"):
        read_predictor(build().fit(X, np.column_stack([y, y[::-1]])))


def test_a_single_class():
    X, y = data()
    with pytest.raises(UnsupportedError, match="single class"):
        read_predictor(forest(RandomForestClassifier).fit(X, np.zeros_like(y)))


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("Ridge", Ridge),
        ("StandardScaler", lambda: scaled(Ridge())),
        ("ColumnTransformer", lambda: encoded(Ridge())),
        ("GridSearchCV", lambda: GridSearchCV(Ridge(), {})),
        ("LGBMRegressor", lgbm),
        ("XGBRegressor", xgb),
    ],
)
def test_unfitted(name, build):
    with pytest.raises(InputError, match=f"{name} is not fitted"):
        read_predictor(build())


@pytest.mark.parametrize("model", [None, 3, {}, Ridge, StandardScaler()])
def test_not_a_model(model):
    with pytest.raises(InputTypeError, match="fitted"):
        read_predictor(model)


def test_a_subclass_that_changes_nothing_is_read():
    assert read_predictor(Renamed().fit(*data())).function.n_inputs == 3


def test_steps_that_do_not_fit_together():
    X, y = data("array")
    with pytest.raises(InputError, match="Ridge was fitted on 2 columns"):
        read_predictor(make_pipeline(StandardScaler().fit(X), Ridge().fit(X[:, :2], y)))
