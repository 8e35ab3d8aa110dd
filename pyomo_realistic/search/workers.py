"""Spread independent tasks through joblib. Results come back in order, so they do not depend on `n_jobs`."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs
from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


class Workers:
    """Threads by default, since NumPy and HiGHS release the GIL. `joblib.parallel_config` picks another back end."""

    def __init__(self, n_jobs: int | None) -> None:
        self._n_jobs = n_jobs
        self.count = 1 if n_jobs == 1 else effective_n_jobs(n_jobs)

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
        with _libraries().limit(limits=1, user_api="blas"):
            parallel = Parallel(
                self._n_jobs, prefer="processes" if processes else "threads", return_as="generator"
            )
            yield from parallel(delayed(task)(*each) for each in arguments)
