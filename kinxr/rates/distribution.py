"""Λ as a random sum over loci, for pairs of one true relationship."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from kinxr.execution.chunks import split_by_cost
from kinxr.kernels.rates.chains import advance_moments
from kinxr.kernels.rates.outcomes import coarsen, locus_cumulants
from kinxr.models.pedigree import SharingChain

TIE = 1e-9
"""A sum this close to a threshold is equal to it, whatever order its loci were added in."""
_GRID_STEP = 0.01
_BLOCK_LOCI = 1024


@dataclass(frozen=True)
class IBDChain:
    """A pair's sharing along the loci, in the form that ``kernels.rates.chains`` describes."""

    ibd_state: np.ndarray
    modes: np.ndarray
    decay: np.ndarray

    @classmethod
    def independent(cls, n_loci: int) -> "IBDChain":
        return cls(np.zeros(1, dtype=np.int64), np.ones((1, 1, 1)), np.zeros(n_loci))

    @classmethod
    def along(cls, chain: SharingChain, morgans: np.ndarray) -> "IBDChain":
        return cls(chain.copies.astype(np.int64), chain.modes, np.exp(-2 * morgans))

    @property
    def is_linked(self) -> bool:
        return len(self.ibd_state) > 1

    @property
    def start(self) -> np.ndarray:
        return self.modes[0, 0]


@dataclass(frozen=True)
class LogLRDistribution:
    """The scores and chances of each locus's outcomes, as in ``kernels.rates.outcomes``."""

    starts: np.ndarray
    scores: np.ndarray
    chances: np.ndarray
    chain: IBDChain
    called: np.ndarray
    """(patterns, loci): which loci are scored, under each pattern of missing calls."""
    is_of_chromosomes: bool = False
    """Whether each term is a whole chromosome's linked Λ."""
    is_of_classes: bool = False
    """Whether the outcomes are classes of evidence, which are many and stand for a continuum."""

    @functools.cached_property
    def possible(self) -> np.ndarray:
        """Which outcomes can occur."""
        return np.any(
            [self.chances[:, kind] > 0 for kind in np.unique(self.chain.ibd_state)], axis=0
        )

    def only(self, outcomes: np.ndarray) -> "LogLRDistribution":
        """The part of the distribution in which only some outcomes occur, with finite scores."""
        if outcomes.all() and np.isfinite(self.scores).all():
            return self
        # Each locus keeps at least one outcome, if need be with no chance.
        kept = outcomes.copy()
        kept[self.starts[:-1]] |= ~np.logical_or.reduceat(outcomes, self.starts[:-1])
        return replace(
            self,
            starts=np.append(0, np.cumsum(kept))[self.starts],
            scores=np.nan_to_num(self.scores[kept], posinf=0, neginf=0),
            chances=self.chances[kept] * outcomes[kept, None],
        )

    def finite(self) -> "LogLRDistribution":
        return self.only(np.isfinite(self.scores) & self.possible)

    def coarse(self) -> "LogLRDistribution":
        """A finite sum with fewer outcomes at its largest loci, and the same means."""
        if np.diff(self.starts).max() < 1 / _GRID_STEP:
            return self
        starts, scores, chances = coarsen(self.starts, self.scores, self.chances, _GRID_STEP)
        return replace(self, starts=starts, scores=scores, chances=chances)

    def limits(self) -> np.ndarray:
        """(2, patterns): the lowest and highest values of a finite sum."""
        ends = [end.reduceat(self.scores, self.starts[:-1]) for end in (np.minimum, np.maximum)]
        return np.array([[end[called].sum() for called in self.called] for end in ends])

    def cumulants(self, tilts: np.ndarray) -> np.ndarray:
        """(patterns, 3, tilts): a finite sum's cumulant generating function and two derivatives."""
        chain, shape = self.chain, (len(self.called), 3, len(tilts))
        totals = np.zeros(shape)
        moments = np.zeros((shape[0], len(chain.ibd_state), 3 * len(tilts)))
        moments[:, :, : len(tilts)] = chain.start[:, None]
        log_scales = np.zeros((shape[0], len(tilts)))
        for block in split_by_cost(np.ones(len(chain.decay)), _BLOCK_LOCI):
            starts = self.starts[block.start : block.stop + 1]
            curves = locus_cumulants(starts, self.scores, self.chances, tilts)
            called = np.ascontiguousarray(self.called[:, block])
            if chain.is_linked:
                decay = chain.decay[block]
                advance_moments(
                    moments, log_scales, curves, chain.ibd_state, chain.modes, decay, called
                )
            else:
                totals += [curves[own, 0].sum(axis=0) for own in called]
        if not chain.is_linked:
            return totals
        _, mean, square = moments.sum(axis=1).reshape(shape).transpose(1, 0, 2)
        return np.stack([log_scales, mean, np.maximum(square - mean**2, 0)], axis=1)

    def log_mass(self) -> np.ndarray:
        """For each pattern, the log of the chance that this part of a distribution holds."""
        return self.cumulants(np.zeros(1))[:, 0, 0]
