"""DArT SNP reports: a column for each sample, and one or two rows for each locus."""

import itertools
import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.io.spool import Spool
from kinxr.io.tables.cells import CellBlock, CellFault, cell_blocks
from kinxr.io.tables.descriptions import with_descriptions
from kinxr.io.tables.layout import Layout, Options
from kinxr.io.tables.table import Table, find_heading
from kinxr.io.text import Row, Sheet, filled_width
from kinxr.labels import NO_VALUE, fold, heading_key
from kinxr.messages import KinxrError, counted
from kinxr.schema import CALL_DIMS, CALLS, MISSING

_ID_HEADINGS = ("AlleleID", "MarkerName", "MarkerID", "CloneID")
_METRIC = re.compile(
    r"(allele|clone)id|marker(name|id)|(allele|trimmed|clusterconsensus)sequence.*|snp(position)?"
    r"|callrate|oneratio.*|freq(hom|het).*|pic(ref|snp)?|avg(pic|count|readdepth).*|repavg"
    r"|reproducibility|totalpicrep.*|rdepth|qpmr|variant|chrom(pos)?"
)
_BASES = re.compile(r"(?:\d+|-):([ACGT]+|-)>([ACGT]+|-)", re.IGNORECASE)
_NO_SCORE = 3
_REFERENCE, _OTHER, _BOTH, _NEITHER = [0, 0], [1, 1], [0, 1], [MISSING] * 2


class _Coding(NamedTuple):
    calls: np.ndarray
    """By a locus's score on each of its rows."""
    note: str


_ONE_ROW = _Coding(
    np.array([_REFERENCE, _OTHER, _BOTH, _NEITHER], dtype=np.int8),
    "one row for each locus, in which 2 is the heterozygote",
)
_DOSE_REPORT = _Coding(
    np.array([_OTHER, _BOTH, _REFERENCE, _NEITHER], dtype=np.int8),
    "one row for each locus, which counts the reference allele",
)
_DARTR_EXPORT = _Coding(
    np.array([_REFERENCE, _BOTH, _OTHER, _NEITHER], dtype=np.int8),
    "one row for each locus, which counts the other allele, as dartR does",
)
_TWO_ROWS = _Coding(
    np.full((4, 4, 2), MISSING, dtype=np.int8),
    "two rows for each locus, each marking the presence of an allele",
)
_TWO_ROWS.calls[[1, 0, 1], [0, 1, 1]] = _REFERENCE, _OTHER, _BOTH


@dataclass(frozen=True)
class Dart(Layout):
    labels: list[int]
    """The columns of the locus's id and of its bases, which may be the same."""
    samples: np.ndarray
    descriptions: list[Row]
    """The rows that describe the samples."""
    coding: _Coding = _ONE_ROW

    def options(self) -> dict[str, Any]:
        return {"header_line": None, "rows": self.coding.calls.ndim - 1}

    def read(self, sheet: Sheet, missing: list[str] | None) -> xr.Dataset:
        n_rows, blank = self.coding.calls.ndim - 1, NO_VALUE | {"-", *map(fold, missing or ())}
        scores = "012" if n_rows == 1 else "01"

        def score(cell: str) -> int:
            if (key := fold(cell)) in blank:
                return _NO_SCORE
            if len(key) > 1 or key not in scores:
                raise CellFault(
                    f"{cell!r} is not a score of a {('one', 'two')[n_rows - 1]}-row SNP report, "
                    f"which has {', '.join(scores)} and -. Read counts are not genotypes"
                )
            return int(key)

        calls = Spool(axis=0, fill=MISSING)
        loci: list[tuple[str, str, str]] = []
        start = max(row.line for row in [self.header, *self.descriptions])
        records = sheet.packed_records(self.header, len(self.headings))
        for block in cell_blocks(
            sheet, self.headings, (r for r in records if r[0] > start), n_rows
        ):
            values, labels = block.map(self.samples, score, np.int8), block.texts(self.labels)
            rows = [slice(None)] if n_rows == 1 else _pair_rows(sheet, block, labels)
            calls.append(self.coding.calls[tuple(values[own] for own in rows)])
            loci += map(_locus, labels[rows[0], 0], labels[rows[-1], 1])
        if not loci:
            raise KinxrError(f"{sheet.source} has a header but no loci.")
        named = np.array(loci, dtype=object)
        variables = {
            CALLS: (CALL_DIMS, calls.finish()),
            "variant_id": ("variants", named[:, 0]),
            "variant_allele": (("variants", "alleles"), named[:, 1:]),
        }
        above = [self.headings, *(row.cells for row in self.descriptions)]
        cells = np.array([row[self.samples[0] : len(self.headings)] for row in above], object).T
        headings = ["the header", *(f"dart_row_{n}" for n in range(1, len(above)))]
        described = Table(str(sheet.source), headings, cells, np.full(len(cells), self.header.line))
        note = f"samples follow {counted(self.samples[0], 'column')} about the loci"
        return with_descriptions(xr.Dataset(variables), described, 0, self.coding.note, note)


