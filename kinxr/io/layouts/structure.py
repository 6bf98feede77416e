"""STRUCTURE files: whole-number alleles on one or two rows for each sample.

The format leaves its shape to a separate parameter file, so the shape is inferred here.
"""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr

from kinxr.io.layouts.allele_codes import AlleleCoder
from kinxr.io.layouts.cells import cell_blocks
from kinxr.io.layouts.joined_digits import find_join
from kinxr.io.layouts.options import Layout, find_column
from kinxr.io.layouts.structure_columns import MOST_LEADING, count_leading, heads_leading_column
from kinxr.io.layouts.two_column import pair_headings
from kinxr.io.layouts.wide import gather, header_note, loci_note, with_descriptions
from kinxr.io.samples import SAMPLE_HEADING
from kinxr.io.text import CELL_END, Row, Sheet
from kinxr.labels import NO_VALUE, heading_key
from kinxr.messages import KinxrError, counted

_WHOLE = re.compile(r"-?\d+")
_NUMBER = re.compile(r"-?\d*[.,]?\d+(e[+-]?\d+)?", re.IGNORECASE)
_PROSE = frozenset(["of", "the", "and", "for", "from", "in", "with", "by", "data", "genotypes"])
_SAMPLE_CELLS = 2**24


class Shape(NamedTuple):
    header: Row
    """The names of the loci, or no cells where there are none."""
    first_line: int
    width: int
    rows: int


