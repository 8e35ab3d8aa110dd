"""Best-first branch and bound. Batched bounds split the space, and the solver closes what is left.

The two take turns by a repeatable count of work, so that the same seed gives the same answer.
"""

import heapq
import itertools
from collections.abc import Iterable

import numpy as np

from ...clock import check_time, time_left
from ...solvers import Status
from ..local.polytopes import polish
from ..state import Search
from .bound import prove_bound
from .groups import Group, group_of, solve_groups
from .nodes import BY_PIECE, FEW_DIMENSIONS, UNSPLITTABLE, Node, assess, has_own_ball, root_node, split
from .schedule import Schedule
from .stopping import StoppingRule

#: With more free inputs than this, halving boxes gains nothing.
_MOST_SPLIT = 60
#: Nodes that may be spent where the solver's optimum failed verification.
_MOST_REJECTED = 6000
#: The memory for open nodes, and what one takes beyond its arrays.
_MOST_BYTES, _NODE_BYTES = 1e9, 700
#: The best nodes, among which groups are formed; and the ratio between the sizes of the groups that are tried.
_POOL, _GROWTH = 2048, 4.0
#: A solve is sure to take at least this share of its guessed effort.
_SURE_SHARE = 1e-3
#: A solve that ends within these seconds of its limit was stopped by it.
_NEAR_DEADLINE = 0.2


