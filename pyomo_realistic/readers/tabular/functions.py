"""A FunctionTransformer's function, followed by running it on a stand-in that records what NumPy is asked to do."""

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ...predictors import curves
from ..trees.thresholds import Scaler
from .columns import Table, joined
from .kinds import Obstacle


def after_function(function: Any, options: dict[str, Any] | None, table: Table) -> Table:
    """The table after a function that takes each entry by itself."""
    try:
        return function(_Entries(table), **options or {}).table
    except Exception as error:  # The user's function may raise anything at what is no array.
        name = getattr(function, "__name__", type(function).__name__)
        raise Obstacle(f"the function {name} of a FunctionTransformer") from error


class _Entries(NDArrayOperatorsMixin):
    """It has no values, so a function that looks at them fails."""

    def __init__(self, table: Table) -> None:
        self.table = table

    def __array__(self, *arguments: Any, **options: Any) -> Any:
        raise TypeError("It has no values.")

    __bool__ = __array__

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, out: Any = None) -> Any:
        if method != "__call__" or (out not in (None, (self,)) and out[0] is not self):
            return NotImplemented
        if len(operands) == 1:
            table = self._unary(ufunc.__name__)
        else:
            first = operands[0] is self
            table = self._binary(ufunc.__name__, np.asarray(operands[first], dtype=float), first=first)
        result = _Entries(table) if out is None else self
        result.table = table
        return result

    def _unary(self, name: str) -> Table:
        return self.table.scaled(Scaler(multiply=-1.0)) if name == "negative" else self.table.bent(curves.NAMED[name])

    def _binary(self, name: str, constant: Any, *, first: bool) -> Table:
        table = self.table
        if name in ("maximum", "minimum"):
            return (self.clip(min=constant) if name == "maximum" else self.clip(max=constant)).table
        if name == "power":
            powers = table.scaled(Scaler(multiply=np.log(constant))).bent(curves.EXP) if not first else None
            return powers or table.bent(curves.power(constant.item()))
        if not first and name in ("subtract", "divide"):
            table, name = (
                (self._unary("negative"), "add") if name == "subtract" else (self._unary("reciprocal"), "multiply")
            )
        return table.scaled(Scaler(**{name: constant}))

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return self.clip(*arguments[1:], **options) if function is np.clip else NotImplemented

    def clip(self, min: Any = None, max: Any = None, **named: Any) -> "_Entries":
        """With the keywords of NumPy and of pandas."""
        low, high = named.pop("a_min", named.pop("lower", min)), named.pop("a_max", named.pop("upper", max))
        if named:
            raise TypeError(f"Unknown keywords: {named}")
        return _Entries(clipped(self.table, -np.inf if low is None else low, np.inf if high is None else high))

    def astype(self, kind: Any) -> "_Entries":
        if np.dtype(kind) != np.float64:
            raise TypeError("A cast rounds.")
        return self.copy()

    def copy(self) -> "_Entries":
        return _Entries(self.table)


def clipped(table: Table, low: Any, high: Any) -> Table:
    """Each limit is a number, or has one for each column."""
    ends = (np.broadcast_to(np.asarray(end, dtype=float), len(table.columns)).tolist() for end in (low, high))
    parts = [table.take([k]).bent(curves.clip(*own)) for k, own in enumerate(zip(*ends, strict=True))]
    return joined(parts, sparse=table.sparse)
