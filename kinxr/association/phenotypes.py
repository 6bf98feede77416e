"""Sample columns and arrays as traits and covariates: numbers, with NaN where one is missing."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from typing import TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.association.families import BINARY, NORMAL, Family
from kinxr.cohorts.columns import (
    CATEGORICAL,
    PLINK_SEX,
    SEX_HEADINGS,
    find_sample_column,
    sample_columns,
    sample_groups,
)
from kinxr.execution.reader import read_small, read_text
from kinxr.labels import NO_VALUE, as_text, fold, heading_key, is_repeated, make_unique, positions
from kinxr.messages import KinxrError, counted, notice, some

Phenotype: TypeAlias = str | xr.DataArray
"""The name of a sample column, or an array along ``samples``."""
Phenotypes: TypeAlias = Phenotype | Sequence[Phenotype]

_RANGE = re.compile(r"(.*)\{(\d+)(?::|\.\.)(\d+)\}(.*)")
_MISSING_CODES = (-9, -99, -999, -9999)
_CASE_LABELS = {"case", "cases", "affected", "yes", "y", "true", "t", "positive", "pos", "present"}
_CASE_LABELS |= {"disease", "diseased", "patient", "sick", "1"}
_CONTROL_LABELS = {"control", "controls", "ctrl", "unaffected", "no", "n", "false", "f", "negative"}
_CONTROL_LABELS |= {"neg", "absent", "healthy", "normal", "none", "0"}


@dataclass(frozen=True)
class Trait:
    name: str
    family: Family
    values: np.ndarray
    offset: np.ndarray
    times: np.ndarray | None = None
    """Until the event, or until the sample was last seen without it."""

    @classmethod
    def of(cls, name: str, family: Family, values: np.ndarray) -> "Trait":
        return cls(name, family, values, np.zeros(len(values)))


@dataclass(frozen=True)
class Covariates:
    """Numeric columns, and an indicator for each level but the first of the others."""

    columns: dict[str, np.ndarray]
    """Floats, or labels that are empty where missing."""
    complete: np.ndarray
    categorical: list[str]
    """Those that the user called categorical."""

    def count_terms(self) -> int:
        """The most columns that a design can have."""
        columns = (own[self.complete] for own in self.columns.values())
        levels = [len(set(own)) - 1 if own.dtype == object else 1 for own in columns]
        # More categories than this are refused for what they are.
        return sum(n for n in levels if n < max(self.complete.sum() // 2, 2))

    def design(self, samples: np.ndarray) -> pd.DataFrame:
        """The terms of some samples, with only the levels that occur among them."""
        terms: dict[str, np.ndarray] = {}
        for name, column in self.columns.items():
            values = column[samples]
            if values.dtype != object:
                terms[name] = values
                continue
            levels = sorted(set(values))
            if len(levels) > max(len(values) // 2, 2):
                raise KinxrError(
                    f"The covariate {name} has {len(levels):,} categories ({some(levels, 3)}) "
                    f"among {len(values):,} samples, which is too many to fit."
                )
            terms |= {f"{name}={level}": values == level for level in levels[1:] or levels}
        return pd.DataFrame(terms, index=range(len(samples)), dtype=np.float64)


def gather_columns(
    cohort: xr.Dataset,
    given: Phenotypes | None,
    role: str,
    known: Mapping[str, xr.DataArray] | None = None,
) -> dict[str, xr.DataArray]:
    """Some phenotypes in memory and in the cohort's order, by the names that the user knows.

    A name is that of a ``known`` array, or else of a sample column.
    """
    # A table would yield its headings, and so the cohort's columns of those names.
    is_one = isinstance(given, Phenotype | xr.Dataset | pd.DataFrame)
    listed = [given] if is_one else list(() if given is None else given)
    several = [name for own in listed for name in _expanded(cohort, own)]
    columns: dict[str, xr.DataArray] = {}
    for place, own in enumerate(several):
        if isinstance(own, xr.DataArray):
            for column in _split(cohort, own, role if len(several) == 1 else f"{role}_{place}"):
                _add(columns, str(column.name), column)
        elif not isinstance(own, str):
            raise KinxrError(
                f"A {role} is the name of a sample column, or a DataArray along samples, not "
                f"{type(own).__name__}."
            )
        elif known and own in known:
            _add(columns, own, known[own])
        else:
            stored = cohort[find_sample_column(cohort, own)]
            _add(columns, own, _column(stored.name, _in_memory(stored), stored.attrs))
    return columns


def _expanded(cohort: xr.Dataset, given: object) -> list[object]:
    """The columns that a pattern such as ``PC{1:20}`` or ``PC*`` stands for."""
    if not isinstance(given, str) or given in (columns := sample_columns(cohort)):
        return [given]
    if found := _RANGE.fullmatch(given):
        first, last = found[2], found[3]
        width = len(first) * first.startswith("0")
        return [f"{found[1]}{n:0{width}}{found[4]}" for n in range(int(first), int(last) + 1)] or [
            given
        ]
    return [
        own for own in columns if "*" in given and fnmatch(own.casefold(), given.casefold())
    ] or [given]


def read_numbers(
    cohort: xr.Dataset, given: Phenotypes, role: str, n_traits: int
) -> list[np.ndarray]:
    """One column for each trait, or the same for all."""
    columns = gather_columns(cohort, given, role)
    if len(columns) not in (1, n_traits):
        raise KinxrError(f"Give one {role}, or one for each of the {counted(n_traits, 'trait')}.")
    found = []
    for name, column in columns.items():
        if (values := _parse(cohort, column)).dtype == object:
            raise KinxrError(f"The {role} {name} needs numbers, and has {some(set(values), 3)}.")
        found.append(_without_missing_codes(values, name))
    return found * (n_traits // len(found))


def read_covariates(cohort: xr.Dataset, given: Phenotypes, categorical: Phenotypes) -> Covariates:
    """Text is categorical, and so are the numbers listed in ``categorical``."""
    adjusters = gather_columns(cohort, given, "covariate")
    factors = gather_columns(cohort, categorical, "category", adjusters)
    distinct: dict[str, xr.DataArray] = {}
    for column in (*adjusters.values(), *factors.values()):
        _add(distinct, str(column.name), column)
    as_levels = {column.name for column in factors.values()}
    columns, complete = {}, np.ones(cohort.sizes["samples"], dtype=bool)
    for name, column in distinct.items():
        values = _parse(cohort, column, name in as_levels or bool(column.attrs.get(CATEGORICAL)))
        if values.dtype != object:
            values = _without_missing_codes(values, name)
        columns[name] = values
        complete &= values != "" if values.dtype == object else ~np.isnan(values)
    return Covariates(columns, complete, list(factors))


def read_trait(
    cohort: xr.Dataset, name: str, column: xr.DataArray, family: Family | None, case: object
) -> Trait:
    """A column as a trait. With two values it is binary, and otherwise normal, unless stated."""
    raw = _parse(cohort, column)
    if raw.dtype == object:
        if family and family is not BINARY:
            raise KinxrError(
                f"A {family.name} trait needs numbers, and {name} has {some(set(raw))}."
            )
        return Trait.of(name, BINARY, _cases_from_labels(raw, name, case))
    values = _without_missing_codes(raw, name)
    levels = np.unique(values[~np.isnan(values)]).tolist()
    if levels == [0, 1, 2] and family in (None, BINARY):
        if not (family or column.name == "sample_phenotype"):
            raise KinxrError(
                f"The trait {name} has the values 0, 1 and 2. State its family: binary if 0 is "
                "missing, 1 a control and 2 a case, as in PLINK; otherwise count or normal."
            )
        notice(f"In {name}, 0 is read as missing, as in PLINK.")
        values, levels = np.where(values == 0, np.nan, values), [1, 2]
    family = family or (BINARY if len(levels) == 2 else NORMAL)
    if family is BINARY and (case is not None or not set(levels) <= {0, 1}):
        labels = np.array(["" if np.isnan(value) else f"{value:g}" for value in values], object)
        values = _cases_from_labels(labels, name, f"{levels[-1]:g}" if case is None else case)
    if (odd := family.impossible(values)).any():
        raise _fault(cohort, name, odd, raw, f"which is not a {family.name}")
    return Trait.of(name, family, values)


def usable_samples(
    cohort: xr.Dataset, trait: Trait, covariates: Covariates, kept: np.ndarray
) -> np.ndarray:
    """The positions of the ``kept`` samples that have the trait and every covariate."""
    measured = kept & ~np.isnan(trait.values if trait.times is None else trait.values + trait.times)
    usable = measured & covariates.complete & ~np.isnan(trait.offset)
    causes = [
        f"{count:,} without {what}"
        for count, what in [
            ((kept & ~measured).sum(), "the trait"),
            ((measured & ~usable).sum(), "a covariate"),
        ]
        if count
    ]
    if not usable.any():
        raise KinxrError(f"No sample is left for {trait.name}: {' and '.join(causes)}.")
    if causes:
        dropped = read_text(cohort, "sample_id")[kept & ~usable]
        notice(
            f"Dropped {counted(len(dropped), 'sample')} of {kept.sum():,} for {trait.name}: "
            f"{' and '.join(causes)} ({some(dropped, 3)})."
        )
    return np.flatnonzero(usable)


def _column(name: object, values: np.ndarray, attrs: Mapping[str, object]) -> xr.DataArray:
    return xr.DataArray(values, dims="samples", name=str(name), attrs=attrs)


def _add(columns: dict[str, xr.DataArray], name: str, column: xr.DataArray) -> None:
    # Arithmetic keeps an array's name, so `age` and `age**2` must not pass for one column.
    if not columns.setdefault(name, column).equals(column):
        raise KinxrError(f"Two different arrays are named {name}. Use .rename() on one of them.")


def _in_memory(array: xr.DataArray) -> np.ndarray:
    if array.dtype.kind in "mM":
        raise KinxrError(f"The column {array.name} holds times. Convert it to numbers.")
    return read_small(array)


def _split(cohort: xr.Dataset, array: xr.DataArray, unnamed: str) -> list[xr.DataArray]:
    """An array as one column or, if it has a second dimension, as one for each place along that."""
    name = unnamed if array.name is None else str(array.name)
    if "samples" not in array.dims or array.ndim > 2:
        raise KinxrError(
            f"The array {name} needs the dimension samples and at most one more, and has "
            f"({some(array.dims)})."
        )
    values = _joined(cohort, array.rename(name).transpose("samples", ...))
    if array.ndim == 1:
        return [_column(name, values, array.attrs)]
    [other] = set(array.dims) - {"samples"}
    stem = other if array.name is None else name
    labels = array[other].to_numpy().tolist()
    names = [label if isinstance(label, str) else f"{stem}_{label}" for label in labels]
    return [_column(*own, array.attrs) for own in zip(names, values.T, strict=True)]


def _joined(cohort: xr.Dataset, array: xr.DataArray) -> np.ndarray:
    """An array's rows in the cohort's order: by label if it has any, and NaN where it lacks one."""
    values = _in_memory(array)
    label = next((name for name in ("sample_id", "samples") if name in array.coords), None)
    if label is None:
        if len(values) != cohort.sizes["samples"]:
            raise KinxrError(
                f"The array {array.name} has {counted(len(values), 'sample')}, and the cohort has "
                f"{cohort.sizes['samples']:,}. Label its samples to join them by id."
            )
        return values
    labels = as_text(read_small(array[label]))
    ids = read_text(cohort, label if label in cohort.variables else "sample_id")
    if np.array_equal(make_unique(labels), ids):
        return values
    if (repeated := labels[is_repeated(labels)]).size:
        raise KinxrError(f"The array {array.name} repeats samples: {some(np.unique(repeated))}.")
    found = positions(ids, labels)
    if (found < 0).all():
        raise KinxrError(
            f"The array {array.name} has none of the cohort's samples: it has {some(labels, 3)}, "
            f"and the cohort has {some(ids, 3)}."
        )
    values = values[found]
    if (found < 0).any():
        values = values.astype(np.float64 if values.dtype.kind in "biuf" else object)
        values[found < 0] = np.nan
    return values


def _parse(cohort: xr.Dataset, column: xr.DataArray, as_levels: bool = False) -> np.ndarray:
    """Floats if the column holds numbers, and otherwise labels."""
    name, column = str(column.name), _without_unknown_sexes(column)
    values = column.to_numpy()
    if values.dtype.kind in "biuf" and not as_levels:
        numbers = values.astype(np.float64)
    else:
        labels = _tidy_labels(_labels(column))
        numbers = pd.to_numeric(pd.Series(labels), errors="coerce").to_numpy(np.float64)
        odd = np.isnan(numbers) & (labels != "")
        # Many different numbers with a few words among them are a measurement with slips.
        n_numbers = len(set(numbers[~np.isnan(numbers)]))
        if as_levels or (odd.any() and n_numbers <= max(len(set(labels[odd])), 4)):
            return np.where(np.isin(numbers, _MISSING_CODES), "", labels)
        if odd.any():
            raise _fault(cohort, name, odd, labels, "which is not a number")
    if np.isinf(numbers).any():
        raise _fault(cohort, name, np.isinf(numbers), numbers, "which is not finite")
    return numbers


def _labels(column: xr.DataArray) -> np.ndarray:
    return sample_groups(column.to_dataset(name="column"), "column")


def _without_unknown_sexes(column: xr.DataArray) -> xr.DataArray:
    """Where sexes are 1 and 2, any other number is an unknown one: PLINK's 0, or sequoia's 3."""
    if heading_key(str(column.name)) not in SEX_HEADINGS:
        return column
    labels = _labels(column)
    if column.name != PLINK_SEX and "2" not in labels:
        return column
    unknown = [label.isdecimal() and label not in ("1", "2") for label in labels]
    return column.copy(data=np.where(unknown, "", labels))


def _tidy_labels(labels: np.ndarray) -> np.ndarray:
    """Labels in one spelling each, whatever their case and padding, and empty where missing."""
    spellings = dict.fromkeys(NO_VALUE, "")
    tidy = {
        label: spellings.setdefault(label.strip().casefold(), label.strip())
        for label in sorted(set(labels))
    }
    return np.array([tidy[label] for label in labels], dtype=object)


def _without_missing_codes(values: np.ndarray, name: str) -> np.ndarray:
    """Blank -9 and its like where they cannot be measurements like the others."""
    coded = np.isin(values, _MISSING_CODES)
    others = values[~coded & ~np.isnan(values)]
    if not coded.any() or not len(others):
        return values
    commonest = np.unique(others, return_counts=True)[1].max()
    for code in _MISSING_CODES:
        matches = values == code
        apart = others.min() >= 0 or code < others.min() - others.std()
        heaped = matches.sum() > 3 * commonest or (matches.sum() > 1 and (others % 1 > 0).all())
        if matches.any() and (apart or heaped):
            notice(f"In {name}, {code} is read as missing ({counted(matches.sum(), 'sample')}).")
            values = np.where(matches, np.nan, values)
    return values


def _cases_from_labels(labels: np.ndarray, name: str, case: object) -> np.ndarray:
    levels = sorted(set(labels) - {""})
    if len(levels) > 2:
        raise KinxrError(
            f"The trait {name} has {len(levels):,} values ({some(levels)}), and a binary trait "
            "has two. Leave missing values empty."
        )
    if case is not None:
        cases = [level for level in levels if fold(level) == fold(case)]
        if not cases:
            raise KinxrError(f"No sample has {name}={case}; the values are {some(levels)}.")
    else:
        cases = [level for level in levels if fold(level) in _CASE_LABELS]
        cases = cases or [level for level in levels if fold(level) not in _CONTROL_LABELS]
    if cases and len(levels) == 2:
        control = levels[0] if cases[-1] == levels[1] else levels[1]
        notice(f"In {name}, {cases[-1]} is a case and {control} a control; --case changes that.")
    return np.where(labels == "", np.nan, np.isin(labels, cases[-1:]))


def _fault(
    cohort: xr.Dataset, name: str, faulty: np.ndarray, values: np.ndarray, cause: str
) -> KinxrError:
    first = int(faulty.argmax())
    sample = read_text(cohort, "sample_id")[first]
    return KinxrError(f"Sample {sample} has {name} = {values[first]}, {cause}.")
