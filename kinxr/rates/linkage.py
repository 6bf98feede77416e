"""How linkage enters error rates: the order of the loci, and each relationship's chain."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import xarray as xr

from kinxr.messages import notice, some
from kinxr.models.maps import map_order, require_real_map
from kinxr.models.pedigree import SharingChain
from kinxr.models.ratios import Ratio
from kinxr.models.relationships import required_chain, sharing_chain


@dataclass(frozen=True)
class Linkage:
    """The order of some loci, and the chains of the relationships for which it matters."""

    order: np.ndarray
    morgans: np.ndarray
    chains: dict[str, SharingChain]
    description: str
    every_chain: dict[str, SharingChain] = field(default_factory=dict)
    """If Λ itself is linked, the chain of every relationship that is scored or drawn."""

    @classmethod
    def for_scoring(cls, model: xr.Dataset, names: Iterable[str]) -> "Linkage":
        """The linkage of the linked Λ, which needs a real map and pedigrees."""
        require_real_map(model)
        every = {name: required_chain(model, name) for name in names}
        return replace(cls.of(model, every, True), every_chain=every)

    def changes(self, ratio: Ratio) -> bool:
        """Whether a test's Λ differs from the ordinary one."""
        return bool(self.every_chain) and any(
            name in self.chains for term in ratio.terms for name in term
        )

    def only(self, kept: np.ndarray) -> "Linkage":
        """The same, for the loci that a mask keeps."""
        places = np.flatnonzero(kept[self.order])
        morgans = np.add.reduceat(self.morgans[: places[-1] + 1], np.append(0, places[:-1] + 1))
        return replace(self, order=self.order[places], morgans=morgans)

    @classmethod
    def of(cls, model: xr.Dataset, truths: Iterable[str], linked: bool) -> "Linkage":
        found = {name: sharing_chain(model, name) for name in truths if linked}
        if bare := [name for name, chain in found.items() if chain is None]:
            notice(
                f"Kappas do not say how {some(bare)} behaves under linkage, so its loci are taken "
                "as independent, which understates its error rates. Give a pedigree for it."
            )
        chains = {name: chain for name, chain in found.items() if chain and len(chain.start) > 1}
        if not linked:
            description = "ignored"
        elif not chains:
            description = "ignored: kappas only" if bare else "no effect"
        else:
            description = str(model.attrs["map"])
        return cls(*map_order(model), chains, description)
