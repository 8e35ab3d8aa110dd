"""Sort a problem's parts into families.

A *relation* is one copy of a function or of a region, or one local constraint. A *source* is a table of relations.
Parts are alike if their relations come from the same sources, and hold the same slots.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse

from ..clock import on_time
from ..geometry.neighbourhoods import Neighbourhoods
from ..numerics import ROUNDING, SLACK, Array
from ..predictors.affine import Affine
from ..predictors.formula import Formula
from ..predictors.function import Function
from ..programs.program import Constraints
from .eliminating import Limits, eliminated
from .family import Call, Family, Inputs, Within, decisions_of
from .ordering import Ordering
from .parts import MOST_REAL, Parts, find_parts
from .presolve import Presolved
from .problem import Embedding
from .screening import MOST_MOVING

#: Each term costs a pass through a part's functions.
_MOST_TERMS = 64
#: An answer leads a requirement's tie by this many times the least lead.
_LEADS = 4


def families_of(presolved: Presolved) -> tuple[Parts, list[Family]] | None:
    """The coarsest parts that can each be searched by themselves, if there are any."""
    for parts in find_parts(presolved):
        builder, families = _Builder(presolved, parts), []
        for alike in on_time(builder.alike()):
            if (family := builder.family(*alike)) is None:
                break
            families.append(family)
        else:
            return parts, families
    return None


class _Builder:
    """Part `k` has the variables `owned[starts[k] : starts[k + 1]]`. A variable's `slot` is its place there, or -1.

    The sources are numbered: the embedded steps, the regions, and last the local constraints.
    """

    def __init__(self, presolved: Presolved, parts: Parts) -> None:
        self.presolved, self.parts, owner = presolved, parts, parts.owner
        self.owned = np.flatnonzero(owner >= 0)[np.argsort(owner[owner >= 0], kind="stable")]
        self.starts = np.searchsorted(owner[self.owned], np.arange(owner.max() + 2))
        self.slot = np.full(len(owner), -1)
        self.slot[self.owned] = np.arange(len(self.owned)) - self.starts[owner[self.owned]]
        self.tables = [np.hstack([step.inputs, step.outputs]) for step in presolved.graph.embedded]
        self.tables += [screen.columns for screen in presolved.screens]
        root, problem = presolved.root, presolved.problem
        self.slices = [each.slices or each.sliced(root.lower[0], root.upper[0]) for each in on_time(presolved.screens)]
        self.clearances = -SLACK / 2 * presolved.scales.slack_units
        for (requirement, use), numbers in zip(problem.requirements, problem.required_constraints, strict=True):
            self.clearances[numbers] = _LEADS * requirement.least_lead(presolved.unit_of(use.scores))

    def alike(self) -> Iterator[tuple[Array, Array, Array]]:
        """For each family: its parts, the source of each of its relations, and each part's positions in those."""
        tables = [
            [parts, np.full(len(parts), source), patterns, np.arange(len(parts))]
            for source, (parts, patterns) in enumerate(self._patterns())
        ]
        relations = np.hstack(list(map(np.array, tables)))
        relations = relations[:, relations[0] >= 0]
        part, source, pattern, position = relations[:, np.lexsort(relations[2::-1])]
        firsts = np.searchsorted(part, np.arange(len(self.starts)))
        codes = np.column_stack([source, pattern])
        whole = _codes(np.where(self.presolved.integer, self.slot, -1)[self.owned], self.starts).tolist()
        members = defaultdict(list)
        for k, (start, stop) in enumerate(pairwise(firsts.tolist())):
            members[codes[start:stop].tobytes(), whole[k]].append(k)
        for own in members.values():
            places = firsts[own][:, None] + np.arange(firsts[own[0] + 1] - firsts[own[0]])
            yield np.array(own), source[places[0]], position[places]

    def _patterns(self) -> Iterator[tuple[Array, Array]]:
        """For each source: each relation's part, and a code for the slots that it holds."""
        owner, (matrix, lower, upper) = self.parts.owner, self.parts.local
        for table in self.tables:
            slots = self.slot[table]
            moving = pd.DataFrame(slots[:, slots.max(axis=0) >= 0]).assign(never_empty=0)
            yield owner[table].max(axis=1), moving.groupby(list(moving)).ngroup().to_numpy()
        codes = _codes(self.slot[matrix.indices], matrix.indptr)
        yield owner[matrix.indices[matrix.indptr[:-1]]], 2 * codes + (lower == upper)

    def family(self, members: Array, sources: Array, positions: Array) -> Family | None:
        root, local, is_local = self.presolved.root, self.parts.local, sources == len(self.tables)
        variables = self.owned[self.starts[members, None] + np.arange(np.diff(self.starts)[members[0]])]
        calls, regions = self._relations(sources[~is_local], positions[:, ~is_local])
        numbers = positions[:, is_local]
        rows, width = local.matrix[numbers.ravel()], variables.shape[1]
        factors = sparse.csr_array((rows.data, self.slot[rows.indices], rows.indptr), (numbers.size, width)).toarray()
        own = Constraints(factors.reshape(*numbers.shape, width), local.lower[numbers], local.upper[numbers])
        calls, used = self._ordered(calls, regions, variables, own)
        left = Constraints(*(part[:, ~used] for part in own))
        limits, clearances = self._limits(variables, decisions_of(calls, width), left, numbers[:, ~used])
        priced, prices = self._priced(variables)
        box = Neighbourhoods(root.lower[0, variables], root.upper[0, variables], root.integer[variables[0]])
        candidates = decisions_of(calls, width) & ~box.integer
        for region in regions:
            candidates[region.inputs.slots[region.inputs.slots >= 0]] = False
        calls = eliminated(calls, np.flatnonzero(candidates), priced, limits, box)
        is_decision = decisions_of(calls, width)
        lower, upper = box.lower[:, is_decision], box.upper[:, is_decision]
        weights, offsets, clearances = _binding(limits, clearances, box, is_decision)
        weights, offsets = np.hstack([priced, weights]), np.hstack([np.zeros(prices.shape), offsets])
        is_small = 0 < is_decision.sum() <= MOST_MOVING and (is_decision & ~box.integer).sum() <= MOST_REAL
        if not is_small or not np.isfinite([lower, upper]).all() or weights.shape[1] > _MOST_TERMS:
            return None
        slots = variables, box.integer, np.flatnonzero(is_decision)
        return Family(*slots, lower, upper, calls, regions, weights, offsets, prices, clearances)

    def _relations(self, sources: Array, positions: Array) -> tuple[list[Call], list[Within]]:
        steps, calls, regions = self.presolved.graph.embedded, [], []
        for source, own in zip(sources, positions.T, strict=True):
            slots, values = self.slot[self.tables[source][own[0]]], self.parts.values[self.tables[source][own]]
            if (screen := source - len(steps)) < 0:
                count = steps[source].function.n_inputs
                calls.append(Call(steps[source].function, Inputs(slots[:count], values[:, :count]), slots[count:]))
            else:
                cases, slices = self.presolved.screens[screen].cases, self.slices[screen]
                regions.append(Within(cases.take(own), Inputs(slots, values), slices and slices.take(own)))
        return calls, regions

    def _ordered(
        self, calls: list[Call], regions: list[Within], variables: Array, local: Constraints
    ) -> tuple[list[Call], Array]:
        """The calls in order, with one for each equation that defines a variable; and a mask of those equations."""
        presolved, first, (factors, lower, upper) = self.presolved, variables[0], local
        # A fixed input delays no call, so any slot of that call can stand for it.
        embeddings = [
            Embedding(f, np.where(slots < 0, slots.max(), slots), outputs) for f, (slots, _), outputs in calls
        ]
        # The first inputs become the decisions: a region's, and then a function's, unless they are made of integers.
        slots = [region.inputs.slots[region.inputs.slots >= 0] for region in regions]
        embeddings[:0] = [Embedding(Affine(np.empty((0, len(own))), []), own, own[:0]) for own in slots]
        parents = {}
        for j in first.tolist() if presolved.integer[first].any() else ():
            if j in presolved.problem.parents:
                parents[int(self.slot[j])] = [s for s in self.slot[presolved.problem.parents[j]].tolist() if s >= 0]
        widths = np.maximum(2 * presolved.root.half[0, variables].max(axis=0), SLACK)
        ranks = 2 * np.isinf(widths) + ~presolved.integer[first]
        own = Constraints(sparse.csr_array(factors[0]), lower[0], upper[0])
        order = Ordering(embeddings, parents, own, widths, first[:0], ranks)
        by_output = {call.outputs[0]: call for call in calls}
        levels = [(level, by_output[slot]) for level, copies in order.embedded for slot in copies.outputs[:, :1].flat]
        for level, pairs in order.defined.items():
            levels += [(level, _defining(factors[:, equation], upper[:, equation], slot)) for equation, slot in pairs]
        return [call for _, call in sorted(levels, key=lambda pair: pair[0])], order.used

    def _priced(self, variables: Array) -> tuple[Array, Array]:
        """The weights of each copy's priced terms, and the numbers of their prices."""
        count, width = variables.shape
        entries = sparse.coo_array(sparse.csc_array(self.parts.shared)[:, variables.ravel()])
        shared, (copy, slot) = entries.shape[0], np.divmod(entries.col.astype(int), width)
        pairs, which = np.unique(copy * shared + entries.row, return_inverse=True)
        term = 1 + np.arange(len(pairs)) - np.searchsorted(pairs, pairs - pairs % max(shared, 1))
        size = min(term.max(initial=0), _MOST_TERMS) + 1
        weights = np.zeros((count, size, width))
        prices = np.full((count, size), shared + 1)
        term = np.minimum(term, size - 1)
        weights[:, 0], prices[:, 0] = self.parts.cost[variables], 0
        weights[copy, term[which], slot], prices[copy, term[which]] = -entries.data, entries.row + 1
        return weights, prices

    def _limits(self, variables: Array, is_decision: Array, left: Constraints, numbers: Array) -> tuple[Limits, Array]:
        """Both sides of the constraints `left` and of the variables' bounds, and the clearance of each."""
        factors, lower, upper = left
        program, root, sizes = self.presolved.problem.program, self.presolved.root, self.presolved.scales.sizes
        low = np.where(is_decision, root.lower[0, variables], program.lower[variables])
        high = np.where(is_decision, root.upper[0, variables], program.upper[variables])
        bounded = (np.isfinite(low) | np.isfinite(high)).any(axis=0)
        own, picks = variables[:, bounded], np.eye(len(is_decision))[bounded]
        factors = np.hstack([factors, np.tile(picks, (len(variables), 1, 1))])
        offsets = np.hstack([-lower, -low[:, bounded], upper, high[:, bounded]])
        clearances = np.hstack([self.clearances[self.parts.local_numbers[numbers]], -SLACK / 2 * sizes[own]])
        return Limits(np.hstack([factors, -factors]), offsets), np.tile(clearances, 2)


