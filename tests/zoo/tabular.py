"""Small fitted models of each supported tabular kind. `CASES[name]()` is a model and its training table."""

import warnings
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, linear_model, svm, tree
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)

NUMBERS = ["price", "size", "age"]
LABELS = ["shop", "grade"]


def data(table="frame", target="real", rows=150):
    """A seeded table of the kind asked for, and a target that depends on each of its columns."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "price": rng.uniform(90, 120, rows),
            "size": rng.normal(0, 1, rows),
            "age": rng.integers(0, 6, rows).astype(float),
            "shop": rng.choice(["north", "south", "east", "west", "web"], rows, p=[0.3, 0.3, 0.25, 0.1, 0.05]),
            "grade": rng.choice([10, 20, 30], rows),
        }
    )
    y = ((X["price"] - 105) / 10 + np.sin(2 * X["size"]) + 0.7 * (X["age"] % 3 == 0)).to_numpy()
    if table in ("mixed", "categories", "codes", "objects"):
        y = y + 1.5 * X["shop"].isin(["north", "west"]).to_numpy() - (X["grade"] == 20).to_numpy()
    tables = {
        "frame": lambda: X[NUMBERS],
        "array": lambda: X[NUMBERS].to_numpy(),
        "unit": lambda: (X[NUMBERS].to_numpy() - [105, 0, 2]) / [10, 1, 2],
        "mixed": lambda: X,
        "objects": lambda: X.to_numpy(dtype=object),
        "categories": lambda: X.astype(dict.fromkeys(LABELS, "category")),
        "codes": lambda: X.assign(shop=pd.factorize(X["shop"])[0], grade=X["grade"] // 10).to_numpy(),
    }
    thirds = np.searchsorted(np.quantile(y, [1 / 3, 2 / 3]), y)
    targets = {
        "real": y,
        "positive": np.exp(y / 2),
        "share": 1 / (1 + np.exp(-y)),
        "pair": np.column_stack([y, 100 + X["size"] - y / 2]),
        "binary": (y > np.median(y)).astype(int),
        "words": np.where(y > np.median(y), "yes", "no"),
        "three": thirds,
        "three words": np.array(["low", "mid", "high"])[thirds],
    }
    return tables[table](), targets[target]


def fitted(build, table="frame", target="real", **options):
    X, y = data(table, target)
    return build().fit(X, y, **options), X


def mlp(kind=MLPRegressor, layers=(6, 4), **options):
    return kind(hidden_layer_sizes=layers, solver="lbfgs", max_iter=25, random_state=0, **options)


def forest(kind=ensemble.RandomForestRegressor, **options):
    return kind(n_estimators=4, max_depth=3, random_state=0, **options)


def boosting(kind=ensemble.GradientBoostingRegressor, **options):
    return forest(kind, learning_rate=0.5, **options)


def histogram(kind=ensemble.HistGradientBoostingRegressor, **options):
    return kind(max_iter=4, max_depth=3, learning_rate=0.5, min_samples_leaf=4, random_state=0, **options)


def with_categories(kind, features="from_dtype", **options):
    if "categorical_features" not in kind().get_params():
        pytest.skip("needs scikit-learn 1.10")
    return kind(categorical_features=features, max_depth=4, random_state=0, **options)


def resampled(model):
    imblearn = pytest.importorskip("imblearn", exc_type=ImportError)
    sampler = imblearn.over_sampling.RandomOverSampler(random_state=0)
    return imblearn.pipeline.make_pipeline(StandardScaler(), sampler, MinMaxScaler(), model)


def lgbm(kind="LGBMRegressor", **options):
    return getattr(pytest.importorskip("lightgbm"), kind)(**{"n_estimators": 4, **LIGHTGBM, **options})


def xgb(kind="XGBRegressor", **options):
    defaults = {"n_estimators": 4, "max_depth": 3, "n_jobs": 1, "random_state": 0}
    return getattr(pytest.importorskip("xgboost"), kind)(**{**defaults, **options})


LIGHTGBM = {
    "num_leaves": 6,
    "learning_rate": 0.5,
    "min_child_samples": 4,
    "min_data_per_group": 4,
    "cat_smooth": 1,
    "n_jobs": 1,
    "verbose": -1,
    "random_state": 0,
}


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def encoded(model, encoder=None, scaler=None, **options):
    steps = [("numbers", scaler or StandardScaler(), NUMBERS), ("labels", encoder or OneHotEncoder(), LABELS)]
    return make_pipeline(ColumnTransformer(steps, **options), model)


def selecting(model):
    """Every way to pick columns, with weights, a nested pipeline and a feature that is used twice."""
    numbers = make_pipeline(SimpleImputer(), RobustScaler())
    words = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(sparse_output=False))
    steps = [
        ("numbers", numbers, slice("price", "size")),
        ("words", words, make_column_selector(dtype_exclude="number")),
        ("mask", MinMaxScaler(), [False, True, False, False, False]),
        ("position", OrdinalEncoder(), [-1]),
        ("nothing", StandardScaler(), []),
    ]
    columns = ColumnTransformer(steps, remainder="passthrough", transformer_weights={"numbers": -3.0})
    return Pipeline([("skip", "passthrough"), ("columns", columns.set_output(transform="pandas")), ("model", model)])


def by_position(model):
    steps = [("labels", OneHotEncoder(drop="first"), [3, 4])]
    return make_pipeline(ColumnTransformer(steps, remainder=MaxAbsScaler()), model)


def dropping(model):
    return make_pipeline(ColumnTransformer([("keep", StandardScaler(), ["size", "price"])]), model)


def frozen():
    model, X = fitted(lambda: scaled(mlp()))
    return FrozenEstimator(model), X


def stopped_early(build, **options):
    """The held-out targets are shrunk, so that the best iteration comes before the last."""
    X, y = data()
    model = build(n_estimators=30, early_stopping_rounds=3)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The argument 'eval_set' is deprecated")
        return model.fit(X, y, eval_set=[(X, y / 2)], **options), X


def lightgbm_booster(table, target, **parameters):
    lightgbm = pytest.importorskip("lightgbm")
    X, y = data(table, target)
    return lightgbm.train({**LIGHTGBM, **parameters}, lightgbm.Dataset(X, y), 4), X


def xgboost_booster(table, target, **parameters):
    xgboost = pytest.importorskip("xgboost")
    X, y = data(table, target)
    matrix = xgboost.DMatrix(X, y, enable_categorical=True)
    return xgboost.train({"max_depth": 3, "nthread": 1, **parameters}, matrix, 4), X


def case(build, table="frame", target="real", **options):
    return partial(fitted, build, table, target, **options)


_LINEAR = {
    "linear": case(linear_model.LinearRegression),
    "ridge_two_outputs": case(linear_model.Ridge, "array", "pair"),
    "lasso_no_intercept": case(lambda: linear_model.Lasso(0.01, fit_intercept=False)),
    "poisson": case(lambda: scaled(linear_model.PoissonRegressor()), target="positive"),
    "tweedie_identity": case(lambda: scaled(linear_model.TweedieRegressor(power=0))),
    "pls": case(PLSRegression, target="pair"),
    "svr": case(lambda: scaled(svm.SVR(kernel="linear"))),
    "ransac": case(lambda: linear_model.RANSACRegressor(random_state=0, max_trials=3)),
    "logistic": case(lambda: scaled(linear_model.LogisticRegression()), target="words"),
    "logistic_three": case(lambda: encoded(linear_model.LogisticRegression()), "mixed", "three words"),
    "discriminant_three": case(LinearDiscriminantAnalysis, target="three"),
    "linear_svc_three": case(lambda: scaled(svm.LinearSVC(random_state=0)), target="three"),
    "svc": case(lambda: svm.SVC(kernel="linear"), "unit", "binary"),
    "sgd_log_loss": case(lambda: linear_model.SGDClassifier("log_loss", alpha=0.1, random_state=0), "unit", "binary"),
    "ridge_classifier": case(linear_model.RidgeClassifier, target="words"),
}

_NETWORKS = {
    "mlp": case(mlp, "unit"),
    "mlp_two_outputs": case(lambda: scaled(mlp()), target="pair"),
    "mlp_identity": case(lambda: mlp(activation="identity"), "unit"),
    "mlp_tanh": case(lambda: scaled(mlp(activation="tanh"))),
    "mlp_sigmoid": case(lambda: scaled(mlp(activation="logistic"))),
    "mlp_poisson": case(lambda: scaled(mlp(loss="poisson")), target="positive"),
    "mlp_classifier": case(lambda: scaled(mlp(MLPClassifier, alpha=1)), target="words"),
    "mlp_classifier_three": case(lambda: encoded(mlp(MLPClassifier, alpha=1)), "mixed", "three"),
}

_TREES = {
    "tree": case(lambda: tree.DecisionTreeRegressor(max_depth=4, random_state=0), "array"),
    "tree_single_leaf": case(lambda: tree.DecisionTreeRegressor(min_samples_split=1000)),
    "tree_classifier": case(lambda: tree.DecisionTreeClassifier(max_depth=3, random_state=0), target="three"),
    "forest": case(forest),
    "forest_two_outputs": case(forest, target="pair"),
    "forest_classifier": case(lambda: forest(ensemble.RandomForestClassifier), target="words"),
    "extra_trees_three": case(lambda: forest(ensemble.ExtraTreesClassifier), target="three words"),
    "tree_categories": case(lambda: with_categories(tree.DecisionTreeRegressor), "categories"),
    "forest_categories": case(
        lambda: with_categories(ensemble.RandomForestClassifier, ["age", "shop"], n_estimators=4), "mixed", "words"
    ),
    "extra_trees_codes": case(lambda: with_categories(ensemble.ExtraTreesRegressor, [3, 4], n_estimators=4), "codes"),
    "boosting": case(boosting),
    "boosting_from_zero": case(lambda: boosting(init="zero", loss="huber"), "array"),
    "boosting_classifier": case(lambda: boosting(ensemble.GradientBoostingClassifier), target="words"),
    "boosting_exponential": case(
        lambda: boosting(ensemble.GradientBoostingClassifier, loss="exponential"), target="binary"
    ),
    "boosting_three": case(lambda: boosting(ensemble.GradientBoostingClassifier), target="three"),
    "histogram": case(histogram),
    "histogram_poisson": case(lambda: histogram(loss="poisson"), target="positive"),
    "histogram_categories": case(histogram, "categories"),
    "histogram_codes": case(lambda: histogram(categorical_features=[3, 4]), "codes"),
    "histogram_classifier": case(lambda: histogram(ensemble.HistGradientBoostingClassifier), target="words"),
    "histogram_three": case(lambda: histogram(ensemble.HistGradientBoostingClassifier), "categories", "three"),
}

_PIPELINES = {
    "scalers_mlp": case(lambda: make_pipeline(RobustScaler(), MinMaxScaler((-1, 1)), MaxAbsScaler(), mlp())),
    "scalers_forest": case(lambda: make_pipeline(StandardScaler(), MinMaxScaler((-1, 3)), forest())),
    "scaler_histogram": case(lambda: scaled(histogram())),
    "pca_mlp": case(lambda: make_pipeline(PCA(2, whiten=True), mlp())),
    "pca_boosting": case(lambda: make_pipeline(StandardScaler(), PCA(2), MinMaxScaler(), boosting())),
    "union_forest": case(lambda: make_pipeline(make_union(PCA(1), SelectKBest(f_regression, k=2)), forest())),
    "one_hot_mlp": case(lambda: encoded(mlp()), "mixed"),
    "one_hot_dropped_mlp": case(lambda: encoded(mlp(), OneHotEncoder(drop="first")), "categories"),
    "one_hot_infrequent_linear": case(
        lambda: encoded(linear_model.Ridge(), OneHotEncoder(max_categories=3, drop="first")), "mixed"
    ),
    "one_hot_sparse_boosting": case(lambda: encoded(boosting(), sparse_threshold=1), "mixed"),
    "one_hot_dropped_forest": case(lambda: by_position(forest()), "objects"),
    "ordinal_forest": case(lambda: encoded(forest(), OrdinalEncoder()), "mixed"),
    "ordinal_scaled_mlp": case(lambda: encoded(scaled(mlp()), OrdinalEncoder()), "mixed"),
    "ordinal_histogram": case(lambda: encoded(histogram(categorical_features=[3, 4]), OrdinalEncoder()), "mixed"),
    "target_encoder_boosting": case(lambda: encoded(boosting(), TargetEncoder(target_type="continuous")), "mixed"),
    "selecting_mlp": case(lambda: selecting(mlp()), "mixed"),
    "selecting_boosting": case(lambda: selecting(boosting()), "mixed"),
    "dropping_linear": case(lambda: dropping(linear_model.Ridge()), "mixed"),
    "dropping_forest": case(lambda: dropping(forest()), "mixed"),
    "target_scaled": case(lambda: TransformedTargetRegressor(scaled(mlp()), transformer=MinMaxScaler()), target="pair"),
    "target_log": case(
        lambda: TransformedTargetRegressor(forest(), func=np.log, inverse_func=np.exp), target="positive"
    ),
    "search": case(lambda: GridSearchCV(scaled(linear_model.Ridge()), {"ridge__alpha": [0.1, 10]}, cv=2)),
    "frozen": frozen,
    "resampled": case(lambda: resampled(linear_model.LogisticRegression()), target="words"),
    "multi_output_mlp": case(lambda: MultiOutputRegressor(scaled(mlp())), target="pair"),
    "multi_output_boosting": case(lambda: encoded(MultiOutputRegressor(boosting())), "mixed", "pair"),
}

_LIGHTGBM = {
    "lightgbm": case(lgbm),
    "lightgbm_scaled": case(lambda: scaled(lgbm()), "array"),
    "lightgbm_categories": case(lgbm, "categories"),
    "lightgbm_codes": case(lgbm, "codes", categorical_feature=[3, 4]),
    "lightgbm_poisson": case(lambda: lgbm(objective="poisson"), target="positive"),
    "lightgbm_forest": case(lambda: lgbm(boosting_type="rf", subsample=0.7, subsample_freq=1)),
    "lightgbm_dart": case(lambda: lgbm(boosting_type="dart", drop_rate=0.5, skip_drop=0)),
    "lightgbm_zero_as_missing": case(lambda: lgbm(zero_as_missing=True), "unit"),
    "lightgbm_stopped_early": partial(stopped_early, lgbm),
    "lightgbm_classifier": case(lambda: lgbm("LGBMClassifier", sigmoid=0.7), target="words"),
    "lightgbm_three": case(lambda: lgbm("LGBMClassifier"), "categories", "three words"),
    "lightgbm_booster": partial(lightgbm_booster, "categories", "real"),
    "lightgbm_booster_binary": partial(lightgbm_booster, "array", "binary", objective="binary"),
    "lightgbm_booster_three": partial(lightgbm_booster, "frame", "three", objective="multiclass", num_class=3),
}

_XGBOOST = {
    "xgboost": case(xgb),
    "xgboost_scaled": case(lambda: scaled(xgb()), "array"),
    "xgboost_categories": case(lambda: xgb(enable_categorical=True), "categories"),
    "xgboost_codes": case(lambda: xgb(enable_categorical=True, feature_types=[*"qqqcc"]), "codes"),
    "xgboost_sparse": case(lambda: encoded(xgb(), scaler="passthrough", sparse_threshold=1), "mixed"),
    "xgboost_missing": case(lambda: xgb(missing=3.0)),
    "xgboost_poisson": case(lambda: xgb(objective="count:poisson"), target="positive"),
    "xgboost_logistic": case(lambda: xgb(objective="reg:logistic"), target="share"),
    "xgboost_quantile": case(lambda: xgb(objective="reg:quantileerror", quantile_alpha=0.8)),
    "xgboost_pruned": case(lambda: xgb(tree_method="exact", gamma=3.0)),
    "xgboost_forest": case(lambda: xgb("XGBRFRegressor")),
    "xgboost_dart": case(lambda: xgb(booster="dart", rate_drop=0.5, one_drop=1)),
    "xgboost_linear": case(lambda: xgb(booster="gblinear", max_depth=None), "unit", "pair"),
    "xgboost_two_outputs": case(xgb, target="pair"),
    "xgboost_vector_leaves": case(lambda: xgb(multi_strategy="multi_output_tree"), target="pair"),
    "xgboost_stopped_early": partial(stopped_early, xgb, verbose=False),
    "xgboost_classifier": case(lambda: xgb("XGBClassifier"), target="binary"),
    "xgboost_three": case(
        lambda: xgb("XGBClassifier", enable_categorical=True, max_cat_to_onehot=1), "categories", "three"
    ),
    "xgboost_booster": partial(xgboost_booster, "categories", "real"),
    "xgboost_booster_binary": partial(xgboost_booster, "array", "binary", objective="binary:logistic"),
    "xgboost_booster_three": partial(xgboost_booster, "frame", "three", objective="multi:softmax", num_class=3),
}

# Each model is fitted once and shared, so tests must not change it.
CASES = {
    name: cache(build) for name, build in (_LINEAR | _NETWORKS | _TREES | _PIPELINES | _LIGHTGBM | _XGBOOST).items()
}
