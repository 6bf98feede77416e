"""How kinxr speaks to its user: one exception type, notices, and the words they share."""

import difflib
import importlib
import itertools
import logging
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType

from kinxr.spelling import as_arguments, in_python

logger = logging.getLogger("kinxr")
# Not a context variable, which Dask's threads would not inherit.
_on_command_line = False


@contextmanager
def command_line() -> Iterator[None]:
    """A context in which messages name options. Anywhere else they name Python's arguments."""
    global _on_command_line
    before, _on_command_line = _on_command_line, True
    try:
        yield
    finally:
        _on_command_line = before


def worded(message: str) -> str:
    """A message, written with options such as ``--threshold``, as its reader should see it."""
    return message if _on_command_line else in_python(message)


def worded_options(options: str) -> str:
    """As ``worded``, for options that are put together at run time and have no words around."""
    return options if _on_command_line else as_arguments(options)


class KinxrError(ValueError):
    """The input or the request cannot give a trustworthy result. The message says why."""

    def __str__(self) -> str:
        # Worded when read, since a worker that raises it does not know who asked.
        return worded(super().__str__())


def notice(message: str) -> None:
    """Report a decision made on the user's behalf, through the ``kinxr`` logger."""
    logger.warning(worded(message))


@contextmanager
def each_notice_once() -> Iterator[None]:
    """Drop repeats, which come from lazy results that are computed or joined several times."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        found = record.getMessage() not in seen
        seen.add(record.getMessage())
        return found

    logger.addFilter(is_new)
    try:
        yield
    finally:
        logger.removeFilter(is_new)


def counted(number: int, singular: str, plural: str | None = None) -> str:
    """``counted(1200, "locus", "loci")`` is ``"1,200 loci"``."""
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def some(values: Collection[object], limit: int = 5) -> str:
    """The first few values, and how many follow."""
    shown = ", ".join(str(value) for value in itertools.islice(values, limit))
    return shown if len(values) <= limit else f"{shown} and {len(values) - limit:,} more"


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence proposing the choice nearest to a mistyped word, or nothing."""
    spellings = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.casefold(), spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say what to install."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise KinxrError(
            f"{purpose} needs {package}, from kinxr's '{extra}' extra. "
            f"Install it with: pip install {package}"
        ) from error
