"""When `method="auto"` stops: once a proof is plainly out of reach."""

import math

from ..state import Search


class Outlook:
    """Never gives up before there is an answer."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self._marks: list[tuple[float, float, int]] = []

    def is_too_long(self, seconds: float) -> bool:
        """Whether work of about this length is far beyond the time left."""
        return self._search.incumbent.point is not None and seconds > 3 * self._search.clock.left

    def is_hopeless(self, open_nodes: int) -> bool:
        """Whether, at the pace of the last half of the time so far, neither the gap nor the nodes will run out."""
        search, clock = self._search, self._search.clock
        now, gap = clock.elapsed, search.bound - search.incumbent.value
        if search.incumbent.point is None:
            return False
        if not math.isfinite(gap) and not search.space.encodable and now > 0 and len(self._marks) > 2:
            return True
        self._marks.append((now, gap, open_nodes))
        while len(self._marks) > 2 and self._marks[1][0] <= now / 2:
            del self._marks[0]
        then, old_gap, old_nodes = self._marks[0]
        if now < max(clock.limit / 4, 5) or then > now / 2:
            return False
        # The gap of a branch and bound tends to fall by the same amount each time that the work doubles.
        doublings = math.log2(max(clock.limit / now, 1)) + 1
        gap_closes = gap <= 2 * doublings * (old_gap - gap) / math.log2(now / then)
        nodes_run_out = open_nodes * (now - then) <= 3 * clock.left * (old_nodes - open_nodes)
        return not gap_closes and not nodes_run_out
