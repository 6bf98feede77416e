"""STRUCTURE files: whole-number alleles on one or two rows for each sample.

The format leaves its shape to a separate parameter file, so the shape is inferred here.
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from kinxr.io.tables.allele_codes import AlleleCoder
from kinxr.io.tables.cells import CellBlock
from kinxr.io.tables.layout import Options, find_column
from kinxr.io.tables.loci import FLAGS, called, doubt, paired
from kinxr.io.tables.notation import find_join
from kinxr.io.tables.paired_headings import pair_headings
from kinxr.io.tables.vocabulary import NUMBER, describes_samples, names_samples
from kinxr.io.tables.wide import Wide
from kinxr.io.text import CELL_END, NO_HEADER, Row, Sheet
from kinxr.labels import NO_VALUE
from kinxr.messages import counted

_MOST_LEADING = 8
_WHOLE = re.compile(r"-?\d+")
_PROSE = frozenset(["of", "the", "and", "for", "from", "in", "with", "by", "data", "genotypes"])
_SAMPLE_CELLS = 2**24


class Shape(NamedTuple):
    header: Row
    """The names of the loci, or no cells where there are none."""
    first_line: int
    width: int
    rows: int


@dataclass(frozen=True, kw_only=True)
class Structure(Wide):
    shape: Shape
    names_may_differ: bool
    """Where the user vouches for the pairs of rows, their names may end in _1 and _2."""

    def options(self) -> dict[str, Any]:
        names = None if self.id_column is None else self.id_column + 1
        return {"rows": self.shape.rows, "id_column": names, "first_locus": self.columns.min() + 1}

    def records(self, sheet: Sheet) -> Iterator[tuple[int, str]]:
        return _rows(sheet, self.shape)

    def read(self, sheet: Sheet, missing: list[str] | None) -> xr.Dataset:
        coder, rows = AlleleCoder(sheet, self.loci, missing), self.shape.rows

        def take(block: CellBlock) -> None:
            labels = block.map(self.columns, coder.label)
            if rows == 2:
                _check_pairs(sheet, block.texts(self.others), block.lines, self.names_may_differ)
                labels = np.stack([labels[::2], labels[1::2]], axis=2)
            coder.add(labels, block.lines[::rows].copy())

        described = self.each_block(sheet, take, rows)
        calls = coder.finish()
        for locus, lowest in zip(self.loci, calls["variant_allele"].to_numpy()[:, 0], strict=True):
            if lowest and not NUMBER.fullmatch(lowest):
                cause = f"{locus} holds text such as {lowest!r}. Move such columns before the loci"
                raise sheet.fault(self.header.line or self.shape.first_line, cause)
        return self.describe(calls, described, f"on {counted(rows, 'row')} for each sample")


def find_shape(sheet: Sheet, options: Options) -> Shape | None:
    """The shape of a file whose rows end in whole numbers."""
    rows = [Row(line, _filled(sheet, cells)) for line, cells in sheet.preview]
    rows = [row for row in rows if not row.cells[0].startswith("# ")]
    widths = [len(row.cells) for row in rows[len(rows) // 2 :]]
    width = max(widths, key=widths.count, default=0)
    above = list(itertools.takewhile(lambda row: not _is_sample(row.cells, width), rows))
    data = rows[len(above) :]
    if width < 3 or not data or 2 * sum(_is_sample(row.cells, width) for row in data) < len(data):
        return None
    if options.header_line is not None or (len(data) > 1 and names_samples(data[0].cells[0])):
        above, data = (above, data) if above else (data[:1], data[1:])
    if not data:
        return None
    filled = dict(above)

    def likeness(row: Row) -> tuple[bool, int] | None:
        """A title has too few words to name the loci, and distances come after their names."""
        cells = filled.get(row.line, [])
        if not max((width - _MOST_LEADING) / 2, 1) <= len(cells) <= width or _is_title(
            cells, width
        ):
            return None
        worded = not all(map(NUMBER.fullmatch, cells))
        return worded, row.line if worded else -row.line

    found = sheet.best_header(likeness)
    header = NO_HEADER if found is None else Row(found.line, filled[found.line])
    for line, cells in above:
        short = line > header.line and len(cells) != len(header.cells)
        if short and len(cells) > 2 and all(map(_WHOLE.fullmatch, cells[2:])):
            raise sheet.fault(line, f"the row has {counted(len(cells), 'cell')}, not {width:,}")
    n_rows = options.rows or _rows_per_sample([row.cells[0] for row in data], header, width)
    return Shape(header, data[0].line, width, n_rows)


def _filled(sheet: Sheet, cells: list[str]) -> list[str]:
    """A row without the empty cells that align it, where any run of white space separates."""
    filled = [cell for cell in map(str.strip, cells) if cell]
    if sheet.separator == "\t" and " " in "".join(filled[1:]):
        split = [cell.split() for cell in filled[1:]]
        numbers = (parts if _WHOLE.fullmatch(parts[0]) else [" ".join(parts)] for parts in split)
        return [filled[0], *itertools.chain.from_iterable(numbers)]
    return filled


def _is_sample(cells: list[str], width: int) -> bool:
    alleles = cells[min(_MOST_LEADING, max(2, width // 2)) :][:100]
    whole = sum(bool(_WHOLE.fullmatch(cell)) or cell.casefold() in NO_VALUE for cell in alleles)
    return len(cells) == width and whole >= 0.75 * len(alleles)


def _is_title(cells: list[str], width: int) -> bool:
    words = " ".join(cells).casefold().split()
    return not _PROSE.isdisjoint(words) or (len(cells) == 1 and (len(words) > 1 or width > 4))


def _rows_per_sample(names: list[str], header: Row, width: int) -> int:
    """1 or 2, or 0 where the file does not show which."""
    if 0 < 2 * len(header.cells) <= width and width - len(header.cells) > _MOST_LEADING:
        return 1
    firsts, seconds = names[::2], names[1::2]
    within = [a == b for a, b in zip(firsts, seconds, strict=False)]
    between = [a == b for a, b in zip(seconds, firsts[1:], strict=False)]
    if sum(within) + sum(between) > 0.75 * len(names) > 3:
        return 0  # the first column is no name
    if 2 * (sum(within) + sum(between)) > len(within):
        return 2
    stems = [a[:-1] == b[:-1] and a[-1] + b[-1] for a, b in zip(firsts, seconds, strict=False)]
    return 0 if len(stems) > 1 and set(stems) in ({"12"}, {"ab"}, {"AB"}) else 1


def structure_layout(sheet: Sheet, shape: Shape, options: Options) -> Structure:
    """Which of a file's columns are loci. Those before them describe the samples."""
    rows = (_filled(sheet, cells) for line, cells in sheet.preview if line >= shape.first_line)
    if options.first_locus is None and find_join([c for c in rows if len(c) == shape.width]):
        raise sheet.fault(
            shape.first_line,
            "each number seems to hold both alleles of a call, as in FSTAT. Head each column with "
            "its name, or if the numbers are single alleles, use --first-locus",
        )
    if not shape.rows:
        cause = "the names do not show whether a sample has one row or two. Use --rows"
        raise sheet.fault(shape.first_line, cause)
    leading, loci = _headings(sheet, shape, options)
    columns = np.arange(len(leading), shape.width)
    stated = find_column(sheet, leading, options.id_column)
    return Structure(
        "structure",
        shape.header,
        leading + [locus for locus in loci for _ in range(2 // shape.rows)],
        loci,
        columns if shape.rows == 2 else columns.reshape(-1, 2),
        id_column=stated if stated is not None or not leading else 0,
        shape=shape,
        names_may_differ=options.rows is not None,
    )


def _rows(sheet: Sheet, shape: Shape) -> Iterator[tuple[int, str]]:
    for line, packed in sheet.packed_rows():
        if line < shape.first_line:
            continue
        if " " in packed or 2 * CELL_END in f"{CELL_END}{packed}{CELL_END}":
            packed = CELL_END.join(_filled(sheet, packed.split(CELL_END)))
        if (n_cells := packed.count(CELL_END) + 1) != shape.width:
            raise sheet.fault(line, f"the row has {counted(n_cells, 'cell')}, not {shape.width:,}")
        yield line, packed


def _headings(sheet: Sheet, shape: Shape, options: Options) -> tuple[list[str], list[str]]:
    """The headings of the leading columns, and the names of the loci."""
    names, each = shape.header.cells, 2 // shape.rows
    complete = len(names) == shape.width
    # Some head only the first columns, or give one name to both columns of a locus.
    labelled = not complete and names and names_samples(names[0])
    given = list(itertools.takewhile(_heads_leading, names)) if labelled else []
    names = names[len(given) :]
    paired = pair_headings(names) if each * len(names) > shape.width else {}
    if 2 * len(paired) == len(names):
        names, complete = list(paired.values()), False
    known = names if complete else [""] * shape.width
    n_leading = find_column(sheet, known, options.first_locus)
    if n_leading is None and names and not complete:
        n_leading = shape.width - each * len(names)
        # A header that lacks a name would otherwise pass off the first locus as two labels.
        if (
            each == 2
            and n_leading > 2
            and _count_leading(sheet, shape, known, n_leading) < n_leading
        ):
            cause = (
                f"the header names {counted(len(names), 'locus', 'loci')}, but more seem to follow"
            )
            raise sheet.fault(shape.header.line, f"{cause}. If not, use --first-locus")
    if n_leading is None:
        n_leading = _count_leading(sheet, shape, known)
    n_loci, odd = divmod(shape.width - n_leading, each)
    if (complete and each == 2) or n_leading < 0 or odd or not n_loci:
        cause = (
            "the columns do not come in pairs. Bands and haploid calls are not diploid. If each "
            "locus does have two columns, say where the loci start with --first-locus. If each "
            "has one column of genotype codes, give them as in --genotype-codes 0,1,2"
        )
        raise sheet.fault(shape.header.line or shape.first_line, cause)
    if complete:
        return names[:n_leading], names[n_leading:]
    usual = ["", "population", *(f"column_{n}" for n in range(3, n_leading + 1))]
    leading = (given + usual[len(given) :])[:n_leading]
    return leading, names if len(names) == n_loci else [f"locus_{n + 1}" for n in range(n_loci)]


def _heads_leading(heading: str) -> bool:
    return describes_samples(heading) or names_samples(heading) or heading.casefold() == "label"


def _count_leading(sheet: Sheet, shape: Shape, headings: list[str], expected: int = 0) -> int:
    """How many columns stand before the loci. A list of the loci may imply ``expected``."""
    rows = itertools.islice(_rows(sheet, shape), min(2000, max(40, _SAMPLE_CELLS // shape.width)))
    split = ([cell.strip() for cell in packed.split(CELL_END, 100)[:100]] for _, packed in rows)
    columns, each = list(zip(*split, strict=True)), 2 // shape.rows
    if len(columns[0]) < shape.rows:
        raise sheet.fault(shape.first_line, "the sample lacks its second row")
    reach = min(_MOST_LEADING, len(columns) - each)
    worded = [
        column
        for column in range(reach)
        if _heads_leading(headings[column])
        or not all(_WHOLE.fullmatch(v) or v.casefold() in NO_VALUE for v in set(columns[column]))
    ]
    if not worded and _could_be_alleles(columns[0], shape.rows):
        raise sheet.fault(
            shape.first_line, "column 1 could hold names or alleles. Use --first-locus"
        )
    first = max(worded, default=0) + 1
    constant = [len(set(own)) == 1 for own in columns]

    def are_flags(column: int) -> bool:
        """Whether columns that are 0 or 1 throughout are flags, and not a locus with one allele."""
        own, rest = slice(column, column + each), constant[column + each :]
        unlike_loci = column < expected or 10 * sum(rest) < len(rest) > 3
        return unlike_loci and all(constant[own]) and {v[0] for v in columns[own]} <= FLAGS

    if shape.rows == 2:
        first = _leading_of_two_rows(sheet, shape.first_line, columns, first)
        while 1 < first < reach and are_flags(first):
            first += 1
        return first
    first += (shape.width - first) % 2
    pairs = list(zip(columns[first::2], columns[first + 1 :: 2], strict=False))
    loci = [paired(*pair) for pair in pairs[:20]]
    for left, right in pairs:
        is_label = "-9" not in left and doubt([*zip(left, right, strict=True)], loci[1:])
        if first >= reach or not (is_label or are_flags(first)):
            break
        first, loci = first + 2, loci[1:]
    apart = [
        set(a).isdisjoint(b)
        for a, b in (zip(*own, strict=True) for own in map(called, loci) if own)
    ]
    if len(columns[0]) >= 10 and 2 * sum(apart) > len(apart):
        cause = "neighbouring columns share no alleles, so the rows do not look diploid"
        raise sheet.fault(shape.first_line, f"{cause}. If they are, use --first-locus")
    return first


def _could_be_alleles(values: tuple[str, ...], rows: int) -> bool:
    """Whether numbers recur here and there, unlike names that count up in each population."""
    runs = [value for value, _ in itertools.groupby(values)]
    steps = np.diff([int(value) for value in runs if value.isdecimal()])
    return len(runs) > 2 * len(set(runs)) and (steps == 1).sum() <= 0.6 * len(values) / rows


def _leading_of_two_rows(
    sheet: Sheet, line: int, columns: list[tuple[str, ...]], first: int
) -> int:
    """Leading columns are the same on both rows, but so is a locus without heterozygotes."""
    calls = [list(zip(own[::2], own[1::2], strict=False)) for own in columns]
    differing = [sum(a != b for a, b in own) + own.count(("-9", "-9")) * 2 for own in calls]
    loci = [paired(*zip(*own, strict=True)) for own in calls[: first + 30]]
    if first == differing[1] == 1:
        # One slip in a column of populations should be reported, and not make it a locus.
        alike = [call for call in calls[1] if call[0] == call[1]]
        differing[1] = not doubt(alike, loci[2:], may_be_doubled=True)
    sure = next((c for c in range(first, len(calls)) if differing[c]), len(calls) - 1)
    model = loci[sure:] or [paired(*zip(*calls[sure], strict=True))]
    for column in reversed(range(first, min(sure, _MOST_LEADING))):
        if doubt(calls[column], model, may_be_doubled=True):
            return column + 1
    if first > 1 or sure == 1:
        return first
    (value, _), count = Counter(calls[1]).most_common(1)[0]
    if count < 0.9 * len(calls[1]):
        raise sheet.fault(line, "column 2 could be a population or a locus. Use --first-locus")
    return 2 if value == "1" and count == len(calls[1]) else 1  # one population, or a dull locus


def _check_pairs(sheet: Sheet, leading: np.ndarray, lines: np.ndarray, stated: bool) -> None:
    firsts, seconds = leading[::2], leading[1::2]
    differ = firsts[: len(seconds)] != seconds
    differ[:, : int(stated)] = False
    for pair, column in np.argwhere(differ)[:1]:
        if column:
            cause = f"column {column + 1} differs between the two rows of {firsts[pair, 0]}"
            raise sheet.fault(lines[2 * pair], f"{cause}. If it is a locus, use --first-locus")
        raise sheet.fault(lines[2 * pair], f"{firsts[pair, 0]} should have exactly two rows")
    if len(leading) % 2:
        raise sheet.fault(lines[-1], "the last sample lacks its second row")
