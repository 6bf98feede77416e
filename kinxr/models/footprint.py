"""The memory that a model takes, alone and in each kind of analysis.

It grows with the loci and with the cells of their tables, which number about a quarter of the
fourth power of a locus's alleles. The bytes for each are peaks from ``tests.benchmarks.memory``.
"""

import numpy as np
import xarray as xr

from kinxr.cohorts.footprint import label_bytes
from kinxr.execution.budget import Footprint
from kinxr.execution.reader import read_text
from kinxr.kernels.genotypes import count_genotypes
from kinxr.labels import count_alleles
from kinxr.messages import counted
from kinxr.models.schema import settings_of

TABLE_BYTES = 24
"""What one cell takes: its chance given each number of shared copies."""
SEARCH_BYTES = (TABLE_BYTES, 52)
INSPECTION_BYTES = (220, 100)
_ALLELE_BYTES, _UNCERTAIN_LOCUS_BYTES = 110, 900
_MANY_ALLELES = 20


def check_frequencies_fit(n_loci: int, n_frequencies: int) -> None:
    held = label_bytes(n_loci) + _ALLELE_BYTES * n_frequencies
    Footprint(f"A model of {counted(n_loci, 'locus', 'loci')}", "use fewer loci", held).check()


def table_footprint(
    model: xr.Dataset, per_cell: tuple[int, int], loci: np.ndarray | slice = slice(None)
) -> Footprint:
    """That of work which takes so many bytes per cell: in every population, and in each task."""
    n_alleles = count_alleles(read_text(model, "variant_allele")[loci])
    n_loci, n_populations = len(n_alleles), model.sizes.get("populations", 1)
    sizes = count_genotypes(n_alleles) ** 2
    work, remedy = f"Work on {counted(n_loci, 'locus', 'loci')}", "use fewer loci"
    if n_populations > 1:
        work, remedy = f"{work} in {n_populations:,} populations", f"{remedy} or populations"
    if 2 * sizes[n_alleles > _MANY_ALLELES].sum() > sizes.sum():
        widest = np.argsort(-n_alleles, kind="stable")[:3]
        ids = read_text(model, "variant_id")[loci][widest]
        named = ", ".join(f"{name} has {n}" for name, n in zip(ids, n_alleles[widest], strict=True))
        work = f"{work} with so many alleles ({named})"
        remedy = "pool the rarest alleles of those loci, or leave them out"
    held = label_bytes(n_loci) + per_cell[0] * int(sizes.sum()) * n_populations
    if settings_of(model).evidence != "calls":
        held += _UNCERTAIN_LOCUS_BYTES * n_loci
    return Footprint(work, remedy, held, per_cell[1] * int(sizes.sum()))
