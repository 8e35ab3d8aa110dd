"""Pictures of regions, answers and searches. Each function draws on `ax`, or on new axes, and returns them."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from .counterfactuals import Explanation, Explanations
from .errors import InputError, MissingExtraError
from .features import Dated, Flagged, listing
from .regions import LOFRegion, Region

_DATA, _REGION, _ANSWER, _OTHER = "0.45", "#9ecae1", "#d62728", "#1f5f9e"
_MOST_POINTS, _MOST_FEATURES = 3000, 30


def _axes(ax: Any, height: float = 4.2) -> Any:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise MissingExtraError("Plots need matplotlib. Install the 'plot' extra.") from error
    return pyplot.subplots(figsize=(6.4, height), layout="constrained")[1]


def _text(value: Any, digits: int = 6) -> str:
    """Users' text as it is: matplotlib would read dollar signs as a formula."""
    return (f"{value:,.{digits}g}" if isinstance(value, float) else str(value)).replace("$", r"\$")


def plot_region(source: Any, x: Hashable = None, y: Hashable = None, *, ax: Any = None) -> Any:
    """The data and the realistic points in two numeric columns, by default the first two.

    `source` is a region, or a `RealisticConstraint`, whose answer and anchor are then marked. With more than
    two columns the shading is a slice: the others are held at the answer, or else at a typical row.
    Only rows of the same categories are drawn. With a context, the default is a column of it against a decision.
    """
    region, answer = (source, None) if isinstance(source, Region) else (source.region, source.answer())
    features, points = region.features, region.points
    numeric = [feature.name for feature in features if feature.categories is None]
    if region.context:
        given, decided = ([name for name in numeric if (name in region.context) == side] for side in (True, False))
        numeric = [*given[:1], *decided, *given[1:]]
    others = [name for name in numeric if name not in (x, y)]
    names = [others.pop(0) if name is None and others else name for name in (x, y)]
    if names[0] == names[1] or not set(names) <= set(numeric):
        raise InputError(f"x and y must be two of the numeric columns {listing(numeric)}, not {listing(names)}.")
    columns, ax = [features.starts[features.names.index(name)] for name in names], _axes(ax, 4.8)
    through = points[region.nearest(np.median(points, axis=0), 1)[0]] if answer is None else answer
    seen = np.vstack([points[:, columns], through[columns]])
    pad = 0.15 * np.where(np.ptp(seen, axis=0) > 0, np.ptp(seen, axis=0), 1)
    steps = 200 if isinstance(region, LOFRegion) and points.size < 1e5 else 70
    mesh = np.meshgrid(*np.linspace(seen.min(axis=0) - pad, seen.max(axis=0) + pad, steps).T)
    probes = np.repeat(through[None], steps**2, axis=0)
    probes[:, columns] = np.stack(mesh, axis=-1).reshape(-1, 2)
    ax.contourf(*mesh, region.holds(probes).reshape(steps, steps), levels=[0.5, 1.5], colors=[_REGION])
    ax.fill([], [], color=_REGION, label="realistic" + ", in this slice" * (points.shape[1] > 2))
    labels = [j for j, owner in enumerate(features.owners) if features[owner].categories is not None]
    flags = [j + 1 for j in columns if isinstance(features[features.owners[j]], Flagged)]
    probed = np.append(through[labels], np.zeros(len(flags)))
    alike = points[(points[:, [*labels, *flags]] == probed).all(axis=1)]
    ax.scatter(*alike[:: len(alike) // _MOST_POINTS + 1, columns].T, s=6, color=_DATA, linewidths=0, label="data")
    if answer is not None and source.anchor is not None:
        ax.scatter(*points[source.anchor, columns], s=45, color=_OTHER, edgecolors="white", label="anchor", zorder=3)
    if answer is not None:
        ax.scatter(*answer[columns], s=200, marker="*", color=_ANSWER, edgecolors="white", label="answer", zorder=4)
    ax.set(xlabel=_text(names[0]), ylabel=_text(names[1]))
    for axis, column in zip((ax.xaxis, ax.yaxis), columns, strict=True):
        if isinstance(features[features.owners[column]], Dated):
            axis.axis_date()  # matplotlib counts days since 1970 too.
    ax.legend()
    return ax


def plot_decision(constraint: Any, rows: int = 5, *, ax: Any = None) -> Any:
    """The answer of a `RealisticConstraint` beside its nearest real rows, across each numeric feature's range.

    Of more than 30 features, it shows those in which the answer is farthest from these rows.
    """
    answer, region = constraint.answer(), constraint.region
    if answer is None:
        raise InputError(f"{constraint.name} has no answer to plot. Solve the model first.")
    features, points = constraint.features, region.points
    low, span = points.min(axis=0), np.ptp(points, axis=0)
    columns = np.array(
        [
            start
            for start, feature in zip(features.starts, features, strict=False)
            if feature.categories is None and span[start] > 0
        ],
        dtype=int,
    )
    near = points[region.nearest(answer, rows)]
    apart = np.abs(answer - near.mean(axis=0))[columns] / span[columns]
    columns = np.sort(columns[np.argsort(-apart, kind="stable")[:_MOST_FEATURES]])
    ax, places = _axes(ax, 1.4 + 0.3 * len(columns)), np.arange(len(columns))

    def shares(values: np.ndarray) -> np.ndarray:
        return (values[..., columns] - low[columns]) / span[columns]

    ax.hlines(
        places,
        *shares(np.quantile(points, [0.05, 0.95], axis=0)),
        color=_REGION,
        linewidth=8,
        label="middle 90% of the data",
    )
    ax.scatter(shares(near).ravel(), np.tile(places, len(near)), s=18, color=_DATA, label="nearest rows", zorder=3)
    ax.scatter(shares(answer), places, s=130, marker="*", color=_ANSWER, label="answer", zorder=4)
    row = features.decode(answer[None]).iloc[0, features.owners[columns]]
    ax.set_yticks(places, [f"{_text(name)} = {_text(value, 4)}" for name, value in row.items()])
    if region.context:
        cases, decided = constraint.standing().cases, ~region.is_context
        ends = np.full((2, len(answer)), np.nan)
        ends[:, decided] = cases.lower[0], cases.upper[0]
        ax.hlines(places, *shares(ends), color=_OTHER, linewidth=3, label="usual in this context")
    ax.set(xlabel="share of the data's range", ylim=(len(columns) - 0.5, -0.5))
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return ax


def plot_progress(results: Any, *, ax: Any = None) -> Any:
    """The incumbent and the bound over the time of one solve."""
    ax, history = _axes(ax), results.history
    for column, colour in ("bound", _OTHER), ("incumbent", _ANSWER):
        ax.step(history["seconds"], history[column], where="post", color=colour, label=column)
    ax.set(xlabel="seconds", ylabel="objective")
    ax.legend()
    return ax


def plot_frontier(table: pd.DataFrame, *, ax: Any = None) -> Any:
    """The result of `frontier`: the objective against its first column, with the gap where it is open."""
    swept = table.columns[0]
    ax, table = _axes(ax), table.sort_values(swept)
    ax.plot(table[swept], table["objective"], "o-", color=_OTHER, label="best answer")
    if not table["status"].isin(["optimal", "infeasible"]).all():
        ax.fill_between(table[swept], table["objective"], table["bound"], color=_REGION, label="open gap")
    for k, value in enumerate(table[swept][table["objective"].isna()]):
        ax.axvline(value, color=_ANSWER, linestyle=":", label=None if k else "no answer")
    label = "LOF threshold (higher is less realistic)" if swept == "threshold" else _text(swept)
    ax.set(xlabel=label, ylabel="objective")
    ax.legend()
    return ax


def plot_changes(explanation: Explanation, *, ax: Any = None) -> Any:
    """A bar for each change in each counterfactual, as long as its share of the feature's range.

    Its label has the old value, the new one, and the range over which that holds.
    """
    changes, sizes = explanation.changes, explanation.sizes
    ax, count = _axes(ax, 1.3 + 0.3 * len(changes) * max(len(sizes), 1.5)), len(sizes)
    for k in range(count):
        values, lengths = changes.iloc[:, k + 1], sizes.iloc[k][changes.index].to_numpy()
        bars = ax.barh(
            np.arange(len(changes)) + 0.8 * ((k + 0.5) / count - 0.5),
            lengths,
            0.8 / count,
            label=changes.columns[k + 1],
        )
        labels = ["" if new is None else _text(explanation.change(k, name)) for name, new in values.items()]
        ax.bar_label(bars, labels, padding=3, fontsize="small")
    ax.set_yticks(range(len(changes)), list(map(_text, changes.index)))
    ax.set(
        xlabel="change, as a share of the range (1 for a new category)",
        xlim=(0, 2.2 * sizes.to_numpy().max(initial=1e-6)),
    )
    ax.invert_yaxis()
    if count > 1:
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    return ax


def plot_importance(explanations: Explanations, *, ax: Any = None) -> Any:
    """The result of `explain_many`: a bar for the share of answers that change each feature, with the mean change."""
    if not isinstance(explanations, Explanations):
        raise InputError(f"plot_importance takes the result of explain_many, not a {type(explanations).__name__}.")
    table = explanations.importance.query("share > 0").head(_MOST_FEATURES)
    ax = _axes(ax, 1.3 + 0.35 * len(table))
    bars = ax.barh(np.arange(len(table)), 100 * table["share"], color=_OTHER)
    changes = [float(f"{change:.3g}") for change in table["change"]]
    ax.bar_label(bars, ["" if np.isnan(c) else f"{c:+,.15g} on average" for c in changes], padding=3, fontsize="small")
    ax.set_yticks(range(len(table)), list(map(_text, table.index)))
    ax.set_xticks(range(0, 101, 20))
    ax.set(xlabel="% of the answers that change the feature", xlim=(0, 130))
    ax.invert_yaxis()
    return ax
