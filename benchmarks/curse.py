"""How good are the decisions in truth? Remedies compared on known functions, and on the diet problem.

`tune` uses four functions and seeds of its own. `objective`, `constraint` and `speed` use the other six.
Results are saved in benchmarks/results, so an interrupted run resumes.
"""

import itertools

import numpy as np
import pandas as pd
import pyomo.environ as pyo
from scipy.stats import gmean

from . import problems
from .common import Ledger, options, show, solve
from .remedies import Remedies, keep_below
from .truths import TRUTHS

TUNING = ("Beale", "Griewank", "Quintic", "Terraces")
REPORTED = tuple(name for name in TRUTHS if name not in TUNING)
KINDS, SHAPES, NOISES, COUNTS = ("network", "trees"), ("uniform", "cloud"), (0.1, 0.5), (300, 1000, 3000)
SETTING = ["function", "shape", "model", "noise", "rows"]
#: Added to each mean regret, in standard deviations, so that one near zero does not decide a geometric mean.
FLOOR = 0.002
#: A committee spends what its local search leaves on a proof, which changes few answers, so it gets less.
SECONDS, COMMITTEE_SECONDS, LONG_SECONDS = 2, 1, 4


def settings(names, *, full):
    """Each function, shape and model: with every noise and size, or with one of them in rotation."""
    samplings = list(itertools.product(NOISES, COUNTS))
    for f, name in enumerate(names):
        for k, (shape, kind) in enumerate(itertools.product(SHAPES, KINDS)):
            turn = samplings[(f + k + k // 2) % len(samplings)]
            yield from ((name, shape, kind, *sampling) for sampling in (samplings if full else [turn]))


def within_box(X):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(X.shape[1]), bounds=lambda _, j: (X[:, j].min(), X[:, j].max()))
    return m


def answer(m, seconds=None):
    """The seconds taken, the objective and the decisions, which are NaN without an answer."""
    is_committee = any(block.predictor.caution for block in m.f.values())
    seconds, results = solve(m, time_limit=seconds or (COMMITTEE_SECONDS if is_committee else SECONDS))
    found = np.isfinite(value := results.problem.upper_bound)
    return seconds, value if found else np.nan, np.array([x.value if found else np.nan for x in m.x.values()])


def objective_row(remedy, truth, X, y, seed):
    """Minimise the learned value. Optimism is the truth less the value that was minimised."""
    seconds, value, point = 0.0, y.min(), X[y.argmin()]
    if remedy is not None:
        m = within_box(X)
        m.least = pyo.Objective(expr=remedy(m))
        seconds, value, point = answer(m)
    deviation = truth.function(X).std()
    optimism = (truth.function(point[None])[0] - value) / deviation
    return {"seconds": seconds, "regret": truth.regret(point) / deviation, "optimism": optimism, "x": point.tolist()}


def constraint_row(remedy, truth, X, y, seed):
    """Minimise a random linear cost, in its standard deviations, with the learned value below its true median."""
    prices = np.random.default_rng(seed).normal(size=X.shape[1]) / X.std(axis=0)
    prices /= (X @ prices).std()
    cap, m = np.median(truth.function(X)), within_box(X)
    m.cost = pyo.Objective(expr=prices @ list(m.x.values()))
    keep_below(m, remedy(m), cap)
    seconds, cost, point = answer(m)
    met = float(truth.function(point[None])[0] <= cap) if np.isfinite(cost) else np.nan
    return {"seconds": seconds, "cost": cost, "met": met}


def truth_of(name, kind):
    """Within the trees' best cell, solvers favour zero, so an optimum there is moved."""
    truth = TRUTHS[name]
    return truth.moved() if kind == "trees" and not any(truth.best) else truth


def wanted(remedies, arguments):
    return [(title, remedy) for title, remedy in remedies.items() if title in (arguments.rules or remedies)]


def runs_of(rules, measure, names, seeds, arguments):
    """A row for each seed, setting and rule. The rules of one trial share their fitted models."""
    ledger, rows = Ledger(f"curse_{measure.__name__}s"), []
    for seed, setting in itertools.product(seeds, settings(names, full=arguments.full)):
        name, shape, kind, noise, count = setting
        truth = truth_of(name, kind)
        X, y = truth.sample(shape, count, seed, noise)
        for title, remedy in wanted(rules(Remedies(X, y, kind, seed)), arguments):
            row = ledger.get([seed, *setting, title], measure, remedy, truth, X, y, seed)
            rows.append(dict(zip(SETTING, setting, strict=True)) | {"seed": seed, "rule": title} | row)
    return pd.DataFrame(rows)


def show_regret(title, runs):
    """Each setting's regret over its seeds, as a share of the box's."""

    def shares(summarise):
        table = summarise(runs.groupby([*SETTING, "rule"], sort=False).regret).unstack(sort=False) + FLOOR
        return table.div(table["box"], axis=0)

    mean, by_rule = shares(lambda regrets: regrets.mean()), runs.groupby("rule", sort=False)
    summary = {
        "regret": mean.apply(gmean),
        **{kind: mean.xs(kind, level="model").apply(gmean) for kind in KINDS},
        "median": shares(lambda regrets: regrets.median()).apply(gmean),
        "worst tenth": shares(lambda regrets: regrets.quantile(0.9)).apply(gmean),
        "optimism": by_rule.optimism.mean(),
        "answered": by_rule.regret.agg(lambda regrets: regrets.notna().mean()),
        "median s": by_rule.seconds.median(),
    }
    show(f"{title}: geometric means over settings", pd.DataFrame(summary).rename_axis("rule").reset_index())
    show(f"{title}: mean regret in each setting", mean.reset_index())


def tune(arguments):
    seeds = [100 + seed for seed in arguments.seeds]
    show_regret("tune", runs_of(Remedies.for_tuning, objective_row, TUNING, seeds, arguments))


def objective(arguments):
    runs = runs_of(Remedies.for_objective, objective_row, REPORTED, arguments.seeds, arguments)
    show_regret("objective", runs)
    show("objective: mean optimism", runs.pivot_table("optimism", "function", "rule", sort=False).reset_index())


def constraint(arguments):
    runs = runs_of(Remedies.for_constraint, constraint_row, REPORTED, arguments.seeds, arguments)
    costs, by_rule = runs.pivot_table("cost", ["seed", *SETTING], "rule"), runs.groupby("rule", sort=False)
    extra = costs.sub(costs["committee"], axis=0)
    summary = {
        "truly met": by_rule.met.mean(),
        "answered": by_rule.met.agg(lambda met: met.notna().mean()),
        "cost above the committee's": extra.mean(),
        "its standard error": extra.sem(),
        "median s": by_rule.seconds.median(),
    }
    show("constraint: costs are compared where both rules answered", pd.DataFrame(summary).reset_index())


def speed_row(remedy, truth, X, y, seed):
    """The seconds of the whole solve, and those until its answer was within 1% of its last."""
    m = within_box(X)
    m.least = pyo.Objective(expr=remedy(m))
    seconds, results = solve(m, time_limit=LONG_SECONDS)
    history, best = results.history, results.problem.upper_bound
    near = history.seconds[history.incumbent <= best + 0.01 * abs(best)].min()
    return {"seconds": seconds, "near": near, "proved": pyo.check_optimal_termination(results)}


def speed(arguments):
    """On the first seed."""
    runs = runs_of(Remedies.for_speed, speed_row, REPORTED, arguments.seeds[:1], arguments).set_index(SETTING)
    runs = runs.join(runs.seconds[runs.rule == "one model"].rename("one"))
    figures = {
        "median s to 1%": ("near", "median"),
        "median ratio to one model's solve": ("ratio", "median"),
        "worst ratio": ("ratio", "max"),
        "within 4 times": ("ratio", lambda ratios: int((ratios <= 4).sum())),
        "proved": ("proved", "sum"),
        "settings": ("proved", "count"),
    }
    show("speed", runs.assign(ratio=runs.near / runs.one).groupby(["model", "rule"]).agg(**figures).reset_index())


def diet_row(remedy, data, X):
    m = problems.nourishing(data, X)
    keep_below(m, remedy(m), -0.5)
    seconds, cost, basket = answer(m, LONG_SECONDS)
    truth = problems.palatability(pd.Series(basket, list(m.x))[X.columns])
    return {"cost": cost, "palatability": truth, "seconds": seconds}


def diet(arguments):
    ledger, rows = Ledger("curse_diet_rows"), []
    for seed, kind in itertools.product(arguments.seeds, KINDS):
        X, y = problems.diet_rows(arguments.data, 1000, seed)
        for title, remedy in wanted(Remedies(X, -y, kind, seed).for_diet(), arguments):
            row = ledger.get([seed, kind, title], diet_row, remedy, arguments.data, X)
            rows.append({"model": kind, "rule": title} | row)
    figures = {
        "answered": ("cost", "count"),
        "palatable": ("palatability", lambda values: int((values >= 0.5).sum())),
        "mean cost": ("cost", "mean"),
        "least palatability": ("palatability", "min"),
        "median s": ("seconds", "median"),
    }
    show("Diet: 1,000 rows", pd.DataFrame(rows).groupby(["model", "rule"], sort=False).agg(**figures).reset_index())


def main():
    parser = options(__doc__, parts=("tune", "objective", "constraint", "speed", "diet"))
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10))
    parser.add_argument("--rules", nargs="+", help="only these, by their titles in the tables")
    parser.add_argument("--full", action="store_true", help="every noise and size in each setting: six times as long")
    arguments = parser.parse_args()
    for part in arguments.parts:
        globals()[part](arguments)


if __name__ == "__main__":
    main()
