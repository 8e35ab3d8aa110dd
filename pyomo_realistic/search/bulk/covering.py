"""The first cells of a family: each copy's realistic decisions, cut wherever a traced function bends."""

import numpy as np

from ...clock import on_time
from ...numerics import Array
from ...predictors.function import Trace
from ...problem.family import Call, Family, Within
from .cells import Cells
from .template import Template


def first_cells(family: Family) -> tuple[Template, Cells, Cells]:
    """Cells that cover each copy's realistic decisions, and others that hold its fallbacks. None is bounded yet."""
    pairs = [(call, trace) for call in on_time(family.calls) if (trace := _trace(family, call)) is not None]
    template = Template(family, [call for call, _ in pairs])
    whole, line = _between_bends(family, [trace for _, trace in pairs]), template.line()
    held = [whole.cut(*_at_fallbacks(family, own)) for own in family.regions if own.cases.fallbacks is not None]
    fallbacks = Cells.joined([whole.take(np.arange(0)), *held])
    if line is None or line.slices is None:
        return template, whole, fallbacks
    column, copies = line.slices.union.balls.columns, line.slices.owners
    ends = np.array(line.slices.union.intervals())[..., None]
    ends = np.clip(ends, line.cases.lower[:, column][copies], line.cases.upper[:, column][copies])
    return template, whole.cut(copies, *np.clip(ends, family.lower[copies], family.upper[copies])), fallbacks


def _trace(family: Family, call: Call) -> Trace | None:
    """None unless the function takes the only decision and constants, and is piecewise linear."""
    slots, values = call.inputs
    if len(family.decisions) > 1 or slots[slots >= 0].tolist() != family.decisions.tolist():
        return None
    box = np.where(slots >= 0, [family.lower, family.upper], values)
    return call.function.trace(box[0], box[1], int(slots.argmax()))


def _between_bends(family: Family, traces: list[Trace]) -> Cells:
    """Each copy's box, cut wherever one of its traces bends."""
    if not traces:
        return Cells.unbounded(np.arange(len(family)), family.lower, family.upper, np.empty((len(family), 3, 0)))
    copies, starts = (np.concatenate([trace[k] for trace in traces]) for k in range(2))
    tables = [np.stack(np.broadcast_arrays(t.values, t.slopes, t.starts[:, None]), axis=1) for t in traces]
    if len(traces) > 1:
        order = np.lexsort((starts, copies))
        source = np.repeat(np.arange(len(traces)), list(map(len, tables)))[order]
        copies, starts = copies[order], starts[order]
        tables = [np.concatenate([own[np.cumsum(source == k) - 1] for k, own in enumerate(tables)], axis=2)]
    ends, lasts = np.nextafter(np.roll(starts, -1), -np.inf), np.flatnonzero(np.diff(copies, append=-1))
    ends[lasts] = family.upper[copies[lasts], 0]
    cells, filled = Cells.unbounded(copies, starts[:, None], ends[:, None], tables[0]), starts <= ends
    return cells if filled.all() else cells.take(filled)


def _at_fallbacks(family: Family, region: Within) -> tuple[Array, Array, Array]:
    """The copies that may take the region's fallback, and their boxes with its decisions held there."""
    cases, inputs, _ = region
    assert cases.fallbacks is not None
    columns, own = np.nonzero(inputs.slots[:, None] == family.decisions)
    box = np.where(inputs.slots >= 0, cases.fallbacks, [inputs.values] * 2)
    ends = np.array([family.lower, family.upper])
    box[..., columns] = ends[..., own]
    copies = np.flatnonzero(cases.meets_fallback(np.arange(len(family)), box[0], box[1]))
    ends[..., own] = np.clip(cases.fallbacks[:, columns], *box[..., columns])
    return copies, ends[0, copies], ends[1, copies]
