"""The box that holds every solution, the pieces of each region that meet it, and the scales within it."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..clock import on_time
from ..errors import InputError
from ..features import listing
from ..geometry import norms
from ..geometry.neighbourhoods import Neighbourhoods
from ..geometry.unions import Union
from ..numerics import ROUNDING, TINY, Array, crossed, round_inwards, unit_of_constant
from ..predictors.affine import Affine
from ..predictors.distance import Distance
from ..predictors.formula import Formula
from ..predictors.function import Form
from ..predictors.opaque import Opaque
from . import diagnosis
from .diagnosis import Infeasible
from .graph import Graph, Step
from .problem import Embedding, Problem
from .propagation import Propagator
from .samples import draw_samples
from .scales import Scales
from .screening import Screening
from .simulation import causal_graph, with_followers

_PROPAGATION_ROUNDS = 30
#: From so many copies of one function on, a pass through them all costs a good share of a search by parts.
_BULKY_COPIES = 200


class Presolved:
    """The cheap part is done at once, and `bound_outputs` does the rest.

    Attributes:
        root: The box.
        screens: For each confinement, what is left of its region in the box.
        graph: The problem as a computation on batches.
        feeds: A mask of the variables on which a function or a region depends.
        copies: The most copies of one function.
        nearest: The embedded distance that is the objective, if there is one.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, program = problem, problem.program
        self.constraints, self.integer, cost = program.constraints(), program.integer, problem.cost()
        empty = np.diff(self.constraints.matrix.indptr) == 0
        if ((self.constraints.lower > 0) | (self.constraints.upper < 0))[empty].any():
            raise Infeasible(diagnosis.CONSTANT_CONSTRAINT)
        self.propagator = Propagator(self.constraints, cost, self.integer)
        self.screens = list(map(Screening, problem.confinements))
        self.root = self._screened(self._propagated(program.lower[None], program.upper[None]))
        self.nearest = next((e for e in problem.embeddings if _is_objective(e, cost)), None)
        preferred = [screen.round_columns() for screen in self.screens] + (
            [self.nearest.inputs] if self.nearest else []
        )
        self.graph = Graph(problem, self.constraints, self.root, np.concatenate([np.empty(0, dtype=int), *preferred]))

        #: Whether a region has a shape of its own, not balls.
        self.shaped = any(screen.shaped for screen in self.screens)
        functions = [step.function for step in self.graph.embedded if not self._is_constant(step)]
        #: Whether each function has an exact form for the solver.
        self.encodable = all(function.degree is not None for function in functions)
        #: Whether some function is known through its values alone, and the steps that prevent a proof.
        self.opaque = any(isinstance(function, Opaque) for function in functions)
        self.obstacles = list(dict.fromkeys(function.obstacle for function in functions if function.obstacle))
        self.feeds, self.is_output = np.zeros((2, len(cost)), dtype=bool)
        for step in self.graph.embedded:
            self.feeds[step.inputs] = self.is_output[step.outputs] = True
        for confinement in problem.confinements:
            self.feeds[confinement.columns] = True
        for step in reversed(self.graph.steps):
            self.feeds[step.inputs] |= self.feeds[step.outputs].any()
        self.copies = max((len(step.inputs) for step in self.graph.embedded), default=0)
        self.is_bulky = self.copies >= _BULKY_COPIES
        self.data_spans = self._data_spans()
        self.samples, self.typical = draw_samples(self)
        self.scales = Scales(self, self.typical)
        self.has_output_bounds = False

    def _is_constant(self, step: Step) -> bool:
        return isinstance(step.function, Opaque) and not self.root.half[0, step.inputs].any()

    @cached_property
    def causal(self) -> Graph:
        """`graph`, but where one prediction feeds another, equations define those inputs even in a region."""
        return causal_graph(self) or self.graph

    @property
    def has_feedback(self) -> bool:
        return self.causal is not self.graph

    @cached_property
    def simulation(self) -> Graph:
        """`causal`, in which auxiliary variables follow the rest. It serves answers, never bounds."""
        return with_followers(self) or self.causal

    def _propagated(self, lower: Array, upper: Array, units: Array | None = None) -> Neighbourhoods:
        lower, upper = np.where(self.integer, round_inwards(lower, upper), (lower, upper))
        lower, upper = self.propagator.tighten(lower, upper, rounds=_PROPAGATION_ROUNDS)
        if crossed(lower, upper, unit_of_constant(upper) if units is None else units)[0]:
            raise Infeasible(diagnosis.CROSSED_BOUNDS)
        return Neighbourhoods(np.minimum(lower, upper), upper, self.integer)

    def _screened(self, box: Neighbourhoods) -> Neighbourhoods:
        """Drop the pieces that miss the box, and shrink the box around the rest. A second pass uses what that fixed."""
        for _ in range(2 if self.screens else 0):
            moved = box.lower < box.upper
            for screen in on_time(self.screens):
                screen.shrink(box.lower[0], box.upper[0])
            box = self._propagated(box.lower, box.upper)
            if not ((box.lower == box.upper) & moved).any():
                break
        for screen in self.screens:
            if not screen.in_bulk:
                screen.trim(box.lower[0], box.upper[0], self.integer)
        return box

    @cached_property
    def unions(self) -> list[Union]:
        """For each membership, the pieces that are left. Many copies may never need them one by one."""
        for screen in self.screens:
            if screen.in_bulk:
                screen.one_by_one(self.root.lower[0].copy(), self.root.upper[0].copy())
                screen.trim(self.root.lower[0], self.root.upper[0], self.integer)
        return [union for screen in self.screens for union in screen.unions]

    def _data_spans(self) -> Array:
        """For each variable the span of its data, or zero."""
        spans = np.zeros(len(self.integer))
        for columns, own in self.problem.spans:
            spans[columns] = own
        return spans

    def bound_outputs(self) -> None:
        """Cut the box by each function's bounds. It holds every solution wherever the time runs out."""
        for step in on_time(self.causal.steps):
            where = self.root.select(step.inputs)
            if not (np.isfinite(where.lower) & np.isfinite(where.upper)).all():
                self._refuse_unbounded(step.inputs)
                if self.opaque and not (isinstance(step.function, Affine | Formula) or step.function.stepwise):
                    continue
            relaxation, fixed = step.function.relax(where), ~where.half.any(axis=1)
            if fixed.any():  # Rounding must not leave a constant a range.
                values = step.function.predict(where.lower[fixed])
                relaxation.lower[fixed], relaxation.upper[fixed] = np.where(
                    np.isnan(values), [[[np.inf]], [[-np.inf]]], values
                )
            lower, upper = step.narrowed(self.root, relaxation)
            self.root = self._propagated(lower, upper, self.scales.sizes)
        self.scales, self.has_output_bounds = Scales(self, self.typical), True

    def _refuse_unbounded(self, inputs: Array) -> None:
        problem = self.problem
        sources = [j for i in inputs.ravel().tolist() for j in problem.parents.get(i, [i])]
        for use in problem.uses:
            endless = np.isinf(self.root.half[0, use.columns]) & np.isin(use.columns, [*sources, *inputs.ravel()])
            if endless.any():
                features = use.predictor.features
                raise InputError(
                    f"The input {listing(features.names[j] for j in features.owners[endless])} of {use.name} is "
                    "unbounded. Give its variable bounds, or put it under a RealisticConstraint."
                )

    @property
    def splittable(self) -> Array:
        """A mask of the variables whose ranges can loosen a bound."""
        return self.feeds & self.graph.free & (self.root.half[0] > 0) & np.isfinite(self.root.half[0])

    @property
    def loose(self) -> Array:
        """A mask of the variables that move freely, and that no function or region depends on."""
        return ~self.feeds & self.graph.free & (self.root.half[0] > 0)

    @property
    def distance(self) -> tuple[Distance, Array]:
        """The function of `nearest`, and its inputs."""
        assert self.nearest is not None and isinstance(self.nearest.function, Distance)
        return self.nearest.function, self.nearest.inputs

    def points_with(self, columns: Array, values: Array) -> Array:
        """Points with these values in some columns, and otherwise as near to zero as the box allows."""
        points = np.repeat(np.clip(0, self.root.lower, self.root.upper), len(values), axis=0)
        points[:, columns] = values
        return points

    def inside(self, union: Union, slack: float) -> Array:
        """The share of each radius within which a point stays in its ball, after `slack` and rounding."""
        balls = union.balls
        rounding = ROUNDING * norms.length(np.abs(balls.centres[:1]) * balls.weights, balls.norm)
        return np.maximum(1 - slack - rounding / (balls.radii + TINY), 0)

    def unit_of(self, scores: Array, scales: Scales | None = None) -> float:
        """One unit for all the scores of a predictor."""
        return float((scales or self.scales).sizes[scores].max())

    def restricted(self, where: Neighbourhoods) -> list[Form]:
        """Each embedding's exact form within one neighbourhood."""
        return [e.function.restrict(where.select(e.inputs)) for e in on_time(self.problem.embeddings)]

    def within(self, least: float, lower: Array | None = None, upper: Array | None = None) -> Neighbourhoods:
        """Boxes, or the root, each with the ball that holds all points better than `least` where there is one."""
        where = self.root if lower is None or upper is None else Neighbourhoods(lower, upper, self.integer)
        if self.nearest is None:
            return where
        distance, columns = self.distance
        balls = distance.ball(self.graph.constant - least, columns)
        return replace(where, balls=tuple(ball.take(np.zeros(len(where), dtype=int)) for ball in balls))


def _is_objective(embedding: Embedding, cost: Array) -> bool:
    return type(embedding.function) is Distance and cost[embedding.outputs[0]] == -1 == -np.abs(cost).sum()
