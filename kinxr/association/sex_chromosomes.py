"""How many copies of each sex chromosome a sample has when it lacks any variant."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.association.scales import REFERENCE_COPIES
from kinxr.cohorts.cohort import contig_names
from kinxr.cohorts.columns import SEX_HEADINGS, sample_groups
from kinxr.cohorts.evidence_reader import EvidenceReader
from kinxr.cohorts.glimpse import evenly
from kinxr.cohorts.inheritance import W, X, Y, Z, inheritance_by_contig
from kinxr.cohorts.life_records import choose_column
from kinxr.labels import fold
from kinxr.messages import KinxrError
from kinxr.schema import CALLS

_LOOKED_AT, _FEWEST_WITHOUT_SEXES = 32, 5


@dataclass(frozen=True)
class SexChromosomes:
    chromosome: np.ndarray
    """Each variant's row of ``copies``, or -1 on an autosome."""
    copies: np.ndarray
    """(chromosomes, samples), as the evidence shows them."""
    sexes: np.ndarray
    """A label for each sample: the recorded one, with the copies that it has."""

    @staticmethod
    def kinds(cohort: xr.Dataset) -> np.ndarray:
        """Each variant's ``chromosome``."""
        if (contigs := contig_names(cohort)) is None:
            return np.full(cohort.sizes["variants"], -1)
        # Only genotypes show whether PLINK's 23 is an X.
        kinds = inheritance_by_contig(contigs, cohort if CALLS in cohort else None)
        return pd.Index([X, Y, Z, W]).get_indexer(pd.Index(kinds))

    @classmethod
    def of(
        cls, cohort: xr.Dataset, chromosome: np.ndarray, reader: EvidenceReader
    ) -> "SexChromosomes":
        copies = np.full((chromosome.max() + 1, cohort.sizes["samples"]), REFERENCE_COPIES)
        recorded = np.full(cohort.sizes["samples"], "", object)
        if len(copies) and (column := choose_column(cohort, None, SEX_HEADINGS)):
            recorded = np.array(list(map(fold, sample_groups(cohort, column))), object)
        for number in np.unique(chromosome[chromosome >= 0]):
            variants = evenly(np.flatnonzero(chromosome == number), _LOOKED_AT)
            copies[number] = _usual_copies(reader, variants, recorded)
        return cls(
            chromosome, copies, recorded + "/" + copies.sum(axis=0).astype(str).astype(object)
        )


def _usual_copies(reader: EvidenceReader, variants: np.ndarray, recorded: np.ndarray) -> np.ndarray:
    """Each sample's median over some variants. Over few, it is that of its recorded sex."""
    block = reader.read(variants, np.arange(len(recorded)))
    with np.errstate(invalid="ignore"):  # VCF Zarr's missing value is a signalling NaN
        values, n_states = np.nan_to_num(block.values), (block.values >= 0).sum(axis=2)
    are_totals = reader.are_copy_numbers(block)[:, None]
    ploidy = np.where(n_states > np.maximum(reader.n_alleles[variants, None], 2), 2, 1)
    found = pd.DataFrame(np.where(are_totals, values.argmax(axis=2), ploidy))
    own = found.where(values.max(axis=2) > 0).median()
    usual = own.groupby(recorded).transform("median")
    if are_totals.sum() < _FEWEST_WITHOUT_SEXES and are_totals.any():
        if not recorded.any() and own.nunique() > 1:
            raise KinxrError(
                f"{reader.variant_ids[variants[0]]} is on a sex chromosome, where a loss cannot be "
                "told from a sample's sex. Give --samples a column headed sex."
            )
        own = usual
    return (
        own.fillna(usual).fillna(REFERENCE_COPIES).round().clip(0, REFERENCE_COPIES).to_numpy(int)
    )
