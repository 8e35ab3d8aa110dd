"""A prediction against the values that were measured at the real rows around it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..features import converted, listing
from ..numerics import Array
from ..regions.distinct import distinct_rows
from .real_rows import predictions

#: The usual error comes from a sample of rows: at most so many, and fewer where the data has many cells.
_MOST_SAMPLED, _FEWEST_SAMPLED, _SAMPLED_CELLS = 200, 10, 2e6


def measured_by_source(block: Any, sources: list[Any], targets: Any) -> list[tuple[Any, Array]]:
    """Each predictor that has targets, with a row for each row of the region and a column for each shown value."""
    if not isinstance(targets, Mapping):
        if len(sources) != 1:
            raise InputError(
                f"{len(sources)} predictors share the inputs of {block.name}. Say which one the targets belong to, "
                "as in targets={m.f: y}."
            )
        return [(sources[0], measured_table(block, sources[0], targets))]
    given = {id(key): values for key, values in targets.items()}
    found = [(source, given[id(source)]) for source in sources if id(source) in given]
    if len(found) < len(given):
        names = listing([source.name for source in sources]) or "none"
        raise InputError(f"The keys of targets must be predictor blocks on the inputs of {block.name}: {names}.")
    return [(source, measured_table(block, source, values)) for source, values in found]


def measured_table(block: Any, source: Any, targets: Any) -> Array:
    """A label becomes a probability of 1 for its class. A missing value stays NaN."""
    predictor, count = source.predictor, len(block.region.points)
    frame, width = pd.DataFrame(converted(targets)), 1 if predictor.classes else len(source.outputs)
    if frame.shape != (count, width):
        raise InputError(
            f"The targets of {source.name} need {width} value(s) for each of the region's {count} rows, in their "
            f"order, but their shape is {frame.shape}."
        )
    if predictor.classes:
        predictor.require_probabilities()
        table = np.eye(len(predictor.classes) + 1, len(predictor.classes))
        table[-1] = np.nan
        codes, labels = pd.factorize(frame.iloc[:, 0])
        return table[np.array([*map(predictor.class_index, labels), -1])[codes]]
    try:
        values = frame.to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"The targets of {source.name} must be numbers: {error}") from None
    if np.isinf(values).any():
        raise InputError(f"The targets of {source.name} must be finite, or missing.")
    return values


def with_repeats_averaged(block: Any, measured: Array) -> Array:
    """Each row with the mean of what was measured at all rows that equal it."""
    places = distinct_rows(block.region.points[:, : block.region.features.width])[1]
    return pd.DataFrame(measured).groupby(places).transform("mean").to_numpy()


def usual_error(block: Any, source: Any, measured: Array, count: int) -> Array:
    """For each shown value, the root mean square by which predictions at real rows miss.

    It is the largest of three: against the row's own measurement; against the mean of its `count` neighbours',
    which also differ because they lie elsewhere; and a committee's on held-out rows.
    """
    points = block.region.points
    size = int(np.clip(_SAMPLED_CELLS / points.size, _FEWEST_SAMPLED, _MOST_SAMPLED))
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(measured).all(axis=1)))[:size]
    if not len(rows):
        return np.full(measured.shape[1], np.nan)
    predicted = predictions(block, source, points[rows])
    around = [mean_of(measured[block.region.nearest(points[row], count + 1)[1:]]) for row in rows]
    errors, caution = [predicted - measured[rows], predicted - around], source.predictor.caution
    errors += [] if caution is None or caution.errors is None else [caution.errors]
    return np.sqrt(np.fmax.reduce([mean_of(each**2) for each in errors]))


def mean_of(values: Array) -> Array:
    """The mean of each column's known values."""
    return np.ma.masked_invalid(values).mean(axis=0).filled(np.nan)
