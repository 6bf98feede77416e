"""Marker maps: a table with a header, or PLINK's .map and .bim."""

import numpy as np
import pandas as pd

from kinxr.io.files import TableSource
from kinxr.io.frequencies import LOCUS
from kinxr.io.tables.table import read_table
from kinxr.messages import KinxrError

_CHROMOSOME = ("chrom", "chromosome", "chr", "contig", "lg", "linkage group", "scaffold")
_CM = ("pos cm", "cm", "position cm", "map cm", "genetic position", "genetic map cm", "variant cm")
_BP = ("pos bp", "bp", "position bp", "physical position")
_EITHER = ("pos", "position")
_UNHEADED = (
    ("chrom", "locus", "pos"),
    ("chrom", "locus", "cm", "bp"),
    ("chrom", "locus", "cm", "bp", "a1", "a2"),
)
_LONGEST_CM = 5000


def read_map(source: TableSource) -> pd.DataFrame:
    """Columns ``chrom``, ``cm`` and ``bp`` (NaN where not given), indexed by locus."""
    table = read_table(source, {"locus": LOCUS, "chrom": _CHROMOSOME}, _UNHEADED)
    cm, bp = table.find(_CM), table.find(_BP)
    if bp is None and (either := table.find(_EITHER)) is not None:
        values = np.nan_to_num(table.numbers(either))
        if values.max() > _LONGEST_CM:
            bp = either
        elif cm is None:
            if values.any() and not (values % 1).any():
                raise KinxrError(
                    f"The positions in {table.name} could be cM or base pairs. Head the columns "
                    "locus, chrom, and pos_cm or pos_bp."
                )
            cm = either
    if cm is None and bp is None:
        raise KinxrError(f"A map needs a column pos_cm or pos_bp, and {table.name} has neither.")
    markers = pd.DataFrame(
        {
            "locus": table.cells[:, table.require(LOCUS)],
            "chrom": [
                name.removesuffix(".0") for name in table.cells[:, table.require(_CHROMOSOME)]
            ],
            "cm": np.nan if cm is None else table.numbers(cm),
            "bp": np.nan if bp is None else table.numbers(bp, usually_whole=True),
        }
    ).drop_duplicates()
    markers = markers[~markers["locus"].isin(["", "."])]
    if (again := markers.index[markers["locus"].duplicated()]).size:
        raise table.fault(again[0], f"{markers['locus'][again[0]]} has another position above")
    return markers.set_index("locus")
