"""Whatever has `predict`, and any function, as a predictor that is known through its values alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError, RealisticError
from ...features import BLANK, Feature, Features, Hashed, Verbatim, listing, plain
from ...numerics import FLOAT32_PRECISION, Array
from ...predictors.opaque import Opaque
from ...predictors.predictor import Predictor
from .columns import Schema
from .estimators import BOOSTING
from .kinds import library_of, require_fitted
from .original import Estimator, call
from .reader import aligned, original_of
from .reading import classes_of
from .shortcut import Shortcut

#: Classes whose `predict` may differ from their largest probability.
_OWN_RULE = ("SVC", "Threshold", "RadiusNeighbors", "Dummy", "CatBoost")
#: Whole numbers are labels if at least `_MANY_ROWS` rows give no more than `_FEW_LABELS` of them.
_MANY_ROWS, _FEW_LABELS = 50, 10


@dataclass(frozen=True, eq=False)
class _WithPredict:
    predict: Any


@dataclass(frozen=True, eq=False)
class _Scores:
    """The original's values at encoded points. With `classes`, its votes for those follow."""

    original: Estimator
    features: Features
    classes: tuple[Any, ...] | None
    shortcut: Shortcut | None

    def __call__(self, points: Array) -> Array:
        if self.shortcut is not None and self.shortcut.takes(points):
            return self._at(self.shortcut.last, partial(self.shortcut.table, points))
        rows = self.features.decode(points)
        try:
            return self._at(self.original, partial(self.original.table, rows))
        except ValueError as error:
            if isinstance(error, RealisticError) or not (blank := rows.columns[rows.isna().any()]).size:
                raise
            raise _refused_blanks(blank, error) from error

    def _at(self, model: Estimator, table: Callable[[], Any]) -> Array:
        """Each call gets a table of its own, which it may change."""
        values = model.values_at(table())
        if self.classes is None:
            return values
        # The predicted class always has the most votes, and the probabilities show the way to the others.
        return np.hstack([values, _one_hot(model.labels_at(table()), self.classes) + values / 2])


def _refused_blanks(names: Any, error: Exception) -> InputError:
    return InputError(f"The input {listing(names)} is missing, and the model raised: {str(error).splitlines()[0]}")


def _one_hot(labels: Any, classes: tuple[Any, ...]) -> Array:
    positions = pd.Index(classes, dtype=object).get_indexer(np.ravel(labels).astype(object))
    return np.where(positions[:, None] < 0, np.nan, np.eye(len(classes))[positions])


def _predicted_class(classes: tuple[Any, ...], model: Any, table: Any) -> Array:
    return _one_hot(model.predict(table), classes)


def read_searched(model: Any, obstacle: str, schema: Schema, rows: pd.DataFrame | None) -> Predictor:
    """`schema` is what a reader had learned before it met the `obstacle`."""
    if library_of(model) in ("sklearn", "imblearn") and hasattr(model, "fit") and not hasattr(model, "steps"):
        require_fitted(model)
    features, knows_names = _features(model, schema, rows)
    if type(model).__name__ == "Booster" and library_of(model) in BOOSTING:
        model = BOOSTING[library_of(model)].as_estimator(model, None)
    original = original_of(model if hasattr(model, "predict") else _WithPredict(model), "predict", schema, features)
    meaning: dict[str, Any] = {"classes": classes_of(model) if len(getattr(model, "classes_", ())) else None}
    if meaning["classes"] is None:
        original, predictions = _probed(original, features, rows, obstacle, may_rename=not knows_names)
        meaning, count = _meaning(predictions, model), predictions.size // len(predictions)
        labelled = meaning.pop("labelled", False)
    else:
        labelled = True
    classes, voted = meaning.get("classes"), None
    if labelled and classes is not None:
        count = len(classes)
        if hasattr(model, "predict_proba"):
            original = replace(original, method="predict_proba")
            voted = None if _takes_the_largest(model) else classes
            meaning |= {"probability": "shares", "shows_probabilities": True, "votes": voted is not None}
        else:
            original = replace(original, method=partial(_predicted_class, classes))
    elif classes is not None:
        original = _ByLargest(**vars(original), classes=classes)
    scores = _Scores(original, features, voted, _checked(Shortcut.of(original, features), original, rows))
    function = Opaque(scores, features.width, count * (1 + bool(voted)), obstacle)
    # A batch may round otherwise than one row, and the model may compute in float32.
    return Predictor(features, function, original, precision=FLOAT32_PRECISION, **meaning)


def _checked(shortcut: Shortcut | None, original: Estimator, rows: pd.DataFrame | None) -> Shortcut | None:
    """The shortcut, if it gives the very bits that the pipeline does at the examples."""
    if shortcut is None or (example := aligned(rows, shortcut.features)) is None:
        return None
    try:
        points = shortcut.features.encode(example.dropna())
        theirs = original.values(shortcut.features.decode(points))
        options = (shortcut, replace(shortcut, order="F")) if shortcut.takes(points) else ()
        return next((each for each in options if np.array_equal(each.last.values_at(each.table(points)), theirs)), None)
    except ValueError:
        return None


