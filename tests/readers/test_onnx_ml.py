"""The ai.onnx.ml operators, and files from the converters."""

import numpy as np
import pandas as pd
import pytest
from onnx import TensorProto, numpy_helper
from sklearn import ensemble, linear_model, neural_network, preprocessing, svm, tree
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

from pyomo_realistic.errors import UnsupportedError
from pyomo_realistic.readers import read_predictor
from tests.zoo.graphs import Graph, converted, samples

X = samples(3, rows=200).astype(np.float32).astype(float)
Y = 5 + X[:, 0] * X[:, 1] + X[:, 2]
LABELS = {"two": np.where(Y > 5, 7, 3), "three": np.array(["c", "a", "b"])[X.argmax(axis=1)]}

REGRESSORS = {
    "linear": lambda: make_pipeline(preprocessing.StandardScaler(), PCA(2), linear_model.Ridge()),
    "mlp": lambda: make_pipeline(
        preprocessing.MinMaxScaler(), neural_network.MLPRegressor(hidden_layer_sizes=(3, 2), max_iter=5)
    ),
    "forest": lambda: make_pipeline(preprocessing.StandardScaler(), ensemble.RandomForestRegressor(3)),
    "tree": lambda: tree.DecisionTreeRegressor(max_depth=4),
}

CLASSIFIERS = {
    "logistic": lambda: linear_model.LogisticRegression(),
    "mlp": lambda: neural_network.MLPClassifier((4,), max_iter=5, random_state=0),
    "forest": lambda: ensemble.RandomForestClassifier(3, max_depth=3, random_state=0),
    "boosting": lambda: ensemble.GradientBoostingClassifier(n_estimators=3, random_state=0),
}


def beside_thresholds(predictor, point):
    """Copies of `point` on each threshold, and on the next float64."""
    trees = predictor.function
    inner = np.flatnonzero(trees.column >= 0)
    points = np.tile(point, (2, len(inner), 1))
    edges = trees.threshold[inner]
    points[:, np.arange(len(inner)), trees.column[inner]] = edges, np.nextafter(edges, np.inf)
    return points.reshape(-1, len(point))


def assert_exact_trees(model):
    predictor = read_predictor(model)
    points = beside_thresholds(predictor, np.zeros(predictor.features.width))
    assert predictor.agrees(points, predictor.scores(points)).all()
    return predictor


def assert_same_classifier(predictor, estimator):
    assert predictor.classes == tuple(estimator.classes_)
    assert (predictor.link, predictor.shows_probabilities) == ("identity", True)
    np.testing.assert_allclose(predictor.shown(predictor.scores(X)), estimator.predict_proba(X), atol=1e-5)
    np.testing.assert_array_equal(predictor.original.labels(pd.DataFrame(X)), estimator.predict(X))


@pytest.mark.parametrize("targets", [Y, np.column_stack([Y, X[:, 0]])], ids=["one", "two"])
@pytest.mark.parametrize("name", REGRESSORS)
def test_regressor(name, targets):
    estimator = REGRESSORS[name]()
    predictor = read_predictor(converted(estimator, X, targets))
    assert predictor.classes is None
    np.testing.assert_allclose(predictor.predict(X), estimator.predict(X).reshape(len(X), -1), atol=1e-5)


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifier(name, labels, zipmap):
    estimator = CLASSIFIERS[name]()
    predictor = read_predictor(converted(estimator, X, LABELS[labels], options={"zipmap": zipmap}))
    assert_same_classifier(predictor, estimator)
    assert predictor.probability == ("shares" if name == "forest" else "logits")
    assert predictor.single_score == (labels == "two" and name != "forest")


@pytest.mark.parametrize("labels", LABELS)
def test_classifier_without_probabilities(labels):
    estimator = svm.LinearSVC()
    predictor = read_predictor(converted(estimator, X, LABELS[labels]))
    assert predictor.probability is None
    winners = predictor.class_scores(predictor.scores(X)).argmax(axis=1)
    np.testing.assert_array_equal(np.array(predictor.classes)[winners], estimator.predict(X))


def test_label_as_the_only_output():
    g = Graph("batch", 3)
    predictor = read_predictor(g.model(g.Gather([10, 20, 30], g.ArgMax(g.Softmax(g.x), axis=1))))
    assert predictor.classes == (10, 20, 30)
    np.testing.assert_allclose(predictor.predict(X), X)


