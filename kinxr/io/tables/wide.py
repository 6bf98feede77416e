"""Tables with a row for each sample: their layout, and what every kind of them is checked for."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np
import xarray as xr

from kinxr.io.tables.allele_codes import AlleleCoder
from kinxr.io.tables.cells import CellBlock, CellFault, cell_blocks
from kinxr.io.tables.descriptions import gather, rank_as_names, with_descriptions
from kinxr.io.tables.layout import Layout, Options, as_flags, find_column, two_layouts
from kinxr.io.tables.loci import Call, Doubt, called, doubt, paired
from kinxr.io.tables.notation import Notation
from kinxr.io.tables.table import Table
from kinxr.io.tables.vocabulary import names_samples
from kinxr.io.text import CELL_END, Row, Sheet
from kinxr.messages import KinxrError, notice, some


@dataclass(frozen=True)
class Wide(Layout):
    loci: list[str]
    columns: np.ndarray
    """(loci, 2) positions, or (loci,) where ``notation`` splits a cell."""
    notation: Notation | None = None
    id_column: int | None = None
    skipped: int = 0
    """The rows under the header that continue it."""

    def options(self) -> dict[str, Any]:
        return {
            "id_column": None if self.id_column is None else self.name_of(self.id_column),
            "first_locus": self.name_of(self.columns.min()),
            "last_locus": self.name_of(self.columns.max()),
        }

    @property
    def others(self) -> list[int]:
        """The columns that describe the samples."""
        return np.setdiff1d(np.arange(len(self.headings)), self.columns).tolist()

    def records(self, sheet: Sheet) -> Iterator[tuple[int, str]]:
        rows = sheet.packed_records(self.header, len(self.headings))
        return itertools.islice(rows, self.skipped, None)

    def read(self, sheet: Sheet, missing: list[str] | None) -> xr.Dataset:
        coder, split = AlleleCoder(sheet, self.loci, missing), self.notation
        labels = coder.label if split is None else lambda cell: [*map(coder.label, split(cell))]
        described = self.each_block(
            sheet, lambda block: coder.add(block.map(self.columns, labels), block.lines)
        )
        each = "two columns each" if split is None else "one column each"
        return self.describe(coder.finish(), described, each)

    def each_block(self, sheet: Sheet, take: Callable[[CellBlock], None], rows: int = 1) -> Table:
        """Hand over the cells, and return the samples' descriptions. Each has so many ``rows``."""
        parts, others = [], self.others
        for block in cell_blocks(sheet, self.headings, self.records(sheet), rows):
            take(block)
            parts.append((block.texts(others)[::rows], block.lines[::rows]))
        return gather(sheet, [self.headings[column] for column in others], parts)

    def describe(self, calls: xr.Dataset, described: Table, shape: str) -> xr.Dataset:
        names = None if self.id_column is None else self.others.index(self.id_column)
        note = f"loci from {self.loci[0]} to {self.loci[-1]}, {shape}"
        return with_descriptions(calls, described, names, note)

    def first_rows(self, sheet: Sheet) -> list[list[str]]:
        """The preview's whole rows of samples."""
        rows, last = sheet.below(self.header)[self.skipped :], self.columns.max()
        return [cells for cells in rows if len(cells) > last and cells != self.header.cells]

    def calls(self, rows: list[list[str]], locus: int) -> list[Call]:
        """A locus's calls on some rows. A faulty cell is blank here, and reported when read."""
        if self.notation is None:
            first, second = self.columns[locus].tolist()
            return paired((cells[first] for cells in rows), (cells[second] for cells in rows))
        calls, column = [("", "")] * len(rows), int(self.columns[locus])
        for row, cells in enumerate(rows):
            with contextlib.suppress(CellFault):
                calls[row] = self.notation(cells[column])
        return calls

    def only(self, loci: slice) -> Self:
        return replace(self, loci=self.loci[loci], columns=self.columns[loci])


AnyWide = TypeVar("AnyWide", bound=Wide)


