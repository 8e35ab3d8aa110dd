"""Best-first branch and bound. Batched bounds split the space, and the solver closes what is left.

The two take turns by a repeatable count of work, so that the same seed gives the same answer.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from ...clock import check_time, time_left
from ...numerics import Array
from ...predictors.network.enclosure import CHOSEN
from ...solvers import Status
from ..local.polytopes import polish
from ..state import Search
from .assessing import assess
from .bound import prove_bound
from .frontier import Frontier
from .groups import Group, group_of, solve_groups
from .neurons import Layout
from .nodes import BY_PIECE, FEW_DIMENSIONS, UNSPLITTABLE, Nodes
from .schedule import SETTLING_ROUNDS, SETTLING_SHARE, Schedule
from .stopping import StoppingRule

#: With more free inputs than this, halving boxes gains nothing.
_MOST_SPLIT = 60
#: Thresholds, and the signs of so few neurons, still do for this many times as many.
_FEW_NEURONS, _OWN_SPLITS_FACTOR = 128, 5
#: Nodes that may be spent where the solver's optimum failed verification.
_MOST_REJECTED = 6000
#: The best nodes, among which groups are formed; and the ratio and the number of the sizes that are tried.
_POOL, _GROWTH, _SIZES = 2048, 4.0, 6
#: The share of a wave that dives.
_DIVING_SHARE = 1 / 16
#: A solve is sure to take at least this share of its guessed effort.
_SURE_SHARE = 1e-3
#: A solve that nothing can replace may take this share of the time left, while other nodes wait.
_FORCED_SHARE = 1 / 3
#: The steps of a walk from a new answer.
_POLISH_STEPS = 4
#: A solve that ends within these seconds of its limit was stopped by it.
_NEAR_DEADLINE = 0.2

#: A program, with the slots of the nodes that it holds.
Task = tuple[Group, Array]


class BranchAndBound:
    def __init__(self, search: Search) -> None:
        self.search, self.presolved, self.incumbent = search, search.presolved, search.incumbent
        root = Nodes.root(search)
        self._open, self._rejected = Frontier(root), 0
        #: Nodes that are neither open nor settled: at first the root, and then those of a step until it ends.
        self._in_hand = [root]
        #: The best bound among the nodes that are no longer open.
        self._dropped = -np.inf
        self._dimension = int(self.presolved.splittable.sum())
        neurons = Layout.of(search.graph).width
        self._schedule = Schedule(self.presolved, self._dimension, has_neurons=neurons > 0)
        by_neurons = 0 < neurons <= _FEW_NEURONS and self._schedule.splitting_leads
        most = _MOST_SPLIT * (_OWN_SPLITS_FACTOR if by_neurons or search.graph.stepwise else 1)
        self._can_split = self._dimension <= most or not search.can_solve

    def run(self, *, give_up: bool = False, until_found: bool = False, pause_at: float = math.inf) -> None:
        """Returns early once the guessed seconds of all work reach `pause_at`. Another call goes on from there."""
        search, rule = self.search, StoppingRule(self.search)
        search.begin("prove")
        if self._in_hand:
            self._assess(Nodes.joined(self._in_hand))
            self._in_hand = []
        while self._update() and not self._open.is_full and not search.closed and self._schedule.work < pause_at:
            check_time()
            if (give_up and rule.is_hopeless(self._open.size)) or (until_found and self.incumbent.point is not None):
                return
            best, tasks = self._open.nodes.take(self._open.best(1)), []
            forced = best.variables[0, 0] == UNSPLITTABLE or not self._can_split
            if best.variables[0, 0] == BY_PIECE:
                if give_up and rule.is_too_long(best.piece_counts()[0] * self._schedule.node_seconds):
                    return
            elif not best.solved[0] and search.can_solve:
                tasks = self._affordable(forced)
            if tasks and give_up and forced and rule.is_too_long(_SURE_SHARE * tasks[0][0].effort):
                return
            if tasks:
                self._solve(tasks, forced, min(rule.left, time_left()) if give_up else time_left())
            else:
                self._wave()
            self._in_hand = []

    def _update(self) -> bool:
        """Publish the bound, and say whether any node is still open."""
        self._dropped = max(self._dropped, self._open.drop(self.incumbent.cutoff))
        prove_bound(self.search, max(self._dropped, self._open.bound))
        return self._open.size > 0

    def _wave(self) -> None:
        """Split the best nodes, and bound their parts."""
        count = self._schedule.batch * self.search.workers.count // 2 + 1
        nodes = self._open.next_wave(count, math.ceil(_DIVING_SHARE * count))
        self._in_hand = [nodes]
        by_piece = nodes.variables[:, 0] == BY_PIECE
        halved = (nodes.variables[:, 0] >= 0) & np.where(nodes.solved, self._rejected < _MOST_REJECTED, self._can_split)
        dropped = ~by_piece & ~halved & (nodes.solved | (not self.search.can_solve))
        self._rejected += 2 * int((halved & nodes.solved).sum())
        self._dropped = max(self._dropped, nodes.bound[dropped].max(initial=-np.inf))
        children = [nodes.take(halved).split(self._schedule.depth(nodes.size), self.presolved.integer)]
        if (waiting := ~by_piece & ~halved & ~dropped).any():
            self._open.add(nodes.take(waiting)._replace(diving=np.zeros(waiting.sum(), dtype=bool)))
        if by_piece.any():
            singles, rest = nodes.take(by_piece).by_piece(2 * count)
            children.append(singles)
            self._open.add(rest)
        self._assess(Nodes.joined(children))
        is_signed = (np.abs(nodes.signs) == CHOSEN).any() and not by_piece.any()
        self._schedule.judge_wave(stalled=is_signed and self._open.bound >= nodes.bound.max())

    def _assess(self, nodes: Nodes) -> None:
        incumbent, schedule, cutoff = self.incumbent, self._schedule, self.incumbent.cutoff
        tasks = [(self.presolved, batch, cutoff, rounds) for batch, rounds in self._batches(nodes)]
        results = self.search.workers.map(assess, tasks)
        self._dropped = max(self._dropped, min(cutoff, nodes.bound.max(initial=-np.inf)))
        schedule.earn(len(tasks), nodes.size)
        if any(left.size for left, _ in results):
            self._open.add(Nodes.joined([left for left, _ in results]))
            before = incumbent.value
            incumbent.offer(np.concatenate([points for _, points in results]))
            leapt = incumbent.value > before + incumbent.tolerance
            if leapt and self._dimension <= _MOST_SPLIT and not self.search.graph.stepwise and schedule.buy_polish():
                polish(self.search, _POLISH_STEPS)

    def _batches(self, nodes: Nodes) -> Iterator[tuple[Nodes, int]]:
        """Nodes that can be bounded together, with their rounds."""
        schedule, has_own_ball = self._schedule, nodes.piece_counts() == 1
        settling = nodes.unsettled & (nodes.unsettled.sum() >= SETTLING_SHARE * nodes.size)
        if schedule.depth(nodes.size // 2 + 1) > 1:  # A second batch would cost more than longer rounds for all.
            settling[:] = settling.any()
        for own_ball, long in itertools.product((True, False), repeat=2):
            chosen = np.flatnonzero((has_own_ball == own_ball) & (settling == long))
            for each in np.array_split(chosen, max(round(len(chosen) / schedule.batch), 1)) if len(chosen) else ():
                yield nodes.take(each), SETTLING_ROUNDS if long else schedule.rounds

    def _affordable(self, forced: bool) -> list[Task]:
        """Groups around the best nodes that the credit covers. When `forced`, there is at least one."""
        if not forced and not self._schedule.is_time_to_look:
            return []
        pool = self._open.best(_POOL)
        pool = pool[~self._open.nodes.solved[pool]]
        tasks: list[Task] = []
        while len(pool) and len(tasks) < self.search.workers.count:
            group, slots = self._largest_group(pool)
            if group.effort > self._schedule.credit and (tasks or not forced):
                break
            tasks.append((group, slots))
            pool = pool[~np.isin(pool, slots)]
        if not tasks:
            self._schedule.look_later()
        return tasks

    def _largest_group(self, slots: Array) -> Task:
        """The best node, with as many of its nearest as make the program little harder, or still affordable."""
        pool, columns = self._open.nodes.take(slots), self.presolved.splittable
        if self._dimension > FEW_DIMENSIONS and pool.piece_counts()[0] == 1:
            same = [len(own) == 1 and own[0] == pool.pieces[0, 0][0] for own in pool.pieces[:, 0]]
            pool, slots = pool.take(same), slots[same]
        middles = (pool.lower + pool.upper)[:, columns]
        distances = np.abs((middles - middles[0]) / self.presolved.root.half[0, columns]).max(axis=1, initial=0)
        distances += (pool.signs != pool.signs[0])[:, np.abs(pool.signs[0]) == CHOSEN].sum(axis=1)
        order = np.argsort(distances, kind="stable")

        def nearest(size: int) -> Task:
            return group_of(self.search, [pool.take(order[:size]).hull()]), slots[order[:size]]

        chosen = nearest(1)
        alone = chosen[0].effort
        for size in np.unique(np.ceil(len(slots) / _GROWTH ** np.arange(_SIZES)).astype(int)) if alone < np.inf else ():
            task = nearest(size) if size > 1 else chosen
            if task[0].effort > max(self._schedule.credit, alone * 2) or task[0].effort > size * alone:
                break
            chosen = task
        return chosen

    def _solve(self, tasks: list[Task], forced: bool, left: float) -> None:
        search, schedule, cutoff = self.search, self._schedule, self.incumbent.cutoff
        self._in_hand = members = [self._open.remove(slots) for _, slots in tasks]
        seconds = (
            schedule.slice if not forced else max(schedule.slice, _FORCED_SHARE * left) if self._open.size else left
        )
        deadline, before = search.clock.elapsed + min(seconds, time_left()), self.incumbent.value
        results = solve_groups(search, [group for group, _ in tasks], seconds)
        timed_out = search.clock.elapsed > deadline - _NEAR_DEADLINE
        for nodes, result in zip(members, results, strict=True):
            if not forced:
                schedule.spend(result.work)
            bound = max(result.bound, cutoff)
            np.minimum(nodes.bound, bound, out=nodes.bound)
            if self.incumbent.closes(bound):
                self._dropped = max(self._dropped, bound)
            elif result.status is Status.STOPPED and (timed_out or not forced):
                if time_left() > _NEAR_DEADLINE:  # Else the slice was not what stopped it.
                    schedule.lengthen_slice(charged=not forced)
                self._open.add(nodes)
            else:
                # A new cut-off may shrink the boxes enough for another solve. Else the solver can do no more here,
                # and smaller boxes may show what the true LOF allows.
                nodes.solved[:] = not self.incumbent.value > before + self.incumbent.tolerance
                self._assess(nodes)
