"""Parts that differ only in their numbers, as one small computation on batches."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ..clock import on_time
from ..numerics import ROUNDING, SLACK, Array
from ..predictors.formula import Formula
from ..predictors.function import Function
from ..programs.program import Constraints
from ..regions.cases import Cases
from ..regions.slices import Slices
from .ordering import Ordering
from .parts import Parts
from .presolve import Presolved
from .problem import Embedding

#: Each term costs a pass through a part's functions.
_MOST_TERMS = 64
_FUNCTION, _REGION, _CONSTRAINT = range(3)


class Inputs(NamedTuple):
    """For each copy, `values` with a part's variable in each column whose entry of `slots` is not -1."""

    slots: Array
    values: Array

    def filled(self, copies: Array, variables: Array) -> Array:
        table = self.values[copies]
        table[:, self.slots >= 0] = variables[:, self.slots[self.slots >= 0]]
        return table

    def take(self, chosen: Array) -> "Inputs":
        return Inputs(self.slots, self.values[chosen])


class Stage(NamedTuple):
    function: Function
    inputs: Inputs
    outputs: Array


class Within(NamedTuple):
    """A region with a case for each copy. It has no `slices` where only its box is known."""

    cases: Cases
    inputs: Inputs
    slices: Slices | None


@dataclass(frozen=True, eq=False)
class Family:
    """Slot `s` of copy `k` is the variable `variables[k, s]`. The `decisions` lie in a box, and `stages` give the rest.

    Term `t` is `weights[k, t] . slots + offsets[k, t]`. The first terms are priced: by the objective, and by shared
    constraints. `prices[k, t]` numbers those from 0 on, and points past the last where a copy has fewer. The other
    terms must be at least zero, and in an answer at least `clearances`.
    """

    variables: Array
    integer: Array
    decisions: Array
    lower: Array
    upper: Array
    stages: list[Stage]
    regions: list[Within]
    weights: Array
    offsets: Array
    prices: Array
    clearances: Array

    def __len__(self) -> int:
        return len(self.variables)

    def take(self, chosen: Array) -> "Family":
        by_copy = "variables", "lower", "upper", "weights", "offsets", "prices", "clearances"
        return replace(
            self,
            stages=[stage._replace(inputs=stage.inputs.take(chosen)) for stage in self.stages],
            regions=[
                Within(c.take(chosen), inputs.take(chosen), s and s.take(chosen)) for c, inputs, s in self.regions
            ],
            **{name: getattr(self, name)[chosen] for name in by_copy},
        )


def families_of(presolved: Presolved, parts: Parts) -> list[Family] | None:
    """None if some part cannot be searched by itself after all."""
    builder = _Builder(presolved, parts)
    families = [builder.family(*each) for each in on_time(builder.alike())]
    return None if any(family is None for family in families) else families  # type: ignore[return-value]


