"""Working out a table's layout, and then reading the table by it."""

import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import pandas as pd
import xarray as xr

from kinxr.io.files import Source
from kinxr.io.tables.counts import Counts, check_counts, find_counts, find_raw
from kinxr.io.tables.dart import find_dart
from kinxr.io.tables.genalex import find_genalex
from kinxr.io.tables.genepop import find_genepop
from kinxr.io.tables.layout import Layout, Options, as_flags, two_layouts
from kinxr.io.tables.long import find_long
from kinxr.io.tables.one_column import find_one_column
from kinxr.io.tables.orientation import check_rows_are_samples, refuse_mapped_rows
from kinxr.io.tables.structure import Shape, find_shape, structure_layout
from kinxr.io.tables.two_column import check_two_column, find_two_column
from kinxr.io.tables.wide import Wide, settle_ends, with_id_column
from kinxr.io.text import SEPARATORS, Sheet, filled_width, only_sheet, open_sheets
from kinxr.messages import KinxrError, each_notice_once


class _Format(NamedTuple):
    find: Callable[[Sheet, Options], Layout | Shape | None]
    options: tuple[str, ...]
    """Beyond the missing codes, the separator and the header's line."""
    lack: str
    """What to say of a file that is not in the format."""


_WIDE = ("id_column", "first_locus", "last_locus")
TABLE_FORMATS = {
    "genepop": _Format(
        lambda sheet, options: find_genepop(sheet, options, math.inf), (),
        "has no line that says Pop followed by a sample such as 'name, 0101 0102', so it is not a "
        "Genepop file",
    ),
    "genalex": _Format(
        find_genalex, ("id_column",),
        "does not start as GenAlEx does, with the numbers of loci, samples and populations, then a "
        "title, then headings",
    ),
    "dart": _Format(find_dart, ("rows",), "has no header with AlleleID, so is not a DArT report"),
    "structure": _Format(
        find_shape, ("id_column", "first_locus", "rows"),
        "has no rows of whole-number alleles, as STRUCTURE does",
    ),
    "two-column": _Format(
        find_two_column, _WIDE,
        "has no header that gives each locus two columns, such as 'id, Loc1, Loc1' or "
        "'id, Loc1.1, Loc1.2'. Use --first-locus to say where they start",
    ),
    "one-column": _Format(
        find_one_column, _WIDE, "has no header above columns of calls such as 133/137"
    ),
    "counts": _Format(
        lambda sheet, options: find_raw(sheet, options) or find_counts(sheet, options),
        (*_WIDE, "genotype_codes"), "has no columns of genotype codes such as 0, 1 and 2",
    ),
    "long": _Format(
        find_long, ("id_column", "locus_column", "allele_columns"),
        "has no header with columns for the sample, the locus and one or two alleles. Name them "
        "with --id-column, --locus-column and --allele-column",
    ),
}  # fmt: skip
_NO_LAYOUT = (
    "is in no layout of diploid genotypes that kinxr recognises. A table needs for each locus two "
    "headed columns (Loc1, Loc1), one that holds both alleles (133/137), or one of 0, 1 and 2. "
    "--format and --first-locus say how to read others"
)


@each_notice_once()  # detection may read rows before the reader does
def open_table(source: Source | pd.DataFrame, format: str | None, options: Options) -> xr.Dataset:
    """Read a text file, a workbook or a frame in the named format, or the one that it shows."""
    sheets = open_sheets(source, options.separator_mark)
    for sheet in sheets if options.header_line is not None else ():
        sheet.start_at(options.header_line)

    def holds_genotypes(sheet: Sheet) -> bool:
        try:
            found = _recognise(sheet, options)
        except KinxrError:  # it has a fault, unless it only lacks the columns that the user named
            return options.first_locus is None and options.last_locus is None
        return found is not None and format in (None, _format_of(found))

    sheet = only_sheet(sheets, holds_genotypes)
    return read(sheet, detect(sheet, format, options), options.missing_codes)


def detect(sheet: Sheet, format: str | None, options: Options) -> Layout:
    """The one layout that fits a sheet and the options. None or two is an error."""
    if options.header_line is not None and options.header_line not in dict(sheet.preview[:1]):
        raise sheet.fault(options.header_line, "there is no header here")
    if format is None and options.genotype_codes is not None:
        format = "counts"
    if format is None and (options.locus_column, options.allele_columns) != (None, None):
        format = "long"
    found = (
        _recognise(sheet, options) if format is None else TABLE_FORMATS[format].find(sheet, options)
    )
    if found is None:
        raise KinxrError(
            f"{sheet.source} {_NO_LAYOUT if format is None else TABLE_FORMATS[format].lack}."
        )
    name = _format_of(found)
    allowed = ["missing", "separator", "header_line", *TABLE_FORMATS[name].options]
    options.refuse_all_but(allowed, f"{sheet.source} ({name})")
    if isinstance(found, Shape):
        structure = structure_layout(sheet, found, options)
        refuse_mapped_rows(sheet, structure)
        return structure
    if not isinstance(found, Wide) or found.id_column is not None or name == "genalex":
        return found  # its format leaves nothing open
    table = (check_two_column if name == "two-column" else settle_ends)(sheet, found, options)
    if options.id_column is None:
        check_rows_are_samples(sheet, table)
    if isinstance(table, Counts):
        table = check_counts(sheet, table, options, format is not None)
    return with_id_column(sheet, table, options)


