"""Finding a sex chromosome that has only a number for a name, as PLINK's 23 has.

One sex is homozygous all along it, which the linked likelihood would read as two shared copies.
"""

import numpy as np

from kinxr.kernels.evidence.disequilibrium import count_heterozygotes

_FEWEST_LOCI, _FEWEST_HETEROZYGOTES, _FEWEST_CHROMOSOMES = 30, 10, 3
# A sample lacks heterozygotes if it has under this share of the usual rate.
_HOMOZYGOUS = 0.15
_EXCESS_SHARE = 0.1


class Heterozygotes:
    """Counts each sample's calls and heterozygotes, on the chromosomes that have enough loci."""

    def __init__(self, chromosome: np.ndarray, n_samples: int) -> None:
        numbers, sizes = np.unique(chromosome, return_counts=True)
        self._counts = {
            int(own): np.zeros((2, n_samples)) for own in numbers[sizes >= _FEWEST_LOCI]
        }

    def add(self, chromosome: np.ndarray, dosages: np.ndarray, called: np.ndarray) -> None:
        """Take (loci, samples) dosages, and the chromosome of each locus."""
        for number in self._counts.keys() & set(chromosome.tolist()):
            own = chromosome == number
            count_heterozygotes(self._counts[number], dosages[own], called[own])

    def homozygous_shares(self) -> dict[int, float]:
        """For each chromosome that can show it, the share of samples without heterozygotes."""
        shares = {}
        for number, (called, heterozygous) in self._counts.items():
            expected = called * np.quantile(heterozygous / np.maximum(called, 1), 0.9)
            if (telling := expected >= _FEWEST_HETEROZYGOTES).any():
                shares[number] = float(np.mean((heterozygous < _HOMOZYGOUS * expected)[telling]))
        return shares


def hemizygous_chromosomes(shares: dict[int, float]) -> list[int]:
    """Those on which many more samples are homozygous than inbreeding makes on the others."""
    if len(shares) < _FEWEST_CHROMOSOMES:
        return []
    usual = np.median(list(shares.values()))
    return [number for number, share in shares.items() if share > 2 * usual + _EXCESS_SHARE]
