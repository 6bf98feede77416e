"""Pedigrees: a table of children and their parents, or a PLINK .fam file."""

import os

from kinxr.io.tables import Table, TableSource, read_table
from kinxr.io.text import Sheet
from kinxr.labels import NO_VALUE

_COLUMNS = {
    "id": ("id", "iid", "kid", "child", "individual", "sample", "sample id"),
    "father": ("father", "sire", "pa", "pat", "dad", "parent 1"),
    "mother": ("mother", "dam", "ma", "mat", "mom", "parent 2"),
}


def read_parents(source: TableSource) -> dict[str, list[str | None]]:
    """Each listed individual's father and mother, or None where one is 0 or blank."""
    if isinstance(source, str | os.PathLike) and os.fspath(source).endswith(".fam"):
        sheet = Sheet(source)
        rows = [row._replace(cells=[*row.cells, "", "", ""][1:4]) for row in sheet.rows()]
        table = Table.from_rows(sheet, list(_COLUMNS), rows)
    else:
        table = read_table(source, _COLUMNS)
    parents: dict[str, list[str | None]] = {}
    for row, (child, *both) in enumerate(
        table.cells[:, list(map(table.require, _COLUMNS.values()))]
    ):
        known = [None if name == "0" or name.casefold() in NO_VALUE else name for name in both]
        if parents.setdefault(child, known) != known:
            raise table.fault(row, f"{child} has other parents above")
    return parents