def read(sheet: Sheet, layout: Layout, missing: list[str] | None) -> xr.Dataset:
    """A cohort, whose first note is the options that would read it in the same way."""
    cohort = layout.read(sheet, missing)
    separator = SEPARATORS.get(sheet.separator, sheet.separator) if sheet.is_text else None
    options = {
        "format": layout.format,
        "separator": separator,
        "header_line": layout.header.line if layout.header.cells else None,
        **layout.options(),
        "missing": missing or cohort.attrs.get("missing"),
    }
    notes = [as_flags(**options), *([] if sheet.is_text else [f"from {sheet.source}"])]
    cohort.attrs = {"read_as": notes + cohort.attrs["read_as"], "format": layout.format}
    return cohort


def _format_of(found: Layout | Shape) -> str:
    return "structure" if isinstance(found, Shape) else found.format


def _recognise(sheet: Sheet, options: Options) -> Layout | Shape | None:
    """Formats with marks of their own come first, then tables by what their columns hold."""
    for find in (find_genepop, find_genalex, find_dart, find_raw, find_long):
        if (marked := find(sheet, options)) is not None:
            return marked
    if options.rows is not None:
        return find_shape(sheet, options)
    if options.first_locus is None:
        _refuse_ped(sheet)
    pairs, singles = find_two_column(sheet, options), find_one_column(sheet, options)
    n_paired = 0 if pairs is None else pairs.columns.size
    if singles is not None and singles.notation is not None:
        # Under paired headings, AG is more likely a haplotype and 02:01 an HLA allele than a call.
        margin = 1 if singles.notation.match("a/b") else 1.5
        if singles.columns.size >= margin * n_paired:
            return singles
    counts = find_counts(sheet, options, is_stated=False)
    if counts is not None and 3 * counts.columns.size > 4 * n_paired:
        return _structure_or_counts(counts, sheet, options)
    return find_shape(sheet, options) if pairs is None else _structure_or(pairs, sheet, options)


def _structure_or_counts(counts: Counts, sheet: Sheet, options: Options) -> Counts | Shape:
    """Small alleles are STRUCTURE's under its list of loci, or with two rows for most names."""
    if not counts.columns[0] or (shape := _shape_if_any(sheet, options)) is None:
        return counts
    uses = list(Counter(cells[0] for cells in sheet.below(counts.header)).values())
    has_two_rows = shape.rows == 2 and 2 * uses.count(2) > len(uses)
    return shape if has_two_rows or 0 < len(shape.header.cells) < shape.width - 1 else counts


def _shape_if_any(sheet: Sheet, options: Options) -> Shape | None:
    try:
        return find_shape(sheet, options)
    except KinxrError:
        return None


def _refuse_ped(sheet: Sheet) -> None:
    """Under another name, PLINK's .ped would pass for STRUCTURE, with sex and trait as a locus."""
    rows = [" ".join(row.cells).split() for row in sheet.preview]
    if min(map(len, rows), default=0) < 8 or len({tuple(row[:2]) for row in rows}) < len(rows):
        return
    for _, name, father, mother, sex, *rest in rows:
        are_parents = name not in (father, mother) and (father != mother or father == "0")
        if not (are_parents and sex in ("0", "1", "2", "-9") and len(rest) % 2):
            return
    if any(row[2:4] == ["0", "0"] or not row[2].lstrip("-").isdecimal() for row in rows):
        readings = {
            "this is a PLINK .ped file": "plink --make-bed to convert it",
            "it is STRUCTURE": "--format structure --first-locus COLUMN",
        }
        cause = "the first six columns may be family, id, father, mother, sex and phenotype"
        raise two_layouts(sheet, sheet.preview[0].line, cause, readings)


def _structure_or(pairs: Wide, sheet: Sheet, options: Options) -> Wide | Shape:
    """A header that seems paired may be STRUCTURE's list of loci, where 7_1 and 7_2 are two."""
    below = sheet.below(pairs.header)
    named = filled_width(pairs.headings) + 1 if len(pairs.loci) == 1 else len(pairs.headings)
    narrow = all(filled_width(cells) > named for cells in below[1:] or below)
    all_paired = pairs.columns.size >= len(pairs.headings) - 2
    halves = _are_gene_copies(below)
    if (all_paired and not (narrow or halves)) or not (shape := _shape_if_any(sheet, options)):
        return pairs
    if narrow or (shape.rows == 2 and len(shape.header.cells) < shape.width):
        return shape
    if halves and all_paired:
        readings = {
            "each sample has two rows": "--format structure",
            "each locus has two columns": "--format two-column",
        }
        cause = "the headings come in pairs, and so do the rows"
        raise two_layouts(sheet, pairs.header.line, cause, readings)
    return shape if halves else pairs


def _are_gene_copies(rows: list[list[str]]) -> bool:
    """Whether every name has two rows, which differ more than a repeated genotyping would."""
    twos = list(zip(rows[::2], rows[1::2], strict=False))
    if not len({upper[0] for upper, lower in twos if upper[0] == lower[0]}) == len(twos) >= 3:
        return False
    differ = [a != b for upper, lower in twos for a, b in zip(upper, lower, strict=False)]
    return sum(differ) > 0.08 * len(differ)
