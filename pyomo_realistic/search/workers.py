"""Spread independent tasks through joblib. Results come back in order, so they do not depend on `n_jobs`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs
from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _libraries().limit(limits=1, user_api="blas"):
        yield


class Workers:
    """Threads by default, since NumPy and HiGHS release the GIL. `joblib.parallel_config` picks another back end."""

    def __init__(self, n_jobs: int | None) -> None:
        self._n_jobs = n_jobs
        self.count = 1 if n_jobs == 1 else effective_n_jobs(n_jobs)

    def map(self, task: Callable[..., Any], arguments: Iterable[tuple[Any, ...]], *, processes: bool = False) -> list[Any]:
        arguments = list(arguments)
        if self.count == 1 or len(arguments) < 2:
            return [task(*each) for each in arguments]
        with one_blas_thread():
            parallel = Parallel(self._n_jobs, prefer="processes" if processes else "threads")
            return parallel(delayed(task)(*each) for each in arguments)
