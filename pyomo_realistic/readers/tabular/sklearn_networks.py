"""scikit-learn's linear models and multilayer perceptrons."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ...predictors.network import Layer, Network
from .columns import Table
from .kinds import kind_of, several_labels
from .original import call
from .reading import Reading, classes_of

_PLAIN = [
    *("ARDRegression", "BayesianRidge", "ElasticNet", "ElasticNetCV", "HuberRegressor", "Lars", "LarsCV"),
    *("Lasso", "LassoCV", "LassoLars", "LassoLarsCV", "LassoLarsIC", "LinearRegression", "LinearSVR"),
    *("MultiTaskElasticNet", "MultiTaskElasticNetCV", "MultiTaskLasso", "MultiTaskLassoCV"),
    *("OrthogonalMatchingPursuit", "OrthogonalMatchingPursuitCV", "PassiveAggressiveRegressor"),
    *("QuantileRegressor", "Ridge", "RidgeCV", "SGDRegressor", "TheilSenRegressor"),
    *("LinearSVC", "PassiveAggressiveClassifier", "Perceptron", "RidgeClassifier", "RidgeClassifierCV"),
]


def _linear(model: Any, table: Table) -> Reading:
    coefficients = model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_
    weights = np.array(np.atleast_2d(coefficients).T, dtype=float)
    bias = np.zeros(weights.shape[1]) + model.intercept_
    return Reading(table, Network([], weights, bias), classes=classes_of(model))


def _glm(model: Any, table: Table) -> Reading:
    identity = kind_of(model) == "TweedieRegressor" and (
        model.link == "identity" or (model.link == "auto" and model.power <= 0)
    )
    return replace(_linear(model, table), link="identity" if identity else "exp")


def _logistic(model: Any, table: Table) -> Reading:
    """One-against-the-rest probabilities are normalised sigmoids, which no softmax equals."""
    against_rest = kind_of(model) == "SGDClassifier" or model.solver == "liblinear"
    against_rest |= getattr(model, "multi_class", None) == "ovr"
    logits = getattr(model, "loss", "log_loss") == "log_loss" and (len(model.classes_) == 2 or not against_rest)
    return replace(_linear(model, table), probability="logits" if logits else None)


def _partial_least_squares(model: Any, table: Table) -> Reading:
    # The model centres its inputs by a mean that it does not publish.
    bias = np.ravel(call(model.predict, np.zeros((1, model.n_features_in_))))
    return Reading(table, Network([], np.array(model.coef_.T, dtype=float), bias))


def _perceptron(model: Any, table: Table) -> Reading:
    classes = classes_of(model)
    if model.out_activation_ == "logistic" and model.n_outputs_ > 1:
        raise several_labels(model)
    layers = [(w.astype(float), b.astype(float)) for w, b in zip(model.coefs_, model.intercepts_, strict=True)]
    weights, bias = layers.pop()
    while model.activation == "identity" and layers:
        inner_weights, inner_bias = layers.pop()
        weights, bias = inner_weights @ weights, inner_bias @ weights + bias
    activation = "sigmoid" if model.activation == "logistic" else model.activation
    network = Network([Layer(w, b, np.zeros_like(b), activation) for w, b in layers], weights, bias)
    if classes is not None:
        return Reading(table, network, classes=classes, probability="logits")
    return Reading(table, network, link="exp" if model.out_activation_ == "exp" else "identity")


RULES: dict[str, Callable[[Any, Table], Reading]] = {
    **dict.fromkeys(_PLAIN, _linear),
    **dict.fromkeys(["GammaRegressor", "PoissonRegressor", "TweedieRegressor"], _glm),
    **dict.fromkeys(["LogisticRegression", "LogisticRegressionCV", "SGDClassifier"], _logistic),
    **dict.fromkeys(["MLPClassifier", "MLPRegressor"], _perceptron),
    "LinearDiscriminantAnalysis": lambda model, table: replace(_linear(model, table), probability="logits"),
    "PLSRegression": _partial_least_squares,
}