class BranchAndBound:
    def __init__(self, search: Search) -> None:
        self.search, self.presolved, self.incumbent = search, search.presolved, search.incumbent
        self._heap: list[tuple[float, int, Node]] = []
        self._serial, self._rejected = itertools.count(), 0
        #: The best bound among the nodes that are no longer open.
        self._dropped = -np.inf
        self._dimension = int(self.presolved.splittable.sum())
        self._can_split = self._dimension <= _MOST_SPLIT or not search.can_solve
        self._schedule = Schedule(self.presolved, self._dimension)

    def run(self, *, give_up: bool = False, until_found: bool = False) -> None:
        search, rule = self.search, StoppingRule(self.search)
        search.begin("prove")
        self._assess([root_node(search)])
        most = _MOST_BYTES / (_NODE_BYTES + 16 * len(self.presolved.integer) + 8 * len(search.graph.limits))
        while self._update() and len(self._heap) < most and not search.closed:
            check_time()
            if (give_up and rule.is_hopeless(len(self._heap))) or (until_found and self.incumbent.point is not None):
                return
            best, groups = self._heap[0][2], []
            forced = best.variable == UNSPLITTABLE or not self._can_split
            if best.variable == BY_PIECE:
                if give_up and rule.is_too_long(len(best.pieces[0]) * self._schedule.node_seconds):
                    return
            elif not best.solved and search.can_solve:
                groups = self._affordable(forced)
            if not groups:
                self._wave()
            elif give_up and forced and rule.is_too_long(_SURE_SHARE * groups[0].effort):
                return
            else:
                self._solve(groups, forced, min(rule.left, time_left()) if give_up else time_left())

    def _update(self) -> bool:
        """Publish the bound, and say whether any node is still open."""
        if self._heap and self._heap[0][2].bound <= self.incumbent.cutoff:
            self._dropped, self._heap = max(self._dropped, self._heap[0][2].bound), []
        prove_bound(self.search, max(self._dropped, self._heap[0][2].bound if self._heap else -np.inf))
        return bool(self._heap)

    def _push(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            heapq.heappush(self._heap, (-node.bound, -next(self._serial), node))

    def _wave(self) -> None:
        """Split the best nodes, and bound their parts."""
        cutoff, room = self.incumbent.cutoff, 2 * self._schedule.batch
        children: list[Node] = []
        passed: list[Node] = []
        while self._heap and len(children) + len(passed) < room and self._heap[0][2].bound > cutoff:
            node = heapq.heappop(self._heap)[2]
            if node.variable == BY_PIECE:
                taken, rest = np.split(node.pieces[0], [room - len(children)])
                children += [node._replace(pieces=(piece,)) for piece in taken[:, None]]
                passed += [node._replace(pieces=(rest,))] * (len(rest) > 0)
            elif node.variable != UNSPLITTABLE and (
                self._rejected < _MOST_REJECTED if node.solved else self._can_split
            ):
                children += split(node)
                self._rejected += 2 * node.solved
            elif node.solved or not self.search.can_solve:
                self._dropped = max(self._dropped, node.bound)
            else:
                passed.append(node)
        self._push(passed)
        self._assess(children)

    def _assess(self, nodes: list[Node]) -> None:
        incumbent, schedule, cutoff = self.incumbent, self._schedule, self.incumbent.cutoff
        kinds = [[node for node in nodes if has_own_ball(node) == own] for own in (True, False)]
        batches = [kind[k : k + schedule.batch] for kind in kinds for k in range(0, len(kind), schedule.batch)]
        results = self.search.workers.map(assess, [(self.presolved, each, cutoff, schedule.rounds) for each in batches])
        self._dropped = max(self._dropped, min(cutoff, max((node.bound for node in nodes), default=-np.inf)))
        schedule.earn(len(batches), len(nodes))
        left = [node for each, _ in results for node in each]
        self._push(left)
        if left:
            before = incumbent.value
            incumbent.offer(np.concatenate([points for _, points in results]))
            leapt = incumbent.value > before + incumbent.tolerance
            if leapt and self._dimension <= _MOST_SPLIT and not self.search.graph.stepwise and schedule.buy_polish():
                polish(self.search, steps=4)

    def _affordable(self, forced: bool) -> list[Group]:
        """Groups around the best nodes that the credit covers. When `forced`, there is at least one."""
        if not forced and not self._schedule.is_time_to_look:
            return []
        best = (node for _, _, node in heapq.nsmallest(_POOL, self._heap))
        pool = [node for node in best if node.bound > self.incumbent.cutoff and not node.solved]
        groups: list[Group] = []
        while pool and len(groups) < self.search.workers.count:
            group = self._largest_group(pool)
            if group.effort > self._schedule.credit and (groups or not forced):
                break
            groups.append(group)
            taken = set(map(id, group.nodes))
            pool = [node for node in pool if id(node) not in taken]
        if not groups:
            self._schedule.look_later()
        return groups

    def _largest_group(self, pool: list[Node]) -> Group:
        """The best node, with as many of its nearest as make the program little harder, or still affordable."""
        best, columns = pool[0], self.presolved.splittable
        if self._dimension > FEW_DIMENSIONS and has_own_ball(best):
            pool = [node for node in pool if has_own_ball(node) and node.pieces[0][0] == best.pieces[0][0]]
        chosen = alone = group_of(self.search, [best])
        middles = np.array([node.lower[columns] + node.upper[columns] for node in pool])
        distances = np.abs((middles - middles[0]) / self.presolved.root.half[0, columns]).max(axis=1, initial=0)
        order = np.argsort(distances, kind="stable")
        for size in (
            np.unique(np.ceil(len(pool) / _GROWTH ** np.arange(6)).astype(int)) if alone.effort < np.inf else ()
        ):
            group = group_of(self.search, [pool[i] for i in order[:size]]) if size > 1 else alone
            if group.effort > max(self._schedule.credit, alone.effort * 2) or group.effort > size * alone.effort:
                break
            chosen = group
        return chosen

    def _solve(self, groups: list[Group], forced: bool, left: float) -> None:
        search, schedule, cutoff = self.search, self._schedule, self.incumbent.cutoff
        taken = {id(node) for group in groups for node in group.nodes}
        self._heap = [entry for entry in self._heap if id(entry[2]) not in taken]
        heapq.heapify(self._heap)
        seconds = schedule.slice if not forced else max(schedule.slice, left / 3) if self._heap else left
        deadline, before = search.clock.elapsed + min(seconds, time_left()), self.incumbent.value
        results = solve_groups(search, groups, seconds)
        timed_out = search.clock.elapsed > deadline - _NEAR_DEADLINE
        for group, result in zip(groups, results, strict=True):
            if not forced:
                schedule.spend(result.work)
            bound = max(result.bound, cutoff)
            nodes = [node._replace(bound=min(node.bound, bound)) for node in group.nodes]
            if self.incumbent.closes(bound):
                self._dropped = max(self._dropped, bound)
            elif result.status is Status.STOPPED and (timed_out or not forced):
                schedule.lengthen_slice(charged=not forced)
                self._push(nodes)
            else:
                # A new cut-off may shrink the boxes enough for another solve. Else the solver can do no more here,
                # and smaller boxes may show what the true LOF allows.
                stuck = not self.incumbent.value > before + self.incumbent.tolerance
                self._assess([node._replace(solved=stuck) for node in nodes])
