"""Work on blocks of rows, so that memory stays bounded and every core is used."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from ..numerics import Array
from ..workers import blas

# Float64 cells that stay in a core's cache between two passes.
CACHE_CELLS = 2**15


def blocks(count: int, size: int) -> list[slice]:
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def spaced_rows(rows: Array, count: int) -> Array:
    """At most `count` evenly spaced rows."""
    return rows[:: math.ceil(len(rows) / count)]


def for_each_block(work: Callable[[slice], None], count: int, size: int) -> None:
    """Call `work` on each block, on as many threads as BLAS may use: its limit is the user's or joblib's."""
    parts = blocks(count, size)
    if len(parts) <= 2:
        for part in parts:
            work(part)
        return
    threads = min((library["num_threads"] for library in blas().info()), default=os.cpu_count())
    with blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, parts))
