"""What the steps of one search share."""

import numpy as np
from pyomo.common.config import ConfigDict

from ..problem.presolve import Space
from ..progress import Clock, Progress
from ..solvers.pyomo import Solver
from ..workers import Workers
from .incumbent import Incumbent


class Search:
    def __init__(self, space: Space, solver: Solver, config: ConfigDict, clock: Clock, progress: Progress) -> None:
        self.space, self.solver, self.config, self.clock, self._progress = (space, solver, config, clock, progress)
        self.incumbent = Incumbent(space, config.gap, solver.family.error, self.note)
        self.workers = Workers(config.n_jobs, shared=[space, space.graph])
        self.rng = np.random.default_rng(config.seed)
        self.step = "screen"
        #: No solution is better than this.
        self.bound = float(space.root.maximise(space.graph.cost[None])[0][0] + space.graph.constant)
        #: Whether a tie between classes has been met, so that subproblems must keep clear of ties.
        self.avoids_ties = False

    def begin(self, step: str) -> None:
        self.step = step
        self.note()

    def note(self) -> None:
        self._progress.note(self.step, self.incumbent.value, max(self.bound, self.incumbent.value))

    def tighten(self, bound: float) -> None:
        self.bound = min(self.bound, bound)
        self.note()

    @property
    def can_solve(self) -> bool:
        """Whether the solver can take a restricted model, and prove its optimum."""
        return self.space.encodable and self.solver.family.proves

    @property
    def closed(self) -> bool:
        """Whether the bound proves the incumbent optimal, or that there is none."""
        return self.bound <= self.incumbent.value + self.incumbent.tolerance
