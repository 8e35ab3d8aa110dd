"""Nonlinear steps that take each column by itself, and products of columns."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special, stats

from ...numerics import FLOAT64_STEP, Array
from ...predictors import curves
from ...predictors.curves import X, line
from ...predictors.intervals import Term
from ...predictors.polynomial import Monomials
from ...predictors.univariate import Univariate
from ..trees.thresholds import Scaler, edges, largest_left
from .columns import AnyColumn, Column, Combination, Table, joined
from .kinds import obstacle_in
from .votes import staircase

#: With a normal output, a quantile transform takes anything this near to an end for that end.
_QUANTILE_END = 1e-7


def products(table: Table, factors: Sequence[Sequence[int]]) -> Table:
    """A column for each list of positions: the product of those columns."""
    columns: list[AnyColumn] = [table.columns[own[0]] if own else Combination((), np.empty(0), 1.0) for own in factors]
    for degree in {len(own) for own in factors} - {0, 1}:
        places = [k for k, own in enumerate(factors) if len(own) == degree]
        stage = table.through(Monomials([factors[k] for k in places], len(table.columns)))
        for k, column in zip(places, stage.columns, strict=True):
            columns[k] = column
    return table.holding(columns)


def _polynomial(step: Any, table: Table) -> Table:
    return products(table, [np.repeat(np.arange(len(own)), own).tolist() for own in step.powers_])


def _each(table: Table, functions: Sequence[Univariate]) -> Table:
    return joined([table.take([k]).bent(function) for k, function in enumerate(functions)])


def _box_cox_term(term: Term, exponent: float) -> Term:
    return (
        ("log", term) if abs(exponent) < FLOAT64_STEP else line(1 / exponent, ("power", term, exponent), -1 / exponent)
    )


def _box_cox_inverse_term(term: Term, exponent: float) -> Term:
    return ("exp", term) if abs(exponent) < FLOAT64_STEP else ("power", line(exponent, term, 1), 1 / exponent)


def _box_cox(exponent: float, x: Array) -> Array:
    return special.boxcox(x, exponent)


def _box_cox_inverse(exponent: float, y: Array) -> Array:
    return special.inv_boxcox(y, exponent)


def _yeo_johnson(transform: Any, exponent: float, x: Array) -> Array:
    return transform(x, exponent) if x.size else x


def _yeo_johnson_inverse(exponent: float, y: Array) -> Array:
    return np.sign(y) * special.inv_boxcox1p(np.abs(y), np.where(y < 0, 2 - exponent, exponent))


def _reach(exponent: float) -> float:
    """How far above zero the Box-Cox transform gets, short of its pole."""
    return -(1 - 4 * FLOAT64_STEP) / exponent if exponent < 0 else np.inf


def _power_curve(step: Any, p: float, *, inverse: bool) -> Univariate:
    name, method, mirrored = "A PowerTransformer", step.method, line(-1, X)
    if method == "box-cox" and inverse:
        domain = -_reach(-p), _reach(p)
        return curves.rising(name, partial(_box_cox_inverse, p), _box_cox_inverse_term(X, p), domain=domain)
    if method == "box-cox":
        return curves.rising(name, partial(_box_cox, p), _box_cox_term(X, p), domain=curves.POSITIVE)
    if inverse:
        values, domain = partial(_yeo_johnson_inverse, p), (-_reach(2 - p), _reach(p))
        terms = line(-1, _box_cox_inverse_term(mirrored, 2 - p), 1), line(1, _box_cox_inverse_term(X, p), -1)
    else:
        # An older scikit-learn has a formula of its own, which rounds otherwise.
        transform = getattr(step, "_yeo_johnson_transform", stats.yeojohnson)
        values, domain = partial(_yeo_johnson, transform, p), (-np.inf, np.inf)
        terms = line(-1, _box_cox_term(line(-1, X, 1), 2 - p)), _box_cox_term(line(1, X, 1), p)
    return Univariate(name, values, knots=[0], terms=[[term] for term in terms], direction=1, domain=domain)


def _power(step: Any, table: Table, *, inverse: bool = False) -> Table:
    functions = [_power_curve(step, float(p), inverse=inverse) for p in step.lambdas_]
    if not step.standardize:
        return _each(table, functions)
    mean, scale = step._scaler.mean_, step._scaler.scale_  # The scaler has no public name.
    if inverse:
        return _each(table.scaled(Scaler(multiply=scale, add=mean)), functions)
    return _each(table, functions).scaled(Scaler(mean, scale))


def _ranks(quantiles: Array, references: Array, ends: Array, x: Array) -> Array:
    """At a value that several quantiles share, the rank is the middle of theirs."""
    ranks = 0.5 * (np.interp(x, quantiles, references) - np.interp(-x, -quantiles[::-1], -references[::-1]))
    return np.where(x <= ends[0], 0.0, np.where(x > ends[1], 1.0, ranks))


def _quantiles(quantiles: Array, references: Array, ends: Array, ranks: Array) -> Array:
    values = np.interp(ranks, references, quantiles)
    return np.where(ranks <= ends[0], quantiles[0], np.where(ranks > ends[1], quantiles[-1], values))


def _normal_scores(ranks: Array) -> Array:
    least = _QUANTILE_END - FLOAT64_STEP
    return special.ndtri(np.clip(ranks, least, 1 - least))


_NORMAL_SCORES = curves.rising(
    "A QuantileTransformer with a normal output",
    _normal_scores,
    None,
    turns=[_QUANTILE_END - FLOAT64_STEP, 0.5, 1 - (_QUANTILE_END - FLOAT64_STEP)],
)


def _quantile(step: Any, table: Table, *, inverse: bool = False) -> Table:
    if table.sparse or np.isnan(step.quantiles_).any():
        raise obstacle_in(step, "sparse input or a column that is always missing")
    normal = step.output_distribution == "normal"
    references = step.references_.astype(float)
    functions = []
    for quantiles in step.quantiles_.T.astype(float):
        inputs = references if inverse else quantiles
        ends = np.array([inputs[0], np.nextafter(inputs[-1], -np.inf)])
        if normal:
            ends[0] = edges(np.nextafter(inputs[:1], -np.inf), Scaler(subtract=_QUANTILE_END))[0]
            ends[1] = edges(inputs[-1:], Scaler(add=_QUANTILE_END))[0]
        jumps = np.nextafter(inputs[1:][np.diff(inputs) == 0], -np.inf)
        values = partial(_quantiles if inverse else _ranks, quantiles, references, ends)
        knots = np.clip(np.concatenate([inputs, jumps, ends]), ends.min(), ends.max())
        functions.append(Univariate("A QuantileTransformer", values, knots=knots, linear=True, direction=1))
    if inverse:
        return _each(table.bent(curves.NORMAL) if normal else table, functions)
    return _each(table, functions).bent(_NORMAL_SCORES) if normal else _each(table, functions)


def _refusing_blanks(table: Table) -> Table:
    return table.holding(
        replace(each, blank=None) if isinstance(each, Column) and not each.is_filled else each for each in table.columns
    )


def _bins(step: Any, table: Table) -> Table:
    table, parts = _refusing_blanks(table), []
    for k, own in enumerate(step.bin_edges_):
        values = np.arange(len(own) - 1.0)[:, None] if step.encode == "ordinal" else np.eye(len(own) - 1)
        thresholds = largest_left(own[1:-1], strict=True, dtype=step.dtype or np.float64)
        parts.append(table.take([k]).through(staircase(thresholds, values)))
    return joined(parts, sparse=step.encode == "onehot")


def _binarizer(step: Any, table: Table) -> Table:
    stump = staircase(np.array([float(step.threshold)]), np.eye(2)[:, 1:])
    table = _refusing_blanks(table)
    return joined([table.take([k]).through(stump) for k in range(len(table.columns))], sparse=table.sparse)


def _splines(step: Any, table: Table) -> Table:
    kept = {"constant": 1, "linear": 2, "continue": step.degree + 1, "error": 1}.get(step.extrapolation)
    if kept is None or step.degree == 0 or (step.degree == 1 and step.extrapolation == "linear"):
        raise obstacle_in(step, f"degree={step.degree} and extrapolation={step.extrapolation!r}")
    parts = []
    for k, basis in enumerate(step.bsplines_):
        knots = np.unique(basis.t[step.degree : -step.degree])
        inner = np.array([basis(knots, nu=m) / math.factorial(m) for m in range(step.degree + 1)])
        # The outer pieces go on from the ends, with the first `kept` of their coefficients.
        outer = inner[:, [0, -1]] * (np.arange(step.degree + 1) < kept)[:, None, None]
        coefficients = np.concatenate([outer[:, :1], inner[:, :-1], outer[:, 1:]], axis=1)
        domain = (knots[0], knots[-1]) if step.extrapolation == "error" else (-np.inf, np.inf)
        spline = curves.Spline(knots, coefficients[:, :, : None if step.include_bias else -1], domain)
        parts.append(table.take([k]).through(spline))
    return joined(parts, sparse=step.sparse_output)


RULES: dict[str, Callable[[Any, Table], Table]] = {
    "PolynomialFeatures": _polynomial,
    "PowerTransformer": _power,
    "QuantileTransformer": _quantile,
    "KBinsDiscretizer": _bins,
    "Binarizer": _binarizer,
    "SplineTransformer": _splines,
}
INVERSES: dict[str, Callable[[Any, Table], Table]] = {
    "PowerTransformer": partial(_power, inverse=True),
    "QuantileTransformer": partial(_quantile, inverse=True),
}
