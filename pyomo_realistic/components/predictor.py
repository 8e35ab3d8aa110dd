"""`PredictorBlock`: a trained model as a Pyomo block."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.var import IndexedVar

from ..errors import InputError
from ..features import Features, Hashed
from ..predictors.links import LINKS
from ..predictors.predictor import Predictor
from ..problem.requirements import IsClass
from ..programs.program import Program
from ..programs.to_pyomo import expression, write
from .declarative import Declarative, for_index, per_index, varies
from .inputs import entries_of
from .outputs import NamedExpression, NamedVar, checked_output_names, new_like, variables_of
from .reading import read_for_entries, require_labels, takes_rows
from .spreads import WithSpreads
from .values import present


@dataclass(frozen=True)
class Predicts:
    """Marks a block made by `predicts`, with its arguments."""

    source: Any
    label: Any
    probability: float | None


class PredictorBlockData(WithSpreads):
    """One predictor at one set of inputs.

    Attributes:
        inputs: A mapping from each feature's name or position to the entry that was given for it.
        outputs: Variables, counted from 0: a regressor's predictions, a graph's flattened outputs, or a
            classifier's scores before any sigmoid or softmax.
        scores: The values before a nonlinear last step. Without one they are the outputs.
        predictor: The model as `read_predictor` read it.
    """

    inputs: dict[Hashable, Any]

    def build(self, *index: Any) -> None:
        entries = entries_of(self.argument("inputs"))
        component = self.parent_component()
        self.predictor = predictor = component.read(self, entries)
        self.inputs = self.matched(entries, predictor.features, "predictor", spare=False)
        self._add_variables(component)
        super().build()

    def _add_variables(self, component: "PredictorBlock") -> None:
        predictor, count = self.predictor, self.predictor.function.n_outputs
        if component.arguments["predictor"].hashed:
            require_labels(self)
        if count not in component.known:
            names = component.arguments.get("outputs")
            keys = range(count) if names is None else checked_output_names(names, count, self.name)
            component.known[count] = (IndexedVar if names is None else NamedVar)(pyo.Set(initialize=keys, dimen=1))
            component.known[count].construct()
        self.add_component("outputs", new_like(component.known[count]))
        if predictor.link != "identity":
            self.add_component("link_inputs", new_like(component.known[count]))
        self._add_spreads()

    @property
    def features(self) -> Features:  # type: ignore[override]
        return self.predictor.features

    @property
    def entries(self) -> list[Any]:  # type: ignore[override]
        return list(self.inputs.values())

    @property
    def named(self) -> bool:
        """Whether the outputs have names."""
        return isinstance(self.outputs, NamedVar | NamedExpression)

    @property
    def scores(self) -> Any:
        return self.outputs if self.predictor.link == "identity" else self.link_inputs

    def link(self, j: int) -> Any:
        """Output `j` as an expression of the scores."""
        return expression(LINKS[self.predictor.link].term(j, len(self.scores)), list(self.scores.values()))

    def probability(self, label: Any) -> Any:
        """The model's probability of `label`, as an expression. It is nonlinear under a sigmoid or softmax."""
        term = self.predictor.probability_term(self.predictor.class_index(label))
        scores = variables_of(self.scores)
        return expression(term, [0, *scores] if self.predictor.single_score else scores)

    def predicts(self, label: Any, probability: float | None = None) -> Any:
        """A block under which the model's own `predict` gives `label`, with at least `probability` if given."""
        if not self.parent_component().is_constructed():
            return PredictorBlock.predicts(self.parent_component(), label, probability)
        requirement = IsClass(self.predictor, label, probability)
        block, program = pyo.Block(concrete=True), Program()
        requirement.encode(program, program.variables(len(self.scores)), requirement.plain_margin)
        block.plain = pyo.Block()
        write(block.plain, program, list(self.scores.values()))
        block.requirement = Predicts(self, label, probability)
        return block

    def prediction_error(self) -> float:
        """The largest difference between the loaded outputs and the original model at the loaded inputs.

        Classifiers are compared on their probabilities, where they have any.
        """
        predictor = self.predictor
        point = self.present_point()
        scores = np.array([[score.value for score in self.scores.values()]], dtype=float)
        if point is None or np.isnan(scores).any():
            raise InputError(f"{self.name} has no loaded values. Solve the model first.")
        outputs = np.array([[present(output) for output in self.outputs.values()]], dtype=float)
        ours = predictor.shown(scores)
        if not predictor.shows_probabilities:
            ours = np.where(np.isnan(outputs), ours, outputs)
        return float(np.abs(ours - predictor.original.values(predictor.features.decode(point[None]))).max())


