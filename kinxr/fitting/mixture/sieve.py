"""Which pairs become candidates, first by the scan's sharing and then by their likelihoods.

Strangers and remote kin are alike, and so many that the least misfit among them would outweigh all
the close kin. So few of them are let in. The fit allows for the kin that are left out with them.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from kinxr.fitting.mixture.census import Levels
from kinxr.fitting.mixture.surfaces import Surfaces, tempering

_FOURTH_DEGREE = 1 / 8
# About so many strangers are admitted, and so many of their pair-loci are scored to find them.
_ADMITTED, _SCORED = 1000, 1e7


@dataclass(frozen=True)
class Sieve:
    """That of one population."""

    levels: Levels
    cuts: np.ndarray
    """The sharing that a pair of each level must exceed to be scored, beyond the ``offset``."""
    offset: float
    """What strangers seem to share, if the model does not say so itself."""
    support: float
    """What the Λ of its likeliest class against U must then exceed."""

    @classmethod
    def of(cls, levels: Levels, scale: float, offset: float, n_pairs: int, n_loci: int) -> "Sieve":
        """Where the null has a scale, among so many pairs.

        One rare allele can decide the sharing of a small panel. Scoring is cheap there, and more
        is left to the likelihood.
        """
        wanted = np.array([max(_SCORED / n_loci, _ADMITTED), _ADMITTED])
        first, second = -ndtri(np.minimum(wanted / n_pairs, 0.5))
        noise = np.sqrt(tempering(levels.information, scale) / levels.information)
        return cls(levels, np.maximum(first * noise, _FOURTH_DEGREE), offset, second**2 / 2)

    def passes(self, pairs: np.ndarray, sharing: np.ndarray) -> np.ndarray:
        return sharing - self.offset > self.cuts[self.levels.step[pairs].sum(axis=1)]

    def admits(self, surfaces: Surfaces) -> np.ndarray:
        return surfaces.support > self.support
