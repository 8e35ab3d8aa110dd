"""Categories as each library stores them, held to the model's own predictions."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, tree

from pyomo_realistic.errors import UnsupportedError
from pyomo_realistic.readers import read_predictor
from tests.zoo.tabular import data, lgbm, with_categories, xgb


def assert_same(model, rows):
    np.testing.assert_allclose(read_predictor(model).predict(rows)[:, 0], model.predict(rows), atol=1e-5)


def xgboost_version():
    return tuple(map(int, pytest.importorskip("xgboost").__version__.split(".")[:2]))


@pytest.mark.parametrize(
    ("kind", "count"),
    [
        (tree.DecisionTreeRegressor, 200),
        (ensemble.RandomForestRegressor, 40),
        (tree.ExtraTreeRegressor, 400),
        (ensemble.ExtraTreesRegressor, 40),
    ],
)
def test_trees_with_many_categories_between_numbers_and_some_missing(kind, count):
    rng = np.random.default_rng(0)
    towns, sizes = rng.integers(count, size=2000), rng.choice([5, 7, 9], 2000)
    X = pd.DataFrame({"x": rng.normal(size=2000), "town": [f"t{k}" for k in towns], "z": rng.random(2000), "s": sizes})
    holes = X.assign(town=X["town"].mask(X.index % 9 == 0))
    assert_same(with_categories(kind, ["town", "s"]).fit(holes, X["x"] + np.sin(towns) + sizes % 3), X[X.index % 9 > 0])


def test_a_tree_taken_from_a_forest_with_categories():
    forest = with_categories(ensemble.RandomForestRegressor, n_estimators=1).fit(*data("categories"))
    assert "only its forest" in read_predictor(forest.estimators_[0]).function.obstacle


def shops(**columns):
    """Every combination of the columns' values, and a target that tells them apart."""
    X = pd.MultiIndex.from_product(columns.values(), names=columns).to_frame(index=False)
    X = pd.concat([X] * 10, ignore_index=True)
    return X, sum(np.sin(2.0 * pd.factorize(X[name])[0] + k) for k, name in enumerate(X))


def test_lightgbm_with_an_ordered_category():
    X, y = shops(price=[0.5, 7], size=pd.Categorical(["s", "m", "l"], ["s", "m", "l"], ordered=True), shop=[*"ab"])
    X = X.astype({"shop": "category"})
    assert_same(lgbm().fit(X, y), X)


def test_lightgbm_with_a_category_beside_declared_codes():
    X, y = shops(shop=[3, 5, 8], town=pd.Categorical([*"ab"]))
    assert_same(lgbm().fit(X, y, categorical_feature=["shop", "town"]), X)


def test_lightgbm_says_when_it_infers_the_category_column():
    X, y = shops(shop=[1, 2], stars=pd.Categorical([3, 4, 5], ordered=True))
    with pytest.warns(UserWarning, match="taken to be 'stars'"):
        assert_same(lgbm().fit(X, y, categorical_feature=["shop"]), X)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("labels", [pd.Categorical([4, 5, 6]), pd.Categorical([*"bc"], [*"abc"])])
def test_lightgbm_with_a_count_that_looks_like_codes(labels):
    X, y = shops(children=[0, 1, 2], town=labels)
    assert_same(lgbm().fit(X, y), X)


def test_lightgbm_with_an_ordered_category_that_could_be_either_column():
    X, y = shops(children=[0, 1, 2], stars=pd.Categorical([3, 4, 5], ordered=True))
    with pytest.raises(UnsupportedError, match="cannot be told"):
        read_predictor(lgbm().fit(X, y))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"])
def test_xgboost_with_integer_labels(dtype):
    if xgboost_version() < (3, 1):
        pytest.skip("it stores no labels")
    if dtype in ("uint16", "uint32", "uint64") and xgboost_version() < (3, 4):
        pytest.skip("it cannot fit them")
    X = pd.DataFrame({"day": pd.Categorical(np.array([7, 3, 100] * 5, dtype=dtype))})
    assert_same(xgb(enable_categorical=True).fit(X, [0, 5, 1] * 5), X)


def test_xgboost_with_labels_that_are_not_ascii():
    if xgboost_version() < (3, 1):
        pytest.skip("it stores no labels")
    X = pd.DataFrame({"town": pd.Categorical(["éa", "b", "東京"] * 5)})
    model = xgb(enable_categorical=True).fit(X, [0, 5, 1] * 5)
    if xgboost_version() >= (3, 4):
        assert_same(model, X)
    else:
        with pytest.raises(UnsupportedError, match="ASCII"):
            read_predictor(model)
