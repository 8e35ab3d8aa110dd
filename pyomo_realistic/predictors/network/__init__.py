"""Feed-forward networks."""

from .layers import Layer
from .network import Network

__all__ = ["Layer", "Network"]
