"""Polyak steps on the constraints' multipliers, aimed just below the value that closes a neighbourhood."""

from dataclasses import dataclass

import numpy as np

from ...numerics import SOLVER_GAP, TINY, Array

# A multiplier's size is its constraint's spread times itself, as a share of the objective's span.
_FIRST_SIZE, _IDLE_SIZE, _LEAST_SIZE = 1e-4, 1e-3, 1e-12
#: A multiplier keeps at least this share of itself in one step.
_LEAST_KEPT = 1e-3
#: The pace grows after a better bound and shrinks after a worse one, within limits.
_FASTER, _SLOWER, _PACES = 1.2, 0.75, (0.01, 1.5)
#: Steps aim this share of the span below the goal.
_OVERSHOOT = 0.02
#: A rise aims to lower the bound by at most this share of the span.
_MOST_DROP = 0.3


@dataclass
class Multipliers:
    """Each field has an entry for each neighbourhood. `spreads` are the constraints' half ranges there."""

    values: Array
    spreads: Array
    goal: Array
    span: Array
    heading: Array
    pace: Array

    @classmethod
    def starting(cls, values: Array, spreads: Array, goal: Array, ceiling: Array, unit: float) -> "Multipliers":
        """The objective, whose unit is `unit`, is at most `ceiling`, and a bound at `goal` closes."""
        span = np.where(np.isfinite(ceiling - goal) & (ceiling - goal > SOLVER_GAP * unit), ceiling - goal, unit)
        spreads = np.where(spreads > 0, spreads, np.inf)
        values = np.maximum(values, _FIRST_SIZE * span[:, None] / spreads)
        return cls(values, spreads, goal, span, np.zeros_like(values), np.ones(len(values)))

    def move(self, excess: Array, bound: Array, better: Array) -> None:
        span, slope = self.span[:, None], excess / self.spreads
        # A multiplier that is as good as zero cannot fall, so its constraint does not shorten the step.
        slope *= (slope > 0) | (self.values > _IDLE_SIZE * span / self.spreads)
        # Camerini, Fratta and Maffioli's deflection damps the zigzag between two facets.
        against = np.minimum((slope * self.heading).sum(axis=1), 0) / ((self.heading**2).sum(axis=1) + TINY)
        self.heading = slope - against[:, None] * self.heading
        self.pace = np.clip(self.pace * np.where(better, _FASTER, _SLOWER), *_PACES)
        drop = np.where(np.isfinite(bound - self.goal), np.maximum(bound - self.goal, 0), self.span)
        # A bound far above the ceiling comes from steps that were too long, so it must not lengthen the next rise.
        drop = np.where(self.heading > 0, np.minimum(drop, _MOST_DROP * self.span)[:, None], drop[:, None])
        stride = (drop + _OVERSHOOT * span) * (self.pace / ((self.heading**2).sum(axis=1) + _LEAST_SIZE))[:, None]
        least = _LEAST_KEPT * self.values + _LEAST_SIZE * span / self.spreads
        self.values = np.maximum(self.values + stride * self.heading / self.spreads, least)
