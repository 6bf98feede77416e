"""Workbooks and pandas frames as rows of text, so that they read like any delimited file."""

import datetime
import io
import os
import unicodedata
import zipfile

import numpy as np
import pandas as pd
import python_calamine as calamine

from kinxr.io.files import Source, exists, open_bytes, read_head
from kinxr.messages import KinxrError, some

Grid = list[list[str]]

_ZIP = b"PK\x03\x04"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def split_worksheet(source: Source) -> tuple[str, str | None]:
    """The file and the worksheet that ``book.xlsx#Sheet2`` names."""
    path = os.fspath(source)
    for position in (n for n, mark in enumerate(path) if mark == "#"):
        if not exists(path) and exists(path[:position]):
            return path[:position], path[position + 1 :]
    return path, None


def is_zip(source: Source) -> bool:
    return read_head(source, 4) == _ZIP


def is_workbook(source: Source) -> bool:
    """Whether a file is an Excel or OpenDocument workbook."""
    if not is_zip(source):
        return read_head(source, 4) == _OLD_EXCEL
    with open_bytes(source) as stream:
        try:
            names = zipfile.ZipFile(stream).namelist()
        except zipfile.BadZipFile:
            raise KinxrError(f"{source} is cut short or damaged.") from None
    return any(name.startswith(("xl/workbook", "content.xml")) for name in names)


def read_workbook(path: Source, wanted: str | None) -> dict[str, Grid]:
    """The wanted worksheet, or every visible one that holds anything."""
    with open_bytes(path) as stream:
        content = io.BytesIO(stream.read())
    try:
        book = calamine.load_workbook(content)
        if wanted is None:
            shown = calamine.SheetVisibleEnum.Visible
            names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == shown]
        else:
            names = [name for name in book.sheet_names if name.casefold() == wanted.casefold()]
        if not names:
            raise KinxrError(f"{path} has no worksheet {wanted!r}, only {some(book.sheet_names)}.")
        grids = {name: _worksheet(book, name) for name in names}
    except calamine.CalamineError as error:
        raise KinxrError(f"Cannot read the workbook {path}: {error}.") from error
    return {name: grid for name, grid in grids.items() if any(map(any, grid))}


def _worksheet(book: calamine.CalamineWorkbook, name: str) -> Grid:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    return [[_cell_text(value) for value in row] for row in rows]


def frame_grid(frame: pd.DataFrame) -> Grid:
    """A frame's header and rows, led by its index unless that only counts the rows."""
    headings = [
        "_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)
        for name in frame.columns
    ]
    cells = frame.to_numpy(dtype=object, copy=True)
    for column, dtype in enumerate(frame.dtypes):
        if str(dtype).casefold() == "float32":  # widened directly, 9.3 is 9.300000190734863
            narrow = frame.iloc[:, column].to_numpy(np.float32, na_value=np.nan)
            cells[:, column] = narrow.astype(str).astype(float)
    rows = cells.tolist()
    if any(frame.index.names) or not frame.index.equals(pd.RangeIndex(len(frame))):
        headings = ["" if name is None else str(name) for name in frame.index.names] + headings
        labels = [key if isinstance(key, tuple) else (key,) for key in frame.index]
        rows = [[*label, *row] for label, row in zip(labels, rows, strict=True)]
    return [headings, *([_cell_text(value) for value in row] for row in rows)]


def _cell_text(value: object) -> str:
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value).replace("\0", "")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, calamine.CellError):
        return value.value
    if isinstance(value, tuple | list | np.ndarray):
        return "/".join(map(_cell_text, value))
    if pd.isna(value) is True:
        return ""
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return value.decode() if isinstance(value, bytes) else str(value)
