"""Missing values, odd columns and settings under which a model is easily misread."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from pyomo_realistic.readers import read_predictor
from tests.zoo.tabular import CASES, NUMBERS, data, encoded, forest, histogram, lgbm, mlp, scaled, xgb


def assert_same(model, rows, tolerance=1e-9):
    np.testing.assert_allclose(read_predictor(model).predict(rows)[:, 0], model.predict(rows), atol=tolerance)


def with_holes(X):
    X = X.copy()
    for k, name in enumerate(X):
        X[name] = X[name].mask(np.arange(len(X)) % 7 == k)
    return X


def test_a_stump_split_at_a_tiny_threshold():
    model = DecisionTreeRegressor().fit([[0], [1]], [0, 10])
    model.tree_.threshold[0] = 1e-9
    assert read_predictor(model).predict([0, 1e-9, 1e-3])[:, 0].tolist() == [0, 0, 10]


def test_a_strict_stump():
    model = xgb(n_estimators=1, learning_rate=1, reg_lambda=0).fit([[0.1], [0.5]], [0, 10])
    assert read_predictor(model).predict([0.1, 0.4999999, 0.5])[:, 0] == pytest.approx([0, 0, 10])


@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_lightgbm_around_zero(zero_as_missing):
    x = np.repeat([-2.0, -1, 0, 1, 2], 10)[:, None]
    model = lgbm(zero_as_missing=zero_as_missing).fit(x, np.repeat([0, 1, 9, 2, 9], 10))
    tiny = float(np.float32(1e-35))
    sizes = np.array([0, 5e-324, 1e-36, np.nextafter(tiny, 0), tiny, np.nextafter(tiny, 1), 1e-30, 1, 2])
    assert_same(model, np.concatenate([sizes, -sizes])[:, None])


@pytest.mark.parametrize("build", [forest, histogram, lgbm, xgb])
def test_trees_fitted_on_missing_values(build):
    X, y = data("categories" if build in (histogram, lgbm) else "frame")
    holes = with_holes(X)
    model = build().fit(holes, y + 10 * holes["size"].isna())
    assert_same(model, X, 1e-5)
    function = read_predictor(model).function
    assert np.isfinite(getattr(function, "parts", [function])[-1].threshold).all()
    assert_same(model, holes, 1e-5)


@pytest.mark.parametrize("build", [mlp, forest])
def test_imputers_give_the_fill(build):
    X, y = data("mixed")
    X = with_holes(X)
    labels = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    numbers = make_pipeline(StandardScaler(), SimpleImputer(strategy="median"))
    model = encoded(build(), labels, numbers).fit(X, y)
    assert_same(model, X)


@pytest.mark.parametrize("build", [Ridge, forest])
def test_an_indicator_marks_the_blanks(build):
    X, y = data()
    holes = with_holes(X)
    model = make_pipeline(SimpleImputer(add_indicator=True), scaled(build()))
    model.fit(holes, y + 5 * holes["age"].isna())
    assert_same(model, X)
    assert_same(model, holes)


@pytest.mark.filterwarnings("ignore:Skipping features")
def test_a_column_that_was_always_missing():
    X, y = data()
    X = X.assign(size=np.nan)
    assert_same(make_pipeline(SimpleImputer(), Ridge()).fit(X, y), X)


@pytest.mark.parametrize(
    "labels",
    [
        [True, False],
        [0.5, 1.5, 2.5],
        pd.Series([1, 2, 3], dtype=object),
        pd.Series([1, 2, 3], dtype="Int64"),
        pd.to_datetime(["2020-01-01", "2021-01-01"]),
        ["é", "with space", ""],
    ],
    ids=["bool", "float", "object", "nullable", "date", "text"],
)
def test_labels_of_any_type(labels):
    X, y = data()
    X = X.assign(kind=pd.Series(labels).sample(len(X), replace=True, random_state=0).reset_index(drop=True))
    columns = ColumnTransformer([("kind", OneHotEncoder(drop="if_binary"), ["kind"])], remainder="passthrough")
    assert_same(make_pipeline(columns, Ridge()).fit(X, y), X)


def test_one_encoder_after_another():
    X, y = data("mixed")
    assert_same(encoded(Ridge(), make_pipeline(OrdinalEncoder(), OneHotEncoder())).fit(X, y), X)


def test_a_category_that_is_also_used_as_a_number():
    X, y = data("mixed")
    columns = ColumnTransformer([("number", StandardScaler(), ["grade"]), ("label", OneHotEncoder(), ["grade"])])
    assert_same(make_pipeline(columns, forest()).fit(X, y), X)


def test_dropped_columns_are_features_of_any_type():
    model, X = CASES["dropping_linear"]()
    predictor = read_predictor(model)
    assert not predictor.function.weights[2:].any()
    other = X.assign(age=np.nan, grade=pd.Timestamp("2020-01-01"))
    np.testing.assert_array_equal(predictor.predict(other), predictor.predict(X))


@pytest.mark.parametrize("build", [lgbm, lambda: xgb(enable_categorical=True), histogram])
def test_many_categories_in_their_own_order_through_a_pipeline(build):
    rng = np.random.default_rng(0)
    codes = rng.integers(70, size=700)
    X = pd.DataFrame({"x": rng.normal(size=700), "town": pd.Categorical.from_codes(codes, rng.permutation(70))})
    columns = ColumnTransformer([("x", StandardScaler(), ["x"])], remainder="passthrough")
    model = make_pipeline(columns.set_output(transform="pandas"), build()).fit(X, X["x"] + np.sin(codes))
    assert_same(model, X, 1e-5)


def test_lightgbm_on_ordinal_codes():
    X, y = data("mixed")
    model = encoded(lgbm(), OrdinalEncoder()).fit(X, y, lgbmregressor__categorical_feature=[3, 4])
    assert_same(model, X)


def test_lightgbm_reports_the_names_that_it_stores():
    X, y = data()
    assert read_predictor(lgbm().fit(X.rename(columns={"age": "my age"}), y)).features.names[2] == "my_age"


def test_boosters_from_files(tmp_path):
    for name, load in [("lightgbm_booster", "model.txt"), ("xgboost_booster", "model.json")]:
        booster, X = CASES[name]()
        booster.save_model(tmp_path / load)
        loaded = type(booster)(model_file=tmp_path / load)
        np.testing.assert_array_equal(read_predictor(loaded).predict(X), read_predictor(booster).predict(X))


@pytest.mark.parametrize("build", [lgbm, xgb, histogram])
def test_a_constant_target(build):
    X, y = data()
    assert_same(build().fit(X, np.full_like(y, 3)), X, 1e-6)


def test_a_model_fitted_in_float32():
    X, y = data()
    model = make_pipeline(PCA(2), StandardScaler(), mlp()).fit(X.astype("float32"), y.astype("float32"))
    assert_same(model, X)


def test_the_rows_are_not_written_to():
    X, y = data()
    predictor = read_predictor(make_pipeline(StandardScaler(copy=False), Ridge()).fit(X.to_numpy(copy=True), y))
    rows = pd.DataFrame(X[NUMBERS].to_numpy(copy=True))
    predictor.original.values(rows)
    np.testing.assert_array_equal(rows, X)
