"""The row to be explained: from the user's values to a point, and from points back to a frame like theirs."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, RealisticError
from ..features import BLANK
from ..numerics import Array
from .attributes import Attribute
from .population import Population
from .views import View


class RowError(InputError):
    """A value of the row to be explained is wrong."""


@dataclass(frozen=True, eq=False)
class QueryRow:
    """`held` has the blanks and the dates among the `values`. They never change, and `point` has stand-ins for them.

    `view` gives the model's columns.
    """

    population: Population
    values: dict[Hashable, Any]
    held: dict[Hashable, Any]
    point: Array
    view: View

    @classmethod
    def read(cls, population: Population, values: dict[Hashable, Any]) -> "QueryRow":
        held, stand_ins = {}, {}
        for attribute in population.attributes:
            name = attribute.name
            if attribute.dated or is_blank(values[name]):
                held[name] = np.nan if is_blank(values[name]) else values[name]
                stand_ins[name] = attribute.levels[0] if attribute.levels else 0
        try:
            (point,) = population.features.encode(pd.Series(values | stand_ins, dtype=object))
        except RealisticError as error:
            raise RowError(str(error)) from None
        for attribute, columns in population.parts(point):
            if attribute.integer and columns[0] % 1:
                raise RowError(f"{attribute.name!r} holds whole numbers, but the row has {columns[0]}.")
        view, domain = holding(population.view, held, "model"), population.predictor.domain
        if domain is not None:
            (columns,) = view(point[None])
            outside = (columns > BLANK) & ((columns < domain.lower) | (columns > domain.upper))
            for name in (view.sources[j] for j in view.features.owners[outside]):
                raise RowError(f"{name!r} is {values[name]} in the row, where the model is not defined.")
        return cls(population, values, held, population.in_dtypes(point), view)

    @cached_property
    def attributes(self) -> tuple[Attribute, ...]:
        return tuple(replace(a, immutable=True) if a.name in self.held else a for a in self.population.attributes)

    def frame(self, points: Array) -> pd.DataFrame:
        """Encoded points with the data's dtypes, widened where a value needs it.

        What did not change is the row's own value: a blank, a date, or a whole number that a float64 cannot hold.
        """
        features, columns = self.population.features, {}
        for j, (name, kind) in enumerate(self.population.dtypes.items()):
            own, old = points[:, features.columns(j)], self.point[features.columns(j)]
            values = list(features[j].decode(own))
            if name in self.held or (kind.kind in "iu" and isinstance(self.values[name], int | np.integer)):
                values = [
                    self.values[name] if same else new
                    for new, same in zip(values, (own == old).all(axis=1), strict=True)
                ]
            columns[name] = _in_dtype(values, kind)
        return pd.DataFrame(columns)


def is_blank(value: Any) -> bool:
    return pd.isna(value) is True or pd.isna(value) is np.True_


def holding(view: View, held: dict[Hashable, Any], reader: str) -> View:
    try:
        return view.holding(held)
    except InputError as error:
        pairs = zip(view.sources, view.features, strict=True)
        for name in (name for name, feature in pairs if is_blank(held.get(name, 0)) and not feature.takes_blanks):
            raise RowError(f"{name!r} is missing (NaN) in the row, and the {reader} takes no blank there.") from None
        raise RowError(str(error)) from None


def _in_dtype(values: list[Any], kind: Any) -> Any:
    if isinstance(kind, np.dtype) and kind.kind == "f" and all(isinstance(value, float) for value in values):
        return np.array(values, dtype=kind)
    known = [value for value in values if not is_blank(value)]
    if isinstance(kind, pd.CategoricalDtype):
        if more := [value for value in dict.fromkeys(known) if value not in kind.categories]:
            kind = pd.CategoricalDtype([*kind.categories, *more], kind.ordered)
    elif kind.kind in "iub":
        limits: Any = np.iinfo(getattr(kind, "numpy_dtype", kind)) if kind.kind != "b" else None
        low, high = (0, 1) if limits is None else (limits.min, limits.max)
        values = [None if is_blank(value) else int(value) for value in values]
        if not all(low <= value <= high for value in known):
            kind = np.dtype("int64") if isinstance(kind, np.dtype) else pd.Int64Dtype()
        if len(known) < len(values) and isinstance(kind, np.dtype):
            kind = pd.array(np.zeros(0, kind)).dtype
    elif kind.kind == "f":
        values = [np.nan if is_blank(value) else value for value in values]
    if isinstance(kind, np.dtype) and kind.kind in "iub":
        return np.array(values, dtype=kind)
    return pd.Series(values, dtype=object).astype(kind)
