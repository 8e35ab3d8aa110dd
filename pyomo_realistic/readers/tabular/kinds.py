"""Which library class a model is, found without importing the library."""

from typing import Any

from ...errors import InputError, UnsupportedError

_LIBRARIES = ("sklearn", "lightgbm", "xgboost", "imblearn", "catboost")
_PREDICTING = {"predict", "predict_proba", "decision_function", "transform", "inverse_transform"}
_MIXINS = ("BaseEstimator", "Mixin")


class Obstacle(UnsupportedError):
    """A part of a model that cannot be read exactly. `what` names it."""

    def __init__(self, what: str, advice: str = "") -> None:
        super().__init__(what, advice)
        self.what, self.advice = what, advice

    def __str__(self) -> str:
        return f"{self.what[0].upper()}{self.what[1:]} cannot be read exactly. {self.advice}".rstrip()


class Unusable(UnsupportedError):
    """A model that cannot even be searched."""


def unusable(model: Any, what: str, advice: str) -> Unusable:
    return Unusable(f"{type(model).__name__} with {what} is not supported. {advice}")


def several_labels(model: Any) -> Unusable:
    return unusable(model, "several labels for each row", "Fit one classifier for each label.")


def library_classes(cls: type) -> list[Any]:
    """The public classes of the libraries that `cls` derives from, nearest first."""
    return [
        base
        for base in cls.__mro__
        if _package(base) in _LIBRARIES and not base.__name__.endswith(_MIXINS) and not base.__name__.startswith("_")
    ]


def kind_of(model: Any) -> str | None:
    """The name of the nearest library class. A subclass that changes how it predicts is refused."""
    classes, bases = library_classes(type(model)), type(model).__mro__
    if not classes:
        return None
    own = [base for base in bases[: bases.index(classes[0])] if _package(base) not in _LIBRARIES]
    if overridden := _PREDICTING & {name for base in own for name in vars(base)}:
        raise obstacle_in(model, f"its own `{min(overridden)}`", "Give it a reader with `register_reader`.")
    return classes[0].__name__


def library_of(model: Any) -> str | None:
    return next(map(_package, library_classes(type(model))), None)


def _package(cls: type) -> str:
    return cls.__module__.partition(".")[0]


def require_fitted(model: Any) -> None:
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(model)
    except NotFittedError as error:
        raise untrained(model) from error


def untrained(model: Any) -> InputError:
    return InputError(f"The {type(model).__name__} is not fitted. Train it first.")


def obstacle_in(model: Any, what: str, advice: str = "") -> Obstacle:
    """A setting that cannot be read, in a model that otherwise can."""
    return Obstacle(f"{type(model).__name__} with {what}", advice)
