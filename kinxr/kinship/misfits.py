"""Setting aside the pairs that poor samples make, in a search that vouches for its threshold.

Contaminated samples resemble one another, far beyond any spread that the other pairs show.
"""

import numpy as np

from kinxr.cohorts.evidence import is_uncertain
from kinxr.execution.lazy import Lazy
from kinxr.kinship.join import Join
from kinxr.kinship.listing import Listing
from kinxr.kinship.panel import Panel
from kinxr.kinship.sample_checks import CLOSE, FAINT, check_samples, is_hub, is_odd
from kinxr.kinship.spread import Spread
from kinxr.messages import counted, notice, some


class Misfits:
    """Counts each sample's partners as pairs are scored, and then judges the samples."""

    def __init__(self, join: Join, spreads: dict[int, Spread], n_loci: int) -> None:
        self._join, self._n_loci = join, n_loci
        self._scales = np.ones((join.population.max() + 1, 2))
        for number, spread in spreads.items():
            self._scales[number] = spread.mean, spread.slope
        self._n_pairs, self._n_distant, self._n_faint = np.zeros(
            (3, len(join.population)), dtype=np.int64
        )

    def add(self, pairs: np.ndarray, scores: np.ndarray, counts: np.ndarray) -> None:
        """Take what ``Listing.add`` does."""
        np.add.at(self._n_pairs, pairs, 1)
        sharing = self._sharing(pairs, scores, counts)
        np.add.at(self._n_distant, pairs[sharing <= CLOSE], 1)
        np.add.at(self._n_faint, pairs[sharing < FAINT], 1)

    def _sharing(self, pairs: np.ndarray, scores: np.ndarray, counts: np.ndarray) -> np.ndarray:
        mean, slope = self._scales[self._join.population[pairs[:, 0]]].T
        ordinary = scores[-2 if self._join.linked else 0]
        return (ordinary * self._n_loci / counts[0] - mean) / slope

    def set_aside(self, listing: Listing, panel: Lazy[Panel]) -> None:
        """If odd samples make many of the pairs, drop theirs that are beyond the first degree."""
        hubs = is_hub(self._n_pairs, self._n_distant)
        if not hubs.any() or is_uncertain(self._join.cohort):
            return
        samples = check_samples(self._join, panel, min_call_rate=0)
        outliers = (samples["reason"] != "").to_numpy() & (self._n_distant > 0)
        faint_hubs = is_hub(self._n_pairs, self._n_faint)
        suspects = faint_hubs & is_odd(samples)
        # Where distant kin are common, so are samples with many of them, and few of those are odd.
        suspects &= 2 * suspects.sum() > faint_hubs.sum()
        if not ((poor := outliers | suspects) & hubs).any():
            return

        def is_sound(pairs: np.ndarray, scores: np.ndarray, counts: np.ndarray) -> np.ndarray:
            return ~poor[pairs].any(axis=1) | (self._sharing(pairs, scores, counts) > CLOSE)

        n_dropped = listing.keep_only(is_sound)
        listing.attrs |= {"pairs_set_aside": n_dropped, "misfit_samples": int(poor.sum())}
        worst = samples["sample"][poor].to_numpy()[np.argsort(-self._n_pairs[poor], kind="stable")]
        notice(
            f"Set aside {counted(n_dropped, 'pair')} above the threshold, made by "
            f"{counted(len(worst), 'sample')} whose genotypes do not fit their population, as "
            f"contaminated ones do not ({some(worst, 3)}). `kinxr qc` describes them, and a search "
            "with --threshold lists their pairs."
        )
