"""Each feature at its usual size and at ten times that, with peak memory, and the encodings beside stock OMLT."""

import subprocess
import sys
import tracemalloc
from functools import cache, partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pyomo.environ as pyo
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor

from pyomo_realistic import (
    CounterfactualExplainer,
    LOFRegion,
    PredictorBlock,
    RealisticConstraint,
    frontier,
    read_predictor,
)

from . import regions
from .common import options, show, solve, timed
from .stock import forest_block, forest_graph, network_block

transform = pyo.TransformationFactory("realistic.mip")


@cache
def table(rows, width=6):
    rng = np.random.default_rng(0)
    X = np.tanh(rng.normal(size=(rows, width)) @ rng.normal(size=(width, width)) / width**0.5)
    return X, np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2] + X[:, -1] + 0.1 * rng.normal(size=rows)


@cache
def fitted(kind, size=1):
    X, y = table(2000)
    if kind == "network":
        return MLPRegressor(hidden_layer_sizes=(30, 30 * size), max_iter=60, random_state=0).fit(X, y)
    if kind == "classifier":
        return MLPClassifier((20, 20), max_iter=60, random_state=0).fit(X, y > 0.5)
    if kind == "scikit-learn trees":
        return GradientBoostingRegressor(n_estimators=100 * size).fit(X, y)
    if kind == "LightGBM":
        return import_module("lightgbm").LGBMRegressor(n_estimators=100 * size, verbose=-1).fit(X, y)
    if kind == "XGBoost":
        return import_module("xgboost").XGBRegressor(n_estimators=100 * size).fit(X, y)
    if kind == "ONNX":
        return import_module("skl2onnx").to_onnx(fitted("network", size), X[:1].astype(np.float32))
    nn = import_module("torch").nn
    return nn.Sequential(nn.Linear(6, 30), nn.ReLU(), nn.Linear(30, 30 * size), nn.ReLU(), nn.Linear(30 * size, 1))


def model(predictor, region=None, width=6, copies=1, bounds=(-1, 1)):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(copies), range(width), bounds=bounds)
    m.f = PredictorBlock(range(copies), predictor=predictor, inputs=lambda m, i: [m.x[i, j] for j in range(width)])
    if region is not None:
        m.real = RealisticConstraint(
            range(copies), region=region, inputs=lambda m, i: [m.x[i, j] for j in range(width)]
        )
    m.best = pyo.Objective(expr=sum(block.outputs[0] for block in m.f.values()), sense=pyo.maximize)
    return m


def features(size):
    """Each feature's title, which says what grows, and a call."""
    X, network = table(3000 * size)[0], fitted("network")
    for norm in 2, 1, np.inf:
        yield f"fit a region, l{norm} (3,000 rows)", partial(LOFRegion, X, norm=norm)
    region = LOFRegion(X)
    yield "score (3,000 rows)", partial(region.score, X + 0.01)
    for kind in "network", "ONNX", "torch", "scikit-learn trees", "LightGBM", "XGBoost":
        yield (
            f"read {kind} ({'1,100 weights' if kind in ('network', 'ONNX', 'torch') else '100 trees'})",
            partial(read_predictor, fitted(kind, size)),
        )
    yield "declare both blocks (100 copies)", partial(model, network, region, copies=100 * size)
    yield "transformation (3,000 rows)", partial(transform.create_using, model(network, region))
    for method in "local", "sampling", "exact", "auto":
        yield (f"{method}, network (3,000 rows)", partial(solve, model(network, region), method=method, samples=50))
    for method in "local", "auto":
        yield (
            f"{method}, 100 trees (3,000 rows)",
            partial(solve, model(fitted("scikit-learn trees"), region), method=method),
        )
    yield "frontier, 3 thresholds (3,000 rows)", partial(frontier, model(network, region), [1.2, 1.35, 1.5])
    explainer = CounterfactualExplainer(fitted("classifier"), X)
    yield "build an explainer (3,000 rows)", partial(CounterfactualExplainer, fitted("classifier"), X)
    yield "explain (3,000 rows)", partial(explainer.explain, table(3000)[0][0], "opposite")
    for n_jobs in 1, 2:
        yield (
            f"explain_many, n_jobs={n_jobs} (10 queries)",
            partial(explainer.explain_many, table(3000)[0][: 10 * size], "opposite", n_jobs=n_jobs),
        )


def measure(call):
    """Peak megabytes from a first run, which also warms up, and seconds from a second."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    return timed(call)[0], peak


def growth():
    imports = {
        name: min(timed(subprocess.run, [sys.executable, "-c", f"import {name}"], check=True)[0] for _ in range(3))
        for name in ("pyomo_realistic", "pyomo.environ, omlt.neuralnet, sklearn.neighbors, pandas")
    }
    show("Import", ({"import": name, "seconds": seconds} for name, seconds in imports.items()))
    rows = []
    for (title, usual), (_, large) in zip(features(1), features(10), strict=True):
        (seconds, peak), (more_seconds, more_peak) = measure(usual), measure(large)
        rows.append(
            {
                "feature (usual size)": title,
                "ms": 1000 * seconds,
                "MB": peak,
                "ms at 10x": 1000 * more_seconds,
                "MB at 10x": more_peak,
            }
        )
    show("Usual size and ten times that", rows)


def encodings():
    X = np.random.default_rng(0).random((20_000, 784))
    network = MLPRegressor(hidden_layer_sizes=(200,) * 9, max_iter=1, random_state=0).fit(X[:200], X[:200, :10])
    forest = RandomForestRegressor(500, max_depth=8, max_features=4, max_samples=10_000, n_jobs=-1, random_state=0).fit(
        X[:, :20], X[:, :20].sum(axis=1)
    )
    rows = []
    for title, predictor, width, stock in (
        ("784-200x9-10 network", network, 784, partial(network_block, network.coefs_, network.intercepts_)),
        ("500 trees of depth 8", forest, 20, partial(forest_block, forest_graph(forest))),
    ):
        seconds = timed(
            lambda predictor=predictor, width=width: transform.apply_to(model(predictor, width=width, bounds=(0, 1)))
        )[0]
        theirs = timed(stock, [(0.0, 1.0)] * width)[0]
        rows.append({"model": title, "read and encode, s": seconds, "stock OMLT, s": theirs, "ratio": theirs / seconds})
    show("The full encoding", rows)


if __name__ == "__main__":
    parser = options(__doc__, data=False, parts=("growth", "encodings", "regions"))
    parser.add_argument("--data", type=Path, help="the folder that holds images/, to time regions on them too")
    arguments = parser.parse_args()
    for part in arguments.parts:
        if part == "regions":
            show("Regions against scikit-learn", map(regions.measure, regions.cases(arguments.data)))
        else:
            globals()[part]()
