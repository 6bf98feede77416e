"""The ``kinxr`` command. Its modules import nothing heavy until a command runs."""

import atexit
import gc
import logging
from typing import Any

import click

from kinxr.cli.assoc import assoc
from kinxr.cli.data import append, convert, export, info
from kinxr.cli.kin import frequencies, matrix, pairs
from kinxr.cli.linkage import prune, relate
from kinxr.cli.power import design, power
from kinxr.cli.workflow import classify, demo, qc
from kinxr.messages import KinxrError, logger
from kinxr.version import __version__


class _Once(logging.Filter):
    """A lazy result gives its notices each time it is computed, and once is enough."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        is_new = record.getMessage() not in self._seen
        self._seen.add(record.getMessage())
        return is_new


class _Commands(click.Group):
    """Shows notices on standard error, and a user's mistake as a message without a traceback."""

    def invoke(self, context: click.Context) -> Any:
        handler = logging.StreamHandler()
        handler.addFilter(_Once())
        logger.addHandler(handler)
        try:
            return super().invoke(context)
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except (KinxrError, OSError) as error:
            raise click.ClickException(str(error)) from error
        finally:
            logger.removeHandler(handler)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="kinxr")
def main() -> None:
    """Likelihood inference on genotype cohorts larger than memory.

    Results go to a file or standard output; progress and notices go to standard error.
    """


def run() -> None:
    """Run the command as its own process."""
    # The libraries make millions of objects that last until the end. Looking among them for garbage
    # would take a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    main(prog_name="kinxr")


for _command in (
    append,
    assoc,
    classify,
    convert,
    demo,
    design,
    export,
    frequencies,
    info,
    matrix,
    pairs,
    power,
    prune,
    qc,
    relate,
):
    main.add_command(_command)
