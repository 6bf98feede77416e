"""Detecting large families, and thinning them out or weighing them down.

Relatives are not independent draws. Where they crowd a cohort, loci seem to depart from
Hardy-Weinberg and linkage equilibrium, and dropping those loci would erase the family's likeness.
"""

import numpy as np

from kinxr.cohorts.counts import Copies
from kinxr.models.genotypes import Dosages

_MOST_LOCI = 2048
# Kin of the second degree or closer, at four standard errors of KING's kinship or more.
_LEAST_KINSHIP, _LEAST_DEVIATE = 0.088, 3.5
# Paralogs are heterozygous in most samples, and make all seem kin. Kin must show without them.
_MOST_HETS, _DUPLICATE = 0.65, 0.45
# A sample's load is the sum of its squared correlations with kin. A full sib adds 0.25.
_CROWDED_LOAD, _KEPT_LOAD = 1.0, 0.3
# Ten full sibs or more, who are a tenth of their population, or half sibs who are a fifth.
_LEAST_LOST, _LARGE_SHARE = 8, 0.05


def without_large_families(dosages: Dosages, loci: np.ndarray) -> Dosages:
    """The samples with only a few of each family, unless families are too small to matter."""
    kept = thin_families(kin_loads(dosages, loci), len(dosages.samples))
    return dosages if kept is None else dosages.among(kept)


def thin_families(loads: np.ndarray, n_samples: int) -> np.ndarray | None:
    """A mask of a few of each family, or None if they do not crowd a cohort of ``n_samples``."""
    if loads.mean() * n_samples <= _CROWDED_LOAD:
        return None
    kept = np.zeros(len(loads), dtype=bool)
    for sample in np.argsort(loads.sum(axis=1), kind="stable"):
        kept[sample] = loads[sample, kept].sum() <= _KEPT_LOAD
    return kept


def family_weights(loads: np.ndarray, population: np.ndarray) -> np.ndarray | None:
    """What each sample should count for in frequencies, or None if no family is a large share.

    Any number of full sibs count as about two samples, as their parents would.
    """
    correlations = np.sqrt(loads) + np.eye(len(population))
    totals = correlations.sum(axis=1)
    # One who resembles everybody, as a contaminated sample does, costs the others little.
    weights = 1 / (correlations * np.minimum(totals[:, None] / totals, 1) ** 2).sum(axis=1)
    sizes = np.bincount(population)
    is_crowded = sizes - np.bincount(population, weights) > _LEAST_LOST
    is_dominant = totals - 1 > np.maximum(_LARGE_SHARE * sizes[population], _LEAST_LOST / 2)
    is_crowded &= np.bincount(population, is_dominant) > _LEAST_LOST
    return np.where(is_crowded[population], weights, 1) if is_crowded.any() else None


def mean_kinship(called: np.ndarray, copies: np.ndarray, hets: np.ndarray) -> float:
    """KING's kinship over all pairs, from each locus's calls and one allele's copies and hets.

    It comes to the excess of heterozygotes. It is 0 unless that is beyond chance, and leaving out
    possible paralogs makes it somewhat low.
    """
    plain = (called > 1) & (hets <= _MOST_HETS * called)
    called, copies, hets = called[plain], copies[plain], hets[plain]
    expected = copies * (2 * called - copies) / (2 * called - 1)
    excess, variance = (hets - expected).sum(), (expected**2 / called).sum()
    return float(excess / hets.sum()) if excess > _LEAST_DEVIATE * np.sqrt(variance) else 0.0


def kin_loads(source: Dosages, loci: np.ndarray) -> np.ndarray:
    """(samples, samples) squared correlations of kin, by a measure that needs no frequencies."""
    loci = loci[loci >= 0]
    blocks = map(source.read, source.blocks(loci[:: len(loci) // _MOST_LOCI + 1]))
    copies = Copies(*map(np.vstack, zip(*blocks, strict=True)))
    n_hets = (copies.heterozygous * copies.called).sum(axis=1)
    is_suspect = n_hets > _MOST_HETS * copies.called.sum(axis=1)
    plain = _king_sums(copies, ~is_suspect)
    kinship = in_plain = _kinship(*plain)
    if is_suspect.any():
        kinship = _kinship(*plain + _king_sums(copies, is_suspect))
    loads = np.square(2 * kinship) * ((in_plain > 0) | (kinship > _DUPLICATE))
    np.fill_diagonal(loads, 0)
    return loads * (source.population[:, None] == source.population)


def _king_sums(copies: Copies, loci: np.ndarray) -> np.ndarray:
    """The numerators and denominators of KING's kinship. Doubt about genotypes shrinks it."""
    called = copies.called[loci].astype(np.float32)
    hets, signed = copies.heterozygous[loci] * called, (copies.dosage[loci] - 1) * called
    # Each product is of a matrix with itself, which takes half the time.
    called, signed, hets, homs = (own.T @ own for own in (called, signed, hets, called - hets))
    return np.array([signed + hets - homs, called + hets - homs])


def _kinship(excess: np.ndarray, hets: np.ndarray) -> np.ndarray:
    """That of clear kin, and 0 for other pairs."""
    hets = np.maximum(hets, 1)
    kinship = excess / hets
    return kinship * (kinship > np.maximum(_LEAST_KINSHIP, _LEAST_DEVIATE / np.sqrt(hets)))
