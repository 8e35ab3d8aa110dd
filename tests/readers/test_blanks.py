"""A missing value, wherever the model takes one."""

import numpy as np
import pyomo.environ as pyo
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from pyomo_realistic import Committee, PredictorBlock, read_predictor
from pyomo_realistic.errors import InputError
from tests.support import solve, status
from tests.zoo.tabular import boosting, data, encoded, forest, histogram, lgbm, mlp, scaled, xgb


def imputing(model, **options):
    labels = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    return encoded(model, labels, make_pipeline(SimpleImputer(**options), StandardScaler()))


def two_fills(model):
    return make_pipeline(make_union(SimpleImputer(), SimpleImputer(strategy="constant", fill_value=-1)), scaled(model))


MODELS = {
    "forest": (lambda: scaled(forest()), "frame"),
    "histogram": (histogram, "categories"),
    "histogram_codes": (lambda: histogram(categorical_features=[3, 4]), "codes"),
    "lightgbm": (lambda: lgbm(n_estimators=12), "categories"),
    "lightgbm_zero": (lambda: lgbm(zero_as_missing=True), "frame"),
    "xgboost": (lambda: xgb(enable_categorical=True, n_estimators=12), "categories"),
    "xgboost_sparse": (lambda: encoded(xgb(), scaler="passthrough", sparse_threshold=1), "mixed"),
    "ordinal": (lambda: encoded(lgbm(), OrdinalEncoder()), "mixed"),
    "one_hot": (lambda: encoded(Ridge(), scaler=SimpleImputer()), "mixed"),
    "indicator_mlp": (lambda: imputing(mlp(), add_indicator=True), "mixed"),
    "indicator_boosting": (lambda: imputing(boosting(), add_indicator=True), "mixed"),
    "indicator_pca": (lambda: make_pipeline(SimpleImputer(add_indicator=True), PCA(4), forest()), "frame"),
    "two_fills_linear": (lambda: two_fills(Ridge()), "frame"),
    "two_fills_boosting": (lambda: two_fills(boosting()), "frame"),
    "committee_native": (lambda: Committee(lgbm(), 4, random_state=0), "categories"),
    "committee_trees": (lambda: Committee(imputing(boosting()), 4, random_state=0), "mixed"),
    "committee_linear": (lambda: Committee(imputing(Ridge()), 4, random_state=0), "mixed"),
    "committee_flags": (lambda: Committee(imputing(Ridge(), add_indicator=True), 4, random_state=0), "mixed"),
}


def holed(X, seed):
    """A fifth of the cells are missing."""
    missing = np.random.default_rng(seed).random(X.shape) < 0.2
    return np.where(missing, np.nan, X) if isinstance(X, np.ndarray) else X.mask(missing)


def fitted_on_holes(name):
    build, table = MODELS[name]
    X, y = data(table, rows=300)
    holes = holed(X, 0)
    return build().fit(holes, y + (holes != holes).astype(float) @ np.linspace(-3, 3, X.shape[1])), X


@pytest.mark.parametrize("name", MODELS)
def test_blanks_go_where_the_model_sends_them(name):
    model, X = fitted_on_holes(name)
    rows = holed(X, 1)
    np.testing.assert_allclose(read_predictor(model).predict(rows)[:, 0], model.predict(rows), atol=1e-5)


@pytest.mark.parametrize("name", [name for name, (_, table) in MODELS.items() if table != "codes"])
def test_the_best_price_beside_blanks(name):
    model, X = fitted_on_holes(name)
    rows = X.iloc[[0] * 301].assign(price=np.linspace(90, 120, 301))
    rows.iloc[:, 1::2] = np.nan
    m = pyo.ConcreteModel()
    m.price = pyo.Var(bounds=(90, 120))
    m.f = PredictorBlock(predictor=model, inputs={**rows.iloc[0], "price": m.price})
    m.best = pyo.Objective(expr=m.f.outputs[0], sense=pyo.maximize)
    plain = pyo.TransformationFactory("realistic.mip").create_using(m)
    pyo.SolverFactory("highs").solve(plain)
    assert status(solve(m)) == "optimal"
    assert m.best() == pytest.approx(model.predict(rows.assign(price=m.price.value))[0], abs=1e-5)
    assert min(m.best(), plain.best()) >= model.predict(rows).max() - 1e-3


def test_trees_that_never_saw_a_blank():
    X, y = data()
    for model in lgbm().fit(X, y), xgb().fit(X, y), forest().fit(X, y):
        np.testing.assert_allclose(read_predictor(model).predict(holed(X, 1))[:, 0], model.predict(holed(X, 1)), 1e-5)


def test_a_label_that_is_none():
    X, y = data("objects")
    X[::5, 3] = None
    model = make_pipeline(ColumnTransformer([("shop", OneHotEncoder(), [3])], remainder="passthrough"), Ridge())
    np.testing.assert_allclose(read_predictor(model.fit(X, y)).predict(X)[:, 0], model.predict(X))


@pytest.mark.parametrize("model", [Ridge(), boosting(), make_pipeline(PCA(2), forest())])
def test_a_model_that_takes_none_names_the_column(model):
    X, y = data()
    with pytest.raises(InputError, match=r"'price' has .* missing"):
        read_predictor(model.fit(X, y)).predict(holed(X, 0))
