"""Commands that describe, convert and export genotype files."""

import json
from typing import Any

import click

import kinxr
from kinxr.cli.options import overwrite_option, reading_options, resource_options
from kinxr.cli.resuming import resumes
from kinxr.messages import counted, logger


@click.command()
@click.argument("source", metavar="INPUT")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@reading_options
@resource_options
def info(source: str, as_json: bool, reading: dict[str, Any]) -> None:
    """Show what a genotype file holds and how it was read."""
    summary = kinxr.info(kinxr.open_dataset(source, **reading))
    if as_json:
        click.echo(json.dumps(summary, indent=2))
        return
    for name, value in summary.items():
        separator = "\n" + " " * 16 if name == "read_as" else ", "
        text = separator.join(value) if isinstance(value, list) else value
        click.echo(f"{name:<16}{text}".rstrip())


@click.command()
@click.argument("sources", metavar="INPUT...", nargs=-1, required=True)
@click.argument("store")
@reading_options
@overwrite_option
@resource_options
@resumes("store")
def convert(sources: tuple[str, ...], store: str, reading: dict[str, Any], overwrite: bool) -> None:
    """Write genotype files to a Zarr store.

    Several inputs are joined by label. They hold either other loci of the same samples, such as
    one file per chromosome, or other samples.
    """
    sizes = kinxr.convert(sources, store, overwrite=overwrite, **reading).sizes
    samples, variants = counted(sizes["samples"], "sample"), counted(sizes["variants"], "variant")
    logger.info(f"Wrote {samples} by {variants} to {store}.")


@click.command()
@click.argument("store")
@click.argument("sources", metavar="INPUT...", nargs=-1, required=True)
@reading_options
@resource_options
@resumes("store")
def append(store: str, sources: tuple[str, ...], reading: dict[str, Any]) -> None:
    """Add a batch of samples to a store. `pairs --new` then compares only that batch."""
    samples = counted(kinxr.append(store, sources, **reading).sizes["samples"], "sample")
    logger.info(f"{store} now has {samples}.")


@click.command()
@click.argument("source", metavar="INPUT")
@click.argument("output")
@click.option(
    "--to",
    type=click.Choice(["vcf", "plink", "ckmrsim", "colony"], case_sensitive=False),
    help="[default: by the suffix of OUTPUT]",
)
@click.option("--biallelic", is_flag=True, help="Leave out loci with more than two alleles.")
@click.option("--offspring", metavar="COLUMN=VALUE", help="For COLONY.  [default: all but parents]")
@click.option("--fathers", metavar="COLUMN=VALUE", help="COLONY's candidate fathers.")
@click.option("--mothers", metavar="COLUMN=VALUE", help="COLONY's candidate mothers.")
@click.option("--error", type=float, help="COLONY's typing error rate.  [default: 0.005]")
@reading_options
@overwrite_option
@resource_options
def export(source: str, output: str, reading: dict[str, Any], **options: Any) -> None:
    """Write genotypes for another program.

    OUTPUT ends in .vcf or .vcf.gz for VCF, .bed for PLINK, .csv or .tsv for CKMRsim's long
    format, and .dat for COLONY.
    """
    from kinxr.io.exports.exporting import check_export

    check_export(output, options["to"], options["overwrite"])
    written = kinxr.export(kinxr.open_dataset(source, **reading), output, **options)
    logger.info(f"Wrote {', '.join(written)}.")
