"""From a fitted model to a `Predictor`. The only part that knows a framework, and imports it lazily."""

from .registry import read_predictor, register_reader, takes_input_shape

__all__ = ["read_predictor", "register_reader", "takes_input_shape"]
