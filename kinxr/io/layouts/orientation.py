"""Refusing a table whose rows are loci or single calls, and would otherwise pass for samples."""

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from kinxr.io.layouts.cells import CellFault
from kinxr.io.layouts.missing_codes import CERTAIN_CODES
from kinxr.io.layouts.options import Layout
from kinxr.io.layouts.wide import WideTable
from kinxr.io.samples import SAMPLE_HEADING
from kinxr.io.text import Row, Sheet
from kinxr.labels import heading_key
from kinxr.messages import KinxrError

LOCUS_HEADING = re.compile(r"(locus|loci|markers?|snps?|variants?|assay|probeset|rs)(id|name)?")

Call = Sequence[str]
"""Two alleles, or none."""


def check_rows_are_samples(
    sheet: Sheet, table: WideTable, layout: Layout, split: Callable[[str], Call] | None = None
) -> None:
    """Judge by the leading columns, and then by where the calls resemble each other."""
    if layout.id_column is not None:
        return
    keys = [heading_key(heading) for heading in table.headings[: table.columns.min()]]
    named = _listed_loci(keys, sheet.below(table.header))
    mapped = {"chr", "chrom", "chromosome"} & set(keys) and {"pos", "position"} & set(keys)
    is_report = any(row.cells[0] == "[Data]" for row in sheet.preview)  # Illumina's matrix
    if mapped or is_report or any(2 * len(set(names)) >= len(names) for names in named):
        raise _transposed_fault(sheet, table.header)
    if named and len(table.loci) < 5:
        raise long_fault(sheet, table.header)
    rows = (cells for cells in sheet.below(table.header) if len(cells) > table.columns.max())
    grid = [_calls(cells, table, split) for cells in rows]
    # A VCF's ID names a variant, and its 0/1 calls show where a table came from.
    from_vcf = split is not None and any({*call} == {"0", "1"} for row in grid for call in row)
    vouched = any(SAMPLE_HEADING.fullmatch(key) and not (from_vcf and key == "id") for key in keys)
    if _has_snps_in_rows(grid) or (keys and not vouched and _is_alike_along_rows(grid)):
        raise _transposed_fault(sheet, table.header)


def _listed_loci(keys: list[str], rows: list[list[str]]) -> list[list[str]]:
    """The names in each leading column that is headed as a list of loci."""
    named = []
    for column, key in enumerate(keys):
        names = [cells[column] for cells in rows if len(cells) >= len(keys) and cells[column]]
        is_tally = key in ("loci", "markers", "snps") and all(map(str.isdecimal, names))
        if LOCUS_HEADING.fullmatch(key) and names and not is_tally:
            named.append(names)
    return named


def _transposed_fault(sheet: Sheet, header: Row) -> KinxrError:
    return sheet.fault(
        header.line,
        "the rows seem to be loci. Transpose the table so that each row is a sample, or if each "
        "is one already, use --id-column",
    )


def long_fault(sheet: Sheet, header: Row) -> KinxrError:
    return sheet.fault(
        header.line,
        "this looks like a long table. Name its --id-column, --locus-column and --allele-column",
    )


def _calls(cells: list[str], table: WideTable, split: Callable[[str], Call] | None) -> list[Call]:
    calls: list[Call] = []
    for columns in table.columns[:200].tolist():
        call: Call = ()
        with contextlib.suppress(CellFault):  # reported, with its line, when the table is read
            call = [cells[c] for c in columns] if split is None else split(cells[columns])
        is_missing = set(call) == {"0"} and split is None
        calls.append(() if is_missing or CERTAIN_CODES & {a.casefold() for a in call} else call)
    return calls


def _has_snps_in_rows(grid: list[list[Call]]) -> bool:
    """Whether two bases fill each row, while most columns hold more."""

    def has_more_bases(calls: Iterable[Call]) -> bool:
        return len({allele for call in calls for allele in call} & set("ACGT")) > 2

    mixed = [has_more_bases(column) for column in zip(*grid, strict=True)]
    return 2 * sum(mixed) > len(mixed) >= 5 and not any(map(has_more_bases, grid))


def _is_alike_along_rows(grid: list[list[Call]]) -> bool:
    """Whether calls share alleles with their row clearly more than with their column."""
    if len(grid) < 4 or len(grid[0]) < 4:
        return False
    along_rows, along_columns = _sharing(grid), _sharing(zip(*grid, strict=True))
    n_rows, n_columns = len(grid), len(grid[0])
    noise = 1 / (n_columns * n_rows**0.5) + 1 / (n_rows * n_columns**0.5)
    return along_rows - along_columns > (0.02 + 3 * noise) * (1 - along_columns)


def _sharing(groups: Iterable[Sequence[Call]]) -> float:
    """The chance that gene copies from two calls of one group are the same allele."""
    alike = compared = 0
    for group in groups:
        calls = [call for call in group if call]
        copies = Counter(allele for call in calls for allele in call)
        within_calls = sum(4 if first == second else 2 for first, second in calls)
        alike += sum(count**2 for count in copies.values()) - within_calls
        compared += 4 * len(calls) * (len(calls) - 1)
    return alike / max(compared, 1)
