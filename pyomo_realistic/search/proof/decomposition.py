"""Many copies of a predictor with one decision each, tied together by linear constraints, such as a shared budget.

With a price on each constraint the copies come apart, and each is maximised over a table of slices of its decision.
The prices give a bound that is within about one copy of the optimum. The best slices give an answer.
"""

import numpy as np
from scipy import sparse

from ...clock import check_time, on_time, time_left
from ...encodings.cones import ConeStyle
from ...geometry.neighbourhoods import Neighbourhoods
from ...numerics import TINY, Array
from ...predictors.affine import Affine
from ...predictors.network.layers import dense
from ...problem.assembly import Subproblem
from ...problem.graph import Graph
from ..state import Search
from ..subproblems import assemble, solve_subproblems
from .bound import prove_bound

#: With fewer copies, one mixed-integer program does better.
_FEWEST = 12
_SLICES, _CANDIDATES, _PRICE_STEPS = 128, 6, 300
_MOST_ENTRIES = 5e6
#: Multiplications between looks at the clock.
_WORK_AT_ONCE = 2 * 10**9
_CONSTANT, _SHARED = -1, -2
#: The first and last step on the prices, in spreads of the objective for each spread of a constraint.
_STRIDES = 4, 1e-4
#: The share of the time left for choosing among the best slices.
_TIME_SHARE = 0.1


