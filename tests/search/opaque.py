"""Predictors that are known through their values alone."""

import numpy as np

from pyomo_realistic import Predictor
from pyomo_realistic.extending import Features
from pyomo_realistic.predictors.opaque import Opaque


class Counted:
    """A function of encoded rows that is its own original, and records the size of each batch."""

    def __init__(self, function, features):
        self.function, self.features, self.batches = function, features, []

    def __call__(self, points):
        self.batches.append(len(points))
        return self.function(points)

    def values(self, rows):
        return np.reshape(self.function(self.features.encode(rows)), (len(rows), -1))

    def labels(self, rows):
        return self.values(rows).argmax(axis=1)


def opaque(function, features, *, classifier=False):
    """`features` is their number, or a frame."""
    features = Features.positional(features) if isinstance(features, int) else Features.of(features)
    counted = Counted(function, features)
    stage = Opaque(counted, features.width, 1 + classifier, "the step 'secret'")
    classes = {"classes": (0, 1), "probability": "shares", "shows_probabilities": True} if classifier else {}
    return Predictor(features, stage, counted, **classes)
