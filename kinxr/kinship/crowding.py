"""Frequencies counted in a few large families, under which their members seem unrelated."""

from dataclasses import dataclass

import numpy as np

from kinxr.cohorts.evidence import is_uncertain
from kinxr.execution.compute import compute
from kinxr.execution.lazy import Lazy, call
from kinxr.execution.small import read_text
from kinxr.kinship.join import Join
from kinxr.kinship.locus_tallies import tally_loci
from kinxr.kinship.panel import Panel
from kinxr.kinship.spread import Spread
from kinxr.messages import KinxrError, notice
from kinxr.models.dosages import Dosages, even_samples
from kinxr.models.families import family_weights, kin_loads, mean_kinship, thin_families

WEIGHTED = "counted, with large families weighed down"
FEWEST_INDEPENDENT = 5
# Of ``mean_kinship``: a family of full sibs gives 0.17, one of half sibs 0.1, and two 0.05.
_NOTABLE_KINSHIP, _MOST_KINSHIP = 0.01, 0.07
# The copies that a typical pair shares beyond those its Λ shows, from which loci are tallied.
_HIDDEN_SHARING = 0.1


@dataclass(frozen=True)
class Families:
    """What a cohort's large families call for. Each is None where it is not needed."""

    independent: np.ndarray | None
    """Samples that are little related to one another."""
    weights: np.ndarray | None
    """What each sample that has a population should count for, if all could be compared."""


def find_families(join: Join) -> Families:
    samples = even_samples(join.population)
    dosages = Dosages(join.calls, samples, join.population[samples])
    lazy = call(kin_loads, dosages, join.loci)
    [loads] = compute("Looking for large families", lazy)
    kept = thin_families(loads, len(join.population))
    are_all = len(samples) == (join.population >= 0).sum()
    return Families(
        None if kept is None else samples[kept],
        family_weights(loads, dosages.population) if are_all else None,
    )


def check_crowding(join: Join, tallies: dict[str, np.ndarray]) -> bool:
    """Refuse frequencies that are those of a family. True if families bias them, but less."""
    if "allele_count" not in join.model:
        return False
    called, major, hets = (tallies[name].sum(axis=1) for name in ("called", "major", "major_hets"))
    kinships = np.array(list(map(mean_kinship, called, major, hets)))
    if not (kinships > _NOTABLE_KINSHIP).any():
        return False
    kinships *= _own_shares(join, called) ** 2
    if kinships.max() > _MOST_KINSHIP:
        raise crowding_fault(join, int(kinships.argmax()))
    return bool(kinships.max() > _NOTABLE_KINSHIP)


def check_independent(join: Join, tallies: dict[str, np.ndarray], independent: np.ndarray) -> None:
    """Refuse frequencies counted mostly in samples of which only a few are independent."""
    if len(independent) < FEWEST_INDEPENDENT and "allele_count" in join.model:
        population = int(join.population[independent[0]])
        if _own_shares(join, tallies["called"].sum(axis=1))[population] > 0.5:
            raise crowding_fault(join, population)


def _own_shares(join: Join, called: np.ndarray) -> np.ndarray:
    """How much of each population's count these calls are. It may be of a wider cohort."""
    copies = np.atleast_2d(join.model["allele_count"].sum("alleles").transpose(..., "variants"))
    copies = copies[: len(called), join.model_loci].sum(axis=1)
    return np.minimum(2 * called.sum(axis=1) / np.maximum(copies, 1), 1)


def crowding_fault(join: Join, population: int) -> KinxrError:
    is_named = "populations" in join.model.dims
    whose = f" of {read_text(join.model, 'populations')[population]}" if is_named else ""
    return KinxrError(
        f"The samples{whose} seem to be of only one or two families or clones, and allele "
        "frequencies counted in them would make kin seem unrelated. Give those of a wider "
        "population with --frequencies."
    )


def check_search_crowding(join: Join, panel: Lazy[Panel], spreads: dict[int, Spread]) -> None:
    """Check a search's frequencies, if its pairs are more alike than they make them seem."""
    is_hidden = any(spread.baseline > _HIDDEN_SHARING for spread in spreads.values())
    if not is_hidden or is_uncertain(join.cohort) or join.model.attrs["frequencies"] != "counted":
        return
    if check_crowding(join, tally_loci(join, panel, np.zeros(len(join.population), int))):
        notice(
            "Heterozygotes are in excess, as they are where large families bias the counted allele "
            "frequencies. Their pairs would be missed more often than the FNR says. Give "
            "--frequencies from a wider sample, or use `kinxr classify`, which weighs them down."
        )
