"""Step 1, screening: the box that holds every solution, and the pieces of each region that meet it."""

from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..features import listing, plain
from ..geometry import norms
from ..geometry.neighbourhoods import Neighbourhoods
from ..geometry.unions import Union
from ..numerics import Array
from ..predictors.formula import Formula
from ..predictors.function import Form, Relaxation
from ..regions.lines import trimmed
from .graph import Graph
from .problem import Membership, Problem
from .propagation import Propagator, crossed, one_sided


class Infeasible(Exception):
    """Screening proved that there is no solution. The message says why."""


class Space:
    """`root` is the box, `unions[r]` the surviving pieces of membership `r`, and `graph` the batched view."""

    def __init__(self, problem: Problem) -> None:
        self.problem, program = problem, problem.program
        self.rows, self.integer = program.matrix(), program.integer
        empty = np.diff(self.rows.matrix.indptr) == 0
        if ((self.rows.lower > 1e-9) | (self.rows.upper < -1e-9))[empty].any():
            raise Infeasible("A constraint fails at the values of its fixed variables and Params.")
        self.propagator = Propagator(*one_sided(self.rows), problem.cost(), self.integer)
        lower, upper = self._propagated(program.lower[None], program.upper[None])
        self.unions = [Union.of(m.region.pieces, m.columns) for m in problem.memberships]
        for membership in problem.memberships:
            _check_categories(membership, upper[0])
        for _ in range(2):
            before = lower.copy(), upper.copy()
            for r, membership in enumerate(problem.memberships):
                self._screen(r, membership, lower[0], upper[0])
            lower, upper = self._propagated(lower, upper)
            if not ((lower == upper) & (before[0] < before[1])).any():
                break
        for r, membership in enumerate(problem.memberships):
            self._trim(r, membership, lower[0], upper[0])
        preferred = [np.empty(0, dtype=int), *(union.balls.columns for union in self.unions)]
        if (focus := problem.focus(-1.0)) is not None:
            preferred.append(focus.columns)
        self.graph = Graph(problem, self.rows, lower[0], upper[0], np.concatenate(preferred))
        self.root = Neighbourhoods(lower, upper, self.integer)
        self._bound_outputs()
        #: Whether a region has a shape of its own, not balls.
        self.shaped = any(not m.region.pieces.weights.any() for m in problem.memberships)
        self.exact_cells = all(e.function.exact_cells for e in problem.embeddings)
        self.encodable = all(e.function.linear_rows or isinstance(e.function, Formula) for e in problem.embeddings)
        # A split of a variable helps only if a function or a region depends on it.
        feeds = np.zeros(len(self.integer), dtype=bool)
        for variables in (*(m.columns for m in problem.memberships), *(e.inputs for e in problem.embeddings)):
            feeds[variables] = True
        for step in reversed(self.graph.steps):
            feeds[step.inputs] |= feeds[step.outputs].any()
        width = (self.root.upper - self.root.lower)[0]
        self.splittable = feeds & self.graph.free & (width > 0) & np.isfinite(width)

    def _propagated(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        lower = np.where(self.integer, np.ceil(lower - 1e-7), lower)
        upper = np.where(self.integer, np.floor(upper + 1e-7), upper)
        lower, upper, alive = self.propagator.tighten(lower, upper, rounds=30)
        if not alive[0]:
            raise Infeasible("The constraints cannot be met within the bounds, the regions and the predictions' range.")
        return lower, upper

    def _screen(self, r: int, membership: Membership, lower: Array, upper: Array) -> None:
        """Drop the pieces that miss the box, and shrink the box, in place, around the rest."""
        pieces, columns = membership.region.pieces, membership.columns
        union = self.unions[r].screened(lower, upper)
        if not len(union) or crossed(
            np.maximum(lower[columns], pieces.lower)[None], np.minimum(upper[columns], pieces.upper)[None]
        ):
            raise Infeasible(_explain(membership, lower, upper))
        for variables, low, high in ((columns, pieces.lower, pieces.upper), union.span()):
            box = lower[variables], upper[variables]
            lower[variables], upper[variables] = np.clip(low, *box), np.clip(high, *box)
        self.unions[r] = union

    def _trim(self, r: int, membership: Membership, lower: Array, upper: Array) -> None:
        """Where one real variable is free, drop the values that the true LOF rejects."""
        union, columns = self.unions[r], membership.columns
        free = np.flatnonzero(lower[columns] < upper[columns])
        if union.is_line and len(free) == 1 and not self.integer[j := columns[free[0]]]:
            starts, ends = np.clip(union.intervals(), lower[j], upper[j])
            self.unions[r] = union.as_intervals(*trimmed(membership.region, lower[columns], free[0], starts, ends))
            if not len(self.unions[r]):
                raise Infeasible(_explain(membership, lower, upper))

    def _bound_outputs(self) -> None:
        for step in self.graph.steps:
            where = self.root.select(step.inputs)
            if not (np.isfinite(where.lower) & np.isfinite(where.upper)).all():
                self._refuse_unbounded(step.outputs)
            lower, upper = self.root.lower.copy(), self.root.upper.copy()
            narrow_outputs(lower, upper, step.outputs, step.function.relax(where))
            self.root = Neighbourhoods(*self._propagated(lower, upper), self.integer)

    def _refuse_unbounded(self, outputs: Array) -> None:
        for use in self.problem.uses:
            endless = np.isinf(self.root.upper - self.root.lower)[0, use.columns]
            if use.scores[0] in outputs and endless.any():
                features = use.predictor.features
                names = listing(features.names[j] for j in features.owners[endless])
                raise InputError(
                    f"The input {names} of {use.name} is unbounded. "
                    "Give its variable bounds, or put it under a RealisticConstraint."
                )

    def restricted(self, where: Neighbourhoods) -> list[Form]:
        """Each embedding's exact form within one neighbourhood."""
        return [e.function.restrict(where.select(e.inputs)) for e in self.problem.embeddings]

    def within(self, least: float) -> Neighbourhoods:
        """The root, with the ball that holds all points better than `least` where there is one."""
        focus = self.problem.focus(least)
        return self.root if focus is None else replace(self.root, balls=(focus,))


def narrow_outputs(lower: Array, upper: Array, outputs: Array, relaxation: Relaxation) -> None:
    """Cut the boxes, in place, by the bounds on a step's outputs."""
    low, high, columns = (
        relaxation.lower.reshape(len(lower), -1),
        relaxation.upper.reshape(len(lower), -1),
        outputs.ravel(),
    )
    lower[:, columns] = np.fmax(lower[:, columns], low)
    upper[:, columns] = np.fmin(upper[:, columns], high)


_REMEDIES = (
    "Change those inputs or widen their bounds, leave the columns out of the region, raise its threshold, "
    "or add rows like these to the data."
)


def _check_categories(membership: Membership, upper: Array) -> None:
    for j, feature in enumerate(membership.features):
        if feature.categories is not None and not upper[membership.columns[membership.features.columns(j)]].any():
            raise Infeasible(
                f"{membership.name} has no realistic point: the data has no row with the given {feature.name!r}. "
                f"Its rows have {listing(feature.categories)}. {_REMEDIES}"
            )


def _explain(membership: Membership, lower: Array, upper: Array) -> str:
    """Say which columns keep the box away from the region, and what the nearest rows have there."""
    region, features = membership.region, membership.features
    lower, upper, pieces = lower[membership.columns], upper[membership.columns], region.pieces
    rows = np.arange(len(region.points)) if pieces.anchors is None else pieces.anchors
    points = region.points[rows]
    spread = np.ptp(region.points, axis=0)
    gaps = np.abs(np.clip(points, lower, upper) - points) / np.where(spread > 0, spread, 1e-9)
    nearest = np.argsort(norms.length(gaps * np.where(np.isinf(pieces.weights), 1e3, 1), 2), kind="stable")[:3]
    blame = np.bincount(features.owners, gaps[nearest].mean(axis=0))
    faulty = [j for j in np.argsort(-blame)[:8] if blame[j] > 0.05 * blame.max()]
    table, asked = (features.decode(points[nearest]), features.decode(np.clip(points[nearest[:1]], lower, upper)))

    prefix = "" if features.named else "column "

    def shown(row: np.ndarray) -> str:
        values = (f"{row[j]:.6g}" if isinstance(row[j], float) else repr(plain(row[j])) for j in faulty)
        return ", ".join(f"{prefix}{features.names[j]}={value}" for j, value in zip(faulty, values, strict=True))

    neighbours = "; ".join(
        f"row {i} has {shown(row)}" for i, row in zip(rows[nearest], table.to_numpy(object), strict=True)
    )
    return (
        f"{membership.name} has no realistic point within the bounds and fixed inputs. The columns at fault are "
        f"{listing(features.names[j] for j in faulty)}: the closest allowed is {shown(asked.to_numpy(object)[0])}. "
        f"Of the nearest rows, {neighbours}. {_REMEDIES}"
    )
