"""Sample columns as traits and covariates: numbers, with NaN where a value is missing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.checks import as_names
from kinxr.cohorts.columns import (
    CATEGORICAL,
    PLINK_SEX,
    SEX_HEADINGS,
    find_sample_column,
    sample_groups,
)
from kinxr.execution.small import read_small, read_text
from kinxr.labels import NO_VALUE, fold, heading_key
from kinxr.messages import KinxrError, counted, notice, some

FAMILIES = ("normal", "binary", "count")

_MISSING_CODES = (-9, -99, -999, -9999)
_CASE_LABELS = {"case", "cases", "affected", "yes", "y", "true", "t", "positive", "pos", "present"}
_CASE_LABELS |= {"disease", "diseased", "patient", "sick", "1"}
_CONTROL_LABELS = {"control", "controls", "ctrl", "unaffected", "no", "n", "false", "f", "negative"}
_CONTROL_LABELS |= {"neg", "absent", "healthy", "normal", "none", "0"}


@dataclass(frozen=True)
class Trait:
    name: str
    family: str
    values: np.ndarray


@dataclass(frozen=True)
class Covariates:
    """Numeric columns, and an indicator for each level but the first of the others."""

    columns: dict[str, np.ndarray]
    """Floats, or labels that are empty where missing."""
    complete: np.ndarray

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


def read_covariates(
    cohort: xr.Dataset, names: str | Sequence[str], categorical: str | Sequence[str]
) -> Covariates:
    """The named columns. Text is categorical, and so are the numbers listed in ``categorical``."""
    names, categorical, columns = as_names(names), as_names(categorical), {}
    complete = np.ones(cohort.sizes["samples"], dtype=bool)
    as_levels = {find_sample_column(cohort, name) for name in categorical}
    for name in dict.fromkeys(find_sample_column(cohort, n) for n in [*names, *categorical]):
        is_label = name in as_levels or bool(cohort[name].attrs.get(CATEGORICAL))
        values = _read_column(cohort, str(name), is_label)
        if values.dtype != object:
            values = _without_missing_codes(values, str(name))
        columns[str(name)] = values
        complete &= values != "" if values.dtype == object else ~np.isnan(values)
    return Covariates(columns, complete)


def read_trait(cohort: xr.Dataset, name: str, family: str | None, case: object = None) -> Trait:
    """A column as a trait. With two values it is binary, and otherwise normal, unless stated."""
    from_plink = find_sample_column(cohort, name) == "sample_phenotype"
    raw = _read_column(cohort, name)
    if raw.dtype == object:
        if family not in (None, "binary"):
            raise KinxrError(f"A {family} trait needs numbers, and {name} has {some(set(raw))}.")
        return Trait(name, "binary", _cases_from_labels(raw, name, case))
    values = _without_missing_codes(raw, name)
    levels = np.unique(values[~np.isnan(values)]).tolist()
    if levels == [0, 1, 2] and family in (None, "binary"):
        if not (family or from_plink):
            raise KinxrError(
                f"The trait {name} has the values 0, 1 and 2. State its family: binary if 0 is "
                "missing, 1 a control and 2 a case, as in PLINK; otherwise count or normal."
            )
        notice(f"In {name}, 0 is read as missing, as in PLINK.")
        values, levels = np.where(values == 0, np.nan, values), [1, 2]
    family = family or ("binary" if len(levels) == 2 else "normal")
    if family == "binary" and (case is not None or not set(levels) <= {0, 1}):
        labels = np.array(["" if np.isnan(value) else f"{value:g}" for value in values], object)
        values = _cases_from_labels(labels, name, f"{levels[-1]:g}" if case is None else case)
    elif family == "count" and (odd := (values < 0) | (values % 1 > 0)).any():
        raise _fault(cohort, name, odd, raw, "which is not a count")
    return Trait(name, family, values)


def usable_samples(
    cohort: xr.Dataset, trait: Trait, covariates: Covariates, kept: np.ndarray
) -> np.ndarray:
    """The positions of the ``kept`` samples that have the trait and every covariate."""
    measured = kept & ~np.isnan(trait.values)
    usable = measured & covariates.complete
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


def _read_column(cohort: xr.Dataset, name: str, as_levels: bool = False) -> np.ndarray:
    """Floats if the column holds numbers, and otherwise labels."""
    name = str(find_sample_column(cohort, name))
    cohort = _without_unknown_sexes(cohort, name)
    values = read_small(cohort[name])
    if values.dtype.kind in "mM":
        raise KinxrError(f"The column {name} holds times. Convert it to numbers.")
    if values.dtype.kind in "biuf" and not as_levels:
        numbers = values.astype(np.float64)
    else:
        labels = _tidy_labels(sample_groups(cohort, name))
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


def _without_unknown_sexes(cohort: xr.Dataset, name: str) -> xr.Dataset:
    """Where sexes are 1 and 2, any other number is an unknown one: PLINK's 0, or sequoia's 3."""
    if heading_key(name) not in SEX_HEADINGS:
        return cohort
    labels = sample_groups(cohort, name)
    if name != PLINK_SEX and "2" not in labels:
        return cohort
    unknown = [label.isdecimal() and label not in ("1", "2") for label in labels]
    return cohort.assign({name: ("samples", np.where(unknown, "", labels))})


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
