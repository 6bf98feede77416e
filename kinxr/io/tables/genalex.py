"""GenAlEx sheets: counts on the first row, a title on the second and headings on the third."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from kinxr.io.tables.layout import Options
from kinxr.io.tables.paired_headings import locus_name
from kinxr.io.tables.wide import Wide, with_id_column
from kinxr.io.text import Row, Sheet, filled_width
from kinxr.messages import counted

_ALLELE = re.compile(r"-?\d+([.,]\d+)?|[ACGTN?-]|NA")
_LEADING = 2  # the sample and its population


@dataclass(frozen=True, kw_only=True)
class Genalex(Wide):
    counts: Row
    """The numbers of loci, samples and populations, then the size of each population."""
    title: list[str]
    """The cells under the counts, which name the populations."""

    def options(self) -> dict[str, Any]:
        return {"header_line": None, "id_column": super().options()["id_column"]}

    def records(self, sheet: Sheet) -> Iterator[tuple[int, str]]:
        return sheet.packed_records(self.header, len(self.headings), self.columns.max() + 1)

    def read(self, sheet: Sheet, missing: list[str] | None) -> xr.Dataset:
        cohort, n_samples = super().read(sheet, missing), int(self.counts.cells[1])
        if cohort.sizes["samples"] != n_samples:
            cause = (
                f"{counted(n_samples, 'sample')} declared, but {cohort.sizes['samples']:,} follow"
            )
            raise sheet.fault(
                self.counts.line, f"{cause}. The file is cut short, or the count is stale"
            )
        # The counts define the populations, whatever the second column holds, and then any regions.
        start = 2
        for name in (self.headings[1], "region"):
            sizes = _sizes(self.counts, start)
            if sizes and (name not in cohort or (cohort[name] == "").all()):
                names = [*self.title[start + 1 :], *[""] * len(sizes)]
                labels = [names[n] or str(n + 1) for n in range(len(sizes))]
                cohort[name] = ("samples", np.repeat(np.array(labels, dtype=object), sizes))
            start += len(sizes) + 1
        return cohort


def find_genalex(sheet: Sheet, options: Options) -> Genalex | None:
    """Codominant data, held to the counts that the sheet declares."""
    counts = next((row for row in sheet.preview[:6] if _are_counts(row.cells[:3], 3)), None)
    if counts is None or (header := _header(sheet, counts)) is None:
        return None
    n_loci, n_samples = map(int, counts.cells[:2])
    stands_out = counts == sheet.preview[0] and not _holds_calls(header)
    if not (n_loci and n_samples and (_sizes(counts, 2) or stands_out)):
        return None
    end, below = _LEADING + 2 * n_loci, sheet.below(header)
    width = max(map(filled_width, [header.cells, *below]))
    _check_columns(sheet, counts, header, n_loci, width)
    overrun = [row for row in sheet.preview if row.line > header.line and any(row.cells[end:][:1])]
    if not any(header.cells[end:][:1]) and 0 < 2 * len(overrun) < len(below):
        raise sheet.fault(overrun[0].line, "the row has more cells than its loci need")
    headings = (header.cells + [""] * width)[:width]
    headings[1] = headings[1] or "population"
    headings[end:] = _extra_headings(below, headings, end)
    columns = np.arange(_LEADING, end).reshape(-1, 2)
    loci = [locus_name(*headings[c : c + 2]) or headings[c] for c in columns[:, 0]]
    title = next((cells for line, cells in sheet.preview if counts.line < line < header.line), [])
    table = Genalex(
        "genalex", header, headings, loci, columns, id_column=0, counts=counts, title=title
    )
    is_named = options.id_column is None and any(cells[0] for cells in below)
    return table if is_named else with_id_column(sheet, table, options)


def _sizes(counts: Row, start: int) -> list[int]:
    """The sizes that follow a number of groups, if they add up to the samples."""
    number, *rest = counts.cells[start:] or [""]
    if not number.isdecimal() or not _are_counts(sizes := rest[: int(number)], int(number)):
        return []
    return list(map(int, sizes)) if sum(map(int, sizes)) == int(counts.cells[1]) else []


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


def _extra_headings(below: list[list[str]], headings: list[str], start: int) -> list[str]:
    """The headings after the loci, moved above their values where padding has parted them."""
    extra = range(start, len(headings))
    filled = {c for c in extra if any(cells[c] for cells in below if c < len(cells))}
    unheaded = [c for c in extra if c in filled and not headings[c]]
    unused = [c for c in extra if c not in filled and headings[c]]
    moved = list(headings)
    if len(unheaded) == len(unused):
        for column, other in zip(unheaded, unused, strict=True):
            moved[column], moved[other] = headings[other], ""
    return moved[start:]
