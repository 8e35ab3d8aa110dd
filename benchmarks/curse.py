"""How good are the decisions in truth? Remedies compared on known functions, and on the diet problem.

`tune` uses four functions and seeds of its own. `objective`, `constraint` and `blend` use the other six.
Results are saved in benchmarks/results, so an interrupted run resumes.
"""

import itertools

import numpy as np
import pandas as pd
import pyomo.environ as pyo
from scipy.stats import gmean
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pyomo_realistic import PredictorBlock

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
SECONDS, DIET_SECONDS, BLEND_SECONDS = 2, 4, 10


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


def answer(m, seconds=SECONDS, method="auto"):
    """The seconds taken, the objective and the decisions, which are NaN without an answer."""
    seconds, results = solve(m, time_limit=seconds, method=method)
    found = np.isfinite(value := results.problem.upper_bound)
    return seconds, value if found else np.nan, np.array([x.value if found else np.nan for x in m.x.values()])


def objective_rows(remedies, truth, X, y, **settings):
    """Minimise the learned value. Optimism is the truth less the value that was minimised."""
    answers = {"best row": (0.0, y.min(), X[y.argmin()])}
    for title, remedy in remedies.items():
        m = within_box(X)
        m.least = pyo.Objective(expr=remedy(m))
        answers[title] = answer(m, **settings)
    deviation = truth.function(X).std()
    for title, (seconds, value, point) in answers.items():
        optimism = (truth.function(point[None])[0] - value) / deviation
        yield {"rule": title, "seconds": seconds, "regret": truth.regret(point) / deviation, "optimism": optimism}


def constraint_rows(remedies, truth, X, seed):
    """Minimise a random linear cost, in its standard deviations, with the learned value below its true median."""
    prices = np.random.default_rng(seed).normal(size=X.shape[1]) / X.std(axis=0)
    prices /= (X @ prices).std()
    cap = np.median(truth.function(X))
    for title, remedy in remedies.items():
        m = within_box(X)
        m.cost = pyo.Objective(expr=prices @ list(m.x.values()))
        keep_below(m, remedy(m), cap)
        seconds, cost, point = answer(m)
        met = float(truth.function(point[None])[0] <= cap) if np.isfinite(cost) else np.nan
        yield {"rule": title, "seconds": seconds, "cost": cost, "met": met}


def truth_of(name, kind):
    """Within the trees' best cell, solvers favour zero, so an optimum there is moved."""
    truth = TRUTHS[name]
    return truth.moved() if kind == "trees" and not any(truth.best) else truth


def trial(seed, name, shape, kind, noise, count):
    """The rows of each study, which share their fitted models."""
    truth = truth_of(name, kind)
    X, y = truth.sample(shape, count, seed, noise)
    remedies = Remedies(X, y, kind, seed)
    if name in TUNING:
        return {"tune": list(objective_rows(remedies.for_tuning(), truth, X, y))}
    return {
        "objective": list(objective_rows(remedies.for_objective(), truth, X, y)),
        "constraint": list(constraint_rows(remedies.for_constraint(), truth, X, seed)),
    }


def runs_of(study, names, seeds, arguments):
    ledger = Ledger("curse_trials")
    return pd.DataFrame(
        dict(zip(["seed", *SETTING], key, strict=True)) | row
        for key in ((seed, *setting) for seed in seeds for setting in settings(names, full=arguments.full))
        for row in ledger.get(key, trial, *key)[study]
    )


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
    show_regret("tune", runs_of("tune", TUNING, [100 + seed for seed in arguments.seeds], arguments))


def objective(arguments):
    show_regret("objective", runs_of("objective", REPORTED, arguments.seeds, arguments))


def blend_trial(seed, name, shape, kind, noise, count):
    truth = truth_of(name, kind)
    X, y = truth.sample(shape, count, seed, noise)
    remedies = Remedies(X, y, kind, seed)
    process = GaussianProcessRegressor(1.0 * Matern(np.ones(X.shape[1]), nu=2.5) + WhiteKernel(0.1), normalize_y=True)
    process = make_pipeline(StandardScaler(), process).fit(X, y)

    def blended(m):
        m.g = PredictorBlock(predictor=process, inputs=m.x)
        return (remedies.cautious()(m) + m.g.high()) / 2

    rules = {"box": remedies.one_model(None), "committee": remedies.cautious(), "blend": blended}
    rules["process"] = lambda m: remedies.add(m, process, remedies.region).high()
    return list(objective_rows(rules, truth, X, y, seconds=BLEND_SECONDS, method="local"))


def blend(arguments):
    """The committee's `high()`, a Gaussian process's, and their mean. On 300 rows, since the process fits slowly."""
    ledger = Ledger("curse_blends")
    keys = [(seed, *own[:-1], COUNTS[0]) for seed in arguments.seeds for own in settings(REPORTED, full=False)]
    rows = (
        dict(zip(["seed", *SETTING], key, strict=True)) | row
        for key in keys
        for row in ledger.get(key, blend_trial, *key)
    )
    show_regret("blend", pd.DataFrame(rows))


def constraint(arguments):
    runs = runs_of("constraint", REPORTED, arguments.seeds, arguments)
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


def diet_trial(data, kind, seed):
    X, y = problems.diet_rows(data, 1000, seed)
    rows = []
    for title, remedy in Remedies(X, -y, kind, seed).for_diet().items():
        m = problems.nourishing(data, X)
        keep_below(m, remedy(m), -0.5)
        seconds, cost, basket = answer(m, DIET_SECONDS)
        truth = problems.palatability(pd.Series(basket, list(m.x))[X.columns])
        rows.append({"model": kind, "rule": title, "cost": cost, "palatability": truth, "seconds": seconds})
    return rows


def diet(arguments):
    ledger, keys = Ledger("curse_diets"), itertools.product(KINDS, arguments.seeds)
    runs = pd.DataFrame(row for key in keys for row in ledger.get(key, diet_trial, arguments.data, *key))
    figures = {
        "answered": ("cost", "count"),
        "palatable": ("palatability", lambda values: int((values >= 0.5).sum())),
        "mean cost": ("cost", "mean"),
        "least palatability": ("palatability", "min"),
        "median s": ("seconds", "median"),
    }
    show("Diet: 1,000 rows", runs.groupby(["model", "rule"], sort=False).agg(**figures).reset_index())


if __name__ == "__main__":
    parser = options(__doc__, parts=("tune", "objective", "constraint", "diet", "blend"))
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10))
    parser.add_argument("--full", action="store_true", help="every noise and size in each setting: six times as long")
    arguments = parser.parse_args()
    for part in arguments.parts:
        globals()[part](arguments)
