"""The options that say how to read genotypes."""

from typing import TYPE_CHECKING, Any

import click

import kinxr
from kinxr.cli.groups import choice, given, option, option_group

if TYPE_CHECKING:
    import xarray as xr

inputs_argument = click.argument("sources", metavar="INPUT...", nargs=-1, required=True)
optional_inputs_argument = click.argument("sources", metavar="[INPUT...]", nargs=-1)

_INPUT = {
    "samples": option(
        "--samples", metavar="FILE", multiple=True,
        help="A table of sample columns, led by the sample id or by FID and IID. Repeatable.",
    ),
    "format": option(
        "--format", metavar="NAME", help="The format of INPUT, if its content does not show it."
    ),
    "allow_absent_chunks": option(
        "--allow-absent-chunks", is_flag=True, default=None,
        help="Read a chunk that another program's store omits as zeros.",
    ),
}  # fmt: skip
_LAYOUT = {
    "missing": option(
        "--missing", metavar="CODE", multiple=True,
        help="How a missing allele is written, in place of 0, -, * and N. Repeatable.",
    ),
    "separator": option("--separator", metavar="MARK", help="Such as ; or tab."),
    "header_line": option("--header-line", type=int, metavar="N", help="The line of the header."),
    "id_column": option(
        "--id-column", metavar="COLUMN", help="The sample names, by heading or by number from 1."
    ),
    "first_locus": option("--first-locus", metavar="COLUMN", help="Where the loci start."),
    "last_locus": option("--last-locus", metavar="COLUMN", help="Where the loci end."),
    "locus_column": option("--locus-column", metavar="COLUMN", help="A long table's locus names."),
    "allele_columns": option(
        "--allele-column", "allele_columns", metavar="COLUMN", multiple=True,
        help="A long table's alleles. Give it once or twice.",
    ),
    "rows": option(
        "--rows", type=int, metavar="1|2", help="Rows for each STRUCTURE sample or DArT locus."
    ),
    "genotype_codes": option(
        "--genotype-codes", metavar="AA,AB,BB", help="The codes in a table of counts, as 0,2,1."
    ),
}  # fmt: skip
_EVIDENCE = {
    "field": option(
        "--field", metavar="NAME",
        help="The VCF field to read, or GT for calls alone.  "
        "[default: likelihoods, or else posteriors, dosages or copy numbers]",
    ),
    "scale": option(
        "--scale", type=choice("linear", "log10", "ln", "phred"),
        help="The scale of the values, if they do not show it.",
    ),
    "evidence": option(
        "--evidence", type=choice("likelihood", "posterior"),
        help="What the values are, if not what the format usually holds.",
    ),
    "region": option(
        "--region", metavar="CHR:FROM-TO", multiple=True,
        help="Use only the variants that touch this, or a whole contig. Repeatable.",
    ),
    "extract": option("--extract", metavar="FILE", help="Use only the variants that this lists."),
    "remove": option("--remove", metavar="FILE", help="Leave out the samples that this lists."),
    "keep_filtered": option(
        "--keep-filtered", is_flag=True, default=None,
        help="Use records that fail FILTER, calls that fail FT, and evidence beside a masked call.",
    ),
    "missing_to_ref": option(
        "--missing-to-ref", is_flag=True, default=None,
        help="Read missing calls as 0/0, for files that list only each sample's variants.",
    ),
}  # fmt: skip

reading_options = option_group(
    "reading",
    given,
    {
        "Input": _INPUT,
        "A table's layout, if kinxr info shows it misread": _LAYOUT,
        "Evidence and filters": _EVIDENCE,
    },
)
"""The keyword arguments of ``open_dataset``, as ``reading``."""


def open_cohorts(
    sources: tuple[str, ...], against: str | None, reading: dict[str, Any]
) -> "tuple[xr.Dataset, xr.Dataset | None]":
    """The cohort of INPUT, and that of --against or None. They are read alike."""
    other = None if against is None else kinxr.open_dataset(against, **reading)
    return open_for_kin(sources, reading), other


def open_for_kin(sources: tuple[str, ...], reading: dict[str, Any]) -> "xr.Dataset":
    """The cohort of INPUT, which is decoded once for both a fit and a search."""
    from kinxr.io.staging import read_once

    cohort = read_once(kinxr.open_dataset(sources, **reading))
    return click.get_current_context().with_resource(cohort)
