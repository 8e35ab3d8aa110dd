"""A decision beside the real rows that vouch for it."""

from dataclasses import dataclass, field
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from ..features import listing
from ..numerics import SOLVER_SLACK, TINY, Array
from ..predictors.caution import HIGH, LOW
from ..regions import LOFRegion
from ..regions.cases import BESIDE, described
from .measurements import mean_of, measured_by_source, usual_error, with_repeats_averaged
from .real_rows import best_row, predictions, sources_of
from .standing import FAR, OTHERWISE, REALISTIC, UNREALISTIC, Standing

_VERDICTS = {REALISTIC: "realistic", **dict.fromkeys([OTHERWISE, UNREALISTIC, FAR], "NOT realistic")}
#: A feature is at the edge of the data when at most this share of the rows lies beyond it on one side.
EDGE = 0.01
#: The level of each end of a calibrated committee's range.
RANGE_LEVEL = 0.9


@dataclass(frozen=True, repr=False)
class Report:
    """Prints as text, and shows as HTML in a notebook.

    Attributes:
        facts: The status, the gap and the region's score, as sentences by heading.
        table: A row for each feature and each prediction; a column for the decision and for each real row. For an
            indexed block, a row for each index.
        edges: The features whose value is at the edge of the data.
        doubts: With targets, the headings of the measurements that their prediction departs from.
        best_row: With targets, the position of the best real row that meets the constraints, if there is one.
    """

    title: str
    facts: dict[str, str]
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    edges: tuple[Any, ...] = ()
    doubts: tuple[str, ...] = ()
    best_row: int | None = None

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
        return (
            self.table.astype(object)
            .map(lambda value: f"{value:.6g}" if isinstance(value, float) else str(value), "ignore")
            .fillna("")
        )


def report_on(block: Any, count: int, targets: Any) -> Report:
    sources = sources_of(block)
    measured = [] if targets is None else measured_by_source(block, sources, targets)
    title = f"RealisticConstraint {block.name}"
    result, point, region = block.current_result(), block.answer(), block.region
    facts = {} if result is None else result_facts(result)
    if point is None:
        return Report(title, facts or {"Status": "Not solved yet."})
    own = block.standing()
    inside = _VERDICTS[own.statuses[0]]
    if own.statuses[0] == OTHERWISE:
        facts["Otherwise"] = "taken: the decision is the one that is always allowed"
    if region.context:
        facts["Context"] = _context_fact(region, own)
    if isinstance(region, LOFRegion):
        facts["LOF"] = f"{block.score():.4g} against a threshold of {region.threshold:.4g}: {inside}"
    else:
        facts["Region"] = f"{type(region).__name__}: {inside}"
    anchor, rows = block.anchor, {}
    if anchor is not None:
        facts["Anchor"] = f"row {anchor}, with a ball of radius {block.radius:.4g}"
        rows[f"anchor (row {anchor})"] = anchor
    rows |= {f"row {row}": row for row in region.nearest(point, count) if row != anchor}
    edges = _edges(block, point)
    facts["At the edge of the data"] = listing(edges) or "no feature"
    for source in sources:
        facts |= _ranges(source)
    best, doubts = None, []
    averaged = [(source, with_repeats_averaged(block, values)) for source, values in measured]
    for source, values in averaged:
        for name, (sentence, departs) in _comparisons(block, source, values, point, max(count, 1)).items():
            facts[name] = sentence
            doubts += [name] * bool(departs)
    if measured:
        best, facts["Best real row"] = _best_real_row(block, averaged)
        rows |= {} if best is None else {f"best (row {best})": best}
    table = _table(block, point, list(rows.values()), sources, averaged).set_axis(["decision", *rows]).T
    return Report(title, facts, table, edges, tuple(doubts), best)


def result_facts(result: dict[str, Any]) -> dict[str, str]:
    facts = {"Status": f"{result['status']}. {result['message']}"}
    if result["objective"] is not None:
        gap = abs(result["bound"] - result["objective"]) / max(abs(result["objective"]), TINY)
        proof = f"bound {result['bound']:.6g}, gap {gap:.2%}" if np.isfinite(gap) else "no bound proved"
        facts["Objective"] = f"{result['objective']:.6g} ({proof})"
    return facts