def decompose(search: Search) -> bool:
    """Offer an answer and tighten the bound, if the problem has this shape. Says whether it had."""
    presolved, problem = search.presolved, search.presolved.problem
    moving = (presolved.root.lower < presolved.root.upper)[0]
    scores = {j for use in problem.uses for j in use.scores}
    inputs = {j for use in problem.uses for i in use.columns for j in problem.parents.get(i, [i])} - scores
    decisions = np.array(sorted(j for j in inputs if moving[j]), dtype=int)
    size = len(moving) * max(_SLICES, 2 * len(presolved.constraints.lower))
    if len(decisions) < _FEWEST or size > _MOST_ENTRIES or not np.isfinite(presolved.root.half[0, decisions]).all():
        return False
    graph = Graph(problem, presolved.constraints, presolved.root, decisions)
    owner = _owners(graph, decisions, moving)
    if owner is None or any(
        len(set(owner[m.columns]) - {_CONSTANT}) > 1 or _SHARED in owner[m.columns] for m in problem.memberships
    ):
        return False
    search.begin("decompose")
    table = _Table(search, graph, decisions, owner)
    prices, merits = table.best_prices()
    prove_bound(search, table.bound(prices))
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
    """Point k has every decision in its k-th slice. `points` are at the slices' lower ends, and the last upper end."""

    def __init__(self, search: Search, graph: Graph, decisions: Array, owner: Array) -> None:
        self.search, self.graph, self.decisions, self.owner = search, graph, decisions, owner
        root = search.presolved.root
        self.points = np.repeat(np.clip(0, root.lower, root.upper), _SLICES + 1, axis=0)
        self.points[:, decisions] = np.linspace(root.lower[0, decisions], root.upper[0, decisions], _SLICES + 1)
        self.points[:, root.integer] = np.round(self.points[:, root.integer])
        for part in on_time(np.array_split(self.points, min(graph.work * _SLICES // _WORK_AT_ONCE + 1, _SLICES))):
            graph.evaluate(part)
        owned = np.flatnonzero(owner >= 0)
        self.totals = sparse.csr_array((np.ones(len(owned)), (owned, owner[owned])), (len(owner), len(decisions)))
        self.allowed = np.ones((_SLICES + 1, len(decisions)), dtype=bool)
        for membership in on_time(search.presolved.problem.memberships):
            if (copy := owner[membership.columns].max()) >= 0:
                self.allowed[:, copy] &= membership.region.holds(self.points[:, membership.columns])
        # The objective, then minus each constraint's excess, over variables that are free or have one owner.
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
        best = self.search.presolved.root.maximise(weights[None])[1][0]
        return np.where(self.owner == _SHARED, best, self.points[0]) * (self.owner < 0)

    def best_prices(self) -> tuple[Array, Array]:
        """Subgradient steps of shrinking length. Returns the prices after a leading 1, and each slice's merit."""
        spreads = np.abs(self.weights) @ np.where(self.owner >= 0, np.nan_to_num(np.ptp(self.points, axis=0)), 0)
        spreads = np.where(spreads > 0, spreads, np.abs(self.weights) @ self.search.presolved.scales.sizes + TINY)
        prices, best = np.eye(1, len(spreads))[0], (np.inf, np.empty(0), np.empty(0))
        for stride in np.geomspace(*_STRIDES, _PRICE_STEPS if len(prices) > 1 else 1):
            check_time()
            weights = prices @ self.weights
            merits = np.where(self.allowed, (self.points * weights) @ self.totals, -1 / TINY)
            point = self.points[merits.argmax(axis=0)[self.owner], np.arange(len(weights))] * (self.owner >= 0)
            terms = self.weights @ (point + self._rest(weights)) + self.constants
            if not prices @ terms >= best[0]:
                best = prices @ terms, prices, merits
            slope = np.where(prices > 0, terms, np.minimum(terms, 0))[1:] / spreads[1:]
            prices = np.append(
                1,
                np.maximum(prices[1:] - stride * spreads[0] / spreads[1:] * slope / (np.linalg.norm(slope) + TINY), 0),
            )
        return best[1:]

    def bound(self, prices: Array) -> float:
        """Each copy's best slice under the relaxations, which hold between the points too."""
        root, owner, weights = self.search.presolved.root, self.owner, prices @ self.weights
        lower, upper = np.repeat(root.lower, _SLICES, axis=0), np.repeat(root.upper, _SLICES, axis=0)
        lower[:, self.decisions], upper[:, self.decisions] = (
            self.points[:-1, self.decisions],
            self.points[1:, self.decisions],
        )
        # Bounds that hold only for feasible points could leave a slice empty, so defined variables start afresh.
        lower[:, ~self.graph.free], upper[:, ~self.graph.free] = -np.inf, np.inf
        relaxations = []
        for step in self.graph.steps:
            where = Neighbourhoods(lower, upper, root.integer)
            relaxations.append(step.function.relax(where.select(step.inputs)))
            lower, upper = step.narrowed(where, relaxations[-1])
        slopes, terms = np.tile(weights, (_SLICES, 1)), np.zeros_like(lower)
        for step, relaxation in zip(reversed(self.graph.steps), reversed(relaxations), strict=True):
            pulled, intercepts, _ = relaxation.above(step.read_outputs(slopes))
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
        for membership, union in zip(
            self.search.presolved.problem.memberships, self.search.presolved.unions, strict=True
        ):
            check_time()
            if len(union) <= _SLICES and (copy := self.owner[membership.columns].max()) >= 0:
                reached[:, copy] &= np.any([union.take([k]).meets(lower, upper) for k in range(len(union))], axis=0)
        return reached

    def offer_best_of(self, merits: Array) -> None:
        """Let the solver choose one of a few good points for each copy, under the constraints themselves."""
        search, presolved = self.search, self.search.presolved
        where = presolved.root.around(self.points[0], np.flatnonzero(self.owner == _CONSTANT), 0)
        assembly = assemble(search, Subproblem(where, (), [None] * len(presolved.problem.embeddings), ConeStyle()))
        program = assembly.program
        padded = np.pad(merits, ((1, 1), (0, 0)), constant_values=-np.inf)
        peaks = (merits > padded[:-2]) & (merits >= padded[2:])
        for copy, allowed in on_time(enumerate(self.allowed.T)):
            slices = np.flatnonzero(allowed)
            slices = slices[np.lexsort((-merits[slices, copy], ~peaks[slices, copy]))]
            slices = np.unique([*slices[:_CANDIDATES], *np.flatnonzero(allowed)[[0, -1]]]) if len(slices) else slices
            if not len(slices):
                return
            variables, choice = (np.flatnonzero(self.owner == copy), program.variables(len(slices), 0, 1, integer=True))
            program.equal((np.ones((1, len(slices))), choice), to=1)
            program.equal((self.points[np.ix_(slices, variables)].T, choice), (-1.0, variables))
        (result,) = solve_subproblems(search, [assembly], max(_TIME_SHARE * time_left(), _TIME_SHARE))
        if result.point is not None:
            search.incumbent.offer(result.point, from_solver=True)
