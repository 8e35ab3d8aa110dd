"""The first points: real rows and random ones. They give the first answer and the scales, and test the readers."""

from typing import TYPE_CHECKING

import numpy as np

from ..clock import on_time, time_left
from ..numerics import Array

if TYPE_CHECKING:
    from .presolve import Presolved

#: Multiplications and entries that the real rows may take, and that are spent between looks at the clock.
_MOST_WORK, _MOST_ENTRIES = 2e8, 200_000
_RANDOM = 32
#: The share of the time left that an opaque function may take for them.
_TIME_SHARE = 0.03
#: Some points lie up to this many powers of ten nearer to zero, in case the bounds are loose.
_DECADES = 9


def draw_samples(presolved: "Presolved") -> tuple[Array, Array]:
    """Points with their defined variables filled in, and those among them that are typical."""
    root, graph, rng = presolved.root, presolved.graph, np.random.default_rng(0)
    tables = list(presolved.problem.examples)
    tables += [table for screen in presolved.screens for table in screen.examples(root.lower[0])]
    affordable = _MOST_WORK / (graph.work + 1)
    fitting = min(affordable, _MOST_ENTRIES / len(root.integer), graph.points_within(_TIME_SHARE * time_left()))
    # It takes two points to measure a span. Over very many copies, the errors of so few average out.
    most = max(int(fitting), 1 if presolved.is_bulky else 2)
    real = min(max((len(rows) for _, rows in tables), default=0), most)
    random = 2 - real if presolved.is_bulky and affordable < 1 else min(_RANDOM, most + 1)

    base, drawn = np.clip(0, root.lower, root.upper), np.flatnonzero(presolved.splittable)
    points = np.repeat(base, real + 2 * random, axis=0)
    points[:, drawn] = root.lower[0, drawn] + 2 * root.half[0, drawn] * rng.random((len(points), len(drawn)))
    for columns, rows in tables:
        if len(rows):
            points[:real, columns] = rows[np.arange(real) * len(rows) // real]
    # Where the data is far narrower than the box, as with an outlier, a random point keeps near a real one.
    spans = presolved.data_spans
    narrow = drawn[(spans[drawn] > 0) & (spans[drawn] < root.half[0, drawn]) & (real > 0)]
    if len(narrow):
        moves = spans[narrow] * rng.uniform(-0.5, 0.5, (2 * random, len(narrow)))
        points[real:, narrow] = np.median(points[:real, narrow], axis=0) + moves
    if spans[drawn].all() or most == 1:
        points = points[: real + random]
    else:
        shrunk = points[real + random :]
        shrunk[:] = base + (shrunk - base) * 10 ** -rng.uniform(0, _DECADES, (random, 1))
    points = np.clip(np.where(root.integer, np.round(points), points), root.lower, root.upper)
    for start in on_time(range(0, len(points), most)):
        graph.evaluate(points[start : start + most])
    return points, points[np.append(np.arange(0, real, real // _RANDOM + 1), real + np.arange(random))]
