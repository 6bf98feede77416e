"""How much less a locus tells of two samples whose own allele frequencies differ."""

from dataclasses import dataclass

import numpy as np

from kinxr.cohorts.glimpse import evenly
from kinxr.kernels.evidence.individuals import own_frequencies
from kinxr.models.settings import FREQUENCY_FLOOR

_MOST_LOCI, _BLOCK_PAIRS = 256, 512


@dataclass(frozen=True)
class AncestryOverlap:
    """A model's frequencies, and their slopes on the components, at a few of its loci."""

    means: np.ndarray
    slopes: np.ndarray

    @classmethod
    def of(cls, means: np.ndarray, slopes: np.ndarray) -> "AncestryOverlap":
        """From (loci, alleles) frequencies and (loci, alleles, components) slopes."""
        loci = evenly(np.flatnonzero((means > 0).sum(axis=1) > 1), _MOST_LOCI)
        return cls(means[loci], slopes[loci])

    def of_pairs(self, ancestry: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The share of the information that is left, for (2, pairs) rows of ancestries.

        It is the squared correlation of a shared copy between the two: for each allele, the
        lower odds over the higher.
        """
        shares = np.ones(columns.shape[1])
        if not self.slopes.size:
            return shares
        present = self.means > 0
        own = own_frequencies(self.means, self.slopes, ancestry, FREQUENCY_FLOOR)[present].T
        own = own.clip(1e-12, 1 - 1e-12)
        logits, weights = np.log(own / (1 - own)), 1 - self.means[present]
        for first in range(0, len(shares), _BLOCK_PAIRS):
            one, other = logits[columns[:, first : first + _BLOCK_PAIRS]]
            shares[first : first + _BLOCK_PAIRS] = np.average(np.exp(-abs(one - other)), 1, weights)
        return shares
