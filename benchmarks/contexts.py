"""What a region with a context accepts, beside one LOF over all columns with the same coverage.

An absurd row is a held-out row with one decision moved up or down by five deviations. A deviation is the standard
deviation of that decision's held-out error under histogram boosting on the context.
"""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

from pyomo_realistic import LOFRegion

from .common import options, show, timed

MOST_ROWS, HELD_OUT, DEVIATIONS = 5000, 0.2, 5


def generated(width):
    rng = np.random.default_rng(width)
    X = pd.DataFrame(rng.normal(size=(MOST_ROWS, width))).add_prefix("c")
    noise = rng.normal(size=(3, MOST_ROWS))
    decisions = {
        "price": 10 + X.c0 + np.sin(2 * X.c1) + 0.5 * X.c2 + 0.5 * noise[0],
        "bonus": np.exp(0.4 * X.c1) * (1 + 0.15 * noise[1]),
        "visits": np.round(6 + 2 * np.tanh(X.c0 - X.c2) + noise[2]),
    }
    return X.assign(**decisions), list(decisions)


def tables(data):
    """Each table, with three columns that can be decisions."""
    for width in 3, 12, 30:
        yield f"generated, {width}", *generated(width)
    wine = pd.read_csv(data / "decision" / "wine_quality_red.csv").drop(columns="quality")
    yield "wine", wine, ["alcohol", "sulphates", "citric_acid"]
    credit = pd.read_csv(data / "tabular" / "mace_credit.csv").iloc[:, 1:]
    yield "Credit", credit, ["MostRecentPaymentAmount", "MostRecentBillAmount", "MonthsWithLowSpendingOverLast6Months"]
    adult = pd.read_csv(data / "tabular" / "adult_raw.csv", na_values="?").drop(
        columns=["income", "split", "education"]
    )
    yield "Adult", adult, ["hours_per_week", "education_num", "capital_gain"]


def absurd(seen, unseen, context, decisions):
    given = pd.get_dummies(pd.concat([seen, unseen])[context])
    for name in decisions:
        usual = HistGradientBoostingRegressor(random_state=0).fit(given.loc[seen.index], seen[name])
        deviation = (unseen[name] - usual.predict(given.loc[unseen.index])).std()
        for side in -1, 1:
            yield unseen.assign(**{name: unseen[name] + side * DEVIATIONS * deviation})


def main():
    rows = []
    for name, X, candidates in tables(options(__doc__).parse_args().data):
        X = X.drop_duplicates().sample(frac=1, random_state=0).head(MOST_ROWS)
        for count in 1, 3:
            context = [column for column in X if column not in candidates]
            seen, unseen = (
                own[[*context, *candidates[:count]]]
                for own in (X[int(HELD_OUT * len(X)) :], X[: int(HELD_OUT * len(X))])
            )
            far = pd.concat(absurd(seen, unseen, context, candidates[:count]))
            (seconds, region), plain = timed(LOFRegion, seen, context=context), LOFRegion(seen, coverage=0.9)
            rows.append(
                {"data": name, "context": len(context), "decisions": count, "fit, s": seconds}
                | {"real, %": 100 * region.contains(unseen).mean(), "absurd, %": 100 * region.contains(far).mean()}
                | {"absurd without context, %": 100 * plain.contains(far).mean()}
            )
    show("Rows accepted", rows)


if __name__ == "__main__":
    main()
