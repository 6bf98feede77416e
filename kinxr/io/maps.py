"""Marker maps: a table with a header, or PLINK's .map and .bim."""

import numpy as np
import pandas as pd

from kinxr.io.frequencies import LOCUS
from kinxr.io.tables import Table, TableSource, find_heading, read_table
from kinxr.io.text import Sheet
from kinxr.messages import KinxrError

_CHROMOSOME = ("chrom", "chromosome", "chr", "contig", "lg", "linkage group", "scaffold")
_CM = ("pos cm", "cm", "position cm", "map cm", "genetic position", "genetic map cm", "variant cm")
_BP = ("pos bp", "bp", "position bp", "physical position")
_EITHER = ("pos", "position")
_PLINK_HEADINGS = {
    3: ["chrom", "locus", "bp"],
    4: ["chrom", "locus", "cm", "bp"],
    6: ["chrom", "locus", "cm", "bp", "a1", "a2"],
}


def read_map(source: TableSource) -> pd.DataFrame:
    """Columns ``chrom``, ``cm`` and ``bp`` (NaN where not given), indexed by locus."""
    table = _read(source)
    cm, bp = table.find(_CM), table.find(_BP)
    if bp is None and (either := table.find(_EITHER)) is not None:
        values = table.numbers(either)
        # No chromosome is 5,000 cM long, and no mapped genome is 5,000 bases.
        if np.nanmax(values, initial=0) > 5000:
            bp = either
        elif cm is None:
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
            "bp": np.nan if bp is None else table.numbers(bp),
        }
    ).drop_duplicates()
    markers = markers[markers["locus"] != "."]
    if (again := markers.index[markers["locus"].duplicated()]).size:
        raise table.fault(again[0], f"{markers['locus'][again[0]]} has another position above")
    return markers.set_index("locus")


def _read(source: TableSource) -> Table:
    if not isinstance(source, pd.DataFrame):
        sheet = Sheet(source)
        headings = _PLINK_HEADINGS.get(len(sheet.preview[0].cells))
        headed = any(find_heading(row.cells, _CHROMOSOME) is not None for row in sheet.preview)
        if headings and not headed and sheet.preview[0].cells[2][-1:].isdecimal():
            rows = list(sheet.rows())
            for line, cells in rows:
                if len(cells) != len(headings):
                    raise sheet.fault(line, f"expected the columns {', '.join(headings)}")
            return Table.from_rows(sheet, headings, rows)
    return read_table(source, {"locus": LOCUS, "chrom": _CHROMOSOME})