def _context_fact(region: Any, own: Standing) -> str:
    cases = own.cases
    if not cases.near[0]:
        return f"FAR from all rows of the data: {region.why_far(cases.contexts[0])}"
    usual = "".join(f" The usual {name!r} is {values[0]:.4g}." for name, values in own.usual.items())
    return f"for such a case, {described(cases.features, cases.lower[0], cases.upper[0])}.{usual}"


def _table(block: Any, point: Array, rows: list[int], sources: list[Any], measured: list[Any]) -> pd.DataFrame:
    points = np.vstack([point, block.region.points[rows]])
    parts = [block.features.decode(points).astype(object)]
    parts += [pd.DataFrame(predictions(block, each, points), columns=_names(each)) for each in sources]
    parts += [
        pd.DataFrame(values[rows], range(1, len(points)), _names(each, measured=True)) for each, values in measured
    ]
    return pd.concat(parts, axis=1)


def _edges(block: Any, point: Array) -> tuple[Any, ...]:
    points, features = block.region.points, block.features
    rounding = BESIDE * np.ptp(points, axis=0)
    beyond = np.minimum((points <= point + rounding).mean(axis=0), (points >= point - rounding).mean(axis=0))
    return tuple(features.names[j] for j in np.unique(features.owners[beyond <= EDGE]))


def _names(source: Any, *, measured: bool = False) -> list[str]:
    predictor = source.predictor
    word, outputs = ("measured ", "measured") if measured else ("", "prediction")
    if predictor.shows_probabilities:
        return [f"{source.name}: {word}P({label!r})" for label in predictor.classes]
    return [f"{source.name}: {outputs} {j}" for j in source.outputs]


def _ranges(source: Any) -> dict[str, str]:
    """A committee's or a Gaussian process's range at the loaded answer."""
    caution = source.predictor.caution
    if caution is None:
        return {}
    means, spreads = (np.array([v.value for v in each], float) for each in (source.outputs.values(), source.spreads))
    if np.isnan(spreads).any():
        return {}
    level = RANGE_LEVEL if caution.knows(RANGE_LEVEL) else None
    lows, highs = (caution.end(side, level, means, spreads) for side in (LOW, HIGH))
    if level is None:
        meaning = "the members' disagreement"
    elif caution.normal:
        meaning = f"the process gives each end a probability of {level:.0%}"
    else:
        meaning = f"each end held for {level:.0%} of held-out rows"
    return {
        name: f"{mean:.4g}, in a range of {low:.4g} to {high:.4g} ({meaning})"
        for name, mean, low, high in zip(_names(source), means, lows, highs, strict=True)
    }


def _comparisons(block: Any, source: Any, measured: Array, point: Array, count: int) -> dict[str, tuple[str, bool]]:
    """For each prediction, a sentence on its neighbours' measurements, and whether it departs from them."""
    near = block.region.nearest(point, count)
    predicted, around = predictions(block, source, point[None])[0], mean_of(measured[near])
    usual, names = usual_error(block, source, measured, count), _names(source, measured=True)
    found = {}
    for name, ours, theirs, error in zip(names, predicted, around, usual, strict=True):
        if np.isfinite([ours, theirs, error]).all():
            departs = abs(ours - theirs) > error + SOLVER_SLACK * np.abs([ours, theirs]).max()
            verdict = "DOUBT THE PREDICTION: it departs by more than" if departs else "That is within"
            start = f"{theirs:.4g} on average at the {len(near)} nearest rows, against a prediction of {ours:.4g}."
            found[name] = f"{start} {verdict} the usual error of {error:.3g}.", departs
    return found


def _best_real_row(block: Any, measured: list[tuple[Any, Array]]) -> tuple[int | None, str]:
    if block.encoded:
        return None, "not sought, because 'realistic.mip' has rewritten the model"
    row, result = best_row(block, [pair for pair in measured if not pair[0].predictor.classes])
    if row is None:
        return None, "none meets the constraints" if result["status"] == "infeasible" else "none was found in time"
    caveat = "" if result["status"] == "optimal" else " (the best found, not proved)"
    return row, f"row {row} meets the constraints as measured, with an objective of {result['objective']:.6g}{caveat}"
