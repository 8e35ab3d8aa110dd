"""Solve the public decision problems with the default method."""

from functools import partial

from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pyomo_realistic import LOFRegion, RealisticConstraint

from . import problems
from .common import options, show, solve


def realistic_diet(data, kind, count):
    """At the threshold 1.5, whose larger balls make the proof harder than the default's."""
    X, y = problems.diet_rows(data, count, 0)
    model = problems.diet(data, X, make_pipeline(StandardScaler(), problems.regressor(kind)).fit(X, y))
    model.real = RealisticConstraint(inputs=model.x, region=LOFRegion(X, threshold=1.5))
    return model


CASES = {
    "diet-network": partial(realistic_diet, kind="network", count=1000),
    "diet-network-5000": partial(realistic_diet, kind="network", count=5000),
    "diet-trees": partial(realistic_diet, kind="trees", count=1000),
    "reformer": problems.reformer,
    "avocado-network": partial(problems.avocado, kind="network"),
    "avocado-trees": partial(problems.avocado, kind="trees"),
    "enrolment-logistic": partial(problems.enrolment, kind="logistic"),
    "enrolment-network": partial(problems.enrolment, kind="network"),
}


def main():
    arguments, rows = options(__doc__, parts=CASES).parse_args(), []
    for name in arguments.parts:
        seconds, results = solve(CASES[name](arguments.data))
        bounds = {
            "lower bound": f"{results.problem.lower_bound:.6g}",
            "upper bound": f"{results.problem.upper_bound:.6g}",
        }
        rows.append({"problem": name, "status": results.solver.termination_condition, **bounds, "seconds": seconds})
    show("Applications", rows)


if __name__ == "__main__":
    main()
