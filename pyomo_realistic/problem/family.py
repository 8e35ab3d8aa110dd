"""Parts that differ only in their numbers, as one small computation on batches."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..numerics import Array
from ..predictors.function import Function
from ..regions.cases import Cases
from ..regions.slices import Slices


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


class Call(NamedTuple):
    function: Function
    inputs: Inputs
    outputs: Array


def decisions_of(calls: list[Call], width: int) -> Array:
    """A mask of the slots that no call defines."""
    is_decision = np.ones(width, dtype=bool)
    for call in calls:
        is_decision[call.outputs] = False
    return is_decision


class Within(NamedTuple):
    """A region with a case for each copy. It has no `slices` where only its box is known."""

    cases: Cases
    inputs: Inputs
    slices: Slices | None

    def take(self, chosen: Array) -> "Within":
        return Within(self.cases.take(chosen), self.inputs.take(chosen), self.slices and self.slices.take(chosen))


@dataclass(frozen=True, eq=False)
class Family:
    """Slot `s` of copy `k` is the variable `variables[k, s]`. The `decisions` lie in a box, and `calls` give the rest.

    Term `t` is `weights[k, t] . slots + offsets[k, t]`. The first terms are priced: by the objective, and by shared
    constraints. `prices[k, t]` numbers those from 0 on, and points past the last where a copy has fewer. The other
    terms must be at least zero, and in an answer at least `clearances`.
    """

    variables: Array
    integer: Array
    decisions: Array
    lower: Array
    upper: Array
    calls: list[Call]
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
            calls=[call._replace(inputs=call.inputs.take(chosen)) for call in self.calls],
            regions=[region.take(chosen) for region in self.regions],
            **{name: getattr(self, name)[chosen] for name in by_copy},
        )
