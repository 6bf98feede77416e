"""The variables of a cohort: their names, dimensions and types."""

from collections.abc import Hashable, Sequence

import numpy as np
import xarray as xr

from kinxr.messages import KinxrError

MISSING = -1
"""The allele index of a gene copy that was not called."""
ABSENT = -2
"""The allele index of a gene copy that does not exist, as in a haploid call."""
MAX_ALLELES = 127
"""The most alleles one locus may have."""
MAX_STATES = 128
"""The most copy-number states, from 0 copies up, that one variant may have."""

BATCH = "sample_batch"
"""The variable that numbers the batches in which samples were added to a store."""

IDS = {"samples": "sample_id", "variants": "variant_id"}
"""The variable that names the members of each dimension."""

CALLS = "call_genotype"
LIKELIHOODS = "call_genotype_likelihood"
POSTERIORS = "call_genotype_probability"
GENOTYPE_PRIOR = "variant_genotype_prior"
"""The prior inside the posteriors, where it is known."""
EVIDENCE = (CALLS, LIKELIHOODS, POSTERIORS)
CALL_DIMS = ("variants", "samples", "ploidy")
STATE_DIMS = ("variants", "samples", "genotypes")

DOSAGES = "call_dosage"
COPY_NUMBERS = "call_copy_number"
COPY_NUMBER_QUALITY = "call_copy_number_quality"
SET_ASIDE = "call_set_aside"
"""Why a call that the file held is missing: its place in ``CAUSES`` counted from 1, or 0."""
CAUSES = ("masked_calls", "calls_failing_ft", "calls_without_reads")
PER_CALL = {DOSAGES: np.nan, COPY_NUMBERS: np.nan, COPY_NUMBER_QUALITY: np.nan, SET_ASIDE: 0}
"""The variables with one number for each call, and the number that stands for none."""
FILTERED = "variant_filtered"
"""True for a record that its file marks as failed, which analyses leave out."""

# Dimensions, and the NumPy dtype kinds allowed (any, where empty).
SPECIFICATION = {
    CALLS: (CALL_DIMS, "iu"),
    LIKELIHOODS: (STATE_DIMS, "f"),
    POSTERIORS: (STATE_DIMS, "f"),
    **dict.fromkeys(PER_CALL, (("variants", "samples"), "iuf")),
    FILTERED: (("variants",), "b"),
    "variant_copy_number": (("variants",), "b"),
    GENOTYPE_PRIOR: (("variants", "genotypes"), "f"),
    "sample_id": (("samples",), ""),
    "variant_id": (("variants",), ""),
    "variant_allele": (("variants", "alleles"), ""),
    "variant_contig": (("variants",), "iu"),
    "variant_position": (("variants",), "iu"),
    "variant_cm": (("variants",), "f"),
    "contig_id": (("contigs",), ""),
}
RESERVED_NAMES = frozenset(
    [*SPECIFICATION, "sample_name", *(dim for dims, _ in SPECIFICATION.values() for dim in dims)]
)


def text_variable(dims: str | Sequence[Hashable], texts: np.ndarray) -> xr.Variable:
    """A variable of these very strings. xarray would copy each one, by way of pandas."""
    return xr.Variable(dims, texts, fastpath=True)


def has_evidence(dataset: xr.Dataset) -> bool:
    """Whether a dataset is meant as a cohort, rather than a model or a result."""
    return any(name in dataset for name in (*EVIDENCE, DOSAGES, COPY_NUMBERS))


def validate(dataset: xr.Dataset) -> None:
    """Refuse what is not a cohort, with every fault at once."""
    faults = []
    if not has_evidence(dataset):
        faults.append(f"it has none of {', '.join((*EVIDENCE, DOSAGES))}")
    if "sample_id" not in dataset:
        faults.append("it has no sample_id")
    if "variant_id" not in dataset and "variant_position" not in dataset:
        faults.append("it has no variant_id")
    for name, (dims, kinds) in SPECIFICATION.items():
        if name not in dataset:
            continue
        if set(dataset[name].dims) != set(dims):
            faults.append(f"{name} has dimensions {dataset[name].dims}, not {dims}")
        elif kinds and dataset[name].dtype.kind not in kinds:
            integers = "integers (open Zarr with mask_and_scale=False)"
            wanted = {"f": "floats", "b": "booleans", "iuf": "numbers"}.get(kinds, integers)
            faults.append(f"{name} holds {dataset[name].dtype}, not {wanted}")
    faults += [f"it has no {dim}" for dim in ("samples", "variants") if dataset.sizes.get(dim) == 0]
    if faults:
        raise KinxrError(f"This is not a usable cohort: {'; '.join(faults)}.")
