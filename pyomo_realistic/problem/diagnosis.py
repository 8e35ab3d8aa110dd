"""Why a problem is infeasible, in the user's words."""

from collections.abc import Sequence

import numpy as np

from ..features import Feature, Features, listing, plain
from ..geometry import norms
from ..numerics import SLACK, Array
from ..regions import LOFRegion, Region
from ..regions.cases import described
from .problem import Confinement, Problem
from .propagation import Propagator

CONSTANT_CONSTRAINT = "A constraint fails at the values of its fixed variables and Params."
CROSSED_BOUNDS = "The constraints cannot be met within the bounds, the regions and the predictions' range."
BY_SEARCH = "It is proved that no point meets the constraints and is realistic."
BY_REGION = "The region causes this: without the RealisticConstraint, the model has a solution."
BY_OWN_CONSTRAINTS = (
    "The model's own constraints cause this: they cannot be met even without the RealisticConstraint{}."
)
CAUSE_UNKNOWN = "There was no time to tell whether the region or the model's own constraints cause this."
REMEDIES = "Widen the bounds, raise the region's threshold, or allow a decision with otherwise=."
LOOSE_SPANS = 100
#: The rows whose gaps count, the most features that a message shows, and their least share of the largest gap.
_ROWS, _FEATURES, _LEAST_SHARE = 3, 3, 0.05
#: A region with more cells than this is too slow to fit again for its coverage.
_MOST_CELLS = 2e6
#: A gap in a held column counts this many times over.
_HELD_WEIGHT = 1e3


class Infeasible(Exception):
    """Presolve proved that there is no solution. The message says why."""


def bound_loosely(problem: Problem, confinements: Sequence[Confinement]) -> None:
    """Give the regions' variables the bounds that they lack, far from the data and from their other bound."""
    program = problem.program
    propagator = Propagator(program.constraints(), problem.cost(), program.integer)
    (lower,), (upper,) = propagator.tighten(program.lower[None], program.upper[None])
    for _, cases, columns in confinements:
        low, high, reach = lower[columns], upper[columns], LOOSE_SPANS * cases.spans
        least = np.minimum(cases.rows.min(axis=0), high) - reach
        most = np.maximum(cases.rows.max(axis=0), low) + reach
        program.narrow(columns, np.where(np.isinf(low), least, low), np.where(np.isinf(high), most, high))


def unseen_category(features: Features, upper: Array) -> Feature | None:
    unseen = (f for j, f in enumerate(features) if f.categories is not None and not upper[features.columns(j)].any())
    return next(unseen, None)


def missed_region(confinement: Confinement, missed: Sequence[int] | Array, lower: Array, upper: Array) -> Infeasible:
    """Why the first of these cases has no realistic point in the box."""
    names, cases, columns = confinement
    k, region, features = int(missed[0]), cases.region, cases.features
    lower = lower[columns[k]]
    upper = upper[columns[k]]
    start = f"{names[k]} has no realistic point"
    others = f" The same goes for {len(missed) - 1:,} more, such as {names[int(missed[-1])]}." * (len(missed) > 1)
    if not cases.near[k]:
        why = region.why_far(cases.contexts[k])  # type: ignore[attr-defined]
        remedy = "Allow a decision for such cases with otherwise=."
        return Infeasible(f"{start} in its region: its context is far from all rows ({why}).{others} {remedy}")
    if (feature := unseen_category(features, upper)) is not None:
        known = (
            f"the data has no row with the given {feature.name!r}. Its rows have {listing(feature.categories or ())}"
        )
        return Infeasible(f"{start} in its region: {known}.{others} {REMEDIES}")
    if region.context:
        usual = described(features, cases.lower[k], cases.upper[k])
        return Infeasible(f"{start} in its region within the bounds. In its context, {usual}.{others} {REMEDIES}")
    faulty, details = _nearest_rows(region, features, lower, upper)
    fixed = [j for j in range(len(features)) if (lower == upper)[features.columns(j)].all()]
    if not (isinstance(region, LOFRegion) and set(faulty) & set(fixed) and len(fixed) < len(features)):
        return Infeasible(f"{start} in its region within the bounds and fixed inputs. {details}{others} {REMEDIES}")
    affordable = region.points.size <= _MOST_CELLS or "coverage" in vars(region)
    coverage = f", whose coverage is {region.coverage:.0%} of real rows" if affordable else ""
    return Infeasible(
        f"Make the fixed inputs a context: LOFRegion(X, context=[{listing((features.names[j] for j in fixed), 4)}]). "
        f"{start} in a region without one{coverage}. {details}{others} Or raise the threshold."
    )


def _nearest_rows(region: Region, features: Features, lower: Array, upper: Array) -> tuple[list[int], str]:
    """The features that keep the box away from the region, and a sentence on what the nearest rows have there."""
    pieces = region.pieces
    rows = np.arange(len(region.points)) if pieces.anchors is None else pieces.anchors
    points, spread = region.points[rows], np.ptp(region.points, axis=0)
    gaps = np.abs(np.clip(points, lower, upper) - points) / np.where(spread > 0, spread, SLACK)
    weighted = gaps * np.where(np.isinf(pieces.weights), _HELD_WEIGHT, 1)
    nearest = np.argsort(norms.length(weighted, 2), kind="stable")[:_ROWS]
    shares = np.bincount(features.owners, gaps[nearest].mean(axis=0))
    faulty = [j for j in np.argsort(-shares)[:_FEATURES] if shares[j] > _LEAST_SHARE * shares.max()]
    first = points[nearest[0]]
    asked, found = features.decode(np.array([np.clip(first, lower, upper), first])).to_numpy(object)
    prefix = "" if features.named else "column "

    def shown(row: Array) -> str:
        values = (f"{row[j]:.4g}" if isinstance(row[j], float) else repr(plain(row[j])) for j in faulty)
        return ", ".join(f"{prefix}{features.names[j]}={value}" for j, value in zip(faulty, values, strict=True))

    return faulty, (
        f"The columns at fault are {listing(features.names[j] for j in faulty)}: the closest allowed is "
        f"{shown(asked)}, and row {rows[nearest[0]]} has {shown(found)}."
    )
