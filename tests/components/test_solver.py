"""Options, limits, interruptions and errors."""

import _thread
import threading

import numpy as np
import pyomo.environ as pyo
import pytest

from pyomo_realistic import LOFRegion, RealisticError
from pyomo_realistic.search.proof import branching
from pyomo_realistic.solvers import Result, Solver, Status
from tests.support import band, cloud, fitted, grid, model_over, point, random_network, snapshot, solve, status


def hard(width=12):
    X = np.random.default_rng(0).random((300, width))
    return model_over(random_network([width, *[100] * 4, 1]), LOFRegion(X), width)


def test_a_time_limit_keeps_the_answer_and_a_valid_bound():
    m = hard()
    results = solve(m, method="exact", time_limit=1)
    assert status(results) == "maxTimeLimit"
    assert results.problem.lower_bound == pytest.approx(pyo.value(m.obj))
    assert pyo.value(m.obj) < results.problem.upper_bound < np.inf


def test_no_time_is_not_infeasibility():
    assert status(solve(hard(), time_limit=0)) == "maxTimeLimit"


def test_auto_stops_where_no_proof_is_in_reach():
    assert status(solve(hard(150), time_limit=100)) == "feasible"


def test_ctrl_c_loads_the_best_answer(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    m = hard()
    before = snapshot(m)
    monkeypatch.setattr(branching, "assess", interrupt)
    results = solve(m)
    assert status(results) == "feasible"
    assert m.real.score() <= 1.5 + 1e-8
    assert snapshot(m) == before


def test_ctrl_c_reaches_a_running_solver():
    m = model_over(random_network([80, 60, 60, 1]), width=80)
    timer = threading.Timer(2, _thread.interrupt_main)
    timer.start()
    results = solve(m, method="exact", time_limit=200)
    timer.join()
    assert "Interrupted" in results.solver.message


@pytest.mark.parametrize("method", ["local", "sampling", "exact"])
def test_the_same_seed_gives_the_same_answer(method):
    models = [model_over(fitted("network", 4), LOFRegion(cloud(4)[0]), 4) for _ in range(2)]
    for m in models:
        solve(m, method=method, seed=3, samples=4)
    assert (point(models[0]) == point(models[1])).all()


def test_output_only_on_request(capsys):
    results = solve(model_over(fitted(), band()))
    assert capsys.readouterr() == ("", "")
    assert results.history["bound"].dropna().is_monotonic_decreasing
    solve(model_over(fitted(), band()), tee=True, progress=True)
    printed = capsys.readouterr()
    assert f"incumbent {results.problem.lower_bound:.7g}" in printed.out
    assert "|" in printed.err
    assert "optimal" in str(results)


def test_an_answer_can_be_loaded_later():
    m = model_over(fitted(), band())
    results = solve(m, load_solutions=False)
    assert m.x[0].value is m.real.anchor is None
    m.solutions.load_from(results)
    assert pyo.value(m.obj) == results.problem.lower_bound
    assert m.real.anchor in band().anchors
    pyo.assert_optimal_termination(results)


@pytest.mark.parametrize("gap", [0, 1e-7, 0.05])
def test_the_gap(gap):
    results = solve(model_over(fitted(), band()), gap=gap)
    assert status(results) == "optimal"
    assert results.problem.upper_bound >= fitted().predict(grid(band())).max()
    assert results.problem.upper_bound - results.problem.lower_bound <= max(
        gap * results.problem.lower_bound, 1e-6 * np.ptp(fitted().predict(grid()))
    )


@pytest.mark.parametrize(
    "option",
    [
        {"timelimit": 3},
        {"method": "best"},
        {"time_limit": -1},
        {"gap": "tight"},
        {"gap": np.nan},
        {"samples": 0},
        {"n_jobs": 0},
        {"seed": 0.5},
        {"solver": 3},
    ],
)
def test_a_wrong_option_is_named(option):
    m = model_over(fitted(), band())
    with pytest.raises(RealisticError, match=next(iter(option))):
        solve(m, **option)
    assert m.x[0].value is None


def test_wrong_models_are_named():
    with pytest.raises(RealisticError, match="no free variable"):
        solve(pyo.ConcreteModel())
    m = model_over(fitted(), band())
    m.second = pyo.Objective(expr=m.x[0])
    with pytest.raises(RealisticError, match="obj and second"):
        solve(m)
    m.second.deactivate()
    m.f.deactivate()
    with pytest.raises(RealisticError, match="f is deactivated"):
        solve(m)
    m.f.activate()
    m.unset = pyo.Param(mutable=True)
    m.cap = pyo.Constraint(expr=m.unset * m.x[0] <= 1)
    with pytest.raises(RealisticError, match="cap"):
        solve(m)
    with pytest.raises(RealisticError, match="exactly one RealisticConstraint"):
        solve(model_over(fitted()), method="sampling")


def test_a_model_trained_again_is_noticed():
    model = random_network([2, 4, 1])
    m = model_over(model)
    model.intercepts_[-1] = model.intercepts_[-1] + 1
    with pytest.raises(RealisticError, match="trained again"):
        solve(m)
    assert m.x[0].value is None


def test_ctrl_c_while_telling_unbounded_from_infeasible_proves_nothing(monkeypatch):
    statuses = iter([Status.UNDECIDED, Status.INTERRUPTED])
    monkeypatch.setattr(Solver, "solve", lambda *arguments: Result(next(statuses)))
    m = model_over(fitted(), band())
    m.free = pyo.Var()
    m.obj.expr += m.free
    assert "Interrupted" in solve(m).solver.message
