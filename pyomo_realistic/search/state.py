"""What the steps of one search share."""

from collections.abc import Mapping
from copy import copy, deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..problem.presolve import Presolved
from ..progress import Progress
from ..solvers import Solver
from ..workers import Workers
from .incumbent import Incumbent


@dataclass(frozen=True)
class Settings:
    """The options of the same names."""

    method: str = "auto"
    solver: Any = None
    solver_options: Mapping[str, Any] | None = None
    gap: float = 1e-4
    samples: int | None = None
    seed: int = 0
    n_jobs: int | None = 1
    warmstart: bool = False
    #: Whether an infeasible result is to say if the regions cause it.
    diagnose: bool = True


class Search:
    def __init__(self, presolved: Presolved, solver: Solver, settings: Settings, progress: Progress) -> None:
        self.presolved = presolved
        self.graph = presolved.graph
        self.solver = solver
        self.settings = settings
        self.clock, self._progress, self._step = progress.clock, progress, "presolve"
        self.incumbent = Incumbent(presolved, settings.gap, solver.traits.error, self.note)
        self.rng = np.random.default_rng(settings.seed)
        self._bound = np.inf
        #: Whether a solver has shown that the objective grows without limit from any solution.
        self.has_ray = False
        #: Why the search ended with time left and the gap open, and what to try.
        self.advice = ""

    @cached_property
    def workers(self) -> Workers:
        """Made at their first use, since they may take copies of what presolve has found by then."""
        return Workers(self.settings.n_jobs, shared=[self.presolved, self.graph])

    def fork(self) -> "Search":
        """A search that goes on from here unaware of what this one finds. Its answers count for this one too."""
        twin = copy(self)
        twin.incumbent, twin.rng = self.incumbent.fork(), deepcopy(self.rng)
        vars(twin).update(begin=self.begin, note=self.note)
        return twin

    def begin(self, step: str) -> None:
        self._step = step
        self.note()

    def note(self) -> None:
        self._progress.note(self._step, self.incumbent.value, self.bound)

    def count(self, done: int, total: int, unit: str) -> None:
        self._progress.count(done, total, unit)

    @property
    def bound(self) -> float:
        """No solution is better. Only `proof.bound` lowers it. An answer may pass it by using its slack."""
        return self._bound if self.contradicted else max(self._bound, self.incumbent.value)

    @property
    def contradicted(self) -> bool:
        """Whether a verified point beats the bound, which shows the proof to be wrong."""
        return self.incumbent.value > self._bound + self.incumbent.tolerance

    @property
    def closed(self) -> bool:
        """Whether the bound leaves nothing to search for."""
        return self.incumbent.closes(self._bound) or (self.has_ray and self.incumbent.point is not None)

    @property
    def can_solve(self) -> bool:
        """Whether the solver can take a restricted model, and prove its optimum."""
        return self.presolved.encodable and self.solver.traits.proves
