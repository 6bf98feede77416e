"""Which contigs are plainly not autosomes, in any species."""

import re

import numpy as np
import pandas as pd

from kinxr.messages import KinxrError, counted, notice, some

_PREFIX = re.compile(r"^(chromosome|chrom|chr|ch|lg|super|group)?[ ._-]?", re.IGNORECASE)
_SEX_OR_ORGANELLE = re.compile(
    r"([XYZW]\d?|X[LR]|M|MT|MTDNA|MITO|MITOCHONDRI\w*|CHLOROPLAST\w*|PLTD)(_\w+_(RANDOM|ALT|FIX)|_RANDOM)?"
)


def bare_name(contig: str) -> str:
    """``chr1`` and ``1`` are one chromosome."""
    name = contig.strip().upper()
    return name if name.startswith("CHLOROPLAST") else _PREFIX.sub("", name)


def autosomal_loci(contigs: np.ndarray | None, loci: np.ndarray) -> np.ndarray:
    """Those of some loci that are not on a sex chromosome or an organelle, with a notice.

    Numbers such as PLINK's 23 are autosomes in most species, and so is X where IX and XI follow.
    """
    if contigs is None:
        return loci
    contig_of, names = pd.factorize(contigs[loci])
    bare = [bare_name(name) for name in names]
    roman = not {"IX", "XI"}.isdisjoint(map(bare_name, set(contigs)))
    other = np.array(
        [bool(_SEX_OR_ORGANELLE.fullmatch(n)) and not (roman and n == "X") for n in bare]
    )
    if other.all():
        raise KinxrError(
            f"Every locus is on {some(names)}, where inheritance is not diploid. If these are "
            "autosomes, use --keep-sex-chromosomes."
        )
    if other.any():
        notice(
            f"Left out {counted(other[contig_of].sum(), 'locus', 'loci')} on {some(names[other])}, "
            "where inheritance is not diploid. --keep-sex-chromosomes keeps them."
        )
    return loci[~other[contig_of]]
