"""Commands about the error rates of tests."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

import kinxr
from kinxr.cli.groups import Decorator, choice, command, given, option, option_group
from kinxr.cli.model_options import Modelling, fitting_options, with_true_error
from kinxr.cli.reading_options import optional_inputs_argument, reading_options
from kinxr.cli.resuming import resumes
from kinxr.cli.running_options import Output, output_options, resource_options
from kinxr.messages import logger

if TYPE_CHECKING:
    import xarray as xr


def _repeatable(*names: str, help: str) -> Callable[..., Decorator]:
    return option(*names, type=float, multiple=True, help=f"{help} Repeatable.")


_TARGETS = {
    "thresholds": _repeatable(
        "--threshold", "thresholds", help="Give the rates at this threshold."
    ),
    "fpr": _repeatable("--fpr", help="Find the threshold for this false-positive rate."),
    "fnr": _repeatable("--fnr", help="Find the threshold for this false-negative rate."),
    "comparisons": _repeatable(
        "--comparisons", help="Find the threshold for 0.01 false pairs in so many."
    ),
}
_CONDITIONS = {
    "linked": option("--linked", is_flag=True, help="Give the rates of `kinxr pairs --linked`."),
    "unlinked": option("--unlinked", is_flag=True, help="Take the loci to be independent."),
    "complete": option(
        "--complete", is_flag=True, help="Take every pair to have hard calls at every locus."
    ),
    "true_error": option(
        "--true-error",
        metavar="RATE",
        type=float,
        help="The real error rate, if it is not --error.",
    ),
    "draws": option(
        "--draws", metavar="N", default=10_000, show_default=True, help="Simulated pairs per rate."
    ),
    "seed": option(
        "--seed", metavar="N", default=0, show_default=True, help="Fixes those pairs and the fit."
    ),
}
_target_options = option_group("targets", given, {"Thresholds (one kind)": _TARGETS})
_condition_options = option_group("conditions", given, {"Conditions": _CONDITIONS})


def _model(
    sources: tuple[str, ...], reading: dict[str, Any], modelling: Modelling, seed: int
) -> "xr.Dataset":
    return modelling.for_rates(kinxr.open_dataset(sources, **reading) if sources else None, seed)


@command
@optional_inputs_argument
@click.option(
    "--test", "tests", metavar="A/B", multiple=True, default=["PO/U"], show_default=True,
    help="A ratio such as HS/U. Repeatable.",
)  # fmt: skip
@click.option(
    "--truth", metavar="NAME", multiple=True,
    help="The relationship of the pairs that should fail. Repeatable.  [default: the denominator]",
)  # fmt: skip
@click.option(
    "--method", type=choice("auto", "exact", "convolution", "saddlepoint", "importance", "vanilla"),
    default="auto", help="[default: auto, the most accurate]",
)  # fmt: skip
@click.option("--proposal", metavar="NAME", help="Importance-sample the FPR from these kin.")
@output_options
@click.option("--plot", metavar="FILE", help="Draw Λ by true relationship, and FPR against FNR.")
@_target_options
@_condition_options
@fitting_options()
@reading_options
@resource_options
@resumes()
def power(
    sources: tuple[str, ...],
    tests: tuple[str, ...],
    truth: tuple[str, ...],
    plot: str | None,
    targets: dict[str, Any],
    conditions: dict[str, Any],
    modelling: Modelling,
    reading: dict[str, Any],
    output: Output,
    **methods: Any,
) -> None:
    """Give the false-positive and false-negative rates of tests.

    By default they are given at the threshold for comparing all the samples of INPUT. With
    --frequencies or --model, INPUT may be left out. `kinxr pairs --help` lists the relationships.
    """
    from kinxr.fitting.misfit import report_misfit
    from kinxr.report.rates_plots import power_figure

    output.check_picture(plot)
    cohort = kinxr.open_dataset(sources, **reading) if sources else None
    model = modelling.for_rates(cohort, conditions["seed"])
    conditions = with_true_error(conditions, modelling)
    rates = kinxr.error_rates(model, tests, truth=truth or None, **targets, **methods, **conditions)
    table = kinxr.rates_table(rates)
    if cohort is not None:
        report_misfit(cohort, model, conditions["linked"], conditions["seed"])
    output.write(table)
    logger.info(
        f"Linkage: {rates.attrs['linkage']}. Missing calls: {rates.attrs['missing_calls']}."
    )
    if plot:
        output.draw(power_figure(model, table, **conditions), plot)


@command
@optional_inputs_argument
@click.option("--test", metavar="A/B", default="PO/U", show_default=True, help="The ratio.")
@click.option(
    "--loci", metavar="N", type=int, multiple=True, help="The size of a panel to try. Repeatable."
)
@click.option(
    "--maf", type=float, multiple=True,
    help="Try SNPs of this minor allele frequency, in place of INPUT. Repeatable.",
)  # fmt: skip
@output_options
@_target_options
@_condition_options
@fitting_options()
@reading_options
@resource_options
def design(
    sources: tuple[str, ...],
    test: str,
    loci: tuple[int, ...],
    maf: tuple[float, ...],
    targets: dict[str, Any],
    conditions: dict[str, Any],
    modelling: Modelling,
    reading: dict[str, Any],
    output: Output,
) -> None:
    """Rank loci, or give the error rates of panels of several sizes.

    With --loci, a panel is the best loci of INPUT, or with --maf that many SNPs.
    """
    from kinxr.results import as_frame

    conditions = with_true_error(conditions, modelling)
    if maf:
        stated = modelling.arguments
        has_panel = sources or modelling.store or modelling.ancestry is not None
        if has_panel or not loci or stated.keys() & {"frequencies", "population", "map"}:
            raise click.UsageError(
                "--maf needs --loci, and takes the place of INPUT, a fit, --frequencies and --map."
            )
        assumed = given(**{key: stated.get(key) for key in ("error", "genome", "relationships")})
        rates = kinxr.snp_panel_power(test, loci, maf, **assumed, **targets, **conditions)
        output.write(kinxr.rates_table(rates))
    elif loci:
        model = _model(sources, reading, modelling, conditions["seed"])
        rates = kinxr.power_by_loci(model, test, loci, **targets, **conditions)
        output.write(kinxr.rates_table(rates))
    elif targets or any(conditions.get(key) for key in ("linked", "true_error")):
        raise click.UsageError("Error rates are for panels. Give their sizes with --loci.")
    else:
        ranked = kinxr.locus_information(
            _model(sources, reading, modelling, conditions["seed"]), test
        )
        output.write(as_frame(ranked, *ranked.dims).sort_values("rank", kind="stable"))
