"""`RealisticConstraint`: inputs that must stay within a region."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyomo.environ as pyo

from ..errors import InputError, InputTypeError
from ..features import Feature, Features, listing
from ..geometry.unions import Union
from ..numerics import Array
from ..regions import Region
from .declarative import Declarative, DeclarativeData, per_index, varies
from .frames import FrameRows
from .inputs import Row, entries_of
from .overview import overview_of
from .report import Report, report_on
from .standing import Standing, standing
from .values import is_symbolic

#: By how much a plain solver's answer may miss its ball, in radii.
_PLAIN_SLACK = 1e-5


class RealisticConstraintData(DeclarativeData):
    """One region around one set of inputs.

    Attributes:
        inputs: A mapping from each of the region's features to the entry that was given for it.
        region: The region.
    """

    inputs: dict[Hashable, Any]
    region: Region
    #: The decision that `otherwise` allows, by feature.
    fallback: dict[Hashable, Any] | None = None
    lenient = True
    #: The last solve's `status`, `message`, `objective` and `bound`, and the `point` at which it left the inputs.
    result: dict[str, Any] | None = None

    def build(self, *index: Any) -> None:
        self.region = region = per_index(self.parent_component().arguments["region"], self)
        if not isinstance(region, Region):
            raise InputTypeError(f"region must be a region such as LOFRegion(data), not {type(region).__name__}.")
        self.inputs = self.matched(entries_of(self.argument("inputs")), region.features, "region", spare=True)
        outputs = self.argument("outputs")
        targets = [] if outputs is None else list(entries_of(outputs).values())
        if len(targets) != region.n_targets:
            raise InputError(
                f"The region of {self.name} has {region.n_targets} target(s), but {len(targets)} outputs were "
                "given. outputs= goes with HullRegion(data, targets=...)."
            )
        self.entries = [*self.inputs.values(), *targets]
        self.fallback = self._fallback(self.argument("otherwise"))
        super().build()

    def _fallback(self, otherwise: Any) -> dict[Hashable, Any] | None:
        """The values by feature. Those for the context say nothing, and a frame may have other columns too."""
        if otherwise is None:
            return None
        if self.region.n_targets:
            raise InputError(f"{self.name} takes no otherwise, because its hull binds the predictions too.")
        if not isinstance(otherwise, Mapping | pd.Series):
            raise InputTypeError(f"otherwise must be a mapping from column to value, not {type(otherwise).__name__}.")
        values, features = entries_of(otherwise), self.region.features
        names = dict(zip(self.inputs, features.names, strict=True))
        unknown = [key for key in values if key not in names]
        if len(unknown) == len(values) or (unknown and not isinstance(values, Row)):
            raise InputError(
                f"otherwise names {listing(unknown) or 'nothing'}, but the region's columns are {listing(names)}."
            )
        keys = {names[key]: key for key in values if key in names and names[key] not in self.region.context}
        self.parent_component().known["otherwise"] = keys
        return _checked_fallback({name: values[key] for name, key in keys.items()})

    @property
    def features(self) -> Features:  # type: ignore[override]
        """The features of `entries`: the region's own, then its targets."""
        own, count = self.region.features, self.region.n_targets
        return Features([*own, *(Feature(f"target {j}") for j in range(count))], named=own.named) if count else own

    def current_result(self) -> dict[str, Any] | None:
        """The result, for as long as the inputs stay as it left them."""
        point: Any = self.present_point()
        return self.result if self.result and np.array_equal(self.result["point"], point) else None

    def answer(self) -> Array | None:
        """The encoded inputs, unless they are left over from before a solve that found nothing."""
        result = self.current_result()
        return None if result and result["objective"] is None else self.present_point()

    def standing(self) -> Standing | None:
        point = self.answer()
        return None if point is None else standing([self], point[None], self)

    def _ball(self) -> tuple[int, float] | None:
        """The anchor and the radius of the ball that holds the answer most deeply."""
        own = self.standing()
        if own is None or (pieces := own.cases.base.pieces).anchors is None or not own.cases.near[0]:
            return None
        (point,) = own.cases.in_base(np.zeros(1, dtype=int), own.points)
        depth = Union.of(pieces, np.arange(len(point))).depth(point)
        anchors, piece = getattr(self.region, "anchors", pieces.anchors), depth.argmin()
        return (int(anchors[piece]), float(pieces.radii[piece])) if depth[piece] <= 1 + _PLAIN_SLACK else None

    @property
    def anchor(self) -> int | None:
        """The position in the data of the row whose ball holds the answer most deeply, or None."""
        return (self._ball() or (None,))[0]

    @property
    def centre(self) -> pd.Series | Array | None:
        """The anchor's row in the user's units: a Series if the region has names, else an array."""
        anchor, features = self.anchor, self.region.features
        if anchor is None:
            return None
        row = features.decode(self.region.points[[anchor]]).iloc[0]
        return row.rename(anchor) if features.named else row.to_numpy(copy=True)

    @property
    def radius(self) -> float | None:
        """The radius of the anchor's ball, in the region's scaled units."""
        return (self._ball() or (None, None))[1]

    def score(self) -> float:
        """The region's score of the answer: for an `LOFRegion`, its true LOF."""
        point = self.answer()
        if point is None:
            raise InputError(f"{self.name} has no answer to score. Solve the model first.")
        return float(self.region.scores(point[None])[0])

    def report(self, rows: int = 3, *, targets: Any = None) -> Report:
        """The answer beside its anchor and its `rows` nearest real rows, to print or to show in a notebook.

        Args:
            rows: The number of nearest rows.
            targets: What was measured at each row of the region's data, in its order. With several predictors, a
                mapping from block to that. The report then compares the prediction with its neighbours'
                measurements, and finds the best real row that meets the model's constraints.
        """
        return report_on(self, rows, targets)


