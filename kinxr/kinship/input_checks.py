"""Faults of a search's inputs, which would otherwise show as population structure or as kin."""

from dataclasses import dataclass

import numpy as np

from kinxr.cohorts.consistency import GenotypeClasses
from kinxr.cohorts.glimpse import Glimpse, evenly
from kinxr.messages import KinxrError, notice
from kinxr.models.agreement import seeming_kinship

_MOST_LOCI, _MOST_SAMPLES = 2048, 256


@dataclass(frozen=True)
class InputChecks:
    """A Λ follows whatever model it is given, so some faults stop only what states error rates."""

    classes: GenotypeClasses
    glimpse: Glimpse
    model_loci: np.ndarray
    allele_map: np.ndarray
    population: np.ndarray
    file: str | None
    """Where the frequencies were read, if not made in Python."""
    states_rates: bool

    def run(self, given: np.ndarray | None) -> None:
        """``given`` are the model's (..., loci, alleles) frequencies, unless it counted its own."""
        self.classes.require_reference_calls()
        self._report(self.classes.other_fault(), self.states_rates)
        if given is not None and (kinship := self._seeming_kinship(given)):
            self._report(
                f"The frequencies {f'in {self.file}' if self.file else 'that were given'} are far "
                "from the cohort's own: by them, any two samples would seem to have a kinship of "
                f"{kinship:.2f}, where half sibs have 0.125. They may be those of the other "
                "allele, of other loci or of another population. Check them against "
                "`kinxr frequencies`, or leave out --frequencies.",
                self.states_rates or self.file is not None,
            )

    def _report(self, fault: str, refuse: bool) -> None:
        if fault and refuse:
            raise KinxrError(fault)
        if fault:
            notice(fault)

    def _seeming_kinship(self, given: np.ndarray) -> float:
        chosen = evenly(np.arange(len(self.model_loci)), _MOST_LOCI)
        slots = np.pad(self.allele_map[chosen], [(0, 0), (0, 1)], constant_values=-1)
        frequencies = np.nan_to_num(
            given.reshape(-1, *given.shape[-2:])[:, self.model_loci[chosen]]
        )
        found = [0.0]
        for number in np.unique(self.population[self.population >= 0]):
            samples = evenly(np.flatnonzero(self.population == number), _MOST_SAMPLES)
            calls = self.glimpse.read(self.classes.loci[chosen], samples)
            calls = slots[np.arange(len(calls))[:, None, None], calls.clip(max=slots.shape[1] - 1)]
            calls[(calls < 0).any(axis=2)] = -1
            found.append(seeming_kinship(calls, frequencies[number]))
        return max(found)
