"""Remedies for the optimizer's curse. Each adds a learned value to a model with the decisions `m.x`."""

import copy
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyomo.environ as pyo
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import resample

from pyomo_realistic import (
    Committee,
    EllipsoidRegion,
    HullRegion,
    LOFRegion,
    PredictorBlock,
    RealisticConstraint,
    error_margin,
)
from pyomo_realistic.predictors.caution import conformal_quantile

from . import problems

LEVEL, MEMBERS = 0.9, 8


def estimator(kind, seed):
    steps = make_pipeline(StandardScaler(), problems.regressor(kind, seed=seed))
    return TransformedTargetRegressor(steps, transformer=StandardScaler())


def altered(region, keep=slice(None), cap=np.inf):
    """A candidate rule: some of the region's balls, with their radii capped."""
    region, pieces = copy.copy(region), region.pieces
    region.pieces = replace(
        pieces, centres=pieces.centres[keep], radii=np.minimum(pieces.radii, cap)[keep], anchors=pieces.anchors[keep]
    )
    return region


class Remedies:
    """Each remedy is a function `m -> expression` for a value that should be low. Models are fitted once."""

    def __init__(self, X, y, kind, seed):
        self.X, self.y, self.seed, self.estimator = X, y, seed, estimator(kind, seed)
        self.split = train_test_split(X, y, test_size=0.2, random_state=seed)
        self.region = LOFRegion(X)

    @cached_property
    def whole(self):
        return clone(self.estimator).fit(self.X, self.y)

    @cached_property
    def part(self):
        return clone(self.estimator).fit(*self.split[::2])

    def committee_with(self, blend):
        committee = Committee(self.estimator, MEMBERS, blend=blend, random_state=self.seed, progress=False)
        return committee.fit(self.X, self.y)

    @cached_property
    def committee(self):
        return self.committee_with(0)

    @cached_property
    def blend(self):
        return self.committee_with("auto")

    def add(self, m, predictor, region):
        m.f = PredictorBlock(predictor=predictor, inputs=m.x)
        if region is not None:
            outputs = m.f.outputs if region.n_targets else None
            m.real = RealisticConstraint(inputs=m.x, region=region, outputs=outputs)
        return m.f

    def one_model(self, region):
        return lambda m: self.add(m, self.whole, region).outputs[0]

    def cautious(self, level=None, region=None):
        return lambda m: self.add(m, self.committee, region or self.region).high(level)

    def blended(self, level=None, region=None):
        return lambda m: self.add(m, self.blend, region or self.region).high(level)

    def with_margin(self, region=None):
        def remedy(m):
            margin = error_margin(self.part, *self.split[1::2], side="upper")
            return self.add(m, self.part, region or self.region).outputs[0] + margin

        return remedy

    @cached_property
    def learned_error(self):
        X, y = self.split[::2]
        return estimator("network", self.seed).fit(X, np.abs(y - self.part.predict(X)))

    def conformal(self, *, one_sided):
        """C-MICL (Ovalle and others): a conformal multiple of a network's estimate of the error."""

        def remedy(m):
            X, y = self.split[1::2]
            errors, sizes = y - self.part.predict(X), np.maximum(self.learned_error.predict(X), 1e-9 * self.y.std())
            factor = float(conformal_quantile((errors if one_sided else np.abs(errors)) / sizes, LEVEL))
            m.error = PredictorBlock(predictor=self.learned_error, inputs=m.x)
            m.error.outputs[0].setlb(0)
            return self.add(m, self.part, self.region).outputs[0] + factor * m.error.outputs[0]

        return remedy

    def ensemble(self, m):
        """OptiCL's ensemble constraint (Maragno and others): 90% of eight bootstrapped models, so all, must agree."""
        samples = [resample(self.X, self.y, n_samples=len(self.y) // 2, random_state=k) for k in range(MEMBERS)]
        models = {k: clone(self.estimator).fit(*sample) for k, sample in enumerate(samples)}
        m.f = PredictorBlock(range(MEMBERS), predictor=models, inputs=m.x)
        m.real = RealisticConstraint(inputs=m.x, region=self.region)
        return [block.outputs[0] for block in m.f.values()]

    def within(self, kind, *arguments, **settings):
        """One model in a region that is built only if the rule is run."""
        return lambda m: self.one_model(kind(self.X, *arguments, **settings))(m)

    def for_speed(self):
        return {"one model": self.one_model(self.region), "committee": self.cautious(), "blend": self.blended()}

    def for_objective(self):
        """The best row needs no model."""
        return {
            "best row": None,
            "box": self.one_model(None),
            "paper's balls": self.within(LOFRegion, n_neighbors=1, threshold=1.2, scale=None),
            "ellipsoid": self.within(EllipsoidRegion),
            "hull": self.within(HullRegion),
            "hull with labels": self.within(HullRegion, self.y),
            **self.for_speed(),
        }

    def for_constraint(self):
        return {
            "one model": self.one_model(self.region),
            "error_margin": self.with_margin(),
            "C-MICL": self.conformal(one_sided=False),
            "C-MICL, one-sided": self.conformal(one_sided=True),
            "OptiCL's ensemble": self.ensemble,
            "committee": self.cautious(LEVEL),
            "blend": self.blended(LEVEL),
        }

    def for_tuning(self):
        low, labels = self.region, self.y[self.region.anchors]
        regions = {"box": None} | {f"threshold {t}": low.with_threshold(t) for t in (1.35, 1.5)}
        regions["1.2, radii capped at their median"] = altered(low, cap=np.median(low.radii))
        regions["1.2, best tenth of the labels"] = altered(low, labels <= np.quantile(labels, 0.1))
        return {title: self.one_model(region) for title, region in regions.items()} | self.for_speed()

    def for_diet(self):
        wide = self.region.with_threshold(1.5)
        return {
            "box": self.one_model(None),
            "hull": self.within(HullRegion),
            "one model": self.one_model(self.region),
            "error_margin, threshold 1.25": self.with_margin(self.region.with_threshold(1.25)),
            "committee": self.cautious(LEVEL),
            "committee, threshold 1.5": self.cautious(LEVEL, wide),
            "blend": self.blended(LEVEL),
            "blend, threshold 1.5": self.blended(LEVEL, wide),
        }


def keep_below(m, values, cap):
    values = values if isinstance(values, list) else [values]
    m.capped = pyo.Constraint(range(len(values)), rule=lambda _, k: values[k] <= cap)
