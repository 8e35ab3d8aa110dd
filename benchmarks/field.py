"""Default estimators on real tables, beside stock OMLT on HiGHS, PySCIPOpt-ML, Veritas and OCEAN.

For each task and solver: the value after 1 s and after 10 s, and the seconds to a proof, as medians of the runs.
Building counts, and fitting does not. Larger values are better, so a distance is negated. Each run has one thread and
a process of its own. The peers are `pyscipopt-ml`, `dtai-veritas` and `oceanpy` (which needs Python 3.12); those that
are not installed are left out. PySCIPOpt-ML 1.4.1 reads XGBoost 3.0, and not 3.4.
"""

import multiprocessing
import warnings
from fnmatch import fnmatch
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from threadpoolctl import threadpool_limits

from .common import Ledger, options, show, timed
from .field_peers import GAP, SOLVERS
from .field_tasks import NAMES, task

EARLY, LATE = 1, 10
#: A run that is this share and these seconds past its limit is ended, and has no answer.
GRACE_SHARE, GRACE_SECONDS = 0.2, 1


def _attempt(solver, job, seconds):
    try:
        with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
            taken, (proved, value) = timed(SOLVERS[solver][0], job, seconds)
    except NotImplementedError:
        return None
    return {"value": value, "proof": taken if proved else np.inf}


def attempt(solver, job, seconds):
    for module in SOLVERS[solver][1]:
        import_module(module)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        running = pool.apply_async(_attempt, (solver, job, seconds))
        try:
            return running.get(seconds * (1 + GRACE_SHARE) + GRACE_SECONDS)
        except multiprocessing.TimeoutError:
            return {"value": np.nan, "proof": np.inf}


def measure(solver, data, name, limit):
    """One attempt for each limit, until one ends in a proof. None if the solver cannot take the task."""
    row, last = {}, {"proof": np.inf}
    for seconds in sorted({min(EARLY, limit), min(LATE, limit), limit}):
        if last["proof"] == np.inf and (last := attempt(solver, task(data, name), seconds)) is None:
            return None
        row[f"value at {seconds:g} s"] = last["value"]
    return row | {"proof, s": last["proof"]}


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
    parser = options(__doc__)
    parser.add_argument("tasks", nargs="*", default=["*"], help="patterns of table-estimator-shape, as in '*-forest-*'")
    parser.add_argument("--solvers", nargs="+", choices=SOLVERS, default=list(SOLVERS))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=60, help="the limit for a proof")
    arguments, ledger, rows, verdicts = parser.parse_args(), Ledger("field"), [], []
    names = [name for name in NAMES if any(fnmatch(name, pattern) for pattern in arguments.tasks)]
    if not names:
        parser.error(f"No task matches. The tasks are {', '.join(NAMES)}.")
    solvers, limit = [each for each in arguments.solvers if all(map(find_spec, SOLVERS[each][1]))], arguments.seconds
    for name in names:
        results = {}
        for solver in solvers:
            runs = [
                ledger.get([name, solver, limit, run], measure, solver, arguments.data, name, limit)
                for run in range(arguments.runs)
            ]
            if runs[0] is not None:
                results[solver] = medians(runs)
                cells = {key: f"{value:.5g}" if "value" in key else value for key, value in results[solver].items()}
                rows.append({"task": name, "solver": solver, **cells})
        if "ours" in results and len(results) > 1:
            verdicts.append(verdict(name, results, f"value at {min(LATE, limit):g} s"))
    show(f"Medians of {arguments.runs} runs, by {', '.join(solvers)}", rows)
    if verdicts:
        show("Against the best peer", verdicts)


if __name__ == "__main__":
    main()
