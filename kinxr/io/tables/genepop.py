"""Genepop files: a title, the names of the loci, then samples under lines that say Pop."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xarray as xr

from kinxr.io.tables.allele_codes import AlleleCoder
from kinxr.io.tables.cells import CellFault, cell_blocks
from kinxr.io.tables.descriptions import gather, with_descriptions
from kinxr.io.tables.layout import Layout, Options
from kinxr.io.tables.missing_codes import LONE
from kinxr.io.text import CELL_END, NO_HEADER, Sheet
from kinxr.labels import NO_VALUE
from kinxr.messages import counted

_PADDING = ' \t;,"\N{NO-BREAK SPACE}'
_POP = re.compile(r'[\s"]*pop(?:ulation)?(?![a-z])[\s_:]*([^,;\t"]*)[\s,;"]*', re.IGNORECASE)
# A sample that lacks its comma still shows the format, and is reported when it is read.
_SAMPLE = re.compile(r',[\s,;"]*(\d|NA)|\s\d{4,6}\s+\d{4,6}\b')
_SHORN = re.compile(r"[1-9]00[1-9]")
_LOST_ZEROS = "Restore the zeros, or export the file again without a spreadsheet"
_CALLS = re.compile(r'[\d\s,;"]*')
_GAPS = str.maketrans(',;"', "   ")
_WORD = re.compile(r"[^\s,;]+")

Line = tuple[int, str]


@dataclass(frozen=True)
class Genepop(Layout):
    start: int
    """The last line above the first Pop."""

    def read(self, sheet: Sheet, missing: list[str] | None) -> xr.Dataset:
        loci = self.headings[2:]
        coder = AlleleCoder(sheet, loci, ["0", *(missing or ())])
        rows = (_packed(sheet, *sample, len(loci)) for sample in _samples(sheet, self.start))
        columns, digits = np.arange(2, len(loci) + 2), np.zeros(len(loci), dtype=np.int32)
        parts, has_zeros = [], False

        def parse(call: str) -> list[int]:
            nonlocal has_zeros
            has_zeros |= call[0] == "0" and len(call) > 1
            return [*map(coder.label, _split(call)), _digits(call)]

        for block in cell_blocks(sheet, self.headings, rows):
            calls = block.map(columns, parse)
            widths = calls[..., 2]
            digits = np.where(digits, digits, _commonest(widths))
            for row, at in np.argwhere((widths != digits) & (widths > 0))[:1]:
                cause = f"{loci[at]} has {widths[row, at]} digits here and {digits[at]} elsewhere"
                raise sheet.fault(
                    block.lines[row], f"{cause}, as if cut short or a leading 0 were lost"
                )
            coder.add(calls[..., :2], block.lines)
            parts.append((block.texts([0, 1]), block.lines))
        described = gather(sheet, self.headings[:2], parts)
        # Three digits may be what is left of 0101, unless the file has kept zeros elsewhere.
        shorn = (digits == 3) & (6 not in digits and not has_zeros)
        if (unlike := shorn if digits.max() > 3 else digits > 0).any():
            cause = f"{loci[unlike.argmax()]} has calls of {digits[unlike.argmax()]} digits"
            advice = "which are not diploid unless a spreadsheet dropped their leading zeros"
            raise sheet.fault(described.lines[0], f"{cause}, {advice}")
        sizes = " or ".join(str(n // 2) for n in np.unique(digits[digits > 3]))
        note = f"loci from {loci[0]} to {loci[-1]}, with alleles of {sizes} digits"
        n_populations = counted(len(set(described.cells[:, 1])), "population")
        names = described.cells[:, 0]
        if any(names):  # the format lets any name be blank
            names[names == ""] = [f"line_{line}" for line in described.lines[names == ""]]
        return with_descriptions(
            coder.finish(), described, 0 if any(names) else None, note, n_populations
        )


def find_genepop(sheet: Sheet, options: Options, patience: float = 100) -> Genepop | None:
    """The loci above the first Pop, if a sample follows it before too many long lines."""
    above: list[Line] = []
    for (line, text), (_, following) in itertools.pairwise(sheet.lines()):
        if above and _POP.fullmatch(text) and _SAMPLE.search(following):
            line, (_, _, *calls) = next(_samples(sheet, above[-1][0]))
            loci = _locus_names(sheet, above, line, len(calls))
            _refuse_shorn(sheet, line, calls)
            return Genepop("genepop", NO_HEADER, ["", "population", *loci], above[-1][0])
        above.append((line, text))
        # A line for each locus is short; many long lines are the rows of some other table.
        patience -= len(_WORD.findall(text[:200])) > 3
        if patience < 0:
            break
    return None


def _samples(sheet: Sheet, start: int) -> Iterator[tuple[int, list[str]]]:
    """The first line of each sample, and its name, population and calls."""
    held: tuple[int, list[str]] | None = None
    population = ""
    names: set[str] = set()
    for line, text in sheet.lines():
        if line <= start:
            continue
        name, comma, calls = text.partition(",")
        if pop := _POP.fullmatch(text):
            label = pop[1].strip() or str(len(names) + 1)
            population = label if label not in names else f"{label}#{len(names) + 1}"
            names.add(population)
        elif comma:
            if held is not None:
                yield held
            held = line, [name.strip(_PADDING), population, *calls.translate(_GAPS).split()]
        elif held is not None and _CALLS.fullmatch(text):
            held[1].extend(text.translate(_GAPS).split())
        else:
            raise sheet.fault(line, "a comma should follow the sample's name")
    if held is not None:
        yield held


def _packed(sheet: Sheet, line: int, cells: list[str], n_loci: int) -> Line:
    if len(cells) != n_loci + 2:
        found, named = counted(len(cells) - 2, "call"), counted(n_loci, "locus", "loci")
        raise sheet.fault(line, f"the sample has {found}, but the file names {named}")
    return line, CELL_END.join(cells)


def _locus_names(sheet: Sheet, above: list[Line], first_sample: int, n_calls: int) -> list[str]:
    """The names under the title, one to a line or separated by commas."""

    def names(lines: list[Line]) -> list[str]:
        parts = (part.strip(_PADDING) for _, text in lines for part in re.split("[,;\t]", text))
        return [part for part in parts if part]

    usual = names(above[1:])
    # A title may be blank or have a second line; loci are never dropped to make the count fit.
    untitled = names(above) if above[0][0] > 1 or len(above) == 1 else usual
    prose = list(itertools.takewhile(lambda line: len(line[1].split()) > 1, above[1:-1]))
    under_prose = names(above[1 + len(prose) :])
    spaced = above[-1][1].split() if len(above) == 2 else usual
    for loci in (usual, untitled, under_prose, spaced):
        if len(loci) == n_calls > 0:
            return loci
    found, named = counted(n_calls, "call"), counted(len(usual), "locus", "loci")
    raise sheet.fault(first_sample, f"the sample has {found}, but {named} follow the title")


def _refuse_shorn(sheet: Sheet, line: int, calls: list[str]) -> None:
    """Without its leading zeros, the homozygote 001001 would pass for alleles 10 and 01."""
    called = [call for call in calls if _digits(call)]
    if len(called) > 3 and all(map(_SHORN.fullmatch, called)):
        cause = f"every call is like {called[0]}, as if {called[0]:0>6} had lost its leading zeros"
        raise sheet.fault(line, f"{cause}. {_LOST_ZEROS}")


def _digits(call: str) -> int:
    """The length of a call, or 0 if it is missing."""
    return len(call) if call.strip("0") and call.casefold() not in NO_VALUE else 0


def _split(call: str) -> tuple[str, str]:
    if not _digits(call):
        return "0", "0"
    if call.isdecimal() and len(call) == 5:
        raise CellFault(f"{call!r} has five digits, as if a leading 0 were lost. {_LOST_ZEROS}")
    if not call.isdecimal() or len(call) not in (2, 3, 4, 6):
        raise CellFault(f"{call!r} is not two alleles of two or three digits each")
    half = len(call) // 2
    return (call, LONE) if half == 1 else (call[:half], call[half:])


def _commonest(widths: np.ndarray) -> np.ndarray:
    """The number of digits that most calls of each locus have, or 0 where none is called."""
    options = np.array([0, 6, 4, 3, 2])
    counts = np.array([(widths == width).sum(axis=0) * bool(width) for width in options])
    return options[counts.argmax(axis=0)]
