"""Production pipelines: the time to a proof, against PySCIPOpt-ML and gurobi-machinelearning; and against DiCE.

`peers` needs pyscipopt-ml, gurobi-machinelearning and keras, and `dice` needs dice-ml. Gurobi's free licence takes
2,000 variables, or 200 with quadratic terms.
"""

import contextlib
import io
import os
import re
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pyomo.environ as pyo
from sklearn import ensemble, preprocessing, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import load_breast_cancer, load_wine, make_classification
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern, WhiteKernel
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, PowerTransformer, StandardScaler

from pyomo_realistic import CounterfactualExplainer, LOFRegion, PredictorBlock, RealisticConstraint

from .common import options, show, solve, timed

GAP, RUNS = 1e-4, 3


def sample(width, rows=400, seed=0):
    """Positive, skewed inputs, and a positive response with a peak inside."""
    rng = np.random.default_rng(seed)
    X = rng.gamma(4, 0.25, (rows, width))
    z = np.log(X)
    y = np.sin(3 * z[:, 0]) - (z**2).mean(axis=1) + (z * np.roll(z, 1, axis=1)) @ rng.normal(size=width) / width**0.5
    return X, np.exp((y + rng.normal(0, 0.1, rows)) / 2)


def scaled(*steps):
    return make_pipeline(StandardScaler(), *steps)


def network(kind=MLPRegressor, **settings):
    return kind(hidden_layer_sizes=(16, 16), solver="lbfgs", alpha=0.1, max_iter=150, random_state=0, **settings)


def process(kernel):
    return scaled(GaussianProcessRegressor(1.0 * kernel + WhiteKernel(0.1), normalize_y=True))


def trained_torch(activation, X, y, sizes=(16, 16)):
    import torch

    torch.manual_seed(0)
    widths, layers = (X.shape[1], *sizes), []
    for inputs, outputs in zip(widths, sizes, strict=False):
        layers += [torch.nn.Linear(inputs, outputs), getattr(torch.nn, activation)()]
    module = torch.nn.Sequential(*layers, torch.nn.Linear(sizes[-1], 1))
    optimiser, (inputs, targets) = torch.optim.Adam(module.parameters(), 0.02), (torch.Tensor(X), torch.Tensor(y))
    for _ in range(400):
        optimiser.zero_grad()
        ((module(inputs)[:, 0] - targets) ** 2).mean().backward()
        optimiser.step()
    return module


def trained_keras(X, y, sizes=(32, 32)):
    """With the weights of a torch twin, which trains sooner."""
    os.environ.setdefault("KERAS_BACKEND", "torch")
    import keras

    layers = [keras.layers.Dense(size, "relu") for size in sizes]
    model = keras.Sequential([keras.Input(X.shape[1:]), *layers, keras.layers.Dense(1)])
    model.set_weights([each.detach().numpy().T for each in trained_torch("ReLU", X, y, sizes).parameters()])
    return model


def kinds(width):
    """Each builds a fitted model from the rows and their responses. Settings are the libraries' own defaults."""
    import catboost
    import lightgbm

    forest, boosting = partial(ensemble.RandomForestRegressor, random_state=0), ensemble.GradientBoostingRegressor
    trees, log = partial(ensemble.RandomForestClassifier, random_state=0), partial(FunctionTransformer, np.log)
    members = [("forest", forest()), ("boosting", boosting()), ("network", scaled(network())), ("ridge", Ridge())]
    voters = [("forest", trees()), ("network", scaled(network(MLPClassifier))), ("logistic", LogisticRegression())]
    regressors = {
        "log, boosting": make_pipeline(log(), boosting()),
        "log, ridge": make_pipeline(log(), Ridge()),
        "log, network": make_pipeline(log(), network()),
        "power transform, network": make_pipeline(PowerTransformer(), network()),
        "quantiles, network": make_pipeline(preprocessing.QuantileTransformer(n_quantiles=400), network()),
        "bins, ridge": make_pipeline(preprocessing.KBinsDiscretizer(10), Ridge()),
        "splines, ridge": make_pipeline(preprocessing.SplineTransformer(), Ridge()),
        "quadratic, ridge": make_pipeline(PolynomialFeatures(), Ridge()),
        "cubic, ridge": scaled(PolynomialFeatures(3), Ridge()),
        "log1p target, boosting": TransformedTargetRegressor(boosting(), func=np.log1p, inverse_func=np.expm1),
        "power target, boosting": TransformedTargetRegressor(boosting(), transformer=PowerTransformer()),
        "voting": ensemble.VotingRegressor(members),
        "bagging of networks": ensemble.BaggingRegressor(scaled(network()), random_state=0),
        "stacking": ensemble.StackingRegressor(members),
        "process, RBF": process(RBF(np.ones(width))),
        "process, Matern 5/2": process(Matern(nu=2.5)),
        "process, Matern 3/2": process(Matern(nu=1.5)),
        "process, Matern 1/2": process(Matern(nu=0.5)),
        "kernel ridge": scaled(KernelRidge(0.01, kernel="rbf")),
        "SVR": scaled(svm.SVR()),
        "LightGBM, linear leaves": lightgbm.LGBMRegressor(linear_tree=True, verbose=-1, n_jobs=1),
        "CatBoost": catboost.CatBoostRegressor(verbose=False, allow_writing_files=False, thread_count=1),
    }
    classifiers = {
        "soft voting": ensemble.VotingClassifier(voters, voting="soft"),
        "hard voting": ensemble.VotingClassifier(voters),
        "AdaBoost": ensemble.AdaBoostClassifier(),
        "calibrated forest, sigmoid": CalibratedClassifierCV(trees()),
        "calibrated boosting, isotonic": CalibratedClassifierCV(
            ensemble.GradientBoostingClassifier(), method="isotonic"
        ),
        "tuned threshold": TunedThresholdClassifierCV(scaled(network(MLPClassifier))),
        "SVC": scaled(svm.SVC()),
    }
    return (
        {title: model.fit for title, model in regressors.items()}
        | {title: lambda X, y, model=model: model.fit(X, y > np.median(y)) for title, model in classifiers.items()}
        | {f"torch, {name}": partial(trained_torch, name) for name in ("Softplus", "ELU", "SiLU", "GELU")}
    )


