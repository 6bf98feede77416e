"""Simulated pairs, each weighed to stand for any class. They show what a search keeps and names."""

from dataclasses import dataclass

import numpy as np

from kinxr.fitting.mixture.surfaces import GRID_KAPPAS, KAPPAS, Surfaces, lift, tempering
from kinxr.rates.empirical_null import EmpiricalNull
from kinxr.rates.pair_model import PairModel

_DRAWS_AT_ONCE, _FEWEST_DRAWS = 2048, 150
_MERGED, _LARGEST_LOG, _FINER = 0.1, 12, 8


@dataclass(frozen=True)
class AnyLocus:
    """What a pair may show at a locus that is taken at random. Like outcomes are merged."""

    chances: np.ndarray
    """(outcomes, 3), given 0, 1 or 2 shared copies."""
    information: float
    """The mean of a locus, as the unmerged outcomes have it."""

    @classmethod
    def of(cls, model: PairModel) -> "AnyLocus":
        n_loci = len(model.linkage.order)
        chances = model.outcomes(np.empty((0, 2, n_loci, 3)))[2] / n_loci
        ratios = chances[:, 1:] / chances[:, :1]
        logs = np.log(ratios.clip(np.exp(-_LARGEST_LOG), np.exp(_LARGEST_LOG)))
        steps = np.rint(np.sign(logs) * np.log1p(np.abs(logs)) / _MERGED)
        groups = np.unique(steps @ [1000, 1], return_inverse=True)[1]
        merged = np.column_stack([np.bincount(groups, own) for own in chances.T])
        information = float(chances[:, 0] @ (ratios[:, 0] - 1) ** 2)
        return cls(merged / merged.sum(axis=0), max(information, 1e-9))

    def sums(self, kappas: np.ndarray, n_loci: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For pairs that share as the kappas say, the Λ at ``KAPPAS`` and then the linear score."""
        ratios = self.chances / self.chances[:, :1]
        scores = np.column_stack([np.log(np.maximum(ratios @ KAPPAS.T, 1e-300)), ratios[:, 1] - 1])
        cuts = range(_DRAWS_AT_ONCE, len(kappas), _DRAWS_AT_ONCE)
        return np.vstack(
            [
                rng.multinomial(n, (own @ self.chances.T).clip(0, 1)) @ scores
                for own, n in zip(np.split(kappas, cuts), np.split(n_loci, cuts), strict=True)
            ]
        )

    def strangers(self, edges: np.ndarray, information: float, scale: float) -> np.ndarray:
        """The share of unrelated pairs whose estimated sharing is in each of some even bins.

        It comes from the characteristic function, on a finer grid and a little smoothed.
        """
        size, step = (len(edges) - 1) * _FINER, (edges[1] - edges[0]) / _FINER
        scores = (self.chances[:, 1] / self.chances[:, 0] - 1) * scale**2 / information
        waves = 2 * np.pi * np.fft.rfftfreq(size, step)
        one = np.exp(-1j * np.outer(waves, scores.clip(max=edges[-1] / 2))) @ self.chances[:, 0]
        total = one ** max(round(information / scale**2 / self.information), 1)
        total *= np.exp(1j * waves * (edges[0] + step / 2) - 2 * (waves * step) ** 2)
        return np.fft.irfft(total, size).reshape(-1, _FINER).sum(axis=1).round(13).clip(0)


@dataclass(frozen=True)
class Draws:
    """Pairs at each level of information, whose sharing is drawn from one broad ``source``."""

    surfaces: Surfaces
    sharing: np.ndarray
    """As the scan would estimate it."""
    level: np.ndarray
    source: np.ndarray

    def weighed(self, priors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (draws, priors) likelihoods, and the weights with which the draws stand for each.

        A weight is the ratio of a draw's likelihoods under that prior and under the source, so a
        few thousand draws reach far into the tails. Those of each level sum to 1.
        """
        averages = self.surfaces.averaged(np.column_stack([priors, self.source]))
        weights = averages[:, :-1] / averages[:, -1:]
        return averages[:, :-1], weights / self.by_level(weights)[self.level]

    def by_point(self, chosen: np.ndarray) -> np.ndarray:
        """(2, levels, points): the weight of the draws of a mask, and of all, for each point."""
        sums, levels = np.zeros((2, self.level[-1] + 1, len(self.source))), np.unique(self.level)
        for rows, grid in self.surfaces.grids():
            weights = (self.level[rows] == levels[:, None]) / (grid @ self.source)
            sums += np.array([weights * chosen[rows], weights]) @ grid.astype(float)
        return sums

    def by_level(self, values: np.ndarray) -> np.ndarray:
        """The (levels, ...) sums of (draws, ...) values."""
        return np.add.reduceat(values, np.flatnonzero(np.diff(self.level, prepend=-1)))


def draw_pairs(
    locus: AnyLocus,
    source: np.ndarray,
    information: np.ndarray,
    n_draws: np.ndarray,
    null: EmpiricalNull,
    rng: np.random.Generator,
) -> Draws:
    """About so many draws at each level of ``information``, under an empirical null.

    Loci that are not independent are drawn as fewer that are, each counting for several.
    """
    sizes = np.maximum(n_draws, _FEWEST_DRAWS).astype(int)
    level = np.repeat(np.arange(len(sizes)), sizes)
    evenly = np.concatenate([(np.arange(size) + rng.random()) / size for size in sizes])
    kappas = GRID_KAPPAS[np.searchsorted(np.cumsum(source) / source.sum(), evenly * (1 - 1e-9))]
    bias = np.full(len(level), null.sharing(unrelated=False))
    weight = tempering(information, null.scale)[level]
    n_loci = information[level] / weight / locus.information
    sums = locus.sums(kappas, (n_loci + rng.random(len(level))).astype(int), rng) * weight[:, None]
    logs = sums[:, :-1] + lift(sums[:, :-1], bias)
    return Draws(Surfaces(logs, weight, bias), sums[:, -1] / information[level], level, source)
