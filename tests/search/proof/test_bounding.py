"""Batched bounds and sifting lose no sampled point that is better than the cut-off."""

import math

import numpy as np
import pyomo.environ as pyo
import pytest

from pyomo_realistic import LOFRegion
from pyomo_realistic.search.proof.bounding import bound
from pyomo_realistic.search.proof.sifting import sift
from tests.support import cloud, fitted, model_over, presolved


def setting(kind, norm, seed):
    """Boxes over three inputs, and feasible points in them with their boxes and values."""
    rng, model = np.random.default_rng(seed), fitted(kind, 3)
    m = model_over(model, LOFRegion(cloud(3)[0], threshold=1.5, norm=norm), 3)
    m.budget = pyo.Constraint(expr=m.x[0] + m.x[1] + 0.2 * m.f.outputs[0] <= 1.5)
    m.obj.expr = m.f.outputs[0] + (m.x[0] * m.x[1] if seed else -m.x[2])
    problem, numbers = presolved(m)
    x, root = numbers(m.x.values()), problem.root
    centres, reach = cloud(3)[0][rng.integers(200, size=40)], rng.uniform(0.01, 0.3, (40, 3))
    lower, upper = root.lower.repeat(40, axis=0), root.upper.repeat(40, axis=0)
    lower[:, x], upper[:, x] = np.clip([centres - reach, centres + reach], root.lower[0, x], root.upper[0, x])
    owners = np.arange(40).repeat(400)
    inputs = rng.uniform(lower[owners][:, x], upper[owners][:, x])
    outputs = model.predict(inputs)
    values = outputs + (inputs[:, 0] * inputs[:, 1] if seed else -inputs[:, 2])
    kept = inputs[:, 0] + inputs[:, 1] + 0.2 * outputs <= 1.5
    return problem, problem.within(-np.inf, lower, upper), x, inputs[kept], owners[kept], values[kept]


@pytest.fixture(
    params=[(k, n, s) for k in ("network", "trees", "tanh") for n, s in ((1, 0), (2, 1), (math.inf, 0))], ids=str
)
def bounded(request):
    problem, where, x, inputs, owners, values = setting(*request.param)
    cutoff, multipliers = np.median(values), np.zeros((len(where), len(problem.graph.limits)))
    with np.errstate(all="ignore"):
        result = bound(problem, where, multipliers, cutoff, rounds=24)
    better = values > cutoff
    assert len(result.kept) < len(where)
    assert np.isin(owners[better], result.kept).all()
    return problem, result, cutoff, x, inputs[better], np.searchsorted(result.kept, owners[better]), values[better]


def test_bounds(bounded):
    _, result, _, x, inputs, boxes, values = bounded
    assert (values <= result.bounds.values[boxes] + 1e-9).all()
    assert ((result.where.lower[boxes][:, x] <= inputs) & (inputs <= result.where.upper[boxes][:, x])).all()
    assert (result.bounds.values[boxes] - values).min() < 0.1


def test_sifting(bounded):
    problem, result, cutoff, x, inputs, boxes, values = bounded
    (union,), bounds = problem.unions, result.bounds.values.copy()
    balls = union.balls
    with np.errstate(all="ignore"):
        left = sift(union, [np.arange(len(union))] * len(bounds), result, bounds, cutoff)
    holds = np.linalg.norm((inputs[:, None] - balls.centres) * balls.weights, balls.norm, axis=2) <= balls.radii
    real = holds.any(axis=1)
    assert real.sum() > 100
    assert sum(map(len, left)) < len(left) * len(union) / 2
    assert all(own[left[box]].any() for own, box in zip(holds[real], boxes[real], strict=True))
    assert (values <= bounds[boxes] + 1e-9)[real].all()
    assert ((result.where.lower[boxes][:, x] <= inputs) & (inputs <= result.where.upper[boxes][:, x]))[real].all()
