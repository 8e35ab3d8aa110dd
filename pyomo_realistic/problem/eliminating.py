"""A family's auxiliary variables as functions of its decisions: sales capped by stock, or the size of a change.

Where nothing loses when a variable moves one way, it goes that way until a local constraint or its bound stops it.
`following` finds such variables in a whole problem, for answers alone. Here they leave the search and its proof.
"""

from typing import NamedTuple

import numpy as np

from ..geometry.neighbourhoods import Neighbourhoods
from ..numerics import Array
from ..predictors.formula import Formula
from ..predictors.function import HUGE
from ..predictors.intervals import Interval, enclose, times
from ..predictors.least import Least
from .family import Call, Inputs, decisions_of


class Limits(NamedTuple):
    """For each copy, `weights @ slots + offsets >= 0`. A limit with an infinite offset is none."""

    weights: Array
    offsets: Array


def eliminated(calls: list[Call], candidates: Array, priced: Array, limits: Limits, box: Neighbourhoods) -> list[Call]:
    """The calls, with one more for each of the `candidates` that follows. The limits that those meet are cleared.

    `priced` has the weights of the priced terms, and `box` holds each copy's slots in any solution. The limits must
    keep the candidates within it.
    """
    for slot in candidates.tolist():
        if decisions_of(calls, priced.shape[2]).sum() == 1:  # A search needs one.
            break
        readers = [call for call in calls if slot in call.inputs.slots]
        if not all(_is_only_priced(call, calls, limits) for call in readers):
            continue
        slopes = _slopes(slot, readers, priced, box)
        for sign in (sign for sign, end in ((1, slopes.low), (-1, -slopes.high)) if (end >= 0).all()):
            stops = (sign * limits.weights[..., slot] < 0) & np.isfinite(limits.offsets)
            if stops.any(axis=1).all():
                calls = [call for call in calls if slot not in call.inputs.slots]
                calls += [_stopped(slot, sign, limits, stops), *readers]
                limits.offsets[stops] = np.inf
                break
    return calls


def _is_only_priced(call: Call, calls: list[Call], limits: Limits) -> bool:
    """Whether it is a polynomial that no other call and no limit reads, such as price times sales."""
    is_read = any(call.outputs[0] in other.inputs.slots for other in calls)
    is_limited = limits.weights[..., call.outputs[0]][np.isfinite(limits.offsets)].any()
    return isinstance(call.function, Formula) and call.function.degree < np.inf and not (is_read or is_limited)


def _slopes(slot: int, readers: list[Call], priced: Array, box: Neighbourhoods) -> Interval:
    """For each copy and priced term, the range of its slope in the slot."""
    low = high = priced[..., slot]
    for formula, inputs, (output,) in readers:
        assert isinstance(formula, Formula)
        ends = (inputs.filled(np.arange(len(box)), end) for end in (box.lower, box.upper))
        gradient, weights = enclose(formula.term, *ends)[1], priced[..., output]
        own = times(Interval(weights, weights), Interval(*(end[:, inputs.slots == slot] for end in gradient)))
        low, high = low + own.low, high + own.high
    return Interval(low, high)


def _stopped(slot: int, sign: int, limits: Limits, stops: Array) -> Call:
    """The slot as far that way as the limits in the mask `stops` allow."""
    kept = stops.any(axis=0)
    weights, offsets, stops = limits.weights[:, kept], limits.offsets[:, kept], stops[:, kept]
    others = np.setdiff1d(np.flatnonzero(weights[stops].any(axis=0)), slot)
    table = np.dstack([weights[..., others], offsets]) / np.abs(weights[..., [slot]])
    table[~stops] = np.append(np.zeros(len(others)), HUGE)
    values = np.hstack([np.zeros((len(table), len(others))), table.reshape(len(table), -1)])
    inputs = Inputs(np.append(others, np.full(table[0].size, -1)), values)
    return Call(Least(len(others), kept.sum(), sign), inputs, np.array([slot]))
