"""When `method="auto"` stops: once a proof is plainly out of reach."""

import math
from typing import NamedTuple

from ..state import Search

#: Without a time limit, a proof must be in sight of these seconds, or of as many again as it has had.
_PATIENCE = 60
#: No pace is judged before this share of the time, or these seconds.
_LEAST_SHARE, _LEAST_SECONDS = 0.25, 5
#: Work is out of reach beyond this many times the time left.
_REACH = 3


def give_up_proof(search: Search) -> bool:
    """Record why the search ends, and what to try."""
    search.advice = (
        "The search stopped by choice, because a proof was out of reach. method='exact' uses all the time. "
        "A larger gap, tighter bounds, fewer free inputs or a smaller predictor make a proof easier."
    )
    return True


class _Mark(NamedTuple):
    seconds: float
    gap: float
    open_nodes: int


class StoppingRule:
    """With a time limit, it never gives up before there is an answer."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self._marks: list[_Mark] = []

    @property
    def left(self) -> float:
        clock = self._search.clock
        return clock.left if math.isfinite(clock.limit) else max(_PATIENCE - clock.elapsed, clock.elapsed)

    @property
    def _applies(self) -> bool:
        clock = self._search.clock
        return self._search.incumbent.point is not None or (math.isinf(clock.limit) and clock.elapsed > _PATIENCE)

    def is_too_long(self, seconds: float) -> bool:
        """Whether work of about this length is far beyond the time left."""
        return self._applies and seconds > _REACH * self.left and give_up_proof(self._search)

    def is_hopeless(self, open_nodes: int) -> bool:
        """Whether, at the pace of the last half of the time so far, neither the gap nor the nodes will run out."""
        if not self._applies:
            return False
        search, marks, left = self._search, self._marks, self.left
        now, gap = search.clock.elapsed, search.bound - search.incumbent.value
        if not math.isfinite(gap) and not search.presolved.encodable and len(marks) > 2:
            return give_up_proof(search)
        marks.append(_Mark(now, gap, open_nodes))
        while len(marks) > 2 and marks[1].seconds <= now / 2:
            del marks[0]
        then = marks[0]
        if now < max(_LEAST_SHARE * (now + left), _LEAST_SECONDS) or then.seconds > now / 2:
            return False
        # The gap of a branch and bound tends to fall by the same amount each time that the work doubles.
        doublings = math.log2(max((now + left) / now, 1)) + 1
        gap_closes = gap <= 2 * doublings * (then.gap - gap) / math.log2(now / then.seconds)
        nodes_run_out = open_nodes * (now - then.seconds) <= _REACH * left * (then.open_nodes - open_nodes)
        return not gap_closes and not nodes_run_out and give_up_proof(search)
