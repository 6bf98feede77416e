"""A scan's table in the layout of GWAS-SSF, which the GWAS Catalog takes."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from kinxr.association.study import Study
from kinxr.cohorts.contigs import bare_names
from kinxr.messages import KinxrError

_NUMBERS = {"X": "23", "Y": "24", "M": "25", "MT": "25"}
_COLUMNS = {
    "contig": "chromosome", "position": "base_pair_location", "effect_allele": "effect_allele",
    "other_allele": "other_allele", "beta": "beta", "se": "standard_error",
    "frequency": "effect_allele_frequency", "p": "p_value", "minus_log10_p": "neg_log_10_p_value",
    "info": "info", "n": "n",
}  # fmt: skip


def check_for_ssf(labels: list[Hashable], study: Study) -> None:
    if len(study.traits) > 1 or study.score_only:
        raise KinxrError("A GWAS-SSF file holds the effects of one trait, so not --score-only.")
    if not {"contig", "position", "ref"} <= set(labels):
        raise KinxrError("GWAS-SSF needs each variant's contig, position and alleles.")


def as_ssf(table: pd.DataFrame) -> pd.DataFrame:
    """Variants without an estimate are left out, and what else is unknown is ``#NA``."""
    table = table.dropna(subset=["beta", "se", "p"])
    ssf = table[list(_COLUMNS)].rename(columns=_COLUMNS)
    ssf["chromosome"] = [_NUMBERS.get(own, own) for own in bare_names(table["contig"].to_numpy())]
    ssf["rsid"] = np.where(table["variant"].str.fullmatch(r"rs\d+"), table["variant"], "#NA")
    ssf["info"] = ssf["info"].astype(object).where(ssf["info"].notna(), "#NA")
    return ssf
