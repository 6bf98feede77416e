"""From the allele labels in a table's cells to allele indices."""

import re
import unicodedata
from collections.abc import Collection, Sequence

import dask.array as da
import numpy as np
import xarray as xr

from kinxr.cohorts.alleles import by_locus, look_up
from kinxr.execution.chunks import call_chunks
from kinxr.execution.reader import BlockReader
from kinxr.io.spool import Spool
from kinxr.io.tables.cells import CellFault
from kinxr.io.tables.missing_codes import LONE, Census, find_missing
from kinxr.io.text import Sheet
from kinxr.kernels.evidence.cells import DIFFERENT, FIRST_LINE, SAME, number_alleles
from kinxr.labels import fold
from kinxr.messages import KinxrError
from kinxr.schema import ABSENT, CALL_DIMS, CALLS, MAX_ALLELES, MISSING

# Missing codes and second spellings take slots too, until the whole file has been seen.
_MOST_SLOTS = MAX_ALLELES + 33
_SMALL_BYTES = 2**25
_DECIMAL = re.compile(r"(-?\d+)[.,](\d*?)0*")
_EXPONENT = re.compile(r"\d([.,]\d+)?e\+\d\d?", re.IGNORECASE)
_NOT_A_VALUE = re.compile(r"#(?!n/a$).*[!?]|#+|[+-]?inf(inity)?", re.IGNORECASE)


class AlleleCoder:
    """Numbers the alleles of each locus as calls stream past.

    Which labels mean "no call" is settled at the end, from how they behave in the whole file.
    """

    def __init__(self, sheet: Sheet, loci: Sequence[str], missing: Collection[str] | None) -> None:
        self._sheet, self._loci, self._missing = sheet, loci, missing
        self._numbers: dict[str, int] = {}
        self._known = np.full((len(loci), 4), -1, dtype=np.int32)
        self._tallies = np.zeros((len(loci), 4, 3), dtype=np.int32)
        self._spool = Spool(axis=1, fill=0)

    def label(self, text: str) -> int:
        """The number by which ``add`` knows the label in a cell."""
        if _NOT_A_VALUE.fullmatch(text):
            raise CellFault(f"{text!r} is not an allele")
        return self._numbers.setdefault(tidy(text), len(self._numbers))

    def add(self, labels: np.ndarray, lines: np.ndarray) -> None:
        """Take the (samples, loci, 2) labels of more samples."""
        loci = np.tile(np.arange(labels.shape[1], dtype=np.int32), (len(labels), 1))
        self._spool.append(self.slots(labels, loci, lines))

    def slots(self, labels: np.ndarray, loci: np.ndarray, lines: np.ndarray) -> np.ndarray:
        """Provisional (calls, rows, 2) slots for (rows, calls, 2) labels at (rows, calls) loci."""
        labels = np.ascontiguousarray(labels)
        slots = np.empty((*loci.shape[::-1], 2), dtype=np.uint8)
        stop = 0
        while (
            stop := number_alleles(labels, loci, lines, self._known, self._tallies, slots, stop)
        ) >= 0:
            width = self._known.shape[1]
            if width == _MOST_SLOTS:
                raise self._too_many(loci.flat[stop])
            more = (0, min(width, _MOST_SLOTS - width))
            self._known = np.pad(self._known, [(0, 0), more], constant_values=-1)
            self._tallies = np.pad(self._tallies, [(0, 0), more, (0, 0)])
        return slots

    def finish(self, slots: np.ndarray | None = None) -> xr.Dataset:
        """The calls and their labels, from what was added or from (loci, samples, 2) slots."""
        labels = np.array([*self._numbers], dtype=object)
        census = Census(
            self._sheet,
            self._loci,
            labels,
            self._known,
            *(self._tallies[..., tally] for tally in (SAME, DIFFERENT, FIRST_LINE)),
        )
        is_missing, attrs = find_missing(census, self._missing)
        new_slots, alleles = self._in_order(labels, is_missing)
        if alleles.shape[1] > MAX_ALLELES:
            raise self._too_many(int(np.argmax(alleles[:, -1] != "")))
        provisional = self._spool.finish() if slots is None else _as_lazy(slots)
        return xr.Dataset(
            {
                CALLS: (
                    CALL_DIMS,
                    _renumbered(provisional, new_slots.astype(np.int8)),
                ),
                "variant_id": ("variants", np.array(self._loci, dtype=object)),
                "variant_allele": (("variants", "alleles"), alleles),
            },
            attrs=attrs,
        )

    def _in_order(self, labels: np.ndarray, is_missing: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each slot's final index, and the labels in ascending order with spellings merged."""
        is_allele = ~is_missing & (labels != LONE)
        letters = "".join(labels[is_allele]).upper()
        if set(letters) <= set("ACGT") and set(letters) & set("GT"):  # bases, unlike A and a
            labels = np.array([label.upper() for label in labels], dtype=object)
        keys = [_sort_key(label) for label in labels]
        ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
        last = len(ranks)
        rank = np.append(np.where(is_allele, [ranks[key] for key in keys], last), last)[self._known]
        order = np.argsort(rank, axis=1, kind="stable")
        rank, known = (np.take_along_axis(part, order, axis=1) for part in (rank, self._known))
        is_first = (np.diff(rank, axis=1, prepend=-1) > 0) & (rank < last)
        index = np.cumsum(is_first, axis=1) - 1
        alleles = np.full((len(rank), max(index.max() + 1, 1)), "", dtype=object)
        alleles[np.nonzero(is_first)[0], index[is_first]] = labels[known[is_first]]
        no_allele = np.where((labels == LONE)[known], ABSENT, MISSING)
        new_slots = np.empty_like(index)
        np.put_along_axis(new_slots, order, np.where(rank < last, index, no_allele), axis=1)
        return new_slots, alleles

    def _too_many(self, locus: int) -> KinxrError:
        return KinxrError(
            f"{self._sheet.source}: {self._loci[locus]} has more than {MAX_ALLELES} alleles, "
            "which is the limit. Leave it out, or if it is a column that is no locus, use "
            "--first-locus or --last-locus."
        )


def _as_lazy(calls: np.ndarray) -> da.Array:
    return da.from_array(calls, call_chunks(calls.shape))


def _renumbered(slots: da.Array, new_slots: np.ndarray) -> da.Array:
    if slots.nbytes <= _SMALL_BYTES:  # once now is cheaper than at every pass over the calls
        values = BlockReader(slots).read(*map(np.arange, slots.shape[:2]))
        return _as_lazy(look_up(values, new_slots))
    return by_locus(look_up, slots, new_slots)


def tidy(text: str) -> str:
    """A label as it was before a spreadsheet made 133 into 133.0 or 1.33E+02, or 9.3 into 9,30."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    if _EXPONENT.fullmatch(text):
        text = repr(float(text.replace(",", ".")))
    decimal = _DECIMAL.fullmatch(text)
    return text if decimal is None else f"{decimal[1]}.{decimal[2]}".rstrip(".")


def _sort_key(label: str) -> tuple[float, str]:
    if label.replace(".", "", 1).isdecimal():
        return float(label), fold(label)
    return np.inf, label
