"""What cannot be read exactly is refused by name."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.svm import SVC, SVR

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
        return self

    def transform(self, X):
        return X**2


def before_ridge(*steps):
    return make_pipeline(*steps, Ridge())


REFUSED = [
    ("KNeighborsRegressor cannot be read", KNeighborsRegressor, "real"),
    ("Clipped overrides `predict`", Clipped, "real"),
    ("step PolynomialFeatures", lambda: before_ridge(PolynomialFeatures()), "real"),
    ("step FunctionTransformer", lambda: before_ridge(FunctionTransformer(np.sin)), "real"),
    ("step Squares", lambda: before_ridge(Squares()), "real"),
    ("MinMaxScaler with clip=True", lambda: before_ridge(MinMaxScaler(clip=True)), "real"),
    ("SimpleImputer with missing_values=0", lambda: before_ridge(SimpleImputer(missing_values=0)), "real"),
    ("missing_values=0", lambda: make_pipeline(SimpleImputer(missing_values=0), forest()), "real"),
    ("OneHotEncoder takes categories", lambda: before_ridge(StandardScaler(), OneHotEncoder()), "real"),
    ("SVR with kernel='rbf'", SVR, "real"),
    ("SVC with more than two classes", lambda: scaled(SVC(kernel="linear")), "three"),
    ("init=Ridge", lambda: boosting(init=Ridge()), "real"),
    ("refit=False", lambda: GridSearchCV(Ridge(), {"alpha": [1]}, cv=2, refit=False), "real"),
    ("log1p", lambda: TransformedTargetRegressor(func=np.log1p, inverse_func=np.expm1), "positive"),
    ("linear_tree=True", lambda: lgbm(linear_tree=True), "real"),
    ("regression sqrt", lambda: lgbm(reg_sqrt=True), "positive"),
    ("multiclassova", lambda: lgbm("LGBMClassifier", objective="multiclassova"), "three"),
    ("pred_early_stop=True", lambda: lgbm("LGBMClassifier", pred_early_stop=True), "binary"),
    ("binary:hinge", lambda: xgb("XGBClassifier", objective="binary:hinge"), "binary"),
]


@pytest.mark.parametrize(("message", "build", "target"), REFUSED, ids=[row[0] for row in REFUSED])
def test_refused(message, build, target):
    model = build().fit(*data(target=target))
    with pytest.raises(UnsupportedError, match=message):
        read_predictor(model)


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


@pytest.mark.parametrize("model", [None, 3, {}, Ridge, StandardScaler(), lambda x: x])
def test_not_a_model(model):
    with pytest.raises(InputTypeError, match="fitted"):
        read_predictor(model)


def test_a_subclass_that_changes_nothing_is_read():
    assert read_predictor(Renamed().fit(*data())).function.n_inputs == 3


def test_steps_that_do_not_fit_together():
    X, y = data("array")
    with pytest.raises(InputError, match="Ridge was fitted on 2 columns"):
        read_predictor(make_pipeline(StandardScaler().fit(X), Ridge().fit(X[:, :2], y)))
