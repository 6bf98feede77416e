"""Cohorts with the faults and the families that real ones have. Loci are unlinked SNPs."""

import numpy as np

from tests.builders import cohort_of


def founders(rng, n_samples, frequencies):
    return (rng.random((len(frequencies), n_samples, 2)) < frequencies[:, None, None]).astype("i1")


def offspring(rng, mothers, fathers):
    def gametes(parents):
        return np.where(rng.random(parents.shape[:2]) < 0.5, parents[..., 0], parents[..., 1])

    return np.stack([gametes(mothers), gametes(fathers)], axis=2)


def frequencies_of(rng, n_loci):
    return rng.uniform(0.15, 0.85, n_loci)


def pooled(seed, sizes, n_loci, fst):
    """Populations that have drifted apart, in Balding and Nichols's model."""
    rng = np.random.default_rng(seed)
    p, scale = frequencies_of(rng, n_loci), 1 / fst - 1
    parts = [founders(rng, size, rng.beta(p * scale, (1 - p) * scale)) for size in sizes]
    site = np.repeat([f"site{number}" for number in range(len(sizes))], sizes)
    return cohort_of(np.concatenate(parts, axis=1), site=site)


def families(seed, sizes, n_loci, n_unrelated=0, half=False):
    """Families of full or half sibs, then unrelated samples."""
    rng = np.random.default_rng(seed)
    p = frequencies_of(rng, n_loci)
    parts = [
        offspring(
            rng, *(founders(rng, n, p).repeat(size // n, 1) for n in (1, size if half else 1))
        )
        for size in sizes
    ]
    return cohort_of(np.concatenate([*parts, founders(rng, n_unrelated, p)], axis=1))


def repeated_loci(seed, n_samples, n_loci, copies):
    """Unrelated samples whose loci each appear several times, which widens Λ by √copies."""
    rng = np.random.default_rng(seed)
    calls = founders(rng, n_samples, frequencies_of(rng, n_loci))
    return cohort_of(np.tile(calls, (copies, 1, 1)))


def labels(pairs):
    """Each pair's relationship, whichever member comes first."""
    members = map(frozenset, zip(pairs["sample_0"], pairs["sample_1"], strict=True))
    return dict(zip(members, pairs["relationship"], strict=True))
