"""Writing a table of results as CSV, TSV, Parquet or Zarr, a piece at a time."""

import itertools
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

import pandas as pd
import xarray as xr

from kinxr.io.files import Source, check_output, exists, open_output, read_head, writing
from kinxr.io.saving import as_json, finish_store, open_array
from kinxr.io.tables import FORMULA
from kinxr.labels import as_text
from kinxr.messages import KinxrError, import_extra
from kinxr.version import __version__

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
_CHUNK_ROWS = 2**17
_SIGNED_NUMBER = re.compile(r"[+-]\d+\.?\d*")
_VERSION_FIRST = b'{\n  "kinxr_version"'


def check_table_output(target: Source, overwrite: bool) -> None:
    """Refuse an output that cannot be written, before the work that would fill it."""
    if (suffix := _suffix(target)) == ".parquet":
        import_extra("pyarrow", "parquet", "Writing Parquet")
    check_output(target, overwrite)
    beside = _settings_file(target)
    if suffix in _SEPARATORS and exists(beside) and read_head(beside, 19) != _VERSION_FIRST:
        check_output(beside, overwrite)


def _settings_file(target: Source) -> str:
    return f"{os.fspath(target)}.json"


def _suffix(target: Source) -> str:
    name = os.fspath(target).rstrip("/").casefold()
    for suffix in (".parquet", ".zarr", *_SEPARATORS):
        if name.endswith(suffix) or (suffix in _SEPARATORS and name.endswith(suffix + ".gz")):
            return suffix
    raise KinxrError(f"Name the output {target} with .csv, .tsv, .parquet or .zarr at the end.")


def write_table(
    table: pd.DataFrame | Iterable[pd.DataFrame],
    target: Source | None,
    *,
    overwrite: bool = False,
    attrs: Mapping[str, Any] | None = None,
) -> None:
    """Write a table, or its pieces in turn, in the format that the target's suffix names.

    The first piece's attributes go with it: inside Parquet and Zarr, and in a .json file beside
    delimited text. Without a target, CSV goes to standard output.
    """
    pieces = iter([table] if isinstance(table, pd.DataFrame) else table)
    if target is None:
        _write_delimited(pieces, sys.stdout, ",")
        return
    check_table_output(target, overwrite)
    first, suffix = next(pieces), _suffix(target)
    settings = as_json({"kinxr_version": __version__, **first.attrs, **(attrs or {})})
    pieces = itertools.chain([first], pieces)
    with writing(target, overwrite) as partial:
        if suffix == ".zarr":
            _write_zarr(pieces, partial, settings)
        elif suffix == ".parquet":
            _write_parquet(pieces, partial, settings)
        else:
            compression = "gzip" if os.fspath(target).casefold().endswith(".gz") else None
            with open_output(partial, "wt", compression, encoding="utf-8", newline="") as stream:
                _write_delimited(pieces, stream, _SEPARATORS[suffix])
            with writing(_settings_file(target), True) as beside, open_output(beside) as stream:
                stream.write(json.dumps(settings, indent=2).encode() + b"\n")


def _write_delimited(pieces: Iterator[pd.DataFrame], stream: IO[str], separator: str) -> None:
    for number, piece in enumerate(pieces):
        write_text(piece, stream, separator, header=number == 0)


def _write_parquet(pieces: Iterator[pd.DataFrame], partial: str, settings: dict[str, Any]) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    first = next(pieces)
    fields = [
        (name, pa.from_numpy_dtype(column.dtype) if column.dtype.kind in "biuf" else pa.string())
        for name, column in first.items()
    ]
    # pandas restores a frame's attrs from this key.
    schema = pa.schema(fields, metadata={"PANDAS_ATTRS": json.dumps(settings)})
    with open_output(partial) as stream, ParquetWriter(stream, schema) as writer:
        for piece in itertools.chain([first], pieces):
            writer.write_table(pa.table(dict(piece.items()), schema))


def _write_zarr(pieces: Iterator[pd.DataFrame], partial: str, settings: dict[str, Any]) -> None:
    arrays = {}
    for piece in pieces:
        for name, column in piece.items():
            values = (
                column.to_numpy()
                if column.dtype.kind in "biuf"
                else as_text(column.to_numpy(object))
            )
            if name not in arrays:
                arrays[name] = open_array(
                    partial, name, xr.Variable("rows", values[:0]), (_CHUNK_ROWS,)
                )
            arrays[name].append(values)
    finish_store(partial, settings)


def write_text(
    frame: pd.DataFrame, stream: IO[str], separator: str = ",", header: bool = True
) -> None:
    """Write delimited text, with an apostrophe before what a spreadsheet would run as a formula."""
    safe = frame.copy(deep=False)
    for name, column in frame.items():
        if column.dtype.kind not in "biuf":
            texts = {value: _as_text_cell(value) for value in column.dropna().unique()}
            safe[name] = column.map(texts)
    safe = safe.rename(columns=_as_text_cell)
    safe.to_csv(stream, sep=separator, index=False, header=header, lineterminator="\n")


def _as_text_cell(value: object) -> str:
    text = re.sub(r"\r\n?", "\n", str(value))  # a bare return is left unquoted, and starts a row
    return f"'{text}" if FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text
