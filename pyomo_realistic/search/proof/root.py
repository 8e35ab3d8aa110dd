"""The first answer and the first bound: the best sample, and the objective at its best over the box."""

from ...problem.presolve import Presolved
from ..state import Search
from .bound import prove_bound


def open_search(search: Search) -> None:
    """Offer the samples and bound each function, unless that is done."""
    if not search.presolved.has_output_bounds:
        offer_samples(search)
        bound_by_root(search)


def offer_samples(search: Search) -> None:
    """They are evaluated again only if an answer would differ from them."""
    presolved, samples = search.presolved, search.presolved.samples
    pairs = ((samples[:, rounding.columns], rounding) for rounding in presolved.problem.roundings)
    if presolved.simulation is presolved.graph and all((each.apply(own) == own).all() for own, each in pairs):
        search.incumbent.offer_completed(samples, search.graph.objective(samples))
    else:
        search.incumbent.offer(samples)


def bound_by_root(search: Search) -> None:
    presolved = search.presolved
    presolved.bound_outputs()
    search.incumbent.measure_tolerance()
    prove_bound(search, float(presolved.root.maximise(search.graph.cost[None])[0][0] + search.graph.constant))


def can_wait(presolved: Presolved) -> bool:
    """Whether a search by parts may come first: there are many copies, and no more decisions than that.

    Only the functions' bounds could confine other variables, or give a unit to an objective that no sample moves.
    """
    if not presolved.is_bulky or presolved.obstacles or presolved.nearest or presolved.loose.any():
        return False
    decisions = presolved.graph.free & (presolved.root.half[0] > 0)
    values = presolved.graph.objective(presolved.typical)
    return bool(decisions.sum() <= presolved.copies and values.min() < values.max())
