"""Error models in which each gene copy may be misread, and at most one drops out."""

import abc
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kinxr.checks import check_rate
from kinxr.kernels.genotypes import genotype_alleles
from kinxr.messages import KinxrError, some
from kinxr.models.errors import ErrorModel


class Miscall(ErrorModel):
    """The base of the allele-level models. Subclass it to make another."""

    @abc.abstractmethod
    def allele_errors(
        self, alleles: np.ndarray, frequencies: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray | float]:
        """For one locus: the miscall rate, (true, read) weights among miscalls, and dropout."""

    def matrices(self, alleles: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
        n_loci, n_alleles = alleles.shape
        if n_alleles == 1:
            return np.ones((n_loci, 1, 1))
        same = np.eye(n_alleles)
        read, dropout = np.empty((n_loci, n_alleles, n_alleles)), np.empty((n_loci, n_alleles))
        for locus in range(n_loci):
            rate, weights, dropout[locus] = self.allele_errors(alleles[locus], frequencies[locus])
            if rate > 1 or dropout[locus].max() > 0.5:
                raise KinxrError(
                    f"{self} gives chances above 1 for alleles {some(alleles[locus])}."
                )
            weights = np.where(same, 0, weights)
            read[locus] = (1 - rate) * same + rate * weights / weights.sum(axis=1, keepdims=True)
        low, high = genotype_alleles(n_alleles)
        first, second = read[:, low], read[:, high]
        lose_first, lose_second = dropout[:, low, None], dropout[:, high, None]
        both = first[:, :, low] * second[:, :, high]
        both += (low != high) * first[:, :, high] * second[:, :, low]
        observed = (1 - lose_first - lose_second) * both
        observed[:, :, low == high] += lose_first * second + lose_second * first
        return observed


@dataclass(frozen=True)
class Microhaplotype(Miscall):
    """Error at haplotypes labelled by their sequence, such as ``ACG``. It suits SNPs too.

    Parameters
    ----------
    miscall_rate
        The chance that a gene copy is read as another haplotype.
    dropout_rate
        The chance that a gene copy is not read.
    per_snp_rate
        Whether ``miscall_rate`` applies to each position rather than to the whole haplotype.
    decay
        Each further differing position makes a miscall this many times as likely.
    """

    miscall_rate: float = 0.005
    dropout_rate: float = 0.005
    per_snp_rate: bool = False
    decay: float = 0.2

    def __post_init__(self) -> None:
        check_rate("miscall rate", self.miscall_rate)
        check_rate("dropout rate", self.dropout_rate, 0.5)
        check_rate("decay", self.decay)

    def problem(self, alleles: Sequence[str]) -> str | None:
        numbered = all(allele.isdecimal() for allele in alleles) and set("".join(alleles)) - set(
            "01"
        )
        return (
            f"Microhaplotypes are labelled by sequence, not {some(alleles)}" if numbered else None
        )

    def allele_errors(
        self, alleles: np.ndarray, frequencies: np.ndarray
    ) -> tuple[float, np.ndarray, float]:
        differences = np.array(
            [
                [sum(x != y for x, y in itertools.zip_longest(a, b)) for b in alleles]
                for a in alleles
            ]
        )
        rate = self.miscall_rate * (max(map(len, alleles)) if self.per_snp_rate else 1)
        return rate, _decaying(differences, self.decay), self.dropout_rate


@dataclass(frozen=True)
class Microsatellite(Miscall):
    """Error at alleles labelled by their length.

    Parameters
    ----------
    miscall_rate
        The chance that a gene copy is read as another length.
    miscall_decay
        Each further step of length makes a miscall ``1 - miscall_decay`` times as likely. A step
        is the smallest gap between two alleles.
    dropout_rate
        The chance that a gene copy of at most average length is not read.
    dropout_scale_factor
        The share by which dropout grows for each standard deviation above the mean length.
    """

    miscall_rate: float = 0.005
    miscall_decay: float = 0.8
    dropout_rate: float = 0.01
    dropout_scale_factor: float = 0.25

    def __post_init__(self) -> None:
        check_rate("miscall rate", self.miscall_rate)
        check_rate("miscall decay", self.miscall_decay)
        check_rate("dropout rate", self.dropout_rate, 0.5)
        check_rate("dropout scale factor", self.dropout_scale_factor, np.inf)

    def problem(self, alleles: Sequence[str]) -> str | None:
        lengths = all(allele.replace(".", "", 1).isdecimal() for allele in alleles)
        if lengths and len(set(map(float, alleles))) == len(alleles):
            return None
        return f"Microsatellite alleles are labelled by length, not {some(alleles)}"

    def allele_errors(
        self, alleles: np.ndarray, frequencies: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        lengths = alleles.astype(float)
        steps = np.abs(lengths[:, None] - lengths) / np.diff(np.sort(lengths)).min()
        excess = lengths - frequencies @ lengths
        deviations = np.maximum(excess, 0) / np.sqrt(frequencies @ excess**2)
        dropout = self.dropout_rate * (1 + self.dropout_scale_factor * deviations)
        return self.miscall_rate, _decaying(steps, 1 - self.miscall_decay), dropout


def _decaying(distances: np.ndarray, decay: float) -> np.ndarray:
    """Weights counted from each allele's nearest neighbour, so that no row is ever all zero."""
    apart = np.where(np.eye(len(distances)), np.inf, distances)
    return decay ** (apart - apart.min(axis=1, keepdims=True))


@dataclass(frozen=True)
class HetMiscall(Miscall):
    """Heterozygotes read as homozygotes, as at low read depth.

    Parameters
    ----------
    rate
        The chance that a heterozygote is read as one of its two homozygotes.
    smidge
        A small chance shared among the calls that would otherwise be impossible.
    """

    rate: float
    smidge: float = 0.001

    def __post_init__(self) -> None:
        check_rate("miscall rate", self.rate)
        check_rate("smidge", self.smidge)

    def allele_errors(
        self, alleles: np.ndarray, frequencies: np.ndarray
    ) -> tuple[float, np.ndarray, float]:
        return 0.0, np.ones((len(alleles), len(alleles))), self.rate / 2

    def matrices(self, alleles: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
        observed = super().matrices(alleles, frequencies)
        empty = observed == 0
        observed += empty * self.smidge / np.maximum(empty.sum(axis=2, keepdims=True), 1)
        return observed / observed.sum(axis=2, keepdims=True)
