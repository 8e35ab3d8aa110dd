"""From a row and a target to its explanation."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..components.solver import termination_condition
from ..errors import InputError, UnsupportedError
from ..numerics import Array
from ..problem.requirements import InRange, IsClass, Requirement
from ..solvers import Result, Status
from .explanation import Explanation, no_ranges
from .query import Query
from .ranges import ranges_of
from .rows import QueryRow

_DISAGREEMENT = (
    "At the answer, the model does not predict what was read from it. If it was trained again, make the explainer "
    "again. Otherwise it has a step that its reader does not see; `register_reader` adds a reader."
)


def requirements_of(row: QueryRow, target: Any, probability: float | None) -> list[Requirement]:
    """What the model may say at an answer: any one of these."""
    predictor = row.population.predictor
    if isinstance(target, tuple | list) and len(target) == 2:
        low, high = (side * math.inf if end is None else end for end, side in zip(target, (-1, 1), strict=True))
        if predictor.shows_probabilities or predictor.function.n_outputs != 1 or probability is not None:
            raise InputError("A range as target needs a regressor with one output, and takes no probability.")
        if not (isinstance(low, Real) and isinstance(high, Real) and float(low) < float(high)):
            raise InputError(f"The target must be (low, high) with low below high, not {target!r}.")
        return [InRange(predictor, float(low), float(high))]
    if predictor.classes is None:
        raise InputError(f"The model is a regressor, so the target must be (low, high), not {target!r}.")
    labels = [target]
    if isinstance(target, str) and target == "opposite" and target not in predictor.classes:
        present = predictor.original.labels(predictor.features.decode(row.view(row.point[None])))[0]
        labels = [label for label in predictor.classes if label != present]
    return [IsClass(predictor, label, probability) for label in labels]


def explanation_of(queries: list[Query], targets: list[Requirement], results: list[Result], name: Any) -> Explanation:
    """`targets` are the queries' requirements on the plain predictor."""
    row = queries[0].row
    found = sorted((each for each in results if each.point is not None), key=lambda r: -r.value)
    told = results[-1] if results[-1].status is Status.OUT_OF_TIME else results[0]
    if told.status is Status.OPTIMAL and any(each.status is Status.STOPPED for each in results):
        told = replace(told, message=f"{told.message} A later answer is not proved nearest.")
    points = np.array([row.point, *(each.point for each in found)])
    leads = (
        [query.requirement.lead(query.scores(points)) for query in queries] if len(queries) > 1 else [0 * points[:, 0]]
    )
    which = np.argmax(leads, axis=0)
    which[0] = which[min(1, len(found))]
    for k in np.unique(which[1:]) if not queries[0].model.obstacles else ():
        if not queries[k].confirms(points[1:][which[1:] == k]):
            raise UnsupportedError(_DISAGREEMENT)
    ranges = {
        (k, feature): ends
        for k, point in enumerate(points[1:])
        for feature, ends in ranges_of(queries[which[k + 1]], point).items()
    }
    frame = row.frame(points)
    return Explanation(
        frame.iloc[:1],
        frame.iloc[1:].reset_index(drop=True),
        tuple(0.0 - each.value for each in found),
        pd.DataFrame(np.abs(queries[0].distance.steps(points)[1:]), columns=frame.columns),
        max(0.0, -results[0].bound),
        termination_condition(told),
        told.message,
        name,
        _predictions(row, points, [targets[k] for k in which]),
        _table_of(ranges),
    )


def _predictions(row: QueryRow, points: Array, targets: list[Requirement]) -> pd.Series:
    predictor, columns = targets[0].predictor, row.view(points)
    labels = ["original", *(f"counterfactual {k}" for k in range(len(points) - 1))]
    if not isinstance(targets[0], IsClass):
        return pd.Series(predictor.outputs(predictor.scores(columns))[:, 0], labels, name="prediction")
    if predictor.probability is None:
        return pd.Series(predictor.original.labels(predictor.features.decode(columns)), labels, name="class")
    classes = [getattr(target, "index", 0) for target in targets]
    chances = predictor.probabilities(predictor.scores(columns))[np.arange(len(points)), classes]
    return pd.Series(chances, labels, name="probability")


def _table_of(ranges: dict[Any, tuple[Any, Any]]) -> pd.DataFrame:
    if not ranges:
        return no_ranges()
    # `from_tuples` would take longer than the ranges do.
    levels = [list(dict.fromkeys(keys)) for keys in zip(*ranges, strict=True)]
    codes = [[level.index(key[k]) for key in ranges] for k, level in enumerate(levels)]
    indexes = [pd.Index(level, tupleize_cols=False) for level in levels]
    index = pd.MultiIndex(indexes, codes, names=["answer", "feature"], verify_integrity=False)
    return pd.DataFrame(list(ranges.values()), index, ["low", "high"])
