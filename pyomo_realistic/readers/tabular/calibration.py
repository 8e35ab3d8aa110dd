"""Classifiers that change another's probabilities or its threshold."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import sklearn
from scipy.special import logit

from ...numerics import FLOAT64_STEP, TINY, Array
from ...predictors import curves
from ...predictors.softmax import Softmax
from ..trees.thresholds import Scaler
from .columns import Table, joined
from .ensembles import weighted
from .kinds import obstacle_in
from .reading import Inner, Reading, both_classes, classes_of

#: From 1.10 on, scikit-learn calibrates probabilities where there are any, and clips them before it takes their logits.
_PREFERS_PROBABILITIES = tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 10)
#: scikit-learn adds this to a probability before it takes the logarithm.
_LOG_FLOOR = 1e-12
#: Added to each isotonic share, so that shares which are all zero come out equal, as scikit-learn has it.
_SHARE_FLOOR = 1e-30


def _calibrated(model: Any, table: Table, inner: Inner) -> Reading:
    classes, readings = classes_of(model), []
    for fold in model.calibrated_classifiers_:
        if len(fold.estimator.classes_) != len(model.classes_):
            raise obstacle_in(model, "a fold that lacks a class")
        readings.append(replace(_fold(fold, inner(fold.estimator, table), model), classes=classes))
    if len(readings) == 1:
        return readings[0]
    shares = weighted([each.response("predict_proba") for each in readings])
    return Reading.of(shares, readings, classes=classes, probability="shares")


def _fold(fold: Any, member: Reading, model: Any) -> Reading:
    responses, binary = _responses(fold, member), len(fold.classes) == 2
    if fold.method == "temperature":
        return Reading.of(responses, [member], probability="logits").scaled(float(fold.calibrators[0].beta_))
    if fold.method == "sigmoid":
        slopes, intercepts = -np.array([(each.a_, each.b_) for each in fold.calibrators], dtype=float).T
        logits = responses.scaled(Scaler(multiply=slopes, add=intercepts))
        if binary:
            return Reading.of(logits, [member], probability="logits")
        return _normalised(logits.bent(curves.SIGMOID).bent(curves.LOG), member)
    if fold.method != "isotonic":
        raise obstacle_in(model, f"method={fold.method!r}")
    lines = [curves.interpolation(each.X_thresholds_, each.y_thresholds_) for each in fold.calibrators]
    shares = joined([responses.take([k]).bent(line) for k, line in enumerate(lines)])
    if binary:
        return Reading.of(both_classes(shares), [member], probability="shares")
    return _normalised(_logarithms(shares, _SHARE_FLOOR), member)


def _responses(fold: Any, member: Reading) -> Table:
    """What the calibrators take: one column for two classes, and else one for each."""
    binary, estimator, heats = len(fold.classes) == 2, fold.estimator, fold.method == "temperature"
    if hasattr(estimator, "decision_function") and not (_PREFERS_PROBABILITIES and hasattr(estimator, "predict_proba")):
        decisions = member.response("decision_function")
        return decisions.mixed(np.array([[2]]), np.zeros(1)) if binary and heats else decisions
    shares = member.response("predict_proba")
    if _PREFERS_PROBABILITIES and fold.method != "isotonic":
        least = member.precision
        if binary and member.probability == "logits" and member.n_outputs == 1:
            return member.scores().bent(curves.clip(logit(least), -logit(least)))
        clipped = (shares.take([-1]) if binary else shares).bent(curves.clip(least, 1 - least))
        return _logarithms(clipped, 0.0) if heats and not binary else clipped.bent(curves.NAMED["logit"])
    if heats:
        logs = _logarithms(shares, _LOG_FLOOR)
        return logs.mixed(np.array([[-1], [1]]), np.zeros(1)) if binary else logs
    return shares.take([-1]) if binary else shares


def _normalised(logs: Table, member: Reading) -> Reading:
    """Shares that are divided by their sum are the softmax of their logarithms."""
    return Reading.of(logs.through(Softmax(len(logs.columns))), [member], probability="shares")


def _floored_log(floor: float, shares: Array) -> Array:
    return np.log(np.maximum(shares, 0) + floor)


def _logarithms(shares: Table, floor: float) -> Table:
    """Solvers keep away from the logarithm of zero, so this has no formula."""
    return shares.bent(
        curves.rising("A calibration of shares that may be zero", partial(_floored_log, floor), None, turns=[0])
    )


def _thresholded(model: Any, table: Table, inner: Inner) -> Reading:
    """The model predicts its positive class where that class's response is at least its threshold."""
    estimator = getattr(model, "estimator_", model.estimator)
    reading = inner(estimator, table)
    by_probability = model.response_method != "decision_function" and hasattr(estimator, "predict_proba")
    if hasattr(model, "best_threshold_"):
        level, positive = model.best_threshold_, model._curve_scorer._get_pos_label()  # It has no public name.
    else:
        level = 0.5 * by_probability if model.threshold == "auto" else model.threshold
        positive = model.pos_label
    if not by_probability:
        if reading.decisions is not None:
            reading = Reading.of(reading.decisions, [reading], classes=reading.classes)
    elif reading.probability == "logits":
        level = logit(np.clip(level, TINY, 1 - FLOAT64_STEP / 2))
    elif reading.probability == "shares":
        level = 2 * level - 1
    else:
        raise obstacle_in(model, f"a threshold on the probabilities of {type(estimator).__name__}")
    second = positive is None or bool(positive == model.classes_[1])
    return replace(reading, threshold=float(level if second else -level), second_wins_ties=second)


RULES: dict[str, Callable[[Any, Table, Inner], Reading]] = {
    "CalibratedClassifierCV": _calibrated,
    **dict.fromkeys(["FixedThresholdClassifier", "TunedThresholdClassifierCV"], _thresholded),
}
