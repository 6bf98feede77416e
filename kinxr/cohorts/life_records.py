"""The sexes and birth years that a user recorded, however they were typed."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from kinxr.cohorts.columns import (
    PLINK_SEX,
    SEX_HEADINGS,
    find_sample_column,
    sample_columns,
    sample_groups,
)
from kinxr.execution.reader import read_small, read_text
from kinxr.labels import NO_VALUE, heading_key
from kinxr.messages import KinxrError, some

UNKNOWN, MALE, FEMALE = 0, 1, 2
NO_COLUMN = "none"

SexCodes: TypeAlias = str | Mapping[Any, str]
"""What the codes in a column of sexes mean: ``"1=F,2=M"`` or ``{1: "F", 2: "M"}``."""

_BLANK = {*NO_VALUE, "", "?", "-", ".", "-9", "u", "unk", "unknown", "nd", "nat", "undetermined"}
_NO_SEX = {*_BLANK, "0", "i", "imm", "immature", "indeterminate", "j", "juv", "juvenile", "unsexed"}
_SEXES = {
    **dict.fromkeys(["m", "male", "males", "man", "boy", "♂", "xy"], MALE),
    **dict.fromkeys(["f", "fem", "female", "females", "woman", "girl", "♀", "xx"], FEMALE),
    **dict.fromkeys(_NO_SEX, UNKNOWN),
}
_PLINK_CODES = {"1": MALE, "2": FEMALE}
_BIRTH_HEADINGS = (
    "birthyear", "yearofbirth", "yob", "born", "birth", "birthdate", "dateofbirth", "dob",
)  # fmt: skip
_YEAR = re.compile(r"(?<!\d)(?:1[6-9]|2[01])\d\d(?!\d)")
_COMPACT_DATE = re.compile(r"((?:19|20)\d\d)(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])")
_TIME = re.compile(r"[ t]+\d\d?:\d\d.*")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_PART = re.compile(rf"{_MONTH}|\d\d?(?:st|nd|rd|th)?")


def choose_column(cohort: xr.Dataset, name: str | None, headings: Sequence[str]) -> str | None:
    """The column that is named, or else one with a usual heading."""
    if name is not None:
        return None if name.casefold() == NO_COLUMN else str(find_sample_column(cohort, name))
    keys = {heading_key(column): column for column in reversed(sample_columns(cohort))}
    return next((keys[key] for key in headings if key in keys), None)


def _cells(cohort: xr.Dataset, column: str) -> np.ndarray:
    cells = [unicodedata.normalize("NFKC", cell) for cell in sample_groups(cohort, column)]
    return np.array([cell.strip().casefold() for cell in cells], dtype=object)


def read_sexes(
    cohort: xr.Dataset, name: str | None, codes: SexCodes | None = None
) -> tuple[np.ndarray, str | None]:
    """Each sample's sex as ``MALE``, ``FEMALE`` or ``UNKNOWN``, and the column it came from."""
    column = choose_column(cohort, name, SEX_HEADINGS)
    if column is None:
        if codes is not None:
            raise KinxrError("The codes of the sexes need a column of sexes. Name it with --sex.")
        return np.full(cohort.sizes["samples"], UNKNOWN), None
    meanings = _SEXES | (_PLINK_CODES if column == PLINK_SEX else {}) | _stated_codes(codes or {})
    cells = _cells(cohort, column)
    keys = {cell: _sex_key(cell) for cell in set(cells)}
    if unclear := sorted(set(keys.values()) - meanings.keys()):
        cause, example = f"sexes that are unclear: {some(unclear)}", f"{unclear[0]}=F"
        if {"1", "2"} & set(unclear):
            cause += ". PLINK writes 1 for a male, and sequoia 1 for a female"
            example = "1=M,0=F or 1=F,0=M" if "2" not in unclear else "1=M,2=F or 1=F,2=M"
        raise KinxrError(
            f"The column {column} has {cause}. Say what they mean, as in --sex-codes {example} "
            f"(U is unknown), or leave the column out with --sex {NO_COLUMN}."
        )
    return np.array([meanings[keys[cell]] for cell in cells]), column