@dataclass(frozen=True, eq=False)
class _ByLargest(Estimator):
    """A function that gives a score for each class, or 0 and 1."""

    classes: tuple[Any, ...] = ()

    def labels(self, rows: pd.DataFrame) -> Array:
        values = self.values(rows)
        return values.argmax(axis=1) if values.shape[1] > 1 else (values[:, 0] > 0.5).astype(int)


def _features(model: Any, schema: Schema, rows: pd.DataFrame | None) -> tuple[Features, bool]:
    """The features, and whether the model itself has told them."""
    count, names = schema.count, schema.names
    if not count and getattr(model, "n_features_in_", None):
        count, names = model.n_features_in_, getattr(model, "feature_names_in_", None)
    if not (told := bool(count)):
        if rows is None:
            raise InputError(f"The {type(model).__name__} does not tell its features. Pass some as `rows`.")
        count = rows.shape[1]
        names = rows.columns if all(isinstance(name, str) for name in rows.columns) else None
    named = Features(map(Feature, range(count) if names is None else list(names)), named=names is not None)
    example, features = aligned(rows, named), []
    for j, name in enumerate(named.names):
        if (labels := schema.labels.get(j)) is not None:
            features.append(Feature(name, labels, BLANK))
        elif isinstance(kind := schema.kinds.get(j), Hashed):
            features.append(replace(kind, name=name, hashes=()))
        elif example is not None and example.dtypes.iloc[j].kind == "f" and example.iloc[:, j].notna().any():
            features.append(Feature(name, None, BLANK))
        else:
            features.append(Verbatim(name, None, 0.0))
    return Features(features, named=named.named), told


def _probed(
    original: Estimator, features: Features, rows: pd.DataFrame | None, obstacle: str, *, may_rename: bool
) -> tuple[Estimator, Array]:
    """The predictions for some rows. A function that fails on a frame is given arrays."""
    example = aligned(rows, features)
    points = np.zeros((1, features.width)) if example is None else features.encode(example)
    if example is None:
        points[0, features.starts[:-1]] = 1
    # More rows than features, so that a function of a single row cannot pass for one of a batch.
    frame = features.decode(points[np.arange(max(len(points), len(features) + 1)) % len(points)])
    errors = []
    for candidate in [original, *[replace(original, named=False)] * (may_rename and original.named)]:
        try:
            with np.errstate(all="ignore"):
                predictions = np.asarray(call(candidate.model.predict, candidate.table(frame)))
        except Exception as error:  # The user's own code may raise anything.
            errors.append(error)
            continue
        if predictions.shape[:1] != (len(frame),):
            raise InputError(
                f"For {len(frame)} rows, {obstacle} gave the shape {predictions.shape}. It must take a batch of rows "
                "and give a result for each."
            )
        return candidate, predictions
    if example is None and not may_rename:
        return original, np.zeros(len(frame))  # The guessed row was of the wrong types, so one output is assumed.
    if (blank := frame.columns[frame.isna().any()]).size and isinstance(errors[0], ValueError):
        raise _refused_blanks(blank, errors[0]) from errors[0]
    raise InputError(f"At an example of the inputs, {obstacle} raised {errors[0]!r}.") from errors[0]


def _meaning(predictions: Array, model: Any) -> dict[str, Any]:
    """What the predictions of a model with no `classes_` stand for. They are `labelled` if they are its labels."""
    count, kind = predictions.size // len(predictions), predictions.dtype.kind
    if library_of(model) is not None and kind in "fiu":
        return {}
    if count > 1:
        shares = (predictions >= 0).all() and np.allclose(predictions.reshape(-1, count).sum(axis=1), 1)
        return {"classes": tuple(range(count)), "probability": "shares" if shares else None}
    if kind == "f":
        return {}
    labels = tuple(sorted(map(plain, pd.unique(predictions.ravel())), key=str))
    if kind in "biu" and set(labels) <= {0, 1}:
        return {"classes": (0, 1), "threshold": 0.5}
    if len(labels) > 1 and (kind not in "iu" or (len(predictions) >= _MANY_ROWS and len(labels) <= _FEW_LABELS)):
        return {"classes": labels, "labelled": True}
    if kind in "iu":
        return {}
    raise InputError(f"The model predicts labels such as {labels[0]!r}. List them all in an attribute `classes_`.")


def _takes_the_largest(model: Any) -> bool:
    """Whether `predict` is known to give the class of the largest probability."""
    settings = model.get_params(deep=True).values() if hasattr(model, "get_params") else ()
    parts = [model, *(each for each in settings if hasattr(each, "predict"))]
    return all(
        type(each).__module__.partition(".")[0] == library_of(each)
        and not any(w in type(each).__name__ for w in _OWN_RULE)
        for each in parts
    )
