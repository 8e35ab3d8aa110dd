"""The one way to lower a search's bound. The import rules keep it to the proof."""

from ..state import Search


def prove_bound(search: Search, bound: float) -> None:
    search._bound = min(search._bound, bound)
    search.note()
