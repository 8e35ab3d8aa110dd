"""The first bound: the objective at its best over the box, with each function's range in it."""

from ..state import Search
from .bound import prove_bound


def bound_by_root(search: Search) -> None:
    presolved = search.presolved
    presolved.bound_outputs()
    search.incumbent.measure_tolerance()
    prove_bound(search, float(presolved.root.maximise(search.graph.cost[None])[0][0] + search.graph.constant))
