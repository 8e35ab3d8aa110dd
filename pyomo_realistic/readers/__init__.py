"""From a fitted model to a `Predictor`. The only part that knows a framework, and imports it lazily."""

from .registry import read_for_inputs, read_predictor, register_reader

__all__ = ["read_for_inputs", "read_predictor", "register_reader"]
