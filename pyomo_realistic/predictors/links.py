"""The last stage of a predictor, from scores to outputs."""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit, log_softmax, logit, softmax

from ..numerics import Array
from .formula import Formula
from .intervals import Term
from .stages import Stack

Link = Literal["identity", "exp", "expm1", "sigmoid", "softmax", "log_softmax"]


def _negated(term: Term) -> Term:
    return "product", ("constant", -1.0), term


def _odds(j: int, count: int) -> Term:
    """One over the softmax of score `j`."""
    against = (("exp", ("sum", ("input", k), _negated(("input", j)))) for k in range(count) if k != j)
    return "sum", ("constant", 1.0), *against


class LinkRule(NamedTuple):
    """`term(j, count)` is output `j` as a formula. `inverse` maps the ends of a range of one output to scores."""

    values: Callable[[Array], Array]
    term: Callable[[int, int], Term]
    inverse: Callable[[Array], Array] | None = None


LINKS: dict[Link, LinkRule] = {
    "identity": LinkRule(np.asarray, lambda j, count: ("input", j), np.asarray),
    "exp": LinkRule(np.exp, lambda j, count: ("exp", ("input", j)), lambda ends: np.log(np.maximum(ends, 0))),
    "expm1": LinkRule(
        np.expm1,
        lambda j, count: ("sum", ("exp", ("input", j)), ("constant", -1.0)),
        lambda ends: np.log1p(np.maximum(ends, -1)),
    ),
    "sigmoid": LinkRule(
        expit,
        lambda j, count: ("power", ("sum", ("constant", 1.0), ("exp", _negated(("input", j)))), -1),
        lambda ends: logit(np.clip(ends, 0, 1)),
    ),
    "softmax": LinkRule(partial(softmax, axis=1), lambda j, count: ("power", _odds(j, count), -1)),
    "log_softmax": LinkRule(partial(log_softmax, axis=1), lambda j, count: _negated(("log", _odds(j, count)))),
}


class LinkStage(Stack):
    """A link on `count` scores as a function, which may also stand inside a chain."""

    def __init__(self, link: Link, count: int) -> None:
        super().__init__(*(Formula(LINKS[link].term(j, count), count) for j in range(count)))
        self.link = link

    def predict(self, points: Array) -> Array:
        return LINKS[self.link].values(points)
