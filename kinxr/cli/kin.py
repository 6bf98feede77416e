"""Commands that find kin."""

from typing import Any

import click

import kinxr
from kinxr.cli.groups import command, given, option, option_group
from kinxr.cli.model_options import (
    ERROR,
    RELATIONSHIPS,
    Modelling,
    fitting_options,
    model_options,
    seed_option,
)
from kinxr.cli.reading_options import inputs_argument, open_cohorts, reading_options
from kinxr.cli.resuming import command_settings, resumes
from kinxr.cli.running_options import Output, output_options, overwrite_option, resource_options
from kinxr.messages import counted, logger


def _two_groups(
    context: click.Context, parameter: click.Parameter, groups: tuple[str, str] | None
) -> tuple[str, str] | None:
    if groups and groups[1].startswith("-"):
        raise click.BadParameter("it takes two groups, as in stage=adult stage=juvenile")
    return groups


SCOPE = {
    "between": option(
        "--between", metavar="COLUMN=A COLUMN=B", nargs=2, callback=_two_groups,
        help="Compare two groups of samples.",
    ),
    "within": option("--within", metavar="COLUMN=A", help="Compare the samples of one group."),
    "against": option("--against", metavar="FILE", help="Compare INPUT with another cohort."),
    "new": option(
        "--new", is_flag=True, help="Only the pairs that involve the batch appended last."
    ),
    "pair_list": option(
        "--pair-list", metavar="FILE", help="Score these pairs (sample_0, sample_1), and keep all."
    ),
}  # fmt: skip
_linked_option = click.option(
    "--linked", is_flag=True, help="Use the exact likelihood along the map, which must be real."
)


@command
@inputs_argument
@click.option(
    "--test", "tests", metavar="A/B", multiple=True, default=["PO/U"], show_default=True,
    help="A ratio such as HS/U or FS+HS/U. Repeatable; the first decides which pairs are kept.",
)  # fmt: skip
@click.option(
    "--threshold", type=float, help="Keep pairs above this.  [default: 0.01 expected false pairs]"
)
@click.option("--best", metavar="K", type=int, help="Keep each sample's K best partners.")
@click.option("--max-pairs", metavar="N", type=int, help="Stop a search that would list more.")
@_linked_option
@click.option(
    "--screen", type=float,
    help="-inf scores every pair in full. With --linked, a number is the ordinary Λ that a pair "
    "needs to be given its linked Λ.  [default: screens that lose next to none]",
)  # fmt: skip
@seed_option
@output_options
@click.option(
    "--histogram", "histogram_path", metavar="FILE", help="Also write counts of all pairs' Λ."
)
@click.option("--bin-width", type=float, help="Of that histogram.")
@click.option("--per-locus", metavar="FILE", help="Also write each locus's part in each pair's Λ.")
@option_group("scope", given, {"Which pairs": SCOPE})
@fitting_options()
@reading_options
@resource_options
@resumes()
def pairs(
    sources: tuple[str, ...],
    tests: tuple[str, ...],
    histogram_path: str | None,
    bin_width: float | None,
    per_locus: str | None,
    scope: dict[str, Any],
    modelling: Modelling,
    reading: dict[str, Any],
    output: Output,
    **search: Any,
) -> None:
    """Find pairs of kin, best first.

    A test A/B gives each pair its Λ: the natural log of the likelihood ratio of two relationships.
    These are MZ (duplicates), PO (parent and offspring), FS and HS (full and half sibs), GP
    (grandparent), AN and HAN (aunt and half aunt), FC, DFC and HFC (first cousins, double and
    half), and U (unrelated).
    """
    from kinxr.kinship.pairs import list_pairs
    from kinxr.kinship.request import Request
    from kinxr.results import as_frame

    if per_locus and search["linked"]:
        raise click.UsageError("The linked Λ is no sum over loci. See `kinxr relate --segments`.")
    if bin_width is not None and histogram_path is None:
        raise click.UsageError("--bin-width is for --histogram.")
    histogram_output, locus_output = output.beside(histogram_path, per_locus)
    cohort, other = open_cohorts(sources, scope.pop("against", None), reading)
    histogram = histogram_path is not None if bin_width is None else bin_width
    request = Request(against=other, histogram=histogram, **scope, **search)
    model = modelling.model(cohort, request.seed)
    found = list_pairs(cohort, tests, model, request)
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


@command
@inputs_argument
@click.option("--test", metavar="A/B", default="PO/U", show_default=True, help="The ratio.")
@_linked_option
@seed_option
@click.option(
    "-o", "--output", "path", metavar="STORE", required=True, help="The Zarr store to write."
)
@overwrite_option
@option_group("scope", given, {"Rows and columns": SCOPE}, without=("new", "pair_list"))
@fitting_options("chromosomes", "morgans")
@reading_options
@resource_options
@resumes()
def matrix(
    sources: tuple[str, ...],
    test: str,
    linked: bool,
    seed: int,
    path: str,
    overwrite: bool,
    scope: dict[str, Any],
    modelling: Modelling,
    reading: dict[str, Any],
) -> None:
    """Write the Λ of every pair, with its count of shared loci."""
    from kinxr.io.saving import check_store_output

    check_store_output(path, overwrite)
    cohort, other = open_cohorts(sources, scope.pop("against", None), reading)
    model = modelling.model(cohort, seed)
    scores = kinxr.log_lr(cohort, test, model, against=other, linked=linked, **scope)
    kinxr.save(scores.assign_attrs(command_settings()), path, overwrite=overwrite)


@command
@inputs_argument
@output_options
@model_options(*ERROR, *RELATIONSHIPS, "cm_per_mb", "chromosomes", "morgans", "prune")
@reading_options
@resource_options
def frequencies(
    sources: tuple[str, ...], modelling: dict[str, Any], reading: dict[str, Any], output: Output
) -> None:
    """Count allele frequencies, in the form that --frequencies reads."""
    model = kinxr.model(kinxr.open_dataset(sources, **reading), **modelling)
    output.write(kinxr.frequency_table(model))
