"""What each locus's genotype counts say of its call rate, heterozygosity and equilibrium."""

from dataclasses import dataclass, fields

import numpy as np
from scipy.special import ndtr

from kinxr.cohorts.counts import CallCounts
from kinxr.kernels.evidence.counts import hardy_weinberg_exact

# Below this variance, a count of heterozygotes is too lumpy for a normal approximation.
_SMOOTH_VARIANCE = 10


@dataclass(frozen=True)
class LocusCounts:
    """Numbers of calls along (populations, strata, loci), and what follows from them."""

    missing: np.ndarray
    called: np.ndarray
    hets: np.ndarray
    major: np.ndarray
    """The copies of the locus's commonest allele."""
    major_hets: np.ndarray
    squares: np.ndarray
    cubes: np.ndarray
    """(populations, loci) sums of the frequencies' powers."""
    n_alleles: np.ndarray

    @classmethod
    def of(cls, counts: CallCounts) -> "LocusCounts":
        shape = (*counts.states.shape[:2], len(counts.n_genotypes))
        shapes = [shape] * 5 + [shape[::2]] * 2 + [shape[2:]]
        total = cls(*map(np.zeros, shapes))
        for loci, states, dosages in counts.by_size():
            genotypes = np.rint(states[..., 1:])  # the exact test needs whole numbers
            copies = genotypes.sum(axis=1) @ dosages
            major = dosages.T[copies.sum(axis=0).argmax(axis=1)]
            frequencies = copies / np.maximum(copies.sum(axis=2, keepdims=True), 1)
            own = cls(
                missing=states[..., 0],
                called=np.einsum("pslg->psl", genotypes),
                hets=genotypes @ (dosages.max(axis=1) == 1),
                major=np.einsum("pslg,lg->psl", genotypes, major),
                major_hets=np.einsum("pslg,lg->psl", genotypes, 1.0 * (major == 1)),
                squares=(frequencies**2).sum(axis=2),
                cubes=(frequencies**3).sum(axis=2),
                n_alleles=(copies.sum(axis=0) > 0).sum(axis=1),
            )
            for field in fields(cls):
                getattr(total, field.name)[..., loci] = getattr(own, field.name)
        return total


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, np.nan)


def locus_statistics(counts: LocusCounts) -> dict[str, np.ndarray]:
    """Columns with a value for each locus, over all populations and sexes."""
    n, hets, major, major_hets = (
        own.sum(axis=1) for own in (counts.called, counts.hets, counts.major, counts.major_hets)
    )
    squares = counts.squares
    expected = n * (1 - squares) * 2 * n / np.maximum(2 * n - 1, 1)
    variance = n * (squares + squares**2 - 2 * counts.cubes)
    exact = hardy_weinberg_exact(*(own.ravel().astype(np.int64) for own in (n, major, major_hets)))
    normal = 2 * ndtr(-np.abs(hets - expected) / np.sqrt(np.maximum(variance, 1)))
    is_smooth = (counts.n_alleles > 2) & (variance >= _SMOOTH_VARIANCE)
    p = np.where(is_smooth, normal, exact.reshape(n.shape))
    n, hets, expected = (own.sum(axis=0) for own in (n, hets, expected))
    return {
        "call_rate": n / (n + counts.missing.sum(axis=(0, 1))),
        "n_alleles": counts.n_alleles.astype(int),
        "minor_frequency": 1 - _share(major.sum(axis=0), 2 * n),
        "heterozygosity": _share(hets, n),
        "expected_heterozygosity": _share(expected, n),
        "inbreeding": 1 - _share(hets, expected),
        "hwe_p": np.minimum(p.min(axis=0) * len(p), 1),
        # Chakraborty's estimator, for a null allele whose homozygotes go uncounted.
        "null_frequency": np.maximum(np.nan_to_num(_share(expected - hets, expected + hets)), 0),
    }
