"""A constraint that stops plain solvers, which would otherwise ignore a declarative block and report `optimal`."""

from typing import Any

import pyomo.environ as pyo
from pyomo.core.base.param import ParamData

from ..errors import NotEncodedError

ADVICE = (
    "This model has a PredictorBlock or a RealisticConstraint that a plain solver cannot read. Solve it with "
    "SolverFactory('realistic').solve(model, solver=...), or first call "
    "TransformationFactory('realistic.mip').apply_to(model). Neither block may be inside a Disjunct."
)


class _Advises(type):
    """SCIP's interface prints the type of what it cannot read, without evaluating it."""

    def __repr__(cls) -> str:
        return ADVICE


class Unreadable(ParamData, metaclass=_Advises):
    """A number that raises when a solver asks for it, and is zero to checks that pass `exception=False`."""

    def __init__(self) -> None:
        self._component, self._index, self._value = None, None, 0  # It belongs to no Param of the model.

    def __call__(self, exception: Any = True) -> float:
        return 0 if exception is False else self.value

    @property
    def value(self) -> float:
        raise NotEncodedError(ADVICE)

    def getname(self, *args: Any, **options: Any) -> str:
        return "needs_SolverFactory('realistic')_or_TransformationFactory('realistic.mip')"


def add_guard(block: Any) -> None:
    block.guard = pyo.Block(concrete=True)
    block.guard.zero = pyo.Var(bounds=(0, 0), initialize=0)
    block.guard.row = pyo.Constraint(expr=(block.guard.zero + Unreadable(), 0))
