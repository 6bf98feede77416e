"""Pedigrees: a table of children and their parents, or a PLINK .fam file."""

import os

from kinxr.io.files import TableSource
from kinxr.io.plink_tables import FAM_COLUMNS
from kinxr.io.tables import Table, read_table, retyped
from kinxr.io.text import Sheet
from kinxr.labels import NO_VALUE, fold

Parents = dict[str, list[str | None]]

_COLUMNS = {
    "id": ("id", "iid", "kid", "child", "offspring", "individual", "animal", "sample", "sample id"),
    "father": ("father", "sire", "pa", "pat", "dad", "father id", "dad id", "parent 1"),
    "mother": ("mother", "dam", "ma", "mat", "mom", "mother id", "mom id", "parent 2"),
}
_FAMILY = ("fid", "family", "family id", "fam id")
# Taken for a name, any of these would make siblings of all who lack a parent.
_UNKNOWN = NO_VALUE | {"0", "-", "--", "?", "*", "-1", "-9", "-99", "none", "unk", "unknown"}


def read_parents(source: TableSource) -> Parents:
    """Each listed individual's father and mother, or None where one is unknown."""
    if isinstance(source, str | os.PathLike) and os.fspath(source).casefold().endswith(".fam"):
        if (sheet := Sheet(source)).separator == "\t":
            sheet = Sheet(source, " ")  # PLINK's files may mix tabs and spaces
        table = Table.from_unheaded(sheet, FAM_COLUMNS)
    else:
        table = read_table(source, _COLUMNS)
    trios = table.cells[:, list(map(table.require, _COLUMNS.values()))].tolist()
    family = table.find(_FAMILY)
    parents: Parents = {}
    first_rows: dict[str, int] = {}
    for row, (child, *both) in enumerate(trios):
        if not child:
            raise table.fault(row, "the id is blank")
        first = first_rows.setdefault(child, row)
        if family is not None and table.cells[row, family] != table.cells[first, family]:
            raise table.fault(
                row, f"{child} is also in another family. Give one family, or ids that differ"
            )
        known = [None if fold(name) in _UNKNOWN else name for name in both]
        if parents.setdefault(child, known) != known:
            raise table.fault(row, f"{child} has other parents above")
    _refuse_respelt_parents(table, parents, first_rows)
    return parents


def _refuse_respelt_parents(table: Table, parents: Parents, rows: dict[str, int]) -> None:
    """A parent without a row is a founder, so one who is spelt in two ways would become two."""
    spellings = {retyped(child): child for child in parents}
    for child, both in parents.items():
        for name in filter(None, both):
            if name not in parents and (other := spellings.setdefault(retyped(name), name)) != name:
                raise table.fault(
                    rows[child],
                    f"{name!r} may be {other!r}. Spell them alike, or give each its own row",
                )
