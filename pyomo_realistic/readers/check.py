"""Hold what a reader made against the original model, on a few seeded points at several scales."""

import re

import numpy as np

from ..errors import RealisticError, UnsupportedError
from ..features import Features, Flagged, Verbatim
from ..numerics import SLACK, Array
from ..predictors.affine import Affine
from ..predictors.differentiable import Differentiable
from ..predictors.function import Function
from ..predictors.predictor import Predictor
from ..predictors.stages import Chain
from ..predictors.trees import TreeEnsemble

_POINTS = 16
_HUGE_INPUT = 2_000
#: The other points' distances from the centre, in spreads.
_SCALES = np.repeat([1e-3, 0.1, 10, 100, 1e3, 1e4, 1e6], 4)
#: A threshold beyond this only parts missing values from the rest.
_HUGE_THRESHOLD = 1e30


def gist(error: Exception) -> str:
    """An error's first clause, to stand in brackets within another sentence."""
    clause = re.split(r"\. |: at a test point", str(error))[0].rstrip(".")
    return clause[0].lower() + clause[1:]


def check(predictor: Predictor, name: str, typical: tuple[Array, Array] | None = None) -> None:
    """Raise unless the original agrees. `typical` is a centre and a spread for each encoded column."""
    if typical is None and any(isinstance(feature, Verbatim) for feature in predictor.features):
        return  # Nothing tells what a step of the user's own would take. Each answer is still verified.
    points = _points(predictor, typical)
    try:
        finite = check_at(predictor, points, name)
    except ValueError as error:
        if isinstance(error, RealisticError):
            raise
        # A step such as `exp` overflows at the far points, and the next one refuses that.
        finite = check_at(predictor, points[:_POINTS], name)
    if not finite:
        raise UnsupportedError(f"The {name} gives NaN or infinite outputs. Check its weights.")


def takes_blanks(predictor: Predictor, typical: tuple[Array, Array]) -> bool:
    """Whether the original agrees where the features that take a missing value have one."""
    features, rng = predictor.features, np.random.default_rng(0)
    if not any(feature.takes_blanks for feature in features):
        return True
    points = _points(predictor, typical)[:_POINTS]
    for j, feature in enumerate(features):
        if feature.takes_blanks and not isinstance(feature, Verbatim):
            points[rng.permutation(_POINTS)[: _POINTS // 3], features.columns(j)] = feature.blank_columns()
    try:
        return check_at(predictor, points, "model")
    except Exception:  # Each library refuses NaN with an error of its own.
        return False


def _points(predictor: Predictor, typical: tuple[Array, Array] | None) -> Array:
    features, rng = predictor.features, np.random.default_rng(0)
    if isinstance(predictor.function, Differentiable):
        # Such a function is the model itself. It may be dear to run, and defined for positive inputs only.
        points = rng.uniform(size=(1 if features.width > _HUGE_INPUT else _POINTS, features.width))
    else:
        usual = typical or (np.zeros(features.width), np.ones(features.width))
        centre, spread = np.where(usual[1] > 0, _among_thresholds(predictor.function, *usual), usual)
        scales = np.append(np.ones(_POINTS), _SCALES)[:, None]
        points = centre + spread * scales * rng.standard_normal((len(scales), features.width))
    if predictor.domain is not None:
        points = _within(points, *predictor.domain)
    return _with_categories(points, features, rng)


def _within(points: Array, lower: Array, upper: Array) -> Array:
    """Points beyond a limit are mirrored in it."""
    points = np.where(points < lower, 2 * lower - points, np.where(points > upper, 2 * upper - points, points))
    return np.clip(points, lower, upper)


def check_at(predictor: Predictor, points: Array, name: str) -> bool:
    """Raise unless the original agrees at encoded points. Says whether any of them gave finite outputs."""
    with np.errstate(over="ignore", invalid="ignore"):
        scores = predictor.scores(points)
        finite = np.isfinite(predictor.shown(scores)).all(axis=1)
        if not finite.any():
            return False
        points, scores, rows = points[finite], scores[finite], predictor.features.decode(points[finite])
        theirs = predictor.original.values(rows)
        # Where the original overflows, it says nothing.
        finite = np.isfinite(theirs).all(axis=1)
        for at in np.flatnonzero(finite & ~predictor.agrees(points, scores, theirs)):
            raise _mismatch(name, theirs[at, :6], predictor.shown(scores)[at, :6])
        if predictor.classes is not None and len(predictor.classes) > 1:
            votes, labels = predictor.standings(scores), predictor.original.labels(rows)
            second, first = np.sort(votes, axis=1)[:, -2:].T
            winners = np.array(predictor.classes, dtype=object)[votes.argmax(axis=1)]
            for at in np.flatnonzero(finite & (labels != winners)):
                # A link that saturates leaves the original with a tie.
                tied = (theirs[at] == theirs[at].max()).sum() > 1
                if not tied and first[at] - second[at] > 2 * predictor.rounding(points[[at]])[0]:
                    raise _mismatch(name, f"class {labels[at]}", f"class {winners[at]}")
    return bool(finite.any())


def _mismatch(name: str, theirs: object, ours: object) -> UnsupportedError:
    return UnsupportedError(
        f"The {name} cannot be read exactly: at a test point it gives {theirs}, but what was read from it "
        f"gives {ours}. It uses a setting that its reader does not know; `register_reader` adds a reader."
    )


def _with_categories(points: Array, features: Features, rng: np.random.Generator) -> Array:
    for j, feature in enumerate(features):
        if feature.categories is not None:
            chosen = np.resize(rng.permutation(feature.width), len(points))
            points[:, features.columns(j)] = rng.permutation(chosen)[:, None] == np.arange(feature.width)
        elif isinstance(feature, Flagged):
            points[:, features.starts[j] + 1] = 0
    return points


def _among_thresholds(function: Function, centre: Array, spread: Array) -> tuple[Array, Array]:
    """Move each column that trees split as it is to where their thresholds are."""
    stages = function.parts if isinstance(function, Chain) else (function,)
    source = np.arange(len(centre))
    if isinstance(first := stages[0], Affine) and len(stages) > 1:
        matrix, stages = first.matrix, stages[1:]
        copies = (np.diff(matrix.indptr) == 1) & (matrix.sum(axis=1) == 1) & (first.offset == 0)
        source = np.full(len(copies), -1)
        source[copies] = matrix.indices[matrix.indptr[:-1][copies]]
    if not isinstance(trees := stages[0], TreeEnsemble):
        return centre, spread
    used = (trees.column >= 0) & (source[trees.column] >= 0) & (np.abs(trees.threshold) < _HUGE_THRESHOLD)
    column, threshold = source[trees.column[used]], trees.threshold[used]
    count = np.bincount(column, minlength=len(centre))
    mean = np.bincount(column, threshold, len(centre)) / np.maximum(count, 1)
    deviation = np.sqrt(np.bincount(column, (threshold - mean[column]) ** 2, len(centre)) / np.maximum(count, 1))
    varied = deviation > SLACK * np.abs(mean)
    return np.where(count > 0, mean, centre), np.where(varied, deviation, spread)
