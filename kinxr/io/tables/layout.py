"""How a table is laid out: what a user can say of it, and what a reader needs to know."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import xarray as xr

from kinxr.checks import check_whole
from kinxr.io.tables.table import find_heading
from kinxr.io.text import SEPARATORS, Row, Sheet
from kinxr.messages import KinxrError, some, worded_options

Column = str | int
"""A heading, or a column's number counted from 1."""


class LayoutOptions(TypedDict, total=False):
    """The fields of ``Options``, as keywords."""

    missing: str | int | Collection[str | int] | None
    separator: str | None
    header_line: int | None
    id_column: Column | None
    first_locus: Column | None
    last_locus: Column | None
    locus_column: Column | None
    allele_columns: Column | Sequence[Column] | None
    rows: int | None
    genotype_codes: str | Sequence[str | int] | None


@dataclass(frozen=True)
class Options:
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
    genotype_codes: str | Sequence[str | int] | None = None

    def __post_init__(self) -> None:
        if self.rows not in (None, 1, 2):
            raise KinxrError(f"The number of rows is 1 or 2, not {self.rows!r}.")
        if self.header_line is not None:
            check_whole("line of the header", self.header_line, 1)

    def refuse_all_but(self, allowed: Collection[str], subject: object) -> None:
        """An option that would be ignored is a mistake."""
        for name, value in vars(self).items():
            if value is not None and name not in allowed:
                raise KinxrError(f"{worded_options(_flag(name))} does not apply to {subject}.")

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

    def locus_span(self, sheet: Sheet, headings: Sequence[str]) -> range:
        """The columns in which loci may stand."""
        first = find_column(sheet, headings, self.first_locus)
        last = find_column(sheet, headings, self.last_locus)
        return range(first or 0, len(headings) if last is None else last + 1)


@dataclass(frozen=True)
class Layout(ABC):
    """Where everything stands in one table."""

    format: str
    header: Row
    """It has no cells where there is none."""
    headings: list[str]
    """One for each column."""

    @abstractmethod
    def read(self, sheet: Sheet, missing: list[str] | None) -> xr.Dataset:
        """The calls and the samples, with notes on them in the attribute ``read_as``."""

    def options(self) -> dict[str, Any]:
        """The options, beyond the format and the header's line, that state this layout."""
        return {}

    def name_of(self, column: int) -> Column:
        """What an option calls a column."""
        heading = self.headings[column] if self.header.cells else ""
        is_own = heading in self.header.cells and self.headings.index(heading) == column
        return heading if heading and is_own else int(column) + 1


def as_flags(**options: object) -> str:
    """Options as they are typed in a shell."""
    return " ".join(
        _flag(name) + ("=" if text.startswith("-") else " ") + shlex.quote(text)
        for name, values in options.items()
        for text in map(str, listed(() if values is None else values))
    )


def two_layouts(sheet: Sheet, line: int, cause: str, readings: dict[str, str]) -> KinxrError:
    """The error for a table that can be read in two ways, with the options for each."""
    choices = ". ".join(
        f"If {meaning}, use {worded_options(flags)}" for meaning, flags in readings.items()
    )
    return sheet.fault(line, f"{cause}. {choices}")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-").replace("columns", "column")


def listed(values: object) -> list[Any]:
    if isinstance(values, Collection) and not isinstance(values, str):
        return list(values)
    return [values]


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
