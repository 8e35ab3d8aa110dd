"""A model's or a region's encoded columns, as a function of the explainer's own."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..features import Features
from ..numerics import Array


@dataclass(frozen=True, eq=False)
class View:
    """The columns of `features` are `points @ matrix + offset`. `sources` names the data's column for each feature."""

    ours: Features
    features: Features
    sources: Sequence[Hashable]
    matrix: Any
    offset: Array

    @classmethod
    def of(cls, ours: Features, features: Features, sources: Sequence[Hashable]) -> "View":
        """A level that `features` lack is all zeros."""
        matrix = sparse.lil_array((ours.width, features.width))
        places = {name: j for j, name in enumerate(ours.names)}
        for k, (feature, source) in enumerate(zip(features, sources, strict=True)):
            j = places[source]
            if (levels := ours[j].categories) is None:
                matrix[ours.starts[j], features.starts[k]] = 1
            else:
                block = feature.encode(pd.Series(levels, dtype=object), unknown_as_zeros=True)
                matrix[ours.columns(j), features.columns(k)] = block
        return cls(ours, features, sources, matrix.tocsr(), np.zeros(features.width))

    @cached_property
    def _transposed(self) -> Any:
        """SciPy would make it again for each product from the left."""
        return self.matrix.T.tocsr()

    def __call__(self, points: Array) -> Array:
        return np.ascontiguousarray((self._transposed @ points.T).T + self.offset)

    def holding(self, held: Mapping[Hashable, Any]) -> "View":
        """The view in which some features have these values, such as blanks and dates, whatever the point says."""
        if not held:
            return self
        offset = self.offset.copy()
        for k, source in enumerate(self.sources):
            if source in held:
                offset[self.features.columns(k)] = self.features[k].encode(pd.Series([held[source]]))[0]
        kept = np.array([name not in held for name in self.ours.names])[self.ours.owners]
        return replace(self, matrix=sparse.csr_array(sparse.diags_array(kept * 1.0) @ self.matrix), offset=offset)
