"""Delimited text as people save it: any usual separator and encoding, titles and empty rows."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import charset_normalizer

from kinxr.io.files import Source, open_bytes, read_head
from kinxr.messages import KinxrError, counted

_HEAD_BYTES = 2**24
_PREVIEW_ROWS = 60
SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}


class Row(NamedTuple):
    line: int
    cells: list[str]


class Sheet:
    """The rows of a text file that are not empty, streamed."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._encoding = _encoding(source)
        lines = list(itertools.islice(filter(_has_content, self._lines()), _PREVIEW_ROWS))
        if not lines:
            raise KinxrError(f"{source} is empty.")
        self.separator = max(SEPARATORS, key=lambda separator: _evenness(lines, separator))
        self.preview = [
            Row(line, [cell.strip() for cell in cells])
            for line, cells in itertools.islice(self.rows(), _PREVIEW_ROWS)
        ]
        """The first rows, trimmed of spaces, from which a reader finds the header."""

    def rows(self) -> Iterator[Row]:
        """Every row that holds anything."""
        reader = _reader(self._lines(), self.separator)
        try:
            for cells in reader:
                if any(cell.strip() for cell in cells):
                    yield Row(reader.line_num, cells)
        except csv.Error as error:
            raise self.fault(reader.line_num, f"a quotation mark is not closed ({error})") from None

    def fault(self, line: int, cause: str) -> KinxrError:
        return KinxrError(f"{self.source}, line {line}: {cause}.")

    def headings(self, header: Row) -> list[str]:
        """A header's cells, one for each column of the rows under it."""
        below = [row.cells for row in self.preview if row.line > header.line]
        headings = list(header.cells)
        # R writes no heading above its row names.
        one_more = all(len(cells) == len(headings) + 1 for cells in below)
        if one_more and any(cells[-1] for cells in below):
            headings.insert(0, "")
        filled = max((_filled_width(cells) for cells in below), default=0)
        return headings[: max(_filled_width(headings), filled)]

    def records(self, header: Row) -> Iterator[Row]:
        """The rows under a header, each as wide as its headings."""
        width = len(self.headings(header))
        for line, cells in self.rows():
            if line <= header.line or _repeats(cells, header.cells):
                continue
            if len(cells) < width or any(cell.strip() for cell in cells[width:]):
                found = counted(len(cells), "cell")
                raise self.fault(line, f"the row has {found}, but the header has {width:,}")
            yield Row(line, cells[:width])

    def find_header(self, recognise: Callable[[Sequence[str]], bool]) -> Row | None:
        """The first row whose headings are recognised."""
        return next((row for row in self.preview if recognise(self.headings(row))), None)

    def _lines(self) -> Iterator[str]:
        with open_bytes(self.source) as stream:
            try:
                yield from io.TextIOWrapper(stream, self._encoding, newline="")
            except UnicodeDecodeError as error:
                raise KinxrError(f"{self.source} mixes encodings: {error}.") from None


def _encoding(source: Source) -> str:
    head = read_head(source, _HEAD_BYTES)
    if len(head) == _HEAD_BYTES:
        head = head.rstrip(bytes(range(128, 256)))  # the cut may fall inside a character
    match = charset_normalizer.from_bytes(
        head, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100, preemptive_behaviour=False
    ).best()
    if match is None or "\0" in str(match):
        raise KinxrError(f"{source} is not text, nor in any other format that kinxr reads.")
    return match.encoding.replace("utf_8", "utf_8_sig")


def _has_content(line: str) -> bool:
    return re.search(r'[^\s,;|"]', line) is not None


def _reader(lines: Iterable[str], separator: str) -> Any:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _evenness(lines: list[str], separator: str) -> tuple[bool, bool, int]:
    """How well a separator cuts lines into rows of one width."""
    try:
        widths = [len(cells) for cells in _reader(lines, separator)]
    except csv.Error:
        return False, False, 0
    width, count = Counter(reversed(widths)).most_common(1)[0]
    # Spaces occur in titles and names, so they separate only where nothing else does.
    return width > 1, width > 1 and separator != " ", count + widths[:2].count(width - 1 or 0)


def _filled_width(cells: Sequence[str]) -> int:
    return next((end for end in range(len(cells), 0, -1) if cells[end - 1]), 0)


def _repeats(cells: list[str], header: list[str]) -> bool:
    """Whether a row is the header again, as it is where files were joined."""
    return cells[0].strip() == header[0] and [cell.strip() for cell in cells] == header
