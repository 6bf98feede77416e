"""From the allele labels in a table's cells to allele indices."""

import re
from collections.abc import Collection, Sequence

import dask.array as da
import numpy as np
import pandas as pd

from kinxr.cohorts.combine import renumber_alleles
from kinxr.io.spool import Spool
from kinxr.io.tables import NO_VALUE
from kinxr.labels import fold, pad_alleles
from kinxr.messages import KinxrError
from kinxr.schema import MAX_ALLELES, MISSING

_USUAL_CODES = frozenset(["?", "none", "--", "-1", "-9", "-99", "-999"])
# These mean "no call" in most files, and are an allele in some.
_DOUBTFUL_CODES = frozenset(["0", "-", "*", "n"])
_DECIMAL = re.compile(r"(-?\d+)[.,](\d*?)0*")


class AlleleCoder:
    """Numbers the alleles of each locus as blocks of samples stream past."""

    def __init__(self, name: str, loci: Sequence[str], missing: Collection[str] | None) -> None:
        self._name = name
        self._loci = loci
        self._guessing = missing is None
        stated = _USUAL_CODES | _DOUBTFUL_CODES if missing is None else map(fold, missing)
        self._missing = NO_VALUE | set(stated)
        self.missing_seen: set[str] = set()
        self._slots: list[dict[str, int]] = [{} for _ in loci]
        self._labels: list[list[str]] = [[] for _ in loci]
        self._calls = Spool(axis=1, fill=MISSING)
        self._n_with_allele = np.zeros(len(loci), dtype=np.int64)
        self._n_beside_allele: dict[str, np.ndarray] = {}

    def add(self, cells: np.ndarray) -> None:
        """Take (samples, loci, 2) labels."""
        codes, distinct = pd.factorize(cells.ravel())
        codes = codes.reshape(cells.shape)
        labels = [_tidy(text) for text in distinct]
        is_missing = np.array([fold(label) in self._missing for label in labels])
        self._tally_missing(codes, labels, is_missing)
        entries, keys = pd.factorize(
            (np.arange(cells.shape[1])[:, None] * len(labels) + codes).ravel()
        )
        slots = [
            MISSING if is_missing[code] else self._slot(locus, labels[code])
            for locus, code in (divmod(key, len(labels)) for key in keys.tolist())
        ]
        calls = np.array(slots, dtype=np.int8)[entries].reshape(cells.shape)
        self._calls.append(np.ascontiguousarray(calls.transpose(1, 0, 2)))

    def finish(self) -> tuple[da.Array, np.ndarray]:
        """The calls, and the (variants, alleles) labels in ascending order."""
        if self._guessing:
            self._refuse_doubtful_codes()
        ordered = [sorted(labels, key=_sort_key) for labels in self._labels]
        alleles = pad_alleles(ordered)
        new_slots = np.full(alleles.shape, MISSING, dtype=np.int8)
        for locus, labels in enumerate(self._labels):
            new_slots[locus, : len(labels)] = [ordered[locus].index(label) for label in labels]
        return renumber_alleles(self._calls.finish(), new_slots), alleles

    def _slot(self, locus: int, label: str) -> int:
        slots = self._slots[locus]
        slot = slots.setdefault(fold(label) if label.isdecimal() else label, len(slots))
        if slot == len(self._labels[locus]):
            if slot == MAX_ALLELES:
                raise KinxrError(
                    f"{self._name}: {self._loci[locus]} has more than {MAX_ALLELES} alleles, "
                    "which is the limit. Is it a locus?"
                )
            self._labels[locus].append(label)
        return slot

    def _tally_missing(self, codes: np.ndarray, labels: list[str], is_missing: np.ndarray) -> None:
        has_allele = ~is_missing[codes].all(axis=2)
        self._n_with_allele += has_allele.sum(axis=0)
        for code in np.flatnonzero(is_missing):
            self.missing_seen.add(labels[code])
            if (key := fold(labels[code])) in _DOUBTFUL_CODES:
                beside = ((codes == code).any(axis=2) & has_allele).sum(axis=0)
                self._n_beside_allele[key] = self._n_beside_allele.get(key, 0) + beside

    def _refuse_doubtful_codes(self) -> None:
        """Calls fail whole, so a code that often pairs with an allele is probably one itself."""
        alleles = {label for slots in self._slots for label in slots}
        for code, beside in self._n_beside_allele.items():
            if code == "0":
                indices = "1" in alleles and all(a.isdecimal() and len(a) < 3 for a in alleles)
                often = beside.sum() >= max(10, 0.12 * self._n_with_allele.sum())
                doubtful = indices and (often or (alleles == {"1"} and beside.any()))
            else:
                doubtful = (beside >= np.maximum(10, 0.15 * self._n_with_allele)).any()
            if doubtful:
                spelling = next(text for text in sorted(self.missing_seen) if fold(text) == code)
                raise KinxrError(
                    f"{self._name}: {spelling!r} stands beside an allele in {beside.sum():,} "
                    f"calls, as at {self._loci[int(beside.argmax())]}, so it may be an allele rather "
                    f"than a missing call. Use --missing NA if it is an allele, and "
                    f"--missing={spelling} if it is not."
                )


def _tidy(text: str) -> str:
    """A label as it was before a spreadsheet made 133 into 133.0, or 9.3 into 9,30."""
    text = text.strip()
    decimal = _DECIMAL.fullmatch(text)
    return text if decimal is None else f"{decimal[1]}.{decimal[2]}".rstrip(".")


def _sort_key(label: str) -> tuple[float, str]:
    return (float(label) if label.replace(".", "", 1).isdecimal() else np.inf), label
