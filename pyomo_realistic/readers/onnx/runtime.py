"""The user's ONNX model, run by onnxruntime."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import onnx
import pandas as pd

from ...errors import InputError
from ...numerics import Array
from ...predictors.links import Link
from .signature import Signature
from .unlabelled import winners


class Runtime:
    """Gives the tensors named in `outputs`, which may be inner ones.

    The class is the output named `label`. Without one it follows from the outputs, which end in `link`.
    """

    def __init__(
        self,
        model: onnx.ModelProto,
        signature: Signature,
        outputs: Sequence[str],
        *,
        label: str | None = None,
        link: Link = "identity",
    ) -> None:
        declared = {value.name for value in model.graph.output}
        inner = [onnx.helper.make_empty_tensor_value_info(name) for name in outputs if name not in declared]
        # Serialised messages merge when joined, which adds the outputs without a copy of the user's model.
        self._model = model.SerializeToString() + onnx.ModelProto(graph={"output": inner}).SerializeToString()
        self._signature, self._outputs = signature, list(outputs)
        self._label, self._link = label, link
        maps = [node for node in model.graph.node if node.op_type == "ZipMap"]
        self._keys = [
            key for node in maps[:1] for a in node.attribute for key in [*a.ints, *map(bytes.decode, a.strings)]
        ]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_session"}

    def values(self, rows: pd.DataFrame) -> Array:
        results = self._run(self._outputs, rows)
        return np.array([np.concatenate([self._row(part) for part in parts]) for parts in results], float)

    def labels(self, rows: pd.DataFrame) -> Array:
        if self._label is not None:
            return np.array([np.ravel(label)[0] for (label,) in self._run([self._label], rows)])
        return winners(self.values(rows), self._link)

    def _row(self, result: Any) -> Array:
        if isinstance(result, list):  # ZipMap: one mapping from class to probability for each row.
            return np.array([result[0][key] for key in self._keys])
        return result.reshape(self._signature.batch, -1)[0]

    def _run(self, names: list[str], rows: pd.DataFrame) -> Iterator[list[Any]]:
        # One row a run: many files declare a free batch size and yet reshape to a fixed one.
        session = self._session
        try:
            for point in rows.to_numpy(dtype=float):
                yield session.run(names, self._signature.feeds(point))
        except Exception as error:  # onnxruntime's errors share no other base.
            raise InputError(f"onnxruntime cannot run the ONNX model: {error}") from error

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 4
        try:
            return onnxruntime.InferenceSession(self._model, options, providers=["CPUExecutionProvider"])
        except Exception as error:
            raise InputError(f"onnxruntime cannot load the ONNX model: {error}") from error
