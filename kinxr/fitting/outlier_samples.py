"""Samples that seem distant kin of many others, as contaminated ones do.

They resemble one another, far beyond any spread that the other pairs show.
"""

import numpy as np

from kinxr.execution.lazy import Lazy
from kinxr.fitting.empirical_null import EmpiricalNull
from kinxr.fitting.samples import check_samples, is_odd
from kinxr.messages import counted, notice, some
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.scorer import PairScorer
from kinxr.scoring.table import EFFECTIVE_LOCI, ORDINARY, PairTable, RankedPairs

FAINT, CLOSE = 0.375, 0.75
"""The IBD between the third degree and the second, and between the second and the first."""
_MANY = 5


class Partners:
    """Counts each sample's partners, as a search finds them."""

    def __init__(self, population: np.ndarray, nulls: dict[int, EmpiricalNull]) -> None:
        self._population, self._scales = population, np.ones((population.max() + 1, 2))
        for number, null in nulls.items():
            self._scales[number] = null.mean, null.slope
        self.n_pairs, self.n_distant, self.n_faint = np.zeros((3, len(population)), np.int64)

    def ibd(self, pairs: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """What the pairs' Λ suggests that they share, if it is on all the loci."""
        mean, slope = self._scales[self._population[pairs[:, 0]]].T
        return (scores - mean) / slope

    def add(self, pairs: np.ndarray, ibd: np.ndarray) -> None:
        np.add.at(self.n_pairs, pairs, 1)
        np.add.at(self.n_distant, pairs[ibd <= CLOSE], 1)
        np.add.at(self.n_faint, pairs[ibd < FAINT], 1)

    def mostly(self, n_some: np.ndarray) -> np.ndarray:
        """Which samples have many partners of some kind, and few of others as a family would."""
        return (n_some >= _MANY) & (n_some > self.n_pairs * 2 / 3)


class OutlierPairs:
    """Sets aside the pairs that poor samples make, in a search that vouches for its threshold."""

    def __init__(
        self, aligned: AlignedCohort, nulls: dict[int, EmpiricalNull], n_loci: int
    ) -> None:
        self._aligned, self._n_loci = aligned, n_loci
        self._partners = Partners(aligned.population, nulls)

    def add(self, table: PairTable) -> None:
        self._partners.add(table.pairs, self._ibd(table))

    def _ibd(self, table: PairTable) -> np.ndarray:
        return self._partners.ibd(
            table.pairs, table[ORDINARY] * self._n_loci / table[EFFECTIVE_LOCI]
        )

    def set_aside(self, found: RankedPairs, scorer: Lazy[PairScorer]) -> dict[str, int]:
        """If odd samples make many of the pairs, drop theirs that are beyond the first degree."""
        partners = self._partners
        if not (hubs := partners.mostly(partners.n_distant)).any():
            return {}
        samples = check_samples(self._aligned, scorer, min_call_rate=0)
        outliers = (samples["reason"] != "").to_numpy() & (partners.n_distant > 0)
        faint_hubs = partners.mostly(partners.n_faint)
        suspects = faint_hubs & is_odd(samples)
        # Where distant kin are common, so are samples with many of them, and few of those are odd.
        suspects &= 2 * suspects.sum() > faint_hubs.sum()
        if not ((poor := outliers | suspects) & hubs).any():
            return {}
        n_dropped = found.keep_only(
            lambda table: ~poor[table.pairs].any(axis=1) | (self._ibd(table) > CLOSE)
        )
        order = np.argsort(-partners.n_pairs[poor], kind="stable")
        worst = samples["sample"][poor].to_numpy()[order]
        notice(
            f"Set aside {counted(n_dropped, 'pair')} above the threshold, made by "
            f"{counted(len(worst), 'sample')} whose genotypes do not fit their population, as "
            f"contaminated ones do not ({some(worst, 3)}). `kinxr qc` describes them, and a search "
            "with --threshold lists their pairs."
        )
        return {"pairs_set_aside": n_dropped, "misfit_samples": len(worst)}
