"""Oxford .gen files: a row for each variant, with three values for each sample."""

import re

import numpy as np
import xarray as xr

from kinxr.cohorts.scales import Encoding, to_linear
from kinxr.io.evidence import describe_sites, evidence_cohort
from kinxr.io.files import Source
from kinxr.io.sample_files import sample_labels
from kinxr.io.spool import Spool
from kinxr.io.tables.table import Table
from kinxr.io.text import Row, Sheet
from kinxr.kernels.genotypes import SUM_TOLERANCE
from kinxr.messages import KinxrError, counted


def row_values(sheet: Sheet, row: Row, start: int) -> np.ndarray:
    """The numbers of a row from one cell on, as (samples, 3)."""
    cells = row.cells[start:]
    try:
        values = np.array(cells, dtype=np.float32)
    except ValueError:
        headings, lines = ["a value"], np.full(len(cells), row.line)
        column = np.array([[cell.strip()] for cell in cells], dtype=object)
        values = Table(str(sheet.source), headings, column, lines, ";").numbers(0)
    values = values.astype(np.float32).reshape(-1, 3)
    values[np.isnan(values).any(axis=1)] = np.nan
    return values


def trimmed(row: Row) -> Row:
    """A row without the empty cells that a spreadsheet leaves at its end."""
    cells = row.cells
    while not cells[-1].strip():
        cells.pop()
    return row


def leading_columns(cells: list[str]) -> int | None:
    """How many labels come before the probabilities, if this is a row of a .gen file."""
    count = 5 if len(cells) % 3 == 2 else 6
    if len(cells) <= count or (len(cells) - count) % 3 or not cells[count - 3].strip().isdecimal():
        return None
    return count


def _with_null_calls(values: np.ndarray) -> np.ndarray:
    """What a call lacks of 1 is the chance that it failed, which leaves its genotype to the prior.

    Scaling the rest up instead would make 0.1 0 0 a certain homozygote.
    """
    lacking = 1 - values.sum(axis=1)
    short, whole = lacking > SUM_TOLERANCE, np.abs(lacking) <= SUM_TOLERANCE
    if short.any() and whole.any():
        values[short] += lacking[short, None] * values[whole].mean(axis=0)
    return values


def read_gen(source: Source, encoding: Encoding, sample_file: Source | None) -> xr.Dataset:
    """Read three posteriors per sample, after five labels or a chromosome and five labels."""
    sheet, spool, kind = Sheet(source), Spool(axis=0, fill=np.nan), encoding.evidence or "posterior"
    sites, width, start = [], 0, 0
    for row in map(trimmed, sheet.rows()):
        if not width and (start := leading_columns(row.cells) or 0):
            width = len(row.cells)
        elif not width and len(row.cells) < 8:
            continue  # a title
        if len(row.cells) != width or not leading_columns(row.cells):
            raise sheet.fault(
                row.line,
                f"a row needs 5 or 6 labels, a position among them, and 3 values for each sample, "
                f"and this has {counted(len(row.cells), 'cell')}",
            )
        *names, place, first, second = (cell.strip() for cell in row.cells[:start])
        is_chromosome = start == 6 or re.fullmatch(r"(chr)?(\d\d?|[XYM]T?)", names[0])
        name = names[-1] if names[-1] not in (".", "---") or is_chromosome else names[-2]
        sites.append((name, names[0] if is_chromosome else "", int(place), [first, second]))
        values = to_linear(row_values(sheet, row, start), encoding.scale or "linear", kind)
        values[~values.any(axis=1)] = np.nan
        spool.append((_with_null_calls(values) if kind == "posterior" else values)[None])
    if not sites:
        raise KinxrError(f"{source} has no variants.")
    labels = describe_sites(*zip(*sites, strict=True))
    labels |= sample_labels(source, sample_file, (width - start) // 3)
    note = f"{kind}s of genotypes, counting the second allele; 0 0 0 is missing"
    return evidence_cohort(spool.finish(), kind, labels, note)
