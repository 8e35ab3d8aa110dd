"""What a `PredictorBlock` offers for a committee: its spread, and cautious values."""

from typing import Any

import numpy as np
import pyomo.environ as pyo

from ..errors import InputError
from ..predictors.caution import HIGH, LOW
from ..predictors.predictor import Predictor
from .declarative import DeclarativeData


class WithSpreads(DeclarativeData):
    predictor: Predictor
    #: Whether an expression may hold a committee's spread. Without one, the search leaves the spread out.
    needs_spread = False
    #: Whether the transformation has left the spread out.
    lacks_spread = False

    def _add_spreads(self) -> None:
        if self.predictor.caution is not None:
            count = len(self.outputs)
            floors = np.broadcast_to(self.predictor.caution.floors, count).tolist()
            self._spreads = pyo.Var(range(count))
            self._floors = pyo.Param(range(count), initialize=dict(enumerate(floors)), mutable=True)

    @property
    def spreads(self) -> list[Any]:
        """A committee's variables for the spread of each output."""
        return [] if self.predictor.caution is None else list(self._spreads.values())

    def spread(self, output: int | str = 0, *, label: Any = None) -> Any:
        """A committee's mean absolute deviation in one output, or in the probability of `label`.

        For a Gaussian process it is the standard deviation.
        """
        self.predictor.require_committee()
        position = self._position(output, label)
        if self.lacks_spread:
            raise InputError(f"{self.name} was transformed without its spread. Use the spread before you transform.")
        self.needs_spread = True
        return self._spreads[position]

    def low(self, level: float | None = None, output: int | str = 0, *, label: Any = None) -> Any:
        """A committee's cautious value, as `Committee.low` gives it, as a linear expression. Maximise this."""
        return self._end(LOW, level, output, label)

    def high(self, level: float | None = None, output: int | str = 0, *, label: Any = None) -> Any:
        """As `low`, from above. Minimise this."""
        return self._end(HIGH, level, output, label)

    def _end(self, side: int, level: float | None, output: int | str, label: Any) -> Any:
        (caution, _), j = self.predictor.require_committee(), self._position(output, label)
        factor = float(np.broadcast_to(caution.factors(side, level), len(self.outputs))[j])
        return self.outputs[j] + factor * (self.spread(j) + (0 if level is None else self._floors[j]))

    def _position(self, output: int | str, label: Any) -> int:
        if label is not None:
            return self.predictor.class_index(label)
        if isinstance(output, str) and output in self.outputs:
            return list(self.outputs).index(output)
        if output not in range(len(self.outputs)):
            raise InputError(f"{self.name} has {len(self.outputs)} output(s), so output={output!r} is none of them.")
        return int(output)

    def _release(self) -> None:
        """Make the outputs plain variables that are known for certain, as measurements are."""
        self.mark_encoded()
        for j, spread in enumerate(self.spreads):
            spread.fix(0)
            self._floors[j] = 0
