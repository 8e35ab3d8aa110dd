"""The shape of one input: checking the user's, and guessing the rest from a network's first layer."""

from math import prod
from numbers import Integral
from typing import Any

from ...errors import InputError

Shape = tuple[int, ...]


def checked_shape(shape: Any) -> Shape | None:
    if shape is None:
        return None
    sizes = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    if not all(isinstance(size, Integral) and int(size) > 0 for size in sizes):
        raise InputError(f"`input_shape` must be a tuple of positive integers, not {shape!r}.")
    return tuple(map(int, sizes))


def candidate_shapes(shape: Shape | None, features: int | None, convolution: tuple[int, int] | None) -> list[Shape]:
    """`shape`, then other natural shapes of as many entries.

    `features` is the width of the first dense layer; `convolution` has the channels and the number of
    spatial axes of the first convolution.
    """
    if shape is None:
        return [] if features is None else [(features,)]
    count, shapes = prod(shape), [shape]
    channels, rank = convolution or (1, 2)
    side = round((count / channels) ** (1 / rank))
    if len(shape) == 1:
        shapes += [(channels, *[side] * rank), (*[side] * rank, channels)]
    else:
        shapes += [(1, *shape), (count,)]
    return [candidate for candidate in dict.fromkeys(shapes) if prod(candidate) == count]
