"""The saddlepoint approximation, and the tilts that the other methods take from it."""

import numpy as np
from scipy.special import log_ndtr

from kinxr.kernels.rates.tails import find_saddles
from kinxr.rates.distribution import LogLRDistribution

# A tilt of 1 turns a ratio's denominator into its numerator, so that stretch is covered closely.
_UPWARD = np.concatenate(
    [np.arange(1, 9) / 8, [1.25, 1.5, 2, 2.5, 3, 4, 6, 8, 12, 16, 32, 64, 256]]
)
TILTS = np.concatenate([-_UPWARD[::-1], [0], _UPWARD])
"""Where a cumulant generating function is computed; it is interpolated between them."""


class Saddles:
    """The cumulant generating function of a finite sum, under each pattern of missing calls."""

    def __init__(self, total: LogLRDistribution) -> None:
        self.tilts = TILTS
        if total.chain.is_linked or total.is_of_chromosomes:
            # Linked loci move together, so the function bends on the scale of 1 / spread. For the
            # linked Λ it does so too where the tilt turns one hypothesis into the other.
            bends = np.array([-1.0, 0.0, 1.0] if total.is_of_chromosomes else [0.0])
            spread = np.sqrt(total.cumulants(bends)[:, 2].max())
            fine = _UPWARD[0] / 2 ** np.arange(1, np.log2(max(spread * _UPWARD[0], 1)) + 2)
            near = np.add.outer(bends, np.concatenate([fine, -fine]))
            self.tilts = np.sort(np.concatenate([TILTS, near.ravel()]))
        self.curves = total.cumulants(self.tilts)
        self.log_mass, self.mean, self.variance = self.curves[:, :, self.tilts == 0][..., 0].T

    def solve(self, patterns: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The tilt that moves each pattern's mean to an edge, and the spread under that tilt."""
        tilt, _, variance, _ = find_saddles(self.tilts, self.curves[patterns], edges)
        return tilt, np.sqrt(variance)

    def log_tails(self, patterns: np.ndarray, edges: np.ndarray) -> np.ndarray:
        return saddlepoint_tails(self.tilts, self.curves[patterns], edges)


def rounded_tilts(tilts: np.ndarray, spreads: np.ndarray, tolerance: float) -> np.ndarray:
    """Tilts on a grid, so that nearby problems share one, off by at most ``tolerance`` spreads."""
    step = 2 ** np.floor(np.log2(np.minimum(2 * tolerance / spreads, 1 + np.abs(tilts) / 8)))
    return np.rint(tilts / step) * step + 0.0  # adding 0 turns -0.0 into 0.0


def saddlepoint_tails(tilts: np.ndarray, curves: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(2, edges): the logs of the chances of a finite sum at most each edge, and above it.

    This is Barndorff-Nielsen's r* form, which stays accurate as a logarithm.
    """
    tilt, value, variance, third = find_saddles(tilts, np.ascontiguousarray(curves), edges)
    log_mass = curves[:, 0, np.argmax(tilts == 0)]
    deviance = np.maximum(tilt * edges - value + log_mass, 0)
    root, wald = np.sign(tilt) * np.sqrt(2 * deviance), tilt * np.sqrt(variance)
    with np.errstate(divide="ignore", invalid="ignore"):
        corrected = root + np.log(wald / root) / root
    corrected = np.where(np.abs(root) < 0.01, wald + third / variance**1.5 / 6, corrected)
    tails = log_ndtr([corrected, -corrected])
    # At the ends of the range the formula fails, and Chernoff's bound still holds.
    far = np.minimum(np.where(tilt > 0, tails[1], tails[0]), -deviance)
    near = np.log1p(-np.exp(np.minimum(far, -1e-300)))
    return log_mass + np.where(tilt > 0, [near, far], [far, near])
