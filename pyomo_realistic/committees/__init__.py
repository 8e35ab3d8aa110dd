"""Several models of one thing, whose disagreement shows where they are wrong."""

from ..readers import register_reader
from .estimator import Committee
from .processes import Processes, read_processes
from .reading import read_committee

__all__ = ["Committee"]

register_reader(Committee, read_committee)
register_reader(Processes, read_processes)
