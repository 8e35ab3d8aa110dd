"""A Gaussian process for each member of a committee. They share a kernel and its centres, so they are one function."""

from typing import Any, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack, solve_triangular
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import gen_batches

from ..features import Features
from ..numerics import Array
from ..predictors.affine import Affine
from ..predictors.kernels import KERNELS, KernelSum
from ..predictors.predictor import Predictor
from ..predictors.stages import Chain
from ..readers.tabular.original import Estimator

KERNEL = KERNELS[2.5]
#: The most rows that choose the kernel, that offer centres, and that are held at once.
_MOST_TUNING_ROWS, _MOST_CANDIDATES, _BATCH = 500, 5000, 5000
_MOST_CENTRES = 500
#: Centres are added until no row has more unexplained variance than this share of the noise's.
_UNEXPLAINED = 0.1
#: The ranges of a length scale, in standard deviations, and of the noise's variance over the signal's.
_LENGTHS, _NOISES = (0.05, 100), (1e-7, 100)
#: The prior deviation of the logarithms of the length scales about their mean.
_LENGTH_DEVIATION = 0.5
_MOST_STEPS, _TOLERANCE = 40, 1e-4


class Processes(RegressorMixin, BaseEstimator):
    """For standardised columns. Output `k` is the posterior mean, given the rows of `masks[k]`.

    The length scales and the noise have the largest posterior density on the first rows, so shuffle them. Each mean
    is a sum over few centres (the subset of regressors), which makes the time linear in the rows.
    """

    def fit(self, X: Array, y: Array, masks: Array) -> Self:
        self.n_features_in_, self.mean_ = X.shape[1], y.mean()
        y = y - self.mean_
        self.lengths_, noise = _hyperparameters(X[:_MOST_TUNING_ROWS], y[:_MOST_TUNING_ROWS])
        chosen, cholesky, unexplained = _centres(X[:_MOST_CANDIDATES] / self.lengths_, _UNEXPLAINED * min(noise, 1))
        self.centres_ = X[chosen]
        grams, moments = np.zeros((len(masks), *cholesky.shape)), np.zeros((len(masks), len(chosen), 1))
        for rows in gen_batches(len(X), _BATCH):
            basis = solve_triangular(cholesky, self._covariances(X[rows]).T, lower=True).T
            for gram, moment, mask in zip(grams, moments, masks[:, rows], strict=True):
                own = basis[mask]
                gram += own.T @ own
                moment[:, 0] += own.T @ y[rows][mask]
        # With the noise cut as the rows are, the members' mean is as sharp as one process on all rows.
        grams += (noise + unexplained) * masks.mean() * np.eye(len(chosen))
        self.weights_ = solve_triangular(cholesky, np.linalg.solve(grams, moments)[:, :, 0].T, trans=1, lower=True)
        return self

    def _covariances(self, X: Array) -> Array:
        return KERNEL.derivative(cdist(X / self.lengths_, self.centres_ / self.lengths_, "sqeuclidean"), 0)

    def predict(self, X: Any) -> Array:
        X = np.asarray(X, dtype=float)
        parts = [self._covariances(X[rows]) @ self.weights_ for rows in gen_batches(len(X), _BATCH)]
        return self.mean_ + np.vstack(parts)


def read_processes(model: Processes) -> Predictor:
    count = model.weights_.shape[1]
    sums = KernelSum(KERNEL, model.centres_, model.lengths_, model.weights_)
    function = Chain(sums, Affine(np.eye(count), np.full(count, model.mean_)))
    return Predictor(Features.positional(model.n_features_in_), function, Estimator(model, "predict", False, {}, ()))


def _hyperparameters(X: Array, y: Array) -> tuple[Array, float]:
    """A length scale for each column, and the noise's variance as a share of the signal's."""
    count = X.shape[1]
    logs = np.log([*[np.sqrt(count)] * count, 0.1])
    if y.any():
        bounds = np.log([*[_LENGTHS] * count, _NOISES])
        options = {"maxiter": _MOST_STEPS, "ftol": _TOLERANCE}
        logs = minimize(_loss, logs, (X, y / np.abs(y).max()), "L-BFGS-B", jac=True, bounds=bounds, options=options).x
    return np.exp(logs[:-1]), np.exp(logs[-1])


def _loss(logs: Array, X: Array, y: Array) -> tuple[float, Array]:
    """The negative log posterior at the best variance of the signal, and its gradient."""
    scaled, noise, count = X / np.exp(logs[:-1]), np.exp(logs[-1]), len(y)
    squares = cdist(scaled, scaled, "sqeuclidean")
    cholesky, _ = cho_factor(KERNEL.derivative(squares, 0) + noise * np.eye(count), lower=True)
    weights = cho_solve((cholesky, True), y)
    inverse = np.tril(lapack.dpotri(cholesky, lower=True)[0])
    inverse += np.tril(inverse, -1).T
    by_covariance = (inverse - np.outer(weights, weights * count / (y @ weights))) / 2
    by_square = by_covariance * KERNEL.derivative(squares, 1)
    by_length = 4 * (scaled * (by_square @ scaled - by_square.sum(axis=1, keepdims=True) * scaled)).sum(axis=0)
    departures = (logs[:-1] - logs[:-1].mean()) / _LENGTH_DEVIATION
    loss = count / 2 * np.log(y @ weights / (y @ y)) + np.log(np.diag(cholesky)).sum() + departures @ departures / 2
    return loss, np.append(by_length + departures / _LENGTH_DEVIATION, noise * np.trace(by_covariance))


def _centres(scaled: Array, enough: float) -> tuple[list[int], Array, float]:
    """Some rows, the Cholesky factor of their covariances, and the mean variance that they leave unexplained.

    Each is drawn in proportion to the variance that is left. To take the largest would spend them all on outliers.
    """
    factor, unexplained = np.zeros((_MOST_CENTRES, len(scaled))), np.ones(len(scaled))
    rng, chosen = np.random.default_rng(0), list[int]()
    for k in range(_MOST_CENTRES):
        chances = np.where(unexplained > enough, unexplained, 0)
        if not chances.any():
            break
        chosen.append(row := rng.choice(len(scaled), p=chances / chances.sum()))
        covariances = KERNEL.derivative(((scaled - scaled[row]) ** 2).sum(axis=1), 0)
        factor[k] = (covariances - factor[:k, row] @ factor[:k]) / np.sqrt(unexplained[row])
        unexplained -= factor[k] ** 2
    return chosen, np.tril(factor[: len(chosen), chosen].T), max(unexplained.mean(), 0)
