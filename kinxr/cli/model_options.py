"""The options that describe a model."""

import dataclasses
from typing import TYPE_CHECKING, Any

import click

import kinxr
from kinxr.cli.groups import Decorator, choice, given, option, option_group, stacked
from kinxr.models import ERROR_MODELS

if TYPE_CHECKING:
    import xarray as xr

_FREQUENCIES = {
    "population": option(
        "--population", metavar="COLUMN",
        help="Groups with their own frequencies. Only a fitted model compares across them.",
    ),
    "frequencies": option(
        "--frequencies", metavar="FILE", help="Allele frequencies.  [default: counted in INPUT]"
    ),
    "min_samples": option(
        "--min-samples", metavar="N", type=int,
        help="The fewest samples in which frequencies are counted.  [default: 20]",
    ),
    "keep_sex_chromosomes": option(
        "--keep-sex-chromosomes", is_flag=True, default=None,
        help="Use sex chromosomes and mitochondria too.",
    ),
    "stated_prior": option(
        "--stated-prior", metavar="PRIOR",
        help="The prior inside posteriors, as for assoc.  [default: judged from them]",
    ),
}  # fmt: skip
ERROR = {
    "error": option(
        "--error", metavar="RATE", type=float,
        help="The genotyping error rate.  [default: 0.005, or as fitted]",
    ),
    "error_model": option(
        "--error-model", type=choice(*ERROR_MODELS),
        help="How calls go wrong.  [default: tgie, which suits any marker]",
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
        "--prune/--no-prune", default=None,
        help="Whether the linked Λ leaves out loci in disequilibrium.  [default: it does]",
    ),
}  # fmt: skip

_SEXES = {
    "sex": option(
        "--sex", metavar="COLUMN", help="Recorded sexes, or none.  [default: a column named sex]"
    ),
    "sex_codes": option(
        "--sex-codes", metavar="CODES", help="What numbered sexes mean, such as 1=F,2=M,3=U."
    ),
}  # fmt: skip
sex_options = stacked(*(own(heading="Options") for own in _SEXES.values()))
age_options = stacked(
    click.option(
        "--birth-year", metavar="COLUMN",
        help="Years or dates of birth, or none.  [default: a column named birth_year]",
    ),
    click.option(
        "--min-parent-age", metavar="YEARS", default=1.0, show_default=True,
        help="The least gap between the birth years of a parent and its offspring.",
    ),
    click.option(
        "--max-parent-age", metavar="YEARS", type=float, help="The greatest.  [default: no limit]"
    ),
)  # fmt: skip
_CHECKS = _SEXES | {
    "min_locus_call_rate": option(
        "--min-locus-call-rate", metavar="RATE", type=float,
        help="Set aside loci called less often.  [default: half the median]",
    ),
    "min_sample_call_rate": option(
        "--min-sample-call-rate", metavar="RATE", type=float,
        help="Set aside samples called less often.  [default: half the median]",
    ),
    "max_r2": option("--max-r2", default=0.5, show_default=True, help="The most LD that is kept."),
    "keep_loci": option("--keep-loci", is_flag=True, help="Set no locus aside."),
    "keep_samples": option(
        "--keep-samples", is_flag=True, help="Set aside only duplicates and empty samples."
    ),
    "null_alleles": option(
        "--null-alleles/--no-null-alleles", default=True,
        help="Model a null allele at loci that lack heterozygotes.  [default: yes]",
    ),
    "revise_error": option(
        "--revise-error/--no-revise-error", default=True,
        help="Estimate the error rate, if --error is not given.  [default: yes]",
    ),
}  # fmt: skip
check_options = option_group("checks", given, {"Checks": _CHECKS})
_ANCESTRY = option(
    "--ancestry", metavar="N", type=int,
    help="The components of ancestry, or 0 for none.  [default: as the data show]",
)  # fmt: skip
_FIT = {
    "fit": option(
        "--fit/--no-fit", default=True,
        help="Estimate what the options leave unstated, or use the textbook model.  [default: fit]",
    ),
    "ancestry": _ANCESTRY,
    "store": option("--model", "store", metavar="STORE", help="Use this model, from `kinxr fit`."),
}  # fmt: skip
ancestry_option = _ANCESTRY(heading="Options")
seed_option = click.option(
    "--seed", metavar="N", default=0, show_default=True, help="Fixes whatever is drawn at random."
)


