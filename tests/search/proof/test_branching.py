"""The proof alone, from no answer and from a poor one, so that no local search hides a fault in it."""

import math

import numpy as np
import pyomo.environ as pyo
import pytest

from pyomo_realistic import EllipsoidRegion, HullRegion, LOFRegion
from pyomo_realistic.clock import OutOfTime
from pyomo_realistic.search import methods
from pyomo_realistic.search.incumbent import Incumbent
from pyomo_realistic.search.proof import branching, groups, schedule
from pyomo_realistic.search.proof.bound import prove_bound
from pyomo_realistic.search.solving import CONTRADICTION
from tests.support import assert_best, band, cloud, fitted, grid, model_over, random_network, solve, status

MODELS = {"wavy": lambda: random_network([2, 12, 12, 1], 5, gain=2), "trees": lambda: fitted("trees")}


@pytest.fixture(params=["no answer", "poor answer"])
def alone(request, monkeypatch):
    """Makes "exact" run the proof alone. A poor answer is the worst of the samples."""

    def prove(search):
        search.incumbent = Incumbent(search.presolved, search.settings.gap, search.solver.traits.error, search.note)
        samples = search.presolved.typical
        for sample in samples[np.argsort(search.graph.objective(samples))] if request.param == "poor answer" else ():
            if search.incumbent.point is None:
                search.incumbent.offer(sample)
        assert (search.incumbent.point is None) == (request.param == "no answer")
        branching.BranchAndBound(search).run()

    monkeypatch.setitem(methods.METHODS, "exact", prove)


@pytest.fixture(params=["splitting", "solver", "both"])
def by(request, monkeypatch):
    if request.param == "solver":
        monkeypatch.setattr(branching, "_MOST_SPLIT", 0)
    elif request.param == "splitting":
        monkeypatch.setattr(schedule, "_FIRST_CREDIT", -math.inf)
    return request.param


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("shape", ["box", "l1", "l2", "hull"])
@pytest.mark.parametrize("constrained", [False, True])
def test_the_proof_finds_the_optimum_by_itself(alone, by, kind, shape, constrained):
    if (by, shape) == ("splitting", "hull"):
        pytest.skip("batched bounds see only the box of a hull")
    region = {"box": None, "l1": band(1), "l2": band(2), "hull": HullRegion(cloud()[0])}[shape]
    model, points = MODELS[kind](), grid(region, 81)
    m, values = model_over(model, region), model.predict(points)
    if constrained:
        least = np.quantile(values, 0.3)
        m.enough = pyo.Constraint(expr=m.f.outputs[0] >= least)
        m.budget = pyo.Constraint(expr=m.x[0] + 2 * m.x[1] <= 1.7)
        m.obj.expr = m.f.outputs[0] - m.x[1] + 0.3 * m.x[0]
        values = (values + points @ [0.3, -1])[(values >= least) & (points @ [1, 2] <= 1.7)]
    results = solve(m, method="exact")
    assert_best(results, values, slack=0.15)
    assert (results.history["bound"].dropna() >= results.problem.lower_bound).all()


@pytest.mark.parametrize("seed", range(4))
def test_a_rough_ball_is_refined_until_the_gap_closes(alone, monkeypatch, seed):
    monkeypatch.setattr(branching, "_MOST_SPLIT", 0)
    monkeypatch.setattr(groups, "_ROUGH", 0.05)
    monkeypatch.setattr(groups, "_ROUGH_EFFORT", 0)
    region, model = LOFRegion(cloud(rows=30)[0], n_neighbors=1), random_network([2, 6, 1], seed)
    assert_best(solve(model_over(model, region), method="exact"), model.predict(grid(region)))


@pytest.mark.parametrize("shape", [HullRegion, EllipsoidRegion])
@pytest.mark.parametrize("sense", [pyo.maximize, pyo.minimize])
def test_a_smooth_model_is_proved_in_a_convex_region(alone, shape, sense):
    region, model = shape(cloud()[0]), fitted("tanh")
    m = model_over(model, region)
    m.obj.expr = -sense * m.f.outputs[0]
    assert_best(solve(m, method="exact", time_limit=30), -sense * model.predict(grid(region, 81)), slack=0.15)


def test_a_beaten_bound_is_withdrawn(monkeypatch, caplog):
    def wrong(search):
        prove_bound(search, search.incumbent.value - 0.01)

    monkeypatch.setitem(methods.METHODS, "exact", wrong)
    results = solve(model_over(fitted(), band()), method="exact")
    assert (status(results), results.problem.upper_bound) == ("feasible", math.inf)
    assert results.solver.message == CONTRADICTION == caplog.records[-1].getMessage()
    caplog.clear()


@pytest.mark.parametrize("cut_short", [False, True])
def test_a_proof_goes_on_after_a_pause_and_after_a_lost_wave(monkeypatch, cut_short):
    def out_of_time(*_):
        raise OutOfTime

    def prove(search):
        search.incumbent = Incumbent(search.presolved, search.settings.gap, search.solver.traits.error, search.note)
        proof = branching.BranchAndBound(search)
        proof.run(pause_at=0)
        assert not search.closed
        if cut_short:
            with monkeypatch.context() as patch, pytest.raises(OutOfTime):
                patch.setattr(branching, "assess", out_of_time)
                proof.run()
        proof.run()

    monkeypatch.setitem(methods.METHODS, "exact", prove)
    monkeypatch.setattr(schedule, "_FIRST_CREDIT", -math.inf)
    model = MODELS["wavy"]()
    assert_best(solve(model_over(model, band()), method="exact"), model.predict(grid(band())))
