"""A branch of a ColumnTransformer that cannot be read. It is run as it is, so on fixed inputs it gives constants."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...features import Features
from ...numerics import Array
from ...predictors.opaque import Opaque
from .original import call, dense_floats


@dataclass(frozen=True, eq=False)
class UnreadStep:
    """`names` are those under which the transformer got its columns. A `single` one came as a vector."""

    transformer: Any
    obstacle: str
    names: list[str] | None
    single: bool
    features: Features | None = None

    def on(self, features: Features, n_outputs: int) -> Opaque:
        return Opaque(replace(self, features=features), features.width, n_outputs, self.obstacle)

    def __call__(self, points: Array) -> Array:
        assert self.features is not None
        distinct, positions = np.unique(points, axis=0, return_inverse=True)
        rows = self.features.decode(distinct)
        table = rows.iloc[:, 0] if self.single else rows
        if self.names is None:
            table = table.to_numpy(copy=True)
        else:
            table = table.rename(self.names[0]) if self.single else table.set_axis(self.names, axis=1)
        return dense_floats(call(self.transformer.transform, table))[positions.ravel()]
