"""Default estimators on real tables, beside stock OMLT on HiGHS, PySCIPOpt-ML, Veritas and OCEAN.

For each task and solver: the value after 1 s and after 10 s, and the seconds to a proof, as medians of the runs.
Building counts, and fitting does not. Larger values are better, so a distance is negated. Each solver has one thread
and a process of its own. One that proves nothing in its first run is not run again.

The peers are `pyscipopt-ml`, `dtai-veritas` and `oceanpy` (which needs Python 3.12); those that are not installed are
left out. PySCIPOpt-ML 1.4.1 reads XGBoost 3.0, and not 3.4.
"""

import multiprocessing
import os
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from fnmatch import fnmatch
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from threadpoolctl import threadpool_limits

from .common import Ledger, options, show, timed
from .field_peers import GAP, SOLVERS
from .field_tasks import HELD_OUT, TUNING, task

EARLY, LATE = 1, 10
#: A run that is this share and these seconds past its limit is ended, and has no answer.
GRACE_SHARE, GRACE_SECONDS = 0.1, 0.5
FORK = multiprocessing.get_context("fork")


def _attempt(solver, job, seconds):
    try:
        with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
            taken, (proved, value) = timed(SOLVERS[solver][0], job, seconds)
    except NotImplementedError:
        return None
    return {"value": value, "proof": taken if proved else np.inf}


class Runner:
    """One solver on one task. Its process is kept between runs, so that only the first pays for cold caches."""

    def __init__(self, solver, job):
        self.solver, self.job, self.pool = solver, job, None
        for module in SOLVERS[solver][1]:
            import_module(module)

    def attempt(self, seconds):
        """The process gets a fresh copy of the model each time."""
        self.pool = self.pool or FORK.Pool(1)
        running = self.pool.apply_async(_attempt, (self.solver, self.job, seconds))
        try:
            return running.get(seconds * (1 + GRACE_SHARE) + GRACE_SECONDS)
        except multiprocessing.TimeoutError:
            self.close()
            return {"value": np.nan, "proof": np.inf}

    def run(self, limit):
        """A proof also gives the value at each limit that it is within. None if the solver cannot take the task."""
        if (longest := self.attempt(limit)) is None:
            return None
        row = {}
        for seconds in sorted({min(EARLY, limit), min(LATE, limit), limit}):
            is_known = seconds == limit or longest["proof"] <= seconds
            row[f"value at {seconds:g} s"] = (longest if is_known else self.attempt(seconds))["value"]
        return row | {"proof, s": longest["proof"]}

    def close(self):
        if self.pool is not None:
            self.pool.terminate()
            self.pool = None


def measure(solver, data, name, limit, count):
    """The runs of one solver on one task: none if it cannot take it, and one if that proves nothing."""
    with closing(Runner(solver, task(data, name))) as runner:
        if (first := runner.run(limit)) is None:
            return []
        return [first, *(runner.run(limit) for _ in range(count - 1 if first["proof, s"] < np.inf else 0))]


def measure_all(solvers, data, limit, count, name):
    ledger = Ledger("field")
    runs = {each: ledger.get([name, each, limit, count], measure, each, data, name, limit, count) for each in solvers}
    return {solver: medians(own) | {"runs": len(own)} for solver, own in runs.items() if own}


def medians(runs):
    """A run without an answer counts as the worst."""
    return {
        key: float(np.median([np.nan_to_num(run[key], nan=-np.inf, posinf=np.inf) for run in runs])) for key in runs[0]
    }


def verdict(name, results, late):
    """Ours against the best of the peers, for one task."""
    ours, peers = results["ours"], {solver: row for solver, row in results.items() if solver != "ours"}
    fastest = min(peers, key=lambda solver: peers[solver]["proof, s"])
    theirs, best = peers[fastest]["proof, s"], max(row[late] for row in peers.values())
    return {
        "task": name,
        "our proof, s": ours["proof, s"],
        "first peer": fastest if theirs < np.inf else "none",
        "its proof, s": theirs,
        "ratio": theirs / ours["proof, s"],
        f"our {late}": f"{ours[late]:.5g}",
        "best peer's": f"{best:.5g}",
        "worse": bool(ours[late] < best - 2 * GAP * abs(best)),
    }


def main():
    os.environ["OMP_NUM_THREADS"] = "1"  # XGBoost hangs in a process that was forked after it had started threads.
    parser = options(__doc__)
    parser.add_argument("tasks", nargs="*", default=["*"], help="patterns of table-estimator-shape, as in '*-forest-*'")
    parser.add_argument("--solvers", nargs="+", choices=SOLVERS, default=list(SOLVERS))
    parser.add_argument("--tuning", action="store_true", help="the tasks that the search is tuned on")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=LATE, help="the limit for a proof")
    parser.add_argument("--jobs", type=int, default=1, help="tasks at once; give each a core of its own")
    arguments, rows, verdicts = parser.parse_args(), [], []
    known = TUNING if arguments.tuning else HELD_OUT
    names = [name for name in known if any(fnmatch(name, pattern) for pattern in arguments.tasks)]
    if not names:
        parser.error(f"No task matches. The tasks are {', '.join(known)}.")
    solvers, limit = [each for each in arguments.solvers if all(map(find_spec, SOLVERS[each][1]))], arguments.seconds
    with ProcessPoolExecutor(arguments.jobs, FORK) as pool:
        measured = list(pool.map(partial(measure_all, solvers, arguments.data, limit, arguments.runs), names))
    for name, results in zip(names, measured, strict=True):
        for solver, row in results.items():
            cells = {key: f"{value:.5g}" if "value" in key else value for key, value in row.items()}
            rows.append({"task": name, "solver": solver, **cells})
        if "ours" in results and len(results) > 1:
            verdicts.append(verdict(name, results, f"value at {min(LATE, limit):g} s"))
    show(f"Medians of the runs, by {', '.join(solvers)}", rows)
    if verdicts:
        show("Against the best peer", verdicts)


if __name__ == "__main__":
    main()
