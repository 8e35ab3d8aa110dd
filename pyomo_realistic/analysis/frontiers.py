"""What realism or a limit costs: the best objective at each threshold, or at each value of a `Param`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyomo.environ as pyo
from pyomo.core.base.componentuid import ComponentUID
from pyomo.core.base.param import ParamData
from pyomo.opt import SolverStatus

from ..components import RealisticConstraintData
from ..components.declarative import grouped
from ..components.solver import RealisticSolver
from ..components.traversal import active_blocks, is_pending
from ..components.values import is_symbolic, present, present_points
from ..errors import InputError, InputTypeError
from ..regions import LOFRegion

DEFAULT_THRESHOLDS = (1.1, 1.2, 1.3, 1.5, 1.75, 2.0)
#: With more decisions than this, the table leaves them out.
_MOST_SHOWN = 1000


def frontier(
    model: Any,
    thresholds: Iterable[float] | None = None,
    *,
    over: Any = None,
    values: Iterable[float] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Solve a copy of the model at each threshold of its LOF regions, or at each of `values` of the `Param` `over`.

    Each solve starts from the last, and no neighbour search is repeated. `options` go to each solve. The result has
    a row for each: the `threshold` or the `Param`'s value, `objective`, `bound`, `status`, the answer's largest `lof`,
    and up to 1,000 decisions. `plots.plot_frontier` draws it.
    """
    if over is None and values is None:
        if not _lof_constraints(active_blocks(model)):
            raise InputError("frontier needs a model with an active RealisticConstraint over an LOFRegion.")
        name, values = "threshold", DEFAULT_THRESHOLDS if thresholds is None else thresholds
    else:
        _check_sweep(model, over, values, thresholds)
        name = over.name
    copy = model.clone()
    solver = RealisticSolver({"warmstart": True} | options | {"load_solutions": True})
    rows = []
    blocks = list(filter(is_pending, active_blocks(copy)))
    groups = [(group, group[0].region) for group in grouped(_lof_constraints(blocks), lambda block: id(block.region))]
    for value in values:  # type: ignore[union-attr]
        rows.append(row := {name: value, "objective": np.nan, "bound": np.nan, "status": "infeasible", "lof": np.nan})
        if over is not None:
            copy.find_component(ComponentUID(over, context=model)).set_value(value)
        elif not any(_allows_nothing(group, region, value) for group, region in groups):
            for group, region in groups:
                region = region.with_threshold(value)
                for block in group:
                    block.region = region
        else:
            continue
        row |= _outcome(solver.solve(copy))
        if not np.isnan(row["objective"]):
            row["lof"] = max((_largest_score(group) for group, _ in groups), default=np.nan)
            decisions = {
                key: own for block in _shown(blocks) for key, own in _decisions(block).items() if key not in row
            }
            row |= decisions if len(decisions) <= _MOST_SHOWN else {}
    return pd.DataFrame(rows)


def _check_sweep(model: Any, over: Any, values: Any, thresholds: Any) -> None:
    if over is None or values is None or thresholds is not None:
        raise InputError("Give frontier either thresholds, or both over= and values=.")
    if not isinstance(over, ParamData) or not over.parent_component().mutable:
        raise InputTypeError(
            f"over must be one mutable Param, as from pyo.Param(mutable=True), not {type(over).__name__}."
        )
    if not any(block is over.parent_block() for block in active_blocks(model)):
        raise InputError(f"The Param {over.name} is not part of this model.")


def _outcome(results: Any) -> dict[str, Any]:
    status, problem = results.solver.termination_condition, results.problem
    if results.solver.status == SolverStatus.aborted and status != "maxTimeLimit":
        raise KeyboardInterrupt
    ends = np.nan_to_num([problem.lower_bound, problem.upper_bound], posinf=np.nan, neginf=np.nan)
    objective, bound = ends if problem.sense == pyo.maximize else ends[::-1]
    return {"objective": objective, "bound": bound, "status": str(status)}


def _lof_constraints(blocks: Iterable[Any]) -> list[Any]:
    constraints = (block for block in blocks if isinstance(block, RealisticConstraintData) and not block.encoded)
    return [block for block in constraints if isinstance(block.region, LOFRegion)]


def _allows_nothing(blocks: list[Any], region: LOFRegion, threshold: float) -> bool:
    return not region.has_anchors(threshold) and any(block.fallback is None for block in blocks)


def _largest_score(blocks: list[Any]) -> float:
    points = present_points([block.entries for block in blocks], blocks[0].features, lenient=True)
    return float(blocks[0].region.scores(points).max())


def _shown(blocks: list[Any]) -> list[Any]:
    return [block for block in blocks if isinstance(block, RealisticConstraintData)] or blocks


def _decisions(block: Any) -> dict[str, Any]:
    """The inputs that are not context, under their variable's name where they are one."""
    decisions = {}
    for key, entry in block.inputs.items():
        if isinstance(entry, dict) or (is_symbolic(entry) and not entry.is_fixed()):
            named = not isinstance(entry, dict) and entry.is_variable_type()
            decisions[entry.name if named else f"{block.name}: {key}"] = present(entry)
    return decisions