def test_one_named_input_for_each_column():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    steps = ColumnTransformer([("scaled", preprocessing.StandardScaler(), ["c", "a"])], remainder="passthrough")
    estimator = make_pipeline(steps, tree.DecisionTreeRegressor(max_depth=4))
    predictor = assert_exact_trees(converted(estimator, frame, Y))
    assert predictor.features.named
    np.testing.assert_allclose(predictor.predict(frame[["c", "b", "a"]])[:, 0], estimator.predict(frame), atol=1e-5)


@pytest.mark.parametrize("test", ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "before",
    [
        lambda g: g.x,
        lambda g: g.Scaler(g.x, offset=[0.3], scale=[-0.7]),
        lambda g: g.Div(g.Sub(1e3, g.Mul(g.x, 1.1)), 3.0),
        lambda g: g.Cast(g.Cast(g.x, to=TensorProto.FLOAT), to=TensorProto.DOUBLE),
    ],
    ids=["plain", "scaler", "arithmetic", "casts"],
)
def test_branches_are_exact(before, dtype, test):
    g = Graph("batch", 1, dtype=dtype)
    assert_exact_trees(g.model(g.stump(before(g), f"BRANCH_{test}", 0.1)))


def test_steps_after_trees():
    g = Graph("batch", 1)
    total = g.stump(g.x, "BRANCH_LEQ", 0.5, base_values=[2.0], aggregate_function="AVERAGE")
    predictor = read_predictor(g.model(g.Exp(g.Div(total, 4.0))))
    assert predictor.link == "exp"
    np.testing.assert_allclose(predictor.scores(np.array([[0.0], [1.0]])), [[0.5], [3.0]])


def test_tree_ensemble_of_opset_5():
    def floats(*values):
        return numpy_helper.from_array(np.array(values, dtype=np.float32))

    g = Graph("batch", 2)
    trees = g.TreeEnsemble(
        g.x,
        n_targets=2,
        aggregate_function=0,
        tree_roots=[0, 2],
        nodes_modes=numpy_helper.from_array(np.array([0, 6, 3], dtype=np.uint8)),
        nodes_featureids=[0, 1, 1],
        nodes_splits=floats(0.1, 0, -0.3),
        membership_values=floats(3, 1, np.nan),
        nodes_truenodeids=[1, 0, 3],
        nodes_trueleafs=[0, 1, 1],
        nodes_falsenodeids=[2, 1, 4],
        nodes_falseleafs=[1, 1, 1],
        leaf_targetids=[0, 0, 1, 1, 0],
        leaf_weights=floats(2, 4, 8, 16, 32),
    )
    predictor = assert_exact_trees(g.model(trees))
    np.testing.assert_array_equal(predictor.predict([[0, 1], [0, 2], [1, -1]]), [[1, 8], [2, 8], [16, 4]])


@pytest.mark.parametrize(
    ("message", "build"),
    [
        ("mixture", lambda g: g.stump(g.dense(g.x, 2, 2), "BRANCH_LEQ", 0.0)),
        ("nonlinear", lambda g: g.stump(g.Relu(g.x), "BRANCH_LEQ", 0.0)),
        ("MAX", lambda g: g.stump(g.x, "BRANCH_LEQ", 0.0, aggregate_function="MAX")),
        ("PROBIT", lambda g: g.stump(g.x, "BRANCH_LEQ", 0.0, post_transform="PROBIT")),
        ("TreeEnsemble", lambda g: g.Add(g.x, g.stump(g.x, "BRANCH_LEQ", 0.0))),
        ("Normalizer", lambda g: g.Normalizer(g.x, norm="L2")),
    ],
)
def test_refusals(message, build):
    g = Graph("batch", 2)
    with pytest.raises(UnsupportedError, match=message):
        read_predictor(g.model(build(g)))


@pytest.mark.parametrize("labels", [None, *LABELS])
@pytest.mark.parametrize(("library", "prefix"), [("lightgbm", "LGBM"), ("xgboost", "XGB")])
def test_onnxmltools(library, prefix, labels):
    tools, module = pytest.importorskip("onnxmltools", exc_type=ImportError), pytest.importorskip(library)
    estimator = getattr(module, prefix + ("Classifier" if labels else "Regressor"))
    estimator = estimator(n_estimators=3, max_depth=3, n_jobs=1, verbosity=-(library == "lightgbm"))
    estimator.fit(X, np.unique(LABELS[labels], return_inverse=True)[1] if labels else Y)
    inputs = [("x", tools.convert.common.data_types.FloatTensorType([None, 3]))]
    predictor = assert_exact_trees(getattr(tools, f"convert_{library}")(estimator, initial_types=inputs))
    assert (predictor.classes is None) == (labels is None)
    assert predictor.single_score == (labels == "two")
