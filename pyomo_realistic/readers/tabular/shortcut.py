"""A pipeline whose last step cannot be read, called without the steps before it, which cost more than it does."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Literal

import numpy as np
from scipy import sparse

from ...errors import UnsupportedError
from ...features import BLANK, Features, Verbatim
from ...numerics import Array
from .columns import Column, Schema, Table
from .kinds import kind_of
from .original import Estimator
from .transformers import pipeline_steps, transform


@dataclass(frozen=True, eq=False)
class Shortcut:
    """`columns` repeat the steps' arithmetic to the bit, since a model such as nearest neighbours may jump anywhere."""

    features: Features
    columns: list[Column]
    is_sparse: bool
    last: Estimator
    #: The table's layout in memory, on which the order of the last step's sums depends.
    order: Literal["C", "F"] = "C"

    @classmethod
    def of(cls, original: Estimator, features: Features) -> "Shortcut | None":
        """None unless each column that reaches the last step is a function of one feature."""
        table = Table(Schema(), ())
        try:
            if kind_of(pipeline := original.model) != "Pipeline":
                return None
            for step in pipeline_steps(pipeline, slice(-1)):
                table = transform(step, table)
        except UnsupportedError:
            return None
        last = pipeline.steps[-1][1]
        columns = [each for each in table.columns if isinstance(each, Column) and not (each.flaw or each.is_curved)]
        if not columns or len(columns) < len(table.columns) or type(last).__module__.partition(".")[0] != "sklearn":
            return None
        if hasattr(last, "feature_names_in_") or hasattr(last, "steps"):
            return None
        return cls(features, columns, table.sparse, replace(original, model=last))

    def takes(self, points: Array) -> bool:
        """Whether the points hold numbers and known labels only."""
        codes = [
            self.features.starts[j] + 1 for j, feature in enumerate(self.features) if isinstance(feature, Verbatim)
        ]
        return bool(points.min() > BLANK) and not points[:, codes].any()

    def table(self, points: Array) -> Any:
        table = np.column_stack([self._values(column, points) for column in self.columns])
        return sparse.csr_matrix(table) if self.is_sparse else np.asarray(table, order=self.order)

    def _values(self, column: Column, points: Array) -> Array:
        own = points[:, self.features.columns(column.feature)]
        if (labels := self.features[column.feature].categories) is not None:
            return column.at(labels)[own.argmax(axis=1)]
        return reduce(lambda x, step: step(x), column.steps, own[:, 0] * (not column.indicator))
