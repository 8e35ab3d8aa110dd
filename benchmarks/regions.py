"""Fit and score an `LOFRegion` beside scikit-learn's `LocalOutlierFactor`, on the same rows and cores.

    python -m benchmarks.regions --data DIR [--quick]

`DIR/images` holds `mnist_train.npz` and `cifar10_train_first4000.npz`. Without it, no images are timed.
"""

import argparse
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.neighbors import LocalOutlierFactor

from pyomo_realistic.regions import LOFRegion

QUERIES = 200
IMAGES = {"MNIST": "mnist_train.npz", "CIFAR-10": "cifar10_train_first4000.npz"}


@dataclass(frozen=True)
class Case:
    """`load(count)` returns that many rows: `rows` to fit, and `QUERIES` more to score."""

    name: str
    load: Callable[[int], np.ndarray]
    rows: int
    norm: float
    k: int = 20


@dataclass(frozen=True)
class Timing:
    fit: float
    score: float
    scores: np.ndarray


def cloud(width: int, count: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(count, width))


def images(path: Path, count: int) -> np.ndarray:
    """The first images of a file. Past its end come the first ones again, mirrored."""
    pixels = np.load(path)["images"]
    pixels = pixels.reshape(len(pixels), -1)
    return np.vstack([pixels[:count], pixels[: max(count - len(pixels), 0), ::-1]]) / 255


def cases(data: Path | None = None, quick: bool = False) -> Iterator[Case]:
    """Wide l1 and l-infinity tables are smaller, because scikit-learn takes minutes on them."""
    sizes = [(2, 3_000, 3_000), (8, 3_000, 3_000), (30, 3_000, 3_000), (2, 1_000_000, 300_000)]
    sizes += [(4, 100_000, 100_000), (8, 30_000, 15_000), (30, 30_000, 10_000), (784, 10_000, 2_000)]
    tables = [("Gaussian", partial(cloud, width), l2, others) for width, l2, others in sizes]
    if data is not None:
        for name, l2, others in ("MNIST", 60_000, 6_000), ("CIFAR-10", 3_800, 1_500):
            tables.append((name, partial(images, data / "images" / IMAGES[name]), l2, others))
    for name, load, l2, others in tables:
        for norm in (2, 1, math.inf):
            rows = l2 if norm == 2 else others
            yield Case(name, load, max(rows // 20, 300) if quick else rows, norm)


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    """The result and its least time, over up to five runs that start within half a second."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 0.5:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def ours(case: Case, rows: np.ndarray, queries: np.ndarray) -> Timing:
    fit, region = timed(lambda: LOFRegion(rows, case.k, norm=case.norm, scale=None))
    score, scores = timed(lambda: region.score(queries))
    return Timing(fit, score, np.append(region.own_scores, scores))


def scikit_learn(case: Case, rows: np.ndarray, queries: np.ndarray) -> Timing:
    """The best times of the settings that can win at this size. On small tables one job beats all cores."""
    count, width = rows.shape
    algorithms = ["kd_tree"] * (width <= 15) + ["brute"] * (width > 4 or count <= 10_000)
    jobs = [-1, 1] if rows.size <= 100_000 else [-1]

    def run(algorithm: str, n_jobs: int) -> Timing:
        model = LocalOutlierFactor(case.k, algorithm=algorithm, p=case.norm, novelty=True, n_jobs=n_jobs)
        fit, _ = timed(lambda: model.fit(rows))
        score, scores = timed(lambda: model.score_samples(queries))
        return Timing(fit, score, -np.append(model.negative_outlier_factor_, scores))

    runs = [run(algorithm, n_jobs) for algorithm in algorithms for n_jobs in jobs]
    return Timing(min(run.fit for run in runs), min(run.score for run in runs), runs[0].scores)


def measure(case: Case) -> dict[str, str]:
    """One line of the table. Scores may differ only on images, whose distances tie."""
    table = case.load(case.rows + QUERIES)
    rows, queries = table[: case.rows], table[case.rows :]
    mine, peer = ours(case, rows, queries), scikit_learn(case, rows, queries)
    equal = np.isclose(mine.scores, peer.scores, rtol=1e-7, atol=0)
    if case.name not in IMAGES and not equal.all():
        raise AssertionError(f"{np.count_nonzero(~equal)} scores differ from scikit-learn's on {case}.")
    return {
        "Data": case.name,
        "Size": f"{case.rows:,} x {rows.shape[1]:,}",
        "Norm": f"l{case.norm}",
        "Fit (s)": f"{mine.fit:.3g}",
        "scikit-learn (s)": f"{peer.fit:.3g}",
        "Fit speed-up": f"{peer.fit / mine.fit:.1f}x",
        f"Score {QUERIES} (ms)": f"{1000 * mine.score:.1f}",
        "scikit-learn (ms)": f"{1000 * peer.score:.1f}",
        "Score speed-up": f"{peer.score / mine.score:.1f}x",
        "Equal scores": f"{equal.mean():.2%}",
        "Largest difference": f"{np.abs(mine.scores - peer.scores).max():.0e}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="the folder that holds images/")
    parser.add_argument("--quick", action="store_true", help="a twentieth of the rows")
    options = parser.parse_args()
    for number, case in enumerate(cases(options.data, options.quick)):
        line = measure(case)
        if number == 0:
            print("|", " | ".join(line), "|\n" + "|---" * len(line) + "|")
        print("|", " | ".join(line.values()), "|", flush=True)


if __name__ == "__main__":
    main()
