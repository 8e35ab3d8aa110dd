"""Many copies of a predictor with one decision each, tied together by linear rows, such as a shared budget.

With a price on each row the copies come apart, and each is maximised over a table of slices of its decision.
The prices give a bound that is within about one copy of the optimum. The best slices give an answer.
"""

import numpy as np
from scipy import sparse

from ...geometry.neighbourhoods import Neighbourhoods
from ...numerics import Array
from ...predictors.affine import Affine
from ...predictors.network.layers import dense
from ...problem.graph import Graph
from ...problem.presolve import narrow_outputs
from ...programs.scaling import Compact
from ..state import Search

#: With fewer copies, one mixed-integer program does better.
_FEWEST = 12
_SLICES, _CANDIDATES, _PRICE_STEPS = 128, 6, 300
_MOST_ENTRIES = 5e6
_CONSTANT, _SHARED = -1, -2


def decompose(search: Search) -> bool:
    """Offer an answer and tighten the bound, if the problem has this shape. Says whether it had."""
    space, problem = search.space, search.space.problem
    moving = (space.root.lower < space.root.upper)[0]
    scores = {j for use in problem.uses for j in use.scores}
    inputs = {j for use in problem.uses for i in use.columns for j in problem.parents.get(i, [i])} - scores
    decisions = np.array(sorted(j for j in inputs if moving[j]), dtype=int)
    size = len(moving) * max(_SLICES, 2 * len(space.rows.lower))
    if len(decisions) < _FEWEST or size > _MOST_ENTRIES or not np.isfinite(space.root.half[0, decisions]).all():
        return False
    graph = Graph(problem, space.rows, space.root.lower[0], space.root.upper[0], decisions)
    owner = _owners(graph, decisions, moving)
    if owner is None or any(
        len(set(owner[m.columns]) - {_CONSTANT}) > 1 or _SHARED in owner[m.columns] for m in problem.memberships
    ):
        return False
    search.begin("decompose")
    table = _Table(search, graph, decisions, owner)
    prices, merits = table.best_prices()
    search.tighten(table.bound(prices))
    if search.solver.family.integers:
        table.offer_best_of(merits)
    return True


def _owners(graph: Graph, decisions: Array, moving: Array) -> Array | None:
    """For each variable, the one decision on which it depends, or None if a function depends on several."""
    owner = np.where(moving & graph.free, _SHARED, _CONSTANT)
    owner[decisions] = np.arange(len(decisions))
    for step in graph.steps:
        affine = isinstance(step.function, Affine)
        sources = (
            np.split(step.inputs[0, step.function.matrix.indices], step.function.matrix.indptr[1:-1])
            if isinstance(step.function, Affine)
            else step.inputs
        )
        for inputs, outputs in zip(sources, step.outputs.T if affine else step.outputs, strict=True):
            owners = set(owner[inputs].tolist()) - {_CONSTANT}
            owner[outputs] = _SHARED if len(owners) > 1 else max(owners, default=_CONSTANT)
            if not affine and owner[outputs[0]] == _SHARED:
                return None
    return owner


