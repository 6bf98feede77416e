"""Long tables: a row for each call, or for each gene copy as CKMRsim has it."""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.io.tables.allele_codes import AlleleCoder
from kinxr.io.tables.cells import CellBlock, CellFault, cell_blocks
from kinxr.io.tables.descriptions import with_descriptions
from kinxr.io.tables.layout import Layout, Options, find_column, listed
from kinxr.io.tables.notation import Notation, find_notation
from kinxr.io.tables.table import Table, find_heading
from kinxr.io.tables.vocabulary import (
    CERTAIN_CODES,
    describes_samples,
    groups_samples,
    names_loci,
    names_samples,
)
from kinxr.io.text import CELL_END, Row, Sheet
from kinxr.labels import NO_VALUE, heading_key
from kinxr.messages import KinxrError, some

_ALLELE_HEADING = re.compile(
    r"(allele|haplotype|haplo|hap|al?|gt|genotype)([12ab])(top|ab|forward|plus|design|)"
)
_CALL_HEADINGS = ("genotype", "geno", "gt", "call", "alleles", "converted")
_COPY_HEADINGS = ("allele", "haplotype", "haplo", "alleleint")
_MOST_CALLS = 2**31


@dataclass(frozen=True)
class Long(Layout):
    sample: int
    locus: int
    alleles: list[int]
    notation: Notation | None = None
    """How one column holds a whole call. Without one, it holds a gene copy."""
    is_vouched: bool = False
    """Whether the user named the column of samples."""
    third: int | None = None
    """The column for a third allele, which has to be empty."""

    def options(self) -> dict[str, Any]:
        return {
            "id_column": self.name_of(self.sample),
            "locus_column": self.name_of(self.locus),
            "allele_columns": [self.name_of(column) for column in self.alleles],
        }

    def read(self, sheet: Sheet, missing: list[str] | None) -> xr.Dataset:
        return _read(sheet, self, missing)


def find_long(sheet: Sheet, options: Options) -> Long | None:
    """The header that names a sample column, a locus column and one or two of alleles."""

    def under(header: Row) -> Long | None:
        try:
            return _columns(sheet, header, options)
        except KinxrError:  # a title lacks the columns that the user named
            return None

    header = sheet.best_header(lambda row: bool(under(row)), lambda row: len(row.cells) > 200)
    table = None if header is None else under(header)
    if table is None or len(table.alleles) > 2 or table.sample in (table.locus, *table.alleles):
        return None
    third = None if options.allele_columns else find_heading(table.headings, ["allele3", "alleleC"])
    notation = _notation(sheet, table, options) if len(table.alleles) == 1 else None
    return replace(table, notation=notation, is_vouched=options.id_column is not None, third=third)


def _notation(sheet: Sheet, table: Long, options: Options) -> Notation | None:
    """Whether AG is a call or a haplotype shows in its heading, or in a second row for the call."""
    [column] = table.alleles
    rows = (
        packed.split(CELL_END)
        for _, packed in sheet.packed_records(table.header, len(table.headings))
    )
    filled = list(
        itertools.islice(
            (
                row
                for row in rows
                if re.search(r"[1-9A-Za-z]", row[column])
                and row[column].strip().casefold() not in CERTAIN_CODES
            ),
            2000,
        )
    )
    cells = [row[column].strip() for row in filled]
    n_calls = len({(row[table.sample], row[table.locus]) for row in filled})
    by_copy = heading_key(table.headings[column]) in _COPY_HEADINGS or 1.5 * n_calls < len(filled)
    if by_copy and not re.search("[/|:]", "".join(cells)):
        return None
    return find_notation(cells, options.missing_codes)


def _columns(sheet: Sheet, header: Row, options: Options) -> Long | None:
    headings = sheet.headings(header)
    # "# Loci" and "%GT" are tallies in a wide table.
    keys = ["" if re.match("%|# ", heading) else heading_key(heading) for heading in headings]
    locus = find_column(sheet, headings, options.locus_column)
    if locus is None:
        named = [column for column, key in enumerate(keys) if names_loci(key)]
        if not named:
            return None
        locus = keys.index("snpname") if "snpname" in keys else named[0]  # Illumina's SNP is [A/G]
    keys[locus] = ""
    below = [cells for cells in sheet.below(header) if len(cells) >= len(headings)]
    values = [[cells[column] for cells in below] for column in range(len(headings))]
    if options.allele_columns is None:
        alleles = _allele_columns(keys, values)
    else:
        found = (find_column(sheet, headings, name) for name in listed(options.allele_columns))
        alleles = [column for column in found if column is not None]
    sample = find_column(sheet, headings, options.id_column)
    if sample is None:
        others = {c: key for c, key in enumerate(keys) if c != locus and c not in alleles}
        sample = _sample_column(others, values, len(alleles) == 2)
    return (
        Long("long", header, headings, sample, locus, alleles)
        if sample is not None and alleles
        else None
    )