def find_wide_header(
    sheet: Sheet,
    likeness: Callable[[Row], Any],
    holds_calls: Callable[[Row], bool] = lambda row: False,
) -> Row | None:
    """The likeliest header above the first row of calls, among those with any stated columns."""

    def is_data(row: Row) -> bool:
        if any(map(names_samples, row.cells[:4])):
            return False
        # Alleles, unlike headings, turn up again in their columns.
        cells = row.cells[:200]
        columns = itertools.zip_longest(*(c[:200] for c in sheet.below(row) if c != row.cells))
        recurring = sum(cell in own for cell, own in zip(cells, columns, strict=False) if cell)
        is_last = row is sheet.preview[-1] and len(sheet.preview) > 1
        return recurring > len(cells) / 3 or is_last or holds_calls(row)

    faults = []

    def if_it_has_columns(row: Row) -> Any:
        try:
            return likeness(row)
        except KinxrError as error:  # a title lacks the columns that the user named
            faults.append(error)
            return None

    header = sheet.best_header(if_it_has_columns, is_data)
    if header is None and faults:
        raise faults[-1]
    return header


def settle_ends(sheet: Sheet, table: Wide, options: Options) -> Wide:
    """Leave out the outer columns that are only headed or written like loci, or ask about them."""
    rows, n_loci = table.first_rows(sheet), len(table.loci)
    middle = sorted(range(n_loci), key=lambda locus: abs(2 * locus - n_loci))[:20]
    models = {locus: table.calls(rows, locus) for locus in middle}

    def doubts(loci: range) -> list[Doubt]:
        found = (
            doubt(
                called(table.calls(rows, locus)),
                [models[n] for n in models if n in loci[place + 1 :]],
            )
            for place, locus in enumerate(loci)
        )
        return list(itertools.takewhile(lambda own: own >= Doubt.STRONG, found))

    before = doubts(range(n_loci)) if options.first_locus is None else []
    after = doubts(range(len(before), n_loci)[::-1]) if options.last_locus is None else []
    kept = table.only(slice(len(before), n_loci - len(after)))
    doubted = some([*table.loci[: len(before)], *table.loci[n_loci - len(after) :]])
    if Doubt.STRONG in before + after:
        ends = ["first_locus"] * bool(before) + ["last_locus"] * bool(after)
        without, whole = (as_flags(**{e: own.options()[e] for e in ends}) for own in (kept, table))
        cause = f"{doubted} stands with the loci, but its values are unlike theirs"
        readings = {"it describes the samples": without, "it is a locus": whole}
        raise two_layouts(sheet, table.header.line or sheet.preview[0].line, cause, readings)
    if doubted:
        notice(
            f"{sheet.source}: {doubted} looks like calls, but is read as describing the samples. "
            "To read a locus there, use --first-locus or --last-locus."
        )
    return kept


def with_id_column(sheet: Sheet, table: AnyWide, options: Options) -> AnyWide:
    """The layout, with the column of names that the user gave or that seems likeliest."""
    if (stated := find_column(sheet, table.headings, options.id_column)) is not None:
        if stated not in table.others:
            raise KinxrError(
                f"{sheet.source}: column {stated + 1} holds a locus, not sample names."
            )
        return replace(table, id_column=stated)

    def ranks(rows: Iterable[list[str]], columns: list[int]) -> dict[int, int]:
        picked = ([row[c].strip() if c < len(row) else "" for c in columns] for row in rows)
        by_column = zip(columns, zip(*picked, strict=True), strict=False)
        filled, start = {c: cells for c, cells in by_column if any(cells)}, table.columns.min()
        found = {
            c: rank_as_names(table.headings[c], cells, c < start, c == min(filled) < start)
            for c, cells in filled.items()
        }
        return {column: rank for column, rank in found.items() if rank}

    ranked = ranks(table.first_rows(sheet), table.others)
    if len(ranked) != 1 and (columns := [c for c in table.others if c <= max(ranked or [c])]):
        # Only the whole file shows which of two columns starts again at each site.
        rows = (packed.split(CELL_END, columns[-1] + 1) for _, packed in table.records(sheet))
        ranked = ranks(rows, columns)
    return replace(table, id_column=max(ranked, key=ranked.__getitem__, default=None))
