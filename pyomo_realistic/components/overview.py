"""The report on an indexed `RealisticConstraint`: a row for each index."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..features import listing
from ..numerics import Array
from .declarative import grouped
from .measurements import measured_table, with_repeats_averaged
from .real_rows import identity, predictor_blocks
from .report import Report, result_facts
from .standing import STATUSES, standing
from .values import present_points


def overview_of(component: Any, count: int, targets: Any) -> Report:
    blocks = [block for block in component.values() if block.active]
    if not blocks:
        raise InputError(f"{component.name} has no active index to report on.")
    groups = grouped(blocks, lambda block: id(block.region))
    sources = _sources(blocks)
    measured = _by_component(component, sources, targets)
    parts = [_table(group, sources, measured, max(count, 1)) for group in groups]
    places = {id(block): k for k, block in enumerate(block for group in groups for block in group)}
    table = pd.concat(parts, ignore_index=True).iloc[[places[id(block)] for block in blocks]]
    table.index = pd.Index([block.index() for block in blocks])
    result, counts = blocks[0].current_result(), table["status"].value_counts()
    facts = {} if result is None else result_facts(result)
    facts["Decisions"] = ", ".join(f"{counts[status]:,} {status}" for status in STATUSES if counts[status])
    return Report(f"RealisticConstraint {component.name}", facts, table)


def _sources(blocks: list[Any]) -> dict[Any, dict[int, Any]]:
    """For each predictor's name, its copy that shares a decision with each block: of the same index, if several do."""
    users: dict[Any, list[Any]] = defaultdict(list)
    components: dict[Any, dict[Any, Any]] = defaultdict(dict)
    for source in predictor_blocks(blocks[0].model()):
        components[id(source.parent_component())][source.index()] = source
        for decision in set(map(identity, source.inputs.values())) - {None}:
            users[decision, id(source.parent_component())].append(source)
    found: dict[Any, dict[int, Any]] = defaultdict(dict)
    for block in blocks:
        decisions = set(map(identity, block.inputs.values())) - {None}
        for key, copies in components.items():
            sharing = next((users[decision, key] for decision in decisions if (decision, key) in users), None)
            if sharing:
                found[key][id(block)] = copies.get(block.index(), sharing[0])
    return found


def _by_component(component: Any, sources: dict[Any, Any], targets: Any) -> dict[Any, Any]:
    if targets is None:
        return {}
    given = {id(key): values for key, values in targets.items()} if isinstance(targets, Mapping) else None
    if (given is None and len(sources) != 1) or not set(given or ()) <= set(sources):
        names = listing(next(iter(each.values())).parent_component().name for each in sources.values()) or "none"
        raise InputError(
            f"Say which predictor the targets belong to, as in targets={{m.f: y}}. Those on the inputs of "
            f"{component.name} are {names}."
        )
    return dict.fromkeys(sources, targets) if given is None else given


def _table(blocks: list[Any], sources: dict[Any, Any], measured: dict[Any, Any], count: int) -> pd.DataFrame:
    """For blocks that share a region."""
    first = blocks[0]
    region, features = first.region, first.features
    points = present_points([block.entries for block in blocks], features, lenient=True)
    # Values that a solve found nothing for are left over from before it.
    stale = [
        b.result is not None and b.result["objective"] is None and np.array_equal(b.result["point"], p)
        for b, p in zip(blocks, points, strict=True)
    ]
    answered = np.flatnonzero(~np.isnan(points).any(axis=1) & ~np.array(stale))
    own = standing([blocks[k] for k in answered], points[answered], first)
    rows, columns = features.decode(points[answered]), {}
    for j, feature in enumerate(region.features):
        entries = [block.entries[j] for block in blocks]
        if feature.name not in region.context and any(map(identity, entries)):
            columns[feature.name] = _typed(rows.iloc[:, j], entries, feature, len(answered) == len(blocks))
    ours = {f"usual {name}": values for name, values in own.usual.items()}
    for key, copies in sources.items():
        chosen = [copies.get(id(blocks[k])) for k in answered]
        source = next(iter(copies.values()))
        prefix = f"{source.parent_component().name}: " * (len(sources) > 1)
        names = _shown_names(source)
        ours |= zip((prefix + name for name in names), _loaded(chosen, source).T, strict=True)
        if key in measured:
            table = with_repeats_averaged(first, measured_table(first, source, measured[key]))
            near = np.ma.masked_invalid(table[region.neighbours(points[answered], count)]).mean(axis=1).filled(np.nan)
            ours |= zip(
                (prefix + f"measured {name}".removesuffix(" prediction") for name in names), near.T, strict=True
            )
    ours |= {"score": own.scores, "status": pd.Categorical(own.statuses, STATUSES)}
    columns = {f"{name} (decision)" if name in ours else name: column for name, column in columns.items()}
    table = pd.DataFrame(columns | ours).set_axis(answered).reindex(range(len(blocks)))
    return table.fillna({"status": STATUSES[-1]})


def _typed(values: pd.Series, entries: list[Any], feature: Any, complete: bool) -> pd.Series:
    if feature.categories is not None:
        return values.astype(pd.CategoricalDtype([label for label in feature.categories if label is not None]))
    if all(getattr(entry, "is_integer", bool)() for entry in entries) and not values.isna().any():
        return values.round().astype("int64" if complete else "Int64")
    return values


def _shown_names(source: Any) -> list[str]:
    if source.predictor.shows_probabilities:
        return [f"P({label!r})" for label in source.predictor.classes]
    if len(source.outputs) == 1 and not source.named:
        return ["prediction"]
    return [name if source.named else f"prediction {name}" for name in source.outputs]


def _loaded(sources: list[Any], example: Any) -> Array:
    """What each predictor shows at its loaded scores, or NaN."""
    count = len(example.scores)
    scores = [[None] * count if each is None else [score.value for score in each.scores.values()] for each in sources]
    return example.predictor.shown(np.array(scores, dtype=float).reshape(-1, count))
