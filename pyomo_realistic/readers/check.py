"""Hold what a reader made against the original model, on a few seeded points at several scales."""

import numpy as np

from ..errors import UnsupportedError
from ..features import Features
from ..numerics import Array
from ..predictors.differentiable import Differentiable
from ..predictors.predictor import Predictor
from ..predictors.trees import TreeEnsemble

_POINTS = 16
_HUGE_INPUT = 2_000
#: The other points' distances from the centre, in spreads.
_SCALES = np.repeat([1e-3, 0.1, 10, 100, 1e3, 1e4, 1e6], 4)
#: The error that passes at those points, in roundings of the largest value on the way to an output.
_ROUNDINGS = 1000


def check(predictor: Predictor, name: str, typical: tuple[Array, Array] | None = None) -> None:
    """Raise unless the original agrees. `typical` is a centre and a spread for each encoded column."""
    features, rng = predictor.features, np.random.default_rng(0)
    if isinstance(predictor.function, Differentiable):
        # Such a function is the model itself. It may be dear to run, and defined for positive inputs only.
        points = rng.uniform(size=(1 if features.width > _HUGE_INPUT else _POINTS, features.width))
        _check_near(predictor, name, _with_categories(points, features, rng))
        return
    centre, spread = typical or (np.zeros(features.width), np.ones(features.width))
    if isinstance(predictor.function, TreeEnsemble):
        centre, spread = _among_thresholds(predictor, predictor.function, centre, spread)
    scales = np.append(np.ones(_POINTS), _SCALES)[:, None]
    points = centre + spread * scales * rng.standard_normal((len(scales), features.width))
    near, far = np.split(_with_categories(points, features, rng), [_POINTS])
    _check_far(predictor, name, far, _check_near(predictor, name, near))


def _check_near(predictor: Predictor, name: str, points: Array) -> float:
    """Returns the size of the scores."""
    with np.errstate(over="ignore", invalid="ignore"):
        scores = predictor.scores(points)
        finite = np.isfinite(predictor.shown(scores)).all(axis=1)
    if not finite.any():
        raise UnsupportedError(f"The {name} gives NaN or infinite outputs. Check its weights.")
    points, scores = points[finite], scores[finite]
    agrees = predictor.agrees(points, scores)
    if not agrees.all():
        at = [int(agrees.argmin())]
        theirs = predictor.original.values(predictor.features.decode(points[at]))
        raise _mismatch(name, theirs[0, :6], predictor.shown(scores[at])[0, :6])
    if predictor.classes is not None and len(predictor.classes) > 1:
        votes = predictor.class_scores(scores)
        second, first = np.sort(votes, axis=1)[:, -2:].T
        clear = first - second > 2000 * predictor.precision * max(1.0, np.abs(votes).max())
        labels = predictor.original.labels(predictor.features.decode(points))
        for label, winner in zip(labels[clear], votes.argmax(axis=1)[clear], strict=True):
            if label != predictor.classes[winner]:
                raise _mismatch(name, f"class {label}", f"class {predictor.classes[winner]}")
    return max(1.0, float(np.abs(scores).max()))


def _check_far(predictor: Predictor, name: str, points: Array, size: float) -> None:
    with np.errstate(over="ignore", invalid="ignore"):
        scores = predictor.scores(points)
        ours, theirs = predictor.shown(scores), predictor.original.values(predictor.features.decode(points))
        # A network's inner values, and so its rounding, grow with the inputs even where its outputs do not.
        inner = size * (np.ones(len(points)) if predictor.function.stepwise else np.maximum(_SCALES, 1))
        sizes = np.abs(np.column_stack([inner, scores])).max(axis=1, keepdims=True)
        if predictor.link == "exp":
            sizes = sizes * np.maximum(ours, 1)
        # Where the original overflows, it says nothing.
        wrong = (np.isfinite(theirs) & (np.abs(ours - theirs) > _ROUNDINGS * predictor.precision * sizes)).any(axis=1)
    for at in np.flatnonzero(wrong):
        if not predictor.agrees(points[[at]], scores[[at]])[0]:  # This check is never stricter than the predictor's.
            raise _mismatch(name, theirs[at, :6], ours[at, :6])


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
    return points


def _among_thresholds(predictor: Predictor, trees: TreeEnsemble, centre: Array, spread: Array) -> tuple[Array, Array]:
    """Move each column that the trees split as it is to where its thresholds are."""
    source = np.arange(trees.n_inputs)
    if predictor.projection is not None:
        matrix = predictor.projection.matrix.tocsc()
        copies = (np.diff(matrix.indptr) == 1) & (matrix.sum(axis=0) == 1) & (predictor.projection.offset == 0)
        source[~copies], source[copies] = -1, matrix.indices[matrix.indptr[:-1][copies]]
    # Huge thresholds only part missing values from the rest.
    used = (trees.column >= 0) & (source[trees.column] >= 0) & (np.abs(trees.threshold) < 1e30)
    column, threshold = source[trees.column[used]], trees.threshold[used]
    count = np.bincount(column, minlength=len(centre))
    mean = np.bincount(column, threshold, len(centre)) / np.maximum(count, 1)
    deviation = np.sqrt(np.bincount(column, (threshold - mean[column]) ** 2, len(centre)) / np.maximum(count, 1))
    varied = deviation > 1e-9 * np.abs(mean)
    return np.where(count > 0, mean, centre), np.where(varied, deviation, spread)
