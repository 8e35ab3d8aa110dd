"""Each method for a problem whose objective is the distance from a query."""

from collections.abc import Callable
from functools import partial

from .local.guessing import Guesser
from .local.polytopes import polish
from .methods import Method
from .proof import shells
from .proof.branching import BranchAndBound
from .proof.enumeration import enumerate_all
from .state import Search

#: A proof of at most this effort is quicker than a longer walk.
_CHEAP_PROOF = 0.05


def _prove_nearest(search: Search, guesser: Guesser) -> None:
    """Any valid point bounds the distance, and within that ball most of the model is constant or linear."""
    guesser.guess()
    if search.closed or enumerate_all(search):
        return
    encodable = search.presolved.encodable
    if search.incumbent.point is not None and not search.graph.stepwise:
        polish(search, steps=1 if encodable and shells.shell(search).effort <= _CHEAP_PROOF else 5)
    BranchAndBound(search).run(give_up=not encodable)


def _from_query(method: Callable[[Search, Guesser], None], search: Search) -> None:
    guesser = Guesser(search)
    guesser.try_query()
    try:
        if not search.closed:
            method(search, guesser)
    finally:
        guesser.tidy()


NEAREST_METHODS: dict[str, Method] = {
    "auto": partial(_from_query, _prove_nearest),
    "mip-obj": partial(_from_query, shells.mip_obj),
    "mip-exp": partial(_from_query, shells.mip_exp),
    "mip-sat": partial(_from_query, shells.mip_sat),
}
