"""The first paper's problems: maximise an output of an ERAN network over realistic images.

Results are saved in benchmarks/results, so an interrupted run resumes.
"""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyomo.environ as pyo
from sklearn.neighbors import LocalOutlierFactor

from pyomo_realistic import LOFRegion, PredictorBlock, RealisticConstraint, read_predictor

from . import baselines
from .common import Ledger, options, show, solve, timed

IMAGES = {"mnist": "mnist_train.npz", "cifar": "cifar10_train_first4000.npz"}
#: A network, an output, and the output that is subtracted from it.
SAMPLE = [
    ("mnist_relu_3_50", 3, None),
    ("mnist_relu_6_100", 3, None),
    ("mnist_relu_9_200", 7, None),
    ("cifar_relu_6_100", 1, None),
    ("mnist_relu_3_100", 8, 3),
    ("mnist_relu_6_200", 4, 9),
]


@cache
def region(data, images):
    return LOFRegion(
        np.load(data / "images" / IMAGES[images])["images"] / 255, n_neighbors=1, threshold=1.2, scale=None
    )


@cache
def predictor(data, name):
    return read_predictor(data / "nets" / "eran_plain" / f"{name}.onnx")


def weights(output, minus=None):
    return np.eye(10)[output] - (0 if minus is None else np.eye(10)[minus])


def model(network, balls, output, minus=None):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(network.features.width), bounds=(0, 1))
    m.f = PredictorBlock(predictor=network, inputs=m.x)
    m.real = RealisticConstraint(inputs=m.x, region=balls)
    m.best = pyo.Objective(expr=m.f.outputs[output] - (0 if minus is None else m.f.outputs[minus]), sense=pyo.maximize)
    return m


def ours(data, name, output, minus=None, **settings):
    m = model(predictor(data, name), region(data, name[:5]), output, minus)
    seconds, results = solve(m, **settings)
    return {"seconds": seconds, "value": results.problem.lower_bound, "point": [x.value for x in m.x.values()]}


def drawn(network, balls, costs):
    """The balls in the order of Algorithm 1's draws, with the bound of the paper's Theorem 4.3."""
    scores, pullback = network.linearise(balls.pieces.centres.astype(np.float32))
    bounds = scores @ costs + balls.radii * np.linalg.norm(
        pullback(np.tile(costs.astype(np.float32), (len(scores), 1))), axis=1
    )
    return np.argsort(-(bounds + np.random.default_rng(0).gumbel(size=len(bounds))))


def peer(data, method, name, output, minus, seconds):
    if method == "sampling":
        return ours(data, name, output, minus, method="sampling", time_limit=seconds)["value"]
    network, balls, costs = predictor(data, name).function, region(data, name[:5]), weights(output, minus)
    return baselines.run(method, network, costs, balls, drawn(network, balls, costs), seconds)


def quality(arguments):
    data, ledger = arguments.data, Ledger("eran_quality")
    table = pd.read_csv(arguments.reference or data.parent / "reference" / "eran_best_known.csv")
    runs = pd.DataFrame(
        ledger.get(key, lambda key=key: ours(data, *key, method="local"))
        for key in zip(table.network, table.output.tolist(), strict=True)
    )
    table["share"], table["seconds"], table["images"] = (
        runs.value / table.best_known,
        runs.seconds,
        table.network.str[:5],
    )
    for images, rows in table.groupby("images"):
        lof = LocalOutlierFactor(1, novelty=True, n_jobs=-1).fit(np.unique(region(data, images).points, axis=0))
        table.loc[rows.index, "lof"] = -lof.score_samples(np.array(runs.point[rows.index].tolist()))
    groups = [*table.groupby("network"), ("all", table)]
    show(
        'method="local" against the best known values',
        (
            {
                "network": name,
                "least share": f"{rows.share.min():.2%}",
                "mean share": f"{rows.share.mean():.2%}",
                "largest LOF": f"{rows.lof.max():.7f}",
                "median s": rows.seconds.median(),
            }
            for name, rows in groups
        ),
    )


def peers(arguments):
    def measure(*problem):
        mine = ours(arguments.data, *problem, method="local")
        theirs = {
            method: peer(arguments.data, method, *problem, 20 * mine["seconds"])
            for method in ("sampling", "Adam", "Adam, tuned")
        }
        return {
            "network": problem[0],
            "objective": " - ".join(f"y{j}" for j in problem[1:] if j is not None),
            "seconds": mine["seconds"],
            "local": mine["value"],
            **theirs,
        }

    ledger = Ledger("eran_peers")
    show(
        'method="local" against others given 20 times as long',
        [ledger.get(problem, measure, *problem) for problem in SAMPLE],
    )


def table1(arguments):
    data, ledger, seconds, rows = arguments.data, Ledger("eran_table1"), arguments.seconds, []
    for name in arguments.networks:
        for output in arguments.outputs:
            row = {"network": name, "output": output}
            mine = ledger.get(
                [name, output, seconds, "auto"],
                lambda name=name, output=output: ours(data, name, output, time_limit=seconds) | {"point": None},
            )
            row |= {"auto": mine["value"], "auto, s": mine["seconds"]}
            for method in ("sampling", *baselines.METHODS):
                row[method] = ledger.get(
                    [name, output, seconds, method], peer, data, method, name, output, None, seconds
                )
            rows.append(row)
    show(f"Table 1: the best realistic value in {seconds:g} s", rows)


def table2(arguments):
    balls, rows = region(arguments.data, "mnist").with_threshold(1), []
    for path in sorted((arguments.data / "nets" / "eran_plain").glob("mnist*")):
        patterns = predictor(arguments.data, path.stem).function.pattern(balls.pieces.centres)
        rows.append(
            {"network": path.stem, "anchors": len(balls.anchors), "polytopes": len(np.unique(patterns, axis=0))}
        )
    show("Table 2: realistic polytopes at threshold 1", rows)


def large(arguments):
    """The paper's two largest shapes, trained for one epoch. Memory is the whole process's peak."""
    import resource

    from sklearn.neural_network import MLPClassifier

    rows = []
    for images, depth in ("cifar", 7), ("mnist", 4):
        balls, labels = (region(arguments.data, images), np.load(arguments.data / "images" / IMAGES[images])["labels"])
        fitted = MLPClassifier((1024,) * depth, max_iter=1, random_state=0).fit(balls.points[:8000], labels[:8000])
        reading, network = timed(read_predictor, fitted)
        for method in "local", "auto":
            seconds, results = solve(model(network, balls, 3), method=method)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
            rows.append(
                {
                    "network": f"{balls.points.shape[1]}-1024x{depth}",
                    "read s": reading,
                    "method": method,
                    "status": results.solver.termination_condition,
                    "value": results.problem.lower_bound,
                    "seconds": seconds,
                    "peak GB": peak,
                }
            )
    show("Large networks", rows)


if __name__ == "__main__":
    parser = options(__doc__, parts=("large", "quality", "peers", "table2", "table1"))
    parser.add_argument("--reference", type=Path, help="eran_best_known.csv (default: in reference/ beside the data)")
    parser.add_argument("--seconds", type=float, default=60, help="Table 1's budget for each method")
    parser.add_argument(
        "--networks", nargs="+", default=["mnist_relu_3_50", "mnist_relu_6_100", "mnist_relu_9_200", "cifar_relu_4_100"]
    )
    parser.add_argument("--outputs", nargs="+", type=int, default=[0, 5])
    arguments = parser.parse_args()
    for part in arguments.parts:
        globals()[part](arguments)
