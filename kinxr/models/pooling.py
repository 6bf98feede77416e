"""A model with other frequencies, and so with other tables."""

import numpy as np
import xarray as xr

from kinxr.execution.reader import read_small, read_text
from kinxr.kernels.genotypes import count_genotypes, genotype_alleles, pair_probabilities
from kinxr.labels import count_alleles
from kinxr.models.null_alleles import null_frequencies, with_null_alleles
from kinxr.models.schema import NULL_FREQUENCY, settings_of
from kinxr.models.tables import with_tables


def with_frequencies(model: xr.Dataset, frequencies: np.ndarray) -> xr.Dataset:
    """One population with these (loci, alleles) frequencies, and the errors that the model has."""
    errors, rate = model["error_matrix"], settings_of(model).error_rate
    model = model.drop_dims("populations", errors="ignore")
    model = model.assign(allele_frequency=(("variants", "alleles"), frequencies))
    if rate is not None:
        return with_tables(model, rate)
    stored = (
        read_small(errors.transpose(..., "cells")).reshape(-1, errors.sizes["cells"]).sum(axis=0)
    )
    n_alleles, starts = (
        count_alleles(read_text(model, "variant_allele")),
        read_small(model["variant_first_cell"]),
    )
    cells = np.zeros((len(stored), 4))
    for width in np.unique(n_alleles):
        loci, size = np.flatnonzero(n_alleles == width), int(count_genotypes(width))
        places, own = starts[loci, None] + np.arange(size**2), frequencies[loci, :width]
        matrices = stored[places].reshape(-1, size, size)
        # A genotype of two private alleles is in no population's matrix, and is read as it is.
        possible = np.logical_and(*(own[:, side] > 0 for side in genotype_alleles(width)))
        matrices += np.eye(size) * (possible & ~matrices.any(axis=2))[:, :, None]
        matrices /= np.maximum(matrices.sum(axis=2, keepdims=True), 1e-300)
        cells[places, :3] = pair_probabilities(own, matrices).reshape(len(loci), -1, 3)
        cells[places, 3] = matrices.reshape(len(loci), -1)
    model = model.assign(
        error_matrix=("cells", cells[:, 3]),
        pair_probability=(("cells", "shared_copies"), cells[:, :3]),
    )
    return with_null_alleles(model, null_frequencies(model)) if NULL_FREQUENCY in model else model
