"""What is read from an estimator: a function of its columns, and the meaning of that function's scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ...features import plain
from ...numerics import FLOAT64_STEP, Array
from ...predictors import curves
from ...predictors.function import Function
from ...predictors.links import Link
from ...predictors.network import Network
from ...predictors.softmax import Softmax
from ..trees.tables import NodeTable
from .columns import Computed, Table
from .kinds import Obstacle, several_labels, unusable


@dataclass(frozen=True, eq=False)
class Forest:
    """With `slopes`, of shape (nodes, outputs, columns), each leaf also adds a linear function of the columns."""

    nodes: NodeTable
    base: Array
    slopes: Array | None = None

    @property
    def n_outputs(self) -> int:
        return len(self.base)


@dataclass(frozen=True, eq=False)
class Reading:
    """The scores are the `body` of the table. The fields up to `threshold` are those of `Predictor`."""

    table: Table
    body: Function | Forest
    link: Link = "identity"
    classes: tuple[Any, ...] | None = None
    probability: Literal["logits", "shares"] | None = None
    precision: float = FLOAT64_STEP
    second_wins_ties: bool = False
    threshold: float = 0.0
    #: What `decision_function` gives, where that is not the scores.
    decisions: Table | None = None
    #: A Gaussian process's standard deviation.
    spread: Table | None = None
    #: Gets the scores from the user's model and its table, where no method of its own gives them.
    ask: Callable[[Any, Any], Array] | None = None

    @classmethod
    def of(cls, scores: Table, members: Sequence["Reading"] = (), **meaning: Any) -> "Reading":
        """The reading whose scores are these columns, which are made of those of the `members`."""
        count = len(scores.columns)
        precision = max((each.precision for each in members), default=FLOAT64_STEP)
        return cls(scores, Network([], np.eye(count), np.zeros(count)), precision=precision, **meaning)

    @property
    def n_outputs(self) -> int:
        return self.body.n_outputs

    @property
    def stage(self) -> Computed:
        return Computed(self.body, self.table.columns, self.n_outputs)

    def scaled(self, slope: Any, intercept: Any = 0.0) -> "Reading":
        """The reading whose scores are `slope * scores + intercept`."""
        body, ones = self.body, np.ones(self.n_outputs)
        if isinstance(body, Forest):
            nodes = replace(body.nodes, value=body.nodes.value * slope)
            slopes = None if body.slopes is None else body.slopes * (slope * ones)[:, None]
            return replace(self, body=Forest(nodes, body.base * slope + intercept, slopes))
        if isinstance(body, Network):
            return replace(self, body=Network(body.hidden, body.weights * slope, body.bias * slope + intercept))
        return self.then(Network([], np.diag(slope * ones), intercept * ones))

    def then(self, function: Function) -> "Reading":
        return replace(self, table=self.scores(), body=function)

    def scores(self) -> Table:
        if isinstance(self.body, Network) and not self.body.hidden and isinstance(self.body.weights, np.ndarray):
            return self.table.mixed(self.body.weights, self.body.bias)
        return self.table.through(self.body)

    def response(self, method: str) -> Table:
        """What a regressor's `predict`, or a classifier's `predict_proba` or `decision_function`, gives."""
        if method == "predict_proba":
            return self._probabilities()
        if self.ask is not None:
            raise Obstacle("the `decision_function` of an SVM with more than two classes, in another model")
        if method == "decision_function":
            return self.decisions or self.scores()
        return _linked(self.scores(), self.link)

    def _probabilities(self) -> Table:
        if self.probability is None:
            raise Obstacle("the probabilities of a linear classifier or an SVM, in another model")
        if self.probability == "shares":
            return self.scores()
        if self.n_outputs > 1:
            return _linked(self.scores(), "softmax")
        return both_classes(_linked(self.scores(), "sigmoid"))


def both_classes(second: Table) -> Table:
    """The probabilities of two classes from that of the second."""
    return second.mixed(np.array([[-1, 1]]), np.array([1, 0]))


def _linked(scores: Table, link: Link) -> Table:
    if link in ("softmax", "log_softmax"):
        shares = scores.through(Softmax(len(scores.columns)))
        return shares if link == "softmax" else shares.bent(curves.LOG)
    return scores if link == "identity" else scores.bent(curves.NAMED["expit" if link == "sigmoid" else link])


def classes_of(model: Any) -> tuple[Any, ...] | None:
    """A classifier's labels as plain values."""
    classes = getattr(model, "classes_", None)
    if classes is None:
        return None
    if np.ndim(classes[0]):
        raise several_labels(model)
    if len(classes) < 2:
        raise unusable(model, "a single class", "Fit it on rows of at least two classes.")
    return tuple(map(plain, classes))


#: Reads an estimator inside another, given its columns.
Inner = Callable[[Any, Table], Reading]
