"""The columns that describe a cohort's samples."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.execution.reader import read_small
from kinxr.labels import as_text, fold, heading_key, respaced
from kinxr.messages import KinxrError, some, suggestion

CATEGORICAL = "categorical"
"""The attribute of a column whose numbers are only labels."""
PLINK_SEX = "sample_sex"
"""The column in which 1 is known to be male, 2 female and 0 unknown."""
SEX_HEADINGS = ("sex", "gender", heading_key(PLINK_SEX))


def sample_columns(cohort: xr.Dataset) -> list[str]:
    """The names of the variables that hold one value per sample."""
    return [str(name) for name, column in cohort.variables.items() if column.dims == ("samples",)]


def find_sample_column(cohort: xr.Dataset, name: str) -> Hashable:
    """The variable that a user means by a column name, in any case and without ``sample_``."""
    columns = sample_columns(cohort)
    if name in columns:
        return name
    for wanted in (fold(name), f"sample_{fold(name)}"):
        for column in columns:
            if fold(column) == wanted:
                return column
    raise KinxrError(
        f"The samples have no column {name!r}; they have {some(columns, 12)}."
        f"{suggestion(name, columns) or ' Add columns from a table with --samples.'}"
    )


def sample_groups(cohort: xr.Dataset, name: str) -> np.ndarray:
    """A sample column as group labels: text, with an empty string where it has no value."""
    return group_labels(read_small(cohort[find_sample_column(cohort, name)]))


def group_labels(values: np.ndarray) -> np.ndarray:
    return as_text([_group_label(value) for value in values.tolist()])


def _group_label(value: object) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return respaced(value.decode() if isinstance(value, bytes) else str(value))