class PredictorBlock(Declarative):
    """A trained model at some inputs, for `SolverFactory("realistic")` or the `"realistic.mip"` transformation.

    Args:
        *sets: Index sets, for one copy of the model at each index.
        predictor: A fitted estimator or pipeline, a booster, a torch, Keras, OMLT or ONNX network, or the result of
            `read_predictor`. Anything else with `predict`, or a function of a batch of rows, is searched without
            a proof.
        inputs: An indexed `Var`, a sequence, or a mapping from feature name; a rule `(model, *index)` that
            gives one; or a data frame with a row for each index. Each entry is a variable, a linear expression, a
            `Param`, a number or a category's label, in the user's units. A category that is a decision is a mapping
            from label to binary variable.
        outputs: A name for each output. Positions still work.
    """

    _ComponentDataClass = PredictorBlockData

    def __init__(self, *sets: Any, predictor: Any, inputs: Any, outputs: Any = None, **options: Any) -> None:
        names = list(outputs) if isinstance(outputs, Iterable) and not isinstance(outputs, str) else outputs
        super().__init__(sets, options, predictor=_Shared(predictor), inputs=inputs, outputs=names)

    def construct(self, data: Any = None) -> None:
        self.arguments["predictor"].last = None  # An abstract model's estimator may have been fitted again.
        super().construct(data)

    def _differs_only_in_rows(self) -> bool:
        return super()._differs_only_in_rows() and not varies(self.arguments["predictor"].model)

    def _build_like(self, first: PredictorBlockData, blocks: dict[Any, PredictorBlockData]) -> None:
        super()._build_like(first, blocks)
        for block in blocks.values():
            block.__dict__["predictor"] = first.predictor
            block._add_variables(self)

    def read(self, block: PredictorBlockData, entries: dict[Hashable, Any]) -> Predictor:
        """The predictor of one index. A model that several share is read once."""
        shared = self.arguments["predictor"]
        model = shared.model if takes_rows(shared.model) else per_index(shared.model, block)
        if shared.last is None or shared.last[0] is not model:
            shared.last = (model, read_for_entries(model, entries))
            shared.hashed = any(isinstance(feature, Hashed) for feature in shared.last[1].features)
        return shared.last[1]

    def predicts(self, label: Any, probability: Any = None) -> Any:
        """`predicts` for each index. Either argument may be a mapping by index or a rule."""
        sets = [self.index_set()] if self.is_indexed() else []
        return pyo.Block(*sets, rule=_PredictsRule(self, label, probability))


class _Shared:
    """Holds the user's model, so that cloning a Pyomo model does not copy it."""

    #: Whether the last predictor knows some labels by their hashes alone.
    hashed = False

    def __init__(self, model: Any) -> None:
        self.model = model
        self.last: tuple[Any, Predictor] | None = None

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Shared":
        return self


@dataclass
class _PredictsRule:
    source: Any
    label: Any
    probability: Any

    def __call__(self, block: Any, *index: Any) -> Any:
        def pick(value: Any) -> Any:
            return value[block.index()] if isinstance(value, Mapping) else for_index(value, block)

        return self.source[block.index()].predicts(pick(self.label), pick(self.probability))


class ScalarPredictorBlock(PredictorBlockData, PredictorBlock):
    __init__ = PredictorBlock.__init__
    display = pyo.Block.display


class IndexedPredictorBlock(PredictorBlock):
    pass


PredictorBlock.scalar, PredictorBlock.indexed = ScalarPredictorBlock, IndexedPredictorBlock
