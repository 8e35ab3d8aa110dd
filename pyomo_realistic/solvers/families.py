"""What each kind of solver can take, and how it is set up."""

import math
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Family:
    """What a solver takes, and its own names for the time limit and the relative and absolute gaps."""

    title: str
    degree: float = 1
    integers: bool = True
    ordered_sets: bool = True
    options: tuple[str | None, str | None, str | None] = (None, None, None)
    #: Whether its optimum is global, and whether the bound that it reports on stopping early can be trusted.
    proves: bool = True
    reports_bound: bool = False
    #: The relative error of the values that it returns, and options that keep it that small.
    error: float = 1e-7
    settings: tuple[tuple[str, Any], ...] = ()


# SCIP runs without its NLP heuristics: the Ipopt in its wheels corrupts the heap on large models, and hangs.
FAMILIES = {
    "highs": Family(
        "HiGHS",
        ordered_sets=False,
        options=("time_limit", "mip_rel_gap", "mip_abs_gap"),
        reports_bound=True,
        error=1e-10,
    ),
    "scip": Family(
        "SCIP",
        math.inf,
        options=("limits/time", "limits/gap", "limits/absgap"),
        reports_bound=True,
        settings=(("numerics/feastol", 1e-7), ("nlp/disable", True)),
    ),
    "gurobi": Family(
        "Gurobi",
        2,
        options=("TimeLimit", "MIPGap", "MIPGapAbs"),
        reports_bound=True,
        error=1e-8,
        settings=(("FeasibilityTol", 1e-8), ("IntFeasTol", 1e-7)),
    ),
    "cbc": Family("CBC", options=("sec", "ratioGap", "allowableGap")),
    "glpk": Family("GLPK", ordered_sets=False, options=("tmlim", None, None)),
    "ipopt": Family("Ipopt", math.inf, False, False, ("max_cpu_time", None, None), proves=False),
}
