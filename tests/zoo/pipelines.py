"""Small fitted models with nonlinear steps, members, calibration or kernels. `CASES` is as in `tabular`."""

from functools import cache, partial

import numpy as np
import pytest
from sklearn import ensemble, preprocessing, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, DotProduct, Matern, WhiteKernel
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, PowerTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.zoo.tabular import boosting, case, encoded, forest, histogram, lgbm, mlp, scaled


def on(columns, step, model):
    return make_pipeline(make_column_transformer((step, columns), remainder="passthrough"), model)


def quantiles(output="uniform"):
    return preprocessing.QuantileTransformer(n_quantiles=30, output_distribution=output)


def bins(encode):
    return preprocessing.KBinsDiscretizer(4, encode=encode, strategy="uniform")


def softened(X):
    return 2 - np.sqrt(np.clip(X, 1, 4) + 1) / 3


def logistic():
    return scaled(LogisticRegression())


def trees():
    return forest(ensemble.RandomForestClassifier)


def regressors():
    return [("forest", forest()), ("network", scaled(mlp())), ("ridge", Ridge()), ("boosting", boosting())]


def classifiers():
    return [("forest", trees()), ("network", scaled(mlp(MLPClassifier, (4,), alpha=1))), ("logistic", logistic())]


def calibrated(model, method, folds):
    if method not in CalibratedClassifierCV._parameter_constraints["method"][0].options:
        pytest.skip("needs scikit-learn 1.8")
    return CalibratedClassifierCV(model, method=method, cv=2, ensemble=folds)


def process(kernel, **options):
    return scaled(GaussianProcessRegressor(kernel, alpha=1e-2, optimizer=None, **options))


def catboost(kind="CatBoostRegressor", **options):
    defaults = {"iterations": 4, "depth": 3, "learning_rate": 0.5, "thread_count": 1, "one_hot_max_size": 8}
    build = getattr(pytest.importorskip("catboost"), kind)
    return build(verbose=False, allow_writing_files=False, **defaults | options)


def target(model, **options):
    return case(lambda: TransformedTargetRegressor(model(), **options), target="positive")


_STEPS = {
    "log_forest": case(lambda: on(["price"], FunctionTransformer(np.log), scaled(forest()))),
    "log1p_mlp": case(lambda: on(["price", "age"], FunctionTransformer(np.log1p), scaled(mlp()))),
    "sqrt_linear": case(lambda: on(["age"], FunctionTransformer(np.sqrt), Ridge())),
    "traced_boosting": case(lambda: make_pipeline(FunctionTransformer(softened), boosting()), "array"),
    "traced_linear": case(lambda: on(["age", "size"], FunctionTransformer(softened), Ridge())),
    "sine_linear": case(lambda: on(["size"], FunctionTransformer(np.sin), Ridge())),
    "square_forest": case(lambda: on(["size"], FunctionTransformer(np.square), forest())),
    "pca_tanh_linear": case(lambda: make_pipeline(StandardScaler(), PCA(2), FunctionTransformer(np.tanh), Ridge())),
    "yeo_johnson_mlp": case(lambda: make_pipeline(PowerTransformer(), mlp())),
    "yeo_johnson_histogram": case(lambda: make_pipeline(PowerTransformer(), histogram())),
    "box_cox_linear": case(lambda: on(["price"], PowerTransformer("box-cox"), Ridge())),
    "quantile_mlp": case(lambda: make_pipeline(quantiles(), mlp())),
    "quantile_normal_linear": case(lambda: make_pipeline(quantiles("normal"), Ridge())),
    "quantile_normal_forest": case(lambda: make_pipeline(quantiles("normal"), forest())),
    "bins_linear": case(lambda: make_pipeline(bins("onehot"), Ridge())),
    "bins_mlp": case(lambda: on(["price"], bins("ordinal"), scaled(mlp()))),
    "bins_forest": case(lambda: make_pipeline(bins("onehot-dense"), forest())),
    "binarizer_logistic": case(lambda: on(["size"], preprocessing.Binarizer(), logistic()), target="words"),
    "splines_linear": case(lambda: make_pipeline(preprocessing.SplineTransformer(), Ridge(0.01))),
    "straight_splines_mlp": case(lambda: make_pipeline(preprocessing.SplineTransformer(3, 1), mlp())),
    "clipped_mlp": case(lambda: make_pipeline(preprocessing.MinMaxScaler(clip=True), mlp())),
    "quadratic": case(lambda: make_pipeline(PolynomialFeatures(), Ridge())),
    "cubic_logistic": case(lambda: scaled(make_pipeline(PolynomialFeatures(3), LogisticRegression())), target="words"),
    "interactions": case(lambda: encoded(make_pipeline(PolynomialFeatures(interaction_only=True), Ridge())), "mixed"),
    "target_log1p": target(forest, func=np.log1p, inverse_func=np.expm1),
    "target_sqrt": target(lambda: scaled(mlp()), func=np.sqrt, inverse_func=np.square),
    "target_power": target(boosting, transformer=PowerTransformer()),
    "target_box_cox": target(Ridge, transformer=PowerTransformer("box-cox")),
    "target_quantile": target(lambda: scaled(mlp()), transformer=quantiles()),
    "target_quantile_normal": target(forest, transformer=quantiles("normal")),
}

