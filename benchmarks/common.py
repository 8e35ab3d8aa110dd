"""What the benchmarks share: options, timing, saved results and tables."""

import argparse
import json
import time
import warnings
from pathlib import Path

import pandas as pd
import pyomo.environ as pyo
from sklearn.exceptions import ConvergenceWarning

import pyomo_realistic  # noqa: F401  (registers the solver)

warnings.simplefilter("ignore", ConvergenceWarning)
RESULTS = Path(__file__).parent / "results"


def options(description, *, data=True, parts=()):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    if data:
        parser.add_argument("--data", type=Path, required=True, help="the folder of networks and data sets")
    if parts:
        parser.add_argument("parts", nargs="*", default=list(parts), help=f"any of {', '.join(parts)} (default: all)")
    return parser


def timed(call, *arguments, **settings):
    start = time.perf_counter()
    result = call(*arguments, **settings)
    return time.perf_counter() - start, result


def solve(model, **settings):
    """Seconds and results of the driver."""
    return timed(pyo.SolverFactory("realistic").solve, model, progress=False, **settings)


def show(title, table):
    """Print a Markdown table from a frame or from a list of dicts."""
    table = pd.DataFrame(table)
    cells = table.map(
        lambda value: (
            f"{value:,.0f}"
            if isinstance(value, float) and abs(value) >= 1000
            else f"{value:.3g}"
            if isinstance(value, float)
            else str(value)
        )
    )
    lines = [list(map(str, table.columns)), ["---"] * table.shape[1], *cells.to_numpy().tolist()]
    print(f"\n### {title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines), flush=True)


class Ledger:
    """Results saved one by one, so that a long run resumes. Delete the file to start afresh."""

    def __init__(self, name):
        RESULTS.mkdir(exist_ok=True)
        self.path = RESULTS / f"{name}.jsonl"
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        self._rows = dict(map(json.loads, lines))

    def get(self, key, measure, *arguments):
        """The saved row for `key`, or else that of `measure(*arguments)`."""
        key = json.dumps(key)
        if key not in self._rows:
            self._rows[key] = measure(*arguments)
            with self.path.open("a") as file:
                file.write(json.dumps([key, self._rows[key]], default=float) + "\n")
        return self._rows[key]
