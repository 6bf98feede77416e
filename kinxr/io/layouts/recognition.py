"""Recognising how a table lays out its genotypes, and handing it to that reader."""

from collections.abc import Callable

import pandas as pd
import xarray as xr

from kinxr.io.files import Source
from kinxr.io.layouts.dart import find_dart, read_dart
from kinxr.io.layouts.genalex import find_genalex, read_genalex
from kinxr.io.layouts.genepop import find_genepop, read_genepop
from kinxr.io.layouts.long import find_long, read_long
from kinxr.io.layouts.one_column import find_one_column, read_one_column
from kinxr.io.layouts.options import Layout
from kinxr.io.layouts.structure import find_structure, read_structure
from kinxr.io.layouts.two_column import find_two_column, read_two_column
from kinxr.io.layouts.wide import WideTable
from kinxr.io.text import Sheet, filled_width, only_sheet, open_sheets
from kinxr.messages import KinxrError, each_notice_once

LAYOUTS: dict[str, Callable[[Sheet, Layout], xr.Dataset]] = {
    "genepop": read_genepop,
    "genalex": read_genalex,
    "dart": read_dart,
    "structure": read_structure,
    "two-column": read_two_column,
    "one-column": read_one_column,
    "long": read_long,
}
_MARKED: dict[str, Callable[[Sheet, Layout], object]] = {
    "genepop": find_genepop,
    "genalex": find_genalex,
    "dart": find_dart,
    "long": find_long,
}
_OWN_OPTIONS = {
    "genepop": (),
    "genalex": ("id_column",),
    "dart": ("rows",),
    "structure": ("id_column", "first_locus", "rows"),
    "two-column": ("id_column", "first_locus", "last_locus"),
    "one-column": ("id_column", "first_locus", "last_locus"),
    "long": ("id_column", "locus_column", "allele_columns"),
}
_SHARED_OPTIONS = ("missing", "separator", "header_line")


@each_notice_once()  # recognising a layout may read the rows before its reader does
def read_layout(source: Source | pd.DataFrame, name: str | None, layout: Layout) -> xr.Dataset:
    """Read a text file, a workbook or a frame in the named layout, or the one that it shows."""
    sheets = open_sheets(source, layout.separator_mark)
    if layout.header_line is not None:
        for sheet in sheets:
            sheet.start_at(layout.header_line)
    sheet = only_sheet(sheets, lambda sheet: _holds_genotypes(sheet, name, layout))
    name = name or _recognise(sheet, layout)
    if name is None:
        raise KinxrError(
            f"{sheet.source} is in no layout of diploid genotypes that kinxr recognises. A table "
            "needs a header, and for each locus two columns (Loc1, Loc1) or one that holds both "
            "alleles (133/137). --format and --first-locus say how to read others."
        )
    layout.refuse_all_but([*_SHARED_OPTIONS, *_OWN_OPTIONS[name]], f"{sheet.source} ({name})")
    return LAYOUTS[name](sheet, layout).assign_attrs(format=name)


def _holds_genotypes(sheet: Sheet, name: str | None, layout: Layout) -> bool:
    try:
        found = _recognise(sheet, layout)
    except KinxrError:
        return False
    return found is not None and name in (None, found)


def _recognise(sheet: Sheet, layout: Layout) -> str | None:
    """Formats with marks of their own come first, then tables by what their columns hold."""
    if layout.locus_column is not None or layout.allele_columns is not None:
        return "long"
    for name, find in _MARKED.items():
        if find(sheet, layout) is not None:
            return name
    if layout.rows is not None:
        return "structure"
    pairs, singles = find_two_column(sheet, layout), find_one_column(sheet, layout)
    n_paired = 0 if pairs is None else pairs.columns.size
    # Under paired headings, AG is more likely a haplotype and 02:01 an HLA allele than a call.
    margin = 1 if singles is None or singles[1].notation.fullmatch("a/b") else 1.5
    if singles is not None and singles[0].columns.size >= margin * n_paired:
        return "one-column"
    if pairs is None:
        return None if find_structure(sheet, layout) is None else "structure"
    return "structure" if _is_paired_by_chance(sheet, layout, pairs) else "two-column"


def _is_paired_by_chance(sheet: Sheet, layout: Layout, pairs: WideTable) -> bool:
    """Whether a header is STRUCTURE's list of loci, in which 7_1 and 7_2 are two SNPs."""
    below = sheet.below(pairs.header)
    named = filled_width(pairs.headings) + 1 if len(pairs.loci) == 1 else len(pairs.headings)
    narrow = all(filled_width(cells) > named for cells in below[1:] or below)
    all_paired, halves = pairs.columns.size >= len(pairs.headings) - 2, _are_gene_copies(below)
    if all_paired and not (narrow or halves):
        return False
    try:
        shape = find_structure(sheet, layout)
    except KinxrError:
        return False
    if shape is None:
        return False
    if narrow or (shape.rows == 2 and len(shape.header.cells) < shape.width):
        return True
    if halves and all_paired:
        raise sheet.fault(
            pairs.header.line,
            "the headings come in pairs, and so do the rows. Use --format structure if each sample "
            "has two rows, and --format two-column if each locus has two columns",
        )
    return halves


def _are_gene_copies(rows: list[list[str]]) -> bool:
    """Whether every name has two rows, which differ more than a repeated genotyping would."""
    twos = list(zip(rows[::2], rows[1::2], strict=False))
    names = {upper[0] for upper, lower in twos if upper[0] == lower[0]}
    if not len(names) == len(twos) >= 3:
        return False
    differ = [a != b for upper, lower in twos for a, b in zip(upper, lower, strict=False)]
    return sum(differ) > 0.08 * len(differ)
