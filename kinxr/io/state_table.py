"""Long tables with a row per call: variant, sample, p0, p1, ..."""

import itertools
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.cohorts.scales import Encoding, to_linear
from kinxr.io.evidence import evidence_cohort
from kinxr.io.files import TableSource
from kinxr.io.spool import Spool
from kinxr.io.tables.table import Table, find_heading
from kinxr.io.text import Row, Sheet
from kinxr.labels import heading_key
from kinxr.messages import KinxrError

_VARIANT = ("variant", "variant id", "marker", "snp", "locus", "rsid")
_SAMPLE = ("sample", "sample id", "individual", "indiv", "iid", "id")
_PREFIXES = {"p": "posterior", "l": "likelihood"}
_BATCH_ROWS = 2**16
_BLOCK_BYTES = 2**25


def _state_columns(cells: Sequence[str]) -> tuple[str, dict[int, int]]:
    """The kind of evidence that a header names, and the column of each state."""
    keys = [heading_key(cell) for cell in cells]
    for prefix, kind in _PREFIXES.items():
        states = {
            int(key[1:]): column
            for column, key in enumerate(keys)
            if key[:1] == prefix and key[1:].isdecimal() and len(key) < 5
        }
        if len(states) > 1:
            return kind, states
    return "", {}


def is_state_header(cells: Sequence[str]) -> bool:
    named = all(find_heading(cells, names) is not None for names in (_VARIANT, _SAMPLE))
    return named and bool(_state_columns(cells)[1])


def read_state_table(source: TableSource, encoding: Encoding) -> xr.Dataset:
    """Read rows in any order. A call without a row is missing, and an empty cell is no state."""
    sheet = Sheet(source)
    header = sheet.find_header(is_state_header)
    if header is None:
        raise KinxrError(f"{sheet.source} needs the columns variant, sample, p0, p1, ...")
    kind, states = _state_columns(sheet.headings(header))
    kind, width = encoding.evidence or kind, max(states) + 1
    if lacking := set(range(width)) - set(states):
        raise sheet.fault(header.line, f"there is no column for state {min(lacking)}")
    record = np.dtype(
        [("line", "i8"), ("variant", "i4"), ("sample", "i4"), ("values", "f8", width)]
    )
    numbers: dict[str, dict[str, int]] = {"variant": {}, "sample": {}}
    with tempfile.TemporaryFile(prefix="kinxr-") as parked:
        spans = []
        for table in _batches(sheet, header):
            batch = np.empty(len(table.cells), record)
            batch["line"] = table.lines
            for name, spellings in (("variant", _VARIANT), ("sample", _SAMPLE)):
                batch[name] = _number_labels(table, table.require(spellings), numbers[name])
            values = np.stack([table.numbers(states[state]) for state in range(width)], axis=1)
            batch["values"] = to_linear(values, encoding.scale or "linear", kind)
            parked.write(batch.tobytes())
            spans.append((batch["variant"].min(), batch["variant"].max()))
        if not spans:
            raise KinxrError(f"There are no rows in {sheet.source}.")
        ids = {name: np.array(list(known), dtype=object) for name, known in numbers.items()}
        spool = Spool(axis=0, fill=np.nan)
        for block in _gather(sheet, parked, record, spans, ids):
            spool.append(block)
    labels = {f"{name}_id": (f"{name}s", values) for name, values in ids.items()}
    labels["variant_copy_number"] = ("variants", np.full(len(ids["variant"]), width > 3))
    note = f"{kind}s of {width} states, where state g is g copies"
    return evidence_cohort(spool.finish(), kind, labels, note)


def _batches(sheet: Sheet, header: Row) -> Iterator[Table]:
    rows = sheet.records(header)
    while batch := list(itertools.islice(rows, _BATCH_ROWS)):
        yield Table.from_rows(sheet, sheet.headings(header), batch)


def _number_labels(table: Table, column: int, known: dict[str, int]) -> np.ndarray:
    """Each row's label as a number, in order of first appearance in the file."""
    if (blank := table.cells[:, column] == "").any():
        raise table.fault(int(blank.argmax()), f"the {table.headings[column]} is empty")
    codes, labels = pd.factorize(table.cells[:, column])
    return np.array([known.setdefault(label, len(known)) for label in labels])[codes]


def _gather(
    sheet: Sheet,
    parked: IO[bytes],
    record: np.dtype,
    spans: list[tuple[int, int]],
    ids: dict[str, np.ndarray],
) -> Iterator[np.ndarray]:
    """Blocks of variants, each from the batches of parked rows that touch it."""
    n_variants, n_samples = len(ids["variant"]), len(ids["sample"])
    size = max(_BLOCK_BYTES // (n_samples * record["values"].itemsize), 1)
    for start in range(0, n_variants, size):
        block = np.full((min(size, n_variants - start), n_samples, *record["values"].shape), np.nan)
        seen = np.zeros(block.shape[:2], dtype=bool)
        for number, (low, high) in enumerate(spans):
            if high < start or low >= start + size:
                continue
            parked.seek(number * _BATCH_ROWS * record.itemsize)
            rows = np.frombuffer(parked.read(_BATCH_ROWS * record.itemsize), record)
            rows = rows[(rows["variant"] >= start) & (rows["variant"] < start + size)]
            places = rows["variant"] - start, rows["sample"]
            first = ~seen[places] & ~pd.MultiIndex.from_arrays(places).duplicated()
            block[places[0][first], places[1][first]] = rows["values"][first]
            seen[places] = True
            differs = ~np.isclose(block[places], rows["values"], 0, 0, equal_nan=True).all(axis=1)
            if differs.any():
                row = rows[differs.argmax()]
                call = f"{ids['variant'][row['variant']]}, sample {ids['sample'][row['sample']]}"
                raise sheet.fault(row["line"], f"{call} is listed again with other values")
        yield block
