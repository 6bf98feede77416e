"""DArT SNP reports: a column for each sample, and one or two rows for each locus."""

import itertools
import re
from typing import NamedTuple

import numpy as np
import xarray as xr

from kinxr.io.layouts.cells import CellBlock, CellFault, cell_blocks
from kinxr.io.layouts.options import Layout
from kinxr.io.layouts.wide import header_note, with_descriptions
from kinxr.io.spool import Spool
from kinxr.io.tables import Table, find_heading
from kinxr.io.text import Row, Sheet, filled_width
from kinxr.labels import NO_VALUE, fold, heading_key
from kinxr.messages import KinxrError, counted
from kinxr.schema import CALL_DIMS, CALLS, MISSING

_ID_HEADINGS = ("AlleleID", "MarkerName", "CloneID")
_METRIC = re.compile(
    r"(allele|clone)id|markername|(allele|trimmed|clusterconsensus)sequence.*|snp(position)?"
    r"|callrate|oneratio.*|freq(hom|het).*|pic(ref|snp)?|avg(pic|count|readdepth).*|repavg"
    r"|reproducibility|totalpicrep.*|rdepth|qpmr"
)
_BASES = re.compile(r"\d+:([ACGT]+)>([ACGT]+)", re.IGNORECASE)
_NO_SCORE = 3
# By score. In one row, 1 is the other homozygote and 2 the heterozygote.
_ONE_ROW = np.array([[0, 0], [1, 1], [0, 1], [MISSING] * 2], dtype=np.int8)
# By the presence of the reference allele, then of the other.
_TWO_ROWS = np.full((4, 4, 2), MISSING, dtype=np.int8)
_TWO_ROWS[1, 0], _TWO_ROWS[0, 1], _TWO_ROWS[1, 1] = _ONE_ROW[:3]


class _Report(NamedTuple):
    header: Row
    headings: list[str]
    labels: list[int]
    """The columns of the locus's id and of its bases, which may be the same."""
    samples: np.ndarray


def find_dart(sheet: Sheet, layout: Layout) -> Row | None:
    """The row that names the loci's metrics and then the samples."""
    for row in sheet.preview:
        keys = [heading_key(cell) for cell in row.cells[:40]]
        n_metrics = sum(bool(_METRIC.fullmatch(key)) for key in keys)
        if "alleleid" in keys or (n_metrics > 1 and find_heading(keys, _ID_HEADINGS) is not None):
            return row
    return None


def read_dart(sheet: Sheet, layout: Layout) -> xr.Dataset:
    """Read a report in blocks of loci. The rows above the header describe the samples."""
    report = _find_columns(sheet, layout)
    n_rows = layout.rows or _rows_per_locus(sheet, report)
    missing = NO_VALUE | {"-", *map(fold, layout.missing_codes or ())}
    scores = "012" if n_rows == 1 else "01"

    def score(cell: str) -> int:
        if (key := fold(cell)) in missing:
            return _NO_SCORE
        if len(key) > 1 or key not in scores:
            raise CellFault(
                f"{cell!r} is not a score of a {('one', 'two')[n_rows - 1]}-row SNP report, "
                f"which has {', '.join(scores)} and -. Read counts are not genotypes"
            )
        return int(key)

    calls = Spool(axis=0, fill=MISSING)
    loci: list[tuple[str, str, str]] = []
    rows = sheet.packed_records(report.header, len(report.headings))
    for block in cell_blocks(sheet, report.headings, rows, n_rows):
        values, labels = block.map(report.samples, score, np.int8), block.texts(report.labels)
        if n_rows == 1:
            calls.append(_ONE_ROW[values])
            loci += [_locus(name, bases) for name, bases in labels]
        else:
            reference, other = _pair_rows(sheet, block, labels)
            calls.append(_TWO_ROWS[values[reference], values[other]])
            loci += map(_locus, labels[reference, 0], labels[other, 1])
    if not loci:
        raise KinxrError(f"{sheet.source} has a header but no loci.")
    named = np.array(loci, dtype=object)
    variables = {
        CALLS: (CALL_DIMS, calls.finish()),
        "variant_id": ("variants", named[:, 0]),
        "variant_allele": (("variants", "alleles"), named[:, 1:]),
    }
    notes = [
        header_note(sheet, report.header),
        "one row for each locus, in which 2 is the heterozygote"
        if n_rows == 1
        else "two rows for each locus, each marking the presence of an allele",
        f"samples follow {counted(report.samples[0], 'column')} about the loci",
    ]
    return with_descriptions(xr.Dataset(variables), _describe_samples(sheet, report), 0, notes)


