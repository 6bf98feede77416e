"""CSV files that read back exactly, given a description of what CSV cannot say."""

import hashlib
import io
from typing import Any

import numpy as np
import pandas as pd

from kinxr.io.files import Source, open_bytes
from kinxr.io.results import from_text_cell, write_text
from kinxr.messages import KinxrError


def as_csv(table: pd.DataFrame) -> tuple[bytes, dict[str, Any]]:
    """A table's file, and the arguments with which ``read_table`` restores it."""
    text = io.StringIO(newline="")
    write_text(table, text)
    content = text.getvalue().encode()
    words = table.select_dtypes(exclude=["number", "bool"])
    return content, {
        "sha256": _digest(content),
        "types": {name: str(dtype) for name, dtype in table.dtypes.items()},
        # In text, an empty cell may be an empty string or no value.
        "absent": {
            name: np.flatnonzero(column.isna()).tolist()
            for name, column in words.items()
            if column.hasnans
        },
    }


def read_table(
    path: Source, sha256: str, types: dict[str, str], absent: dict[str, list[int]]
) -> pd.DataFrame:
    with open_bytes(path) as stream:
        content = stream.read()
    if _digest(content) != sha256:
        raise KinxrError(f"{path} has been changed since it was written, as by a spreadsheet.")
    cells = pd.read_csv(
        io.BytesIO(content), header=0, names=list(types), dtype=object, na_filter=False,
        skip_blank_lines=False,
    )  # fmt: skip
    return pd.DataFrame(
        {name: _column(cells[name], dtype, absent.get(name, [])) for name, dtype in types.items()}
    )


def _column(cells: pd.Series, type_name: str, absent: list[int]) -> pd.Series:
    dtype = pd.api.types.pandas_dtype(type_name)
    kind = dtype.kind
    if kind in "iuf":
        return cells.mask(cells == "").map(float if kind == "f" else int, "ignore").astype(dtype)
    values = cells.map((lambda cell: cell == "True") if kind == "b" else from_text_cell)
    return values.mask(values.index.isin(absent)).astype(dtype)


def _digest(content: bytes) -> str:
    # Git and other programs change line endings when they copy text.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()
