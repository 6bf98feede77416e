"""Whether a component's members are homozygous where ancestry would make them so.

If a group's frequency departs from the mean by δ, the pairing of a member's two alleles is δ² on
average. Under random mating it is 0, however many relatives the member has.
"""

from dataclasses import dataclass

import numpy as np

from kinxr.fitting.terms.residuals import Residuals

_ROWS = 128


@dataclass(frozen=True)
class HomozygosityTest:
    residuals: Residuals
    weights: np.ndarray

    def slopes(self, components: np.ndarray) -> np.ndarray:
        """(2, components): the pairing over what ancestry would give, and its standard error."""
        own, x = self.residuals, components
        weights, quality = self.weights[:, None], own.quality[:, None]
        shares = self.weights / self.weights.sum()
        mean_square = shares @ x**2
        # Under random mating, those far out on a bell-shaped component had both parents far out,
        # and so are homozygous anyway. Then only the average over all samples shows anything.
        bell = np.minimum(2 * mean_square**2 / (shares @ (x**2 - mean_square) ** 2 + 1e-30), 1)
        pulls = weights * x / (weights * quality * x**2).sum(axis=0)
        stakes = weights * quality**2 * ((1 - bell) * x**2 + bell * mean_square) * (x != 0)
        variance, loadings, paired, own_part = self._sums(shares[:, None], pulls, stakes)

        # A locus that lacks heterozygotes has large loadings on anything, so they are standardised.
        spread = variance - mean_square * loadings
        spread = np.maximum(spread, spread.mean(axis=0) / 2 + 1e-12)
        scale = 2 * spread * max(own.sureness.mean(), 1e-6)
        squares = loadings / scale
        # Each member's pairing, times the standardised square as it would be without that member.
        by_locus = paired / scale + squares / spread * own_part

        mean = np.average(squares, axis=0, weights=own.sensitivity + 1e-12)
        signal = own.sensitivity @ (squares - mean) ** 2 / np.maximum(mean, 1) ** 2
        # A sample that is homozygous anyway has little left to show.
        full = (own.deficits.share[:, None] - x**2).clip(0, 0.99) ** 2
        expected = signal * (stakes * (1 - full) * (x * (1 - pulls * x * quality)) ** 2).sum(axis=0)
        expected = np.maximum(expected, 1e-30)
        error = by_locus.std(axis=0) * len(by_locus) ** 0.5 / expected
        doubt = (stakes * full).sum(axis=0) / (stakes * (1 - full)).sum(axis=0) / 4
        return np.array([by_locus.sum(axis=0) / expected, np.hypot(error, doubt).clip(1e-9)])

    def _sums(self, shares: np.ndarray, pulls: np.ndarray, stakes: np.ndarray) -> np.ndarray:
        """(4, loci, components): the copies' variance, the squared loading, its product with each
        other member's pairing, and the product of each member's pairing with its own square."""
        own = self.residuals
        usual = own.pairing.sum(axis=0) / np.float32(own.sensitivity.sum() + 1e-12)
        shares, pulls, stakes = (values.astype(np.float32) for values in (shares, pulls, stakes))
        sums = np.zeros((4, len(own.locus), pulls.shape[1]))
        for first in range(0, len(own.locus), _ROWS):
            rows = slice(first, first + _ROWS)
            copies, loci = own.copies[rows], own.locus[rows]
            plain = own.pairing[loci] - np.outer(own.sensitivity[loci].astype(np.float32), usual)
            once, loadings = plain * copies, copies @ pulls
            twice = once * copies
            sums[0, rows], sums[1, rows] = np.square(copies) @ shares, loadings**2
            sums[2, rows] = loadings * (loadings * (plain @ stakes) - 2 * once @ (stakes * pulls))
            sums[2, rows] += twice @ (stakes * pulls**2)
            sums[3, rows] = twice @ (stakes * shares)
        return np.add.reduceat(sums, np.flatnonzero(np.diff(own.locus, prepend=-1)), axis=1)
