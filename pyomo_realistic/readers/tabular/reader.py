"""Estimators, pipelines and boosters as predictors."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ...features import Features, Verbatim
from ...numerics import Array
from ...predictors.caution import Caution
from ...predictors.predictor import Original, Predictor
from ..check import check, takes_blanks
from .columns import Computed, Schema, Table, joined
from .compiling import compiled, uses_of
from .estimators import BOOSTING, Unwrap, read_estimator
from .kinds import kind_of, library_of
from .original import Estimator, call, dense_floats
from .reading import Reading
from .schema_features import Ignored, features_of
from .transformers import pipeline_steps


def read_tabular(model: Any, name: str, unwrap: Unwrap, schema: Schema, rows: pd.DataFrame | None) -> Predictor:
    """The checked predictor. `schema` takes what is learned of the features, even if the reading then fails."""
    reading = read_estimator(model, Table(schema, ()), unwrap)
    predictor = _predictor(model, reading, unwrap, native=True)
    typical = _typical(reading.stage, predictor.features, rows)
    if typical is not None and not takes_blanks(predictor, typical):
        predictor = _predictor(model, reading, unwrap, native=False)
    check(predictor, name, typical)
    return predictor


def _predictor(model: Any, reading: Reading, unwrap: Unwrap, *, native: bool) -> Predictor:
    schema, stage = reading.table.schema, reading.stage
    features, domain = features_of(schema, stage, native=native)
    if kind_of(model) == "Booster":
        model = BOOSTING[library_of(model)].as_estimator(model, reading)
    method = "predict_proba" if reading.probability else "decision_function" if reading.classes else "predict"
    original = original_of(model, reading.ask or method, schema, features)
    predictor = Predictor(
        features,
        compiled(stage, features),
        original,
        link=reading.link,
        classes=reading.classes,
        probability=reading.probability,
        shows_probabilities=reading.probability is not None,
        precision=reading.precision,
        second_wins_ties=reading.second_wins_ties,
        threshold=reading.threshold,
        domain=domain,
    )
    if reading.spread is not None:
        both = compiled(Reading.of(joined([reading.scores(), reading.spread])).stage, features)
        with_spread = replace(predictor, function=both, original=replace(original, method=_with_deviation))
        return replace(predictor, caution=Caution(normal=True), with_spread=with_spread)
    # A network has none of an estimator's methods, so it is asked by itself.
    last = unwrap(model.steps[-1][1]) if kind_of(model) == "Pipeline" else None
    if isinstance(last, Predictor) and (last.shape is not None or not hasattr(model.steps[-1][1], "fit")):
        piped = _Piped(original, pipeline_steps(model, slice(-1)), last.original, last.features.names)
        return replace(predictor, original=piped, shows_probabilities=last.shows_probabilities)
    return predictor


def original_of(model: Any, method: Any, schema: Schema, features: Features) -> Estimator:
    ignored = tuple(j for j, feature in enumerate(features) if isinstance(feature, Ignored))
    none_for_nan = tuple(j for j, blank in schema.blanks.items() if blank is None)
    return Estimator(model, method, features.named, schema.dtypes, ignored, none_for_nan)


def _with_deviation(model: Any, table: Any) -> Array:
    return np.column_stack(model.predict(table, return_std=True))


@dataclass(frozen=True, eq=False)
class _Piped:
    """A pipeline's steps, and then the original of its last."""

    whole: Estimator
    steps: list[Any]
    last: Original
    names: list[Any]

    def values(self, rows: pd.DataFrame) -> Array:
        return self.last.values(self._transformed(rows))

    def labels(self, rows: pd.DataFrame) -> Array:
        return self.last.labels(self._transformed(rows))

    def _transformed(self, rows: pd.DataFrame) -> pd.DataFrame:
        table = self.whole.table(rows)
        for step in self.steps:
            table = call(step.transform, table)
        return pd.DataFrame(dense_floats(table), columns=self.names)


def _typical(last: Computed, features: Features, rows: pd.DataFrame | None) -> tuple[Array, Array] | None:
    """Where the steps put zero, and what they make one unit. A feature of any type stays at an example."""
    centre, spread = np.zeros(features.width), np.ones(features.width)
    for column in dict.fromkeys(column for column, _, _ in uses_of(last)):
        if features[column.feature].categories is not None or not column.steps or column.indicator:
            continue
        if column.is_curved:
            middle, beyond = column.sources_of(np.array([0.5, 0.9]))[0]
        else:
            slope, intercept = column.line()
            middle, beyond = (np.array([0, 1]) - intercept) / slope if slope else (0, 0)
        if np.isfinite([middle, beyond]).all() and beyond != middle:
            first = features.starts[column.feature]
            centre[first], spread[first] = middle, abs(beyond - middle)
    for j, feature in enumerate(features):
        if isinstance(feature, Verbatim):
            if (example := aligned(rows, features)) is None:
                return None
            centre[features.columns(j)], spread[features.columns(j)] = feature.encode(example.iloc[:1, j])[0], 0
    return centre, spread


def aligned(rows: pd.DataFrame | None, features: Features) -> pd.DataFrame | None:
    """The rows as these features, or None if they do not match. Whoever matches the inputs then says why."""
    try:
        return None if rows is None else features.frame(rows).infer_objects()
    except InputError:
        return None
