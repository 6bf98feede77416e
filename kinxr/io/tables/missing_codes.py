"""Which labels of a genotype table mean "no call", and which are no allele at all.

Calls fail whole, so a missing code stands beside itself. An allele also stands beside other
alleles, about as often as its frequency predicts.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kinxr.io.tables.layout import as_flags
from kinxr.io.tables.vocabulary import CERTAIN_CODES, DOUBTFUL_CODES, NEGATIVE_CODES
from kinxr.io.text import Sheet
from kinxr.labels import fold
from kinxr.messages import KinxrError, counted, notice, some, worded_options

LONE = "\0lone"
"""The label of the gene copy that a haploid call lacks."""

_NUMBER = re.compile(r"\d+(\.\d+)?")
_BASES = re.compile(r"[A-Z]|[ACGTN*_-]+|ins|del", re.IGNORECASE)


@dataclass(frozen=True)
class Census:
    """What a table's calls hold. The arrays from ``known`` on are (loci, slots)."""

    sheet: Sheet
    loci: Sequence[str]
    labels: np.ndarray
    known: np.ndarray
    """Indices into ``labels``, or -1."""
    doubled: np.ndarray
    """The calls that hold the label twice."""
    paired: np.ndarray
    """The calls that hold it beside another."""
    first_line: np.ndarray

    @cached_property
    def keys(self) -> np.ndarray:
        return np.array([fold(label) for label in self.labels], dtype=object)

    def among(self, keys: Collection[str]) -> np.ndarray:
        """Which labels are spellings of some keys."""
        return np.array([key in keys for key in self.keys], dtype=bool)

    def slots(self, chosen: np.ndarray) -> np.ndarray:
        """Which slots hold the chosen labels."""
        return np.append(chosen, False)[self.known]

    def copies(self, slots: np.ndarray) -> np.ndarray:
        """The gene copies in some slots, at each locus."""
        return ((2 * self.doubled + self.paired) * slots).sum(axis=1)

    def fault(self, slots: np.ndarray, cause: str) -> KinxrError:
        """An error that points at the earliest of some slots, and can name its label and locus."""
        first = np.where(slots, self.first_line, np.iinfo(np.int32).max).argmin()
        locus, slot = divmod(int(first), slots.shape[1])
        label = self.labels[self.known[locus, slot]]
        place = f"{label!r} at {self.loci[locus]}"
        return self.sheet.fault(self.first_line[locus, slot], f"{place} {cause}")


def find_missing(
    census: Census, stated: Collection[str] | None
) -> tuple[np.ndarray, dict[str, Any]]:
    """Which labels are missing codes; and as attributes, a note and the codes to state."""
    is_missing = census.among(CERTAIN_CODES | {fold(code) for code in stated or ()})
    if not census.paired[census.slots(dashes := census.among(["-"]))].any():
        is_missing |= dashes  # the call "--" comes here as two dashes
    if stated is None:
        surely_alleles = ~is_missing & ~census.among([*DOUBTFUL_CODES, LONE])
        for code in set(census.keys).intersection(DOUBTFUL_CODES):
            if not _is_allele(census, code, surely_alleles):
                is_missing |= census.among([code])
    is_allele = ~is_missing & (census.labels != LONE)
    if not is_allele.any():
        raise KinxrError(f"{census.sheet.source} has no genotypes: every call is missing.")
    codes = sorted(census.labels[is_missing])
    _refuse_cut_cell(census, is_allele)
    if stated is None:
        _refuse_strays(census, is_allele, codes)
        _refuse_unknown_codes(census, is_allele, codes)
        _refuse_lone_homozygotes(census, is_allele, is_missing)
    note = f"missing alleles written as {some([*map(repr, codes)])}" if codes else "none missing"
    for code in "0-":
        if (is_allele & census.among([code])).any():
            advice = f"Use --missing={code} if it is not one"
            notice(f"{census.sheet.source}: {code} is read as an allele. {advice}.")
            note += f"; {code} is an allele"
    doubtful = census.among(DOUBTFUL_CODES)
    settled = sorted(set(census.keys[doubtful & is_missing])) or ["NA"] * bool(doubtful.any())
    return is_missing, {"read_as": [note], "missing": settled}


def _is_allele(census: Census, code: str, surely_alleles: np.ndarray) -> bool:
    """Whether a doubtful code is an allele. Where the calls do not settle it, that is an error."""
    own, others = census.slots(census.among([code])), census.slots(surely_alleles)
    paired = (census.paired * own).sum(axis=1)
    n_own, n_others = census.copies(own), census.copies(others)
    share = n_own / np.maximum(n_own + n_others, 1)
    expected = share * n_others
    in_proportion = paired.any() and paired.sum() >= 0.1 * expected.sum()
    alleles = set(census.keys[surely_alleles])
    if code == "-" and in_proportion and _is_deletion(census, others[paired > 0], alleles):
        return True
    has_negative_code = not NEGATIVE_CODES.isdisjoint(census.keys)
    if has_negative_code:  # then loci that are numbered may stand among loci of sizes
        alleles = set(census.keys[census.known[others & own.any(axis=1, keepdims=True)]])
    if code == "0" and alleles & {"1", "2", "3"} and all(len(key) < 3 for key in alleles):
        # Alleles are numbered here, and the numbers may start at 0.
        has_own_code = has_negative_code or alleles == {"1"}
        common = (share >= 0.3) & (paired > 0) & (paired >= 0.3 * expected)
        widespread = paired[common].sum() >= 10 and common.mean() >= 0.1
        if in_proportion and (has_own_code or (widespread and census.doubled[others].any())):
            ones, twos = (census.slots(census.among([key])).any(axis=1) for key in "12")
            if alleles == {"1", "2"} and (own.any(axis=1) & ones & twos).mean() > 0.25:
                raise _counts_fault(census, own)
            return True
        if alleles <= {"1", "2"} and 4 * paired.sum() >= n_others.sum():
            raise _counts_fault(census, own)
        inbred = not census.paired[others].any()
        often = paired.sum() >= max(10, 0.06 * n_others.sum()) or paired[common].sum() >= 4
        doubtful = often or (has_own_code and (paired.any() or inbred))
    else:
        doubtful = code != "0" and (paired >= np.maximum(10, 0.08 * n_others)).any()
    if not doubtful or not census.doubled[others].any():
        return False
    spelling = census.labels[census.among([code])][0]
    raise census.fault(
        own,
        f"may be an allele or a missing call: it stands beside an allele in "
        f"{counted(paired.sum(), 'call')}. Use --missing={spelling} if it is missing, and "
        "otherwise name the code that is, such as --missing NA",
    )


