"""What a fitted mixture says of a list of kin: how many there are, and how many the list misses."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from kinxr.fitting.classes import UNRELATED, ClassRule
from kinxr.fitting.mixture.fit import Mixture, Scan, by_records
from kinxr.fitting.mixture.shares import Sightings
from kinxr.models.settings import PRIOR_PAIRS

_TINY = 1e-12


class Cells(NamedTuple):
    """Pairs divided by the strata of their members."""

    stratum: np.ndarray
    """Each sample's, or -1 if its pairs do not count. Samples that are set aside have one."""
    ends: tuple[np.ndarray, ...]
    """The two strata of each cell, the lower first, in order."""

    @classmethod
    def whole(cls, members: np.ndarray) -> "Cells":
        return cls(members - 1, (np.zeros(1, int), np.zeros(1, int)))

    def of(self, pairs: np.ndarray) -> np.ndarray:
        """The cell of each pair, or -1."""
        size, strata = (
            max(self.ends[1].max(), self.stratum.max()) + 1,
            np.sort(self.stratum[pairs], axis=1),
        )
        keys, own = self.ends[0] * size + self.ends[1], strata @ [size, 1]
        found = np.searchsorted(keys, own).clip(None, len(keys) - 1)
        return np.where((strata[:, 0] >= 0) & (keys[found] == own), found, -1)


class Counts(NamedTuple):
    """Each is (cells, ``CLASSES``), and may be summed over populations."""

    allowed: np.ndarray
    """The pairs whose birth years allow the class."""
    recalled: np.ndarray
    """How many of those would be listed in the class, if all were of it."""
    estimated: np.ndarray
    variance: np.ndarray
    false: np.ndarray
    true: np.ndarray
    """The listed pairs that are expected to be false, and to be true."""
    recall_variance: np.ndarray

    @property
    def fnr(self) -> np.ndarray:
        return (1 - self.recalled / np.where(self.allowed > 0, self.allowed, np.nan)).clip(0)

    @property
    def fnr_se(self) -> np.ndarray:
        return np.sqrt(self.recall_variance) / np.where(self.allowed > 0, self.allowed, np.nan)

    def reconciled(self, whole: "Counts") -> "Counts":
        """With the simulated FNR moved towards what the ``whole`` population's own pairs show.

        They give a second FNR, from the true pairs that are listed and those that are estimated.
        Each counts by its precision, and the simulation for less where the two disagree.
        """
        simulated = np.nan_to_num(whole.fnr).clip(_TINY, 1 - _TINY)
        own = 1 - whole.true / (n_pairs := whole.estimated.clip(_TINY))
        noise = (simulated * (1 - simulated) + 1 / n_pairs) / n_pairs
        doubt = np.fmax(whole.fnr_se**2, ((own - simulated) ** 2 - noise).clip(0))
        fnr = (simulated + (own - simulated) * doubt / (doubt + noise)).clip(_TINY, 1 - _TINY)
        logits = logit(np.nan_to_num(self.fnr).clip(_TINY, 1 - _TINY))
        return self._replace(recalled=self.allowed * expit(logit(simulated) - logit(fnr) - logits))


