"""Counterfactuals on Adult, COMPAS and Credit, beside stock OMLT, plain SMT and DiCE."""

import itertools
import math

import numpy as np
import pandas as pd

from . import lending
from .common import options, show, timed
from .counterfactual_peers import Dice, StockOMLT, plain_smt

PAPER = (10, 10)
MODELS = {"2x10": PAPER, "2x100": (100, 100), "6x10": (10,) * 6, "forest": "forest"}
LIMIT = 10


def ours(job, model, queries, norm=1, **settings):
    """A row of results for each query. Validity is judged by the model's own `predict`."""
    explainer, rows = job.explainer(model, norm=norm), []
    for _, row in queries.iterrows():
        seconds, e = timed(explainer.explain, row, job.target, time_limit=LIMIT, **settings)
        rows.append(judged(job, model, row, e.counterfactuals, norm) | {"seconds": seconds, "proved": is_proved(e)})
    return pd.DataFrame(rows)


def is_proved(e):
    """Each of its answers."""
    return e.status in ("optimal", "infeasible") and "not proved" not in e.message


def judged(job, model, row, answers, norm=1):
    if answers is None or answers.empty:
        return {"found": False, "valid": False, "distance": np.nan}
    valid = bool((model.predict(answers) == job.target).all())
    return {"found": True, "valid": valid, "distance": job.distance(row, answers, norm).mean()}


def methods(data, count=100):
    """The four methods on the paper's network."""
    rows = []
    for name in lending.SETS:
        job, model = lending.task(data, name), lending.model(data, name, PAPER)
        runs = {
            method: ours(job, model, job.queries(model, count), method=method)
            for method in ("auto", "mip-obj", "mip-exp", "mip-sat")
        }
        for method, run in runs.items():
            difference = (run.distance - runs["auto"].distance)[run.proved].abs().max()
            counts = {column: int(run[column].sum()) for column in ("found", "valid", "proved")}
            rows.append(
                {
                    "data": name,
                    "method": method,
                    **counts,
                    "median ms": 1000 * run.seconds.median(),
                    "largest difference from auto": difference,
                }
            )
    show(f"Methods, {count} queries a set", rows)


def enumeration(data, count=100):
    job, model, rows = lending.task(data, "compas"), lending.model(data, "compas", PAPER), []
    grid = pd.DataFrame(
        itertools.product(*(range(job.X[name].min(), job.X[name].max() + 1) for name in job.X)), columns=job.X.columns
    )
    valid, queries = grid[model.predict(grid) == job.target], job.queries(model, count)
    for norm in (0, 1, 2, math.inf):
        nearest = [job.distance(row, valid, norm).min() for _, row in queries.iterrows()]
        runs = {method: ours(job, model, queries, norm, method=method) for method in ("auto", "mip-exp")}
        rows.append(
            {"norm": str(norm)}
            | {
                f"equal, {method}": int(np.isclose(run.distance, nearest, atol=1e-9).sum())
                for method, run in runs.items()
            }
        )
    show(f"COMPAS against exhaustive enumeration, {count} queries", rows)


def stock(data, count=7):
    """A stock run that reaches the limit counts as the limit, so those ratios are lower bounds."""
    rows = []
    for name, (title, layers) in itertools.product(lending.SETS, MODELS.items()):
        job, model = lending.task(data, name), lending.model(data, name, layers)
        queries, peer, theirs = job.queries(model, count), StockOMLT(job, model), []
        mine = ours(job, model, queries)
        for _, row in queries.iterrows():
            seconds, (answer, proved) = timed(peer.explain, row, 5)
            theirs.append(judged(job, model, row, answer) | {"seconds": seconds, "proved": proved})
        theirs = pd.DataFrame(theirs)
        rows.append(
            {
                "data": name,
                "model": title,
                "median ms": 1000 * mine.seconds.median(),
                "stock median ms": 1000 * theirs.seconds.median(),
            }
            | {
                "ratio": theirs.seconds.median() / mine.seconds.median(),
                "worst ms": 1000 * mine.seconds.max(),
                "stock worst ms": 1000 * theirs.seconds.max(),
            }
            | {column: f"{mine[column].sum()} / {theirs[column].sum()}" for column in ("proved", "valid")}
        )
    show(f"Against stock OMLT on HiGHS, {count} queries (counts: ours / stock)", rows)


def scaling(data, count=30):
    job, rows = lending.task(data, "adult"), []
    for layers in [(10,) * depth for depth in range(1, 10)] + [(width, width) for width in range(20, 381, 60)]:
        model = lending.model(data, "adult", layers)
        run = ours(job, model, job.queries(model, count))
        rows.append(
            {
                "network": f"{len(layers)}x{layers[0]}",
                "proved in 10 s": f"{run.proved.mean():.0%}",
                "median ms": 1000 * run.seconds.median(),
                "worst s": run.seconds.max(),
            }
        )
    show(f"Scaling on Adult, {count} queries", rows)


def smt(data, count=3):
    rows = []
    for name in lending.SETS:
        job, model = lending.task(data, name), lending.model(data, name, PAPER)
        queries = job.queries(model, count)
        seconds, distances = zip(*(timed(plain_smt, job, model, row, 10) for _, row in queries.iterrows()), strict=True)
        mine = {
            f"{method} s": ours(job, model, queries, method=method).seconds.median() for method in ("auto", "mip-sat")
        }
        rows.append(
            {
                "data": name,
                **mine,
                "plain SMT s": np.median(seconds),
                "plain SMT finished in 10 s": sum(d is not None for d in distances),
            }
        )
    show(f"Against plain SMT, medians of {count} queries", rows)


def dice(data, count=7, peers=("random", "genetic", "kdtree")):
    rows = []
    for name, wanted in itertools.product(("adult", "credit"), (1, 4)):
        job, model = lending.task(data, name), lending.model(data, name, PAPER)
        queries = job.queries(model, count)
        runs = {"ours": ours(job, model, queries, count=wanted)}
        for method in peers:
            peer = Dice(job, model, method)
            answers = [(row, *timed(peer.explain, row, wanted)) for _, row in queries.iterrows()]
            runs[f"DiCE {method}"] = pd.DataFrame(
                judged(job, model, row, found) | {"seconds": seconds} for row, seconds, found in answers
            )
        for method, run in runs.items():
            ratio = (run.distance / runs["ours"].distance).median()
            rows.append(
                {
                    "data": name,
                    "answers": wanted,
                    "method": method,
                    "valid": int(run.valid.sum()),
                    "proved": int(run.proved.sum()) if "proved" in run else 0,
                    "median ms": 1000 * run.seconds.median(),
                    "distance / ours": ratio,
                }
            )
    show(f"Against DiCE, {count} queries", rows)


def fastest_dice(data, count=30):
    """DiCE's other methods take many times as long as its random one."""
    dice(data, count, ["random"])


PARTS = {part.__name__: part for part in (methods, enumeration, stock, scaling, smt, dice, fastest_dice)}

if __name__ == "__main__":
    parser = options(__doc__, parts=PARTS)
    parser.add_argument("--queries", type=int, help="in place of each part's own number")
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part](arguments.data, *filter(None, [arguments.queries]))
