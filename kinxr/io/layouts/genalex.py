"""GenAlEx sheets: counts on the first row, a title on the second and headings on the third."""

import itertools
import re
from dataclasses import replace

import numpy as np
import xarray as xr

from kinxr.io.layouts.options import Layout
from kinxr.io.layouts.two_column import locus_name
from kinxr.io.layouts.wide import WideTable, read_wide
from kinxr.io.text import Row, Sheet, filled_width
from kinxr.messages import KinxrError, counted

_ALLELE = re.compile(r"-?\d+([.,]\d+)?|[ACGTN?-]|NA")
_LEADING = 2  # the sample and its population


def find_genalex(sheet: Sheet, layout: Layout) -> tuple[Row, Row] | None:
    """The row that counts the loci, samples, populations and their samples; and the header."""
    counts = next((row for row in sheet.preview[:6] if _are_counts(row.cells[:3], 3)), None)
    if counts is None or (header := _header(sheet, counts)) is None:
        return None
    n_loci, n_samples, n_populations = map(int, counts.cells[:3])
    sizes = counts.cells[3 : 3 + n_populations]
    adds_up = _are_counts(sizes, n_populations) and sum(map(int, sizes)) == n_samples
    stands_out = counts == sheet.preview[0] and not _holds_calls(header)
    return (counts, header) if n_loci and n_samples and (adds_up or stands_out) else None


def _are_counts(cells: list[str], number: int) -> bool:
    return len(cells) == number and all(cell.isdecimal() for cell in cells)


def _header(sheet: Sheet, counts: Row) -> Row | None:
    """The third row, unless the title row is empty or others have been added."""
    rows = [row for row in sheet.preview if row.line > counts.line and len(row.cells) > 2]
    # Headings are the last row above the calls, though they may be numbers themselves.
    for above, row in itertools.pairwise(rows[:8]):
        if above.cells[2] and _holds_calls(row):
            return None if _holds_calls(above) and above.cells[1].isdecimal() else above
    return None


def _holds_calls(row: Row) -> bool:
    first, second = [*row.cells, ""][2:4]
    uncalled = not first and not second and all(row.cells[:2]) and any(row.cells[4:])
    return uncalled or bool(_ALLELE.fullmatch(first) and _ALLELE.fullmatch(second))


def read_genalex(sheet: Sheet, layout: Layout) -> xr.Dataset:
    """Read codominant data, and hold it to the counts that the sheet declares."""
    found = find_genalex(sheet, layout)
    if found is None:
        raise KinxrError(
            f"{sheet.source} does not start as GenAlEx does, with the numbers of loci, samples "
            "and populations, then a title, then headings."
        )
    counts, header = found
    n_loci, n_samples = map(int, counts.cells[:2])
    end = _LEADING + 2 * n_loci
    width = max(filled_width(cells) for cells in [header.cells, *sheet.below(header)])
    _check_columns(sheet, counts, header, n_loci, width)
    overrun = [row for row in sheet.preview if row.line > header.line and any(row.cells[end:][:1])]
    if not any(header.cells[end:][:1]) and 0 < 2 * len(overrun) < len(sheet.below(header)):
        raise sheet.fault(overrun[0].line, "the row has more cells than its loci need")
    headings = (header.cells + [""] * width)[:width]
    headings[1] = headings[1] or "population"
    columns = np.arange(_LEADING, end).reshape(-1, 2)
    loci = [locus_name(*headings[c : c + 2]) or headings[c] for c in columns[:, 0]]
    table = WideTable(
        header, headings[:end] + _extra_headings(sheet, header, headings, end), loci, columns
    )
    if layout.id_column is None and any(cells[0] for cells in sheet.below(header)):
        layout = replace(layout, id_column=1)
    cohort = read_wide(sheet, table, sheet.packed_records(header, width, end), layout)
    if cohort.sizes["samples"] != n_samples:
        cause = f"{counted(n_samples, 'sample')} declared, but {cohort.sizes['samples']:,} follow"
        raise sheet.fault(counts.line, f"{cause}. The file is cut short, or the count is stale")
    return cohort


def _check_columns(sheet: Sheet, counts: Row, header: Row, n_loci: int, width: int) -> None:
    declared = counted(n_loci, "locus", "loci")
    headings = header.cells[_LEADING:]
    run = next((n for n, heading in enumerate(headings) if not heading), len(headings))
    pairs = list(itertools.zip_longest([*headings, ""][::2], headings[1::2], fillvalue=""))
    paired = [bool(first and locus_name(first, second)) for first, second in pairs]
    if run == n_loci > 1 or (width == _LEADING + n_loci):
        cause = "each locus has one column, as band presence or haploid data do"
        raise sheet.fault(header.line, f"{cause}, so the calls are not diploid")
    if n_loci > 1 and paired[0] and len(pairs) > 1 and not pairs[1][0] and any(headings[2:]):
        raise sheet.fault(header.line, "each locus has over two columns, so is not diploid")
    # Other data is set off by an empty column, so a pair next to the last locus is a locus too.
    end = _LEADING + 2 * n_loci
    more = any(paired[n_loci:][:1]) and any(any(c[end + 1 :][:1]) for c in sheet.below(header))
    if more or width < end or not all(first for first, _ in pairs[:n_loci]):
        raise sheet.fault(counts.line, f"{declared} declared, but the headings name another number")


def _extra_headings(sheet: Sheet, header: Row, headings: list[str], start: int) -> list[str]:
    """The headings after the loci, moved above their values where padding has parted them."""
    below = sheet.below(header)
    extra = range(start, len(headings))
    filled = {c for c in extra if any(cells[c] for cells in below if c < len(cells))}
    unheaded = [c for c in extra if c in filled and not headings[c]]
    unused = [c for c in extra if c not in filled and headings[c]]
    moved = list(headings)
    if len(unheaded) == len(unused):
        for column, other in zip(unheaded, unused, strict=True):
            moved[column], moved[other] = headings[other], ""
    return moved[start:]
