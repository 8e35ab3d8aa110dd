"""A feature of any type, for a step that is given the user's values as they are: text, dates, labels or numbers."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from ..numerics import Array
from .kinds import Feature
from .tables import refuse_containers

_lock = threading.Lock()


class Vocabulary:
    """The values that have been encoded so far, by their codes from 1 on, and the dtype in which they came."""

    def __init__(self) -> None:
        self.codes: dict[Any, int] = {}
        self.values: list[Any] = [None]
        self.dtype: Any = None
        self.has_numbers = False

    @property
    def least_code(self) -> int:
        """Where labels alone have been seen, a search's point between them stands for a label too."""
        return int(not self.has_numbers and len(self.codes) > (np.nan in self.codes))

    def code(self, value: Any) -> int:
        with _lock:
            if value not in self.codes:
                self.codes[value] = len(self.values)
                self.values.append(value)
            return self.codes[value]

    def share(self, other: "Vocabulary") -> None:
        """From now on, use the other's codes."""
        self.__dict__ = other.__dict__


@dataclass(frozen=True)
class Verbatim(Feature):
    """Two columns: a number and 0, or else 0 and the value's code. A blank has `fill` and a code."""

    vocabulary: Vocabulary = field(default_factory=Vocabulary, compare=False, repr=False)

    @property
    def width(self) -> int:
        return 2

    def plain_columns(self, value: Any) -> Any:
        if isinstance(value, Integral) and self.vocabulary.dtype is None:
            self.vocabulary.dtype = np.dtype(type(value))
        columns = super().plain_columns(value)
        self.vocabulary.has_numbers |= columns is not None
        return columns

    def encode(self, values: pd.Series, *, unknown_as_zeros: bool = False) -> Array:
        refuse_containers(self.name, values)
        dtype = values.infer_objects().dtype
        if self.vocabulary.dtype is None and (dtype.kind in "biu" or isinstance(dtype, pd.CategoricalDtype)):
            self.vocabulary.dtype = dtype
        return super().encode(values)

    def blank_columns(self) -> Array:
        return np.append([self.fill, self.vocabulary.code(np.nan)], np.zeros(self.width - 2))

    def _known(self, values: pd.Series, unknown_as_zeros: bool) -> Array:
        positions, distinct = pd.factorize(values.astype(object))
        return np.array([self._columns(value) for value in distinct], dtype=float).reshape(-1, self.width)[positions]

    def _columns(self, value: Any) -> list[Any]:
        exact = isinstance(value, Real) and math.isfinite(value) and float(value) == value
        self.vocabulary.has_numbers |= bool(exact)
        return [value, 0] if exact else [0, self.vocabulary.code(value)]

    def decode(self, columns: Array) -> Any:
        known, dtype = self.vocabulary.values, self.vocabulary.dtype
        codes = np.clip(np.round(columns[:, 1]), self.vocabulary.least_code, len(known) - 1).astype(int)
        values = pd.Series(columns[:, 0])
        if codes.any():
            pairs = zip(codes.tolist(), columns[:, 0].tolist(), strict=True)
            values = pd.Series([known[code] if code else number for code, number in pairs])
        if isinstance(dtype, pd.CategoricalDtype):
            fits = values.dropna().isin(dtype.categories).all()
        else:
            numbers = dtype is not None and not codes.any() and not (columns[:, 0] % 1).any()
            fits = numbers and (dtype.kind != "b" or values.isin([0, 1]).all())
            dtype = bool if fits and dtype.kind == "b" else np.int64
        return (values.astype(dtype) if fits else values).array


@dataclass(frozen=True)
class Hashed(Verbatim):
    """A label that the model knows by its hash alone. A 0/1 column for each of `hashes` follows the other two."""

    hashes: tuple[int, ...] = ()
    hash_of: Callable[[Any], int] = field(default=hash, compare=False, repr=False)

    @property
    def width(self) -> int:
        return 2 + len(self.hashes)

    def plain_columns(self, value: Any) -> Any:
        return None

    def blank_columns(self) -> Array:
        return np.array(self._columns(self.fill), dtype=float)

    def decode(self, columns: Array) -> Any:
        labels = super().decode(columns)
        return pd.array([round(label) if isinstance(label, float) else label for label in labels], dtype=object)

    def _columns(self, value: Any) -> list[Any]:
        own = self.hash_of(value) if self.hashes else None
        return [*super()._columns(value), *(own == known for known in self.hashes)]
