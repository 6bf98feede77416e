"""The variables that readers of likelihoods and posteriors return."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.cohorts.scales import VARIABLES
from kinxr.execution.lazy import Array
from kinxr.labels import pad_alleles
from kinxr.schema import STATE_DIMS


def describe_sites(
    ids: Sequence[str],
    contigs: Sequence[str],
    places: Sequence[int],
    alleles: Sequence[Sequence[str]],
) -> dict[str, Any]:
    """The variables that name and place variants."""
    contig, contig_id = pd.factorize(np.array(contigs, dtype=object))
    return {
        "variant_id": ("variants", np.array(ids, dtype=object)),
        "variant_allele": (("variants", "alleles"), pad_alleles(alleles)),
        "variant_contig": ("variants", contig.astype(np.int32)),
        "variant_position": ("variants", np.array(places, dtype=np.int64)),
        "contig_id": ("contigs", contig_id),
    }


def evidence_cohort(values: Array, kind: str, labels: dict[str, Any], *notes: str) -> xr.Dataset:
    """A cohort of one kind of evidence about genotypes, unless the labels say copy numbers."""
    flags = ("variants", np.zeros(len(values), dtype=bool))
    return xr.Dataset(
        {VARIABLES[kind]: (STATE_DIMS, values), "variant_copy_number": flags, **labels},
        attrs={"read_as": list(notes)},
    )
