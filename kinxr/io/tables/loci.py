"""Whether a column behaves like a locus, judged against the table's other loci.

At a locus, a sample's two gene copies are drawn from one small pool of alleles, whatever row the
sample is on. Tags and measurements hardly repeat, and plates and populations come in runs.
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import IntEnum

import numpy as np

from kinxr.io.tables.vocabulary import ALLELE, CERTAIN_CODES

Call = tuple[str, str]
Calls = Sequence[Call]

FLAGS = frozenset("01")
_CHANCE = 1e-3
# What the two alleles of a call usually are, run together.
_USUAL = re.compile(r"[\d.,-]+|[ACGTN*0._-]+|[ABN0-]+|[DIN0-]+|[XY0-]+", re.IGNORECASE)


class Doubt(IntEnum):
    NONE = 0
    SLIGHT = 1
    """Odd for a locus, which decides it only where no heading says otherwise."""
    STRONG = 2
    """Even a heading like a locus's leaves it open."""
    CERTAIN = 3


def doubt(calls: Calls, others: Sequence[Calls], may_be_doubled: bool = False) -> Doubt:
    """How unlike the calls of other loci some calls are, in the order of their rows.

    ``may_be_doubled`` says that a column which is no locus would have each value twice.
    """
    others = list(filter(None, map(called, others)))
    if not calls or not others:
        return Doubt.NONE
    first, second = zip(*calls, strict=True)
    values, pools = _alleles(calls), list(map(_alleles, others))
    known = set().union(*pools)
    if _is_lopsided(calls) or (not values <= known and _is_written_otherwise(calls, others)):
        return Doubt.CERTAIN
    own, sizes = ([int(v) for v in part - {"0"} if v.isdecimal()] for part in (values, known))
    is_small = bool(own and sizes) and min(own) < 10 and 3 * min(own) < min(sizes)
    n_decimals = sum("." in value or "," in value for value in values)
    signs = [
        len(values) > max(len(calls), 2 * max(map(len, pools)), 10),  # tags or coordinates
        2 * n_decimals > len(values) > 4 and 2 * len(sizes) > len(known),  # measurements
        is_small and len(own) > 2 and max(own) < min(sizes),  # boxes, and not a sex marker
        len(own) > 2 and min(own) < 10 and not sizes,  # the same among bases
        # Clones and hybrids can look like this too, but then at other loci as well.
        *(sign(calls) and not any(map(sign, others)) for sign in (_is_apart, _is_in_runs)),
    ]
    if any(signs):
        return Doubt.STRONG
    is_foreign = is_small or values == {"0"} or max(sizes, default=9) <= 4 < max(own, default=0)
    if may_be_doubled:
        outbred = min(sum(map(_heterozygotes, others)) / max(sum(map(_expected, others)), 1e-9), 1)
        lacking = outbred * _expected(called(paired(first, second)))
        is_odd = is_foreign or _is_grouped(first) or lacking >= 4
    elif is_foreign:
        is_odd = _are_steady(first, second) or set(second) <= FLAGS or _is_grouped(first)
    else:
        is_odd = _are_steady(first, second) and 4 * _heterozygotes(calls) >= len(calls) >= 10
    return Doubt.SLIGHT if is_odd else Doubt.NONE


def called(calls: Calls) -> list[Call]:
    """The calls that have both alleles."""
    return [call for call in calls if CERTAIN_CODES.isdisjoint(map(str.casefold, call))]


def paired(first: Iterable[str], second: Iterable[str]) -> list[Call]:
    """Calls from two columns of alleles, in which 0 beside 0 is a missing call."""
    return [("", "") if call == ("0", "0") else call for call in zip(first, second, strict=True)]


def has_homozygotes(loci: Sequence[Calls]) -> bool:
    """Whether homozygotes are various and about as common as one pool for each locus makes them."""
    n_various = sum(len({a for a, b in calls if a == b}) > 1 for calls in loci)
    if n_various < max(2, len(loci) / 4):
        return False
    n_calls = sum(map(len, loci))
    return n_calls - sum(map(_heterozygotes, loci)) >= 0.7 * (n_calls - sum(map(_expected, loci)))