class _Table:
    """Row k has every decision in its k-th slice. `points` are at the slices' lower ends, and the last upper end."""

    def __init__(self, search: Search, graph: Graph, decisions: Array, owner: Array) -> None:
        self.search, self.graph, self.decisions, self.owner = search, graph, decisions, owner
        root = search.space.root
        self.points = np.repeat(np.clip(0, root.lower, root.upper), _SLICES + 1, axis=0)
        self.points[:, decisions] = np.linspace(root.lower[0, decisions], root.upper[0, decisions], _SLICES + 1)
        self.points[:, root.integer] = np.round(self.points[:, root.integer])
        graph.evaluate(self.points)
        owned = np.flatnonzero(owner >= 0)
        self.totals = sparse.csr_array((np.ones(len(owned)), (owned, owner[owned])), (len(owner), len(decisions)))
        self.allowed = np.ones((_SLICES + 1, len(decisions)), dtype=bool)
        for membership in search.space.problem.memberships:
            if (copy := owner[membership.columns].max()) >= 0:
                self.allowed[:, copy] &= membership.region.holds(self.points[:, membership.columns])
        # The objective, then minus each row's excess, over variables that are free or have one owner.
        self.weights, self.constants = (
            np.vstack([graph.cost, -dense(graph.matrix)]),
            np.append(graph.constant, graph.limits),
        )
        for step in reversed(graph.steps):
            if isinstance(step.function, Affine):
                shared = step.read_outputs(self.weights) * (owner[step.outputs] == _SHARED)
                step.add_to_inputs(self.weights, step.function.pull(shared))
                step.write_outputs(self.weights, step.read_outputs(self.weights) - shared)
                self.constants = self.constants + shared @ step.function.offset

    def _rest(self, weights: Array) -> Array:
        """The best values of the variables without an owner, and zero for the others."""
        best = self.search.space.root.maximise(weights[None])[1][0]
        return np.where(self.owner == _SHARED, best, self.points[0]) * (self.owner < 0)

    def best_prices(self) -> tuple[Array, Array]:
        """Subgradient steps of shrinking length. Returns the prices after a leading 1, and each slice's merit."""
        spreads = np.abs(self.weights) @ np.where(self.owner >= 0, np.ptp(self.points, axis=0), 0) + 1e-12
        prices, best = np.eye(1, len(spreads))[0], (np.inf, np.empty(0), np.empty(0))
        for stride in np.geomspace(4, 1e-4, _PRICE_STEPS if len(prices) > 1 else 1):
            weights = prices @ self.weights
            merits = np.where(self.allowed, (self.points * weights) @ self.totals, -1e300)
            point = self.points[merits.argmax(axis=0)[self.owner], np.arange(len(weights))] * (self.owner >= 0)
            terms = self.weights @ (point + self._rest(weights)) + self.constants
            if not prices @ terms >= best[0]:
                best = prices @ terms, prices, merits
            slope = np.where(prices > 0, terms, np.minimum(terms, 0))[1:] / spreads[1:]
            prices = np.append(
                1,
                np.maximum(
                    prices[1:] - stride * spreads[0] / spreads[1:] * slope / (np.linalg.norm(slope) + 1e-300), 0
                ),
            )
        return best[1:]

    def bound(self, prices: Array) -> float:
        """Each copy's best slice under the relaxations, which hold between the points too."""
        root, owner, weights = self.search.space.root, self.owner, prices @ self.weights
        lower, upper = np.repeat(root.lower, _SLICES, axis=0), np.repeat(root.upper, _SLICES, axis=0)
        lower[:, self.decisions], upper[:, self.decisions] = (
            self.points[:-1, self.decisions],
            self.points[1:, self.decisions],
        )
        # Bounds that hold only for feasible points could leave a slice empty, so defined variables start afresh.
        lower[:, ~self.graph.free], upper[:, ~self.graph.free] = -np.inf, np.inf
        relaxations = []
        for step in self.graph.steps:
            relaxations.append(step.function.relax(Neighbourhoods(lower, upper, root.integer).select(step.inputs)))
            narrow_outputs(lower, upper, step.outputs, relaxations[-1])
        slopes, terms = np.tile(weights, (_SLICES, 1)), np.zeros_like(lower)
        for step, relaxation in zip(reversed(self.graph.steps), reversed(relaxations), strict=True):
            pulled, intercepts = relaxation.above(step.read_outputs(slopes))
            # A constant's slope differs from slice to slice, so it counts towards the copy that it feeds.
            constant = np.tile(owner[step.inputs] == _CONSTANT, (_SLICES, 1))
            values = np.where(constant, step.read_inputs(self.points[1:]), 0)
            if isinstance(step.function, Affine):
                terms[:, step.outputs[0]] = step.read_outputs(slopes) * step.function.predict(values)
            else:
                terms[:, step.outputs[:, 0]] = (intercepts + (pulled * values).sum(axis=1)).reshape(_SLICES, -1)
            step.substitute(slopes, pulled * ~constant)
        terms += slopes * np.where(slopes > 0, upper, np.where(slopes < 0, lower, 0))
        copies = np.where(self._reached(lower, upper), terms @ self.totals, -np.inf).max(axis=0).sum()
        return float(np.fmin(copies + terms[0, owner < 0].sum() + prices @ self.constants, np.inf))

    def _reached(self, lower: Array, upper: Array) -> Array:
        """For each slice and decision, whether a piece of each of its regions meets the slice."""
        reached = np.ones((_SLICES, len(self.decisions)), dtype=bool)
        for membership, union in zip(self.search.space.problem.memberships, self.search.space.unions, strict=True):
            if len(union) <= _SLICES and (copy := self.owner[membership.columns].max()) >= 0:
                reached[:, copy] &= np.any([union.take([k]).meets(lower, upper) for k in range(len(union))], axis=0)
        return reached

    def offer_best_of(self, merits: Array) -> None:
        """Let the solver choose one of a few good points for each copy, under the rows themselves."""
        search, program, graph = self.search, self.search.space.problem.program.copy(), self.graph
        count, constant = len(program), np.flatnonzero(self.owner == _CONSTANT)
        program.narrow(constant, self.points[0, constant], self.points[0, constant])
        padded = np.pad(merits, ((1, 1), (0, 0)), constant_values=-np.inf)
        peaks = (merits > padded[:-2]) & (merits >= padded[2:])
        for copy, allowed in enumerate(self.allowed.T):
            rows = np.flatnonzero(allowed)
            rows = rows[np.lexsort((-merits[rows, copy], ~peaks[rows, copy]))]
            rows = np.unique([*rows[:_CANDIDATES], *np.flatnonzero(allowed)[[0, -1]]]) if len(rows) else rows
            if not len(rows):
                return
            variables, choice = (np.flatnonzero(self.owner == copy), program.variables(len(rows), 0, 1, integer=True))
            program.equal((np.ones((1, len(rows))), choice), to=1)
            program.equal((self.points[np.ix_(rows, variables)].T, choice), (-1.0, variables))
        compact = Compact(
            program, np.append(-graph.cost, np.zeros(len(program) - count)), -graph.constant, self.decisions
        )
        point = search.solver.solve(compact, [], max(search.clock.left / 10, 0.1)).point
        if point is not None:
            search.incumbent.offer(point[:count], from_solver=True)
