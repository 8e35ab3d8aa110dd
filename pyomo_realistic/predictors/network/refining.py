"""Bounds on single neurons, by back-substitution through the layers before them (CROWN: Zhang and others, 2018).

This is most of a proof's work, so it runs in float32 where that is safe. All values are taken relative to the middle
of the neighbourhood, so that rounding errors shrink with it, and each bound is widened by the most that they can be.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...clock import time_left
from ...geometry.neighbourhoods import Neighbourhoods
from ...numerics import FLOAT32_STEP, Array
from .enclosure import Enclosure
from .layers import Layer

#: Entries in one back-substituted matrix, and in one batch of slopes on the inputs: few enough to stay in cache.
_CHUNK_ENTRIES, _SLOPE_ENTRIES = 50_000, 30_000
#: Multiplications that one layer of one neighbourhood may take.
_MOST_WORK = 2e9
#: The share of the time left that it may take in all. A limit beyond `_LONG` seconds counts as that.
_TIME_SHARE, _LONG = 0.2, 1e6
#: Float32 serves while its errors stay below this share of the ranges, for all but this share of a layer.
_MOST_ERROR, _MOST_BLURRED = 0.02, 0.2
#: No product below this overflows, and all that underflows adds up to less than this share of the largest product.
_LARGEST, _UNDERFLOW = 1e30, 1e-35
#: A layer rounds once for each term of a sum, and at most this many times besides.
_OTHER_ROUNDINGS = 8


class _Envelope(NamedTuple):
    """`w . h <= (w * gain + |w| * spread) . z + |w| . gap`, with `h` and `z` relative to the middle."""

    gain: Array
    spread: Array
    gap: Array


class Refiner:
    """Takes the layers in order: `refine` a layer's bounds, then `pass_through` its enclosure."""

    def __init__(self, layers: Sequence[Layer], where: Neighbourhoods) -> None:
        self._layers, self._where = layers, where.centred()
        self._spare_seconds = (1 - _TIME_SHARE) * min(time_left(), _LONG)
        self._envelopes: list[_Envelope] = []
        self._tries_float32 = True
        self._middle = where.middle @ layers[0].weights + layers[0].bias
        #: For each neuron of the present layer, the sum of the sizes of all the terms in its bounds.
        self._sizes = where.half @ layers[0].magnitudes
        #: The roundings so far; the largest size, and the most that substitution multiplies a weight by, or 1.
        self._roundings, self._size, self._gain = 0, where.half.max(initial=1), _gain(layers[0])

    def pass_through(self, enclosure: Enclosure) -> None:
        layer, following = enclosure.layer, self._layers[len(self._envelopes) + 1]
        top = enclosure.slope * self._middle + enclosure.above
        bottom = enclosure.plain_slope * self._middle + enclosure.below
        bending = np.abs(1 - layer.leak) / 2
        gain = layer.mix(1, (enclosure.slope + enclosure.plain_slope) / 2)
        envelope = _Envelope(gain, (enclosure.slope - enclosure.plain_slope) * bending, (top - bottom) * bending)
        self._envelopes.append(envelope)
        self._middle = layer.mix(self._middle, (top + bottom) / 2) @ following.weights + following.bias
        sizes = (np.abs(envelope.gain) + np.abs(envelope.spread)) * self._sizes + np.abs(envelope.gap)
        self._size = np.max([self._size, self._sizes.max(initial=1), sizes.max(initial=1)])
        self._gain *= _gain(following) * (1 + 2 * np.abs(layer.leak).max(initial=0))
        self._sizes = sizes @ following.magnitudes
        self._roundings += len(layer.bias) + _OTHER_ROUNDINGS

    def refine(self, lower: Array, upper: Array, wanted: Array) -> None:
        """Tighten the wanted neurons' bounds, in place."""
        entries = np.flatnonzero(wanted)
        products = sum(each.weights.size for each in self._layers[: len(self._envelopes)])
        if not len(entries) or len(entries) * products > _MOST_WORK * len(lower):
            return
        owners, neurons = np.divmod(entries, lower.shape[1])
        largest = self._size * self._gain
        if self._envelopes and self._tries_float32 and largest < _LARGEST:
            errors = FLOAT32_STEP / 2 * self._roundings * self._sizes.take(entries) + _UNDERFLOW * largest
            reach = self._reach(owners, neurons, np.float32) + errors
            blurred = np.flatnonzero(~(errors <= _MOST_ERROR * reach.sum(axis=0)))
            reach[:, blurred] = np.fmin(reach[:, blurred], self._reach(owners[blurred], neurons[blurred], np.float64))
            self._tries_float32 = len(blurred) < _MOST_BLURRED * len(entries)
        else:
            reach = self._reach(owners, neurons, np.float64)
        middle = self._middle.take(entries)
        upper[owners, neurons] = high = np.fmin(upper.take(entries), middle + reach[0])
        lower[owners, neurons] = np.minimum(np.fmax(lower.take(entries), middle - reach[1]), high)

    def _reach(self, owners: Array, neurons: Array, kind: type) -> Array:
        """How far each neuron can get above its middle, and how far below."""
        layers, envelopes = self._layers[: len(self._envelopes) + 1], self._envelopes
        if kind is np.float32:
            layers = [layer.single for layer in layers]
            envelopes = [_Envelope(*(part.astype(kind) for part in envelope)) for envelope in envelopes]
        reach = np.full((2, len(owners)), np.inf)
        step = max(64, _SLOPE_ENTRIES // len(self._where.integer) // 2)
        for start in range(0, len(owners), step):
            if time_left() <= self._spare_seconds:  # The bounds so far hold.
                break
            part = slice(start, start + step)
            slopes, intercepts = _substituted(layers, envelopes, owners[part], neurons[part])
            reach[:, part] = self._where.support(slopes, np.tile(owners[part], 2)).reshape(2, -1) + intercepts
        return reach


def _substituted(
    layers: Sequence[Layer], envelopes: list[_Envelope], owners: Array, neurons: Array
) -> tuple[Array, Array]:
    """Slopes on the inputs and intercepts that bound the last layer's neurons, and then their negatives."""
    slopes = np.empty((layers[0].weights.shape[0], 2, len(owners)))
    intercepts = np.zeros((2, len(owners)))
    step = max(32, _CHUNK_ENTRIES // max(layer.weights.shape[0] for layer in layers) // 2)
    for start in range(0, len(owners), step):
        part = slice(start, start + step)
        # At first one row serves both sides: its sign changes only the part of the gain.
        weights = layers[-1].columns(neurons[part])
        for layer, envelope in zip(layers[-2::-1], envelopes[::-1], strict=True):
            gain, spread, gap = (each.take(owners[part], axis=0) for each in envelope)
            sizes = np.abs(weights)
            intercepts[:, part] += np.vecdot(sizes, gap)
            weights *= gain
            sizes *= spread
            if weights.ndim == 2:
                both = np.empty((2, *weights.shape), weights.dtype)
                np.add(sizes, weights, out=both[0])
                np.subtract(sizes, weights, out=both[1])
            else:
                both = np.add(weights, sizes, out=weights)
            weights = layer.backward(both.reshape(2 * len(gain), -1)).reshape(2, len(gain), -1)
        slopes[:, :, part] = (weights if envelopes else np.array([weights, -weights])).transpose(2, 0, 1)
    return slopes.reshape(len(slopes), -1).T, intercepts


def _gain(layer: Layer) -> float:
    return float(layer.magnitudes.sum(axis=0).max(initial=1))
