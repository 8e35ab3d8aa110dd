"""Why a problem is infeasible, in the user's words."""

import numpy as np

from ..features import listing, plain
from ..geometry import norms
from ..numerics import SLACK, Array
from .problem import Membership

CONSTANT_CONSTRAINT = "A constraint fails at the values of its fixed variables and Params."
CROSSED_BOUNDS = "The constraints cannot be met within the bounds, the regions and the predictions' range."
BY_SEARCH = "It is proved that no point meets the constraints and is realistic."
_REMEDIES = (
    "Change those inputs or widen their bounds, leave the columns out of the region, raise its threshold, "
    "or add rows like these to the data."
)
#: How many rows and features a message shows, and the least share of the largest gap that a shown feature has.
_ROWS, _FEATURES, _LEAST_SHARE = 3, 8, 0.05
#: A gap in a held column counts this many times over.
_HELD_WEIGHT = 1e3


class Infeasible(Exception):
    """Presolve proved that there is no solution. The message says why."""


def check_categories(membership: Membership, upper: Array) -> None:
    for j, feature in enumerate(membership.features):
        if feature.categories is not None and not upper[membership.columns[membership.features.columns(j)]].any():
            raise Infeasible(
                f"{membership.name} has no realistic point: the data has no row with the given {feature.name!r}. "
                f"Its rows have {listing(feature.categories)}. {_REMEDIES}"
            )


def missed_region(membership: Membership, lower: Array, upper: Array) -> Infeasible:
    """Say which columns keep the box away from the region, and what the nearest rows have there."""
    region, features = membership.region, membership.features
    lower, upper, pieces = lower[membership.columns], upper[membership.columns], region.pieces
    rows = np.arange(len(region.points)) if pieces.anchors is None else pieces.anchors
    points, spread = region.points[rows], np.ptp(region.points, axis=0)
    gaps = np.abs(np.clip(points, lower, upper) - points) / np.where(spread > 0, spread, SLACK)
    weighted = gaps * np.where(np.isinf(pieces.weights), _HELD_WEIGHT, 1)
    nearest = np.argsort(norms.length(weighted, 2), kind="stable")[:_ROWS]
    shares = np.bincount(features.owners, gaps[nearest].mean(axis=0))
    faulty = [j for j in np.argsort(-shares)[:_FEATURES] if shares[j] > _LEAST_SHARE * shares.max()]
    table, asked = features.decode(points[nearest]), features.decode(np.clip(points[nearest[:1]], lower, upper))
    prefix = "" if features.named else "column "

    def shown(row: Array) -> str:
        values = (f"{row[j]:.6g}" if isinstance(row[j], float) else repr(plain(row[j])) for j in faulty)
        return ", ".join(f"{prefix}{features.names[j]}={value}" for j, value in zip(faulty, values, strict=True))

    neighbours = (f"row {i} has {shown(row)}" for i, row in zip(rows[nearest], table.to_numpy(object), strict=True))
    return Infeasible(
        f"{membership.name} has no realistic point within the bounds and fixed inputs. The columns at fault are "
        f"{listing(features.names[j] for j in faulty)}: the closest allowed is {shown(asked.to_numpy(object)[0])}. "
        f"Of the nearest rows, {'; '.join(neighbours)}. {_REMEDIES}"
    )
