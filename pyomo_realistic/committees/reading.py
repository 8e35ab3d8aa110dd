"""A committee as one predictor. The deviations from a mean sum to zero, so their mean size is `2 mean(relu(d))`."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import block_diag

from ..components.inputs import match
from ..errors import InputError
from ..features import BLANK, Feature, Features, Flagged, Hashed, Verbatim, listing, plain
from ..numerics import Array
from ..predictors.affine import Affine
from ..predictors.domain import Domain
from ..predictors.function import Function
from ..predictors.links import LinkStage
from ..predictors.merging import chained, merged
from ..predictors.network import Layer, Network
from ..predictors.predictor import Predictor
from ..predictors.stages import Stack
from ..readers import read_predictor
from ..readers.tabular.kinds import require_fitted
from ..readers.tabular.schema_features import Ignored
from .estimator import Committee, mean_and_spread


@dataclass(frozen=True, eq=False)
class _Members:
    """The original of a committee. `sources[k]` are the positions of member k's features among the committee's."""

    members: list[Predictor]
    sources: list[list[int]]
    classes: tuple | None
    with_spread: bool = False

    def values(self, rows: pd.DataFrame) -> Array:
        values = [
            member.original.values(rows.iloc[:, own].set_axis(member.features.names, axis=1))
            for member, own in zip(self.members, self.sources, strict=True)
        ]
        return np.hstack(mean_and_spread(np.array(values))[: 1 + self.with_spread])

    def labels(self, rows: pd.DataFrame) -> Array:
        return np.array(self.classes, dtype=object)[self.values(rows).argmax(axis=1)]


def read_committee(committee: Committee) -> Predictor:
    require_fitted(committee)
    members = [read_predictor(member).as_read for member in committee.members]
    classes = tuple(map(plain, committee.classes_)) if committee.caution.classifies else None
    for member in members if classes else ():
        member.require_probabilities()
    features, sources = _shared_features(members)
    domain = _shared_domain(features, members, sources)
    functions = [_on(features, own, member) for member, own in zip(members, sources, strict=True)]
    scores, places = merged(functions)
    values, places = _shown(members, scores, places)
    if len(set(map(len, places))) > 1:
        raise InputError("The members must all have the same number of outputs.")
    # `picks[i, k, j]` is 1 where value i is output j of member k.
    picks = np.eye(values.n_outputs)[:, np.array(places)]
    means, count = picks.mean(axis=1), picks.shape[2]
    deviations = (picks - means[:, None]).reshape(len(picks), -1)
    leak = np.append(np.ones(count), np.zeros(deviations.shape[1]))
    totals = block_diag(np.eye(count), np.tile(np.eye(count), (len(members), 1)) * 2 / len(members))
    summary = Network([Layer(np.hstack([means, deviations]), np.zeros(len(leak)), leak)], totals, np.zeros(2 * count))

    original = _Members(members, sources, classes)
    precision = max(member.precision for member in members)
    both = Predictor(
        features, chained(values, summary), replace(original, with_spread=True), precision=precision, domain=domain
    )
    return Predictor(
        features,
        chained(values, Affine(means.T, np.zeros(count))),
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


def _shared_features(members: list[Predictor]) -> tuple[Features, list[list[int]]]:
    """A feature is a category if any member takes it as one, with the labels that all of those know."""
    first = next((member.features for member in members if member.features.named), members[0].features)
    positions = dict(zip(first.names, range(len(first)), strict=True))
    sources = [
        list(match(positions, each.features, "A member of the committee", spare=False).values()) for each in members
    ]
    features = []
    for j, name in enumerate(first.names):
        own = [member.features[source.index(j)] for member, source in zip(members, sources, strict=True)]
        features.append(_shared_feature(name, own))
    return Features(features, named=first.named), sources


def _shared_domain(features: Features, members: list[Predictor], sources: list[list[int]]) -> Domain | None:
    lower, upper = np.full((2, features.width), [[-np.inf], [np.inf]])
    for member, own in zip(members, sources, strict=True):
        if member.domain is not None:
            theirs, ours = member.features.starts[:-1], features.starts[own]
            lower[ours] = np.maximum(lower[ours], member.domain.lower[theirs])
            upper[ours] = np.minimum(upper[ours], member.domain.upper[theirs])
    limits = np.where(features.one_hot, [[-np.inf], [np.inf]], [lower, upper])
    return Domain(*limits) if np.isfinite(limits).any() else None


def _shared_feature(name: Hashable, own: list[Feature]) -> Feature:
    verbatim = [feature for feature in own if isinstance(feature, Verbatim)]
    for feature in verbatim:
        feature.vocabulary.share(verbatim[0].vocabulary)
    if hashed := [feature for feature in verbatim if isinstance(feature, Hashed)]:
        hashes = tuple(dict.fromkeys(each for feature in hashed for each in feature.hashes))
        own = [replace(hashed[0], hashes=hashes) if feature in hashed else feature for feature in own]
    used = [feature for feature in own if not isinstance(feature, Ignored)] or own
    if all(replace(feature, name=name) == replace(used[0], name=name) for feature in used):
        return replace(used[0], name=name)
    # Trees take a blank as it is, and no linear map makes that from the form that the other members need.
    native = all(feature.fill == BLANK for feature in used)
    filled = all(feature.takes_blanks and feature.fill != BLANK for feature in used)
    known = [feature.categories for feature in used if feature.categories is not None]
    if not known:
        return Flagged(name, None, used[0].fill) if filled else Feature(name)
    labels = tuple(label for label in known[0] if label is not None and all(label in other for other in known))
    if not labels:
        raise InputError(f"The members share no category of {name!r}. The first knows {listing(known[0])}.")
    return Feature(name, (*labels, None) if filled else labels, BLANK if native and len(known) == len(used) else None)


def _on(features: Features, sources: list[int], member: Predictor) -> Function:
    """The member's function of the committee's columns."""
    matrix = sparse.lil_array((member.features.width, features.width))
    for k, (own, j) in enumerate(zip(member.features, sources, strict=True)):
        labels, block = features[j].categories, np.eye(own.width, features[j].width)
        if labels is not None:
            block = own.encode(pd.Series(labels, dtype=object)).T
        elif isinstance(shared := features[j], Hashed) and isinstance(own, Hashed):
            block[2:] = np.eye(shared.width)[[2 + shared.hashes.index(each) for each in own.hashes]]
        elif isinstance(features[j], Flagged) and own.takes_blanks:
            block[:, 1] = own.blank_columns() - block[:, 0] * features[j].fill
        matrix[member.features.columns(k), features.columns(j)] = block
    return chained(Affine(matrix, np.zeros(member.features.width)), member.function)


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
