"""How the built-in regions pickle: as plain settings and arrays, under a format number."""

from abc import abstractmethod
from typing import Any

from ..errors import UnsupportedError
from ..features import Dated, Feature, Features, Flagged
from .base import Region

FORMAT = 2
_KINDS = {"flagged": Flagged, "dated": Dated}


class StoredRegion(Region):
    #: The attributes that are derived or stored by name. Any others are the user's, and are kept as they are.
    _own: set[str]
    _takes_blanks = True

    @abstractmethod
    def _stored(self) -> dict[str, Any]:
        """The arguments of `_restore`."""

    @abstractmethod
    def _restore(self, *args: Any, **kwargs: Any) -> None:
        """Derive the rest, once `features` is set."""

    def __getstate__(self) -> dict[str, Any]:
        others = {name: value for name, value in vars(self).items() if name not in {*self._own, "_own"}}
        return {"format": FORMAT, "features": plain_features(self.features), "others": others, **self._stored()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        stored = dict(state)
        if stored.pop("format") > FORMAT:
            raise UnsupportedError("This region was stored by a later version of pyomo-realistic. Upgrade to open it.")
        self.features, others = features_from(stored.pop("features")), stored.pop("others")
        self._restore(**stored)
        self._own = set(vars(self))
        vars(self).update(others)


def plain_features(features: Features) -> dict[str, Any]:
    categories = {feature.name: feature.categories for feature in features}
    others = {name: [vars(each) for each in features if type(each) is kind] for name, kind in _KINDS.items()}
    return {"named": features.named, "categories": categories, **others}


def features_from(plain: dict[str, Any]) -> Features:
    others = {fields["name"]: kind(**fields) for name, kind in _KINDS.items() for fields in plain[name]}
    return Features(
        (others.get(pair[0]) or Feature(*pair) for pair in plain["categories"].items()), named=plain["named"]
    )