def _allele_columns(keys: list[str], values: list[list[str]]) -> list[int]:
    """The column of whole calls if there is one, as "allele 1" may then describe the assay."""
    calls = [keys.index(key) for key in _CALL_HEADINGS if key in keys]
    for column in calls:
        if find_notation(values[column], None) is not None:
            return [column]
    matches = {c: match for c, key in enumerate(keys) if (match := _ALLELE_HEADING.fullmatch(key))}
    for first, second in itertools.combinations(matches, 2):
        if matches[first].group(1, 3) == matches[second].group(1, 3):
            return [first, second]
    return [*calls, *(keys.index(key) for key in _COPY_HEADINGS if key in keys)][:1]


def _sample_column(keys: dict[int, str], values: list[list[str]], surely_calls: bool) -> int | None:
    """The column that names the samples, among those that hold neither loci nor alleles."""
    filled = [column for column in keys if any(values[column]) or not values[column]]
    own = [column for column in filled if not groups_samples(keys[column])]
    plain = [column for column in filled if names_samples(keys[column])]
    vague = [column for column in plain if keys[column] in ("id", "ids", "name", "names")]
    # A column of ids may number the rows, while a sample's name comes again at its next locus.
    vague.sort(key=lambda column: len(set(values[column])) == len(values[column]))
    coded = [column for column in own if re.fullmatch(r".+id|samplefile", keys[column])]
    rest = [column for column in own if not describes_samples(keys[column])]
    only = rest if surely_calls and len(rest) == 1 else []
    return next(iter([c for c in plain if c not in vague] + vague + coded + only), None)


def _read(sheet: Sheet, table: Long, missing: list[str] | None) -> xr.Dataset:
    """Read rows in any order. A call without a row is missing."""
    headings, copy = table.headings, find_heading(table.headings, ["gene_copy", "copy"])
    samples, loci = _Numbering("sample"), _Numbering("locus")
    cells, copies = _Numbering(None), _Numbering(None)
    constants = _SampleColumns(set(range(len(headings))) - {table.locus, *table.alleles})
    parts = []
    for block in cell_blocks(sheet, headings, sheet.packed_records(table.header, len(headings))):
        sample = block.map(table.sample, samples)
        constants.add(block, sample)
        if table.third is not None:
            block.map(table.third, _refuse_third_allele)
        locus, held = block.map(table.locus, loci), block.map(table.alleles, cells)
        numbered = np.zeros(len(sample), np.int32) if copy is None else block.map(copy, copies)
        parts.append((sample, locus, held, numbered, block.lines))
    if not parts:
        raise KinxrError(f"{sheet.source} has a header but no samples.")
    rows = _Rows(*map(np.concatenate, zip(*parts, strict=True)))
    del parts
    if len(samples) * len(loci) > _MOST_CALLS:
        raise KinxrError(
            f"{sheet.source} has {len(samples):,} samples and {len(loci):,} loci, and the limit "
            f"for a long table is {_MOST_CALLS:,} calls. Are those the right columns?"
        )
    if not table.is_vouched and len(samples) == len(rows.line) > len(loci) > 1:
        cause = f"{headings[table.sample]} differs on every row, so it does not name the samples"
        raise sheet.fault(table.header.line, f"{cause}. Use --id-column")
    coder = AlleleCoder(sheet, list(loci), missing)
    calls = _as_calls(sheet, table, rows, list(cells), coder)
    calls, named = _part_namesakes(sheet, calls, list(samples), list(loci))
    blank = np.full((1, len(loci), 2), coder.label(""), dtype=np.int32)
    slots = np.empty((len(loci), len(named), 2), dtype=np.uint8)
    found = coder.slots(calls.cells[:, None], calls.locus[:, None], calls.line)[0]
    slots[:] = coder.slots(blank, np.arange(len(loci), dtype=np.int32)[None], calls.line[:1])
    slots[calls.locus, calls.sample] = found
    kept = sorted(constants.values)
    values = np.array([constants.values[column] for column in kept], dtype=object).T[named]
    lines = np.array(constants.lines)[named]
    described = Table(
        str(sheet.source), [headings[c] for c in kept], values, lines, sheet.separator
    )
    notes = [
        "a row for each call" if len(calls.line) == len(rows.line) else "a row for each gene copy"
    ]
    used = {*kept, table.locus, *table.alleles}
    if unused := [name for column, name in enumerate(headings) if name and column not in used]:
        notes.append(f"left out, as they vary within a sample: {some(unused)}")
    return with_descriptions(coder.finish(slots), described, kept.index(table.sample), *notes)


