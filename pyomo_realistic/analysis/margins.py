"""An error margin for a learned constraint, by split conformal prediction."""

from typing import Any, Literal

import numpy as np

from ..errors import InputError
from ..features import converted
from ..predictors.caution import conformal_quantile
from ..readers import read_for_inputs


def error_margin(
    predictor: Any,
    X: Any,
    y: Any,
    *,
    level: float = 0.9,
    side: Literal["lower", "upper", "both"] = "lower",
    output: int = 0,
) -> float:
    """How far a regressor's prediction must clear a limit, for the truth to clear it at a share `level` of rows.

    `X` and `y` must be rows that the model was not trained on. With `side="lower"` write
    `m.f.outputs[0] >= limit + margin`, and with `"upper"` write `m.f.outputs[0] <= limit - margin`.
    `"both"` bounds the size of the error. The share holds for random rows like these. The optimiser's choice
    is not a random row, so this is no guarantee.
    """
    if side not in ("lower", "upper", "both"):
        raise InputError(f"side must be 'lower', 'upper' or 'both', not {side!r}.")
    X, y = converted(X), converted(y)
    model = read_for_inputs(predictor, np.shape(X)[1:], X if np.ndim(X) == 2 else None)
    if model.shows_probabilities:
        raise InputError("error_margin needs a regressor. For a classifier, use predicts(label, probability).")
    if output not in range(model.function.n_outputs):
        raise InputError(f"The model has {model.function.n_outputs} output(s), so output={output!r} is none of them.")
    predicted, truth = model.predict(X)[:, output], np.asarray(y, dtype=float)
    truth = truth[:, min(output, truth.shape[1] - 1)] if truth.ndim == 2 else truth
    if truth.shape != predicted.shape or not np.isfinite(truth).all():
        raise InputError(f"y must hold one finite number for each of the {len(predicted)} rows of X.")
    errors = predicted - truth
    return float(conformal_quantile({"lower": errors, "upper": -errors, "both": np.abs(errors)}[side], level))