_ENSEMBLES = {
    "voting": case(lambda: ensemble.VotingRegressor(regressors(), weights=[1, 2, 3, 4])),
    "voting_encoded": case(
        lambda: ensemble.VotingRegressor([("a", encoded(forest())), ("b", "drop"), ("c", encoded(Ridge()))]), "mixed"
    ),
    "voting_soft": case(lambda: ensemble.VotingClassifier(classifiers(), voting="soft"), target="words"),
    "voting_soft_three": case(lambda: ensemble.VotingClassifier(classifiers(), voting="soft"), target="three"),
    "voting_hard": case(lambda: ensemble.VotingClassifier(classifiers()), target="words"),
    "voting_hard_three": case(lambda: ensemble.VotingClassifier(classifiers(), weights=[2, 1, 1]), target="three"),
    "bagging": case(
        lambda: ensemble.BaggingRegressor(DecisionTreeRegressor(max_depth=3), 4, max_features=2, random_state=0)
    ),
    "bagging_mlp": case(lambda: ensemble.BaggingRegressor(mlp(layers=(4,)), 3, random_state=0), "unit"),
    "bagging_three": case(
        lambda: ensemble.BaggingClassifier(DecisionTreeClassifier(max_depth=3), 4, random_state=0), target="three"
    ),
    "bagging_votes": case(lambda: ensemble.BaggingClassifier(RidgeClassifier(), 3, random_state=0), "unit", "words"),
    "stacking": case(lambda: ensemble.StackingRegressor(regressors(), cv=2)),
    "stacking_passthrough": case(
        lambda: ensemble.StackingRegressor(regressors()[:2], boosting(), cv=2, passthrough=True)
    ),
    "stacking_classifier": case(
        lambda: ensemble.StackingClassifier([*classifiers(), ("svm", scaled(svm.LinearSVC()))], cv=2), target="words"
    ),
    "ada_boost": case(lambda: ensemble.AdaBoostClassifier(n_estimators=8, random_state=0), target="words"),
    "ada_boost_three": case(lambda: ensemble.AdaBoostClassifier(n_estimators=8, random_state=0), target="three words"),
    "ada_boost_logistic": case(
        lambda: ensemble.AdaBoostClassifier(LogisticRegression(), n_estimators=3), "unit", "binary"
    ),
}

_CALIBRATED = {
    **{
        f"{method}_{name}{'_folds' * folds}": case(
            partial(lambda *a: calibrated(a[0](), *a[1:]), model, method, folds), target="words"
        )
        for method in ("sigmoid", "isotonic", "temperature")
        for name, model, folds in (("forest", trees, True), ("logistic", logistic, False))
    },
    "sigmoid_three": case(lambda: calibrated(logistic(), "sigmoid", False), target="three"),
    "isotonic_three": case(lambda: calibrated(trees(), "isotonic", False), target="three"),
    "temperature_three": case(lambda: calibrated(trees(), "temperature", False), target="three"),
    "threshold_forest": case(lambda: FixedThresholdClassifier(trees(), threshold=0.8), target="words"),
    "threshold_first": case(
        lambda: FixedThresholdClassifier(logistic(), threshold=0.1, pos_label="no"), target="words"
    ),
    "threshold_decision": case(
        lambda: FixedThresholdClassifier(scaled(svm.LinearSVC()), threshold=0.7), target="words"
    ),
    "threshold_tuned": case(lambda: TunedThresholdClassifierCV(logistic(), scoring="precision", cv=2), target="binary"),
}

_KERNELS = {
    "process": case(lambda: process(2 * RBF([2, 1, 1]) + WhiteKernel(0.01), normalize_y=True)),
    "process_two_outputs": case(lambda: process(RBF(1.5) + ConstantKernel(), normalize_y=True), target="pair"),
    "process_sum": case(lambda: process(RBF(1) + 0.5 * Matern(3, nu=2.5) + DotProduct())),
    **{f"matern_{nu}": case(partial(process, Matern(2, nu=nu))) for nu in (0.5, 1.5, 2.5)},
    "kernel_ridge": case(lambda: scaled(KernelRidge(0.1, kernel="rbf"))),
    "kernel_ridge_cubic": case(lambda: scaled(KernelRidge(kernel="poly"))),
    "svr_rbf": case(lambda: scaled(svm.SVR())),
    "svr_sigmoid": case(lambda: scaled(svm.SVR(kernel="sigmoid", gamma=0.05))),
    "svc_rbf": case(lambda: scaled(svm.SVC()), target="words"),
    "svc_quadratic": case(lambda: scaled(svm.NuSVC(kernel="poly", degree=2, coef0=1)), target="words"),
    "svc_three": case(lambda: scaled(svm.SVC()), target="three words"),
    "svc_linear_three": case(lambda: scaled(svm.SVC(kernel="linear", decision_function_shape="ovo")), target="three"),
}

_BOOSTERS = {
    "lightgbm_linear": case(lambda: lgbm(linear_tree=True)),
    "lightgbm_linear_categories": case(lambda: lgbm(linear_tree=True), "categories"),
    "lightgbm_linear_three": case(
        lambda: scaled(lgbm("LGBMClassifier", linear_tree=True, linear_lambda=1)), target="three"
    ),
    "catboost": case(catboost),
    "catboost_labels": case(lambda: catboost(cat_features=["shop", "grade"]), "mixed"),
    "catboost_encoded": case(lambda: encoded(catboost(grow_policy="Depthwise")), "mixed"),
    "catboost_poisson": case(lambda: catboost(loss_function="Poisson"), "array", "positive"),
    "catboost_classifier": case(lambda: catboost("CatBoostClassifier"), target="words"),
    "catboost_three": case(lambda: catboost("CatBoostClassifier", grow_policy="Lossguide"), target="three"),
}

CASES = {name: cache(build) for name, build in (_STEPS | _ENSEMBLES | _CALIBRATED | _KERNELS | _BOOSTERS).items()}
