"""`RealisticConstraint`: inputs that must stay within a region."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import pyomo.environ as pyo

from ..errors import InputError, InputTypeError
from ..features import Feature, Features
from ..geometry.unions import Union
from ..numerics import Array
from ..regions import Region
from .declarative import Declarative, DeclarativeData, per_index
from .inputs import check_constants, entries_of, match, present_point
from .report import Report, report_on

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
    #: The last solve's `status`, `message`, `objective` and `bound`, and the `point` at which it left the inputs.
    result: dict[str, Any] | None = None

    def build(self, *index: Any) -> None:
        self.region = region = per_index(self.parent_component().arguments["region"], self)
        if not isinstance(region, Region):
            raise InputTypeError(f"region must be a region such as LOFRegion(data), not {type(region).__name__}.")
        self.inputs = match(
            entries_of(self.argument("inputs")), region.features, f"The region of {self.name}", spare=True
        )
        check_constants(self.inputs, region.features, unknown_as_zeros=True)
        outputs = self.argument("outputs")
        targets = [] if outputs is None else list(entries_of(outputs).values())
        if len(targets) != region.n_targets:
            raise InputError(
                f"The region of {self.name} has {region.n_targets} target(s), but {len(targets)} outputs were "
                "given. outputs= goes with HullRegion(data, targets=...)."
            )
        self.entries = [*self.inputs.values(), *targets]
        super().build()

    @property
    def features(self) -> Features:
        """The features of `entries`: the region's own, then its targets."""
        own, count = self.region.features, self.region.n_targets
        return Features([*own, *(Feature(f"target {j}") for j in range(count))], named=own.named) if count else own

    def present_point(self) -> Array | None:
        return present_point(self.entries, self.features, unknown_as_zeros=True)

    def current_result(self) -> dict[str, Any] | None:
        """The result, for as long as the inputs stay as it left them."""
        point: Any = self.present_point()
        return self.result if self.result and np.array_equal(self.result["point"], point) else None

    def answer(self) -> Array | None:
        """The encoded inputs, unless they are left over from before a solve that found nothing."""
        result = self.current_result()
        return None if result and result["objective"] is None else self.present_point()

    def _piece(self) -> int | None:
        point, pieces = self.answer(), self.region.pieces
        if point is None or pieces.anchors is None:
            return None
        depth = Union.of(pieces, np.arange(len(point))).depth(point)
        return int(depth.argmin()) if depth.min() <= 1 + _PLAIN_SLACK else None

    @property
    def anchor(self) -> int | None:
        """The position in the data of the row whose ball holds the answer most deeply, or None."""
        piece, anchors = self._piece(), self.region.pieces.anchors
        return None if piece is None or anchors is None else int(anchors[piece])

    @property
    def centre(self) -> pd.Series | Array | None:
        """The anchor's row in the user's units: a Series if the region has names, else an array."""
        piece, features = self._piece(), self.region.features
        if piece is None:
            return None
        row = features.decode(self.region.pieces.centres[[piece]]).iloc[0]
        return row.rename(self.anchor) if features.named else row.to_numpy(copy=True)

    @property
    def radius(self) -> float | None:
        """The radius of the anchor's ball, in the region's scaled units."""
        piece = self._piece()
        return None if piece is None else float(self.region.pieces.radii[piece])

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


class RealisticConstraint(Declarative):
    """Keeps `inputs` in `region`, for `SolverFactory("realistic")` or the `"realistic.mip"` transformation.

    Args:
        *sets: Index sets, for one constraint at each index.
        inputs: As for `PredictorBlock`. A region with names picks its own columns and ignores the others.
        region: An `LOFRegion`, a `HullRegion` or an `EllipsoidRegion`.
        outputs: For a hull with targets, the predictions that it binds.
    """

    _ComponentDataClass = RealisticConstraintData

    def __init__(self, *sets: Any, inputs: Any, region: Any, outputs: Any = None, **options: Any) -> None:
        super().__init__(sets, options, inputs=inputs, region=region, outputs=outputs)


class ScalarRealisticConstraint(RealisticConstraintData, RealisticConstraint):
    __init__ = RealisticConstraint.__init__
    display = pyo.Block.display


class IndexedRealisticConstraint(RealisticConstraint):
    pass


RealisticConstraint.scalar, RealisticConstraint.indexed = (ScalarRealisticConstraint, IndexedRealisticConstraint)
