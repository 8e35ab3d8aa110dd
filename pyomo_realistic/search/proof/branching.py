"""Steps 4 and 5: best-first branch and bound. Batched bounds split the space, and the solver closes what is left.

The two take turns by a repeatable count of work, so that the same seed gives the same answer.
"""

import heapq
import itertools
from collections.abc import Iterable

import numpy as np

from ..local.polytopes import polish
from ..state import Search
from .leaves import Leaf, leaf, solve_leaves
from .nodes import BY_PIECE, FEW_DIMENSIONS, UNSPLITTABLE, Node, assess, has_own_ball, root_node, split
from .outlook import Outlook

#: With more free inputs than this, halving boxes gains nothing.
_MOST_SPLIT = 60
#: Nodes that may be spent where the solver's optimum failed verification.
_MOST_REJECTED = 6000
_MOST_OPEN_ENTRIES = 1e8


class Proof:
    def __init__(self, search: Search) -> None:
        self.search, self.space = search, search.space
        space, graph = self.space, self.space.graph
        self._heap: list[tuple[float, int, Node]] = []
        self._serial = itertools.count()
        #: The best bound among the nodes that are no longer open.
        self._dropped = -np.inf
        self.can_solve = search.can_solve
        self.dimension = int(space.splittable.sum())
        self.can_split = self.dimension <= _MOST_SPLIT or not self.can_solve
        # Batched bounds see only the box of a hull or an ellipsoid, so there the solver must do more.
        splitting_leads = self.dimension <= FEW_DIMENSIONS and not space.shaped
        # Seconds of solver work earned by each second of splitting.
        self._exchange = 0.3 if splitting_leads else 4.0
        self._slice = 2.0 if splitting_leads else 8.0
        self._credit, self._rejected, self._next_look, self._split_work = 0.03, 0, 0.0, 0.0
        self._rounds = 24 if len(graph.limits) else 1 if graph.stepwise else 6
        width = max((step.function.cost / max(step.function.n_inputs, 1) for step in graph.steps), default=1)
        self.node_seconds = (
            2e-5
            + 3e-9 * graph.work * (1 + min(width, 1e3) * self.dimension / 2e3)
            + 1e-7 * self._rounds * space.rows.matrix.nnz / 10
        )
        self._batch = int(np.clip(min(0.05 / self.node_seconds, 1e6 / len(space.integer)), 2, 1024))

    def __len__(self) -> int:
        return len(self._heap)

    def run(self, *, give_up: bool, until_found: bool = False) -> None:
        search, space = self.search, self.space
        search.begin("prove")
        self._assess([root_node(space, search.bound)])
        outlook = Outlook(search)
        while self._update() and len(self) * len(space.integer) < _MOST_OPEN_ENTRIES:
            search.clock.check()
            if (give_up and outlook.is_hopeless(len(self))) or (until_found and search.incumbent.point is not None):
                return
            best = self._heap[0][2]
            if best.variable == BY_PIECE:
                if give_up and outlook.is_too_long(len(best.pieces[0]) * self.node_seconds):
                    return
                self._wave()
            elif best.solved or not self.can_solve:
                self._wave()
            else:
                forced = best.variable == UNSPLITTABLE or not self.can_split
                leaves = self._affordable(forced)
                if leaves and give_up and forced and outlook.is_too_long(leaves[0].effort / 1e3):
                    return
                self._solve(leaves, forced) if leaves else self._wave()

    def _update(self) -> bool:
        """Publish the bound, and say whether any node is still open."""
        if self._heap and self._heap[0][2].bound <= self.search.incumbent.cutoff:
            self._dropped, self._heap = max(self._dropped, self._heap[0][2].bound), []
        self.search.tighten(max(self._dropped, self._heap[0][2].bound if self._heap else -np.inf))
        return bool(self._heap)

    def _push(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            heapq.heappush(self._heap, (-node.bound, -next(self._serial), node))

    def _wave(self) -> None:
        """Split the best nodes, and bound their parts."""
        cutoff, room = self.search.incumbent.cutoff, 2 * self._batch
        children: list[Node] = []
        passed: list[Node] = []
        while self._heap and len(children) + len(passed) < room and self._heap[0][2].bound > cutoff:
            node = heapq.heappop(self._heap)[2]
            if node.variable == BY_PIECE:
                taken, rest = np.split(node.pieces[0], [room - len(children)])
                children += [node._replace(pieces=(piece,)) for piece in taken[:, None]]
                passed += [node._replace(pieces=(rest,))] * (len(rest) > 0)
            elif node.variable != UNSPLITTABLE and (self._rejected < _MOST_REJECTED if node.solved else self.can_split):
                children += split(node)
                self._rejected += 2 * node.solved
            elif node.solved or not self.can_solve:
                self._dropped = max(self._dropped, node.bound)
            else:
                passed.append(node)
        self._push(passed)
        self._assess(children)

    def _assess(self, nodes: list[Node]) -> None:
        search, cutoff = self.search, self.search.incumbent.cutoff
        groups = [[node for node in nodes if has_own_ball(node) == own] for own in (True, False)]
        chunks = [group[k : k + self._batch] for group in groups for k in range(0, len(group), self._batch)]
        results = search.workers.map(assess, [(self.space, chunk, cutoff, self._rounds) for chunk in chunks])
        self._dropped = max(self._dropped, min(cutoff, max((node.bound for node in nodes), default=-np.inf)))
        work = len(chunks) * 3e-4 * (6 + self._rounds) + len(nodes) * self.node_seconds
        self._credit, self._split_work = self._credit + work * self._exchange, self._split_work + work
        left = [node for each, _ in results for node in each]
        self._push(left)
        if left:
            points = np.concatenate([points for _, points in results])
            before = search.incumbent.value
            search.incumbent.offer(points)
            if search.incumbent.value > before + search.incumbent.tolerance and self.dimension <= _MOST_SPLIT:
                self._polish()

    def _polish(self) -> None:
        if not self.space.graph.stepwise and self._credit > 0:
            polish(self.search, steps=4)
            self._credit -= 0.02

    def _affordable(self, forced: bool) -> list[Leaf]:
        """Leaves around the best nodes that the credit covers. When `forced`, there is at least one."""
        if not forced and self._split_work < self._next_look:
            return []
        search, cutoff = self.search, self.search.incumbent.cutoff
        pool = [
            entry[2] for entry in heapq.nsmallest(2048, self._heap) if entry[2].bound > cutoff and not entry[2].solved
        ]
        leaves: list[Leaf] = []
        while pool and len(leaves) < search.workers.count:
            chosen = self._largest_group(pool)
            if chosen.effort > self._credit and (leaves or not forced):
                break
            leaves.append(chosen)
            taken = set(map(id, chosen.nodes))
            pool = [node for node in pool if id(node) not in taken]
        if not leaves:
            self._next_look = self._split_work * 1.3 + 0.01
        return leaves

    def _largest_group(self, pool: list[Node]) -> Leaf:
        """The best node, with as many of its nearest as make the program little harder, or still affordable."""
        best, root = pool[0], self.space.root
        if self.dimension > FEW_DIMENSIONS and has_own_ball(best):
            pool = [node for node in pool if has_own_ball(node) and node.pieces[0][0] == best.pieces[0][0]]
        chosen = alone = leaf(self.search, [best])
        if len(pool) > 1:
            columns = self.space.splittable
            middles = np.array([node.lower[columns] + node.upper[columns] for node in pool])
            order = np.argsort(
                np.abs((middles - middles[0]) / (root.upper - root.lower)[0, columns]).max(axis=1, initial=0),
                kind="stable",
            )
            for size in np.unique(np.ceil(len(pool) / 4.0 ** np.arange(6)).astype(int)):
                group = leaf(self.search, [pool[i] for i in order[:size]]) if size > 1 else alone
                if group.effort > max(self._credit, alone.effort * 2) or group.effort > size * alone.effort:
                    break
                chosen = group
        return chosen

    def _solve(self, leaves: list[Leaf], forced: bool) -> None:
        search, cutoff = self.search, self.search.incumbent.cutoff
        taken = {id(node) for each in leaves for node in each.nodes}
        self._heap = [entry for entry in self._heap if id(entry[2]) not in taken]
        heapq.heapify(self._heap)
        seconds = self._slice if not forced else max(self._slice, search.clock.left / 3) if self._heap else np.inf
        deadline = min(search.clock.elapsed + seconds, search.clock.limit)
        solutions = solve_leaves(search, leaves, seconds)
        timed_out = search.clock.elapsed > deadline - 0.2
        for each, solution in zip(leaves, solutions, strict=True):
            self._credit = self._credit - 0.01 - solution.seconds if not forced else self._credit
            bound = max(solution.bound, cutoff)
            nodes = [node._replace(bound=min(node.bound, bound)) for node in each.nodes]
            if bound <= search.incumbent.value + search.incumbent.tolerance:
                self._dropped = max(self._dropped, bound)
            elif solution.status == "stopped" and (timed_out or not forced):
                self._slice, self._credit = 2 * self._slice, min(self._credit, 0) - self._slice * (not forced)
                self._push(nodes)
            else:
                # The solver can do no more here. Smaller boxes may show what the true LOF allows.
                self._assess([node._replace(solved=True) for node in nodes])
