"""Which local searches suit a problem: for a first answer, and for the best that they can find."""

import numpy as np

from ...problem.block import priced_block
from ...problem.presolve import Presolved
from ...progress import Progress
from ..state import Search
from .ascent import QUICK, THOROUGH, Ascent
from .beam import Beam
from .climbing import has_slopes
from .evolution import Evolution
from .periods import periods_of
from .polytopes import pieces_holding, polish, walk
from .space import MOST_LOOSE
from .starts import Starts

#: With this many periods a beam search pays, and with more than the second number it needs no other search.
_FEWEST_PERIODS, _MOST_CLIMBED_PERIODS = 3, 4
#: The most predictors that are taken as periods although none feeds another.
_MOST_PARALLEL = 100
#: The most decisions for which evolution adds to an ascent, and the ascent's best points that it breeds with.
_MOST_EVOLVED, _BRED = 50, 16
#: With more of the user's own variables than this, climbing among them is slower than a solver.
_MOST_CLIMBED = 300
#: How often the rest of such a model is priced, and the polytopes that are solved each time.
_PRICINGS, _PRICED_WALKS = 3, 2
#: The walks from an ascent's best points, and the steps of any other walk.
_WALKS, _WALK_STEPS = 6, 3
#: The proof's own guesses only lean towards the constraints, so they serve under at most so many.
_FEW_CONSTRAINTS = 8


def is_mostly_linear(search: Search) -> bool:
    """Whether the predictors and regions are a small part of a large model."""
    presolved = search.presolved
    return (presolved.loose & presolved.simulation.free).sum() > max(_MOST_CLIMBED, presolved.splittable.sum())


def find_first(search: Search) -> None:
    """An answer for a proof to start from."""
    presolved, constraints = search.presolved, len(search.graph.limits)
    if presolved.has_feedback and len(periods := periods_of(presolved)) >= _FEWEST_PERIODS:
        Beam(search, periods).begin()
    elif not search.graph.stepwise:
        # Without constraints or kinks, a solver's tangents add nothing to the ascent's own.
        Ascent(search).run(QUICK, walks=int(presolved.encodable or presolved.shaped or constraints > 0))
    elif constraints > _FEW_CONSTRAINTS and len(presolved.unions) <= 1:
        # On other trees the proof guesses as well by itself, or the hops through several regions take too long.
        Ascent(search).run(QUICK, walks=1)


def find_best(search: Search) -> Starts | None:
    """Returns the ascent's best points, if there was one."""
    presolved = search.presolved
    periods = periods_of(presolved) if presolved.has_feedback or len(presolved.problem.uses) <= _MOST_PARALLEL else []
    if len(periods) >= _FEWEST_PERIODS:
        beam = Beam(search, periods)
        beam.begin()
        beam.improve()
        if presolved.loose.any() and search.incumbent.point is not None and not search.closed:
            polish(search, _WALK_STEPS)
        suffices = len(periods) > (_MOST_CLIMBED_PERIODS if presolved.has_feedback else _MOST_EVOLVED)
        if search.closed or (suffices and search.incumbent.point is not None):
            return None
    if presolved.opaque:
        Evolution(search).run()
        return None
    if is_mostly_linear(search):
        _climb_in_block(search)
        return None
    starts = Ascent(search).run(THOROUGH, walks=_WALKS)
    if not search.closed and _is_rugged(search):
        Evolution(search).run(starts.points[:_BRED].astype(float))
    return starts


def _is_rugged(search: Search) -> bool:
    """Whether the ascent is likely to fall short: on trees beside other terms, on integers, or in a chain."""
    presolved, graph = search.presolved, search.presolved.simulation
    if presolved.splittable.sum() > _MOST_EVOLVED or (presolved.loose & graph.free).sum() > MOST_LOOSE:
        return False
    if graph.stepwise:
        return len(graph.limits) > 0 or has_slopes(graph) or presolved.has_feedback
    return bool((presolved.splittable & presolved.integer).any()) or presolved.has_feedback


def _climb_in_block(search: Search) -> None:
    """Climb with prices for the rest of the model, solve the whole in the best polytopes, and price it again."""
    search.begin("polytopes")
    presolved, incumbent = search.presolved, search.incumbent
    point = presolved.samples[0] if incumbent.point is None else incumbent.point
    walk(search, point, pieces_holding(presolved.unions, point), 1)
    for _ in range(_PRICINGS):
        point, before = point if incumbent.point is None else incumbent.point, incumbent.value
        block, variables = priced_block(presolved, np.nan_to_num(point))
        inner = Search(Presolved(block), search.solver, search.settings, Progress(search.clock))
        for top in Ascent(inner).run(THOROUGH, walks=0).points[:_PRICED_WALKS]:
            start = point.copy()
            start[variables] = top
            if not search.closed:
                walk(search, start, pieces_holding(presolved.unions, start), _WALK_STEPS)
        if search.closed or incumbent.value <= before + incumbent.tolerance:
            return
