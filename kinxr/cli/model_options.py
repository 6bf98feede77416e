"""The options that describe a model."""

from typing import Any

import click

import kinxr
from kinxr.cli.options import option_group

_ERROR_MODELS = {
    "tgie": "TGIE",
    "microhaplotype": "Microhaplotype",
    "microsatellite": "Microsatellite",
    "het-miscall": "HetMiscall",
}


def _kappa(text: str) -> tuple[str, list[float]]:
    name, _, values = text.partition("=")
    try:
        return name.strip(), [float(value) for value in values.split(",")]
    except ValueError:
        raise click.BadParameter("write it like SC=0.9375,0.0625,0", param_hint="--kappa") from None


def _error(error: float, error_model: str, dropout: float | None) -> Any:
    if dropout is not None and not error_model.startswith("micro"):
        raise click.UsageError("--dropout is for the microhaplotype and microsatellite models.")
    extras = {} if dropout is None else {"dropout_rate": dropout}
    return getattr(kinxr, _ERROR_MODELS[error_model])(error, **extras)


def _arguments(
    error: float,
    error_model: str,
    dropout: float | None,
    kappa: tuple[str, ...],
    pedigree: tuple[tuple[str, str, str, str], ...],
    chromosomes: int | None,
    morgans: float | None,
    **others: Any,
) -> dict[str, Any]:
    relationships: dict[str, Any] = dict(map(_kappa, kappa))
    relationships |= {name: kinxr.Pedigree.read(path, pair) for name, path, *pair in pedigree}
    lengths = {"chromosomes": chromosomes, "morgans": morgans}
    lengths = {name: value for name, value in lengths.items() if value is not None}
    return {
        "error": _error(error, error_model, dropout),
        "relationships": relationships,
        "genome": kinxr.Genome(**lengths) if lengths else None,  # type: ignore[arg-type]
        **others,
    }


model_options = option_group(
    "modelling",
    _arguments,
    population=click.option(
        "--population", metavar="COLUMN", help="Count frequencies and compare within these groups."
    ),
    frequencies=click.option(
        "--frequencies", metavar="FILE", help="Allele frequencies.  [default: counted in INPUT]"
    ),
    error=click.option(
        "--error", default=0.005, show_default=True, help="The genotyping error rate."
    ),
    error_model=click.option(
        "--error-model",
        type=click.Choice(list(_ERROR_MODELS), case_sensitive=False),
        default="tgie",
        show_default=True,
    ),
    dropout=click.option(
        "--dropout", type=float, help="The dropout rate, for the micro... models."
    ),
    kappa=click.option(
        "--kappa", metavar="NAME=K0,K1,K2", multiple=True, help="Define a relationship. Repeatable."
    ),
    pedigree=click.option(
        "--pedigree",
        metavar="NAME FILE A B",
        nargs=4,
        multiple=True,
        help="Define a relationship as that of A and B in a table of id, father and mother.",
    ),
    map=click.option("--map", metavar="FILE", help="Marker positions.  [default: those in INPUT]"),
    cm_per_mb=click.option(
        "--cm-per-mb", type=float, help="Turn base pairs into cM.  [default: 1]"
    ),
    chromosomes=click.option(
        "--chromosomes", type=int, help="Of the genome that stands in for a map.  [default: 20]"
    ),
    morgans=click.option("--morgans", type=float, help="Its total length.  [default: 25]"),
    keep_sex_chromosomes=click.option(
        "--keep-sex-chromosomes", is_flag=True, help="Use contigs named X, Y, Z, W or MT."
    ),
    prune=click.option(
        "--prune/--no-prune",
        default=True,
        help="Whether the linked Λ leaves out loci in disequilibrium.  [default: it does]",
    ),
    stated_prior=click.option(
        "--stated-prior",
        metavar="PRIOR",
        help="The prior inside posteriors, as for assoc.  [default: judged from them]",
    ),
    min_samples=click.option(
        "--min-samples",
        default=20,
        show_default=True,
        help="The fewest samples in which frequencies are counted.",
    ),
)
"""The keyword arguments of ``model``, as ``modelling``."""

seed_option = click.option("--seed", default=0, show_default=True, help="Fixes any simulation.")
