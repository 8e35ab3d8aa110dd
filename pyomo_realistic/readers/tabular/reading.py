"""What is read from the last step of a model: a function of that step's columns, and its meaning."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy.linalg import block_diag

from ...features import plain
from ...numerics import FLOAT64_STEP, Array
from ...predictors.affine import Affine
from ...predictors.function import Function
from ...predictors.links import Link
from ...predictors.network import Layer, Network
from ..trees.tables import NodeTable, in_output, join
from .columns import Table
from .kinds import refusal


@dataclass(frozen=True, eq=False)
class Forest:
    nodes: NodeTable
    base: Array


@dataclass(frozen=True, eq=False)
class Reading:
    """The scores are the `body` of the table, then the stages `after`. The other fields are those of `Predictor`."""

    table: Table
    body: Function | Forest
    link: Link = "identity"
    classes: tuple[Any, ...] | None = None
    probability: Literal["logits", "shares"] | None = None
    precision: float = FLOAT64_STEP
    second_wins_ties: bool = False
    after: tuple[Function, ...] = ()

    @property
    def n_outputs(self) -> int:
        return len(self.body.base) if isinstance(self.body, Forest) else self.body.n_outputs

    def scaled(self, slope: Any, intercept: Any = 0.0) -> "Reading":
        """The reading whose scores are `slope * scores + intercept`."""
        body, ones = self.body, np.ones(self.n_outputs)
        if self.after or not isinstance(body, Network | Forest):
            return replace(self, after=(*self.after, Affine(np.diag(slope * ones), intercept * ones)))
        if isinstance(body, Forest):
            nodes = replace(body.nodes, value=body.nodes.value * slope)
            return replace(self, body=Forest(nodes, body.base * slope + intercept))
        return replace(self, body=Network(body.hidden, body.weights * slope, body.bias * slope + intercept))


def classes_of(model: Any) -> tuple[Any, ...] | None:
    """A classifier's labels as plain values."""
    classes = getattr(model, "classes_", None)
    if classes is None:
        return None
    if np.ndim(classes[0]):
        raise refusal(model, "several labels for each row", "Fit one classifier for each label.")
    if len(classes) < 2:
        raise refusal(model, "a single class", "Fit it on rows of at least two classes.")
    return tuple(map(plain, classes))


def side_by_side(readings: Sequence[Reading], model: Any) -> Reading:
    """One regressor with the outputs of several, each reading its own columns."""
    mergeable = all(isinstance(reading.body, Network | Forest) and not reading.after for reading in readings)
    if not mergeable or len({_outline(reading) for reading in readings}) > 1:
        raise refusal(model, "estimators of different kinds, depths or links", "Embed each one by itself.")
    bodies: list[Any] = [reading.body for reading in readings]
    body: Network | Forest
    if isinstance(bodies[0], Forest):
        starts = np.cumsum([0, *(len(reading.table.columns) for reading in readings)])
        parts = [
            replace(
                forest.nodes,
                column=np.where(forest.nodes.column >= 0, forest.nodes.column + starts[k], -1),
                value=in_output(forest.nodes.value, k, len(bodies)),
            )
            for k, forest in enumerate(bodies)
        ]
        body = Forest(join(parts), np.concatenate([forest.base for forest in bodies]))
    else:
        hidden = [
            Layer(*_diagonal(layers), np.concatenate([layer.leak for layer in layers]), layers[0].activation)
            for layers in zip(*(network.hidden for network in bodies), strict=True)
        ]
        body = Network(hidden, *_diagonal(bodies))
    table = readings[0].table.holding(column for reading in readings for column in reading.table.columns)
    return replace(readings[0], table=table, body=body, precision=max(r.precision for r in readings))


def _outline(reading: Reading) -> tuple[Any, ...]:
    layers = tuple(h.activation for h in reading.body.hidden) if isinstance(reading.body, Network) else None
    return layers, reading.link, reading.n_outputs


def _diagonal(layers: Sequence[Any]) -> tuple[Array, Array]:
    weights = block_diag(*(layer.weights for layer in layers))
    return weights, np.concatenate([layer.bias for layer in layers])
