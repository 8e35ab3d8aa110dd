"""Recourse for held-out rejected applicants. Each answer is judged by the model's own `predict`."""

import numpy as np
import pandas as pd

from pyomo_realistic import CounterfactualExplainer, LOFRegion

from .applicants import book, lender
from .common import options, show, timed
from .counterfactual_peers import Dice
from .counterfactuals import is_proved
from .lending import Task

SETS = "adult", "credit"
SAMPLES = 500


def run(explainer, model, queries, **settings):
    """A row for each query. The first call makes the model's tables, and is not timed."""
    explainer.explain(queries.iloc[[-1]], time_limit=0.2)
    rows = []
    for i in range(len(queries)):
        seconds, e = timed(explainer.explain, queries.iloc[[i]], **settings)
        valid = bool(e.distances) and bool(model.predict(e.counterfactuals).all())
        rows.append({"e": e, "seconds": seconds, "answered": valid, "proved": is_proved(e), "distance": e.distance})
    return pd.DataFrame(rows)


def summary(results):
    counts = {column: f"{results[column].sum()} of {len(results)}" for column in ("answered", "proved")}
    return counts | {"median ms": 1000 * results.seconds.median(), "worst s": results.seconds.max()}


def cases(arguments, sets=SETS, kinds=()):
    for name in arguments.sets or sets:
        for kind in arguments.models or kinds:
            rows, model = book(arguments.data, name), lender(arguments.data, name, kind)
            yield {"data": name, "model": kind}, rows, model, rows.rejected(model, arguments.queries)


def regions(arguments):
    table = []
    for title, rows, model, queries in cases(arguments, kinds=("booster", "forest")):
        seconds, explainer = timed(CounterfactualExplainer, model, rows.X, immutable=rows.immutable, region=True)
        results = run(explainer, model, queries, time_limit=5)
        inside = sum(explainer.region.contains(e.counterfactuals).sum() for e in results.e if e.distances)
        usual = explainer.region.contains(queries).sum()
        table.append(title | summary(results) | {"in the region": inside, "queries in it": usual, "set-up s": seconds})
    show("With region=True", table)


def misses(e, rows, model):
    """Whether a corner or a random point of the answer's box is rejected."""
    rng, points = np.random.default_rng(0), e.counterfactuals.iloc[[0] * SAMPLES].reset_index(drop=True)
    for name in set(e.changes.index) & set(rows.tolerance):
        shifts = np.clip(rng.uniform(-1.5, 1.5, SAMPLES), -1, 1) * rows.tolerance[name]
        shifts = shifts.round() if rows.X[name].dtype.kind == "i" else shifts
        ends = min(rows.X[name].min(), e.query[name][0]), max(rows.X[name].max(), e.query[name][0])
        points[name] = np.clip(points[name] + shifts, *ends)
    return not model.predict(points).all()


def tolerance(arguments):
    table = []
    for title, rows, model, queries in cases(arguments, kinds=("booster", "forest", "network")):
        plain, robust = (
            run(CounterfactualExplainer(model, rows.X, immutable=rows.immutable, **own), model, queries, time_limit=5)
            for own in ({}, {"tolerance": rows.tolerance})
        )
        missed = [sum(misses(e, rows, model) for e in each.e if e.distances) for each in (robust, plain)]
        ratios = {
            f"{name} over plain": robust[name].median() / plain[name].median() for name in ("seconds", "distance")
        }
        table.append(title | summary(robust) | ratios | dict(zip(("miss", "plain miss"), missed, strict=True)))
    show(f"With tolerance. An answer misses if one of {SAMPLES} points of its box is rejected", table)


def proofs(arguments):
    table = []
    for title, rows, model, queries in cases(arguments, (*SETS, "dummies", "wide"), ("500 trees", "forest")):
        for name, settings in {"none": None, "LOFRegion(X)": {}, "coverage=0.9": {"coverage": 0.9}}.items():
            if settings is None or title["data"] in SETS:
                region = None if settings is None else LOFRegion(rows.X, **settings)
                explainer = CounterfactualExplainer(model, rows.X, immutable=rows.immutable, region=region)
                table.append(title | {"region": name} | summary(run(explainer, model, queries, time_limit=5)))
    show("Proofs within 5 s", table)


def dice(arguments):
    """DiCE's random method is its fastest. Every feature may change, as by default in both."""
    table = []
    for title, rows, model, queries in cases(arguments, kinds=("booster", "forest", "neighbours")):
        words = list(rows.X.select_dtypes(exclude="number"))
        count, explainer = 1 if title["model"] == "neighbours" else 4, CounterfactualExplainer(model, rows.X)
        ours, peer = (
            run(explainer, model, queries, count=count, time_limit=10),
            Dice(Task(rows.X, rows.y, words, {}, 1), model, "random"),
        )
        seconds, found = zip(*(timed(peer.explain, row, count) for _, row in queries.iterrows()), strict=True)
        spans, distances = rows.X.drop(columns=words).agg(np.ptp), []
        for (_, row), answers in zip(queries.iterrows(), found, strict=True):
            answers = queries[:0] if answers is None else answers[model.predict(answers) == 1]
            steps = (answers[spans.index] - row[spans.index]).abs() / spans
            distances.append((steps.sum(axis=1) + (answers[words] != row[words]).sum(axis=1)).mean() / len(row))
        ratios = np.array(distances, dtype=float) / [np.mean(e.distances) for e in ours.e]
        theirs = {"DiCE ms": 1000 * np.median(seconds), "DiCE's distance over ours": np.nanmedian(ratios)}
        table.append(title | {"answers": count} | summary(ours) | theirs | {"DiCE nearer": (ratios < 1).sum()})
    show("Against DiCE", table)


PARTS = {part.__name__: part for part in (regions, tolerance, proofs, dice)}

if __name__ == "__main__":
    parser = options(__doc__, parts=PARTS)
    parser.add_argument("--queries", type=int, default=100)
    parser.add_argument("--sets", nargs="+", help="any of adult, credit, dummies, wide")
    parser.add_argument("--models", nargs="+", help="any of booster, '500 trees', forest, network, neighbours")
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part](arguments)
