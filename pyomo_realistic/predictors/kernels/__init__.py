"""Sums of radial kernels, and a Gaussian process's standard deviation. Inputs are divided by their length scales."""

from .deviation import Deviation, PosteriorDeviation
from .radial import KERNELS
from .sums import KernelSum

__all__ = ["KERNELS", "Deviation", "KernelSum", "PosteriorDeviation"]
