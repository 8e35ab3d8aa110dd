"""The time limit. It is ambient, so that a long loop at any depth can keep to it."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")


class OutOfTime(Exception):
    """The time limit has passed."""


class Clock:
    """Counts from its creation. A copy in another process has the time that was left when it was sent."""

    def __init__(self, limit: float) -> None:
        self.limit, self._start = limit, time.perf_counter()

    def __reduce__(self) -> Any:
        return Clock, (self.left,)

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._start

    @property
    def left(self) -> float:
        return self.limit - self.elapsed

    @contextmanager
    def running(self) -> Iterator[None]:
        """Make this the clock of the code within."""
        token = _running.set(self)
        try:
            yield
        finally:
            _running.reset(token)


_running: ContextVar[Clock] = ContextVar("clock", default=Clock(math.inf))  # noqa: B039  (it never changes)


def time_left() -> float:
    return _running.get().left


def check_time() -> None:
    if time_left() <= 0:
        raise OutOfTime


def on_time(items: Iterable[Item]) -> Iterator[Item]:
    """The items, for as long as there is time."""
    for item in items:
        check_time()
        yield item


@contextmanager
def at_most(seconds: float) -> Iterator[None]:
    """Leave the block quietly after this long, unless the whole limit comes first."""
    try:
        with Clock(min(seconds, time_left())).running():
            yield
    except OutOfTime:
        check_time()
