"""Which library class a model is, found without importing the library."""

from typing import Any

from ...errors import InputError, UnsupportedError

_LIBRARIES = ("sklearn", "lightgbm", "xgboost")
_PREDICTING = {"predict", "predict_proba", "decision_function", "transform", "inverse_transform"}
_MIXINS = ("BaseEstimator", "Mixin")


def kind_of(model: Any) -> str | None:
    """The name of the nearest library class. A subclass that changes how it predicts is refused."""
    overridden: set[str] = set()
    for cls in type(model).__mro__:
        if cls.__module__.partition(".")[0] not in _LIBRARIES:
            overridden |= _PREDICTING & vars(cls).keys()
        elif not cls.__name__.endswith(_MIXINS) and not cls.__name__.startswith("_"):
            if overridden:
                raise UnsupportedError(
                    f"{type(model).__name__} overrides `{min(overridden)}` of {cls.__name__}, so its "
                    "parameters do not say what it computes. Give it a reader with `register_reader`."
                )
            return cls.__name__
    return None


def library_of(model: Any) -> str | None:
    packages = (cls.__module__.partition(".")[0] for cls in type(model).__mro__)
    return next((package for package in packages if package in _LIBRARIES), None)


def require_fitted(model: Any) -> None:
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(model)
    except NotFittedError as error:
        raise InputError(f"The {type(model).__name__} is not fitted. Call its `fit` first.") from error


def refusal(model: Any, what: str, advice: str = "") -> UnsupportedError:
    """The error for a setting of a model that is otherwise supported."""
    return UnsupportedError(f"{type(model).__name__} with {what} cannot be read exactly. {advice}".rstrip())
