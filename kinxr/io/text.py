"""Rows of cells as people save them: any usual separator and encoding, titles and empty rows."""

import csv
import functools
import io
import itertools
import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import charset_normalizer
import pandas as pd

from kinxr.io.files import Source, locate, open_bytes
from kinxr.io.grids import Grid, frame_grid, is_workbook, read_workbook, split_worksheet
from kinxr.messages import KinxrError, counted, notice, some

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
CELL_END = "\0"
"""What parts the cells of a packed row. No text file holds it."""
FORMULA = re.compile(r"'*\s*[=+\-@]")
"""The start of text that is written after an apostrophe, so that no spreadsheet runs it."""

_PREVIEW_ROWS = 60
_FEWEST_ROWS = 16
_PREVIEW_CELLS = 2**16
_CONTENT = re.compile(r'[^\s,;|"\0\x1a]')  # DOS programs end a file with Ctrl-Z
_QUOTED = re.compile(r'"[^"]*"')
_SENTENCE = re.compile(r"\s*(?:[^\s\0]+\s+){2}[^\s\0][^\0]*[\s\0]*")


class Row(NamedTuple):
    line: int
    cells: list[str]


NO_HEADER = Row(0, [])


class Sheet:
    """The rows that are not empty in a text file, a worksheet or a frame. Text is streamed."""

    def __init__(
        self, source: Source | pd.DataFrame, separator: str | None = None, grid: Grid | None = None
    ) -> None:
        if isinstance(source, pd.DataFrame):
            grid, source = frame_grid(source), "the table"
        elif grid is None and (grids := _worksheets(source)):
            if len(grids) > 1:
                raise several_worksheets(list(grids))
            [(source, grid)] = grids.items()
        self.source = source
        self._grid = grid
        self.is_text = grid is None
        self.unended_line: tuple[int, str] | None = None
        """The last line, once it has been read, if no line break ends it."""
        self._encoding = _encoding(source) if grid is None else ""
        lines = [text for _, text in itertools.islice(self.lines(), _PREVIEW_ROWS)]
        if not lines:
            raise KinxrError(f"{source} is empty.")
        self.separator = separator or max(SEPARATORS, key=lambda mark: _evenness(lines, mark))
        if grid is not None:
            self.separator = "\t"
        self.preview: list[Row] = []
        """The first rows, trimmed of spaces, from which a reader finds the header."""
        self.start_at(None)

    def start_at(self, header_line: int | None) -> None:
        """Take the preview from the header on, if its line is known: fewer rows if wide."""
        self._starts_at_header = header_line is not None
        self.preview, n_cells = [], 0
        for line, cells in self.rows():
            if line >= (header_line or 1):
                self.preview.append(Row(line, list(map(str.strip, cells))))
                n_cells += len(cells)
            if len(self.preview) >= (_PREVIEW_ROWS if n_cells < _PREVIEW_CELLS else _FEWEST_ROWS):
                break

    def lines(self) -> Iterator[tuple[int, str]]:
        """The number and the text of each line that holds anything."""
        if self._grid is None:
            numbered = self._text_lines()
        else:
            numbered = enumerate(map("\t".join, self._grid), 1)
        return (line for line in numbered if _CONTENT.search(line[1]))

    def packed_rows(self) -> Iterator[tuple[int, str]]:
        """Each row's line, and its cells joined by ``CELL_END``, which is quick for wide tables."""
        if self._grid is None:
            numbered = self._packed_lines()
        else:
            numbered = enumerate(map(CELL_END.join, self._grid), 1)
        return (row for row in numbered if _CONTENT.search(row[1]))

    def rows(self) -> Iterator[Row]:
        """Every row that holds anything."""
        return (Row(line, packed.split(CELL_END)) for line, packed in self.packed_rows())

    def fault(self, line: int, cause: str) -> KinxrError:
        return KinxrError(f"{self.source}, line {line}: {cause}.")

    def below(self, header: Row) -> list[list[str]]:
        """The cells of the preview's rows under a header."""
        return [row.cells for row in self.preview if row.line > header.line]

    def headings(self, header: Row) -> list[str]:
        """A header's cells, one for each column of the rows under it."""
        below = self.below(header)
        headings = list(header.cells)
        one_more = all(len(cells) == len(headings) + 1 for cells in below)
        if one_more and any(cells[-1] for cells in below):
            # R writes no heading above its row names; others end "Loc1, , Loc2" early.
            alternate = len(headings) > 2 and headings[-1] and not headings[-2]
            headings.insert(len(headings) if alternate else 0, "")
        filled = max((filled_width(cells) for cells in below), default=0)
        return headings[: max(filled_width(headings), filled)]

    def records(self, header: Row) -> Iterator[Row]:
        """The rows under a header, each as wide as its headings."""
        packed = self.packed_records(header, len(self.headings(header)))
        return (Row(line, text.split(CELL_END)) for line, text in packed)

    def packed_records(
        self, header: Row, width: int, required: int | None = None
    ) -> Iterator[tuple[int, str]]:
        """The packed rows under a header, padded to a width if they have the required cells."""
        required = required or width
        opening = CELL_END.join(header.cells[:2])
        for line, packed in self.packed_rows():
            if line <= header.line:
                continue
            if opening and packed.startswith(opening) and _repeats(packed, header.cells):
                continue
            if width > 1 and " " in packed and self._is_note(packed, header):
                text = textwrap.shorten(packed.partition(CELL_END)[0], 60)
                notice(f"{self.source}, line {line}: {text!r} is skipped as a note.")
                continue
            n_cells = packed.count(CELL_END) + 1
            if n_cells != width:
                if n_cells == 1 and packed.startswith(("#", "```")):
                    continue
                cells = packed.split(CELL_END)
                if n_cells < required or any(cell.strip() for cell in cells[width:]):
                    found = counted(n_cells, "cell")
                    raise self.fault(line, f"the row has {found}, but the table has {width:,}")
                packed = CELL_END.join(cells[:width] + [""] * (width - n_cells))
            yield line, packed

    def best_header(
        self, likeness: Callable[[Row], Any], is_data: Callable[[Row], bool] = lambda row: False
    ) -> Row | None:
        """The first of the rows most like a header, above any data. No likeness is no header."""
        rows = itertools.takewhile(lambda row: not is_data(row), self.preview)
        scores = []
        for row in self.preview[:1] if self._starts_at_header else rows:
            if (score := likeness(row)) is True:
                return row
            scores += [(score, row)] if score else []
        return max(scores, key=lambda scored: scored[0])[1] if scores else None

    def find_header(self, recognise: Callable[[Sequence[str]], bool]) -> Row | None:
        """The first row whose headings are recognised."""
        return self.best_header(lambda row: recognise(self.headings(row)))

    def _is_note(self, packed: str, header: Row) -> bool:
        """Whether a row is one cell of three words or more, in a table of shorter names."""
        if not _SENTENCE.fullmatch(packed):
            return False
        names = (cells[0] for cells in self.below(header) if any(cells[1:]))
        return not any(map(_SENTENCE.fullmatch, names))

    def _text_lines(self) -> Iterator[tuple[int, str]]:
        with open_bytes(self.source) as stream, io.TextIOWrapper(stream, self._encoding) as lines:
            try:
                for line, text in enumerate(lines, 1):
                    if CELL_END in text:
                        raise self.fault(line, "a zero byte shows that this is not plain text")
                    if not text.endswith("\n"):
                        self.unended_line = line, text
                    text = text.rstrip("\n")
                    # Joined files have a byte-order mark at each seam.
                    yield line, unicodedata.normalize("NFC", text.removeprefix("\ufeff"))
            except UnicodeError as error:
                raise KinxrError(f"{self.source} is cut short or mixes encodings.") from error

    def _packed_lines(self) -> Iterator[tuple[int, str]]:
        lines = self._text_lines()
        for line, text in lines:
            if self.separator == " ":
                text = " ".join(text.split())
            if '"' not in text:
                yield line, text.replace(self.separator, CELL_END)
                continue
            rest = _continuation(text, lines)
            try:
                cells = next(csv.reader(rest, delimiter=self.separator, skipinitialspace=True))
            except csv.Error:
                raise self.fault(line, "a quotation mark is not closed") from None
            yield line, CELL_END.join(cells)


