"""Groups of options that several commands share.

Each group reaches its command as one argument, so a command names only what is its own.
"""

import functools
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

import kinxr
from kinxr.cli.evidence_options import EVIDENCE_OPTIONS
from kinxr.cli.layout_options import LAYOUT_OPTIONS
from kinxr.cli.resuming import command_settings
from kinxr.messages import logger

if TYPE_CHECKING:
    import pandas as pd

Command = Callable[..., None]
Decorator = Callable[[Command], Command]


def option_group(name: str, build: Callable[..., Any], **options: Decorator) -> Decorator:
    """A decorator that adds options, and passes ``build(**their values)`` as ``name``."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gather(**arguments: Any) -> None:
            values = {key: arguments.pop(key) for key in options}
            command(**arguments, **{name: build(**values)})

        for option in reversed(options.values()):
            gather = option(gather)  # type: ignore[assignment]
        return gather

    return decorate


reading_options = option_group(
    "reading",
    lambda **options: {name: value for name, value in options.items() if value not in (None, ())},
    samples=click.option(
        "--samples", metavar="FILE", help="A table of sample columns; the first is the sample id."
    ),
    format=click.option(
        "--format", metavar="NAME", help="The format of INPUT, if its content does not show it."
    ),
    missing=click.option(
        "--missing",
        metavar="CODE",
        multiple=True,
        help="How a table writes a missing allele, in place of 0, -, * and N. Repeatable.",
    ),
    **LAYOUT_OPTIONS,
    **EVIDENCE_OPTIONS,
)
"""The keyword arguments of ``open_dataset``, as ``reading``."""

overwrite_option = click.option("--overwrite", is_flag=True, help="Replace an existing output.")


@dataclass(frozen=True)
class Output:
    """Where a command's table goes."""

    path: str | None
    overwrite: bool

    def __post_init__(self) -> None:
        if self.path is not None:
            from kinxr.io.results import check_table_output

            check_table_output(self.path, self.overwrite)

    def beside(self, *paths: str | None) -> list["Output"]:
        """Further outputs of the same command, checked likewise."""
        named = [path for path in (self.path, *paths) if path is not None]
        if len(set(named)) < len(named):
            raise click.UsageError("Two outputs have the same name.")
        return [Output(path, self.overwrite) for path in paths]

    def write(self, table: "pd.DataFrame | Iterable[pd.DataFrame]") -> None:
        from kinxr.io.results import write_table

        write_table(table, self.path, overwrite=self.overwrite, attrs=command_settings())


output_options = option_group(
    "output",
    Output,
    path=click.option(
        "-o",
        "--output",
        "path",
        metavar="FILE",
        help="A .csv, .tsv, .parquet or .zarr to write.  [default: CSV on standard output]",
    ),
    overwrite=overwrite_option,
)
"""An ``Output``, already checked, as ``output``."""


def resource_options(command: Command) -> Command:
    """Run a command with the threads, memory and scheduler that its options give."""

    @click.option("--threads", type=click.IntRange(1), help="[default: one per core]")
    @click.option("--memory", metavar="SIZE", help="Such as 2GB.  [default: half the machine's]")
    @click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
    @click.option("-q", "--quiet", is_flag=True, help="Show neither progress nor notices.")
    @functools.wraps(command)
    def run(
        threads: int | None,
        memory: str | None,
        scheduler: str | None,
        quiet: bool,
        **arguments: Any,
    ) -> None:
        logger.setLevel(logging.ERROR if quiet else logging.INFO)
        try:
            with kinxr.resources(
                threads=threads, memory=memory, scheduler=scheduler, progress=not quiet
            ):
                command(**arguments)
        finally:
            logger.setLevel(logging.NOTSET)

    return run
