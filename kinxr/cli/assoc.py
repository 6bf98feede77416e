"""The association scan."""

from typing import Any

import click

import kinxr
from kinxr.cli.options import Output, output_options, reading_options, resource_options
from kinxr.cli.resuming import resumes
from kinxr.messages import logger


def _choice(name: str, *choices: str, help: str) -> Any:
    return click.option(name, type=click.Choice(choices, case_sensitive=False), help=help)


@click.command()
@click.argument("sources", metavar="INPUT...", nargs=-1, required=True)
@click.option(
    "--trait", "traits", metavar="COLUMN", multiple=True, required=True,
    help="A sample column to scan. Repeatable.",
)  # fmt: skip
@click.option(
    "--covariate", "covariates", metavar="COLUMN", multiple=True,
    help="A column to adjust for. Text is categorical. Repeatable.",
)  # fmt: skip
@click.option(
    "--categorical", metavar="COLUMN", multiple=True,
    help="A covariate whose numbers are codes of categories. Repeatable.",
)  # fmt: skip
@_choice(
    "--family", "normal", "binary", "count",
    help="[default: binary for a trait with two values, otherwise normal]",
)  # fmt: skip
@click.option("--case", metavar="VALUE", help="The value of a binary trait that marks a case.")
@_choice(
    "--coding", "additive", "dominant", "recessive", "genotypic",
    help="genotypic is one mean per state.  [default: additive]",
)  # fmt: skip
@_choice(
    "--method", "mixture", "dosage", "hard-call",
    help="The last two are for comparison.  [default: mixture]",
)  # fmt: skip
@_choice(
    "--prior", "covariates", "constant", "flat",
    help="The prior that likelihoods get.  [default: fitted given the covariates]",
)  # fmt: skip
@click.option(
    "--stated-prior", metavar="PRIOR",
    help="The prior inside posteriors, to be replaced: flat, cohort, numbers such as "
    "0.25,0.5,0.25, or a table of variant and frequency.",
)  # fmt: skip
@click.option("--intercept", type=float, help="Fix the intercept.")
@click.option("--sigma", type=float, help="Fix a normal trait's standard deviation.")
@click.option("--score-only", is_flag=True, help="Give p without fitting effects, which is faster.")
@click.option(
    "--keep", metavar="FILE",
    help="Use only the samples in this table's first column, such as classify's unrelated.csv.",
)  # fmt: skip
@click.option("--plot", metavar="FILE", help="Draw Manhattan and QQ plots.")
@reading_options
@output_options
@resource_options
@resumes()
def assoc(
    sources: tuple[str, ...],
    traits: tuple[str, ...],
    keep: str | None,
    plot: str | None,
    reading: dict[str, Any],
    output: Output,
    **options: Any,
) -> None:
    """Test each variant against a trait, keeping the uncertainty of its genotypes.

    Traits and covariates are columns of the --samples table. Several inputs are joined as by
    convert, such as one file per sample or per chromosome.
    """
    from kinxr.association.streaming import run_scan
    from kinxr.io.opening import open_joined
    from kinxr.io.samples import keep_samples
    from kinxr.plots.association import scan_figure
    from kinxr.plots.figures import check_picture_output, save_figure

    if plot:
        check_picture_output(plot, output.overwrite)
    given = {name: value for name, value in options.items() if value is not None}
    cohort = open_joined(sources, **reading)
    if keep:
        cohort = keep_samples(cohort, keep)
    finished = run_scan(cohort, traits[0] if len(traits) == 1 else traits, **given)
    output.write(finished.frames())
    scan = finished.overview()
    for line in kinxr.describe_scan(scan):
        logger.info(line)
    if plot:
        save_figure(scan_figure(scan), plot, output.overwrite)
