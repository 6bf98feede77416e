"""Finding a cohort's samples in a model, and placing those of a new batch by their genotypes."""

import numpy as np
import xarray as xr

from kinxr.execution.lazy import Lazy, node
from kinxr.execution.reader import read_small, read_text
from kinxr.labels import positions
from kinxr.models.individuals import Individuals
from kinxr.models.schema import settings_of


def lazy_individuals(
    cohort: xr.Dataset, loci: np.ndarray, model: xr.Dataset, model_loci: np.ndarray
) -> Lazy[Individuals]:
    """For a cohort whose loci stand at these positions in a model."""
    if not (settings := settings_of(model)).fitted:
        return node(Individuals.alike(cohort.sizes["samples"]))
    rows = positions(read_text(cohort, "sample_id"), read_text(model, "sample_id"))
    names = ("ancestry", "homozygosity", "dropout", "inbreeding", "contaminated")
    known = [read_small(model[f"sample_{name}"])[rows] for name in names]
    leverage = np.append(settings.mean_leverage, read_small(model["component_leverage"]))
    return node(Individuals(*known, rows >= 0, leverage, settings.null_location))  # type: ignore[call-arg]
