"""What each kind of solver can take, how it is set up, and how far it is trusted."""

import math
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Traits:
    title: str
    degree: float = 1
    integers: bool = True
    ordered_sets: bool = True
    #: Its own names for three options.
    time_limit: str | None = None
    relative_gap: str | None = None
    absolute_gap: str | None = None
    #: Whether its optimum is global, and whether Pyomo passes on its true bound for a program with integers.
    proves: bool = True
    reports_bound: bool = False
    #: The relative error of the values that it returns, and options that keep it that small.
    error: float = 1e-7
    settings: tuple[tuple[str, Any], ...] = ()


TRAITS = {
    "highs": Traits(
        "HiGHS", 1, True, False, "time_limit", "mip_rel_gap", "mip_abs_gap", reports_bound=True, error=1e-10
    ),
    "scip": Traits(
        "SCIP",
        math.inf,
        time_limit="limits/time",
        relative_gap="limits/gap",
        absolute_gap="limits/absgap",
        reports_bound=True,
        settings=(
            ("numerics/feastol", 1e-7),
            ("nlp/disable", True),  # The Ipopt in SCIP's wheels corrupts the heap and hangs.
            ("display/verblevel", 0),  # A long log deadlocks Pyomo's capture of it.
            ("propagating/probing/maxprerounds", 0),  # Probing a choice of balls can cut off the optimum.
        ),
    ),
    "gurobi": Traits(
        "Gurobi",
        2,
        time_limit="TimeLimit",
        relative_gap="MIPGap",
        absolute_gap="MIPGapAbs",
        reports_bound=True,
        error=1e-8,
        settings=(("FeasibilityTol", 1e-8), ("IntFeasTol", 1e-7)),
    ),
    "cbc": Traits("CBC", time_limit="sec", relative_gap="ratioGap", absolute_gap="allowableGap"),
    # After GLPK's presolve, Pyomo cannot tell that a linear program is infeasible.
    "glpk": Traits("GLPK", ordered_sets=False, time_limit="tmlim", relative_gap="mipgap", settings=(("nopresol", ""),)),
    "ipopt": Traits("Ipopt", math.inf, integers=False, ordered_sets=False, time_limit="max_cpu_time", proves=False),
}