def _checked_fallback(fallback: dict[Hashable, Any]) -> dict[Hashable, Any]:
    for name, value in fallback.items():
        if isinstance(value, dict) or (is_symbolic(value) and value.is_potentially_variable()):
            raise InputTypeError(f"otherwise must give {name!r} a number, a label or a Param, not a variable.")
    return fallback


class RealisticConstraint(Declarative):
    """Keeps `inputs` in `region`, for `SolverFactory("realistic")` or the `"realistic.mip"` transformation.

    Args:
        *sets: Index sets, for one constraint at each index.
        inputs: As for `PredictorBlock`. A region with names picks its own columns and ignores the others.
        region: An `LOFRegion`, a `HullRegion` or an `EllipsoidRegion`.
        outputs: For a hull with targets, the predictions that it binds.
        otherwise: A decision that is always allowed, such as the status quo: a mapping from column to value, a rule
            that gives one, or a frame with a row for each index. A blank or None means that an index has none.
    """

    _ComponentDataClass = RealisticConstraintData

    def __init__(
        self, *sets: Any, inputs: Any, region: Any, outputs: Any = None, otherwise: Any = None, **options: Any
    ) -> None:
        super().__init__(sets, options, inputs=inputs, region=region, outputs=outputs, otherwise=otherwise)

    def _differs_only_in_rows(self) -> bool:
        region, outputs, otherwise = map(self.arguments.get, ("region", "outputs", "otherwise"))
        shares_the_rest = not varies(region) and outputs is None and isinstance(otherwise, FrameRows | None)
        return super()._differs_only_in_rows() and shares_the_rest

    def _build_like(self, first: RealisticConstraintData, blocks: dict[Any, RealisticConstraintData]) -> None:
        super()._build_like(first, blocks)
        for block in blocks.values():
            block.__dict__.update(region=first.region, entries=list(block.inputs.values()))
        if first.fallback is not None:
            rows = self.arguments["otherwise"].rows(self, list(blocks), "otherwise", self.known["otherwise"])
            for block, row in zip(blocks.values(), rows, strict=True):
                block.__dict__["fallback"] = _checked_fallback(row)


class ScalarRealisticConstraint(RealisticConstraintData, RealisticConstraint):
    __init__ = RealisticConstraint.__init__
    display = pyo.Block.display


class IndexedRealisticConstraint(RealisticConstraint):
    def report(self, rows: int = 3, *, targets: Any = None) -> Report:
        """A report whose `table` has a row for each index: the decision, the prediction, the score and the status.

        With `targets`, as for one index, it also has the mean of what was measured at the `rows` nearest real rows.
        """
        return overview_of(self, rows, targets)


RealisticConstraint.scalar = ScalarRealisticConstraint
RealisticConstraint.indexed = IndexedRealisticConstraint
