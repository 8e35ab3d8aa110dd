"""The nearest point of a small discrete space, by trying every point."""

import math

import numpy as np

from ...clock import check_time
from ..incumbent import MOST_TESTED, Check
from ..state import Search
from .bound import prove_bound

#: A discrete space up to this size is quicker to list than to search.
_MOST_LISTED = 4000


def enumerate_all(search: Search) -> bool:
    """Try every point nearer than the incumbent, if all are discrete and few. Says whether that settled it."""
    presolved, incumbent, root = search.presolved, search.incumbent, search.presolved.root
    distance, columns = presolved.distance
    where, alive = presolved.within(incumbent.cutoff).tightened()
    lower, upper = where.lower[0, columns], where.upper[0, columns]
    others = np.delete(search.graph.free & (root.lower < root.upper)[0], columns)
    if not alive[0] or others.any() or ((lower < upper) & ~root.integer[columns]).any():
        return False
    features = distance.features
    boxes = [(feature, lower[features.columns(j)], upper[features.columns(j)]) for j, feature in enumerate(features)]
    if math.prod(high.sum() if f.categories else high[0] - low[0] + 1 for f, low, high in boxes) > _MOST_LISTED:
        return False
    options = [
        np.eye(f.width)[high > 0] if f.categories else low + np.arange(high[0] - low[0] + 1)[:, None]
        for f, low, high in boxes
    ]
    choices = np.indices([len(each) for each in options]).reshape(len(options), -1)
    rows = np.hstack([each[choice] for each, choice in zip(options, choices, strict=True)])
    rows = rows[(rows >= lower).all(axis=1)]
    rows = rows[np.argsort(distance.predict(rows)[:, 0], kind="stable")]
    for start in range(0, len(rows), MOST_TESTED):
        check = incumbent.offer(presolved.points_with(columns, rows[start : start + MOST_TESTED]))
        check_time()  # An offer that ran out of time has not tried every point.
        if check is Check.NO_BETTER:
            break
    prove_bound(search, incumbent.cutoff)
    return True