def maximising(model, X, region=None):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(X.shape[1]), bounds=lambda _, j: (X[:, j].min(), X[:, j].max()))
    m.f = PredictorBlock(predictor=model, inputs=m.x)
    if region is not None:
        m.real = RealisticConstraint(inputs=m.x, region=region)
    m.best = pyo.Objective(expr=m.f.scores[len(m.f.scores) - 1], sense=pyo.maximize)
    return m


def outcome(m, limit):
    """The seconds to a proof, or else the gap that was left."""
    seconds, results = solve(m, method="exact", time_limit=limit, gap=GAP)
    found, bound = results.problem.lower_bound, results.problem.upper_bound
    return seconds if results.solver.termination_condition == "optimal" else f"gap {(bound - found) / abs(found):.2%}"


def proofs(arguments):
    (X, y), rows = sample(arguments.inputs), []
    region = LOFRegion(X)
    for title, build in kinds(arguments.inputs).items():
        if not re.search(arguments.only, title):
            continue
        model = build(X, y)
        seconds, m = timed(maximising, model, X)
        row = {"model": title, "read, s": seconds, "box, s": outcome(m, arguments.seconds)}
        rows.append(row | {"region, s": outcome(maximising(m.f.predictor, X, region), arguments.seconds)})
        if m.f.predictor.caution is not None:
            m.best.expr = m.f.low()
            rows.append({"model": f"{title}: its low()", "box, s": outcome(m, arguments.seconds)})
    show(f"The maximum over {arguments.inputs} inputs, fitted to 400 rows", pd.DataFrame(rows).fillna(""))


def by_scip(model, X, limit):
    import pyscipopt
    from pyscipopt_ml import add_predictor_constr

    m = pyscipopt.Model()
    m.hideOutput()
    m.setParams({"limits/time": limit, "limits/gap": GAP})
    x = np.array([[m.addVar(lb=low, ub=high) for low, high in zip(X.min(axis=0), X.max(axis=0), strict=True)]])
    m.setObjective(add_predictor_constr(m, model, x).output[0][0], "maximize")
    m.optimize()
    return m.getStatus() in ("optimal", "gaplimit"), m.getPrimalbound()


def by_gurobi(model, X, limit):
    import gurobipy
    from gurobi_ml import add_predictor_constr

    settings = {"OutputFlag": 0, "TimeLimit": limit, "MIPGap": GAP, "Threads": 1}
    with gurobipy.Env(params=settings) as environment, gurobipy.Model(env=environment) as m:
        x = m.addMVar((1, X.shape[1]), lb=X.min(axis=0), ub=X.max(axis=0))
        m.setObjective(add_predictor_constr(m, model, x).output.sum(), gurobipy.GRB.MAXIMIZE)
        m.optimize()
        return m.Status == gurobipy.GRB.OPTIMAL, m.ObjVal


def by_us(model, X, limit):
    results = solve(maximising(model, X), method="exact", time_limit=limit, gap=GAP)[1]
    return results.solver.termination_condition == "optimal", results.problem.lower_bound


