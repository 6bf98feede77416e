"""Faults of the input files that only their genotypes show, and that would pass for biology."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy.special import chdtrc

from kinxr.cohorts.glimpse import Glimpse, count_alleles_in, evenly
from kinxr.execution.reader import read_text
from kinxr.messages import KinxrError, some

_MOST_LOCI, _MOST_SAMPLES = 2048, 512
# A count that is expected to be this large is 0 by chance once in 500 million.
_EXPECTED = 20
# A few reference calls survive in merged files, as those that a caller considered and rejected.
_STRAYS = 0.05
_CHANCE = 1e-6
_Test = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, bool]]


@dataclass(frozen=True)
class GenotypeClasses:
    """Looks for a whole class of genotypes that a cohort's hard calls lack."""

    glimpse: Glimpse
    loci: np.ndarray
    sample_ids: np.ndarray

    @classmethod
    def of(cls, cohort: xr.Dataset, loci: np.ndarray) -> "GenotypeClasses":
        return cls(Glimpse.of(cohort, calls_only=True), loci, read_text(cohort, "sample_id"))

    def require_reference_calls(self) -> None:
        """Refuse samples whose 0/0 calls are all missing, as in files that list only variants."""
        if (lacking := self._confirmed(_without_reference_calls)) is not None:
            whose = "The input has"
            if not lacking.all():
                ids = evenly(self.sample_ids, _MOST_SAMPLES)[lacking]
                whose = f"Some samples ({some(ids, 3)}) have"
            raise KinxrError(
                f"{whose} no homozygous-reference calls (0/0) and many missing ones, as files do "
                "that list only each sample's variants. Genotype the samples jointly, or read "
                "absent calls as 0/0 with --missing-to-ref."
            )

    def other_fault(self) -> str:
        """Which class is never called although it should be common, in a sentence, or nothing."""
        if (lacking := self._confirmed(_absent_classes)) is None:
            return ""
        names = ["homozygotes of the first allele", "heterozygotes", "homozygotes of other alleles"]
        return (
            f"The input has no {' and no '.join(np.array(names)[lacking])}, though its allele "
            "frequencies imply many. Kin finding needs all three classes of diploid genotype: "
            "check how the file codes them, and its missing calls, with `kinxr info`."
        )

    def _confirmed(self, test: _Test) -> np.ndarray | None:
        """The first loci are cheap to read, and those all along the genome are a fair sample."""
        samples = evenly(np.arange(len(self.sample_ids)), _MOST_SAMPLES)
        for loci in (self.loci[: _MOST_LOCI // 4], evenly(self.loci, _MOST_LOCI)):
            if not self.glimpse.readers:
                return None
            calls = self.glimpse.read(loci, samples)
            copies = np.where(calls[:, :, 0] < 0, -1, (calls > 0).sum(axis=2, dtype=np.int8))
            found, are_seen = test(copies, calls[:, :, 0] != calls[:, :, 1])
            if are_seen or len(loci) == len(self.loci):
                break
        return found if found.any() else None


def _expected_classes(copies: np.ndarray) -> np.ndarray:
    """(loci, 3): the chances of 0, 1 and 2 copies, were each locus's alleles paired at random."""
    n, others = 2 * (copies >= 0).sum(axis=1), copies.clip(0).sum(axis=1)
    first = n - others
    ways = np.column_stack([first * (first - 1), 2 * first * others, others * (others - 1)])
    return ways / np.maximum(n * (n - 1), 1)[:, None]


def _without_reference_calls(copies: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, bool]:
    """Which samples lack them, and whether all plainly have some."""
    found, missing = (copies == 0).sum(axis=0), (copies < 0).sum(axis=0)
    expected = _expected_classes(copies)[:, 0] @ (copies >= 0)

    def lack(found: np.ndarray, expected: np.ndarray, missing: np.ndarray) -> np.ndarray:
        return (expected >= _EXPECTED) & (found <= _STRAYS * expected) & (missing >= expected)

    everyone = lack(found.sum(), expected.sum(), missing.sum())
    # At loci that tell species apart, a hybrid or the other species has only one class.
    alone = lack(found, expected, missing) & (copies == 1).any(axis=0) & (copies == 2).any(axis=0)
    return alone | everyone, bool((found >= _STRAYS * expected).all())


def _absent_classes(copies: np.ndarray, differ: np.ndarray) -> tuple[np.ndarray, bool]:
    expected = (copies >= 0).sum(axis=1) @ _expected_classes(copies)
    found = np.array([(copies == 0).sum(), differ.sum(), (copies == 2).sum()])
    return (found == 0) & (expected >= _EXPECTED), bool(found.all())


def check_counted_alleles(cohort: xr.Dataset, inputs: list[np.ndarray]) -> None:
    """Refuse inputs that give one label to opposite alleles, as two tables of 0, 1 and 2 may.

    At every locus their frequencies then agree, or mirror each other. Those of two populations
    differ by all amounts.
    """
    large = [own[:_MOST_SAMPLES] for own in inputs if len(own) >= _EXPECTED // 2]
    glimpse, loci = Glimpse.of(cohort), np.arange(min(cohort.sizes["variants"], _MOST_LOCI))
    if len(large) < 2 or not glimpse.readers:
        return
    counts = [count_alleles_in(glimpse.read(loci, own).clip(max=2), 3) for own in large]
    for other in counts[1:]:
        both = np.stack([counts[0], other])
        usable = (both[:, :, :2] > 0).all(axis=(0, 2)) & (both[:, :, 2] == 0).all(axis=0)
        first, second = both[:, usable, :2]
        same, mirrored = _chi_square(first, second), _chi_square(first, second[:, ::-1])
        swapped = chdtrc(1, (same - mirrored).clip(0)) < _CHANCE
        rest = np.where(same < mirrored, same, mirrored)
        if swapped.sum() > 2 and chdtrc(len(rest), rest.sum()) > _CHANCE:
            ids = read_text(cohort, "variant_id")[loci[usable][swapped]]
            raise KinxrError(
                f"The inputs give one label to opposite alleles at {len(ids):,} loci or more "
                f"({some(ids, 3)}): what is common in one is just as rare in the other. "
                "They count different alleles, or read A/T and C/G loci from opposite strands. "
                "Write them with the same reference alleles."
            )


def _chi_square(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of each locus's two-by-two table of allele counts."""
    (a, b), (c, d) = first.T.astype(float), second.T.astype(float)
    return (a + b + c + d) * (a * d - b * c) ** 2 / ((a + b) * (c + d) * (a + c) * (b + d))