def model_options(*without: str) -> Decorator:
    """The keyword arguments of ``model``, as ``modelling``, less those that would do nothing."""
    sections = {"Model": _FREQUENCIES | ERROR | RELATIONSHIPS, "Map": _MAP}
    return option_group("modelling", _arguments, sections, without)


def fitting_options(*without: str) -> Decorator:
    """Those and the options of the fit, as a ``Modelling`` called ``modelling``."""
    sections = {"Fit": _FIT, "Model": _FREQUENCIES | ERROR | RELATIONSHIPS, "Map": _MAP}
    return option_group("modelling", Modelling.of, sections, without)


@dataclasses.dataclass(frozen=True)
class Modelling:
    """The model that a kin command's options ask for."""

    arguments: dict[str, Any]
    """Those of ``model``."""
    fit: bool
    ancestry: int | None
    store: str | None

    @classmethod
    def of(cls, fit: bool, ancestry: int | None, store: str | None, **options: Any) -> "Modelling":
        arguments = _arguments(**options)
        if ancestry is not None and not fit:
            raise click.UsageError("--ancestry is for a fit, so it cannot go with --no-fit.")
        if store is not None and arguments:
            raise click.UsageError(
                "--model takes the place of the options under Model and Map. Give those to "
                "`kinxr fit`."
            )
        return cls(arguments, fit, ancestry, store)

    def stated(self, cohort: "xr.Dataset | None") -> "xr.Dataset":
        if self.store is not None:
            return kinxr.open_model(self.store)
        return kinxr.model(cohort, **self.arguments)

    def for_rates(self, cohort: "xr.Dataset | None", seed: int) -> "xr.Dataset":
        """The ``model``, whose error rates are those of any cohort even if it was fitted before."""
        from kinxr.fitting.patterns import with_rates

        model = self.model(cohort, seed)
        return model if cohort is None or self.store is None else with_rates(model, cohort)

    def model(self, cohort: "xr.Dataset | None", seed: int) -> "xr.Dataset":
        """The stated model, fitted to any cohort unless the options say not to."""
        if cohort is None and self.ancestry is not None:
            raise click.UsageError("--ancestry is for a fit, which needs INPUT.")
        if cohort is None or not self.fit:
            return self.stated(cohort)
        if self.store is None:
            return kinxr.fit_model(cohort, ancestry=self.ancestry, seed=seed, **self.arguments)
        return kinxr.fit_model(cohort, self.stated(cohort), ancestry=self.ancestry, seed=seed)


def _arguments(
    error: float | None = None,
    error_model: str | None = None,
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
        error=_error(error, error_model, dropout),
        relationships=relationships or None,
        genome=kinxr.Genome(**lengths) if lengths else None,
        **others,
    )


def with_true_error(conditions: dict[str, Any], modelling: Modelling) -> dict[str, Any]:
    """The conditions, with any true rate put into the error model in place of --error."""
    if "true_error" not in conditions or (assumed := modelling.arguments.get("error")) is None:
        return conditions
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


def _error(
    rate: float | None, name: str | None, dropout: float | None
) -> "kinxr.ErrorModel | None":
    """None if the options state nothing, so that a fit may estimate it."""
    if dropout is not None and not (name or "").startswith("micro"):
        raise click.UsageError("--dropout is for the microhaplotype and microsatellite models.")
    if rate is None and name is None:
        return None
    rate = kinxr.TGIE().rate if rate is None else rate
    return getattr(kinxr, ERROR_MODELS[name or "tgie"])(rate, **given(dropout_rate=dropout))
