"""The features and the domain that a committee's members have in common."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from ..components.inputs import match
from ..errors import InputError
from ..features import BLANK, Feature, Features, Flagged, Hashed, Verbatim, listing
from ..predictors.affine import Affine
from ..predictors.domain import Domain
from ..predictors.function import Function
from ..predictors.merging import chained
from ..predictors.predictor import Predictor
from ..readers.tabular.schema_features import Ignored


def shared_features(members: list[Predictor]) -> tuple[Features, list[list[int]]]:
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


def shared_domain(features: Features, members: list[Predictor], sources: list[list[int]]) -> Domain | None:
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


def on_shared(features: Features, sources: list[int], member: Predictor) -> Function:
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
