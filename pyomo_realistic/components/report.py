"""A decision beside the real rows that vouch for it."""

from dataclasses import dataclass, field
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..features import listing
from ..numerics import SOLVER_SLACK, TINY, Array
from ..regions import LOFRegion
from .inputs import is_symbolic, present
from .predictor import PredictorBlockData

#: A feature is at the edge of the data when at most this share of the rows lies beyond it on one side.
EDGE = 0.01


@dataclass(frozen=True, repr=False)
class Report:
    """Prints as text, and shows as HTML in a notebook.

    Attributes:
        facts: The status, the gap and the region's score, as sentences by heading.
        table: A row for each feature and each prediction; a column for the decision and for each real row.
        edges: The features whose value is at the edge of the data.
    """

    title: str
    facts: dict[str, str]
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    edges: tuple[Any, ...] = ()

    def __repr__(self) -> str:
        width = max(map(len, self.facts))
        lines = [self.title, *(f"  {key:<{width}}  {value}" for key, value in self.facts.items())]
        return "\n".join(lines + ([] if self.table.empty else ["", self._shown().to_string(max_rows=40)]))

    def _repr_html_(self) -> str:
        facts = "".join(f"<li><b>{escape(key)}:</b> {escape(value)}</li>" for key, value in self.facts.items())
        table = "" if self.table.empty else self._shown().to_html(max_rows=40)
        # The classes keep MathJax from reading users' dollar signs as formulas.
        return f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(self.title)}</b><ul>{facts}</ul>{table}</div>'

    def _shown(self) -> pd.DataFrame:
        return self.table.map(lambda value: f"{value:.6g}" if isinstance(value, float) else str(value))


def report_on(block: Any, count: int) -> Report:
    title, facts = f"RealisticConstraint {block.name}", {}
    result, point, region = block.current_result(), block.answer(), block.region
    if result is not None:
        facts["Status"] = f"{result['status']}. {result['message']}"
    if point is None:
        return Report(title, facts or {"Status": "Not solved yet."})
    if result is not None:
        gap = abs(result["bound"] - result["objective"]) / max(abs(result["objective"]), TINY)
        proof = f"bound {result['bound']:.6g}, gap {gap:.2%}" if np.isfinite(gap) else "no bound proved"
        facts["Objective"] = f"{result['objective']:.6g} ({proof})"
    inside = "realistic" if region.holds(point[None])[0] else "NOT realistic"
    if isinstance(region, LOFRegion):
        facts["LOF"] = f"{block.score():.4g} against a threshold of {region.threshold:.4g}: {inside}"
    else:
        facts["Region"] = f"{type(region).__name__}: {inside}"
    anchor, rows = block.anchor, {}
    if anchor is not None:
        facts["Anchor"] = f"row {anchor}, with a ball of radius {block.radius:.4g}"
        rows[f"anchor (row {anchor})"] = anchor
    rows |= {f"row {row}": row for row in region.nearest(point, count) if row != anchor}
    frame = block.features.decode(np.vstack([point, region.points[list(rows.values())]]))
    table = pd.concat([frame.astype(object), _predictions(block, frame)], axis=1).set_axis(["decision", *rows]).T
    edges = _edges(block, point)
    facts["At the edge of the data"] = listing(edges) or "no feature"
    return Report(title, facts, table, edges)


def _edges(block: Any, point: Array) -> tuple[Any, ...]:
    points, features = block.region.points, block.features
    rounding = 10 * SOLVER_SLACK * np.ptp(points, axis=0)
    beyond = np.minimum((points <= point + rounding).mean(axis=0), (points >= point - rounding).mean(axis=0))
    return tuple(features.names[j] for j in np.unique(features.owners[beyond <= EDGE]))


def _predictions(block: Any, frame: pd.DataFrame) -> pd.DataFrame:
    """What each predictor on the same decisions gives at each row. Its other inputs stay as they are."""
    places = {_identity(entry): j for j, entry in enumerate(block.inputs.values()) if _identity(entry)}
    names = {key: j for j, key in enumerate(block.inputs)}
    columns = {}
    for source in block.model().block_data_objects(active=True):
        if not isinstance(source, PredictorBlockData) or not any(
            _identity(e) in places for e in source.inputs.values()
        ):
            continue
        predictor, rows = source.predictor, {}
        for feature, (key, entry) in zip(predictor.features, source.inputs.items(), strict=True):
            place = places.get(_identity(entry), names.get(key) if predictor.features.named else None)
            rows[feature.name] = [present(entry)] * len(frame) if place is None else frame.iloc[:, place].tolist()
        try:
            shown = predictor.shown(predictor.scores(predictor.features.encode(rows)))
        except InputError:  # A real row has a category that this predictor never saw.
            continue
        labels = [f"P({label!r})" for label in predictor.classes or ()] if predictor.shows_probabilities else []
        for j, values in enumerate(shown.T):
            columns[f"{source.name}: {labels[j] if labels else f'prediction {j}'}"] = values
    return pd.DataFrame(columns, index=frame.index)


def _identity(entry: Any) -> Any:
    """Equal for entries that are the same decision, and None for context."""
    if isinstance(entry, dict):
        return tuple(map(id, entry.values()))
    if not is_symbolic(entry) or not entry.is_potentially_variable():
        return None
    return id(entry) if entry.is_variable_type() else str(entry)
