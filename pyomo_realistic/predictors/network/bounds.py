"""Linear bounds on a network over batches of neighbourhoods.

A forward pass of affine forms decides most neurons, and back-substitution tightens those still undecided. The lines
that then enclose each layer bound any weighted sum of the scores.
"""

from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from ...geometry.neighbourhoods import Neighbourhoods
from ...numerics import TINY, Array
from ..function import HUGE, LinearBound, Relaxation
from .enclosure import Enclosure, Neurons
from .layers import Layer, dense
from .refining import Refiner

#: With more free inputs than this, the forward pass is plain interval arithmetic.
_MOST_GENERATORS = 64
#: Each score is refined if there are at most this many scores, or neighbourhoods.
_FEW = 4
#: The least value of a neuron, by its sign as an index.
_FLOORS = np.array([-np.inf, 0, 0, -np.inf, -np.inf])
#: What a lower line costs, beside an upper line of the same weight.
_LOWER_LINE = 0.01


class NetworkRelaxation(Relaxation):
    """With `start`, the bounds hold for those points only whose neurons have its signs."""

    def __init__(self, layers: Sequence[Layer], where: Neighbourhoods, start: Neurons | None = None) -> None:
        self.layers = layers
        self.enclosures: list[Enclosure] = []
        moving = np.flatnonzero(where.half.any(axis=0))
        self._moving = moving.tolist() if len(moving) <= _MOST_GENERATORS else []
        refiner, first = Refiner(layers, where), 0

        # Each value is centre + generators . e + slack * e', for some e and e' in [-1, 1].
        centre, slack = where.middle, where.half.copy()
        slack[:, self._moving] = 0
        generators = where.half.T[self._moving, :, None] * dense(layers[0].weights[self._moving])[:, None]
        for depth, layer in enumerate(layers):
            if depth:
                flat = layer.forward(generators.reshape(-1, generators.shape[2]))
                generators = flat.reshape(len(self._moving), len(where), len(layer.bias))
            centre, slack = centre @ layer.weights + layer.bias, slack @ layer.magnitudes
            reach = np.abs(generators)
            radius = reach.sum(axis=0) + slack
            lower, upper = centre - radius, centre + radius
            if depth == len(layers) - 1:
                break
            own = None if start is None else Neurons(*(part[:, first : first + len(layer.bias)] for part in start))
            if own is not None and own.signs.any():
                _hold(own.signs, lower, upper)
            if depth or where.balls:
                bends = (lower < 0) & (upper > 0) | (layer.activation != "relu")
                refiner.refine(lower, upper, bends & (layer.leak != 1) & (True if own is None else ~own.idle))
            enclosure = Enclosure(layer, lower, upper, reach.transpose(1, 0, 2), own)
            self.enclosures.append(enclosure)
            refiner.pass_through(enclosure)
            gain, first = layer.mix(1, enclosure.slope), first + len(layer.bias)
            centre = gain * centre + layer.mix(0, (enclosure.above + enclosure.below) / 2)
            slack = np.abs(gain) * slack + np.abs(layer.mix(0, (enclosure.above - enclosure.below) / 2))
            generators *= gain
        if self.enclosures or where.balls:
            refiner.refine(lower, upper, np.full(lower.shape, min(lower.shape) <= _FEW))
        super().__init__(where, lower, upper)

    @property
    def ranges(self) -> list[tuple[Array, Array]]:
        """The bounds of each hidden layer, before its activation."""
        return [(each.lower, each.upper) for each in self.enclosures]

    def neurons(self, weights: Array) -> Neurons:
        """Where the bounds of smaller neighbourhoods should start, for about these weights."""
        idle = [np.zeros_like(each.undecided) for each in self.enclosures]
        # The bound takes the lower line of these, which needs no range. No later neuron needs it either.
        idle[-1] = self.layers[-2].mix(0, weights @ self.layers[-1].weights.T) <= 0
        signs, duals = [each.signs for each in self.enclosures], [each.duals for each in self.enclosures]
        return Neurons(np.hstack(signs), np.minimum(np.hstack(duals), HUGE).astype(np.float32), np.hstack(idle))

    def _substitute(self, weights: Array) -> tuple[Array, Array, list[Array]]:
        """The slopes and intercepts of `above`, and the weights that it puts on each layer's activations."""
        sizes, intercepts, trail = _sizes(weights), weights @ self.layers[-1].bias, []
        weights = weights @ self.layers[-1].weights.T
        for enclosure in reversed(self.enclosures):
            slopes, own, bent = enclosure.backward(weights, sizes)
            intercepts += own + slopes @ enclosure.layer.bias
            weights = enclosure.layer.backward(slopes)
            trail.append(bent)
        return weights, intercepts, trail[::-1]

    def above(self, weights: Array) -> LinearBound:
        slopes, intercepts, trail = self._substitute(weights)
        return LinearBound(slopes, intercepts, partial(self._follow, trail, _sizes(weights)))

    def _follow(self, trail: list[Array], sizes: Array, points: Array, rate: float) -> Array:
        for enclosure, bent in zip(self.enclosures, trail, strict=True):
            z = enclosure.layer.forward(points)
            z += enclosure.layer.bias
            points = enclosure.forward(z, bent)
            enclosure.tighten(z, bent, sizes, rate)
        return points @ self.layers[-1].weights + self.layers[-1].bias

    def looseness(self, weights: Array) -> list[Array]:
        """For each layer, about how much each neuron's enclosure adds to `above(weights)`."""
        pairs = zip(self.enclosures, self._substitute(weights)[2], strict=True)
        # The lower line of a ReLU can lean to wherever the bound is attained, so it costs little.
        return [np.maximum(bent, -_LOWER_LINE * bent) * (each.above - each.below) for each, bent in pairs]

    def split_scores(self, weights: Array) -> tuple[Array, Array]:
        scores = np.zeros_like(self.where.lower)
        for k, (each, looseness) in enumerate(zip(self.enclosures, self.looseness(weights), strict=True)):
            looseness /= each.upper - each.lower + TINY
            if len(self._moving):
                scores[:, self._moving] += np.einsum("bij,bj->bi", each.reach, looseness)
            elif k == 0:
                scores += self.where.half * (looseness @ self.layers[0].magnitudes.T)
        return scores, self.where.middle

    def take(self, chosen: Array) -> Self:
        taken = super().take(chosen)
        taken.enclosures = [each.take(chosen) for each in self.enclosures]
        return taken


def _hold(signs: Array, lower: Array, upper: Array) -> None:
    """Cut the bounds at zero, in place. A range that is all on the wrong side stays there, and holds no point."""
    np.minimum(np.maximum(lower, _FLOORS.take(signs)), upper, out=lower)
    np.maximum(np.minimum(upper, -_FLOORS.take(-signs)), lower, out=upper)


def _sizes(weights: Array) -> Array:
    return np.abs(weights).sum(axis=1, keepdims=True) + TINY
