"""Other ways to a counterfactual: one stock OMLT program, plain SMT, and DiCE."""

import contextlib
import io
import time

import numpy as np
import pandas as pd
import pyomo.environ as pyo

from .stock import forest_block, forest_graph, network_block, plain_solve


def _levels(job):
    return {name: sorted(set(job.X[name])) for name in (*job.categorical, *job.ordinal)}


def _level_cost(job, name, level, row):
    return float(level != row[name]) if name in job.categorical else abs(level - row[name]) / np.ptp(job.ordinal[name])


class StockOMLT:
    """Minimises the l1 distance over the whole box on HiGHS. Converting the model is not timed."""

    def __init__(self, job, pipeline):
        self.job, self.classifier, self.levels = job, pipeline[-1], _levels(job)
        self.low, self.high = job.X.min(), job.X.max()
        self.graph = forest_graph(self.classifier, 1) if hasattr(self.classifier, "estimators_") else None

    def explain(self, row, seconds):
        """The answer as a one-row frame or None, and whether it was proved."""
        job, low, span, m = self.job, self.low, self.high - self.low, pyo.ConcreteModel()
        m.level = pyo.Var(
            [(name, level) for name, levels in self.levels.items() for level in levels], within=pyo.Binary
        )
        m.one = pyo.Constraint(list(self.levels), rule=lambda m, name: sum(m.level[name, :]) == 1)
        m.x = pyo.Var(
            job.numeric,
            bounds=lambda _, name: (low[name], self.high[name]),
            within=lambda _, name: pyo.Reals if job.X[name].dtype == float else pyo.Integers,
        )
        m.change, m.rows = pyo.Var(job.numeric, within=pyo.NonNegativeReals), pyo.ConstraintList()
        for name in job.numeric:
            m.rows.add(m.change[name] >= (m.x[name] - row[name]) / span[name])
            m.rows.add(m.change[name] >= (row[name] - m.x[name]) / span[name])
        inputs = [*m.level.values(), *((m.x[name] - low[name]) / span[name] for name in job.numeric)]
        bounds = [(0.0, 1.0)] * len(inputs)
        if self.graph is None:
            m.f, threshold = network_block(self.classifier.coefs_, self.classifier.intercepts_, bounds), 0.0
        else:
            m.f, threshold = forest_block(self.graph, bounds), 0.5
        for j, value in enumerate(inputs):
            m.rows.add(m.f.inputs[j] == value)
        m.flips = pyo.Constraint(expr=(2 * job.target - 1) * (m.f.outputs[0] - threshold) >= 0)
        levels = sum(_level_cost(job, name, level, row) * choice for (name, level), choice in m.level.items())
        m.distance = pyo.Objective(expr=(levels + sum(m.change.values())) / len(row))
        proved, found = plain_solve("highs", m, seconds)
        if not found:
            return None, False
        answer = {
            name: m.x[name].value if m.x[name].is_continuous() else round(m.x[name].value) for name in job.numeric
        }
        answer |= {name: level for (name, level), choice in m.level.items() if choice.value > 0.5}
        return pd.DataFrame([answer])[job.X.columns], proved


def plain_smt(job, pipeline, row, seconds, accuracy=1e-5):
    """Bisect the distance with z3 on the whole network, with no bounds on its neurons, as MACE does."""
    import z3

    solver, inputs, costs, deadline = z3.Solver(), [], [], time.perf_counter() + seconds
    for name, levels in _levels(job).items():
        choices = [z3.Bool(f"{name}={level}") for level in levels]
        solver.add(z3.PbEq([(choice, 1) for choice in choices], 1))
        inputs += [z3.If(choice, z3.RealVal(1), z3.RealVal(0)) for choice in choices]
        costs += [
            float(_level_cost(job, name, level, row)) * each
            for level, each in zip(levels, inputs[-len(levels) :], strict=True)
        ]
    for name in job.numeric:
        x = z3.Real(name) if job.X[name].dtype == float else z3.ToReal(z3.Int(name))
        low, high = float(job.X[name].min()), float(job.X[name].max())
        solver.add(x >= low, x <= high)
        inputs.append((x - low) / (high - low))
        costs.append(z3.Abs(x - float(row[name])) / (high - low))
    for depth, (weights, biases) in enumerate(zip(pipeline[-1].coefs_, pipeline[-1].intercepts_, strict=True)):
        scores = [z3.Real(f"z{depth}_{j}") for j in range(len(biases))]
        for score, column, bias in zip(scores, weights.T.round(13).tolist(), biases.tolist(), strict=True):
            solver.add(score == z3.Sum([weight * value for weight, value in zip(column, inputs, strict=True)]) + bias)
        inputs = [z3.If(score > 0, score, 0) for score in scores]
    solver.add(scores[0] > 0 if job.target else scores[0] <= 0)
    near, far = 0.0, 1.0
    while far - near > accuracy:
        solver.set(timeout=max(int(1000 * (deadline - time.perf_counter())), 1))
        outcome = solver.check(z3.Sum(costs) / len(row) <= (near + far) / 2)
        if outcome == z3.unknown:
            return None
        near, far = (near, (near + far) / 2) if outcome == z3.sat else ((near + far) / 2, far)
    return far


class Dice:
    """One of DiCE's methods for scikit-learn models, with its default settings."""

    def __init__(self, job, pipeline, method):
        import dice_ml

        self.job, self.pipeline, self.levels, self.method = job, pipeline, list(_levels(job)), method
        rows = self._as_text(job.X.head(10_000)).assign(label=job.y.head(10_000))
        data = dice_ml.Data(dataframe=rows, continuous_features=job.numeric, outcome_name="label")
        self.dice = dice_ml.Dice(data, dice_ml.Model(model=self, backend="sklearn"), method=method)

    def _as_text(self, rows):
        return rows.astype(dict.fromkeys(self.levels, str)).astype(dict.fromkeys(self.levels, object))

    def _as_numbers(self, rows):
        numbers = list(self.job.X.select_dtypes("number"))
        rows = rows[self.job.X.columns].astype(dict.fromkeys(numbers, float))
        return rows.astype({name: int for name in self.levels if name in numbers})

    def predict(self, rows):
        return self.pipeline.predict(self._as_numbers(rows))

    def predict_proba(self, rows):
        return self.pipeline.predict_proba(self._as_numbers(rows))

    def explain(self, row, count):
        """The answers, or None where DiCE finds none."""
        from raiutils.exceptions import UserConfigValidationException

        query = self._as_text(row.to_frame().T.astype(self.job.X.dtypes))
        with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
            try:
                found = self.dice.generate_counterfactuals(
                    query, total_CFs=count, desired_class=self.job.target
                ).cf_examples_list[0]
            except (UserConfigValidationException, ValueError):  # The genetic method fails on some rows.
                return None
        answers = found.final_cfs_df if found.final_cfs_df_sparse is None else found.final_cfs_df_sparse
        return None if answers is None or answers.empty else self._as_numbers(answers)
