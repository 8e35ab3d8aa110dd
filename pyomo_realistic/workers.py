"""Spread independent tasks through joblib. Results come back in order, so they do not depend on `n_jobs`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from .clock import Clock, time_left


@cache
def blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class Workers:
    """Threads by default, since NumPy and HiGHS release the GIL. `joblib.parallel_config` picks another back end."""

    def __init__(self, n_jobs: int | None, shared: Sequence[Any] = ()) -> None:
        """On a Dask cluster, the arguments in `shared` travel to each worker once, not with each task."""
        self._n_jobs, self._backend = n_jobs, None
        self.count = 1 if n_jobs == 1 else effective_n_jobs(n_jobs)
        active: Any = get_active_backend()[0] if self.count > 1 else None
        if shared and hasattr(active, "client"):
            self._backend = type(active)(client=active.client, scatter=list(shared), **active.submit_kwargs)

    def map(
        self, task: Callable[..., Any], arguments: Iterable[tuple[Any, ...]], *, processes: bool = False
    ) -> list[Any]:
        return list(self.stream(task, list(arguments), processes=processes))

    def stream(
        self, task: Callable[..., Any], arguments: list[tuple[Any, ...]], *, processes: bool = False
    ) -> Iterator[Any]:
        if self.count == 1 or len(arguments) < 2:
            yield from (task(*each) for each in arguments)
            return
        with blas().limit(limits=1):
            parallel = Parallel(
                self._n_jobs, self._backend, prefer="processes" if processes else "threads", return_as="generator"
            )
            clock = Clock(time_left())
            yield from parallel(delayed(_timed)(clock, task, *each) for each in arguments)


def _timed(clock: Clock, task: Callable[..., Any], *arguments: Any) -> Any:
    with clock.running(), np.errstate(all="ignore"):
        return task(*arguments)