def open_sheets(source: Source | pd.DataFrame, separator: str | None = None) -> list[Sheet]:
    """The one sheet of a text file or a frame, or each of a workbook's."""
    if not isinstance(source, pd.DataFrame) and (grids := _worksheets(source)):
        return [Sheet(name, grid=grid) for name, grid in grids.items()]
    return [Sheet(source, separator)]


def only_sheet(sheets: list[Sheet], suits: Callable[[Sheet], bool]) -> Sheet:
    """The one sheet that suits a reader, or the first if none does."""
    suited = [sheet for sheet in sheets if suits(sheet)] if len(sheets) > 1 else sheets
    if len(suited) > 1:
        raise several_worksheets([str(sheet.source) for sheet in suited])
    return (suited or sheets)[0]


def several_worksheets(names: list[str]) -> KinxrError:
    return KinxrError(f"Several worksheets could be meant. Name one of {some(names, 10)}.")


def filled_width(cells: Sequence[str]) -> int:
    """The number of cells up to the last that holds anything."""
    return next((end for end in range(len(cells), 0, -1) if cells[end - 1]), 0)


def _worksheets(source: Source) -> dict[str, Grid]:
    path, wanted = split_worksheet(source)
    if not is_workbook(path):
        return {}
    grids = read_workbook(path, wanted)
    if not grids:
        raise KinxrError(f"{source} is empty.")
    return {f"{path}#{name}": grid for name, grid in grids.items()}


