"""Commands that use the positions of the loci."""

from typing import Any

import click

import kinxr
from kinxr.cli.model_options import model_options
from kinxr.cli.options import Output, output_options, reading_options, resource_options
from kinxr.cli.resuming import resumes
from kinxr.messages import counted, logger

_CANDIDATES = ("MZ", "PO", "FS", "HS", "GP", "AN", "HAN", "FC", "U")


def _weighted(texts: tuple[str, ...]) -> tuple[list[str], list[float]]:
    names, _, weights = zip(*(text.partition("=") for text in texts), strict=True)
    try:
        return list(names), [float(weight if any(weights) else 1) for weight in weights]
    except ValueError:
        raise click.BadParameter(
            "give every relationship a prior, like HS=3, or none", param_hint="--relationship"
        ) from None


@click.command()
@click.argument("source", metavar="INPUT")
@click.option(
    "--pair-list", metavar="FILE", required=True, help="The pairs (sample_0, sample_1) to judge."
)
@click.option(
    "--relationship", "candidates", metavar="NAME[=PRIOR]", multiple=True, default=_CANDIDATES,
    show_default=True, help="One that a pair may have, and its prior weight. Repeatable.",
)  # fmt: skip
@click.option("--against", metavar="FILE", help="The cohort of each pair's second member.")
@click.option("--segments", metavar="FILE", help="Also write the segments that each pair shares.")
@click.option("--plot", metavar="FILE", help="Draw the first pairs' sharing along the chromosomes.")
@model_options
@reading_options
@output_options
@resource_options
@resumes()
def relate(
    source: str,
    pair_list: str,
    candidates: tuple[str, ...],
    against: str | None,
    segments: str | None,
    plot: str | None,
    modelling: dict[str, Any],
    reading: dict[str, Any],
    output: Output,
) -> None:
    """Give the probability of each relationship for listed pairs, using linkage."""
    from kinxr.kinship.segments import segment_frames
    from kinxr.plots.figures import check_picture_output, save_figure
    from kinxr.plots.segments import segments_figure

    names, priors = _weighted(candidates)
    [segments_output] = output.beside(segments)
    if plot:
        check_picture_output(plot, output.overwrite)
    cohort = kinxr.open_dataset(source, **reading)
    other = None if against is None else kinxr.open_dataset(against, **reading)
    model = kinxr.model(cohort, **modelling)
    if segments or plot:
        model = model.persist()  # or each output would estimate and prune again
    table = kinxr.probabilities_table(
        kinxr.relationship_probabilities(
            cohort, model, pair_list, names, priors=priors, against=other
        )
    )
    output.write(table)
    if segments or plot:
        judged = table.dropna(subset="probability")
        posterior = kinxr.shared_copies(
            cohort, model, judged, judged["relationship"], against=other
        )
        if segments:
            segments_output.write(segment_frames(posterior))
        if plot:
            save_figure(segments_figure(posterior), plot, output.overwrite)
    logger.info(
        f"Judged {counted(len(table), 'pair')} from {table.attrs['evidence']}. "
        f"Map: {table.attrs['map']}."
    )


@click.command()
@click.argument("source", metavar="INPUT")
@click.option("--max-r2", default=0.1, show_default=True, help="The most between kept loci.")
@model_options
@reading_options
@output_options
@resource_options
def prune(
    source: str, max_r2: float, modelling: dict[str, Any], reading: dict[str, Any], output: Output
) -> None:
    """List the loci that pruning for linkage disequilibrium keeps and drops."""
    from kinxr.models.disequilibrium import pruning_table

    cohort = kinxr.open_dataset(source, **reading)
    table = pruning_table(kinxr.prune_ld(cohort, kinxr.model(cohort, **modelling), max_r2=max_r2))
    output.write(table)
    logger.info(
        f"Kept {table['kept'].sum():,} of {counted(len(table), 'locus', 'loci')}, with r² of at "
        f"most {table.attrs['r2_limit']:.2g} and at least {table.attrs['spacing_cm']:.2g} cM apart."
    )
