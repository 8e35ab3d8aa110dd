"""Random problems and counterfactuals that can be stated in any units."""

import copy
import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyomo.environ as pyo
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pyomo_realistic import (
    CounterfactualExplainer,
    EllipsoidRegion,
    HullRegion,
    LOFRegion,
    PredictorBlock,
    RealisticConstraint,
)
from tests.support import cloud, random_network

#: An integer input takes the values 0 to `LEVELS`.
LEVELS = 12


class Unit(NamedTuple):
    """`restated = offset + factor * plain`."""

    factor: float = 1.0
    offset: float = 0.0

    def to(self, plain):
        return self.offset + self.factor * plain

    def back(self, restated):
        return (restated - self.offset) / self.factor


def units(seed):
    """Draws units: plain ones without a seed. An offset leaves float64 at least seven digits of the range."""
    rng = np.random.default_rng([seed or 0, 1])

    def draw(least=1e-9, *, whole=False):
        if seed is None:
            return Unit()
        factor = 1.0 if whole else 10 ** rng.uniform(math.log10(least), 9)
        offset = rng.choice([0, -1, 1]) * min(factor * 10 ** rng.uniform(0, 9), 1e12)
        return Unit(factor, np.round(offset) if whole or least > 1 else offset)

    return draw


def scaler(columns):
    step = StandardScaler().fit(np.eye(2, len(columns)))
    step.scale_, step.mean_ = np.array(columns, dtype=float).T
    return step


def regressor_in(model, columns, output):
    outer = TransformedTargetRegressor(LinearRegression()).fit(np.eye(2, len(columns)), [0, 1])
    outer.regressor_, outer.transformer_ = make_pipeline(scaler(columns), model), scaler([output])
    return outer


def data_in(rng, seed, draw):
    """Plain rows with their response, and each column's kind and unit. A wide integer is real in plain units."""
    width = int(rng.integers(2, 5))
    X, y = copy.deepcopy(cloud(width, 80, seed % 50))
    kinds = rng.choice(["real", "integer", "wide"], width, p=[0.6, 0.2, 0.2])
    X[:, kinds == "integer"] = np.round(X[:, kinds == "integer"] * LEVELS) / LEVELS
    columns = [draw(1e7 if kind == "wide" else 1e-9, whole=kind == "integer") for kind in kinds]
    columns = [
        Unit(LEVELS, unit.offset) if kind == "integer" else unit for kind, unit in zip(kinds, columns, strict=True)
    ]
    whole = [unit.factor > 1 and kind != "real" for kind, unit in zip(kinds, columns, strict=True)]
    table = np.column_stack([unit.to(column) for unit, column in zip(columns, X.T, strict=True)])
    return X, y, np.where(whole, np.round(table), table), columns, whole


def problem(seed, restated):
    """A model, and the units of its objective. Its variables are `x`, an auxiliary `spare` and a binary `open`."""
    rng, draw = np.random.default_rng(seed), units(seed if restated else None)
    X, y, table, columns, whole = data_in(rng, seed, draw)
    width, output, spare, objective = len(columns), draw(), draw(), draw()
    model = [
        lambda: random_network([width, 8, 8, 1], seed),
        lambda: GradientBoostingRegressor(n_estimators=8, max_depth=2, learning_rate=0.3, random_state=0).fit(X, y),
        lambda: LinearRegression().fit(X, y),
    ][seed % 3]()
    m = pyo.ConcreteModel()
    m.x = pyo.Var(
        range(width),
        bounds=lambda m, j: (columns[j].to(0), columns[j].to(1)),
        within=lambda m, j: pyo.Integers if whole[j] else pyo.Reals,
    )
    m.f = PredictorBlock(predictor=regressor_in(model, columns, output), inputs=m.x)
    norm, shape = (1, 2, math.inf)[rng.integers(3)], rng.integers(6)
    if shape:
        region = {1: HullRegion, 2: EllipsoidRegion}.get(shape, lambda rows: LOFRegion(rows, threshold=1.3, norm=norm))
        m.real = RealisticConstraint(inputs=m.x, region=region(table))
    m.spare, m.open = pyo.Var(bounds=(spare.to(0), spare.to(1) if seed % 2 else None)), pyo.Var(within=pyo.Binary)
    terms = [*(unit.back(x) for unit, x in zip(columns, m.x.values(), strict=True)), output.back(m.f.outputs[0])]
    plain, m.rules = np.column_stack([X, model.predict(X)]), pyo.ConstraintList()
    for weights in rng.normal(size=(rng.integers(4), width + 1)):
        limit, relief = np.quantile(plain @ weights, 0.5) - rng.choice([0, 0, 0, 3]), rng.uniform(0, 0.3)
        body = weights @ terms - relief * m.open - (seed % 2 * 0.2) * spare.back(m.spare)
        m.rules.add(draw().factor * (body - limit) <= 0)
    if seed % 2 == 0:
        m.rules.add(spare.back(m.spare) >= terms[0] - 0.5)
    value = terms[-1] + rng.normal(size=width) @ terms[:-1] * rng.integers(2) - 0.1 * m.open - spare.back(m.spare)
    if seed % 7 == 0:
        value += terms[0] * terms[-1]
    m.obj = pyo.Objective(expr=objective.to(value), sense=pyo.maximize)
    return m, objective


def explanation(seed, restated):
    """An explanation, and whether the model's own `predict` accepts its answer."""
    rng, draw = np.random.default_rng(seed), units(seed if restated else None)
    X, y, table, columns, whole = data_in(rng, seed, draw)
    frame = pd.DataFrame(table).astype(dict.fromkeys(np.flatnonzero(whole), "int64"))
    if seed % 2:
        inner = [
            lambda: random_network([len(columns), 8, 8, 1], seed),
            lambda: GradientBoostingRegressor(n_estimators=8, max_depth=2, random_state=0).fit(X, y),
        ][seed // 2 % 2]()
        output, values = draw(), inner.predict(X)
        model, row = regressor_in(inner, columns, output), values.argmin()
        target = output.to(np.quantile(values, rng.uniform(0.3, 0.9)) + 1e-3), None
    else:
        inner = [
            LogisticRegression(C=100),
            MLPClassifier((6,), solver="lbfgs", alpha=0.1, max_iter=60, random_state=0),
            RandomForestClassifier(4, max_depth=4, random_state=0),
            GradientBoostingClassifier(n_estimators=6, max_depth=2, random_state=0),
        ][seed // 2 % 4].fit(X, y > np.median(y))
        model, row, target = make_pipeline(scaler(columns), inner), y.argmin(), True
    options = {"norm": (1, 2, math.inf)[rng.integers(3)], "immutable": [0] if rng.random() < 0.3 else []}
    explainer = CounterfactualExplainer(
        model, frame, region=LOFRegion(frame) if rng.random() < 0.3 else None, **options
    )
    e = explainer.explain(
        frame.iloc[[row]], target, method=rng.choice(["auto", "auto", "mip-obj", "mip-exp"]), time_limit=20
    )
    said = model.predict(e.counterfactuals.to_numpy()) if len(e.counterfactuals) else np.empty(0)
    return e, (said >= (target[0] if seed % 2 else 1)).all()
