"""How kinxr speaks to its user: one exception type, notices, and the words they share."""

import difflib
import importlib
import itertools
import logging
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType

logger = logging.getLogger("kinxr")


class KinxrError(ValueError):
    """The input or the request cannot give a trustworthy result. The message says why."""


def notice(message: str) -> None:
    """Report a decision made on the user's behalf, through the ``kinxr`` logger."""
    logger.warning(message)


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
