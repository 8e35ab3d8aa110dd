"""The results of many queries."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from .explanation import Explanation

_FACTS = ["status", "advice", "before", "after", "distance", "message"]


class Explanations(list[Explanation]):
    """A list with one explanation for each row, in order."""

    def __init__(self, explanations: Iterable[Explanation] = (), rows: pd.DataFrame | None = None) -> None:
        """`rows` is a frame without rows, which has the queries' columns and the names of their index."""
        super().__init__(explanations)
        self._rows = pd.DataFrame() if rows is None else rows

    @property
    def table(self) -> pd.DataFrame:
        """A row for each answer, or for a query without one, under the query's own label and the answer's number.

        The columns are `status`, `advice`, the predictions `before` and `after`, `distance`, `message`, and then the
        answer's features. A feature with one of those names gets " (feature)" after it.
        """
        facts: list[tuple[Any, ...]] = []
        labels, places, index = [], [], self._rows.index
        for e in self:
            before, *after = e.predictions.tolist() or [math.nan]
            answers = list(zip(e.advice, after, e.distances, strict=True))
            for k, (advice, prediction, distance) in enumerate(answers or [("", math.nan, math.nan)]):
                labels.append((*e.name, k) if index.nlevels > 1 else (e.name, k))  # type: ignore[misc]
                places += [len(facts)] * bool(answers)
                facts.append((str(e.status), advice, before, prediction, distance, e.message))
        found = [e.counterfactuals for e in self if e.distances]
        values = pd.concat(found).set_axis(places) if found else self._rows.reset_index(drop=True)
        if len(places) < len(facts):
            values = values.astype({name: _nullable(kind) for name, kind in values.dtypes.items()})
        values = values.reindex(range(len(facts))).rename(columns={name: f"{name} (feature)" for name in _FACTS})
        table = pd.concat([pd.DataFrame(facts, columns=_FACTS), values], axis=1)
        return table.set_axis(pd.MultiIndex.from_tuples(labels, names=[*index.names, "answer"]))

    @property
    def importance(self) -> pd.DataFrame:
        """For each feature, the `share` of the answers that change it, and how far they do so on average.

        `size` is in shares of the range, and 1 for a new category. `change` is in the feature's own units, with its
        sign, for numbers. The most often changed comes first.
        """
        found, names = [e for e in self if e.distances], self._rows.columns
        sizes = pd.concat([e.sizes for e in found]) if found else pd.DataFrame(columns=names, dtype=float)
        changed = sizes > 0
        table = pd.DataFrame({"share": changed.mean().fillna(0), "size": sizes.where(changed).mean(), "change": np.nan})
        for name in table.index[table["share"] > 0]:
            if all(e.query[name].dtype.kind in "iufb" for e in found):
                steps = np.concatenate([_floats(e.counterfactuals[name]) - _floats(e.query[name]) for e in found])
                table.loc[name, "change"] = steps[changed[name].to_numpy()].mean()
        return table.sort_values("share", ascending=False, kind="stable").rename_axis("feature")

    def _repr_html_(self) -> str:
        return f'<div class="tex2jax_ignore mathjax_ignore">{self.table[_FACTS[:-1]].to_html(max_rows=20)}</div>'


def _floats(column: pd.Series) -> Any:
    return column.to_numpy(dtype=float, na_value=np.nan)


def _nullable(kind: Any) -> Any:
    return pd.array(np.zeros(0, kind)).dtype if isinstance(kind, np.dtype) and kind.kind in "iub" else kind
