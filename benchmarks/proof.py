"""Prove the best realistic value of a network on 3,000 rows, beside one stock OMLT model of the same balls on SCIP."""

import multiprocessing

import numpy as np
import pyomo.environ as pyo
from sklearn.neural_network import MLPRegressor

from pyomo_realistic import LOFRegion, PredictorBlock, RealisticConstraint

from .common import options, show, solve, timed
from .stock import network_block, plain_solve


def instance(width, layers, seed, rows=3000):
    """Correlated rows in [-1, 1] and a network fitted to a wavy response. The threshold 1.5 gives large balls."""
    rng = np.random.default_rng(seed)
    X = np.tanh(rng.normal(size=(rows, width)) @ rng.normal(size=(width, width)) / np.sqrt(width))
    y = (
        np.sin(3 * X @ rng.normal(size=width) / np.sqrt(width))
        + np.cos(2 * X @ rng.normal(size=width))
        + X[:, 0] * X[:, -1]
    )
    network = MLPRegressor(hidden_layer_sizes=layers, max_iter=150, random_state=0).fit(
        X, y + 0.1 * rng.normal(size=rows)
    )
    return network, LOFRegion(X, threshold=1.5)


def ours(network, region):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(network.n_features_in_), bounds=(-1, 1))
    m.f = PredictorBlock(predictor=network, inputs=m.x)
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
    proved, found = plain_solve("scip_direct", m, seconds)
    return proved, pyo.value(m.best) if found else np.nan


def peer():
    rows = []
    for width in 2, 4, 8:
        network, region = instance(width, (30, 30), seed=10)
        seconds, results = solve(ours(network, region), method="exact", solver="highs")
        # SCIP can overrun its limit by minutes, so it runs in a process that can be ended.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            try:
                theirs, (proved, value) = pool.apply_async(timed, (stock, network, region, 60)).get(68)
            except multiprocessing.TimeoutError:
                theirs, proved, value = 60.0, False, np.nan
        rows.append(
            {
                "inputs": width,
                "status": results.solver.termination_condition,
                "value": f"{results.problem.lower_bound:.4f}",
                "seconds": seconds,
            }
            | {
                "stock proved": proved,
                "stock value": f"{value:.4f}",
                "stock seconds": theirs,
                "ratio": theirs / seconds,
            }
        )
    show("2x30 network, against stock OMLT on SCIP", rows)


def sizes():
    rows = []
    for width, layers, seeds in ((8, (30, 30), 3), (8, (64, 64, 64), 2), (4, (200,) * 4, 1), (12, (30, 30), 1)):
        for seed in range(11, 11 + seeds):
            seconds, results = solve(ours(*instance(width, layers, seed)), method="exact", solver="highs")
            gap = results.problem.upper_bound / results.problem.lower_bound - 1
            rows.append(
                {
                    "inputs": width,
                    "network": f"{len(layers)}x{layers[0]}",
                    "seed": seed,
                    "status": results.solver.termination_condition,
                    "gap": f"{gap:.2%}",
                    "seconds": seconds,
                }
            )
    show("Larger proofs, 60 s limit", rows)


if __name__ == "__main__":
    for part in options(__doc__, data=False, parts=("peer", "sizes")).parse_args().parts:
        globals()[part]()
