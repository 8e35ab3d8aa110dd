"""Proofs that branch on neurons, held to one program over the whole network."""

import math

import numpy as np
import pyomo.environ as pyo
import pytest

from pyomo_realistic import LOFRegion, PredictorBlock
from pyomo_realistic.search.proof import branching, nodes, schedule
from tests.search.proof.test_branching import alone  # noqa: F401
from tests.support import model_over, random_network, solve, status, transformed


@pytest.fixture
def signed(monkeypatch):
    """How many nodes were split at a neuron, and how many programs had signs."""
    counts, split, group_of = {"splits": 0, "programs": 0}, nodes.Nodes.split, branching.group_of

    def counted_split(self, *arguments):
        counts["splits"] += (self.variables[:, 0] >= self.lower.shape[1]).sum()
        return split(self, *arguments)

    def counted_group(search, members):
        counts["programs"] += members[0].signs.any()
        return group_of(search, members)

    monkeypatch.setattr(nodes.Nodes, "split", counted_split)
    monkeypatch.setattr(branching, "group_of", counted_group)
    return counts


def problem(shape, seed):
    network = random_network([8, 7, 6, 1], seed, gain=2)
    rows = np.random.default_rng(seed).uniform(-1, 1, (8, 8))
    region = LOFRegion(rows, n_neighbors=2, threshold=1.2, norm=math.inf) if shape == "region" else None
    m = model_over(network, region, 8, bounds=(-1, 1))
    if shape == "constraint":
        m.budget = pyo.Constraint(expr=sum(m.x.values()) + m.f.outputs[0] <= 2)
    if shape == "copies":
        m.g = PredictorBlock(predictor=m.f.predictor, inputs=list(m.x.values())[::-1])
        m.obj.expr = m.f.outputs[0] - 0.5 * m.g.outputs[0]
    return m


@pytest.mark.usefixtures("alone")
@pytest.mark.parametrize(("shape", "seed"), [("box", 0), ("box", 1), ("region", 0), ("constraint", 1), ("copies", 0)])
def test_splitting_neurons_finds_the_optimum(monkeypatch, signed, shape, seed):
    monkeypatch.setattr(schedule, "_FIRST_CREDIT", -math.inf)
    m = problem(shape, seed)
    best, results = pyo.value(transformed(m).obj), solve(m, method="exact")
    assert status(results) == "optimal"
    assert results.problem.lower_bound == pytest.approx(best, rel=3e-4)
    assert (results.history["bound"].dropna() >= best - 1e-6).all()
    assert signed["splits"] > 0


@pytest.mark.usefixtures("alone")
@pytest.mark.parametrize("shape", ["box", "copies"])
def test_the_solver_closes_nodes_that_have_signs(monkeypatch, signed, shape):
    """Each node with three chosen signs goes to the solver by itself."""
    assess = branching.assess

    def shallow(*arguments):
        left, points = assess(*arguments)
        left.variables[(np.abs(left.signs) == nodes.CHOSEN).sum(axis=1) >= 3] = nodes.UNSPLITTABLE
        return left, np.zeros_like(points)

    monkeypatch.setattr(branching, "assess", shallow)
    monkeypatch.setattr(branching, "_POOL", 1)
    monkeypatch.setattr(schedule, "_YOUNG_SECONDS", 0)
    monkeypatch.setattr(schedule, "_FIRST_CREDIT", -math.inf)
    m = problem(shape, 2)
    best, results = pyo.value(transformed(m).obj), solve(m, method="exact")
    assert status(results) == "optimal"
    assert results.problem.lower_bound == pytest.approx(best, rel=3e-4)
    assert signed["programs"] > 0