def _encoding(source: Source) -> str:
    filesystem, path = locate(source)
    return _encoding_of_version(str(source), filesystem.ukey(path))


@functools.lru_cache(maxsize=8)  # several readers look at a file before one takes it
def _encoding_of_version(source: str, version: str) -> str:
    """The encoding of the first line that is not plain ASCII."""
    with open_bytes(source) as stream, io.TextIOWrapper(stream, "latin-1", newline="") as lines:
        line = next(itertools.filterfalse(str.isascii, lines), "").encode("latin-1")
    match = charset_normalizer.from_bytes(
        line + bytes(len(line) % 2),  # UTF-16 comes in pairs of bytes
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        # Names are no prose, so what counts is whether they decode, and not how they look.
        steps=1, chunk_size=1, threshold=100,
    ).best()  # fmt: skip
    if match is None:
        raise KinxrError(f"{source} is not text, nor in any other format that kinxr reads.")
    return match.encoding


def _continuation(text: str, lines: Iterator[tuple[int, str]]) -> Iterator[str]:
    """A line, and those that a quoted cell runs on to."""
    yield text
    yield from ("\n" + more for _, more in lines)
    raise csv.Error


def _evenness(lines: list[str], separator: str) -> tuple[bool, bool, int]:
    """How well a separator cuts lines into rows of one width."""
    bare = [_QUOTED.sub("x", line) for line in lines]
    cuts = [len(line.split()) - 1 if separator == " " else line.count(separator) for line in bare]
    lower = cuts[len(cuts) // 2 :]
    if 2 * sum(map(bool, lower)) < len(lower):
        return False, False, 0
    # Spaces and bars occur in names and calls, so they separate only where nothing else does.
    return True, separator not in " |", max(Counter(filter(None, cuts)).values())


def _repeats(packed: str, header: list[str]) -> bool:
    """Whether a row is the header again, as it is where files were joined."""
    return [cell.strip() for cell in packed.split(CELL_END)] == header
