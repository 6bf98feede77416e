"""Whether given allele frequencies can be those of a cohort's population."""

import numpy as np

from kinxr.cohorts.glimpse import count_alleles_in

# Frequencies are too far off once they make strangers seem kin of the fourth degree.
_FOURTH_DEGREE = 1 / 32
_STANDARD_ERRORS = 4


def seeming_kinship(calls: np.ndarray, frequencies: np.ndarray) -> float:
    """The kinship that wrong frequencies give to all pairs of some samples, or 0 if they will do.

    ``calls`` are (loci, samples, 2), numbered as the (loci, alleles) frequencies are. A family
    departs from its population's frequencies too, but is known by two signs: its departures are
    unrelated to those frequencies, and it has more heterozygotes than its own alleles imply.
    """
    counts = count_alleles_in(calls, frequencies.shape[1])
    usable = (counts.sum(axis=1) >= 4) & (frequencies.max(axis=1) > 0)
    if usable.sum() < 2:
        return 0.0
    counts, given, calls = counts[usable], frequencies[usable], calls[usable]
    n, hets = counts.sum(axis=1) / 2, (calls[:, :, 0] != calls[:, :, 1]).sum(axis=1)
    own = counts / (2 * n[:, None])
    alike = ((counts**2).sum(axis=1) - 4 * n + 2 * hets) / (4 * n * (n - 1))  # in two samples
    seeming, error = _ratio(alike + (given * (given - 2 * own)).sum(axis=1), 1 - (given**2).sum(1))
    if seeming - _STANDARD_ERRORS * error < _FOURTH_DEGREE:
        return 0.0
    robust, _ = _ratio(alike - 1 + hets / n, hets / n)
    listed = (given > 0) | (own > 0)
    excess = (given - 1 / listed.sum(axis=1, keepdims=True)) * listed
    trend, error = _ratio(((own - given) * excess).sum(axis=1), (excess**2).sum(axis=1))
    return seeming if trend < -_STANDARD_ERRORS * error or abs(robust) < seeming / 4 else 0.0


def _ratio(parts: np.ndarray, wholes: np.ndarray) -> tuple[float, float]:
    """A ratio of two sums over loci, and its standard error."""
    total = max(float(wholes.sum()), 1e-9)
    ratio = float(parts.sum()) / total
    return ratio, float(np.sqrt(((parts - ratio * wholes) ** 2).sum())) / total