def _sex_key(cell: str) -> str:
    """A doubted sex is no ground for ruling anything out."""
    return "?" if cell.endswith("?") else re.sub(r"\.0*$", "", cell.strip().casefold())


def _stated_codes(codes: SexCodes) -> dict[str, int]:
    pairs = [c.partition("=")[::2] for c in codes.split(",")] if isinstance(codes, str) else codes
    stated = {_sex_key(str(code)): _sex_key(str(sex)) for code, sex in dict(pairs).items()}
    if not all(sex and sex in _SEXES for sex in stated.values()):
        raise KinxrError(f"Give the codes of the sexes like 1=F,2=M,3=U, not {codes!r}.")
    return {code: _SEXES[sex] for code, sex in stated.items()}


def read_birth_years(cohort: xr.Dataset, name: str | None) -> tuple[np.ndarray, str | None]:
    """Each sample's year of birth or NaN, and the column it came from."""
    column = choose_column(cohort, name, _BIRTH_HEADINGS)
    if column is None:
        return np.full(cohort.sizes["samples"], np.nan), None
    if (values := read_small(cohort[column])).dtype.kind == "M":
        years = values.astype("datetime64[Y]").astype(np.int64) + 1970.0
        return np.where(np.isnat(values), np.nan, years), column
    cells = _cells(cohort, column)
    found = {cell: _year(cell) for cell in set(cells)}
    if any(year is not None and year > 1600 for year in found.values()):
        # Beside calendar years these are codes for an unknown one, and other small numbers slips.
        found = {
            cell: year if year is None or year > 1600 else None for cell, year in found.items()
        }
        found |= dict.fromkeys([*_BLANK, "0", "-1", "-99", "-999", "9999"], np.nan)
    elif (numbers := [y for y in found.values() if y is not None and y == y]) and (
        np.ptp(numbers) > 60 and max(numbers) < 100 and not any(35 < n < 65 for n in numbers)
    ):
        raise KinxrError(f"The years in {column} seem to span 2000. Write them with four digits.")
    if unclear := [row for row, cell in enumerate(cells) if found[cell] is None]:
        raise KinxrError(
            f"The column {column} has {cells[unclear[0]]!r} for "
            f"{read_text(cohort, 'sample_id')[unclear[0]]}, which does not give one year of birth. "
            f"Write it like 2015 or 2015-06-30, or ignore the column with --birth-year {NO_COLUMN}."
        )
    return np.array([found[cell] for cell in cells], dtype=float), column


def _year(cell: str) -> float | None:
    """The year of a number or a date, NaN for a blank, and None if it is unclear."""
    if cell in _BLANK:
        return np.nan
    if compact := _COMPACT_DATE.fullmatch(cell):
        return float(compact[1])
    if re.fullmatch(r"[12][,' ]\d{3}", cell):
        cell = cell[0] + cell[2:]
    if re.fullmatch(r"-?\d+(\.\d*)?", cell):
        # 42185 is a spreadsheet's count of days from an unknown epoch, and 6.2015 may be a month.
        number = float(cell)
        is_year = number < 2200 and (number > 1600 or number.is_integer())
        return float(np.floor(number)) if is_year else None
    date = _TIME.sub("", cell)
    if len(years := _YEAR.findall(date)) != 1:
        return None
    rest = [part for part in re.split(r"[\s,./-]+", _YEAR.sub(" ", date)) if part]
    if not 0 < len(rest) <= 2 or not all(map(_DATE_PART.fullmatch, rest)):
        return None
    is_season = len(rest) == 1 and rest[0].isdecimal() and int(rest[0]) > 12  # such as 2014/15
    return None if is_season else float(years[0])