class _Builder:
    """A *relation* is one copy of a function or a region, or a local constraint. A *source* is a table of them."""

    def __init__(self, presolved: Presolved, parts: Parts) -> None:
        self.presolved, self.parts, owner = presolved, parts, parts.owner
        self.owned = np.flatnonzero(owner >= 0)[np.argsort(owner[owner >= 0], kind="stable")]
        self.starts, self.slot = np.searchsorted(owner[self.owned], np.arange(owner.max() + 2)), np.full(len(owner), -1)
        self.slot[self.owned] = np.arange(len(self.owned)) - self.starts[owner[self.owned]]
        self.sources: list[tuple[int, Any, Array]] = [
            *((_FUNCTION, step.function, np.hstack([step.inputs, step.outputs])) for step in presolved.graph.embedded),
            *((_REGION, screen, screen.columns) for screen in presolved.screens),
        ]
        root = presolved.root.lower[0], presolved.root.upper[0]
        self.slices = {id(screen): screen.slices or screen.sliced(*root) for screen in on_time(presolved.screens)}
        self.clearances = -SLACK / 2 * presolved.scales.slack_units
        for (requirement, use), numbers in zip(
            presolved.problem.requirements, presolved.problem.required_constraints, strict=True
        ):
            self.clearances[numbers] = 4 * requirement.least_lead(presolved.unit_of(use.scores))

    def alike(self) -> list[tuple[Array, Array, Array]]:
        """For each family its parts, the source of each of its relations, and each part's relations in those."""
        owner, local, tables = self.parts.owner, self.parts.local, []
        for number, (_, _, variables) in enumerate(self.sources):
            slots = self.slot[variables]
            slots = pd.DataFrame(slots[:, slots.max(axis=0) >= 0])
            patterns = (
                slots.groupby(list(slots)).ngroup().to_numpy() if slots.shape[1] else np.zeros(len(slots), dtype=int)
            )
            tables.append((owner[variables].max(axis=1), np.full(len(slots), number), patterns, np.arange(len(slots))))
        masks = (
            np.add.reduceat(1 << self.slot[local.matrix.indices], local.matrix.indptr[:-1]) if len(local.lower) else 0
        )
        patterns = pd.factorize(2 * masks + (local.lower == local.upper))[0]
        first = owner[local.matrix.indices[local.matrix.indptr[:-1]]]
        tables.append((first, np.full(len(first), len(self.sources)), patterns, np.arange(len(first))))
        relations = np.hstack(list(map(np.array, tables)))
        relations = relations[:, relations[0] >= 0]
        part, source, pattern, position = relations[:, np.lexsort(relations[2::-1])]
        firsts, codes = np.searchsorted(part, np.arange(len(self.starts))), np.column_stack([source, pattern])
        whole = np.add.reduceat(self.presolved.integer[self.owned] << self.slot[self.owned], self.starts[:-1]).tolist()
        members = defaultdict(list)
        for k, (start, stop) in enumerate(pairwise(firsts.tolist())):
            members[codes[start:stop].tobytes(), whole[k]].append(k)
        places = [
            (np.array(own), firsts[own][:, None] + np.arange(firsts[own[0] + 1] - firsts[own[0]]))
            for own in members.values()
        ]
        return [(own, source[at[0]], position[at]) for own, at in places]

    def family(self, members: Array, sources: Array, positions: Array) -> Family | None:
        presolved, root = self.presolved, self.presolved.root
        variables = self.owned[self.starts[members, None] + np.arange(np.diff(self.starts)[members[0]])]
        stages, regions, is_local = [], [], sources == len(self.sources)
        for (kind, held, table), own in zip(
            map(self.sources.__getitem__, sources[~is_local]), positions.T, strict=False
        ):
            inputs = Inputs(self.slot[table[own[0]]], self.parts.values[table[own]])
            if kind == _FUNCTION:
                count = held.n_inputs
                stages.append(Stage(held, Inputs(inputs.slots[:count], inputs.values[:, :count]), inputs.slots[count:]))
            else:
                slices = self.slices[id(held)]
                regions.append(Within(held.cases.take(own), inputs, slices and slices.take(own)))
        numbers, local = positions[:, is_local], self.parts.local
        factors = self._by_slot(local.matrix[numbers.ravel()], variables.shape[1]).reshape(
            *numbers.shape, variables.shape[1]
        )
        rows = factors, local.lower[numbers], local.upper[numbers]
        stages, used = self._ordered(stages, variables, *rows)
        is_decision = np.ones(variables.shape[1], dtype=bool)
        for stage in stages:
            is_decision[stage.outputs] = False
        box = root.lower[0, variables[:, is_decision]], root.upper[0, variables[:, is_decision]]
        priced, prices = self._priced(members, variables)
        left = Constraints(*(part[:, ~used] for part in rows))
        weights, offsets, clearances = self._limits(variables, is_decision, left, numbers[:, ~used])
        if not np.isfinite(box).all() or not is_decision.any() or priced.shape[1] + weights.shape[1] > _MOST_TERMS:
            return None
        terms = np.hstack([priced, weights]), np.hstack([np.zeros(prices.shape), offsets]), prices, clearances
        return Family(
            variables, presolved.integer[variables[0]], np.flatnonzero(is_decision), *box, stages, regions, *terms
        )

    def _by_slot(self, matrix: Any, width: int) -> Array:
        return sparse.csr_array(
            (matrix.data, self.slot[matrix.indices], matrix.indptr), (matrix.shape[0], width)
        ).toarray()

    def _ordered(
        self, stages: list[Stage], variables: Array, factors: Array, lower: Array, upper: Array
    ) -> tuple[list[Stage], Array]:
        """The stages in order, with one for each equation that defines a variable; and a mask of those equations."""
        presolved, first = self.presolved, variables[0]
        # A fixed input delays no stage, so any slot of that stage can stand for it.
        embeddings = [
            Embedding(f, np.where(slots < 0, slots.max(), slots), outputs) for f, (slots, _), outputs in stages
        ]
        # Functions' own inputs make the best decisions, unless they are made of integers.
        parents = {}
        for j in first.tolist() if presolved.integer[first].any() else ():
            if j in presolved.problem.parents:
                parents[int(self.slot[j])] = [s for s in self.slot[presolved.problem.parents[j]].tolist() if s >= 0]
        widths = np.maximum(2 * presolved.root.half[0, variables].max(axis=0), SLACK)
        ranks = 2 * np.isinf(widths) + ~presolved.integer[first]
        own = Constraints(sparse.csr_array(factors[0]), lower[0], upper[0])
        order, by_output = (
            Ordering(embeddings, parents, own, widths, first[:0], ranks),
            {s.outputs[0]: s for s in stages},
        )
        levels = [(level, by_output[slot]) for level, copies in order.embedded for slot in copies.outputs[:, 0]]
        for level, pairs in order.defined.items():
            levels += [(level, _defining(factors[:, equation], upper[:, equation], slot)) for equation, slot in pairs]
        return [stage for _, stage in sorted(levels, key=lambda pair: pair[0])], order.used

    def _priced(self, members: Array, variables: Array) -> tuple[Array, Array]:
        count, width = variables.shape
        entries = sparse.coo_array(sparse.csc_array(self.parts.shared)[:, variables.ravel()])
        shared, (copy, slot) = entries.shape[0], np.divmod(entries.col.astype(int), width)
        pairs, which = np.unique(copy * shared + entries.row, return_inverse=True)
        term = 1 + np.arange(len(pairs)) - np.searchsorted(pairs, pairs - pairs % max(shared, 1))
        size = min(term.max(initial=0), _MOST_TERMS) + 1
        weights, prices, term = (
            np.zeros((count, size, width)),
            np.full((count, size), shared + 1),
            np.minimum(term, size - 1),
        )
        weights[:, 0], prices[:, 0] = self.parts.cost[variables], 0
        weights[copy, term[which], slot], prices[copy, term[which]] = -entries.data, entries.row + 1
        return weights, prices

    def _limits(self, variables: Array, is_decision: Array, left: Constraints, numbers: Array) -> tuple[Array, ...]:
        """The constraints `left`, and the bounds of defined variables, as terms. Those that cannot bind are dropped."""
        (factors, lower, upper), clearances = left, self.clearances[self.parts.local_numbers[numbers]]
        presolved, defined = self.presolved, variables[:, ~is_decision]
        program, root, picks = presolved.problem.program, presolved.root, np.eye(len(is_decision))[~is_decision]
        factors = np.hstack([factors, np.tile(picks, (len(variables), 1, 1))])
        weights = np.hstack([factors, -factors])
        offsets = np.hstack([-lower, -program.lower[defined], upper, program.upper[defined]])
        clearances = np.tile(np.hstack([clearances, -SLACK / 2 * presolved.scales.sizes[defined]]), 2)
        weights[np.isinf(offsets)], clearances[np.isinf(offsets)], offsets[np.isinf(offsets)] = 0, 0, 0
        box = np.where(is_decision, [root.lower[0, variables], root.upper[0, variables]], [[[-np.inf]], [[np.inf]]])
        least = np.where(weights == 0, 0, np.fmin(*(weights * end[:, None] for end in box))).sum(axis=2) + offsets
        kept = (least < np.maximum(clearances, 0)).any(axis=0)
        return weights[:, kept], offsets[:, kept], (clearances - ROUNDING * np.abs(offsets))[:, kept]


def _defining(factors: Array, side: Array, slot: int) -> Stage:
    """`slot = c + sum of a_j x_j`, where each copy's `a` and `c` are inputs too."""
    others = np.setdiff1d(np.flatnonzero(factors[0]), slot)
    count = len(others)
    term = ("sum", ("input", 2 * count), *(("product", ("input", j), ("input", count + j)) for j in range(count)))
    values = np.column_stack([np.zeros((len(side), count)), -factors[:, others], side]) / factors[:, [slot]]
    return Stage(
        Formula(term, 2 * count + 1), Inputs(np.append(others, np.full(count + 1, -1)), values), np.array([slot])
    )
