"""Commands about the error rates of tests."""

from typing import Any

import click

import kinxr
from kinxr.cli.model_options import model_options, seed_option
from kinxr.cli.options import (
    Output,
    option_group,
    output_options,
    reading_options,
    resource_options,
)
from kinxr.cli.resuming import resumes
from kinxr.messages import logger

_METHODS = ("auto", "exact", "convolution", "saddlepoint", "importance", "vanilla")


def _repeatable(name: str, help: str) -> Any:
    return click.option(name, type=float, multiple=True, help=f"{help} Repeatable.")


_target_options = option_group(
    "targets",
    lambda threshold, **others: {k: v for k, v in {"thresholds": threshold, **others}.items() if v},
    threshold=_repeatable("--threshold", "Give the rates at this threshold."),
    fpr=_repeatable("--fpr", "Find the threshold for this false-positive rate."),
    fnr=_repeatable("--fnr", "Find the threshold for this false-negative rate."),
    comparisons=_repeatable("--comparisons", "Find the threshold for 0.01 false pairs in so many."),
)


def _conditions(linked: bool, unlinked: bool, no_missing: bool, **others: Any) -> dict[str, Any]:
    if linked and unlinked:
        raise click.UsageError("Give --linked or --unlinked, not both.")
    return {"linked": linked if linked or unlinked else None, "missing": not no_missing, **others}


_truth_options = option_group(
    "conditions",
    _conditions,
    linked=click.option(
        "--linked", is_flag=True, help="The rates of the linked Λ of `pairs --linked`."
    ),
    unlinked=click.option("--unlinked", is_flag=True, help="Take the loci to be independent."),
    no_missing=click.option("--no-missing", is_flag=True, help="Assume complete hard calls."),
    true_error=click.option("--true-error", type=float, help="The real TGIE rate, if not --error."),
    draws=click.option(
        "--draws", default=10_000, show_default=True, help="Simulated pairs per rate."
    ),
    seed=seed_option,
)


@click.command()
@click.argument("source", metavar="[INPUT]", required=False)
@click.option(
    "--test", "tests", metavar="A/B", multiple=True, default=["PO/U"], show_default=True,
    help="A ratio such as HS/U. Repeatable.",
)  # fmt: skip
@click.option(
    "--truth", metavar="NAME", multiple=True,
    help="The relationship of the pairs that should fail. Repeatable.  [default: the denominator]",
)  # fmt: skip
@_target_options
@click.option(
    "--method", type=click.Choice(_METHODS, case_sensitive=False), default="auto",
    help="[default: auto, the most accurate]",
)  # fmt: skip
@click.option(
    "--proposal", metavar="NAME", help="Importance-sample the FPR from this relationship."
)
@click.option("--plot", metavar="FILE", help="Draw Λ by true relationship, and FPR against FNR.")
@_truth_options
@model_options
@reading_options
@output_options
@resource_options
@resumes()
def power(
    source: str | None,
    tests: tuple[str, ...],
    truth: tuple[str, ...],
    targets: dict[str, Any],
    plot: str | None,
    conditions: dict[str, Any],
    modelling: dict[str, Any],
    reading: dict[str, Any],
    output: Output,
    **methods: Any,
) -> None:
    """Give the false-positive and false-negative rates of tests.

    By default they are given at the threshold for comparing all the samples of INPUT. With
    --frequencies, INPUT may be left out.
    """
    from kinxr.plots.figures import check_picture_output, save_figure

    if plot:
        check_picture_output(plot, output.overwrite)
    cohort = None if source is None else kinxr.open_dataset(source, **reading)
    model = kinxr.model(cohort, **modelling)
    rates = kinxr.error_rates(model, tests, truth=truth or None, **targets, **methods, **conditions)
    table = kinxr.rates_table(rates)
    output.write(table)
    logger.info(
        f"Linkage: {rates.attrs['linkage']}. Missing calls: {rates.attrs['missing_calls']}."
    )
    if plot:
        from kinxr.plots.rates import power_figure

        figure = power_figure(model, tests[0], truth, table["threshold"][:1], **conditions)
        save_figure(figure, plot, output.overwrite)


@click.command()
@click.argument("source", metavar="[INPUT]", required=False)
@click.option("--test", metavar="A/B", default="PO/U", show_default=True)
@click.option("--loci", type=int, multiple=True, help="The size of a panel to try. Repeatable.")
@_repeatable("--maf", "Try SNPs of this minor allele frequency, in place of INPUT.")
@_target_options
@_truth_options
@model_options
@reading_options
@output_options
@resource_options
def design(
    source: str | None,
    test: str,
    loci: tuple[int, ...],
    maf: tuple[float, ...],
    targets: dict[str, Any],
    conditions: dict[str, Any],
    modelling: dict[str, Any],
    reading: dict[str, Any],
    output: Output,
) -> None:
    """Rank loci by information, or give the error rates of panels of several sizes.

    With --loci, a panel is the best loci of INPUT, or with --maf that many SNPs.
    """
    from kinxr.io.results import as_frame

    if maf:
        if source or not loci:
            raise click.UsageError("--maf needs --loci, and takes the place of INPUT.")
        assumed = {name: modelling[name] for name in ("error", "genome", "relationships")}
        rates = kinxr.snp_panel_power(test, loci, maf, **assumed, **targets, **conditions)
        output.write(kinxr.rates_table(rates))
        return
    model = kinxr.model(
        None if source is None else kinxr.open_dataset(source, **reading), **modelling
    )
    if loci:
        output.write(
            kinxr.rates_table(kinxr.power_by_loci(model, test, loci, **targets, **conditions))
        )
    else:
        ranked = kinxr.locus_information(model, test)
        output.write(as_frame(ranked, *ranked.dims).sort_values("rank", kind="stable"))
