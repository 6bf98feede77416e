"""Commands that find kin."""

from typing import Any

import click

import kinxr
from kinxr.cli.model_options import model_options, seed_option
from kinxr.cli.options import (
    Output,
    output_options,
    overwrite_option,
    reading_options,
    resource_options,
)
from kinxr.cli.resuming import command_settings, resumes
from kinxr.messages import counted, logger

_linked_option = click.option(
    "--linked", is_flag=True, help="Use the exact likelihood along the map, which must be real."
)


@click.command()
@click.argument("source", metavar="INPUT")
@click.option(
    "--test",
    "tests",
    metavar="A/B",
    multiple=True,
    default=["PO/U"],
    show_default=True,
    help="A ratio such as HS/U or FS+HS/U. Repeatable; the first decides which pairs are kept.",
)
@click.option(
    "--threshold", type=float, help="Keep pairs above this.  [default: 0.01 expected false pairs]"
)
@click.option("--best", metavar="K", type=int, help="Keep each sample's K best partners.")
@click.option("--between", metavar="COLUMN=A COLUMN=B", nargs=2, help="Compare two groups.")
@click.option("--within", metavar="COLUMN=A", help="Compare the samples of one group.")
@click.option("--new", is_flag=True, help="Only the pairs that involve the batch appended last.")
@click.option("--against", metavar="FILE", help="Compare INPUT with another cohort.")
@click.option(
    "--pair-list", metavar="FILE", help="Score these pairs (sample_0, sample_1), and keep all."
)
@click.option(
    "--histogram", "histogram_path", metavar="FILE", help="Also write counts of all pairs' Λ."
)
@click.option("--bin-width", type=float, help="Of the histogram.")
@click.option("--per-locus", metavar="FILE", help="Also write each locus's part in each pair's Λ.")
@click.option("--max-pairs", type=int, help="Stop a search that would list more.")
@_linked_option
@click.option(
    "--screen",
    type=float,
    help="The ordinary Λ that a pair needs to be given its linked Λ, or -inf for all.  "
    "[default: one that loses at most 1 in 10,000]",
)
@model_options
@seed_option
@reading_options
@output_options
@resource_options
@resumes()
def pairs(
    source: str,
    tests: tuple[str, ...],
    against: str | None,
    histogram_path: str | None,
    bin_width: float | None,
    per_locus: str | None,
    modelling: dict[str, Any],
    reading: dict[str, Any],
    output: Output,
    **search: Any,
) -> None:
    """Find pairs of kin, best first."""
    from kinxr.io.results import as_frame
    from kinxr.kinship.request import Request
    from kinxr.kinship.search import list_pairs

    if per_locus and search["linked"]:
        raise click.UsageError(
            "The linked Λ is not a sum over loci. See `kinxr relate --segments`."
        )
    histogram_output, locus_output = output.beside(histogram_path, per_locus)
    cohort = kinxr.open_dataset(source, **reading)
    other = None if against is None else kinxr.open_dataset(against, **reading)
    model = kinxr.model(cohort, **modelling)
    histogram = histogram_path is not None and (True if bin_width is None else bin_width)
    found = list_pairs(cohort, tests, model, Request(against=other, histogram=histogram, **search))
    output.write(found.frames())
    if histogram_path:
        histogram_output.write(as_frame(found.histogram, "bins"))
    if per_locus:
        parts = kinxr.contributions(cohort, tests, model, found.to_dataset(), against=other)
        locus_output.write(as_frame(parts, "pairs", "variants"))
    logger.info(
        f"Listed {counted(len(found), 'pair')} of {found.attrs['comparisons']:,} "
        f"compared, on {counted(found.attrs['loci'], 'locus', 'loci')}, "
        f"from {found.attrs['evidence']}."
    )


@click.command()
@click.argument("source", metavar="INPUT")
@click.option(
    "-o", "--output", "path", metavar="STORE", required=True, help="The Zarr store to write."
)
@click.option("--test", metavar="A/B", default="PO/U", show_default=True)
@click.option("--between", metavar="COLUMN=A COLUMN=B", nargs=2, help="The rows and the columns.")
@click.option("--within", metavar="COLUMN=A", help="One group, for both rows and columns.")
@click.option("--against", metavar="FILE", help="Another cohort, for the columns.")
@_linked_option
@model_options
@reading_options
@overwrite_option
@resource_options
@resumes()
def matrix(
    source: str,
    path: str,
    test: str,
    against: str | None,
    modelling: dict[str, Any],
    reading: dict[str, Any],
    overwrite: bool,
    **groups: Any,
) -> None:
    """Write the Λ of every pair, with its count of shared loci."""
    cohort = kinxr.open_dataset(source, **reading)
    other = None if against is None else kinxr.open_dataset(against, **reading)
    scores = kinxr.log_lr(cohort, test, kinxr.model(cohort, **modelling), against=other, **groups)
    kinxr.save(scores.assign_attrs(command_settings()), path, overwrite=overwrite)


@click.command()
@click.argument("source", metavar="INPUT")
@model_options
@reading_options
@output_options
@resource_options
def frequencies(
    source: str, modelling: dict[str, Any], reading: dict[str, Any], output: Output
) -> None:
    """Count allele frequencies, in the form that --frequencies reads."""
    model = kinxr.model(kinxr.open_dataset(source, **reading), **modelling)
    output.write(kinxr.frequency_table(model))
