"""Test functions with a known least value, and noisy samples of them."""

from dataclasses import dataclass

import numpy as np


def beale(x):
    a, b = x.T
    return (1.5 - a + a * b) ** 2 + (2.25 - a + a * b**2) ** 2 + (2.625 - a + a * b**3) ** 2


def peaks(x):
    a, b = x.T
    return (
        3 * (1 - a) ** 2 * np.exp(-(a**2) - (b + 1) ** 2)
        - 10 * (a / 5 - a**3 - b**5) * np.exp(-(a**2) - b**2)
        - np.exp(-((a + 1) ** 2) - b**2) / 3
    )


def griewank(x):
    return 1 + (x**2).sum(axis=1) / 4000 - np.cos(x / np.sqrt(np.arange(1, x.shape[1] + 1))).prod(axis=1)


def powell(x):
    a, b, c, d = x.T
    return (a + 10 * b) ** 2 + 5 * (c - d) ** 2 + (b - 2 * c) ** 4 + 10 * (a - d) ** 4


def quintic(x):
    return np.abs(x**5 - 3 * x**4 + 4 * x**3 + 2 * x**2 - 10 * x - 4).sum(axis=1)


def qing(x):
    return ((x**2 - np.arange(1, x.shape[1] + 1)) ** 2).sum(axis=1)


def rastrigin(x):
    return (10 + x**2 - 10 * np.cos(2 * np.pi * x)).sum(axis=1)


def terraces(x):
    """Steps, with a least value of zero."""
    return np.floor(np.abs(x - 1)).sum(axis=1)


def farthest(x):
    """Schwefel's function 2.21, which has kinks."""
    return np.abs(x).max(axis=1)


def idle(x):
    """The three-hump camel and one square. The other columns do nothing."""
    a, b, c = x[:, :3].T
    return 2 * a**2 - 1.05 * a**4 + a**6 / 6 + a * b + b**2 + c**2


@dataclass(frozen=True)
class Truth:
    function: object
    low: float
    high: float
    best: tuple

    def sample(self, shape, count, seed, noise=0.1):
        """Rows, uniform or in a correlated cloud near the best point. `noise` is in standard deviations."""
        rng, width = np.random.default_rng(seed), len(self.best)
        if shape == "uniform":
            X = rng.uniform(self.low, self.high, (count, width))
        else:
            mixing = rng.normal(size=(width, width))
            mixing *= (self.high - self.low) / 8 / np.linalg.norm(mixing, axis=0)
            X = self.best + (rng.normal(size=(20 * count, width)) + 0.3 * rng.normal(size=width)) @ mixing
            X = X[((self.low <= X) & (self.high >= X)).all(axis=1)][:count]
        values = self.function(X)
        return X, values + noise * values.std() * rng.normal(size=len(X))

    def moved(self):
        """The same, in a box that lies beside the origin."""
        shift = self.high - self.low
        return Truth(
            lambda x: self.function(x - shift), self.low + shift, self.high + shift, tuple(np.add(self.best, shift))
        )

    def regret(self, point):
        return float(self.function(np.atleast_2d(point))[0] - self.function(np.array([self.best], dtype=float))[0])


TRUTHS = {
    "Beale": Truth(beale, -4.5, 4.5, (3, 0.5)),
    "Peaks": Truth(peaks, -3, 3, (0.22828, -1.62553)),
    "Griewank": Truth(griewank, -600, 600, (0,) * 4),
    "Powell": Truth(powell, -4, 5, (0,) * 4),
    "Quintic": Truth(quintic, -10, 10, (-1,) * 5),
    "Qing": Truth(qing, -10, 10, tuple(np.sqrt(np.arange(1, 9)))),
    "Rastrigin": Truth(rastrigin, -5.12, 5.12, (0,) * 10),
    "Terraces": Truth(terraces, -5, 5, (1,) * 4),
    "Farthest": Truth(farthest, -5, 5, (0,) * 5),
    "Idle": Truth(idle, -2, 2, (0,) * 8),
}
