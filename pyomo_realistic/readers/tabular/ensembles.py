"""Estimators that are made of others: voting, bagging, stacking, AdaBoost and one model for each output."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...numerics import Array
from .columns import Table, joined
from .original import call
from .reading import Inner, Reading, classes_of
from .votes import vote


def weighted(tables: Sequence[Table], weights: Any = None) -> Table:
    """The weighted sum of tables of one width, or else their mean."""
    width = len(tables[0].columns)
    weights = np.full(len(tables), 1 / len(tables)) if weights is None else np.asarray(weights, dtype=float)
    return joined(tables).mixed(np.kron(weights[:, None], np.eye(width)), np.zeros(width))


def _voting(model: Any, table: Table, inner: Inner) -> Reading:
    members, classes = [inner(each, table) for each in model.estimators_], classes_of(model)
    given = [1.0] * len(model.estimators) if model.weights is None else model.weights
    weights = np.array([w for w, (_, each) in zip(given, model.estimators, strict=True) if each != "drop"], dtype=float)
    if classes is None:
        return Reading.of(weighted([each.response("predict") for each in members], weights / weights.sum()), members)
    if model.voting == "soft":
        shares = weighted([each.response("predict_proba") for each in members], weights / weights.sum())
        return Reading.of(shares, members, classes=classes, probability="shares")
    ask = partial(_counted_votes, weights, len(classes))
    return Reading.of(weighted(list(map(vote, members)), weights), members, classes=classes, ask=ask)


def _counted_votes(weights: Array, count: int, model: Any, table: Any) -> Array:
    return weights @ (call(model.transform, table)[:, :, None] == np.arange(count))


def _bagging(model: Any, table: Table, inner: Inner) -> Reading:
    pairs = zip(model.estimators_, model.estimators_features_, strict=True)
    members, classes = [inner(each, table.take(columns)) for each, columns in pairs], classes_of(model)
    if classes is None:
        return Reading.of(weighted([each.response("predict") for each in members]), members)
    shares = []
    for estimator, member in zip(model.estimators_, members, strict=True):
        own = member.response("predict_proba") if hasattr(estimator, "predict_proba") else vote(member)
        # A member's sample may have lacked a class.
        shares.append(own.mixed(np.eye(len(classes))[estimator.classes_], np.zeros(len(classes))))
    has_decisions = hasattr(model, "decision_function") and not any(each.ask for each in members)
    decisions = weighted([each.response("decision_function") for each in members]) if has_decisions else None
    return Reading.of(weighted(shares), members, classes=classes, probability="shares", decisions=decisions)


def _stacking(model: Any, table: Table, inner: Inner) -> Reading:
    members, classes, parts = [inner(each, table) for each in model.estimators_], classes_of(model), []
    for member, method in zip(members, model.stack_method_, strict=True):
        if classes is not None and method == "predict":
            parts.append(vote(member).mixed(np.arange(len(classes))[:, None], np.zeros(1)))
        else:
            own = member.response(method)
            parts.append(own.take([1]) if method == "predict_proba" and len(own.columns) == 2 else own)
    final = inner(model.final_estimator_, joined([*parts, *[table] * model.passthrough]))
    return replace(final, classes=classes, precision=max(each.precision for each in (final, *members)), spread=None)


def _ada_boost(model: Any, table: Table, inner: Inner) -> Reading:
    """Each member adds its weight to the class that it predicts, and takes as much from the others together."""
    members, count = [inner(each, table) for each in model.estimators_], model.n_classes_
    weights = model.estimator_weights_[: len(members)] / model.estimator_weights_.sum()
    gains = np.array([[-2.0], [2.0]]) if count == 2 else (count * np.eye(count) - 1) / (count - 1)
    decisions = weighted(list(map(vote, members)), weights).mixed(gains, np.zeros(gains.shape[1]))
    reading = Reading.of(decisions, members, classes=classes_of(model), probability="logits", decisions=decisions)
    return reading.scaled(1 / (count - 1))


def _multi_output(model: Any, table: Table, inner: Inner) -> Reading:
    members = [inner(each, table) for each in model.estimators_]
    if len({each.link for each in members}) > 1:
        return Reading.of(joined([each.response("predict") for each in members]), members)
    return Reading.of(joined([each.scores() for each in members]), members, link=members[0].link)


RULES: dict[str, Callable[[Any, Table, Inner], Reading]] = {
    **{
        family + task: rule
        for family, rule in {"Voting": _voting, "Bagging": _bagging, "Stacking": _stacking}.items()
        for task in ("Classifier", "Regressor")
    },
    "AdaBoostClassifier": _ada_boost,
    "MultiOutputRegressor": _multi_output,
}
