"""The names of contigs, however they are spelt."""

import re

import numpy as np
import pandas as pd

_PREFIX = re.compile(r"^(chromosome|chrom|chr|ch|lg|super|group)?[ ._-]?(0+(?=\w))?", re.IGNORECASE)
_UNPLACED = ["", ".", "0", "NA", "U", "UN", "UNK", "UNKNOWN", "UNPLACED"]


def bare_name(contig: str) -> str:
    """``chr1``, ``01`` and ``1`` are one chromosome."""
    name = contig.strip().upper()
    return name if name.startswith("CHLOROPLAST") else _PREFIX.sub("", name)


def bare_names(contigs: np.ndarray) -> np.ndarray:
    contig_of, names = pd.factorize(contigs)
    return np.array(list(map(bare_name, names)), dtype=object)[contig_of]


def is_placed(contigs: np.ndarray) -> np.ndarray:
    """Which names are those of a real contig, and do not stand for an unknown one."""
    return ~pd.Index(bare_names(contigs)).isin(_UNPLACED)