def find_structure(sheet: Sheet, layout: Layout) -> Shape | None:
    """The shape of a file whose rows end in whole numbers."""
    rows = [Row(line, _filled(sheet, cells)) for line, cells in sheet.preview]
    rows = [row for row in rows if not row.cells[0].startswith("# ")]
    widths = [len(row.cells) for row in rows[len(rows) // 2 :]]
    width = max(widths, key=widths.count, default=0)
    above = list(itertools.takewhile(lambda row: not _is_sample(row.cells, width), rows))
    data = rows[len(above) :]
    if width < 3 or not data or 2 * sum(_is_sample(row.cells, width) for row in data) < len(data):
        return None
    if layout.header_line is not None or (len(data) > 1 and _names_by_number(data)):
        above, data = (above, data) if above else (data[:1], data[1:])
    # A title has too few words to name the loci, and marker distances come after their names.
    headers = [row for row in above if (width - MOST_LEADING) / 2 <= len(row.cells) <= width]
    headers = [row for row in headers if not _is_title(row, width)]
    header = headers[0] if headers else Row(0, [])
    worded = [row for row in headers if not all(map(_NUMBER.fullmatch, row.cells))]
    header = worded[-1] if worded else header
    if not data:
        return None
    for line, cells in above:
        short = line > header.line and len(cells) != len(header.cells)
        if short and len(cells) > 2 and all(map(_WHOLE.fullmatch, cells[2:])):
            raise sheet.fault(line, f"the row has {counted(len(cells), 'cell')}, not {width:,}")
    n_rows = layout.rows or _rows_per_sample([row.cells[0] for row in data], header, width)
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
    alleles = cells[min(MOST_LEADING, max(2, width // 2)) :][:100]
    whole = sum(bool(_WHOLE.fullmatch(cell)) or cell.casefold() in NO_VALUE for cell in alleles)
    return len(cells) == width and whole >= 0.75 * len(alleles)


def _names_by_number(data: list[Row]) -> bool:
    """Whether a first row such as "id pop 1 2 3" is a header."""
    return bool(SAMPLE_HEADING.fullmatch(heading_key(data[0].cells[0])))


def _is_title(row: Row, width: int) -> bool:
    words = " ".join(row.cells).casefold().split()
    return not _PROSE.isdisjoint(words) or (len(row.cells) == 1 and (len(words) > 1 or width > 4))


def _rows_per_sample(names: list[str], header: Row, width: int) -> int:
    """1 or 2, or 0 where the file does not show which."""
    if 0 < 2 * len(header.cells) <= width and width - len(header.cells) > MOST_LEADING:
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


def read_structure(sheet: Sheet, layout: Layout) -> xr.Dataset:
    """Read a file in blocks of rows. The columns before the loci describe the samples."""
    shape = find_structure(sheet, layout)
    if shape is None:
        raise KinxrError(f"{sheet.source} has no rows of whole-number alleles, as STRUCTURE does.")
    if layout.first_locus is None:
        _refuse_whole_calls(sheet, shape)
    if not shape.rows:
        cause = "the names do not show whether a sample has one row or two. Use --rows"
        raise sheet.fault(shape.first_line, cause)
    headings, loci = _headings(sheet, shape, layout)
    n_leading, columns = len(headings), np.arange(len(headings), shape.width)
    coder = AlleleCoder(sheet, loci, layout.missing_codes)
    parts = []
    repeated = np.repeat(np.array(loci, dtype=object), 2 // shape.rows).tolist()
    for block in cell_blocks(sheet, headings + repeated, _rows(sheet, shape), shape.rows):
        labels, leading = block.map(columns, coder.label), block.texts(range(n_leading))
        if shape.rows == 2:
            _check_pairs(sheet, leading, block.lines, layout.rows is not None)
            labels = np.stack([labels[::2], labels[1::2]], axis=2)
        lines = block.lines[:: shape.rows].copy()
        coder.add(labels.reshape(len(lines), -1, 2), lines)
        parts.append((leading[:: shape.rows], lines))
    calls = coder.finish()
    for locus, lowest in zip(loci, calls["variant_allele"].to_numpy()[:, 0], strict=True):
        if lowest and not _NUMBER.fullmatch(lowest):
            cause = f"{locus} holds text such as {lowest!r}. Move such columns before the loci"
            raise sheet.fault(shape.header.line or shape.first_line, cause)
    notes = [
        header_note(sheet, shape.header),
        f"{('one row', 'two rows')[shape.rows - 1]} for each sample",
        f"{loci_note(loci)}, after {counted(n_leading, 'leading column')}",
    ]
    stated = find_column(sheet, headings, layout.id_column)
    id_column = stated if stated is not None or not n_leading else 0
    return with_descriptions(calls, gather(sheet, headings, parts), id_column, notes)


def _refuse_whole_calls(sheet: Sheet, shape: Shape) -> None:
    """FSTAT's rows of calls would otherwise pass for half as many loci."""
    rows = (_filled(sheet, cells) for line, cells in sheet.preview if line >= shape.first_line)
    if find_join([cells for cells in rows if len(cells) == shape.width]) is not None:
        raise sheet.fault(
            shape.first_line,
            "each number seems to hold both alleles of a call, as in FSTAT. Head each column with "
            "its name, or if the numbers are single alleles, use --first-locus",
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


def _headings(sheet: Sheet, shape: Shape, layout: Layout) -> tuple[list[str], list[str]]:
    """The headings of the leading columns, and the names of the loci."""
    names, each = shape.header.cells, 2 // shape.rows
    complete = len(names) == shape.width
    # Some head only the first columns, or give one name to both columns of a locus.
    labelled = not complete and names and SAMPLE_HEADING.fullmatch(heading_key(names[0]))
    given = list(itertools.takewhile(heads_leading_column, names)) if labelled else []
    names = names[len(given) :]
    paired = pair_headings(names) if each * len(names) > shape.width else {}
    if 2 * len(paired) == len(names):
        names, complete = list(paired.values()), False
    known = names if complete else [""] * shape.width
    n_leading = find_column(sheet, known, layout.first_locus)
    if n_leading is None and names and not complete:
        n_leading = shape.width - each * len(names)
        # A header that lacks a name would otherwise pass off the first locus as two labels.
        if (
            each == 2
            and n_leading > 2
            and _infer_leading(sheet, shape, known, n_leading) < n_leading
        ):
            cause = (
                f"the header names {counted(len(names), 'locus', 'loci')}, but more seem to follow"
            )
            raise sheet.fault(shape.header.line, f"{cause}. If not, use --first-locus")
    if n_leading is None:
        n_leading = _infer_leading(sheet, shape, known)
    n_loci, odd = divmod(shape.width - n_leading, each)
    if (complete and each == 2) or n_leading < 0 or odd or not n_loci:
        cause = (
            "the columns do not come in pairs. Bands, haploid calls and counts of an allele (0, 1, "
            "2) are not diploid calls. If each locus does have two columns, say where the loci "
            "start with --first-locus"
        )
        raise sheet.fault(shape.header.line or shape.first_line, cause)
    if complete:
        return names[:n_leading], names[n_leading:]
    usual = ["", "population", *(f"column_{n}" for n in range(3, n_leading + 1))]
    leading = (given + usual[len(given) :])[:n_leading]
    return leading, names if len(names) == n_loci else [f"locus_{n + 1}" for n in range(n_loci)]


def _infer_leading(sheet: Sheet, shape: Shape, headings: list[str], expected: int = 0) -> int:
    n_rows = min(2000, max(40, _SAMPLE_CELLS // shape.width))
    rows = itertools.islice(_rows(sheet, shape), n_rows)
    sample = [packed.split(CELL_END, 100)[:100] for _, packed in rows]
    return count_leading(sheet, shape.first_line, sample, headings, shape.rows, expected)


def _check_pairs(sheet: Sheet, leading: np.ndarray, lines: np.ndarray, stated: bool) -> None:
    firsts, seconds = leading[::2], leading[1::2]
    # Where the user vouches for the pairs, their names may end in _1 and _2.
    differ = firsts[: len(seconds)] != seconds
    differ[:, : int(stated)] = False
    for pair, column in np.argwhere(differ)[:1]:
        if column:
            cause = f"column {column + 1} differs between the two rows of {firsts[pair, 0]}"
            raise sheet.fault(lines[2 * pair], f"{cause}. If it is a locus, use --first-locus")
        raise sheet.fault(lines[2 * pair], f"{firsts[pair, 0]} should have exactly two rows")
    if len(leading) % 2:
        raise sheet.fault(lines[-1], "the last sample lacks its second row")