def median_run(method, model, X, limit):
    """The first run pays for imports and cold caches. One that proves nothing is not repeated."""
    runs = [timed(method, model, X, limit)]
    while runs[0][1][0] and len(runs) < RUNS:
        runs.append(timed(method, model, X, limit))
    return sorted(runs)[len(runs) // 2]


def peers(arguments):
    """From the fitted model to a proof of its maximum in the data's box. Both sides build and solve."""
    models = {
        "quadratic, ridge": (make_pipeline(PolynomialFeatures(), Ridge()).fit, by_gurobi),
        "SVR, cubic kernel": (svm.SVR(kernel="poly", gamma=0.2, coef0=0).fit, by_scip),
        "SVR, quadratic kernel": (svm.SVR(kernel="poly", degree=2, gamma=0.2, coef0=0).fit, by_scip),
        "Keras, 2 x 32 ReLU": (trained_keras, by_gurobi),
        # PySCIPOpt-ML takes Keras models on TensorFlow only, so it gets the same weights in torch.
        "torch, 2 x 32 ReLU": (partial(trained_torch, "ReLU", sizes=(32, 32)), by_scip),
        "torch, 2 x 16 softplus": (partial(trained_torch, "Softplus"), by_scip),
        "boosting, 50 trees": (
            ensemble.GradientBoostingRegressor(n_estimators=50, random_state=0).fit,
            by_scip,
            by_gurobi,
        ),
    }
    rows = []
    for width in arguments.widths:
        X, y = sample(width, seed=1)
        for title, (build, *others) in models.items():
            if not re.search(arguments.only, title):
                continue
            model, row = build(X, y), {"model": title, "inputs": width}
            for method in by_us, *others:
                name = method.__name__.removeprefix("by_")
                try:
                    seconds, (proved, value) = median_run(method, model, X, arguments.seconds)
                    row |= {f"{name}, s": seconds if proved else f"over {arguments.seconds:g}", name: f"{value:.5g}"}
                except Exception as error:  # A peer's refusal, or its licence's.
                    row[f"{name}, s"] = str(error)[:40]
            rows.append(row)
    show("Seconds to a proof, and the maximum", pd.DataFrame(rows).fillna(""))


def classified():
    cancer, wine = load_breast_cancer(as_frame=True), load_wine(as_frame=True)
    X, y = make_classification(2000, 6, n_informative=4, random_state=0)
    mixed = pd.DataFrame(X, columns=[*"abcdef"])
    mixed["f"] = np.array([*"wxyz"], dtype=object)[np.searchsorted([-1, 0, 1], X[:, 5])]
    return {
        "wine": (wine.data.rename(columns=lambda name: name.replace("/", "_")), (wine.target == 1) * 1),
        "cancer": (cancer.data.iloc[:, :10], cancer.target),
        "mixed": (mixed, pd.Series(y)),
    }


def by_dice(explainer, query):
    # It raises where it finds nothing.
    with (
        contextlib.redirect_stderr(io.StringIO()),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.suppress(Exception),
    ):
        found = explainer.generate_counterfactuals(
            query, 1, desired_class=1, posthoc_sparsity_algorithm="binary"
        ).cf_examples_list[0]
        return found.final_cfs_df_sparse if found.final_cfs_df_sparse is not None else found.final_cfs_df
    return None


def dice(arguments):
    """The distance is the mean change as a share of each range, and 1 for a changed label."""
    import dice_ml

    rows = []
    for name, (X, y) in classified().items():
        numbers = list(X.select_dtypes("number"))
        spans = np.ptp(X[numbers], axis=0)
        for last in KNeighborsClassifier(), GaussianNB(), QuadraticDiscriminantAnalysis(reg_param=0.05):
            if not re.search(arguments.only, f"{name} {type(last).__name__}"):
                continue
            steps = make_column_transformer((StandardScaler(), numbers), remainder=preprocessing.OneHotEncoder())
            model = make_pipeline(steps, last).fit(X, y)
            data = dice_ml.Data(dataframe=X.assign(y=y), continuous_features=numbers, outcome_name="y")
            ours = CounterfactualExplainer(model, X)
            methods = {"ours": lambda query, ours=ours: ours.explain(query, 1).counterfactuals}
            for method in "random", "genetic", "kdtree":
                methods[f"DiCE {method}"] = partial(
                    by_dice, dice_ml.Dice(data, dice_ml.Model(model, backend="sklearn"), method)
                )
            queries = X[model.predict(X) == 0].sample(arguments.queries, random_state=0)
            for title, method in methods.items():
                for k in range(len(queries)):
                    seconds, found = timed(method, query := queries.iloc[[k]])
                    row = {
                        "data": name,
                        "model": type(last).__name__,
                        "method": title,
                        "seconds": seconds,
                        "valid": 0.0,
                    }
                    if found is not None and len(found):
                        found = found[X.columns].iloc[:1].astype(X.dtypes)
                        changes = np.abs(found[numbers].to_numpy() - query[numbers].to_numpy()) / spans.to_numpy()
                        relabelled = found.drop(columns=numbers).to_numpy() != query.drop(columns=numbers).to_numpy()
                        row |= {
                            "valid": model.predict(found)[0],
                            "distance": (changes.sum() + relabelled.sum()) / X.shape[1],
                        }
                    rows.append(row)
    summary = {"valid": "mean", "distance": "mean", "seconds": "median"}
    table = pd.DataFrame(rows).groupby(["data", "model", "method"], sort=False).agg(summary).reset_index()
    show(f"{arguments.queries} queries each: the mean distance and the median time", table)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = options(__doc__, data=False, parts=("proofs", "peers", "dice"))
    parser.add_argument("--inputs", type=int, default=3, help="for proofs")
    parser.add_argument("--widths", type=int, nargs="+", default=[3, 6], help="for peers: the numbers of inputs")
    parser.add_argument("--queries", type=int, default=5, help="for dice")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--only", default="", help="a pattern that a model's title must contain")
    arguments = parser.parse_args()
    for part in arguments.parts:
        globals()[part](arguments)
