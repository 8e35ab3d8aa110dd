"""Each solver of `field`. It takes a task and seconds, building included, and says if it proved which value.

A solver that cannot take a task raises `NotImplementedError`.
"""

import time

import numpy as np
import pandas as pd
import pyomo.environ as pyo
from sklearn.ensemble import RandomForestClassifier

from pyomo_realistic import CounterfactualExplainer, PredictorBlock, RealisticConstraint

from .common import solve
from .stock import forest_block, forest_graph, network_block, plain_solve

#: The relative gap that counts as a proof, and the least lead of a score or step past a threshold.
GAP, MARGIN = 1e-4, 1e-5


def _countdown(seconds):
    end = time.perf_counter() + seconds
    return lambda: max(end - time.perf_counter(), 0.01)


def ours(task, seconds):
    left = _countdown(seconds)
    if task.query is not None:
        found = CounterfactualExplainer(task.model, task.X).explain(task.query, 1, time_limit=left())
        answers = np.asarray(found.counterfactuals, dtype=float)
        return found.status == "optimal", task.value(answers[0]) if len(answers) else np.nan
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(task.width), bounds=(0, 1))
    m.f = PredictorBlock(predictor=task.model, inputs=m.x)
    if task.region is not None:
        m.real = RealisticConstraint(inputs=m.x, region=task.region)
    if task.budget is not None:
        m.budget = pyo.Constraint(expr=sum(m.x.values()) <= task.budget)
    m.best = pyo.Objective(expr=m.f.outputs[0], sense=pyo.maximize)
    results, point = solve(m, time_limit=left(), solver="highs")[1], [x.value for x in m.x.values()]
    return results.solver.termination_condition == "optimal", np.nan if None in point else task.value(point)


def _side_constraints(task, x, variables, total):
    """The task's constraints and its distance, in any modelling language. `variables(count, binary)` makes more."""
    rows, distance = [], None
    if task.budget is not None:
        rows.append(total(x) <= task.budget)
    if task.region is not None:
        lower, upper = (ends.T.tolist() for ends in task.boxes())
        chosen = variables(len(lower[0]), True)
        rows.append(total(chosen) == 1)
        for own, lows, highs in zip(x, lower, upper, strict=True):
            rows.append(own >= total(end * each for end, each in zip(lows, chosen, strict=True)))
            rows.append(own <= total(end * each for end, each in zip(highs, chosen, strict=True)))
    if task.query is not None:
        changes = variables(task.width, False)
        for own, change, start in zip(x, changes, task.query.tolist(), strict=True):
            rows += [change >= own - start, change >= start - own]
        distance = total(changes)
    return rows, distance


def omlt(task, seconds):
    """Its inputs may sit on a threshold that it takes as passed, so its value is the one that it claims."""
    left, m, bounds = _countdown(seconds), pyo.ConcreteModel(), [(0.0, 1.0)] * task.width
    if task.is_network:
        m.f = network_block(task.model.coefs_, task.model.intercepts_, bounds)
    else:
        m.f = forest_block(forest_graph(task.model, -1), bounds)
    m.rows, m.extra = pyo.ConstraintList(), pyo.VarList(bounds=(0, 1))

    def variables(count, binary):
        made = [m.extra.add() for _ in range(count)]
        for each in made if binary else ():
            each.domain = pyo.Binary
        return made

    (score,), x = m.f.outputs.values(), list(m.f.inputs.values())
    least = MARGIN + (0.5 if isinstance(task.model, RandomForestClassifier) else 0)
    rows, distance = _side_constraints(task, x, variables, pyo.quicksum)
    for row in rows + ([] if distance is None else [score >= least]):
        m.rows.add(row)
    m.best = pyo.Objective(expr=score if distance is None else -distance, sense=pyo.maximize)
    proved, found = plain_solve("highs", m, left())
    return proved, pyo.value(m.best) if found else np.nan


def scip_ml(task, seconds):
    from pyscipopt import Model, quicksum
    from pyscipopt_ml import add_predictor_constr

    left, m = _countdown(seconds), Model()
    m.hideOutput()

    def variables(count, binary):
        return [m.addVar(vtype="B" if binary else "C", lb=0, ub=1) for _ in range(count)]

    x = variables(task.width, False)
    # Without a margin, different trees may take both sides of one threshold.
    settings = {"formulation": "bigm"} if task.is_network else {"epsilon": MARGIN}
    (output,) = add_predictor_constr(m, task.model, np.array([x]), **settings).output.ravel()
    rows, distance = _side_constraints(task, x, variables, quicksum)
    m.addConss(rows + ([] if distance is None else [output == 1]))
    m.setObjective(output if distance is None else -distance, "maximize")
    m.setParams({"limits/gap": GAP, "limits/time": left()})
    m.optimize()
    return m.getStatus() in ("optimal", "gaplimit"), m.getObjVal() if m.getNSols() else np.nan


def veritas(task, seconds):
    if task.is_network or not (task.budget is task.region is task.query is None):
        raise NotImplementedError
    import veritas as peer

    left, trees = _countdown(seconds), peer.get_addtree(task.model, silent=True)
    box = [(j, peer.Interval(0, 1 + MARGIN)) for j in range(task.width)]
    search = peer.Config(peer.HeuristicType.MAX_OUTPUT).get_search(trees, box)
    reason = search.step_for(left(), 10)
    if not search.num_solutions():
        return False, np.nan
    ranges = [search.get_solution(0).box().get(j, peer.Interval()) for j in range(task.width)]
    point = [(max(each.lo, 0) + min(each.hi, 1)) / 2 for each in ranges]
    return reason in (peer.StopReason.OPTIMAL, peer.StopReason.NO_MORE_OPEN), task.value(point)


def ocean(task, seconds):
    """Its back end on CP-SAT, with one worker like the others. It reads forests and XGBoost."""
    if type(task.model).__name__ not in ("RandomForestClassifier", "XGBClassifier"):
        raise NotImplementedError
    from ocean import ConstraintProgrammingExplainer
    from ocean.feature import parse_features

    left, mapper = _countdown(seconds), parse_features(pd.DataFrame(task.X).add_prefix("f"), scale=False)[1]
    explainer = ConstraintProgrammingExplainer(task.model, mapper=mapper)
    found = explainer.explain(task.query, y=1, norm=1, max_time=left(), num_workers=1)
    return explainer.get_solving_status() == "OPTIMAL", np.nan if found is None else -explainer.get_distance()


#: Each solver, and the modules that are imported before its clock starts.
SOLVERS = {
    "ours": (ours, ("highspy",)),
    "omlt": (omlt, ("highspy",)),
    "scip-ml": (scip_ml, ("pyscipopt_ml",)),
    "veritas": (veritas, ("veritas",)),
    "ocean": (ocean, ("ocean",)),
}
