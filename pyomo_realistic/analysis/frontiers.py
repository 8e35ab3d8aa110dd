"""What realism costs: the best objective at each threshold."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from pyomo.opt import SolverStatus

from ..components import RealisticConstraintData
from ..components.inputs import is_symbolic, present
from ..components.solver import RealisticSolver
from ..components.traversal import active_blocks
from ..errors import InputError
from ..regions import LOFRegion


def frontier(model: Any, thresholds: Iterable[float] = (1.1, 1.2, 1.3, 1.5, 1.75, 2.0), **options: Any) -> pd.DataFrame:
    """Solve a copy of the model at each threshold of its LOF regions, without a new neighbour search.

    `options` go to each solve. The result has a row for each threshold: `threshold`, `objective`, `bound`,
    `status`, the answer's largest `lof`, and the decisions. `plots.plot_frontier` draws it.
    """
    if not _constraints(model):
        raise InputError("frontier needs a model with an active RealisticConstraint over an LOFRegion.")
    copy, solver, rows = model.clone(), RealisticSolver(options | {"load_solutions": True}), []
    blocks = _constraints(copy)
    originals = [region for _, region in blocks]
    for threshold in thresholds:
        row = {"threshold": threshold, "objective": np.nan, "bound": np.nan, "status": "infeasible", "lof": np.nan}
        rows.append(row)
        if not all(region.has_anchors(threshold) for region in set(originals)):
            continue
        regions = {region: region.with_threshold(threshold) for region in set(originals)}
        for block, original in blocks:
            block.region = regions[original]
        results = solver.solve(copy)
        if results.solver.status == SolverStatus.aborted and results.solver.termination_condition != "maxTimeLimit":
            raise KeyboardInterrupt
        result = blocks[0][0].result
        row |= {"status": result["status"], "bound": result["bound"] if np.isfinite(result["bound"]) else np.nan}
        if result["objective"] is not None:
            row |= {"objective": result["objective"], "lof": max(block.score() for block, _ in blocks)}
            row |= {name: value for block, _ in blocks for name, value in _decisions(block).items() if name not in row}
    return pd.DataFrame(rows)


def _constraints(model: Any) -> list[tuple[Any, LOFRegion]]:
    blocks = (block for block in active_blocks(model) if isinstance(block, RealisticConstraintData))
    return [(block, block.region) for block in blocks if isinstance(block.region, LOFRegion) and not block.encoded]


def _decisions(block: Any) -> dict[str, Any]:
    """The inputs that are not context, under their variable's name where they are one."""
    decisions = {}
    for key, entry in block.inputs.items():
        if isinstance(entry, dict) or (is_symbolic(entry) and not entry.is_fixed()):
            named = not isinstance(entry, dict) and entry.is_variable_type()
            decisions[entry.name if named else f"{block.name}: {key}"] = present(entry)
    return decisions
