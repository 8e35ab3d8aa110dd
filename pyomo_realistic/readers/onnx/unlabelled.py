"""The classes of a network that names none: the positions of its outputs, or 0 and 1 for a single score."""

from ...numerics import Array
from ...predictors.links import Link

_LINK_AT_ZERO = {"sigmoid": 0.5, "exp": 1.0}


def positions(n_scores: int) -> tuple[int, ...]:
    return tuple(range(max(n_scores, 2)))


def winners(outputs: Array, link: Link) -> Array:
    if outputs.shape[1] > 1:
        return outputs.argmax(axis=1)
    return (outputs[:, 0] > _LINK_AT_ZERO.get(link, 0.0)).astype(int)
