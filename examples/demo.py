"""At which settings does a reactor yield most? It is simulated, so each answer can be held against the truth."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo
from sklearn.ensemble import GradientBoostingRegressor

from pyomo_realistic import Committee, LOFRegion, PredictorBlock, RealisticConstraint

BEST = pd.Series({"temperature": 185.0, "pressure": 6.5, "minutes": 42.0})
WIDTH = pd.Series({"temperature": 12.0, "pressure": 1.2, "minutes": 9.0})


def true_yield(settings):
    """In percent: 90 at best."""
    return 90 * np.exp(-(((settings - BEST) / WIDTH) ** 2).sum(axis=1) / 8)


# In past batches the settings went up and down together, and the yield was measured with an error.
rng = np.random.default_rng(8)
together = 0.8 * rng.normal(size=(600, 1)) + 0.6 * rng.normal(size=(600, 3))
X = pd.DataFrame(1.5 * together - 1, columns=BEST.index) * WIDTH + BEST
y = true_yield(X) + rng.normal(0, 8, len(X))
trees = GradientBoostingRegressor(random_state=0)
committee = Committee(trees, blend="auto", random_state=0)


def optimise(predictor, region=None):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(X.columns, bounds=lambda m, name: (X[name].min(), X[name].max()))
    m.f = PredictorBlock(predictor=predictor, inputs=m.x)
    if region is not None:
        m.real = RealisticConstraint(inputs=m.x, region=region)
    m.most = pyo.Objective(expr=m.f.low() if isinstance(predictor, Committee) else m.f.outputs[0], sense=pyo.maximize)
    pyo.SolverFactory("realistic").solve(m, time_limit=5)
    return m


models = {
    "one model": optimise(trees.fit(X, y)),
    "with a region": optimise(trees, LOFRegion(X)),
    "with a region and a committee": optimise(committee.fit(X, y), LOFRegion(X)),
}
answers = pd.DataFrame({title: m.x.extract_values() for title, m in models.items()}).T[X.columns]
answers.loc["the best past batch"] = X.loc[y.idxmax()]
answers = answers.assign(promised=[*(pyo.value(m.most) for m in models.values()), y.max()], true=true_yield(answers))
print(f"{__doc__}\n\n{answers.round(1).to_string()}\n")
print("The best possible yield is 90. This is one draw: docs/choosing.md has many.\n")
print(models["with a region and a committee"].real.report(targets=y))
