"""The options that say how a table is laid out, where its content does not show it."""

import click

LAYOUT_OPTIONS = {
    "separator": click.option("--separator", metavar="MARK", help="A table's, such as ; or tab."),
    "header_line": click.option(
        "--header-line", type=click.IntRange(1), metavar="N", help="The line of a table's header."
    ),
    "id_column": click.option(
        "--id-column", metavar="COLUMN", help="The sample names, by heading or number from 1."
    ),
    "first_locus": click.option("--first-locus", metavar="COLUMN", help="Where the loci start."),
    "last_locus": click.option("--last-locus", metavar="COLUMN", help="Where the loci end."),
    "locus_column": click.option(
        "--locus-column", metavar="COLUMN", help="The locus names of a long table."
    ),
    "allele_columns": click.option(
        "--allele-column",
        "allele_columns",
        metavar="COLUMN",
        multiple=True,
        help="The alleles of a long table. Give it once or twice.",
    ),
    "rows": click.option(
        "--rows",
        type=click.IntRange(1, 2),
        metavar="1|2",
        help="Rows for each STRUCTURE sample or DArT locus.",
    ),
}
