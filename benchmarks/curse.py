"""How good are the decisions in truth? Regions compared on known functions, and on the diet problem.

`tune` chose the default threshold, on three functions and its own seeds. `report` uses the other four.
Results are saved in benchmarks/results, so an interrupted run resumes.
"""

import copy
import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pyomo.environ as pyo
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pyomo_realistic import EllipsoidRegion, HullRegion, LOFRegion, PredictorBlock, RealisticConstraint, error_margin

from . import problems
from .common import Ledger, options, show, solve
from .truths import TRUTHS

TUNING = ("Beale", "Griewank", "Quintic")
KINDS, SHAPES, SECONDS = ("network", "trees"), ("uniform", "cloud"), 2


def altered(region, keep=slice(None), cap=np.inf):
    """A candidate rule: some of the region's balls, with their radii capped."""
    region, pieces = copy.copy(region), region.pieces
    region.pieces = replace(
        pieces, centres=pieces.centres[keep], radii=np.minimum(pieces.radii, cap)[keep], anchors=pieces.anchors[keep]
    )
    return region


def candidates(X, y):
    low = LOFRegion(X, threshold=1.2)
    labels = y[low.anchors]
    rules = {
        "1.2, radii capped at their median": altered(low, cap=np.median(low.radii)),
        "1.2, best tenth of the labels": altered(low, labels <= np.quantile(labels, 0.1)),
    }
    return {"box": None} | {f"threshold {t}": low.with_threshold(t) for t in (1.2, 1.35, 1.5)} | rules


def rivals(X, y):
    paper = LOFRegion(X, n_neighbors=1, threshold=1.2, scale=None)
    return {
        "box": None,
        "paper's balls": paper,
        "default": LOFRegion(X),
        "hull": HullRegion(X),
        "extended hull": HullRegion(X, y),
        "ellipsoid": EllipsoidRegion(X),
    }


def confine(m, region):
    m.del_component("real")
    if region is not None:
        m.real = RealisticConstraint(inputs=m.x, region=region, outputs=m.f.outputs if region.n_targets else None)


def fit(kind, X, y, seed):
    return TransformedTargetRegressor(
        make_pipeline(StandardScaler(), problems.regressor(kind, seed=seed)), transformer=StandardScaler()
    ).fit(X, y)


def trial(regions, name, shape, kind, seed):
    truth = TRUTHS[name]
    X, y = truth.sample(shape, 1000, seed)
    model, m = fit(kind, X, y, seed), pyo.ConcreteModel()
    m.x = pyo.Var(range(X.shape[1]), bounds=lambda _, j: (X[:, j].min(), X[:, j].max()))
    m.f = PredictorBlock(predictor=model, inputs=m.x)
    m.least = pyo.Objective(expr=m.f.outputs[0])
    answers = {"best row": (0.0, X[y.argmin()])}
    for title, region in regions(X, y).items():
        confine(m, region)
        seconds, results = solve(m, time_limit=SECONDS)
        found = np.isfinite(results.problem.upper_bound)
        answers[title] = seconds, np.array([x.value if found else np.nan for x in m.x.values()])
    return [
        {
            "function": name,
            "shape": shape,
            "model": kind,
            "region": title,
            "seconds": seconds,
            "regret": truth.regret(point),
        }
        | {
            "error": abs(model.predict([point])[0] - truth.function(point[None])[0])
            if np.isfinite(point).all()
            else np.nan
        }
        for title, (seconds, point) in answers.items()
    ]


def study(title, regions, names, seeds):
    """Each figure is a median over seeds, divided by the box's in the same setting."""
    ledger, settings = Ledger(f"curse_{title}"), ["function", "shape", "model"]
    runs = pd.DataFrame(
        row for key in itertools.product(names, SHAPES, KINDS, seeds) for row in ledger.get(key, trial, regions, *key)
    )

    def relative(column, share):
        table = (
            runs.fillna(np.inf)
            .groupby([*settings, "region"], sort=False)[column]
            .quantile(share, interpolation="higher" if share > 0.5 else "midpoint")
            .unstack(sort=False)
        )
        return table.div(table["box"], axis=0)

    regret = relative("regret", 0.5)
    summary = {
        "regret": regret.median(),
        **{f"regret, {shape}": regret.xs(shape, level="shape").median() for shape in SHAPES},
    }
    summary |= {
        "regret, worst tenth": relative("regret", 0.9).median(),
        "error": relative("error", 0.5).median(),
        "error, worst tenth": relative("error", 0.9).median(),
    }
    summary |= {
        "median s": runs.groupby("region").seconds.median(),
        "worst tenth s": runs.groupby("region").seconds.quantile(0.9),
    }
    show(
        f"{title}: medians over settings", pd.DataFrame(summary).loc[regret.columns].rename_axis("region").reset_index()
    )
    show(f"{title}: regret in each setting", regret.reset_index())


def tune(arguments):
    study("tune", candidates, TUNING, range(100, 110))


def report(arguments):
    study("report", rivals, [name for name in TRUTHS if name not in TUNING], range(10))


def diet_trial(data, kind, seed):
    X, y = problems.diet_rows(data, 1000, seed)
    X_fit, X_held, y_fit, y_held = train_test_split(X, y, test_size=0.2, random_state=seed)
    whole, part, rows = fit(kind, X, y, seed), fit(kind, X_fit, y_fit, seed), []
    recipes = {title: (whole, region, 0.5) for title, region in rivals(X, y).items()}
    # The recipe's threshold and level were chosen on the seeds 100 to 119.
    recipes["recipe"] = part, LOFRegion(X, threshold=1.25), 0.5 + error_margin(part, X_held, y_held)
    for title, (model, region, least) in recipes.items():
        m = problems.diet(data, X, model, least)
        confine(m, region)
        seconds, results = solve(m, time_limit=4)
        cost = results.problem.upper_bound
        truth = problems.palatability([m.x[food].value for food in X]) if np.isfinite(cost) else np.nan
        rows.append({"model": kind, "region": title, "cost": cost, "palatability": truth, "seconds": seconds})
    return rows


def diet(arguments):
    ledger = Ledger("curse_diet")
    keys = itertools.product(KINDS, range(arguments.first_seed, arguments.first_seed + 10))
    runs = pd.DataFrame(row for key in keys for row in ledger.get(key, diet_trial, arguments.data, *key))
    figures = {
        "mean cost": ("cost", "mean"),
        "mean palatability": ("palatability", "mean"),
        "least": ("palatability", "min"),
        "palatable of 10": ("palatability", lambda values: int((values >= 0.5).sum())),
        "median s": ("seconds", "median"),
    }
    show("Diet: 1,000 rows, 10 seeds", runs.groupby(["model", "region"], sort=False).agg(**figures).reset_index())


if __name__ == "__main__":
    parser = options(__doc__, parts=("tune", "report", "diet"))
    parser.add_argument("--first-seed", type=int, default=0, help="for the diet problem")
    arguments = parser.parse_args()
    for part in arguments.parts:
        globals()[part](arguments)
