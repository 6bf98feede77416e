"""The association scan."""

from typing import Any

import click

import kinxr
from kinxr.association import CODINGS, FAMILIES, METHODS
from kinxr.cli.groups import choice, command, given, option, option_group
from kinxr.cli.reading_options import inputs_argument, reading_options
from kinxr.cli.resuming import resumes
from kinxr.cli.running_options import Output, output_options, resource_options
from kinxr.messages import logger

_TRAITS = {
    "covariates": option(
        "--covariate", "covariates", metavar="COLUMN", multiple=True,
        help="A column to adjust for. Text is categorical. Repeatable, or like PC{1:20}.",
    ),
    "categorical": option(
        "--categorical", metavar="COLUMN", multiple=True,
        help="A covariate whose numbers are codes of categories. Repeatable.",
    ),
    "family": option(
        "--family", type=choice(*FAMILIES),
        help="[default: binary for a trait with two values, otherwise normal]",
    ),
    "case": option("--case", metavar="VALUE", help="What marks a case in a binary trait."),
    "time": option(
        "--time", metavar="COLUMN", multiple=True,
        help="The time to the event that --trait marks, for Cox's model. One, or one a trait.",
    ),
    "inverse_normal": option(
        "--inverse-normal", is_flag=True, help="Replace a normal trait by its ranks' normal scores."
    ),
    "kinship": option(
        "--kinship", metavar="FILE",
        help="The relatives: classify's pairs.csv, a .kin0, a pedigree, auto to search for them, "
        "or none.  [default: any parents that INPUT records]",
    ),
    "offset": option(
        "--offset", metavar="COLUMN", multiple=True,
        help="A known part of the linear predictor. One, or one a trait.",
    ),
    "condition": option(
        "--condition", metavar="VARIANT", multiple=True, help="A variant to adjust for. Repeatable."
    ),
    "interaction": option(
        "--interaction", metavar="COLUMN", help="Also test whether effects change with this."
    ),
    "sets": option(
        "--sets", metavar="FILE", help="Test the carriers of each gene or region in this table."
    ),
    "min_maf": option("--min-maf", type=float, help="Leave out variants that are rarer."),
    "min_info": option("--min-info", type=float, help="Leave out variants with a lower info."),
    "keep": option(
        "--keep", metavar="FILE",
        help="Use only the samples that this file lists, such as classify's unrelated.csv.",
    ),
}  # fmt: skip
_MODEL = {
    "coding": option(
        "--coding", type=choice(*CODINGS),
        help="genotypic is one mean per state. The last three count copies lost, gained or either."
        "  [default: additive]",
    ),
    "method": option(
        "--method", type=choice(*METHODS),
        help="The last two are for comparison.  [default: mixture]",
    ),
    "prior": option(
        "--prior", type=choice("covariates", "constant", "flat"),
        help="The prior that likelihoods get.  [default: fitted given the covariates]",
    ),
    "stated_prior": option(
        "--stated-prior", metavar="PRIOR",
        help="The prior inside posteriors, to be replaced: flat, cohort, numbers such as "
        "0.25,0.5,0.25, or a table of variant and frequency.",
    ),
    "intercept": option("--intercept", type=float, help="Fix the intercept."),
    "sigma": option("--sigma", type=float, help="Fix a normal trait's standard deviation."),
    "score_only": option("--score-only", is_flag=True, help="Give p without fitting effects."),
}  # fmt: skip


@command
@inputs_argument
@click.option(
    "--trait", "traits", metavar="COLUMN", multiple=True, required=True,
    help="A sample column to scan. Repeatable.",
)  # fmt: skip
@option_group("scanning", given, {"Options": _TRAITS, "Model": _MODEL})
@click.option("--plot", metavar="FILE", help="Draw Manhattan and QQ plots.")
@click.option("--ssf", is_flag=True, help="Write the columns of GWAS-SSF, for a .tsv.")
@output_options
@reading_options
@resource_options
@resumes()
def assoc(
    sources: tuple[str, ...],
    traits: tuple[str, ...],
    plot: str | None,
    ssf: bool,
    scanning: dict[str, Any],
    reading: dict[str, Any],
    output: Output,
) -> None:
    """Test each variant against a trait.

    The uncertainty of its genotypes is kept. Traits and covariates are columns of the --samples
    table.
    """
    from kinxr.association.scan import run_scan
    from kinxr.association.study import check_options
    from kinxr.report.association_plots import scan_figure

    output.check_picture(plot)
    options, cohort = check_options(scanning), kinxr.open_dataset(sources, **reading)
    finished = run_scan(cohort, traits[0] if len(traits) == 1 else traits, options, ssf)
    output.write(finished.frames())
    scan = finished.overview()
    for line in kinxr.describe_scan(scan):
        logger.info(line)
    if plot:
        output.draw(scan_figure(scan), plot)
