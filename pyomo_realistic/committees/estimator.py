"""`Committee`."""

from functools import cached_property
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import _safe_indexing, check_array, check_random_state, column_or_1d, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ..errors import InputError, InputTypeError
from ..features import converted
from ..numerics import Array
from ..predictors.caution import HIGH, LOW, Caution
from ..predictors.predictor import Predictor
from ..progress import progress_bar
from ..readers import read_predictor
from ..workers import Workers
from .blending import NO_BLEND, Blend, checked_share, fit_blend
from .halves import halves


def mean_and_spread(values: Array, counted: Array | bool = True) -> tuple[Array, Array]:
    """Over the members, which are the first axis."""
    means = values.mean(axis=0, where=counted)
    return means, np.abs(values - means).mean(axis=0, where=counted)


class Committee(MetaEstimatorMixin, BaseEstimator):
    """Models that err in different places. Optimise their mean less their disagreement.

    >>> from sklearn.linear_model import LinearRegression
    >>> committee = Committee([LinearRegression().fit([[0], [1]], [0, slope]) for slope in (1, 3)])
    >>> [round(float(each([[2]])[0]), 6) for each in (committee.predict, committee.spread, committee.low)]
    [4.0, 2.0, 1.5]

    Args:
        estimator: A scikit-learn regressor, classifier or pipeline, which `fit` clones. Or a list of fitted models
            of any kinds that can be read, which need no `fit`.
        size: The number of clones. Pairs of them are trained on complementary random halves of the rows.
        blend: The share of a Gaussian process in each member, which is fitted on the same rows as the clone.
            `"auto"` takes the share that predicts held-out rows best. For regressors only.
        random_state: Seeds the halves and each clone.
        n_jobs: Clones trained at once, as in joblib.
        progress: Whether to show a progress bar. None shows one for long work, on a terminal or in a notebook.

    Attributes:
        estimators_: The fitted clones.
        shares_: The process's share in each output.
    """

    estimators_: list[Any]
    errors_: Array | None
    spreads_: Array | None

    def __init__(
        self,
        estimator: Any,
        size: int = 8,
        *,
        blend: float | Literal["auto"] = 0.0,
        random_state: Any = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.estimator, self.size, self.blend = estimator, size, blend
        self.random_state, self.n_jobs, self.progress = random_state, n_jobs, progress

    @property
    def _is_list(self) -> bool:
        return isinstance(self.estimator, list | tuple)

    @property
    def _classifies(self) -> bool:
        given = self.estimator if self._is_list else [self.estimator]
        return any(isinstance(each, BaseEstimator) and is_classifier(each) for each in given)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if not self._is_list:
            inner = get_tags(self.estimator)
            tags.input_tags, tags.target_tags = inner.input_tags, inner.target_tags
            tags.regressor_tags, tags.classifier_tags = inner.regressor_tags, inner.classifier_tags
            tags.input_tags.sparse &= self.blend == 0
        if tags.classifier_tags:
            tags.target_tags.multi_output = tags.classifier_tags.multi_label = False
        tags.estimator_type = "classifier" if self._classifies else "regressor"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return self._is_list or hasattr(self, "estimators_")

    def fit(self, X: Any, y: Any) -> Self:
        """Train the members. Each row's error among those that have not seen it calibrates `level`."""
        if self._is_list:
            raise InputError("A committee of fitted models needs no fit. To use level, call calibrate(X, y).")
        if not hasattr(self.estimator, "fit"):
            raise InputTypeError(
                f"estimator must have a fit method, or be a list of fitted models, not {self.estimator!r}."
            )
        if not isinstance(self.size, Integral) or self.size < 2:
            raise InputError(f"size must be a whole number of at least 2, not {self.size!r}.")
        X, y = self._checked(X, y)
        share = checked_share(self.blend)
        if share != 0 and (self._classifies or sparse.issparse(X)):
            raise InputError("blend takes neither a classifier nor a sparse X.")
        rng = check_random_state(self.random_state)
        table = pd.DataFrame(index=range(len(y))) if sparse.issparse(X) else pd.DataFrame(converted(X))
        masks = halves(table, self.size, rng, y if self._classifies else None)
        seeds = rng.randint(np.iinfo(np.int32).max, size=self.size).tolist()
        tasks = [(self.estimator, X, y, np.flatnonzero(mask), seed) for mask, seed in zip(masks, seeds, strict=True)]
        members = Workers(self.n_jobs).stream(_fitted, tasks, processes=True)
        self.estimators_ = list(progress_bar(self.progress, iterable=members, total=self.size, unit="member"))
        vars(self).pop("predictors", None)
        self._blend = NO_BLEND if share == 0 else fit_blend(self._own_values, X, y, masks, share, rng)
        self.errors_ = self.spreads_ = None
        if not self._classifies and (held_out := (~masks).sum(axis=0) >= min(2, self.size // 2)).any():
            self._calibrate(self._values(X)[:, held_out], y[held_out], ~masks[:, held_out, None])
        return self

    def _checked(self, X: Any, y: Any) -> tuple[Any, Array]:
        if not hasattr(X, "columns"):
            X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, ensure_min_samples=2)
        validate_data(self, X, y, skip_check_array=True)
        y = check_array(converted(y), ensure_2d=False, dtype=None if self._classifies else "numeric", input_name="y")
        if not get_tags(self).target_tags.multi_output and (self._classifies or y.shape[1:] == (1,)):
            y = column_or_1d(y, warn=True)
        if self._classifies:
            check_classification_targets(y)
        return indexable(X, y)

    def calibrate(self, X: Any, y: Any) -> Self:
        """Measure the errors behind `level` on rows that no member has seen."""
        if self._classifies:
            raise InputError("Only a committee of regressors can be calibrated.")
        self._calibrate(self._values(X), np.asarray(converted(y), dtype=float))
        return self

    def _calibrate(self, values: Array, y: Array, counted: Array | bool = True) -> None:
        means, spreads = mean_and_spread(values, counted)
        if y.size != means.size or len(y) != len(means) or not np.isfinite(y).all():
            raise InputError(f"y must hold {means.shape[1]} finite number(s) for each of the {len(means)} rows of X.")
        self.errors_, self.spreads_ = y.reshape(means.shape) - means, spreads

    @property
    def members(self) -> list[Any]:
        check_is_fitted(self)
        if self._is_list and len(self.estimator) < 2:
            raise InputError(f"A committee needs at least 2 members, not {len(self.estimator)}.")
        if self._is_list and checked_share(self.blend) != 0:
            raise InputError("blend needs an estimator to fit, not a list of fitted models.")
        return list(self.estimator) if self._is_list else self.estimators_

    @property
    def blended(self) -> Blend:
        return getattr(self, "_blend", NO_BLEND)

    @property
    def shares_(self) -> Array:
        check_is_fitted(self)
        return self.blended.shares

    @cached_property
    def predictors(self) -> list[Predictor]:
        """The members as they were read, for those that have no `predict` of their own."""
        return list(map(read_predictor, self.members))

    @property
    def classes_(self) -> Array:
        first, *others = (np.asarray(getattr(member, "classes_", ())) for member in self.members)
        if not self._classifies:
            raise AttributeError("A committee of regressors has no classes.")
        if not len(first) or not all(np.array_equal(first, other) for other in others):
            raise InputError("The members must all be regressors, or all classifiers with the same classes.")
        return first

    @property
    def caution(self) -> Caution:
        return Caution(getattr(self, "errors_", None), getattr(self, "spreads_", None), self._classifies)

    def _values(self, X: Any) -> Array:
        """Of shape (members, rows, outputs): each member's predictions or probabilities."""
        return self.blended.values(self._own_values(X), X)

    def _own_values(self, X: Any) -> Array:
        values = []
        for k, member in enumerate(self.members):
            if isinstance(member, BaseEstimator):
                own = member.predict_proba(X) if self._classifies and len(self.classes_) else member.predict(X)
            else:
                features = self.predictors[k].features
                own = self.predictors[k].original.values(features.decode(features.encode(X)))
            values.append(np.asarray(own, dtype=float).reshape(len(own), -1))
        if len({each.shape for each in values}) > 1:
            raise InputError("The members must all have the same number of outputs.")
        return np.array(values)

    def _shaped(self, values: Array) -> Array:
        return values[:, 0] if values.shape[1] == 1 and not self._classifies else values

    def predict(self, X: Any) -> Array:
        """The members' mean, or the class with the largest mean probability."""
        means = self._values(X).mean(axis=0)
        return self.classes_[means.argmax(axis=1)] if self._classifies else self._shaped(means)

    @available_if(lambda self: self._classifies)
    def predict_proba(self, X: Any) -> Array:
        """The members' mean probabilities."""
        return self._values(X).mean(axis=0)

    def spread(self, X: Any) -> Array:
        """The members' mean absolute deviation from their mean. Classifiers have a column for each class."""
        return self._shaped(mean_and_spread(self._values(X))[1])

    def low(self, X: Any, level: float | None = None) -> Array:
        """The mean less 1.25 spreads. With `level`, the value above which that share of held-out rows lay."""
        return self._shaped(self.caution.end(LOW, level, *mean_and_spread(self._values(X))))

    def high(self, X: Any, level: float | None = None) -> Array:
        """The mean plus 1.25 spreads. With `level`, the value below which that share of held-out rows lay."""
        return self._shaped(self.caution.end(HIGH, level, *mean_and_spread(self._values(X))))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R squared, or the accuracy."""
        return (accuracy_score if self._classifies else r2_score)(y, self.predict(X), sample_weight=sample_weight)


def _fitted(estimator: Any, X: Any, y: Array, rows: Array, seed: int) -> Any:
    member = clone(estimator)
    member.set_params(**{name: seed for name in member.get_params() if name.split("__")[-1] == "random_state"})
    return member.fit(_safe_indexing(X, rows), y[rows])
