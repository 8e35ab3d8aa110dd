"""scikit-learn's support vector machines, kernel ridge and Gaussian processes."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations, combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from ...numerics import Array
from ...predictors.kernels import KERNELS, KernelSum, PosteriorDeviation
from ...predictors.network import Layer, Network
from ..trees.tables import join
from .columns import Table
from .ensembles import weighted
from .kinds import obstacle_in
from .one_column import products
from .original import call, dense_floats
from .reading import Forest, Reading, classes_of
from .votes import staircase

#: The most terms into which a polynomial kernel is multiplied out.
_MOST_TERMS = 2000


def _kernel_sum(model: Any, table: Table, centres: Array, weights: Array, gamma: float) -> Reading:
    """`sum_i weights[i] kernel(x, centres[i])`."""
    nothing = np.zeros(weights.shape[1])
    if model.kernel == "linear":
        return Reading(table, Network([], centres.T @ weights, nothing))
    if model.kernel == "rbf" and gamma > 0:
        return Reading(table, KernelSum(KERNELS[np.inf], centres, (2 * gamma) ** -0.5, weights))
    if model.kernel == "sigmoid":
        layer = Layer(gamma * centres.T, np.full(len(centres), float(model.coef0)), np.zeros(len(centres)), "tanh")
        return Reading(table, Network([layer], weights, nothing))
    if model.kernel not in ("poly", "polynomial"):
        raise obstacle_in(model, f"kernel={model.kernel!r}")
    count, degree = centres.shape[1], int(model.degree)
    if degree != model.degree or math.comb(count + degree, degree) > _MOST_TERMS:
        raise obstacle_in(model, f"a kernel of degree {model.degree} on {count} columns")
    # The last factor stands for the kernel's constant.
    factors = np.column_stack([gamma * centres, np.full(len(centres), model.coef0)])
    picks = [own for own in combinations_with_replacement(range(count + 1), degree) if model.coef0 or count not in own]
    ways = [math.factorial(degree) / math.prod(map(math.factorial, Counter(own).values())) for own in picks]
    coefficients = np.array(
        [way * factors[:, own].prod(axis=1) @ weights for own, way in zip(picks, ways, strict=True)]
    )
    return Reading(
        products(table, [[j for j in own if j < count] for own in picks]), Network([], coefficients, nothing)
    )


def _support_vectors(model: Any, table: Table) -> Reading:
    classes, weights = classes_of(model), dense_floats(model.dual_coef_).T
    pairs = list(combinations(range(len(classes or ())), 2))
    if len(pairs) > 1:
        weights = _by_pair(weights, pairs, np.repeat(np.arange(len(model.classes_)), model.n_support_))
    gamma = model._gamma  # What "scale" came to has no public name.
    reading = _kernel_sum(model, table, dense_floats(model.support_vectors_), weights, gamma)
    reading = reading.scaled(1.0, model.intercept_)
    if len(pairs) <= 1:
        # libsvm votes for the first class only where its own score, the negative of ours, is above zero.
        return replace(reading, classes=classes, second_wins_ties=classes is not None)
    if model.break_ties:
        raise obstacle_in(model, "break_ties=True")
    each = np.eye(len(model.classes_))
    stumps = [staircase(np.zeros(1), each[[second, first]]).nodes for first, second in pairs]
    nodes = join([replace(stump, column=np.where(stump.column < 0, -1, k)) for k, stump in enumerate(stumps)])
    ask = partial(_counted_votes, each[np.array(pairs)] if model.decision_function_shape == "ovo" else None)
    return Reading(reading.scores(), Forest(nodes, np.zeros(len(each))), classes=classes, ask=ask)


def _by_pair(weights: Array, pairs: list[tuple[int, int]], owners: Array) -> Array:
    """libsvm keeps, for each support vector, a weight against each class but its own."""
    columns = [(owners == i) * weights[:, j - 1] + (owners == j) * weights[:, i] for i, j in pairs]
    return np.column_stack(columns)


def _counted_votes(pairs: Array | None, model: Any, table: Any) -> Array:
    decisions = call(model.decision_function, table)
    if pairs is None:
        return np.round(decisions)  # Each is a count of votes, give or take less than a third.
    return (decisions > 0) @ pairs[:, 0] + (decisions <= 0) @ pairs[:, 1]


def _kernel_ridge(model: Any, table: Table) -> Reading:
    centres = dense_floats(model.X_fit_)
    gamma = 1 / centres.shape[1] if model.gamma is None else model.gamma
    return _kernel_sum(model, table, centres, model.dual_coef_.reshape(len(centres), -1).astype(float), gamma)


class _Summand(NamedTuple):
    """`factor` times a kernel, or alone."""

    factor: float
    kernel: Any = None

    @property
    def kind(self) -> str | None:
        return None if self.kernel is None else type(self.kernel).__name__


def _summands(model: Any, kernel: Any) -> list[_Summand]:
    kind = type(kernel).__name__ if type(kernel).__module__.startswith("sklearn") else None
    if kind == "ConstantKernel":
        return [_Summand(kernel.constant_value)]
    if kind == "Sum":
        return _summands(model, kernel.k1) + _summands(model, kernel.k2)
    if kind == "Product":
        pairs = [(a, b) for a in _summands(model, kernel.k1) for b in _summands(model, kernel.k2)]
        if all(a.kernel is None or b.kernel is None for a, b in pairs):
            return [_Summand(a.factor * b.factor, b.kernel if a.kernel is None else a.kernel) for a, b in pairs]
    if kind in ("RBF", "WhiteKernel", "DotProduct") or (kind == "Matern" and kernel.nu in KERNELS):
        return [_Summand(1.0, kernel)]
    raise obstacle_in(model, f"the kernel {kernel}")


def _gaussian_process(model: Any, table: Table) -> Reading:
    summands, centres = _summands(model, model.kernel_), np.asarray(model.X_train_, dtype=float)
    scale, mean = np.ravel(model._y_train_std), np.ravel(model._y_train_mean)  # These have no public names.
    weights = model.alpha_.reshape(len(centres), -1) * scale
    constant = sum(each.factor for each in summands if each.kind is None)
    noise = sum(each.factor * each.kernel.noise_level for each in summands if each.kind == "WhiteKernel")
    varying = [each for each in summands if each.kind not in (None, "WhiteKernel")]
    parts = []
    spread = None
    for factor, kernel in varying:
        if type(kernel).__name__ == "DotProduct":
            parts.append(table.mixed(factor * centres.T @ weights, factor * kernel.sigma_0**2 * weights.sum(axis=0)))
            continue
        shape = KERNELS[getattr(kernel, "nu", np.inf)], centres, np.asarray(kernel.length_scale, dtype=float)
        parts.append(table.through(KernelSum(*shape, factor * weights)))
        if len(varying) == 1:
            deviation = table.through(PosteriorDeviation(*shape, model.L_, factor, constant, noise))
            spread = deviation.mixed(scale * np.ones((1, weights.shape[1])), np.zeros(weights.shape[1]))
    if not parts:
        raise obstacle_in(model, f"the kernel {model.kernel_}")
    reading = Reading.of(weighted(parts, np.ones(len(parts))), spread=spread)
    return reading.scaled(1.0, mean + constant * weights.sum(axis=0))


RULES: dict[str, Callable[[Any, Table], Reading]] = {
    **dict.fromkeys(["NuSVC", "NuSVR", "SVC", "SVR"], _support_vectors),
    "KernelRidge": _kernel_ridge,
    "GaussianProcessRegressor": _gaussian_process,
}
