"""Missing heterozygotes in samples or at loci, and how much of what is measured to believe."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, softmax

from kinxr.models.mixing import expectations, mixing_distribution
from kinxr.models.settings import CONTAMINATION, LEVEL, NEGLIGIBLE, STANDARD_ERRORS

_FEWEST_FOR_SPREAD, _ROWS_AT_ONCE = 10, 2**15
# A sample that could have no heterozygote would make one impossible.
_MOST = 0.98
SUMS = 5


def discounted(sums: np.ndarray) -> tuple[np.ndarray, ...]:
    """The sums of pairing, sensitivity, variance and squared pairing.

    The variance is overstated for shallow reads, whose squared pairings measure it better.
    """
    pairing, sensitivity, variance, squares, diversity = sums
    doubt = (1 - 2 * sensitivity / np.maximum(diversity, 1e-12)).clip(0, 1)
    factor = 1 - doubt * np.maximum(1 - squares / np.maximum(variance, 1e-12), 0)
    return pairing, sensitivity * factor, variance * factor, squares


class Deficits(NamedTuple):
    """The share of its heterozygotes that each sample or locus lacks. An excess is negative."""

    share: np.ndarray
    se: np.ndarray

    @classmethod
    def of(cls, sums: np.ndarray, bias: np.ndarray | float) -> "Deficits":
        pairing, sensitivity, variance, squares = discounted(sums)
        is_known = sensitivity > 0
        sensitivity = np.where(is_known, sensitivity, 1)
        # One homozygote for a rare allele is far out by theory, but tells little.
        spread = np.sqrt(np.maximum(np.maximum(variance, squares), 1e-12))
        return cls(
            (pairing / sensitivity - bias) * is_known, np.where(is_known, spread / sensitivity, 1e3)
        )

    def beyond(self, share: float) -> "Deficits":
        """What is left when so many are missing for another reason."""
        return Deficits((self.share - share) / (1 - share), self.se / (1 - share))

    def calibrated(self) -> "Deficits":
        """With errors as large as the lower half shows, which linkage and relatives widen."""
        known = self.se < 1
        gaps = (min(float(np.median(self.share[known])), 0) if known.any() else 0) - self.share
        lower = (gaps / self.se)[known & (gaps > 0)]
        if len(lower) < _FEWEST_FOR_SPREAD:
            return self
        return Deficits(self.share, self.se * max(np.median(lower) / ndtri(0.75), 1))

    @property
    def mean(self) -> float:
        """It is 0 unless it is clearly above that."""
        weights = 1 / np.maximum(self.se, np.median(self.se)) ** 2
        mean = weights @ self.share / weights.sum()
        return float(mean * (mean > max(STANDARD_ERRORS / weights.sum() ** 0.5, NEGLIGIBLE)))

    @property
    def spread(self) -> float:
        """The standard deviation of the true shares, or 0 unless they clearly differ."""
        weights = 1 / np.maximum(self.se, np.median(self.se)) ** 2
        excess = (self.share - weights @ self.share / weights.sum()) ** 2 - self.se**2
        variance, error = weights**2 @ excess, np.linalg.norm(weights**2 * self.se**2) * 2**0.5
        return (
            float(np.sqrt(variance / (weights @ weights)))
            if variance > STANDARD_ERRORS * error
            else 0.0
        )

    @property
    def headroom(self) -> float:
        """How far the mean of the true shares is above the lowest tenth of them."""
        if not self.spread:
            return 0.0
        grid = np.linspace(-_MOST / 4, _MOST, 125)
        shares = self._mixing(grid)
        return max(float(shares @ grid - np.interp(0.1, shares.cumsum() - shares / 2, grid)), 0.0)

    def shrunk(self) -> np.ndarray:
        """Each true share's expectation, given all the others. In a textbook cohort they are 0."""
        share, se = self.share.clip(max=_MOST), self.se
        if not (self.mean or self.spread):
            return share * (share > np.maximum(outlying(len(se)) * se, NEGLIGIBLE))
        grid = _MOST * np.linspace(0, 1, 50) ** 1.5
        means = Deficits(share, se)._expectations(grid, grid)
        return means * (means > NEGLIGIBLE)

    def are_contaminated(self, lowest: np.ndarray) -> np.ndarray:
        """Which more likely than not have too many heterozygotes, once any one plainly has.

        ``lowest`` are the shares that sound samples could have.
        """
        gaps = Deficits((self.share - lowest).clip(-_MOST, _MOST), self.calibrated().se)
        if (deviates := gaps.share / gaps.se).min() > -outlying(len(deviates)):
            return np.zeros(len(deviates), bool)
        grid = _MOST * np.linspace(-1, 1, 100) * np.abs(np.linspace(-1, 1, 100)) ** 0.5
        return (gaps._expectations(grid, grid < -CONTAMINATION) > 0.5) & (deviates < -2)

    def _expectations(self, grid: np.ndarray, values: np.ndarray) -> np.ndarray:
        shares, firsts = self._mixing(grid), range(0, len(self.se), _ROWS_AT_ONCE)
        runs = (self._likelihoods(slice(first, first + _ROWS_AT_ONCE), grid) for first in firsts)
        return np.concatenate([expectations(run, shares, values) for run in runs])

    def _mixing(self, grid: np.ndarray) -> np.ndarray:
        some = slice(None, None, len(self.se) // _ROWS_AT_ONCE + 1)
        return mixing_distribution(self._likelihoods(some, grid))

    def _likelihoods(self, rows: slice, grid: np.ndarray) -> np.ndarray:
        errors = np.hypot(self.se[rows, None], np.gradient(grid) / 2)
        return softmax(-(((self.share[rows, None] - grid) / errors) ** 2) / 2, axis=1) + 1e-100


def outlying(n_tested: int) -> float:
    """The standard errors that none of so many sound values is likely to be out by."""
    return float(max(-ndtri(LEVEL / n_tested), STANDARD_ERRORS))
