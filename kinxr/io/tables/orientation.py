"""Refusing a table whose rows are loci or single calls, and would otherwise pass for samples."""

from collections import Counter
from collections.abc import Iterable

from kinxr.io.tables.loci import Call, Calls, called
from kinxr.io.tables.vocabulary import names_loci, names_samples
from kinxr.io.tables.wide import Wide
from kinxr.io.text import Row, Sheet
from kinxr.labels import heading_key
from kinxr.messages import KinxrError


def check_rows_are_samples(sheet: Sheet, table: Wide) -> None:
    """Judge by the leading columns, and then by where the calls resemble each other."""
    keys = [heading_key(heading) for heading in table.headings[: table.columns.min()]]
    rows = table.first_rows(sheet)
    named = _listed_loci(keys, rows)
    refuse_mapped_rows(sheet, table)
    is_report = any(row.cells[0] == "[Data]" for row in sheet.preview)  # Illumina's matrix
    if is_report or any(2 * len(set(names)) >= len(names) for names in named):
        raise _transposed_fault(sheet, table.header)
    if named and len(table.loci) < 5:
        raise long_fault(sheet, table.header)
    columns = [table.calls(rows, locus) for locus in range(min(len(table.loci), 200))]
    # A VCF's ID names a variant, and its 0/1 calls show where a table came from.
    from_vcf = table.notation is not None and any({("0", "1"), ("1", "0")} & {*c} for c in columns)
    vouched = any(names_samples(key) and not (from_vcf and key in ("id", "name")) for key in keys)
    if _has_snps_in_rows(columns) or (
        (keys or from_vcf) and not vouched and _is_alike_along_rows(columns)
    ):
        raise _transposed_fault(sheet, table.header)


def refuse_mapped_rows(sheet: Sheet, table: Wide) -> None:
    """Rows that have a chromosome and a position are loci, as in PLINK's .traw."""
    keys = set(map(heading_key, table.headings[: table.columns.min()]))
    if {"chr", "chrom", "chromosome"} & keys and {"pos", "position"} & keys:
        raise _transposed_fault(sheet, table.header)


def _listed_loci(keys: list[str], rows: list[list[str]]) -> list[list[str]]:
    """The names in each leading column that is headed as a list of loci."""
    named = []
    for column, key in enumerate(keys):
        names = [cells[column] for cells in rows if cells[column]]
        is_tally = key in ("loci", "markers", "snps") and all(map(str.isdecimal, names))
        if names_loci(key) and names and not is_tally:
            named.append(names)
    return named


def _transposed_fault(sheet: Sheet, header: Row) -> KinxrError:
    return sheet.fault(
        header.line or sheet.preview[0].line,
        "the rows seem to be loci. Transpose the table so that each row is a sample, or if each "
        "is one already, use --id-column",
    )


def long_fault(sheet: Sheet, header: Row) -> KinxrError:
    return sheet.fault(
        header.line,
        "this looks like a long table. Name its --id-column, --locus-column and --allele-column",
    )


def _has_snps_in_rows(columns: list[list[Call]]) -> bool:
    """Whether two bases fill each row, while most columns hold more."""

    def has_more_bases(calls: Calls) -> bool:
        return len({allele for call in calls for allele in call} & set("ACGT")) > 2

    mixed = sum(map(has_more_bases, columns))
    rows = zip(*columns, strict=True)
    return 2 * mixed > len(columns) >= 5 and not any(map(has_more_bases, rows))


def _is_alike_along_rows(columns: list[list[Call]]) -> bool:
    """Whether calls share alleles with their row clearly more than with their column."""

    def sharing(groups: Iterable[Calls]) -> float:
        """The chance that gene copies from two calls of one group are the same allele."""
        alike = compared = 0
        for group in groups:
            calls = called(group)
            copies = Counter(allele for call in calls for allele in call)
            within_calls = sum(4 if first == second else 2 for first, second in calls)
            alike += sum(count**2 for count in copies.values()) - within_calls
            compared += 4 * len(calls) * (len(calls) - 1)
        return alike / max(compared, 1)

    n_rows, n_columns = len(columns[0]), len(columns)
    if n_rows < 4 or n_columns < 4:
        return False
    along_rows, along_columns = sharing(zip(*columns, strict=True)), sharing(columns)
    noise = 1 / (n_columns * n_rows**0.5) + 1 / (n_rows * n_columns**0.5)
    return along_rows - along_columns > (0.02 + 3 * noise) * (1 - along_columns)