@dataclass(frozen=True)
class Posterior:
    """A scan's real and simulated pairs, under one mixture."""

    scan: Scan
    mixture: Mixture

    @functools.cached_property
    def likelihoods(self) -> np.ndarray:
        likelihoods = self.scan.surfaces.averaged(self.mixture.priors)
        # Two samples that were merged as duplicates are nothing else, however common parents are.
        likelihoods[self.scan.pairs[:, 0] == self.scan.pairs[:, 1], 1:] = 0
        return likelihoods

    @functools.cached_property
    def chances(self) -> np.ndarray:
        """The (candidates, ``DEGREES``) probabilities."""
        return self.mixture.chances(self.likelihoods, self.scan.census.possible[self.scan.patterns])

    @functools.cached_property
    def drawn(self) -> tuple[np.ndarray, np.ndarray]:
        """The draws' likelihoods and weights."""
        return self.scan.draws.weighed(self.mixture.priors)

    def drawn_classes(self, rule: ClassRule, possible: np.ndarray) -> np.ndarray:
        """What the rule makes of the draws, if their birth years allow these classes."""
        draws = self.scan.draws
        classes = rule.classes(draws.surfaces.scores, self.mixture.chances(self.drawn[0], possible))
        return np.where(self.scan.is_kept, classes, UNRELATED)

    def recall(self, rule: ClassRule) -> np.ndarray:
        """(patterns, levels, ``CLASSES``): the share of each class that is listed as such."""
        weights, listed = self.drawn[1][:, :UNRELATED], np.arange(UNRELATED)
        return np.array(
            [
                self.scan.draws.by_level(
                    weights * (self.drawn_classes(rule, own)[:, None] == listed)
                )
                for own in self.scan.census.possible
            ]
        )

    def counts(
        self, rule: ClassRule, classes: np.ndarray, labels: np.ndarray, cells: Cells
    ) -> Counts:
        """``classes`` are the rule's, and ``labels`` are those without any that were withheld."""
        scan, census, listed = self.scan, self.scan.census, slice(UNRELATED)
        compared = np.where(census.compared, cells.stratum, -1)
        total = functools.partial(census.totals, stratum=compared, ends=cells.ends)
        factors, seen = by_records(census.possible)[:, None], scan.seen(self.mixture.priors)
        nameable = census.nameable[:, None, listed]
        exposure = total(factors).clip(_TINY)
        means, chances, variance = self._by_cell(cells, exposure, total(factors * seen) / exposure)
        cell = cells.of(scan.pairs)

        def by_cell(values: np.ndarray) -> np.ndarray:
            sums = np.zeros((len(exposure) + 1, UNRELATED))
            np.add.at(sums, cell, values)
            return sums[:-1]

        true = chances[:, listed] * census.nameable[scan.patterns, listed]
        is_named = labels[:, None] == np.arange(UNRELATED)
        is_passed = classes[:, None] == np.arange(UNRELATED)
        passed = by_cell(true * is_passed)
        withheld = by_cell(true * (is_passed & ~is_named)) / passed.clip(_TINY)
        allowed, known = census.totals(nameable, *cells), total(nameable)
        shares = (means / exposure)[:, listed]
        return Counts(
            allowed,
            total(nameable * self.recall(rule)) * (1 - withheld),
            by_cell(true) + shares * (allowed - total(nameable * seen[:, listed])).clip(0),
            variance[:, listed] * (allowed / exposure[:, listed].clip(1)) ** 2
            + shares * (allowed - known),
            by_cell((1 - chances[:, listed]) * is_named),
            by_cell(chances[:, listed] * is_named),
            np.zeros_like(allowed),
        )

    def _by_cell(
        self, cells: Cells, exposure: np.ndarray, seen: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each cell's own means, the candidates' chances under those, and the variances.

        The guess at a cell's mean lies between its own and the cohort's, so it hardly pulls where
        the cell has evidence, and decides where there is none.
        """
        overall = (self.mixture.shares * exposure).clip(_TINY)
        cell, chances = cells.of(self.scan.pairs), self.chances.copy()
        means = PRIOR_PAIRS / (seen + PRIOR_PAIRS / overall) if len(overall) > 1 else overall
        variance = means * (1 - seen).clip(0) * (1 + means * (1 - seen) / PRIOR_PAIRS)
        rows = np.argsort(cell, kind="stable")[(cell < 0).sum() :]
        if len(rows):
            filled, starts = np.unique(cell[rows], return_index=True)
            sightings = Sightings(chances[rows] / overall[cell[rows]], starts, seen[filled])
            if len(overall) > 1:
                start = overall[filled]
                means[filled] = sightings.fit(start, lambda own: np.sqrt(own * start))
                chances[rows] = sightings.chances(means[filled])
            variance[filled] = sightings.variances(means[filled])
        return means, chances, variance