def _is_deletion(census: Census, partners: np.ndarray, alleles: set[str]) -> bool:
    """Whether a dash is the second allele of its SNPs, in a file with another missing code."""
    has_own_code = census.doubled[census.slots(census.among(CERTAIN_CODES | {"0"}))].any()
    are_snps = (partners.sum(axis=1) == 1).all() and all(map(_BASES.fullmatch, alleles))
    return bool(has_own_code and are_snps)


def _counts_fault(census: Census, zeros: np.ndarray) -> KinxrError:
    return census.fault(
        zeros,
        "is among values of 0, 1 and 2 that look like counts of an allele. If they are, use "
        "--format counts. If they are alleles, use --missing NA or --missing 0",
    )


def _refuse_strays(census: Census, is_allele: np.ndarray, codes: list[str]) -> None:
    """A word among sizes or bases, such as "failed", would make its carriers look related."""
    alleles = census.slots(is_allele)
    strays = np.zeros_like(alleles)
    for kind in (_NUMBER, _BASES):
        usual = alleles & census.slots(np.array([bool(kind.fullmatch(k)) for k in census.labels]))
        prevails = 2 * census.copies(usual) >= census.copies(alleles)
        if kind is _NUMBER or 2 * census.copies(usual).sum() > census.copies(alleles).sum():
            strays |= alleles & ~usual & prevails[:, None]
    if strays.any():
        words = sorted(set(census.labels[census.known[strays]]))
        raise census.fault(strays, f"is unlike the other alleles. {_advice(words, codes)}")


def _refuse_unknown_codes(census: Census, is_allele: np.ndarray, codes: list[str]) -> None:
    """A label that fills calls at several loci and is never heterozygous, such as 99."""
    alleles = census.slots(is_allele)
    copies = (2 * census.doubled + census.paired) * alleles
    expected = copies * (1 - copies / np.maximum(copies.sum(axis=1, keepdims=True), 1))
    # Inbreeding lowers what is expected of every allele.
    expected *= census.paired[alleles].sum() / max(expected.sum(), 1)
    n_loci, n_paired, n_expected = (
        np.bincount(census.known[alleles], values[alleles], len(census.labels))
        for values in (alleles, census.paired, expected)
    )
    suspect = (n_loci >= max(2, len(census.loci) / 4)) & (n_paired == 0) & (n_expected >= 15)
    if suspect.any():
        advice = _advice(list(census.labels[suspect]), codes)
        raise census.fault(census.slots(suspect), f"is never heterozygous at any locus. {advice}")


def _refuse_lone_homozygotes(census: Census, is_allele: np.ndarray, is_missing: np.ndarray) -> None:
    halves = census.slots(is_missing) & (census.paired > 0)
    if census.paired[halves].sum() >= 5 * max(1, census.doubled[census.slots(is_allele)].sum()):
        raise census.fault(
            halves,
            "leaves one allele alone, and few calls have one allele twice. If lone alleles are "
            "homozygotes, write them twice; if they are half calls, state the code with --missing",
        )


def _refuse_cut_cell(census: Census, is_allele: np.ndarray) -> None:
    """A file that stops inside its last cell shows it only by an allele that is too short."""
    if census.sheet.unended_line is None:
        return
    line, text = census.sheet.unended_line
    novel = (census.first_line >= line - 1) & (census.paired == 1)  # a call may have two rows
    alleles = census.slots(is_allele) & ~novel
    for locus, slot in np.argwhere(novel):
        label, others = census.labels[census.known[locus, slot]], census.labels[census.known[locus]]
        others = others[alleles[locus]]
        sizes = [float(other) for other in others if _NUMBER.fullmatch(other)]
        small = label.isdecimal() and min(sizes, default=0) > max(30, 3 * int(label))
        is_last = re.search(rf"\W{re.escape(label)}$", text)
        if is_last and (small or any(other.startswith(label) for other in others)):
            cause = f"the file ends at {label!r} in {census.loci[locus]}, as if cut short"
            raise census.sheet.fault(line, f"{cause}. If it is whole, end it with a line break")


def _advice(words: list[str], codes: list[str]) -> str:
    doubtful = [code for code in codes if fold(code) in DOUBTFUL_CODES]

    def options(codes: list[str]) -> str:
        return worded_options(as_flags(missing=codes[:8]))

    return (
        f"If it marks a missing call, use {options(doubtful + words)}; "
        f"if it is an allele, use {options(doubtful or ['NA'])}"
    )
