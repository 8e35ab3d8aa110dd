"""From a graph of columns and stages to one function of the encoded features.

A stage goes in the first level that can hold it. Each level's networks become one network and its trees one ensemble,
and what later levels need passes through.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy import sparse

from ...features import Features, Flagged
from ...predictors.affine import Affine
from ...predictors.function import Function
from ...predictors.merging import chained, combined, merged
from ...predictors.network import Network
from .columns import Column, Computed, Output
from .folding import Slots, Source, Straightener, terms
from .reading import Forest
from .tree_columns import fold_forest
from .unread import UnreadStep


def _stages(last: Computed) -> list[Computed]:
    """A stage and all that it depends on."""
    found, waiting = {last: None}, [last]
    while waiting:
        inner = dict.fromkeys(term.stage for term in terms(waiting.pop().columns) if isinstance(term, Output))
        waiting += [stage for stage in inner if stage not in found]
        found |= inner
    return list(found)


def uses_of(last: Computed) -> Iterator[tuple[Column, Computed, bool]]:
    """Each column of a feature, the stage that takes it, and whether that stage only splits it."""
    for stage in _stages(last):
        split = _split_columns(stage)
        yield from ((column, stage, True) for column in split)
        others = [column for column in stage.columns if column not in split]
        yield from ((term, stage, False) for term in terms(others) if isinstance(term, Column))


def _split_columns(stage: Computed) -> dict[Column, None]:
    splits_only = isinstance(stage.body, Forest) and stage.body.slopes is None
    return dict.fromkeys(column for column in stage.columns if splits_only and isinstance(column, Column))


def compiled(last: Computed, features: Features) -> Function:
    straight = Straightener(features)

    @cache
    def needs(stage: Computed) -> list[Source]:
        # Trees move their thresholds through a column's curves, and so need no stage for them.
        own = [each for each in stage.columns if isinstance(each, Column) and isinstance(stage.body, Forest)]
        moved = {each for each in _split_columns(stage) if not isinstance(features[each.feature], Flagged)}
        return [*(each.feature for each in own), *straight.sources([c for c in stage.columns if c not in moved])]

    depths: dict[Source, int] = dict.fromkeys(range(len(features)), 0)
    needed_until: dict[Source, int] = {}

    def place(stage: Source) -> int:
        if stage not in depths and isinstance(stage, Computed):
            depths[stage] = 1 + max(map(place, needs(stage)), default=0)
            needed_until.update({each: max(needed_until.get(each, 0), depths[stage]) for each in needs(stage)})
        return depths[stage]

    slots = Slots(straight, range(len(features)))
    levels: list[Function] = []
    for level in range(1, place(last)):
        stages = [stage for stage, depth in depths.items() if depth == level and isinstance(stage, Computed)]
        passing = [source for source in slots.spans if needed_until.get(source, 0) > level]
        parts = [*([slots.select(passing)] if passing else []), *(_folded(stage, slots) for stage in stages)]
        slots = Slots(straight, [*passing, *stages])
        if level == depths[last] - 1 and isinstance(last.body, Network) and not last.body.hidden:
            matrix, offset = slots.affine(last.columns)
            weights, bias = matrix @ last.body.weights, offset @ last.body.weights + last.body.bias
            return chained(*levels, combined(parts, weights, bias))
        whole, places = merged(parts)
        order = sparse.eye_array(slots.width, format="csr")[np.concatenate(places)]
        levels += [whole, Affine(order, np.zeros(slots.width))]
    return chained(*levels, _folded(last, slots))


def _folded(stage: Computed, slots: Slots) -> Function:
    if isinstance(stage.body, Forest):
        return fold_forest(stage.body, stage.columns, slots)
    if isinstance(stage.body, UnreadStep):
        positions = [column.feature for column in stage.columns if isinstance(column, Column)]
        return chained(slots.select(positions), stage.body.on(slots.features.take(positions), stage.n_outputs))
    return slots.applied(stage.body, stage.columns)
