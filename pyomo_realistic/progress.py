"""What the user sees while the clock runs."""

import logging
import math
import os
import sys
import threading
from typing import Any

from .clock import Clock

logger = logging.getLogger("pyomo_realistic")


#: Seconds between moves of the bar, and between lines of the log that bring no better answer.
_TICK, _LOG_EVERY = 0.25, 1


def progress_bar(show: bool | None, **settings: Any) -> Any:
    """With `None`, a bar appears after two seconds, on a terminal or in a notebook."""
    from tqdm import tqdm

    # A solver in another thread may have put a stream of its own in place of the real one.
    on_terminal = sys.stderr is sys.__stderr__ and os.isatty(2)
    wanted = show or (show is None and (on_terminal or "ipykernel" in sys.modules))
    return tqdm(disable=not wanted, delay=0 if show else 2, leave=False, **settings)


class Progress:
    """Records the incumbent and the bound over time, in the user's own sense of the objective."""

    def __init__(self, clock: Clock, sense: int = 1, *, tee: bool = False, show: bool | None = False) -> None:
        self.clock, self._sense, self._tee = clock, sense, tee
        self.history: list[tuple[float, str, float, float]] = []
        self._logged = -math.inf, "", math.nan
        total = clock.limit if math.isfinite(clock.limit) else None
        self._bar = progress_bar(show, total=total, bar_format="{desc} |{bar}| {elapsed}{postfix}")
        self._shown, self._done = bool(show), threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)
        if not self._bar.disable:
            self._ticker.start()

    def _tick(self) -> None:
        """Keep the bar moving while a solver runs."""
        while not self._done.wait(_TICK):
            self._bar.update(min(self.clock.elapsed, self._bar.total or math.inf) - self._bar.n)

    def note(self, step: str, value: float, bound: float) -> None:
        now, value, bound = self.clock.elapsed, self._sense * value, self._sense * bound
        line = f"{step:<9} incumbent {value:<13.7g} bound {bound:<13.7g}"
        self._bar.set_description_str(line, refresh=False)
        if self.history and self.history[-1][1:] == (step, value, bound):
            return
        self.history.append((now, step, value, bound))
        if (step, value) != self._logged[1:] or now > self._logged[0] + _LOG_EVERY:
            self._logged = now, step, value
            logger.debug("%8.2f s  %s", now, line)
            if self._tee:
                sys.stdout.write(f"{now:8.2f} s  {line}\n")

    def count(self, done: int, total: int, unit: str) -> None:
        """Show how far one pass over many things has come."""
        self._bar.set_postfix_str(f"{done:,} of {total:,} {unit}", refresh=done == total and self._shown)

    def close(self) -> None:
        self._done.set()
        if self._ticker.is_alive():
            self._ticker.join()
        self._bar.close()
