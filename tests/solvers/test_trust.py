"""What is believed of a solver, and how it behaves in threads and under Ctrl-C."""

import math
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.opt import TerminationCondition

from pyomo_realistic.clock import Clock
from pyomo_realistic.predictors.formula import Formula
from pyomo_realistic.programs.program import Nonlinear, Program
from pyomo_realistic.programs.scaling import Objective, ScaledProgram
from pyomo_realistic.solvers import Status, choose_solver
from pyomo_realistic.solvers import pyomo as through_pyomo
from tests.support import band, fitted, linear, model_over, need_solver, solve, status


def run(name, program, cost, seconds=math.inf, **options):
    if name != "scip":
        need_solver(name)
    solver = choose_solver(name, options, 1e-4, program, 2 if program.nonlinear else 1)
    with Clock(seconds).running():
        return solver.solve(ScaledProgram(program, Objective(cost), np.empty(0), np.empty(0)))


def market_split(rows=6):
    """A small program that takes every solver hours."""
    program, matrix = Program(), np.random.default_rng(0).integers(100, size=(rows, 10 * rows - 10)) * 1.0
    program.equal((matrix, program.variables(matrix.shape[1], 0, 1, integer=True)), to=matrix.sum(axis=1) // 2)
    return program, np.zeros(len(program))


def test_the_incumbent_of_a_stopped_nonconvex_solve_is_no_bound():
    rng, program = np.random.default_rng(0), Program()
    x, signs = program.variables(30, -1, 1), rng.choice([-1.0, 1.0], (30, 30))
    pairs = [(i, j) for i in range(30) for j in range(i) if rng.random() < 0.35]
    term = "sum", *(("product", ("constant", signs[i, j]), ("product", ("input", i), ("input", j))) for i, j in pairs)
    program.nonlinear.append(Nonlinear(Formula(term, 30), x, program.variables(1, -500, 500)[0]))
    result = run("gurobi_direct", program, np.eye(31)[-1], SolutionLimit=1)
    assert (result.status, result.bound) == (Status.STOPPED, math.inf)
    assert result.point is not None


def test_infeasible_at_the_end_of_the_time_is_not_believed(monkeypatch):
    def cut_short(interface, model, options, seconds):
        time.sleep(options["sec"])
        return TerminationCondition.infeasible, False, None

    monkeypatch.setattr(through_pyomo, "_call", cut_short)
    assert run("cbc", *market_split(), seconds=0.2).status is Status.STOPPED


def test_a_wide_gap_of_the_users_stays_in_the_bound():
    rng, program = np.random.default_rng(1), Program()
    weights, x = rng.uniform(10, 30, (5, 18)), program.variables(18, 0, 1, integer=True)
    program.constrain((weights, x), upper=weights.sum(axis=1) / 2)
    cost = weights.mean(axis=0) + rng.random(18)
    best = cost @ run("highs", program, cost).point
    for name, option in ("cbc", "ratioGap"), ("glpk", "mipgap"):
        assert run(name, program, cost, **{option: 0.3}).bound >= best


@pytest.mark.parametrize("name", ["highs", "scip", "cbc", "glpk", "gurobi_direct"])
def test_an_infeasible_linear_program(name):
    program = Program()
    x = program.variables(3, 0, 1)
    program.constrain((1.0, x), (1.0, np.roll(x, 1)), lower=1)
    program.constrain((np.ones((1, 3)), x), upper=1.4)
    assert run(name, program, np.ones(3)).status in (Status.INFEASIBLE, Status.UNDECIDED)
    m = model_over(linear([1, 1, 1]), width=3)
    m.pairs = pyo.Constraint(range(3), rule=lambda m, j: m.x[j] + m.x[(j + 1) % 3] >= 1)
    m.total = pyo.Constraint(expr=m.f.outputs[0] <= 1.4999)
    assert status(solve(m, solver=name)) == "infeasible"


def test_highs_takes_a_new_number_of_threads_for_a_linear_program():
    program = Program()
    program.constrain((np.array([[1.0, 2], [2, 1]]), program.variables(2, 0, 5)), upper=3)
    for options in {}, {"threads": 1}, {"threads": 2}, {}:
        assert run("highs", program, np.ones(2), **options).bound == pytest.approx(2)


def test_scip_returns_from_a_long_log(capfd):
    result = run("scip", *market_split(), seconds=1, **{"display/verblevel": 5, "display/freq": 1})
    assert result.status is Status.STOPPED
    assert len(capfd.readouterr().out) > 2**16  # More than a pipe holds.


@pytest.mark.parametrize("name", ["highs", "scip", "gurobi", "gurobi_direct"])
@pytest.mark.parametrize("delay", [0.03, 0.6])
def test_ctrl_c_is_heard(name, delay):
    need_solver(name if name != "scip" else "highs")
    timer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT))
    try:
        timer.start()
        heard = run(name, *market_split(), seconds=20).status is Status.INTERRUPTED
    except KeyboardInterrupt:
        heard = True
    assert heard


def answer(name, instance=False):
    m = model_over(fitted(), band())
    m.steps = pyo.Var(within=pyo.Integers, bounds=(0, 10))
    m.paid = pyo.Constraint(expr=m.x[0] + m.x[1] <= 0.8 + 0.1 * m.steps)
    m.obj.expr -= 0.15 * m.steps
    return solve(m, solver=pyo.SolverFactory(name) if instance else name, n_jobs=2).problem.lower_bound


@pytest.mark.parametrize(("name", "instance"), [("scip", False), ("scip_direct", True), ("gurobi_direct", True)])
def test_threads_give_the_serial_answer(name, instance):
    need_solver("scip_direct" if name == "scip" else name)
    expected = answer("highs")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(answer, [name] * 4, [instance] * 4)) == pytest.approx([expected] * 4, rel=2e-4)


@pytest.mark.parametrize("name", ["scip", "gurobi_direct"])
def test_inside_a_joblib_worker(name):
    need_solver("scip_direct" if name == "scip" else name)
    answers = joblib.Parallel(2)(joblib.delayed(answer)(name) for _ in range(2))
    assert answers == pytest.approx([answer("highs")] * 2, rel=2e-4)
