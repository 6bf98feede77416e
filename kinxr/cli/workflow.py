"""Commands that go from genotypes to a folder of tables and a report."""

from typing import Any

import click

import kinxr
from kinxr.cli.model_options import model_options, seed_option
from kinxr.cli.options import option_group, overwrite_option, reading_options, resource_options
from kinxr.cli.resuming import command_settings, resumes

_RATE = click.FloatRange(0, 1)

folder_option = click.option(
    "-o", "--output", "path", metavar="DIR",
    help="The folder for the tables and report.html.  [default: only print the findings]",
)  # fmt: skip

quality_options = option_group(
    "checks",
    dict,
    sex=click.option(
        "--sex", metavar="COLUMN", help="Recorded sexes, or none.  [default: a column named sex]"
    ),
    min_locus_call_rate=click.option(
        "--min-locus-call-rate", type=_RATE, help="[default: half the median]"
    ),
    min_sample_call_rate=click.option(
        "--min-sample-call-rate", type=_RATE, help="[default: half the median]"
    ),
    max_r2=click.option(
        "--max-r2",
        type=_RATE,
        default=0.5,
        show_default=True,
        help="The most LD between loci kept.",
    ),
    keep_loci=click.option("--keep-loci", is_flag=True, help="Set no locus aside."),
    keep_samples=click.option(
        "--keep-samples", is_flag=True, help="Set aside only duplicates and empty samples."
    ),
    null_alleles=click.option(
        "--null-alleles/--no-null-alleles",
        default=True,
        help="Model a null allele at loci that lack heterozygotes.  [default: yes]",
    ),
    revise_error=click.option(
        "--revise-error/--no-revise-error",
        default=True,
        help="Raise --error if close kin show that it is too low.  [default: yes]",
    ),
)


def _run(
    name: str,
    source: str,
    path: str | None,
    overwrite: bool,
    modelling: dict[str, Any],
    reading: dict[str, Any],
    checks: dict[str, Any],
    **options: Any,
) -> None:
    from kinxr.report.folder import KIN_FILES, QC_FILES, check_folder, inside
    from kinxr.workflow.quality import called_cohort

    if path is not None:
        check_folder(path, QC_FILES if name == "qc" else KIN_FILES, overwrite)
    cohort = called_cohort(kinxr.open_dataset(source, **reading))
    result = getattr(kinxr, name)(cohort, kinxr.model(cohort, **modelling), **checks, **options)
    result.attrs.update(command_settings())
    click.echo("\n".join(kinxr.findings(result)))
    if path is not None:
        kinxr.write_results(result, path, overwrite=overwrite)
        click.echo(f"\nThe report is {inside(path, 'report.html')}.")


@click.command()
@click.argument("source", metavar="INPUT")
@folder_option
@quality_options
@model_options
@seed_option
@reading_options
@overwrite_option
@resource_options
@resumes()
def qc(**arguments: Any) -> None:
    """Check loci, samples and model fit, and find duplicates."""
    _run("qc", **arguments)


@click.command()
@click.argument("source", metavar="INPUT")
@folder_option
@click.option(
    "--birth-year", metavar="COLUMN",
    help="Years or dates of birth, or none.  [default: a column named birth_year]",
)  # fmt: skip
@click.option(
    "--min-parent-age", default=1.0, show_default=True,
    help="The least gap between the birth years of a parent and its offspring.",
)  # fmt: skip
@click.option("--max-parent-age", type=float, help="The greatest.  [default: no limit]")
@click.option(
    "--strata", metavar="COLUMN", multiple=True,
    help="Count comparisons and kin by this column. Repeatable.",
)  # fmt: skip
@click.option(
    "--hs-threshold", type=float,
    help="What HS/HAN must exceed. Raise it to admit fewer third-degree pairs.  [default: about 0]",
)  # fmt: skip
@click.option("--allow-structure", is_flag=True, help="Go on though populations seem to be pooled.")
@quality_options
@model_options
@seed_option
@reading_options
@overwrite_option
@resource_options
@resumes()
def classify(**arguments: Any) -> None:
    """Check the data, then find and classify kin, with error rates and a report."""
    _run("classify", **arguments)


@click.command()
@click.option(
    "-o",
    "--output",
    "folder",
    metavar="DIR",
    help="Keep the cohort, the tables and the report here.",
)
@seed_option
@overwrite_option
@resource_options
def demo(folder: str | None, seed: int, overwrite: bool) -> None:
    """Simulate a cohort, classify it, and show the kin found against the kin planted."""
    from kinxr.io.results import write_table
    from kinxr.report.folder import KIN_FILES, check_folder, inside
    from kinxr.workflow.demo import demo_cohort, describe_demo

    if folder is not None:
        check_folder(folder, ["cohort.vcz", "planted.csv", *KIN_FILES], overwrite)
    cohort = demo_cohort(seed)
    result = kinxr.classify(cohort, kinxr.model(cohort), seed=seed)
    click.echo(describe_demo(cohort, result))
    if folder is not None:
        kinxr.write_results(result, folder, overwrite=overwrite)
        kinxr.save(cohort, inside(folder, "cohort.vcz"), overwrite=overwrite)
        write_table(kinxr.planted_pairs(cohort), inside(folder, "planted.csv"), overwrite=overwrite)
        click.echo(f"\nThe report is {inside(folder, 'report.html')}.")