def _binding(limits: Limits, clearances: Array, box: Neighbourhoods, is_decision: Array) -> tuple[Array, Array, Array]:
    """The weights, offsets and clearances of the limits that the decisions' box does not meet by itself."""
    (weights, offsets), absent = limits, np.isinf(limits.offsets)
    weights[absent] = clearances[absent] = offsets[absent] = 0
    ends = np.where(is_decision, [box.lower, box.upper], [[[-np.inf]], [[np.inf]]])
    least = np.where(weights == 0, 0, np.fmin(*(weights * end[:, None] for end in ends))).sum(axis=2) + offsets
    kept = (least < np.maximum(clearances, 0)).any(axis=0)
    return weights[:, kept], offsets[:, kept], (clearances - ROUNDING * np.abs(offsets))[:, kept]


def _codes(slots: Array, starts: Array) -> Array:
    """A number for each run of slots, the same for runs with the same ones."""
    bits = np.array([1 << slot for slot in range(slots.max(initial=0) + 1)] + [0], dtype=object)
    return pd.factorize(np.add.reduceat(bits[slots], starts[:-1]))[0]


def _defining(factors: Array, side: Array, slot: int) -> Call:
    """`slot = c + sum of a_j x_j`. Each copy's `c` is an input too, and so is its `a` unless all have the same."""
    others = np.setdiff1d(np.flatnonzero(factors[0]), slot)
    count, constants = len(others), np.column_stack([-factors[:, others], side]) / factors[:, [slot]]
    function: Function = Affine([[*constants[0, :count], 1]], [0])
    if (constants[:, :count] == constants[0, :count]).all():
        constants = constants[:, count:]
    else:
        products = (("product", ("input", j), ("input", count + j)) for j in range(count))
        function = Formula(("sum", ("input", 2 * count), *products), 2 * count + 1)
    inputs = Inputs(np.append(others, np.full(constants.shape[1], -1)), np.pad(constants, ((0, 0), (count, 0))))
    return Call(function, inputs, np.array([slot]))
