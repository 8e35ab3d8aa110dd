"""Which blood values would a model of diabetes progression prescribe, with and without realism?"""

import pandas as pd
import pyomo.environ as pyo
from sklearn.datasets import load_diabetes
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pyomo_realistic import LOFRegion, PredictorBlock, RealisticConstraint

NAMES = [
    "age",
    "sex",
    "BMI",
    "pressure",
    "cholesterol",
    "LDL",
    "HDL",
    "cholesterol/HDL",
    "log triglycerides",
    "glucose",
]
X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X.columns = NAMES
network = MLPRegressor(hidden_layer_sizes=(16,), learning_rate_init=0.02, max_iter=3000, random_state=0)
progression, region = make_pipeline(StandardScaler(), network).fit(X, y), LOFRegion(X)

m = pyo.ConcreteModel()
m.x = pyo.Var(NAMES, bounds=lambda m, name: (X[name].min(), X[name].max()))
m.x["age"].fix(50)
m.x["sex"].fix(1)
m.f = PredictorBlock(predictor=progression, inputs=m.x)
m.least = pyo.Objective(expr=m.f.outputs[0])


def answer():
    results = pyo.SolverFactory("realistic").solve(m)
    row = pd.Series({name: m.x[name].value for name in NAMES})
    return {
        **row.round(2),
        "predicted progression": round(pyo.value(m.least), 1),
        "local outlier factor": round(region.score(row)[0], 2),
        "cholesterol - LDL - HDL": round(row["cholesterol"] - row["LDL"] - row["HDL"], 1),
        "status": str(results.solver.termination_condition),
    }


plain = answer()
m.real = RealisticConstraint(inputs=m.x, region=region)
print(f"{__doc__}\n\n{pd.DataFrame({'without realism': plain, 'with realism': answer()})}\n")
rest = X["cholesterol"] - X["LDL"] - X["HDL"]
print(f"In the data, progression is at least {y.min():.0f}.")
print(f"LDL and HDL are parts of cholesterol, and the rest is from {rest.min():.0f} to {rest.max():.0f}.\n")
print(m.real.report())
