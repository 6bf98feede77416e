"""Tables of allele frequencies: a row for each allele, or PLINK's row for each variant."""

import numpy as np
import pandas as pd

from kinxr.io.files import TableSource
from kinxr.io.tables.table import Table, read_table
from kinxr.labels import NO_VALUE, as_text, respaced
from kinxr.messages import KinxrError

LOCUS = ("locus", "variant", "variant id", "marker", "snp", "rsid", "id", "name")
_ALLELE = ("allele", "variant allele", "haplotype")
_FREQUENCY = ("frequency", "freq", "allele frequency", "af", "proportion")
_COUNT = ("count", "n", "allele count")
_POPULATION = ("population", "pop", "clst")
_PLINK_COUNTS = ("alt cts", "alt1 ct", "c1")
# The other allele, the alleles whose frequencies are given, and those frequencies.
_WIDE_LAYOUTS = (
    (["ref"], ["alt", "alt1"], ["alt freqs", "alt1 freq", "alt freq", *_FREQUENCY]),
    (["a2"], ["a1"], ["maf", "a1 freq"]),
    (["ref"], ["alt", "alt1"], _PLINK_COUNTS[:2]),
    (["a2"], ["a1"], _PLINK_COUNTS[2:]),
)


def read_frequencies(source: TableSource) -> pd.DataFrame:
    """Columns ``locus``, ``allele``, ``frequency`` and ``population`` (empty if there is none)."""
    table = read_table(source, {"locus": LOCUS})
    for layout in _WIDE_LAYOUTS:
        if table.find(_ALLELE) is None and None not in map(table.find, layout):
            rows = _from_wide(table, *map(table.require, layout))
            break
    else:
        rows = _from_long(table)
    population = table.find(_POPULATION)
    rows["locus"] = table.cells[rows.index, table.require(LOCUS)]
    names = [""] * len(table.cells) if population is None else table.cells[:, population]
    rows["population"] = as_text([respaced(name) for name in names])[rows.index]
    rows = rows[rows["frequency"].notna() & (rows["locus"] != ".")]
    keys = ["population", "locus", "allele"]
    for faulty, cause in (
        (
            rows["frequency"] < 0,
            "the frequency is negative, or leaves less than 0 for the other allele",
        ),
        ((rows["locus"] == "") | (rows["allele"] == ""), "the locus or the allele is blank"),
        (rows.duplicated(keys) & ~rows.duplicated(), "the allele has another frequency above"),
    ):
        if faulty.any():
            raise table.fault(rows.index[faulty][0], cause)
    rows = rows.drop_duplicates()
    if not rows.empty:
        rows = _among_called(rows.assign(frequency=_as_shares(table, rows)))
    if rows.empty:
        raise KinxrError(f"There are no frequencies in {table.name}.")
    return rows.reset_index(drop=True)


def _among_called(rows: pd.DataFrame) -> pd.DataFrame:
    """Shares without the missing calls, which a tally in R lists as the allele NA."""
    missing = rows["allele"].str.casefold().isin(NO_VALUE).to_numpy()
    lost = rows.assign(frequency=rows["frequency"] * missing).groupby(["population", "locus"])
    called = np.maximum(1 - lost["frequency"].transform("sum").to_numpy(), 1e-300)
    return rows.assign(frequency=rows["frequency"] / called)[~missing]


def _from_long(table: Table) -> pd.DataFrame:
    allele = table.require(_ALLELE)
    column = table.require([*_FREQUENCY, *_COUNT])
    values = table.numbers(column, usually_whole=_holds_counts(table))
    return pd.DataFrame({"allele": table.cells[:, allele], "frequency": values})


def _holds_counts(table: Table) -> bool:
    return table.find(_ALLELE) is not None and table.find(_FREQUENCY) is None


def _from_wide(table: Table, other: int, listed: int, frequency: int) -> pd.DataFrame:
    alleles = pd.Series(table.cells[:, listed]).str.split(",").explode()
    if alleles.index.is_unique:
        values = pd.Series(table.numbers(frequency))
    else:
        texts = pd.Series(table.cells[:, frequency]).str.split(",").explode()
        uneven = texts.groupby(level=0).size() != alleles.groupby(level=0).size()
        if uneven.any():
            raise table.fault(int(uneven.argmax()), "there is not one frequency for each allele")
        cells, lines = texts.to_numpy(object)[:, None], table.lines[texts.index]
        each = Table(table.name, [table.headings[frequency]], cells, lines)
        values = pd.Series(each.numbers(0), texts.index)
    if table.find(_PLINK_COUNTS) == frequency:
        copies = _copies_counted(table)
        values /= np.where(copies > 0, copies, np.nan)[values.index]
    rest = (1 - values.groupby(level=0).sum(min_count=1)).round(12)
    rest[rest.between(-1e-4, 0)] = 0.0
    parts = [(table.cells[:, other], rest), (alleles.to_numpy(), values)]
    frames = [pd.DataFrame({"allele": a, "frequency": f.to_numpy()}, f.index) for a, f in parts]
    return pd.concat(frames).sort_index(kind="stable")


def _copies_counted(table: Table) -> np.ndarray:
    """The gene copies behind each row of plink2's .acount, or of PLINK 1's .frq.counts."""
    columns = ["c1", "c2"] if table.find(["c1"]) is not None else ["obs ct"]
    return np.sum([table.numbers(table.require([name])) for name in columns], axis=0)


def _as_shares(table: Table, rows: pd.DataFrame) -> np.ndarray:
    values = rows["frequency"].to_numpy()
    sums = rows.groupby(["population", "locus"])["frequency"].transform("sum").to_numpy()
    if _holds_counts(table):
        return values / np.maximum(sums, 1e-300)
    unit = 100 if 95 < np.median(sums) < 105 else 1
    if (excess := sums / unit > 1.05).any():
        cause = (
            f"the frequencies of {rows['locus'].to_numpy()[excess][0]} sum to {sums[excess][0]:.4g}"
        )
        raise table.fault(rows.index[excess][0], cause)
    return values / unit
