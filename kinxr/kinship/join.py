"""How a cohort lines up with a model, and the lazy panel that this gives."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
import xarray as xr

from kinxr.cohorts.alleles import allele_labels
from kinxr.cohorts.cohort import contig_names
from kinxr.cohorts.consistency import GenotypeClasses
from kinxr.cohorts.contigs import autosomal_loci
from kinxr.cohorts.evidence import describe_evidence, diploid_loci, evidence_names, is_uncertain
from kinxr.cohorts.filters import passing_variants
from kinxr.cohorts.glimpse import Glimpse
from kinxr.cohorts.strands import on_strand_of
from kinxr.execution.lazy import Given, Lazy, after, call, gather_named, node
from kinxr.execution.reader import BlockReader
from kinxr.execution.small import read_small, read_text
from kinxr.kernels.genotypes import count_genotypes
from kinxr.kinship.input_checks import InputChecks
from kinxr.kinship.panel import Panel, Plan
from kinxr.labels import count_alleles, match_alleles, positions
from kinxr.messages import KinxrError, counted, notice, some
from kinxr.models.depth import lazy_classes
from kinxr.models.disequilibrium import INDEPENDENT, lazy_pruning
from kinxr.models.frequencies import sample_populations
from kinxr.models.likelihood_fits import lazy_weigher, likelihoods_for
from kinxr.models.maps import map_order, require_real_map
from kinxr.models.null_alleles import refuse_null_alleles
from kinxr.models.ratios import Ratio, names_in
from kinxr.models.relationships import kappa_by_locus, required_chain
from kinxr.models.tables import lazy_pair_probability
from kinxr.models.weigher import Weigher

BLOCK_LOCI = 1024
_UNCERTAIN_BLOCK_LOCI = 512
_MAP = ["variant_contig", "variant_cm"]


@dataclass(frozen=True)
class Join:
    """How a cohort's loci, alleles and samples line up with a model's. It needs no computing."""

    cohort: xr.Dataset
    model: xr.Dataset
    loci: np.ndarray
    """The cohort's positions of the loci that are used."""
    model_loci: np.ndarray
    allele_map: np.ndarray
    """For each allele of the cohort at those loci, the model's index, or -1."""
    population: np.ndarray
    """Each sample's population in the model, or -1."""
    linked: bool = False
    """Whether pairs are scored by the linked likelihood. The loci are then in map order."""

    @classmethod
    def of(cls, cohort: xr.Dataset, model: xr.Dataset, linked: bool = False) -> "Join":
        ids, known = read_text(cohort, "variant_id"), read_text(model, "variant_id")
        found = positions(ids, known)
        loci = np.flatnonzero(found >= 0)
        if not len(loci):
            raise KinxrError(
                f"The cohort and the model have no locus in common. The cohort has {some(ids, 3)}; "
                f"the model has {some(known, 3)}."
            )
        loci = diploid_loci(cohort, passing_variants(cohort, loci))
        if is_uncertain(cohort):
            refuse_null_alleles(model)
        if not model.attrs.get("keep_sex_chromosomes"):
            # A model that was built from a cohort has judged its numbered contigs already.
            unjudged = None if "comparisons" in model.attrs else cohort
            loci = autosomal_loci(contig_names(cohort), loci, unjudged)
        if "variant_allele" in cohort:
            cohort, loci = _on_strand(cohort, loci, read_text(model, "variant_allele")[found[loci]])
            if cohort.sizes["variants"] < len(ids):
                found = positions(ids := read_text(cohort, "variant_id"), known)
        if linked:
            require_real_map(model)
            loci = loci[map_order(model[_MAP].isel(variants=found[loci]))[0]]
        target = read_text(model, "variant_allele")[found[loci]]
        labels = allele_labels(cohort, target.shape[1])[loci]
        allele_map = match_alleles(labels, target)
        if (allele_map < 0).all():
            own, other = (some(row[row != ""]) for row in (labels[0], target[0]))
            raise KinxrError(
                f"The cohort and the model have no allele in common. At {ids[loci[0]]} the cohort "
                f"has {own}; the model has {other}."
            )
        return cls(
            cohort, model, loci, found[loci], allele_map, _populations(cohort, model), linked
        )

    @functools.cached_property
    def n_genotypes(self) -> np.ndarray:
        return count_genotypes(
            count_alleles(read_text(self.model, "variant_allele"))[self.model_loci]
        )

    @functools.cached_property
    def calls(self) -> BlockReader:
        return BlockReader(self.cohort[evidence_names(self.cohort)[0]].data)

    @functools.cached_property
    def block_loci(self) -> int:
        usual = _UNCERTAIN_BLOCK_LOCI if is_uncertain(self.cohort) else BLOCK_LOCI
        return dask.config.get("kinxr.block_loci", usual)

    @property
    def block_bytes(self) -> int:
        """Roughly the memory that one sample takes in a block of loci."""
        per_call = 5 if not is_uncertain(self.cohort) else 16 * self.calls.shape[2]
        return per_call * min(self.block_loci, len(self.loci))

    @property
    def shared_bytes(self) -> int:
        """Roughly the memory that a panel takes in each process."""
        cells = int((self.n_genotypes**2).sum()) * self.model.sizes.get("populations", 1)
        return 24 * cells + (1200 if is_uncertain(self.cohort) else 300) * len(self.loci)

    @property
    def attrs(self) -> dict[str, Any]:
        """What a result records of how its pairs were scored."""
        return {"evidence": describe_evidence(self.cohort), "linked": int(self.linked)}

    def lazy_checks(self, states_rates: bool = False) -> Lazy[None]:
        """Refuses inputs that cannot give a true Λ, or true error rates if those are stated."""
        given: Given[np.ndarray | None] = None
        if self.model.attrs["frequencies"] == "given":
            given = node(self.model["allele_frequency"].transpose(..., "variants", "alleles").data)
        checks = InputChecks(
            GenotypeClasses.of(self.cohort, self.loci), Glimpse.of(self.cohort), self.model_loci,
            self.allele_map, self.population, self.model.attrs.get("frequencies_file"),
            states_rates,
        )  # fmt: skip
        return call(InputChecks.run, checks, given)

    def checked_panel(self, ratios: Sequence[Ratio]) -> Lazy[Panel]:
        """The panel of a lazy result, which checks the inputs when it is computed."""
        return after(self.lazy_checks(), self.lazy_panel(ratios))

    def lazy_panel(self, ratios: Sequence[Ratio], *, for_rates: bool = False) -> Lazy[Panel]:
        """The ``Panel`` for some tests, as one node that all tasks depend on.

        Error rates need its ``outcomes``, which for likelihoods take a pass over the cohort.
        """
        weigher: Given[Weigher | None] = None
        classes: Given[np.ndarray | None] = None
        if is_uncertain(self.cohort):
            source = likelihoods_for(self.cohort, self.loci, self.model, self.model_loci)
            weigher = lazy = lazy_weigher(self.cohort, source, self.model, self.model_loci)
            if for_rates:
                n_groups = self.model.sizes.get("populations", 1)
                classes = node(lazy_classes(source, lazy, self.population, n_groups))
        names = names_in(ratios)
        plan = Plan(
            self.calls, self.loci, self.model_loci, self.n_genotypes, self.allele_map,
            list(ratios), self.block_loci, self.population,
            {name: required_chain(self.model, name) for name in names if self.linked},
            [read_small(self.model[name])[self.model_loci] for name in _MAP if self.linked],
        )  # fmt: skip
        return call(
            Panel,
            plan,
            lazy_pair_probability(self.model, self.model_loci),
            gather_named({name: kappa_by_locus(self.model, name) for name in names}),
            self._independent_loci(),
            weigher,
            classes,
        )

    def _independent_loci(self) -> Any:
        """A lazy mask of the model's loci that are used, or None for all."""
        if not self.linked or not self.model.attrs.get("prune", 1):
            return None
        if INDEPENDENT in self.model:
            return node(self.model[INDEPENDENT].data)
        found = np.full(self.model.sizes["variants"], -1)
        found[self.model_loci] = self.loci
        return lazy_pruning(self.cohort, self.model, found, self.population)["kept"]


def _on_strand(
    cohort: xr.Dataset, loci: np.ndarray, target: np.ndarray
) -> tuple[xr.Dataset, np.ndarray]:
    labels = read_text(cohort, "variant_allele")
    own, in_doubt = on_strand_of(
        listed := labels[loci],
        target,
        read_text(cohort, "variant_id")[loci],
        "The cohort and the model",
    )
    if own is listed:
        return cohort, loci
    labels = labels.copy()
    labels[loci] = own
    # The loci in doubt go, or a second look would find no strands apart and take them back.
    usable = np.delete(np.arange(len(labels)), loci[in_doubt])
    cohort = cohort.assign(variant_allele=(("variants", "alleles"), labels)).isel(variants=usable)
    return cohort, np.searchsorted(usable, loci[~in_doubt])


def _populations(cohort: xr.Dataset, model: xr.Dataset) -> np.ndarray:
    found = sample_populations(cohort, model)
    if (blank := read_text(cohort, "sample_id")[found < 0]).size:
        column = model.attrs["population"]
        notice(f"Left out {counted(len(blank), 'sample')} with no {column}: {some(blank)}.")
    return found
