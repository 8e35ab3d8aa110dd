"""Each kind of feature, with its way from values to columns and back."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, InputTypeError
from ..numerics import Array, robust_spans
from .tables import listing, parsed, plain, refuse_containers, shown_cell

#: Fills each column of a missing value that the model receives as missing. Anything at or below it is blank, so that
#: a sum of such columns is too. It is finite in float32, which lets a problem hold it as any other constant.
BLANK = -(2.0**120)
#: A blank is this many robust spans from the median: about as far as two random rows are from each other.
_BLANK_DISTANCE = 0.3
_EPOCH, _DAY = pd.Timestamp(0, unit="s", tz="UTC"), pd.Timedelta(1, "D").as_unit("s")


@dataclass(frozen=True)
class Feature:
    """One input. A missing value becomes the category None if there is one, and else `fill` if there is one."""

    name: Hashable
    categories: tuple[Any, ...] | None = None
    fill: Any = None

    @property
    def width(self) -> int:
        return 1 if self.categories is None else len(self.categories)

    @property
    def takes_blanks(self) -> bool:
        return self.fill is not None or None in (self.categories or ())

    def plain_columns(self, value: Any) -> Any:
        """The encoded columns of a finite number or a known label. None means that it takes `encode`."""
        if self.categories is None:
            return np.eye(1, self.width)[0] * float(value) if isinstance(value, Real) and math.isfinite(value) else None
        known = isinstance(value, str | Real) and value in self.categories
        return np.eye(1, self.width, self.categories.index(value))[0] if known else None

    def encode(self, values: pd.Series, *, unknown_as_zeros: bool = False) -> Array:
        refuse_containers(self.name, values)
        missing = values.isna().to_numpy()
        if not missing.any():
            return self._known(values, unknown_as_zeros)
        if not self.takes_blanks:
            raise InputError(
                f"Column {self.name!r} has {missing.sum()} missing (NaN) value(s), the first at row "
                f"position {missing.argmax()}. Drop or fill them."
            )
        columns = np.tile(self.blank_columns(), (len(values), 1))
        if not missing.all():
            stand_ins = np.where(missing, missing.argmin(), np.arange(len(values)))  # Errors keep their row's position.
            columns[~missing] = self._known(values.iloc[stand_ins], unknown_as_zeros)[~missing]
        return columns

    def decode(self, columns: Array) -> Any:
        if self.categories is None:
            return np.where(columns[:, 0] <= BLANK, np.nan, columns[:, 0])
        labels = [*(np.nan if label is None else label for label in self.categories), np.nan]
        return [labels[k] for k in np.where(columns[:, 0] > BLANK, columns.argmax(axis=1), -1).tolist()]

    def blank_columns(self) -> Array:
        """The encoded columns of a missing value, if it `takes_blanks`."""
        if self.categories is not None and None in self.categories:
            return np.eye(1, self.width, self.categories.index(None))[0]
        if isinstance(self.fill, float) and self.fill == BLANK:
            return np.full(self.width, BLANK)
        return self._known(pd.Series([self.fill], dtype=object), False)[0]

    def _known(self, values: pd.Series, unknown_as_zeros: bool) -> Array:
        if self.categories is None:
            return self._numbers(values)[:, None]
        codes = pd.Index(self.categories, dtype=object).get_indexer(values.to_numpy(dtype=object))
        if not unknown_as_zeros and (codes < 0).any():
            raise self.unknown(values.iloc[int(codes.argmin())])
        columns, known = np.zeros((len(codes), self.width)), np.flatnonzero(codes >= 0)
        columns[known, codes[known]] = 1
        return columns

    def unknown(self, label: Any) -> InputError:
        return InputError(
            f"Feature {self.name!r} has no category {plain(label)!r}. "
            f"Its categories are {listing(self.categories or ())}."
        )

    def _numbers(self, values: pd.Series) -> Array:
        if values.dtype.kind in "mMc":
            remedy = ", or name it in an LOFRegion's context" * (values.dtype.kind == "M")
            raise InputTypeError(f"Column {self.name!r} has type {values.dtype}. Convert it to real numbers{remedy}.")
        try:
            numbers = values.to_numpy(dtype=float)
        except (TypeError, ValueError) as error:
            at = int(parsed(values).isna().argmax())
            raise InputError(f"Column {self.name!r} must hold numbers, but has {shown_cell(values, at)}.") from error
        if not np.isfinite(numbers).all():
            raise InputError(
                f"Column {self.name!r} has an infinite value at row position "
                f"{np.isfinite(numbers).argmin()}. Drop or replace it."
            )
        return numbers


@dataclass(frozen=True)
class Flagged(Feature):
    """A number that may be blank in a region's data. A blank is `fill`, with `flag` in a second column."""

    flag: float = 1.0

    @classmethod
    def of(cls, feature: Feature, values: pd.Series) -> "Flagged":
        known = feature.encode(values.dropna())
        flag = _BLANK_DISTANCE * robust_spans(known)[0] or 1.0
        return cls(feature.name, None, float(np.median(known)), float(flag))

    @property
    def width(self) -> int:
        return 2

    def decode(self, columns: Array) -> Any:
        return np.where(columns[:, 1] > self.flag / 2, np.nan, columns[:, 0])

    def blank_columns(self) -> Array:
        return np.array([self.fill, self.flag])

    def _known(self, values: pd.Series, unknown_as_zeros: bool) -> Array:
        return np.column_stack([self._numbers(values), np.zeros(len(values))])


@dataclass(frozen=True)
class Dated(Flagged):
    """A date, as days since 1970. One without a time zone is taken to be in `zone`, and the reverse."""

    zone: str | None = None

    @classmethod
    def of(cls, feature: Feature, values: pd.Series) -> "Dated":
        zone = getattr(values.dtype, "tz", None)
        dated = cls(feature.name, zone=zone and str(zone))
        flagged = Flagged.of(feature, pd.Series(dated._numbers(values.dropna())))
        return cls(feature.name, None, flagged.fill, flagged.flag, dated.zone)

    def plain_columns(self, value: Any) -> Any:
        return None

    def decode(self, columns: Array) -> Any:
        dates = pd.to_datetime(super().decode(columns), unit="D").round("ms")
        return dates.tz_localize("UTC").tz_convert(self.zone) if self.zone else dates

    def _numbers(self, values: pd.Series) -> Array:
        try:
            if values.infer_objects().dtype.kind in "biuf":
                raise TypeError("it holds numbers")
            dates = pd.to_datetime(values, utc=False)
            dates = dates.dt.tz_localize(self.zone or "UTC") if dates.dt.tz is None else dates
        except (TypeError, ValueError) as error:
            raise InputError(f"Column {self.name!r} must hold dates: {error}") from error
        return ((dates - _EPOCH) / _DAY).to_numpy(dtype=float)