def _find_columns(sheet: Sheet, layout: Layout) -> _Report:
    header = find_dart(sheet, layout)
    if header is None:
        raise KinxrError(f"{sheet.source} has no header with AlleleID, so is not a DArT report.")
    headings, below = sheet.headings(header), sheet.below(header)
    start = (
        max(n for n, name in enumerate(headings[:200]) if _METRIC.fullmatch(heading_key(name))) + 1
    )
    starred = [
        row.cells for row in sheet.preview if row.line < header.line and "*" in row.cells[:2]
    ]
    if starred:
        start = max(start, min(map(_count_stars, starred)))
    else:
        # A metric that kinxr has not heard of shows itself by values that are no scores.
        while start < len(headings) and any(
            re.search(r"[a-mo-z]{3}|\d[.,]\d*[1-9]", "".join(cells[start : start + 1]), re.I)
            for cells in below
        ):
            start += 1
    if start == len(headings):
        raise sheet.fault(header.line, "no sample follows the columns about the loci")
    name, bases = find_heading(headings, _ID_HEADINGS) or 0, find_heading(headings[:start], ["SNP"])
    if bases is None and below and not any(_BASES.search(cells[name]) for cells in below):
        cause = "the report names no SNPs. SilicoDArT scores band presence, which is not diploid"
        raise sheet.fault(header.line, cause)
    samples = np.arange(start, len(headings))
    return _Report(header, headings, [name, name if bases is None else bases], samples)


def _count_stars(cells: list[str]) -> int:
    """The columns up to the last of a row's opening stars, among which some may be blank."""
    return filled_width(list(itertools.takewhile(lambda cell: cell in ("*", ""), cells)))


def _rows_per_locus(sheet: Sheet, report: _Report) -> int:
    """Two where neighbouring rows name one SNP, or where every second row names none."""
    below = [cells for cells in sheet.below(report.header) if len(cells) > max(report.labels)]
    name, bases = report.labels
    sites = [_site(cells[name]) for cells in below]
    pairs = [a == b and bool(a[1]) for a, b in zip(sites[::2], sites[1::2], strict=False)]
    blank = [not cells[bases] for cells in below]
    return 2 if 2 * sum(pairs) > len(pairs) or 3 * sum(blank) > len(blank) else 1


def _site(name: str) -> tuple[str, str]:
    """The tag and the SNP in an id such as 100049687|F|0--12:A>G."""
    bases = _BASES.search(name)
    return name.partition("|")[0], bases[0] if bases else ""


def _pair_rows(sheet: Sheet, block: CellBlock, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the reference alleles, and those of the others."""
    if len(labels) % 2:
        labels = np.vstack([labels, [["", ""]]])
    swapped = []
    for row in range(0, len(labels), 2):
        (first, first_bases), (second, second_bases) = labels[row : row + 2]
        (tag, site), (other_tag, other_site) = _site(first), _site(second)
        if tag != other_tag or (site and other_site and site != other_site):
            raise sheet.fault(block.lines[row], f"{first} lacks its second row")
        swapped.append(
            bool(first_bases and not second_bases) or ("--" in second and "--" not in first)
        )
    reference = np.arange(0, len(labels), 2) + swapped
    return reference, reference ^ 1


def _locus(name: str, bases: str) -> tuple[str, str, str]:
    """A locus's id and alleles. The id names its alleles; the SNP column can be out of date."""
    found = _BASES.search(name) or _BASES.search(bases)
    return (name, found[1].upper(), found[2].upper()) if found else (name, "ref", "alt")


def _describe_samples(sheet: Sheet, report: _Report) -> Table:
    start, end = report.samples[0], len(report.headings)
    above = [
        row.cells
        for row in sheet.preview
        if row.line < report.header.line and len(row.cells) >= end and any(row.cells[start:end])
    ]
    cells = np.array([row[start:end] for row in [report.headings, *above]], dtype=object).T
    headings = ["the header", *(f"dart_row_{n}" for n in range(1, len(above) + 1))]
    return Table(str(sheet.source), headings, cells, np.full(len(cells), report.header.line))
