"""A committee as one predictor."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from ..errors import InputError
from ..features import plain
from ..numerics import Array
from ..predictors.affine import Affine
from ..predictors.function import Function
from ..predictors.links import LinkStage
from ..predictors.merging import chained, merged
from ..predictors.network import Layer, Network
from ..predictors.predictor import Predictor
from ..predictors.stages import Stack
from ..readers import read_predictor
from ..readers.tabular.kinds import require_fitted
from .blending import Blend
from .estimator import Committee, mean_and_spread
from .sharing import on_shared, shared_domain, shared_features


@dataclass(frozen=True, eq=False)
class _Members:
    """The original of a committee. Its `parts` are the members, and then the processes of its blend.

    `sources[k]` are the positions of part k's features among the committee's.
    """

    parts: list[Predictor]
    sources: list[list[int]]
    blend: Blend
    classes: tuple | None
    with_spread: bool = False

    def values(self, rows: pd.DataFrame) -> Array:
        values = [
            part.original.values(rows.iloc[:, own].set_axis(part.features.names, axis=1))
            for part, own in zip(self.parts, self.sources, strict=True)
        ]
        size = len(self.parts) - len(self.blend.processes)
        mixed = self.blend.mixed(np.array(values[:size]), values[size:])
        return np.hstack(mean_and_spread(mixed)[: 1 + self.with_spread])

    def labels(self, rows: pd.DataFrame) -> Array:
        return np.array(self.classes, dtype=object)[self.values(rows).argmax(axis=1)]


def read_committee(committee: Committee) -> Predictor:
    require_fitted(committee)
    members = [read_predictor(member).as_read for member in committee.members]
    classes = tuple(map(plain, committee.classes_)) if committee.caution.classifies else None
    for member in members if classes else ():
        member.require_probabilities()
    blend = committee.blended
    parts = members + [read_predictor(pipeline).as_read for pipeline in blend.processes.values()]
    features, sources = shared_features(parts)
    domain = shared_domain(features, parts, sources)
    values, picks = _values(parts, [on_shared(features, *pair) for pair in zip(sources, parts, strict=True)], blend)
    means = picks.mean(axis=1)

    original = _Members(parts, sources, blend, classes)
    precision = max(member.precision for member in members)
    function = chained(values, _means_and_spreads(picks))
    both = Predictor(features, function, replace(original, with_spread=True), precision=precision, domain=domain)
    return Predictor(
        features,
        chained(values, Affine(means.T, np.zeros(means.shape[1]))),
        original,
        classes=classes,
        probability="shares" if classes else None,
        shows_probabilities=classes is not None,
        precision=precision,
        caution=committee.caution,
        with_spread=both,
        domain=domain,
        source=partial(read_predictor, committee),
    )


def _values(parts: list[Predictor], functions: list[Function], blend: Blend) -> tuple[Function, Array]:
    """One function for all parts, and `picks[i, k, j]`: the weight of its value i in output j of member k."""
    size = len(parts) - len(blend.processes)
    first = size if (blend.shares == 1).all() else 0  # Clones without a share would only slow the search.
    values, places = _shown(parts[first:], *merged(functions[first:]))
    own = [np.eye(values.n_outputs)[:, each] for each in places]
    clones, processes = own[: size - first], own[size - first :]
    if len({each.shape for each in clones}) > 1:
        raise InputError("The members must all have the same number of outputs.")
    picks = blend.mixed(np.array(clones or np.zeros((size, values.n_outputs, len(blend.shares)))), processes)
    return values, picks.transpose(1, 0, 2)


def _means_and_spreads(picks: Array) -> Network:
    """The deviations from a mean sum to zero, so their mean size is `2 mean(relu(d))`."""
    means, (_, size, count) = picks.mean(axis=1), picks.shape
    deviations = (picks - means[:, None]).reshape(len(picks), -1)
    leak = np.append(np.ones(count), np.zeros(deviations.shape[1]))
    totals = block_diag(np.eye(count), np.tile(np.eye(count), (size, 1)) * 2 / size)
    return Network([Layer(np.hstack([means, deviations]), np.zeros(len(leak)), leak)], totals, np.zeros(2 * count))


def _shown(members: list[Predictor], scores: Function, places: list[Array]) -> tuple[Function, list[Array]]:
    """The members' outputs or probabilities from their scores, and where each member's are."""
    logits = [member.shows_probabilities and member.probability == "logits" for member in members]
    places = [own[: len(own) // 2] if member.votes else own for member, own in zip(members, places, strict=True)]
    if not any(logits) and all(member.link == "identity" for member in members):
        return scores, places
    parts = []
    for member, own, has_logits in zip(members, places, logits, strict=True):
        link = member.link if not has_logits else "sigmoid" if member.single_score else "softmax"
        stages: list[Function] = [Affine(np.eye(scores.n_outputs)[own], np.zeros(len(own)))]
        stages += [] if link == "identity" else [LinkStage(link, len(own))]
        stages += [Affine([[-1], [1]], [1, 0])] if has_logits and member.single_score else []
        parts.append(chained(*stages))
    ends = np.cumsum([part.n_outputs for part in parts])
    return chained(scores, Stack(*parts)), np.split(np.arange(ends[-1]), ends[:-1])
