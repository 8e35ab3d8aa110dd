"""The one way to lower a search's bound. The import rules keep it to the proof."""

from ..state import Search


def prove_bound(search: Search, bound: float) -> None:
    search._bound = min(search._bound, bound)
    search.note()


def bound_by_root(search: Search) -> None:
    """The first bound: the objective at its best over the box, with each function's range in it."""
    presolved = search.presolved
    presolved.bound_outputs()
    search.incumbent.measure_tolerance()
    prove_bound(search, float(presolved.root.maximise(search.graph.cost[None])[0][0] + search.graph.constant))
