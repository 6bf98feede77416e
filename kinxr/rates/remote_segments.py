"""The short segments that unrelated members of one population share, from remote ancestors.

They are what is left of linkage disequilibrium after pruning. They hardly move the ordinary Λ, but
the linked Λ looks for segments, so its false pairs are mostly those that share a few of these.
"""

from typing import NamedTuple

import numpy as np

from kinxr.models.pedigree import SharingChain

SHORT_AGE = 20
"""In generations. Such segments are 2.5 cM long, about as long as the gaps that pruning leaves."""


class RemoteSegments(NamedTuple):
    """The share of an unrelated pair's genome that lies in segments of each age."""

    long: float = 0.0
    short: float = 0.0
    long_age: int = 0
    """Ancestors t generations back leave segments of 1 / 2t Morgans."""

    @property
    def chain(self) -> SharingChain:
        """Segments of each age start and end on their own. A copy is shared within any of them."""
        ages = [own for own in ((self.long, self.long_age), (self.short, SHORT_AGE)) if own[0] > 0]
        start, rates = np.ones(1), np.zeros((1, 1))
        for share, age in ages:
            own = np.array([1 - share, share])
            rates = np.kron(rates, np.eye(2)) + np.kron(
                np.eye(len(start)), 2 * age * (own - np.eye(2))
            )
            start = np.kron(start, own)
        return SharingChain(np.minimum(np.arange(len(start)), 1), start, rates)

    def chances(self, chances: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """The (outcomes, shared copies) chances, changed so that each locus's are as before in all.

        Allele frequencies are those of today's population, and so already hold this sharing.
        """
        outside = np.maximum(chances[:, 0] - self.chain.kappa[1] * chances[:, 1], 0)
        outside /= np.add.reduceat(outside, starts[:-1]).repeat(np.diff(starts))
        return np.column_stack([outside, chances[:, 1:]])