def _refuse_third_allele(cell: str) -> bool:
    if cell.strip("0").casefold() not in NO_VALUE:
        raise CellFault("there is a third allele, so the call is not diploid")
    return False


class _Rows(NamedTuple):
    sample: np.ndarray
    locus: np.ndarray
    cells: np.ndarray
    gene_copy: np.ndarray
    line: np.ndarray

    def take(self, index: np.ndarray) -> "_Rows":
        return _Rows(*(column[index] for column in self))

    def turns(self) -> np.ndarray:
        """How many earlier rows have each row's sample and locus."""
        keys = self.sample.astype(np.int64) << 32 | self.locus
        return pd.Series(keys).groupby(keys, sort=False).cumcount().to_numpy()


class _Numbering(dict[str, int]):
    """Numbers texts in order of appearance. A name of something may not be blank."""

    def __init__(self, named: str | None) -> None:
        self._named = named

    def __call__(self, text: str) -> int:
        if self._named and not text:
            raise CellFault(f"the row names no {self._named}")
        return self.setdefault(text, len(self))


class _SampleColumns:
    """The columns that have held one value for each sample so far."""

    def __init__(self, columns: set[int]) -> None:
        self.values: dict[int, list[str]] = {column: [] for column in columns}
        self.lines: list[int] = []

    def add(self, block: CellBlock, sample: np.ndarray) -> None:
        present, first, inverse = np.unique(sample, return_index=True, return_inverse=True)
        new = first[present >= len(self.lines)]
        self.lines += block.lines[new].tolist()
        for column, values in list(self.values.items()):
            texts = block.texts(column)
            values += texts[new].tolist()
            if (np.array([values[n] for n in present], dtype=object)[inverse] != texts).any():
                del self.values[column]


def _as_calls(
    sheet: Sheet, table: Long, rows: _Rows, cells: list[str], coder: AlleleCoder
) -> _Rows:
    """Rows that each hold the two labels of a call."""

    def translate(function: Callable[[str], object]) -> np.ndarray:
        labels = []
        for number, cell in enumerate(cells):
            try:
                labels.append(function(cell))
            except CellFault as fault:
                line = rows.line[(rows.cells == number).any(axis=1).argmax()]
                raise sheet.fault(line, str(fault)) from None
        return np.array(labels, dtype=np.int32)[rows.cells]

    if (split := table.notation) is not None:
        return rows._replace(cells=translate(lambda cell: [*map(coder.label, split(cell))])[:, 0])
    rows = rows._replace(cells=translate(coder.label))
    if len(table.alleles) == 2:
        return rows
    turns = rows.turns()
    order = np.lexsort((rows.locus, rows.sample))
    is_second = np.append(turns[order] % 2 == 1, False)
    if (lone := order[~is_second[:-1] & ~is_second[1:]]).size:
        cause = "the sample has an odd number of rows for this locus, so its call is not diploid"
        raise sheet.fault(rows.line[lone.min()], cause)
    pairs = order.reshape(-1, 2)
    pairs = pairs[np.argsort(pairs[:, 0])]
    twice = pairs[rows.gene_copy[pairs[:, 0]] == rows.gene_copy[pairs[:, 1]], 1]
    if rows.gene_copy.any() and twice.size:
        cause = "the sample has this gene copy already. If two samples share the name, rename one"
        raise sheet.fault(rows.line[twice.min()], cause)
    return rows.take(pairs[:, 0])._replace(cells=rows.cells[pairs, 0])


def _part_namesakes(
    sheet: Sheet, calls: _Rows, names: list[str], loci: list[str]
) -> tuple[_Rows, np.ndarray]:
    """Keep apart samples of one name, where each has all its rows before the next has any.

    Returns the calls with samples renumbered, and the number of each sample's name.
    """
    turns = calls.turns()
    if not turns.any():
        return calls, np.arange(len(names))
    frame = pd.DataFrame({"name": calls.sample, "turn": turns})
    sizes = frame.groupby(["name", "turn"]).size().groupby("name").nunique()
    steps = frame.groupby("name")["turn"].diff()
    tangled = {*sizes.index[sizes > 1], *calls.sample[steps < 0]}
    if tangled:
        row = np.argmax(np.isin(calls.sample, list(tangled)) & (turns > 0))
        raise sheet.fault(
            calls.line[row],
            f"{names[calls.sample[row]]} has a second call at {loci[calls.locus[row]]}. Delete "
            "the repeat, or if two samples share the name, rename one",
        )
    sample, keys = pd.factorize(turns * len(names) + calls.sample)
    return calls._replace(sample=sample), keys % len(names)
