"""The options that describe a model."""

import dataclasses
from typing import Any

import click

import kinxr
from kinxr.cli.groups import Decorator, choice, given, option, option_group
from kinxr.models import ERROR_MODELS

_FREQUENCIES = {
    "population": option(
        "--population", metavar="COLUMN", help="Count frequencies and compare within these groups."
    ),
    "frequencies": option(
        "--frequencies", metavar="FILE", help="Allele frequencies.  [default: counted in INPUT]"
    ),
    "min_samples": option(
        "--min-samples", metavar="N", default=20, show_default=True,
        help="The fewest samples in which frequencies are counted.",
    ),
    "keep_sex_chromosomes": option(
        "--keep-sex-chromosomes", is_flag=True, help="Use sex chromosomes and mitochondria too."
    ),
    "stated_prior": option(
        "--stated-prior", metavar="PRIOR",
        help="The prior inside posteriors, as for assoc.  [default: judged from them]",
    ),
}  # fmt: skip
ERROR = {
    "error": option(
        "--error", metavar="RATE", default=0.005, show_default=True,
        help="The genotyping error rate.",
    ),
    "error_model": option(
        "--error-model", type=choice(*ERROR_MODELS), default="tgie", show_default=True,
        help="How calls go wrong. The default suits any marker.",
    ),
    "dropout": option(
        "--dropout", metavar="RATE", type=float,
        help="The dropout rate of the microhaplotype and microsatellite models.",
    ),
}  # fmt: skip
RELATIONSHIPS = {
    "kappa": option(
        "--kappa", metavar="NAME=K0,K1,K2", multiple=True, help="Define a relationship. Repeatable."
    ),
    "pedigree": option(
        "--pedigree", metavar="NAME FILE A B", nargs=4, multiple=True,
        help="Define a relationship as that of A and B in a table of id, father and mother.",
    ),
}  # fmt: skip
_MAP = {
    "map": option("--map", metavar="FILE", help="The positions of the loci.  [default: in INPUT]"),
    "cm_per_mb": option(
        "--cm-per-mb", metavar="RATE", type=float, help="Turn base pairs into cM.  [default: 1]"
    ),
    "chromosomes": option(
        "--chromosomes", metavar="N", type=int,
        help="Of the genome that stands in for a map.  [default: 20]",
    ),
    "morgans": option("--morgans", type=float, help="That genome's length.  [default: 25]"),
    "prune": option(
        "--prune/--no-prune", default=True,
        help="Whether the linked Λ leaves out loci in disequilibrium.  [default: it does]",
    ),
}  # fmt: skip

seed_option = click.option(
    "--seed", metavar="N", default=0, show_default=True, help="Fixes whatever is drawn at random."
)


def model_options(*without: str) -> Decorator:
    """The keyword arguments of ``model``, as ``modelling``, less those that would do nothing."""
    sections = {"Model": _FREQUENCIES | ERROR | RELATIONSHIPS, "Map": _MAP}
    return option_group("modelling", _arguments, sections, without)


def _arguments(
    error: float | None = None,
    error_model: str = "tgie",
    dropout: float | None = None,
    kappa: tuple[str, ...] = (),
    pedigree: tuple[tuple[str, str, str, str], ...] = (),
    chromosomes: int | None = None,
    morgans: float | None = None,
    **others: Any,
) -> dict[str, Any]:
    relationships: dict[str, Any] = dict(map(_kappa, kappa))
    relationships |= {name: kinxr.Pedigree.read(path, pair) for name, path, *pair in pedigree}
    if len(relationships) < len(kappa) + len(pedigree):
        raise click.UsageError("Two relationships have the same name.")
    lengths = given(chromosomes=chromosomes, morgans=morgans)
    return given(
        error=None if error is None else _error(error, error_model, dropout),
        relationships=relationships or None,
        genome=kinxr.Genome(**lengths) if lengths else None,
        **others,
    )


def with_true_error(conditions: dict[str, Any], modelling: dict[str, Any]) -> dict[str, Any]:
    """The conditions, with any true rate put into the error model in place of --error."""
    if "true_error" not in conditions:
        return conditions
    assumed = modelling["error"]
    rate = dataclasses.fields(assumed)[0].name
    return conditions | {
        "true_error": dataclasses.replace(assumed, **{rate: conditions["true_error"]})
    }


def _kappa(text: str) -> tuple[str, list[float]]:
    name, _, values = text.partition("=")
    try:
        return name.strip(), [float(value) for value in values.split(",")]
    except ValueError:
        raise click.BadParameter("write it like SC=0.9375,0.0625,0", param_hint="--kappa") from None


def _error(error: float, error_model: str, dropout: float | None) -> "kinxr.ErrorModel":
    if dropout is not None and not error_model.startswith("micro"):
        raise click.UsageError("--dropout is for the microhaplotype and microsatellite models.")
    return getattr(kinxr, ERROR_MODELS[error_model])(error, **given(dropout_rate=dropout))
