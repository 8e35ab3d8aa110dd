"""Each kind of tabular model, held to its own predictions."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

from pyomo_realistic.predictors.stages import Chain
from pyomo_realistic.readers import read_predictor
from tests.zoo.tabular import CASES


def own(model, method, rows):
    """The model's own answer, found without the readers."""
    if type(model).__module__ == "xgboost.core":
        matrix = pytest.importorskip("xgboost").DMatrix(rows, enable_categorical=True)
        return model.predict(matrix, output_margin=method != "predict")
    if type(model).__name__ == "Booster":
        return model.predict(rows, raw_score=method != "predict")
    return getattr(model, method)(rows)


def assert_agrees(predictor, model, rows):
    ours, tolerance = predictor.predict(rows), 1e-10 if predictor.precision < 1e-8 else 2e-5

    def assert_close(values, method):
        theirs = own(model, method, rows).reshape(values.shape)
        np.testing.assert_allclose(values, theirs, rtol=tolerance, atol=tolerance)

    if predictor.classes is None:
        assert_close(ours, "predict")
        return
    stretches_logit = getattr(model, "loss", None) == "exponential" or hasattr(model, "sigmoid")
    if hasattr(model, "decision_function") and not stretches_logit:
        assert_close(ours, "decision_function")
    if type(model).__name__ == "Booster":
        assert_close(ours, "decision_function")
        return
    if predictor.probability:
        assert_close(predictor.probabilities(ours), "predict_proba")
    votes = predictor.class_scores(ours)
    clear = np.diff(np.sort(votes)[:, -2:])[:, 0] > 1e-4
    assert (np.array(predictor.classes)[votes.argmax(axis=1)] == model.predict(rows))[clear].all()


def like(X, frame):
    """`frame` as the kind of table that `X` is."""
    return frame if isinstance(X, pd.DataFrame) else frame.to_numpy(dtype=X.dtype)


def beside(value):
    """The value, and its two neighbours in float64 and in float32."""
    single = np.float32(value)
    floats = [np.nextafter(single, np.float32(side)) for side in (-np.inf, np.inf)]
    return [value, np.nextafter(value, -np.inf), np.nextafter(value, np.inf), single, *floats]


def edges(predictor):
    """Each feature that the trees split as it is, with each of its thresholds."""
    (*before, trees), features = getattr(predictor.function, "parts", [predictor.function]), predictor.features
    matrix = before[0].matrix.toarray().T if before else np.eye(features.width)
    for column, threshold in set(zip(trees.column, trees.threshold, strict=True)):
        [sources] = matrix[:, column].nonzero()
        feature = features.owners[sources[0]]
        if column >= 0 and len(sources) == 1 and features[feature].categories is None:
            yield feature, threshold


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_the_model(name):
    model, X = CASES[name]()
    predictor, frame, rng = read_predictor(model), pd.DataFrame(X), np.random.default_rng(1)
    shuffled = pd.DataFrame({key: rng.permutation(frame[key]) for key in frame}).astype(frame.dtypes)
    shuffled.iloc[:, :2] += rng.normal(0, 0.3, (len(frame), 2))
    parts = [frame, shuffled]
    if predictor.function.stepwise:
        for feature, threshold in edges(predictor):
            part = frame.iloc[np.repeat(rng.integers(len(frame), size=40), 6)].copy()
            part.isetitem(feature, np.tile(np.array(beside(threshold), dtype=float), 40))
            parts.append(part)
    assert_agrees(predictor, model, like(X, pd.concat(parts, ignore_index=True)))


@pytest.mark.parametrize("name", CASES)
def test_survives_pickle_and_calls_the_model_quietly(name):
    model, X = CASES[name]()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", "(?s).*gblinear")  # XGBoost's own, when it is unpickled.
        predictor = pickle.loads(pickle.dumps(read_predictor(model)))
        point = predictor.features.encode(X[:1])
        assert predictor.agrees(point, predictor.scores(point)).all()
    assert predictor.features.named == isinstance(X, pd.DataFrame)
    assert predictor.features.names == list(pd.DataFrame(X).columns)
    assert all(type(label) in (int, str) for label in predictor.classes or ())


@pytest.mark.parametrize(
    ("name", "scores", "link", "probability"),
    [
        ("poisson", 1, "exp", None),
        ("target_log", 1, "exp", None),
        ("xgboost_logistic", 1, "sigmoid", None),
        ("logistic", 1, "identity", "logits"),
        ("mlp_classifier", 1, "identity", "logits"),
        ("lightgbm_three", 3, "identity", "logits"),
        ("linear_svc_three", 3, "identity", None),
        ("forest_classifier", 2, "identity", "shares"),
    ],
)
def test_scores_and_links(name, scores, link, probability):
    predictor = read_predictor(CASES[name]()[0])
    assert (predictor.function.n_outputs, predictor.link, predictor.probability) == (scores, link, probability)


@pytest.mark.parametrize(
    "name", ["one_hot_dropped_mlp", "histogram_categories", "lightgbm_categories", "xgboost_categories"]
)
def test_categories_keep_the_users_labels(name):
    features = read_predictor(CASES[name]()[0]).features
    shops = ("east", "north", "south", "web", "west")
    assert [feature.categories for feature in features] == [None, None, None, shops, (10, 20, 30)]


@pytest.mark.parametrize("name", ["scalers_forest", "one_hot_sparse_boosting", "selecting_mlp", "pca_mlp"])
def test_no_affine_stage_where_none_is_needed(name):
    assert not isinstance(read_predictor(CASES[name]()[0]).function, Chain)


@pytest.mark.parametrize("name", ["ordinal_forest", "lightgbm_three", "xgboost_three"])
def test_each_set_of_categories_has_one_column(name):
    matrix = read_predictor(CASES[name]()[0]).function.parts[0].matrix.toarray().T
    assert set(matrix.ravel()) == {0, 1}
    assert np.unique(matrix, axis=1).shape == matrix.shape


@pytest.mark.parametrize("name", ["lightgbm_stopped_early", "xgboost_stopped_early"])
def test_stops_at_the_best_iteration(name):
    assert len(read_predictor(CASES[name]()[0]).function.roots) < 10
