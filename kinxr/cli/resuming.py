"""Letting a command that writes to a file carry on where it was interrupted."""

import functools
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import click

import kinxr
from kinxr.cli.groups import given

# These change how a command runs or where it writes, and never its result.
_NO_EFFECT = {
    "threads", "memory", "scheduler", "quiet", "overwrite", "path", "plot", "histogram_path",
    "per_locus", "segments",
}  # fmt: skip


def command_settings() -> dict[str, Any]:
    """The running command and the options that decide its result."""
    context = click.get_current_context()
    options = given(**{k: v for k, v in context.params.items() if k not in _NO_EFFECT})
    return {"command": context.command.name, "options": dict(sorted(options.items()))}


def resumes(output: str = "path") -> Any:
    """Keep unfinished work beside the file that the parameter ``output`` names."""

    def decorate(command: Any) -> Any:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            target, settings = click.get_current_context().params[output], command_settings()
            inputs = _texts(list(settings["options"].values()))
            folder = f"{target}".rstrip("/") + ".resume"
            with nullcontext() if target is None else kinxr.checkpoint(folder, inputs, settings):
                command(**arguments)

        return run

    return decorate


def _texts(value: Any) -> Iterator[str]:
    """Every word of the command line, since any of them may name a file."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
