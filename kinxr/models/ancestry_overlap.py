"""How much less a locus tells of two samples whose own allele frequencies differ."""

from dataclasses import dataclass, replace

import numpy as np

from kinxr.cohorts.glimpse import evenly
from kinxr.kernels.evidence.individuals import own_frequencies
from kinxr.kernels.genotypes import table_starts
from kinxr.models.settings import FREQUENCY_FLOOR
from kinxr.models.tables import gather_cells

_MOST_LOCI, _BLOCK_PAIRS = 256, 512
_CORRELATIONS = np.linspace(0, 1, 11)


@dataclass(frozen=True)
class AncestryOverlap:
    """A model's frequencies, and their slopes on the components, at a few of its loci."""

    means: np.ndarray
    slopes: np.ndarray
    for_a_test: np.ndarray | None = None
    """The share of some test's information that is left at each of a few correlations."""

    @classmethod
    def of(cls, means: np.ndarray, slopes: np.ndarray) -> "AncestryOverlap":
        """From (loci, alleles) frequencies and (loci, alleles, components) slopes."""
        loci = evenly(np.flatnonzero((means > 0).sum(axis=1) > 1), _MOST_LOCI)
        return cls(means[loci], slopes[loci])

    def for_test(
        self, sizes: np.ndarray, cells: np.ndarray, kappa: np.ndarray
    ) -> "AncestryOverlap":
        """For a relationship of three kappas against U, at loci with these tables.

        A test that rests on exclusions loses more, since unlike ancestries soften them.
        """
        loci = evenly(np.arange(len(sizes)), _MOST_LOCI)
        starts, counts = table_starts(sizes)[loci], sizes[loci] ** 2
        own = gather_cells(cells, (starts, counts))[0]
        kept, lost = _CORRELATIONS, 1 - _CORRELATIONS
        one, two = kappa[1] * kept + kappa[2] * 2 * kept * lost, kappa[2] * kept**2
        softened = own @ np.array([1 - one - two, one, two])
        roots = np.sqrt(softened.clip(0) * own[:, :1])
        affinities = np.add.reduceat(roots, np.cumsum(counts) - counts)
        distances = -np.log(affinities[affinities[:, 0] > 0]).sum(axis=0)  # Bhattacharyya's
        return replace(self, for_a_test=distances / distances[-1] if distances[-1] > 0 else None)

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
        if self.for_a_test is None:
            return shares
        return np.interp(shares, _CORRELATIONS**2, self.for_a_test)
