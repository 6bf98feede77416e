"""What a user can say about a table, where its content would mislead."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from kinxr.checks import check_whole
from kinxr.io.tables import find_heading
from kinxr.io.text import SEPARATORS, Row, Sheet
from kinxr.messages import KinxrError, some

Column = str | int
"""A heading, or a column's number counted from 1."""


@dataclass(frozen=True)
class Layout:
    """The layout options of ``open_dataset``. What is None is worked out from the content."""

    missing: str | int | Collection[str | int] | None = None
    separator: str | None = None
    header_line: int | None = None
    id_column: Column | None = None
    first_locus: Column | None = None
    last_locus: Column | None = None
    locus_column: Column | None = None
    allele_columns: Column | Sequence[Column] | None = None
    rows: int | None = None
    heterozygote: int | None = None

    def __post_init__(self) -> None:
        if self.rows not in (None, 1, 2):
            raise KinxrError(f"The number of rows is 1 or 2, not {self.rows!r}.")
        if self.header_line is not None:
            check_whole("line of the header", self.header_line, 1)

    def refuse_all_but(self, allowed: Collection[str], subject: object) -> None:
        """An option that would be ignored is a mistake."""
        for name, value in vars(self).items():
            if value is not None and name not in allowed:
                option = name.replace("_", "-").replace("columns", "column")
                raise KinxrError(f"--{option} does not apply to {subject}.")

    @property
    def missing_codes(self) -> list[str] | None:
        return None if self.missing is None else [str(code) for code in listed(self.missing)]

    @property
    def separator_mark(self) -> str | None:
        """The separator, which may have been given by name."""
        if self.separator is None or len(self.separator) == 1:
            return self.separator
        for mark, name in SEPARATORS.items():
            if self.separator.casefold() in (name, name[:-1], repr(mark)[1:-1]):
                return mark
        raise KinxrError(
            f"The separator is one character or one of {', '.join(SEPARATORS.values())}, "
            f"not {self.separator!r}."
        )

    def header(self, sheet: Sheet) -> Row | None:
        """The row that the user named as the header, if any."""
        if self.header_line is None:
            return None
        if not sheet.preview or sheet.preview[0].line != self.header_line:
            raise sheet.fault(self.header_line, "there is no header here")
        return sheet.preview[0]

    def locus_span(self, sheet: Sheet, headings: Sequence[str]) -> range:
        """The columns in which loci may stand."""
        first = find_column(sheet, headings, self.first_locus)
        last = find_column(sheet, headings, self.last_locus)
        return range(first or 0, len(headings) if last is None else last + 1)


def listed(values: object) -> list:
    return (
        list(values) if isinstance(values, Collection) and not isinstance(values, str) else [values]
    )


def find_column(sheet: Sheet, headings: Sequence[str], column: Column | None) -> int | None:
    """The position of a column that the user named. A heading comes before a number."""
    if column is None:
        return None
    if isinstance(column, str):
        found = headings.index(column) if column in headings else find_heading(headings, [column])
        if found is not None:
            return found
    if str(column).isdecimal() and 1 <= int(column) <= len(headings):
        return int(column) - 1
    named = [heading for heading in headings if heading]
    raise KinxrError(
        f"{sheet.source} has no column {column!r}. Give a number from 1 to {len(headings):,}"
        + (f", or one of {some(named, 8)}." if named else ".")
    )