def stand_in_pairs(cells: np.ndarray) -> bool:
    """Whether neighbouring columns, counted from the last, are the two gene copies of a locus.

    Then they fail together, and agree more often than neighbours from two loci do.
    """
    from scipy.special import stdtr

    cells = cells[:, cells.shape[1] % 2 :]
    left, right = cells[:, ::2], cells[:, 1::2]
    for code in {"0", *CERTAIN_CODES}.intersection(np.unique(cells)):
        share = np.concatenate([left == code, right == code]).mean(axis=0)
        by_chance = 2 * len(cells) * (share * (1 - share)).sum()
        if 10 * ((left == code) != (right == code)).sum() < by_chance > -np.log(_CHANCE):
            return True
    if left.shape[1] > 2 and (left <= right).all() and 0.5 ** (left < right).sum() < _CHANCE:
        return True  # the lower allele is always written first
    agreement = (cells[:, 1:] == cells[:, :-1]).mean(axis=0)
    gaps = agreement[:-1:2] - agreement[1::2]
    if len(gaps) < 3 or not gaps.any():
        return False
    t = gaps.mean() * len(gaps) ** 0.5 / max(gaps.std(ddof=1), 1e-9)
    return bool(stdtr(len(gaps) - 1, -t) < _CHANCE)


def _is_grouped(values: Sequence[str]) -> bool:
    """Whether several values each come in one run, as populations do."""
    n_runs = sum(1 for _ in itertools.groupby(values))
    # Two runs may be a SNP and an outgroup, unless they are numbered as populations and flags are.
    enough = n_runs > 2 or f"{values[0]} {values[-1]}" in ("1 2", "0 1", "1 0")
    return enough and n_runs == len(set(values)) and 2 * n_runs <= len(values)


def _is_written_otherwise(calls: Calls, others: Sequence[Calls]) -> bool:
    """Whether calls are words, or letters such as W/H, where the others are sizes or bases."""

    def kinds(calls: Calls) -> np.ndarray:
        counts = Counter(calls)
        fits = [
            (_USUAL.fullmatch(a + b), ALLELE.fullmatch(a) or ALLELE.fullmatch(b)) for a, b in counts
        ]
        return 2 * np.array([*counts.values()]) @ np.array(fits, dtype=bool) > len(calls)

    return bool((kinds([call for locus in others for call in locus]) & ~kinds(calls)).any())


def _are_steady(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether each of two columns is constant or in runs, or is a flag beside one in runs."""
    return all(
        len(set(own)) == 1 or _is_grouped(own) or (set(own) <= FLAGS and _is_grouped(other))
        for own, other in ((first, second), (second, first))
    )


def _is_in_runs(calls: Calls) -> bool:
    """Whether the calls change a few times down the table, and never come back."""
    first, second = zip(*calls, strict=True)
    is_varied = len({*first, *second}) > 2 or 4 * _heterozygotes(calls) >= len(calls)
    is_common = len(calls) - max(Counter(calls).values()) >= 5
    return is_varied and is_common and _are_steady(first, second)


def _is_apart(calls: Calls) -> bool:
    """Whether two columns share no value. One pool gives that to half the calls at most."""
    first, second = map(set, zip(*calls, strict=True))
    is_varied = len(first | second) > 4  # the young of AB and CD have no homozygotes either
    return is_varied and first.isdisjoint(second) and 0.5 ** len(calls) < _CHANCE


def _is_lopsided(calls: Calls) -> bool:
    """Whether one side has many values and the other a few of its own, as 5/2019 has."""
    fewer, more = sorted(map(set, zip(*calls, strict=True)), key=len)
    return fewer.isdisjoint(more) and len(more) >= max(8, 3 * len(fewer))


def _alleles(calls: Calls) -> set[str]:
    return set(itertools.chain.from_iterable(calls))


def _heterozygotes(calls: Calls) -> int:
    return sum(a != b for a, b in calls)


def _expected(calls: Calls) -> float:
    """The heterozygotes that Hardy-Weinberg proportions would give."""
    copies = Counter(allele for call in calls for allele in call)
    return len(calls) - sum(n**2 for n in copies.values()) / max(4 * len(calls), 1)
