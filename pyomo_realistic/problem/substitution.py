"""Back-substitution through steps: from weights on all variables to a linear bound in the free ones."""

from collections.abc import Callable, Sequence

import numpy as np

from ..numerics import TINY, Array
from ..predictors.affine import Affine
from ..predictors.function import LinearBound, Relaxation
from .graph import Step

#: Takes a step's number and the weights on its outputs.
Visit = Callable[[int, Array], None]


def substituted(
    steps: Sequence[Step],
    relaxations: Sequence[Relaxation],
    weights: Array,
    splits: tuple[Array, Array] | None = None,
    visit: Visit | None = None,
) -> LinearBound:
    """`weights` become the slopes, in place. Also fills in the scores and the positions of `splits`."""
    parts, intercepts = [], np.zeros(len(weights))
    for k, (step, relaxation) in reversed(list(enumerate(zip(steps, relaxations, strict=True)))):
        if splits is not None:
            _score_splits(step, relaxation, step.read_outputs(weights), *splits)
        if visit is not None:
            visit(k, step.read_outputs(weights))
        parts.append(relaxation.above(step.read_outputs(weights)))
        step.substitute(weights, parts[-1].slopes)
        intercepts += parts[-1].intercepts.reshape(len(weights), -1).sum(axis=1)

    def follow(points: Array, rate: float) -> Array:
        for step, part in zip(steps, reversed(parts), strict=True):
            step.write_outputs(points, part.follow(step.read_inputs(points), rate))
        return points

    return LinearBound(weights, intercepts, follow)


def _score_splits(step: Step, relaxation: Relaxation, weights: Array, scores: Array, positions: Array) -> None:
    own, places = relaxation.split_scores(weights)
    inherited, half = step.read_outputs(scores), relaxation.where.half
    jumps = step.function.has_thresholds
    if isinstance(step.function, Affine):
        own = step.function.share_out(inherited, half)
    elif inherited.any():
        # A later step is loose in this one's outputs, so the inputs with the widest effect share its score.
        shares = half
        if jumps:  # Either end of an output's range may be the loose one.
            (up, up_places), (down, down_places) = (relaxation.split_scores(sign * inherited) for sign in (1, -1))
            shares, places = up + down, np.where(own > 0, places, np.where(up >= down, up_places, down_places))
        own = own + inherited.sum(axis=1, keepdims=True) * shares / (shares.sum(axis=1, keepdims=True) + TINY)
    step.add_to_inputs(scores, np.nan_to_num(own, posinf=0))
    if jumps:
        step.write_inputs(positions, np.where(own > 0, places, step.read_inputs(positions)))
