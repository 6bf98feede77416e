"""The styles in which two headings name one locus."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

_SUFFIXED = (
    re.compile(r"(.+?)(?:[ ._:-]*\(?(?:allele|al)|[ ._:-]+\(?a?)[ ._-]?([0-4])\)?", re.IGNORECASE),
    re.compile(r"(.+?)(?:[ ._:-]*allele)?[ ._:-]*([a-d])", re.IGNORECASE),
    re.compile(r"(.+?)a([1-4])", re.IGNORECASE),
)
_PIVOTED = re.compile(
    r"(?:allele|haplotype|hap|a)[ ._-]?[1-4][ ._-]+(.+)|(.+?)[ ._-]+(?:allele[ ._-]?|a)?[1-4]",
    re.IGNORECASE,
)
_MADE_UP = re.compile(r"Unnamed: \d+|X(\.\d+)?|\.\.\.\d+")

Style = Callable[[str, str], str | None]


def _same_name(first: str, second: str) -> str | None:
    return first if first.casefold() == second.casefold() else None


def _second_blank(first: str, second: str) -> str | None:
    return first if not second else None


def _second_marked(first: str, second: str) -> str | None:
    """What R and pandas make of a repeated or blank heading."""
    for name, marked in ((first, second), (second, first)):
        mark = marked.casefold().removeprefix(name.casefold())
        if name and len(mark) < len(marked) and re.fullmatch(r"[._-][12b]|b", mark):
            return name
    name, _, number = first.rpartition("...")
    if number.isdecimal() and second == f"{name}...{int(number) + 1}":
        return name
    return first if _MADE_UP.fullmatch(second) else None


def _both_marked(first: str, second: str) -> str | None:
    for pattern in _SUFFIXED:
        left, right = pattern.fullmatch(first), pattern.fullmatch(second)
        marks = "".join(sorted((left[2] + right[2]).casefold())) if left and right else ""
        if left and right and marks in ("12", "01", "ab") and _same_name(left[1], right[1]):
            return left[1]
    return None


_STYLES: tuple[Style, ...] = (_same_name, _both_marked, _second_marked, _second_blank)


def locus_name(first: str, second: str) -> str | None:
    """The locus that two neighbouring headings name, in any style."""
    return next(filter(None, (style(first, second) for style in _STYLES)), None)


def pair_headings(headings: Sequence[str]) -> dict[int, str]:
    """The first column and the name of each locus, in the style of heading that finds most."""
    window = headings[:400]
    style = max(_STYLES, key=lambda style: len(set(_pair_up(window, style).values())))
    loci = _pair_up(headings, style)
    # Files pasted together mix styles. Among the loci, any style will do.
    for column, following in itertools.pairwise(list(loci)):
        for gap in range(column + 2, following - 1, 2):
            if name := locus_name(*headings[gap : gap + 2]):
                loci[gap] = name
    return dict(sorted(loci.items()))


def _pair_up(headings: Sequence[str], style: Style) -> dict[int, str]:
    loci: dict[int, str] = {}
    for column, (first, second) in enumerate(itertools.pairwise(headings)):
        if first and column - 1 not in loci and (name := style(first, second)):
            loci[column] = name
    return loci


def pair_by_recurring_marks(headings: Sequence[str]) -> dict[int, str]:
    """Loci in a style of the table's own, such as Loc.x, Loc.y: most headings must keep to it."""
    stems = list(itertools.starmap(_common_start, itertools.pairwise(headings)))
    marks = {
        column: (headings[column][len(stem) :], headings[column + 1][len(stem) :])
        for column, stem in enumerate(stems)
        if stem
    }
    for usual, count in Counter(marks.values()).most_common(1):
        starts = [column for column in marks if marks[column] == usual]
        if count > max(2, len(headings) / 4) and set(np.diff(starts)) == {2}:
            return {column: stems[column].rstrip(" ._:-#/([") for column in starts}
    return {}


def _common_start(first: str, second: str) -> str:
    differences = (n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return first[: next(differences, len(second))]


def pair_pivoted(headings: Sequence[str], span: range) -> dict[str, list[int]]:
    """Loci as pivoting a long table leaves them: allele1_A, allele1_B, allele2_A, allele2_B."""
    loci: dict[str, list[int]] = {}
    marks = set()
    for column in span:
        if match := _PIVOTED.fullmatch(heading := headings[column]):
            start, end = match.span(1 if match[1] else 2)
            loci.setdefault(heading[start:end], []).append(column)
            marks.add((heading[:start], heading[end:]))
    if len(marks) != 2 or 4 * len(loci) < len(span) or set(map(len, loci.values())) != {2}:
        return {}
    # Neighbours that are marked at the end are in one of the usual styles.
    apart = all(second - first == len(loci) > 1 for first, second in loci.values())
    return loci if apart or all(prefix for prefix, _ in marks) else {}


def stems(heading: str) -> Iterator[str]:
    """A heading as it stands, and without a mark for a third copy."""
    yield heading.casefold()
    for pattern in _SUFFIXED:
        if (match := pattern.fullmatch(heading)) and match[2] in "23cC":
            yield match[1].casefold()
