"""Prove the best value of a network within the balls of 3,000 rows, beside stock OMLT; and of trees on real data."""

import multiprocessing
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pyomo.environ as pyo
from sklearn.neural_network import MLPRegressor

from pyomo_realistic import LOFRegion, PredictorBlock, RealisticConstraint

from .common import options, show, solve, timed
from .stock import network_block, plain_solve

#: Inputs, hidden layers, the number of seeds, and whether the optimum is flat.
SIZES = {
    "8-2x30": (8, (30, 30), 3, False),
    "8-3x64": (8, (64, 64, 64), 5, False),
    "4-4x200": (4, (200,) * 4, 1, False),
    "12-2x30": (12, (30, 30), 5, False),
    "7-2x30-flat": (7, (30, 30), 5, True),
}


def instance(width, layers, seed, rows=3000, flat=False):
    """Correlated rows in [-1, 1] and a network fitted to a wavy response, or to a plateau.

    The threshold 1.5 gives large balls.
    """
    rng = np.random.default_rng(seed)
    X = np.tanh(rng.normal(size=(rows, width)) @ rng.normal(size=(width, width)) / np.sqrt(width))
    y = (
        np.sin(3 * X @ rng.normal(size=width) / np.sqrt(width))
        + np.cos(2 * X @ rng.normal(size=width))
        + X[:, 0] * X[:, -1]
    )
    y = np.minimum(1, 2 - (X**2).sum(axis=1) / 3) if flat else y + 0.1 * rng.normal(size=rows)
    network = MLPRegressor(hidden_layer_sizes=layers, max_iter=150, random_state=0).fit(X, y)
    return network, LOFRegion(X, threshold=1.5)


def ours(network, region, bounds=(-1, 1)):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(network.n_features_in_), bounds=bounds)
    m.f = PredictorBlock(predictor=network, inputs=m.x)
    if region is not None:
        m.real = RealisticConstraint(inputs=m.x, region=region)
    m.best = pyo.Objective(expr=m.f.outputs[0], sense=pyo.maximize)
    return m


def stock(network, region, seconds):
    """The union of balls in its tight form, with one quadratic row."""
    m, centres, columns = pyo.ConcreteModel(), region.pieces.centres, range(network.n_features_in_)
    m.f = network_block(network.coefs_, network.intercepts_, [(-1.0, 1.0)] * len(columns))
    m.s, m.d, m.r = (
        pyo.Var(range(len(centres)), within=pyo.Binary),
        pyo.Var(columns),
        pyo.Var(within=pyo.NonNegativeReals),
    )
    choices = list(m.s.values())
    m.one = pyo.Constraint(expr=sum(choices) == 1)
    m.radius = pyo.Constraint(expr=m.r == region.radii @ choices)
    m.point = pyo.Constraint(
        columns, rule=lambda m, j: m.f.inputs[j] == centres[:, j] @ choices + region.scales[j] * m.d[j]
    )
    m.ball = pyo.Constraint(expr=sum(d**2 for d in m.d.values()) <= m.r**2)
    m.best = pyo.Objective(expr=m.f.outputs[0], sense=pyo.maximize)
    is_proved, found = plain_solve("scip_direct", m, seconds)
    return is_proved, pyo.value(m.best) if found else np.nan


def peer(arguments):
    rows = []
    for width in 2, 4, 8:
        network, region = instance(width, (30, 30), seed=10)
        seconds, results = solve(ours(network, region), method="exact", solver="highs")
        # SCIP can overrun its limit by minutes, so it runs in a process that can be ended.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            try:
                theirs, (is_proved, value) = pool.apply_async(timed, (stock, network, region, 60)).get(68)
            except multiprocessing.TimeoutError:
                theirs, is_proved, value = 60.0, False, np.nan
        rows.append(
            {
                "inputs": width,
                "status": results.solver.termination_condition,
                "value": f"{results.problem.lower_bound:.4f}",
                "seconds": seconds,
            }
            | {
                "stock proved": is_proved,
                "stock value": f"{value:.4f}",
                "stock seconds": theirs,
                "ratio": theirs / seconds,
            }
        )
    show("2x30 network, against stock OMLT on SCIP", rows)


def proved(model):
    seconds, results = solve(model, method="exact", solver="highs")
    value, gap = results.problem.lower_bound, results.problem.upper_bound / results.problem.lower_bound - 1
    return {
        "status": results.solver.termination_condition,
        "value": f"{value:.4f}",
        "gap": f"{gap:.2%}",
        "seconds": seconds,
    }


def sizes(arguments):
    rows = [
        {"inputs and network": name, "seed": seed} | proved(ours(*instance(width, layers, seed, flat=flat)))
        for name, (width, layers, seeds, flat) in SIZES.items()
        for seed in range(11, 11 + seeds)
        if any(fnmatch(f"{name}/{seed}", pattern) for pattern in arguments.only)
    ]
    show("Larger proofs, 60 s limit", rows)


def wide(arguments):
    rows = []
    for seed in range(11, 14):
        network, m = instance(50, (30,), seed)[0], pyo.ConcreteModel()
        m.f = network_block(network.coefs_, network.intercepts_, [(-1.0, 1.0)] * 50)
        m.best = pyo.Objective(expr=m.f.outputs[0], sense=pyo.maximize)
        theirs, (is_proved, _) = timed(plain_solve, "highs", m, 60)
        rows.append(
            proved(ours(network, None))
            | {"stock proved": is_proved, "stock value": f"{pyo.value(m.best):.4f}", "stock seconds": theirs}
        )
    show("50 inputs, one layer of 30 and no region, against stock OMLT on HiGHS", rows)


def trees(arguments):
    table = pd.read_csv(arguments.data / "decision" / "wine_quality_red.csv").to_numpy()
    X = table[:, :-1]
    model = import_module("lightgbm").LGBMRegressor(verbose=-1).fit(X, table[:, -1])
    rows = [
        {"region": region is not None} | proved(ours(model, region, lambda _, j: (X[:, j].min(), X[:, j].max())))
        for region in (None, LOFRegion(X))
    ]
    show("Default LightGBM on red wine, 11 free inputs", rows)


if __name__ == "__main__":
    parser = options(__doc__, data=False, parts=("peer", "sizes", "wide", "trees"))
    parser.add_argument("--data", type=Path, help="the folder of data sets, without which `trees` is left out")
    parser.add_argument("--only", nargs="+", default=["*"], help="patterns for `sizes`, as in '8-3x64/12' or '12-*'")
    given = parser.parse_args()
    for part in given.parts:
        if part != "trees" or given.data is not None:
            globals()[part](given)
