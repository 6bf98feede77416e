"""CKMRsim's long format: a row for each gene copy."""

import io
from typing import IO

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.execution.reader import read_text
from kinxr.io.exports.calls import call_blocks, listed_alleles, refuse_labels, writable
from kinxr.io.results import write_text


def write_ckmrsim(cohort: xr.Dataset, stream: IO[bytes], separator: str) -> None:
    """Write Indiv, Locus, gene_copy and Allele, with NA for a copy that was not called."""
    labels, n_alleles = listed_alleles(cohort)
    refuse_labels(labels, r"^NA$|[\r\n]", "CKMRsim")
    samples = _cells(writable(read_text(cohort, "sample_id"), r"[\r\n]", "sample name"), separator)
    loci = _cells(writable(read_text(cohort, "variant_id"), r"[\r\n]", "locus name"), separator)
    # The negative codes of missing and absent copies index the last two columns.
    alleles = _cells(np.pad(labels, [(0, 0), (0, 2)], constant_values="NA"), separator) + "\n"
    copies = np.array([f"{separator}{copy}{separator}" for copy in (1, 2)], dtype=object)
    stream.write(separator.join(["Indiv", "Locus", "gene_copy", "Allele\n"]).encode())
    for block, calls in call_blocks(cohort, n_alleles):
        endings = (separator + loci[block, None, None] + copies[:, None]) + alleles[block, None]
        rows = np.empty((*calls.shape, 2), dtype=object)
        rows[..., 0] = samples[:, None]
        rows[..., 1] = endings[np.arange(len(block))[:, None, None], [0, 1], calls]
        stream.write("".join(rows.ravel()).encode())


def _cells(texts: np.ndarray, separator: str) -> np.ndarray:
    """Texts as they stand in a result table: quoted where needed, and never a formula."""
    codes, distinct = pd.factorize(texts.ravel())
    written = io.StringIO()
    write_text(pd.DataFrame({"text": distinct}), written, separator)
    return np.array(written.getvalue().split("\n")[1:], dtype=object)[codes].reshape(texts.shape)
