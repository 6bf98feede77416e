"""Whether a component's members are homozygous where ancestry would make them so.

If a group's frequency departs from the mean by δ, the pairing of a member's two alleles is δ² on
average. Under random mating it is 0, however many relatives the member has.
"""

import functools
from dataclasses import dataclass

import numpy as np

from kinxr.fitting.terms.residuals import Residuals


@dataclass(frozen=True)
class HomozygosityTest:
    residuals: Residuals
    weights: np.ndarray

    def slopes(self, components: np.ndarray) -> np.ndarray:
        """(2, components): the pairing over what ancestry would give, and its standard error."""
        return np.transpose([self._slope(component) for component in components.T])

    @functools.cached_property
    def _shares(self) -> np.ndarray:
        return (self.weights / self.weights.sum()).astype(np.float32)

    @functools.cached_property
    def _spread(self) -> np.ndarray:
        """The variance of each row of copies."""
        return np.square(self.residuals.copies) @ self._shares

    @functools.cached_property
    def _products(self) -> list[np.ndarray]:
        """Each pairing less its sample's usual one, times the powers of the copies up to 2."""
        own = self.residuals
        usual = own.pairing.sum(axis=0) / np.float32(own.sensitivity.sum() + 1e-12)
        centred = (own.pairing - np.outer(own.sensitivity.astype(np.float32), usual))[own.locus]
        return [centred, once := centred * own.copies, once * own.copies]

    def _slope(self, component: np.ndarray) -> tuple[float, float]:
        own, shares = self.residuals, self._shares
        mean_square = shares @ component**2
        # Under random mating, those far out on a bell-shaped component had both parents far out,
        # and so are homozygous anyway. Then only the average over all samples shows anything.
        bell = min(2 * mean_square**2 / max(shares @ (component**2 - mean_square) ** 2, 1e-30), 1)
        members = slice(None) if component.all() else np.flatnonzero(component)
        x, quality, weights = component[members], own.quality[members], self.weights[members]
        pulls = (weights * x / ((weights * quality) @ x**2)).astype(np.float32)
        stakes = (weights * quality**2 * ((1 - bell) * x**2 + bell * mean_square)).astype("f4")

        loadings = own.copies[:, members] @ pulls
        # A locus that lacks heterozygotes has large loadings on anything, so they are standardised.
        spread = np.bincount(own.locus, self._spread - mean_square * loadings**2)
        spread = np.maximum(spread, spread.mean() / 2 + 1e-12)
        scale = 2 * spread * max(own.sureness.mean(), 1e-6)
        squares = np.bincount(own.locus, loadings**2) / scale

        # Each member's pairing, times the standardised square as it would be without that member.
        plain, once, twice = (product[:, members] for product in self._products)
        by_row = loadings**2 * (plain @ stakes) - 2 * loadings * (once @ (stakes * pulls))
        by_locus = np.bincount(own.locus, by_row + twice @ (stakes * pulls**2)) / scale
        by_locus += squares / spread * np.bincount(own.locus, twice @ (stakes * shares[members]))

        mean = np.average(squares, weights=own.sensitivity + 1e-12)
        signal = own.sensitivity @ (squares - mean) ** 2 / max(mean, 1) ** 2
        # A sample that is homozygous anyway has little left to show.
        full = (own.deficits.share[members] - x**2).clip(0, 0.99) ** 2
        room = 1 - full
        expected = max(signal * (stakes @ (room * (x * (1 - pulls * x * quality)) ** 2)), 1e-30)
        error = by_locus.std() * len(by_locus) ** 0.5
        doubt = np.hypot(error / expected, (stakes @ full) / (stakes @ room) / 4)
        return by_locus.sum() / expected, max(doubt, 1e-9)
