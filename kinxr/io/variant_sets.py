"""Lists of variants, and named sets of them."""

import os

import numpy as np
import pandas as pd

from kinxr.cohorts.regions import Overlaps
from kinxr.io.files import TableSource
from kinxr.io.tables.table import Table, read_table
from kinxr.labels import NO_VALUE, fold, positions
from kinxr.messages import KinxrError, counted, notice, some

_VARIANT = ("variant", "variant id", "id", "snp", "rsid", "locus", "marker")
_SET = ("set", "gene", "name", "gene name", "set id", "group")
_REGION = (
    ("chrom", "contig", "chr", "chromosome"),
    ("start", "begin", "from"),
    ("end", "stop", "to"),
)
_BED = ("chrom", "start", "end", "set", "score", "strand")
_UNHEADED = [("set", "variant"), _BED[:4], _BED]


def listed_variants(source: TableSource, ids: np.ndarray) -> np.ndarray:
    """The positions of the variants that a file lists, one to a row."""
    table = read_table(source, {"variant": _VARIANT}, [["variant"]], values=set(ids))
    found = _found(table, table.require(_VARIANT), ids)
    return np.unique(found[found >= 0])


def read_sets(source: TableSource, ids: np.ndarray, spans: pd.DataFrame) -> dict[str, np.ndarray]:
    """Each set's rows among some variants, from their names or from regions that they touch."""
    table = read_table(source, {"set": _SET}, _UNHEADED, values=set(ids))
    names = table.cells[:, table.require(_SET)]
    if (blank := names == "").any():
        raise table.fault(int(blank.argmax()), "the set has no name")
    if table.find(_REGION[1]) is None:
        rows = [own[own >= 0] for own in _found(table, table.require(_VARIANT), ids)[:, None]]
    else:
        contigs, *columns = map(table.require, _REGION)
        starts, ends = (table.numbers(own, usually_whole=True) for own in columns)
        on = np.array(list(map(fold, table.cells[:, contigs])), object)
        if (odd := ~(starts <= ends) | np.isin(on, list(NO_VALUE))).any():
            raise table.fault(
                int(odd.argmax()), "the region needs a contig, a start and a later end"
            )
        # BED counts its starts from 0.
        is_bed = (
            isinstance(source, str | os.PathLike) and ".bed" in os.fspath(source).casefold()[-7:]
        )
        rows = list(map(Overlaps(spans).rows, on, starts + is_bed, ends))
    sets: dict[str, list[np.ndarray]] = {}
    for name, own in zip(names, rows, strict=True):
        sets.setdefault(name, []).append(own)
    return {name: np.unique(np.concatenate(own)) for name, own in sets.items()}


def _found(table: Table, column: int, ids: np.ndarray) -> np.ndarray:
    found = positions(names := table.cells[:, column], ids)
    if (found < 0).all():
        raise KinxrError(
            f"No variant in {table.name} is in the cohort. It has {some(names, 3)}, and the cohort "
            f"has {some(ids, 3)}."
        )
    if (absent := names[found < 0]).size:
        listed = f"{counted(len(absent), 'variant')} of {table.name} ({some(absent, 3)})"
        notice(f"Not in the cohort: {listed}.")
    return found
