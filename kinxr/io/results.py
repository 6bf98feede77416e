"""Writing a table of results as CSV, TSV, Parquet or Zarr."""

import json
import math
import os
import re
from collections.abc import Hashable
from typing import IO

import fsspec
import pandas as pd
import xarray as xr

from kinxr.io.files import Source, check_output, read_head, writing
from kinxr.io.store import is_store, read_store, save
from kinxr.messages import KinxrError, import_extra

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
_COLUMN_NAMES: dict[Hashable, str] = {"populations": "population", "variant_id": "variant"}
_MOST_EXPANDED_ROWS = 10_000_000
_FORMULA = re.compile(r"^(?![+-]\d+\.?\d*$)(?=[=+\-@\t\r])")


def check_table_output(target: Source, overwrite: bool) -> None:
    """Refuse an output that cannot be written, before the work that would fill it."""
    if _suffix(target) == ".parquet":
        import_extra("pyarrow", "parquet", "Writing Parquet")
    check_output(target, overwrite)


def _suffix(target: Source) -> str:
    name = os.fspath(target).rstrip("/").casefold()
    for suffix in (".parquet", ".zarr", *_SEPARATORS):
        if name.endswith(suffix) or (suffix in _SEPARATORS and name.endswith(suffix + ".gz")):
            return suffix
    raise KinxrError(f"Name the output {target} with .csv, .tsv, .parquet or .zarr at the end.")


def as_frame(result: xr.Dataset, *dimensions: Hashable) -> pd.DataFrame:
    """The variables of a result that lie along some dimensions, as columns after their labels."""
    own = result.drop_dims(set(result.dims) - set(dimensions))
    if (n_rows := math.prod(own.sizes.values())) > _MOST_EXPANDED_ROWS and len(dimensions) > 1:
        raise KinxrError(
            f"The table would have {n_rows:,} rows; the limit is {_MOST_EXPANDED_ROWS:,}."
        )
    sizes = {dimension: own.sizes[dimension] for dimension in dimensions}
    own = own.compute()
    frame = pd.DataFrame(
        {
            _COLUMN_NAMES.get(name, name): own[name].variable.set_dims(sizes).to_numpy().ravel()
            for name in [*own.coords, *own.data_vars]
        }
    )
    frame.attrs = dict(result.attrs)
    return frame


def write_table(frame: pd.DataFrame, target: Source, *, overwrite: bool = False) -> None:
    """Write a table in the format that the target's suffix names."""
    suffix = _suffix(target)
    if suffix == ".zarr":
        columns = {name: ("rows", column.to_numpy()) for name, column in frame.items()}
        save(xr.Dataset(columns, attrs=frame.attrs), target, overwrite=overwrite)
        return
    with writing(target, overwrite) as partial:
        if suffix == ".parquet":
            frame.attrs = json.loads(json.dumps(frame.attrs, default=str))
            frame.to_parquet(partial, index=False)
            return
        compression = "gzip" if os.fspath(target).casefold().endswith(".gz") else None
        with fsspec.open(partial, "wt", compression, encoding="utf-8", newline="") as stream:
            write_text(frame, stream, _SEPARATORS[suffix])


def read_columns(source: Source) -> xr.Dataset | None:
    """A result that was written as Zarr or Parquet, or None for any other file."""
    if is_store(source):
        return read_store(source)
    if read_head(source, 4) != b"PAR1":
        return None
    import_extra("pyarrow", "parquet", "Reading Parquet")
    return pd.read_parquet(os.fspath(source)).to_xarray()


def write_text(frame: pd.DataFrame, stream: IO[str], separator: str = ",") -> None:
    """Write delimited text, with an apostrophe before what a spreadsheet would run as a formula."""
    safe = frame.copy(deep=False)
    for name, column in frame.items():
        if column.dtype.kind not in "biuf":
            safe[name] = column.map(_as_text_cell, na_action="ignore")
    safe.rename(columns=_as_text_cell).to_csv(
        stream, sep=separator, index=False, lineterminator="\n"
    )


def _as_text_cell(value: object) -> str:
    return _FORMULA.sub("'", str(value))