def find_dart(sheet: Sheet, options: Options) -> Dart | None:
    """A header that names the loci's metrics and then the samples, and the starred rows."""

    def is_header(row: Row) -> bool:
        keys = [heading_key(cell) for cell in row.cells[:40]]
        n_metrics = sum(bool(_METRIC.fullmatch(key)) for key in keys)
        return "alleleid" in keys or (
            n_metrics > 1 and find_heading(keys, _ID_HEADINGS) is not None
        )

    if (header := sheet.best_header(is_header)) is None:
        return None
    headings = sheet.headings(header)
    above = [row for row in sheet.preview if row.line < header.line]
    under = [row for row in sheet.preview if row.line > header.line][:1]
    starred = above + [row for row in under if row.cells[0] == "*"]
    start, end = _first_sample(headings, starred, sheet.below(header)), len(headings)
    if start >= end:
        raise sheet.fault(header.line, "no sample follows the columns about the loci")
    name = find_heading(headings[:start], _ID_HEADINGS) or 0
    bases = find_heading(headings[:start], ["SNP", "Variant"])
    labels = [name, name if bases is None else bases]
    filled = [row for row in starred if len(row.cells) >= end and any(row.cells[start:end])]
    report = Dart("dart", header, headings, labels, np.arange(start, end), filled)
    return replace(report, coding=_find_coding(sheet, report, options))


def _first_sample(headings: list[str], descriptions: list[Row], below: list[list[str]]) -> int:
    """The column after the metrics, above which the rows about samples have stars or nothing."""
    is_metric = [bool(_METRIC.fullmatch(heading_key(heading))) for heading in headings]
    margins = []
    for _, cells in descriptions:
        margin = list(itertools.takewhile(lambda cell: cell in ("*", ""), cells))
        if "*" in margin[:2]:
            margins.append(filled_width(margin))
        elif len(margin) > 1 and len(cells) == len(headings) and all(cells[len(margin) :]):
            margins.append(len(margin))
    start = min(margins) if margins else filled_width(["*" * known for known in is_metric[:200]])
    # A metric that kinxr has not heard of shows itself by values that are no scores.
    while start < len(headings) and (
        is_metric[start]
        or any(
            re.search(r"[a-mo-z]{3}|\d[.,]\d*[1-9]", "".join(cells[start : start + 1]), re.I)
            for cells in below
            if cells[0] != "*"
        )
    ):
        start += 1
    return start


def _find_coding(sheet: Sheet, report: Dart, options: Options) -> _Coding:
    """What the scores mean, which differs between kinds of report that look much alike."""
    below = [cells for cells in sheet.below(report.header) if len(cells) >= len(report.headings)]
    name, bases = report.labels
    if heading_key(report.headings[name]) == "markerid" and name == bases:
        return _DOSE_REPORT
    if name == bases and below and not any(_BASES.search(cells[name]) for cells in below):
        cause = "the report names no SNPs. SilicoDArT scores band presence, which is not diploid"
        raise sheet.fault(report.header.line, cause)
    if any(row.line > report.header.line for row in report.descriptions):
        return _DARTR_EXPORT
    if (options.rows or _rows_per_locus(below, name, bases)) == 2:
        return _TWO_ROWS
    if options.rows is None and _fits_when_swapped(report, below):
        cause = (
            "FreqHets gives the share of 1s, though DArT scores a heterozygote 2, so the scores "
            "seem to have been recoded. Use DArT's own report, or --rows 1 if this is it"
        )
        raise sheet.fault(report.header.line, cause)
    return _ONE_ROW


def _rows_per_locus(below: list[list[str]], name: int, bases: int) -> int:
    """Two where neighbouring rows name one SNP, or where every second row names none."""
    sites = [_site(cells[name]) for cells in below]
    pairs = [a == b and bool(a[1]) for a, b in zip(sites[::2], sites[1::2], strict=False)]
    blank = [cells[bases].casefold() in NO_VALUE | {"-"} for cells in below]
    return 2 if 2 * sum(pairs) > len(pairs) or 3 * sum(blank) > len(blank) else 1


def _fits_when_swapped(report: Dart, below: list[list[str]]) -> bool:
    """Whether the report's own frequencies fit far better if 1 and 2 change places."""
    other, both = (find_heading(report.headings, [name]) for name in ("FreqHomSnp", "FreqHets"))
    if other is None or both is None or not below:
        return False
    cells = np.array([row[: len(report.headings)] for row in below], dtype=object)
    stated = pd.to_numeric(cells[:, [other, both]].ravel(), errors="coerce").reshape(-1, 2)
    counts = np.stack([(cells[:, report.samples] == score).sum(axis=1) for score in "012"], axis=1)
    shares = counts[:, 1:] / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    usual, swapped = (np.nansum(abs(stated - own)) for own in (shares, shares[:, ::-1]))
    # The frequencies may be those of a larger set of samples, so a near tie says nothing.
    return bool(usual > 4 * swapped + 0.5)


def _site(name: str) -> tuple[str, str]:
    """The tag and the SNP in an id such as 100049687|F|0--12:A>G."""
    bases = _BASES.search(name)
    return name.partition("|")[0], bases[0] if bases else ""


def _pair_rows(sheet: Sheet, block: CellBlock, labels: np.ndarray) -> list[Any]:
    """The rows of the reference alleles, and those of the others."""
    if len(labels) % 2:
        labels = np.vstack([labels, [["", ""]]])
    swapped = []
    for row in range(0, len(labels), 2):
        (first, first_bases), (second, second_bases) = labels[row : row + 2]
        (tag, site), (other_tag, other_site) = _site(first), _site(second)
        if tag != other_tag or (site and other_site and site != other_site):
            raise sheet.fault(block.lines[row], f"{first} lacks its second row")
        only_first = bool(_BASES.search(first_bases) and not _BASES.search(second_bases))
        swapped.append(only_first or ("--" in second and "--" not in first))
    reference = np.arange(0, len(labels), 2) + swapped
    return [reference, reference ^ 1]


def _locus(name: str, bases: str) -> tuple[str, str, str]:
    """A locus's id and alleles. The id names its alleles; the SNP column can be out of date."""
    found = _BASES.search(name) or _BASES.search(bases)
    return (name, found[1].upper(), found[2].upper()) if found else (name, "ref", "alt")
