"""Whether half sibs have their mother in common, or their father."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit, logit

from kinxr.cohorts.columns import sample_groups
from kinxr.cohorts.inheritance import MITOCHONDRIAL, X, Z
from kinxr.execution.reader import read_text
from kinxr.fitting.haplotypes import Haplotypes
from kinxr.fitting.sex_linked import sex_linked_logs
from kinxr.kinship.inspection import Inspection
from kinxr.labels import as_text, positions
from kinxr.models.inheritance import inheritance_of
from kinxr.models.settings import PRIOR_PAIRS, PRIOR_SIDES, UNUSUAL

_ROUNDS = 200


@dataclass(frozen=True)
class Lineage:
    chances: np.ndarray
    """Each listed pair's ``p_maternal``, or NaN."""
    attrs: dict[str, Any]

    @classmethod
    def of(
        cls, found: Inspection, pairs: pd.DataFrame, sexes: np.ndarray, mtdna: str | None
    ) -> "Lineage":
        """From haplotypes in a column or else in mitochondrial calls, and from X or Z loci."""
        cohort, model = found.scanner.aligned.cohort, found.scanner.aligned.model
        places = pairs[["first", "second"]].to_numpy()
        is_second = (pairs["likeliest"] == "HS").to_numpy()
        loci, logs = _loci_by_kind(cohort, model), np.zeros(is_second.sum())
        attrs: dict[str, Any] = {}
        if haplotypes := _haplotypes(found, mtdna, loci.get(MITOCHONDRIAL)):
            have_one_mother = pairs["resolved"] & pairs["relationship"].isin(["MZ", "FS"])
            error = _record_error(haplotypes.ratios(places[have_one_mother]))
            logs += np.log((1 - error) * haplotypes.ratios(places[is_second]) + error)
            if _is_evidence(logs):
                attrs |= {"mtdna": mtdna or "calls", "mtdna_error": round(error, 4)}
        # A few loci of the other kind are those with a second copy on the Y or W.
        if kind := max(loci.keys() & {X, Z}, key=lambda own: (len(loci[own]), own), default=None):
            own = sex_linked_logs(
                cohort, loci[kind], kind, places[is_second], sexes, found.scanner.individuals,
                found.scanner.aligned.settings.error_rate, found.scanner.seed,
            )  # fmt: skip
            # Either side may look like the other, as when the two other parents are related.
            logs += np.logaddexp(own, logit(UNUSUAL)) - np.logaddexp(0, own + logit(UNUSUAL))
            if _is_evidence(own):
                attrs |= {"sex_chromosome": kind, "sex_chromosome_loci": len(loci[kind])}
        chances = np.full(len(pairs), np.nan)
        if attrs:
            # A family's pairs repeat each other, so there are at most half as many as samples.
            prior = PRIOR_SIDES * max(2 * len(logs) / max(len(np.unique(places[is_second])), 1), 1)
            share = _likeliest_share(logs, prior, prior)
            chances[is_second] = expit(logs + logit(share)).round(4)
            attrs["maternal_share"] = round(share, 4)
        return cls(chances, attrs)

    def columns(self, cell: np.ndarray, estimated: np.ndarray) -> dict[str, np.ndarray]:
        """Those of the strata, given the cell of each listed pair of half sibs or else -1, and each
        cell's estimated number."""
        if not self.attrs:
            return {}
        chances, cell = self.chances[cell >= 0], cell[cell >= 0]
        maternal, every = (np.bincount(cell, own, len(estimated)) for own in (chances, None))
        # The cohort's share weighs as one more pair, and so decides where none is listed.
        share = (maternal + self.attrs["maternal_share"]) / (every + 1)
        return {
            "HS_maternal": maternal.round(2),
            "HS_paternal": (every - maternal).round(2),
            "HS_maternal_estimated": (estimated * share).round(2),
            "HS_paternal_estimated": (estimated * (1 - share)).round(2),
        }


def _is_evidence(logs: np.ndarray) -> bool:
    """Where there are no half sibs, the strata still get their columns."""
    return not len(logs) or bool(np.abs(logs).max() > 1e-6)


def _loci_by_kind(cohort: xr.Dataset, model: xr.Dataset) -> dict[str, np.ndarray]:
    if (kinds := inheritance_of(model)).empty:
        return {}
    loci = positions(as_text(kinds.index), read_text(cohort, "variant_id"))
    present = kinds.to_numpy()[loci >= 0]
    return {kind: np.sort(loci[loci >= 0][present == kind]) for kind in set(present)}


def _haplotypes(
    found: Inspection, column: str | None, loci: np.ndarray | None
) -> Haplotypes | None:
    aligned, individuals = found.scanner.aligned, found.individuals >= 0
    groups = aligned.population
    if aligned.settings.ancestry_labels:
        known = positions(
            read_text(aligned.cohort, "sample_id"), read_text(aligned.model, "sample_id")
        )
        groups = pd.factorize(np.append(read_text(aligned.model, "sample_population"), "")[known])[
            0
        ]
    if column is not None:
        return Haplotypes.named(sample_groups(aligned.cohort, column), groups, individuals)
    return None if loci is None else Haplotypes.called(aligned.cohort, loci, groups, individuals)


def _record_error(ratios: np.ndarray) -> float:
    """The share of pairs with one mother in which a haplotype is as good as a stranger's.

    The guess is that an ``UNUSUAL`` share of samples have the wrong one.
    """
    with np.errstate(divide="ignore"):
        return _likeliest_share(-np.log(ratios), PRIOR_PAIRS, PRIOR_PAIRS / (2 * UNUSUAL))


def _likeliest_share(logs: np.ndarray, of_it: float, of_rest: float) -> float:
    """By EM, of the pairs that a log likelihood ratio favours, after so many of each kind."""
    share = of_it / (of_it + of_rest)
    for _ in range(_ROUNDS):
        share = (expit(logs + logit(share)).sum() + of_it) / (len(logs) + of_it + of_rest)
    return float(share)
