"""The first paper's baselines, with the settings of its appendix H.

Each gets the balls in the order in which Algorithm 1 draws them, and yields its best point in each in turn.
Big-M with cuts is left out: it needs solver callbacks, and found nothing in the paper.
"""

import itertools
import time
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyomo.environ as pyo
from omlt.neuralnet import ReluPartitionFormulation
from omlt.neuralnet.layers.partition_based import default_partition_split_func

from .stock import network_block, plain_solve

ITERATIONS = 20_000


@dataclass(frozen=True)
class Target:
    """Maximise `weights . network(x)` over [0, 1]^d within a ball, until `deadline`."""

    network: object
    weights: np.ndarray
    deadline: float

    def value(self, points):
        return self.network.predict(np.atleast_2d(points).astype(np.float32)) @ self.weights

    def gradient(self, points):
        return self.network.linearise(points)[1](np.tile(self.weights.astype(np.float32), (len(points), 1)))

    def steps(self, count=ITERATIONS):
        return itertools.takewhile(lambda _: time.perf_counter() < self.deadline, range(1, count + 1))


def project(points, centres, radii):
    """Into the box, then straight towards the centre, which stays in the box."""
    offsets = np.clip(points, 0, 1) - centres
    return centres + offsets * np.minimum(
        1, (1 - 1e-6) * radii / (np.linalg.norm(offsets, axis=-1, keepdims=True) + 1e-30)
    )


def adam(target, centres, radii, rate=1e-3, iterations=ITERATIONS):
    """Projected gradient ascent with Adam on a batch of balls, until no value changes by 1e-4."""
    points, last = centres.astype(np.float32), -np.inf
    centres, radii, mean, square = points.copy(), radii[:, None].astype(np.float32), 0 * points, 0 * points
    for k in target.steps(iterations):
        gradient = target.gradient(points)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        points = project(
            points + rate * mean / (1 - 0.9**k) / (np.sqrt(square / (1 - 0.999**k)) + 1e-8), centres, radii
        )
        if k % 10 == 0:
            values, before = target.value(points), last
            last = values
            if (np.abs(values - before) < 1e-3).all():
                break
    return points


def annealing(target, centres, radii):
    rng, point = np.random.default_rng(0), centres[0]
    best, top = point, (value := target.value(point)[0])
    for k in target.steps():
        trial = project(point + 2.5e-3 * rng.normal(size=len(point)), centres[0], radii[0])
        if (new := target.value(trial)[0]) > value or rng.random() < np.exp((new - value) * k / 20):
            point, value = trial, new
            best, top = (point, value) if value > top else (best, top)
    return best[None]


def spsa(target, centres, radii):
    rng, point = np.random.default_rng(0), centres[0]
    for _ in target.steps():
        signs = rng.choice([-1.0, 1.0], len(point))
        ahead, behind = target.value([point + 1e-2 * signs, point - 1e-2 * signs])
        point = project(point + 1e-3 * (ahead - behind) / 2e-2 * signs, centres[0], radii[0])
    return point[None]


def genetic(target, centres, radii):
    import pygad

    def stop(run):
        return "stop" if time.perf_counter() > target.deadline else None

    run = pygad.GA(
        num_generations=800,
        num_parents_mating=32,
        initial_population=centres[0] + 0.05 * np.random.default_rng(0).normal(size=(32, centres.shape[1])),
        fitness_func=lambda _, points, __: target.value(project(points, centres[0], radii[0])),
        fitness_batch_size=32,
        parent_selection_type="sss",
        keep_parents=8,
        crossover_type="single_point",
        mutation_type="random",
        mutation_percent_genes=10,
        on_generation=stop,
        random_seed=0,
        suppress_warnings=True,
    )
    run.run()
    return project(run.population, centres[0], radii[0])


def mip(target, centres, radii, partitions=None):
    """OMLT's formulation of the whole network with one ball, on SCIP."""
    m, layers, centre, radius = pyo.ConcreteModel(), target.network.layers, centres[0], radii[0] * (1 - 1e-5)
    settings = (
        {
            "formulation": partial(
                ReluPartitionFormulation, split_func=partial(default_partition_split_func, n=partitions)
            )
        }
        if partitions
        else {}
    )
    m.f = network_block(
        [layer.weights for layer in layers], [layer.bias for layer in layers], [(0.0, 1.0)] * len(centre), **settings
    )
    inputs = list(m.f.inputs.values())
    m.ball = pyo.Constraint(expr=sum((x - c) ** 2 for x, c in zip(inputs, centre.tolist(), strict=True)) <= radius**2)
    m.best = pyo.Objective(expr=target.weights @ list(m.f.outputs.values()), sense=pyo.maximize)
    left = target.deadline - time.perf_counter()
    if left <= 0 or not plain_solve("scip_direct", m, left)[1]:
        return centres[:0]
    return project(np.array([[x.value for x in inputs]]), centre, radius)


#: Each method, and how many balls it takes at once.
METHODS = {
    "big-M MIP": (mip, 1),
    "partition MIP": (partial(mip, partitions=2), 1),
    "Adam": (adam, 1),
    "Adam, tuned": (partial(adam, rate=3e-2, iterations=60), 64),
    "annealing": (annealing, 1),
    "SPSA": (spsa, 1),
    "genetic": (genetic, 1),
}


def run(name, network, weights, region, order, seconds):
    """The best value at a point that passes the true LOF, or NaN. Drawing the order is not timed."""
    (method, batch), target, best = (METHODS[name], Target(network, weights, time.perf_counter() + seconds), np.nan)
    for start in range(0, len(order), batch):
        if time.perf_counter() > target.deadline:
            break
        balls = order[start : start + batch]
        points = method(target, region.pieces.centres[balls], region.radii[balls]).astype(float)
        points = points[~(target.value(points) <= best)] if len(points) else points
        if len(points) and (realistic := region.holds(points)).any():
            best = float(target.value(points[realistic]).max())
    return best
