"""A cohort's alleles: their labels and strands, and renumbering its calls to suit other labels."""

import re
from collections.abc import Callable

import dask.array as da
import numpy as np
import xarray as xr

from kinxr.cohorts.evidence import is_uncertain
from kinxr.execution.reader import BlockReader, read_text
from kinxr.labels import as_text, count_alleles, remembering
from kinxr.messages import KinxrError, counted, notice, some
from kinxr.schema import ABSENT, CALLS, MAX_ALLELES, MISSING

_PAIRED = str.maketrans("ACGTacgt", "TGCAtgca")
BASES = re.compile(r"[ACGTacgt]+")


def allele_labels(cohort: xr.Dataset, width: int | None = None) -> np.ndarray:
    """A cohort's (variants, alleles) labels. Alleles without labels are known by their index.

    Unless ``width`` says how many there may be, finding that out reads the calls.
    """
    if "variant_allele" in cohort:
        labels = read_text(cohort, "variant_allele")
        used = count_alleles(labels)
        if used.max() > MAX_ALLELES:
            locus = read_text(cohort, "variant_id")[used.argmax()]
            raise KinxrError(f"{locus} has {used.max()} alleles, and the limit is {MAX_ALLELES}.")
        return labels[:, : used.max()]
    if is_uncertain(cohort):
        width = int(np.sqrt(2 * cohort.sizes["genotypes"]))
    used = np.full(cohort.sizes["variants"], width or 1)
    if width is None:
        for loci, _, calls in BlockReader(cohort[CALLS].data).each_chunk():
            used[loci] = np.maximum(used[loci], calls.max(axis=(1, 2)).astype(int) + 1)
    slots = np.arange(used.max())
    return np.where(slots < used[:, None], as_text(slots), "")


def renumber_alleles(calls: da.Array, new_slots: np.ndarray) -> da.Array:
    """Calls in which allele ``a`` of each locus becomes ``new_slots[locus, a]``."""
    if ((new_slots == np.arange(new_slots.shape[1])) | (new_slots < 0)).all():
        return calls
    return by_locus(_renumber, calls, new_slots.astype(np.int8))


def by_locus(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray], calls: da.Array, table: np.ndarray
) -> da.Array:
    """The lazy calls that a function makes of each chunk and its loci's rows of a table."""
    rows = da.from_array(table, chunks=(calls.chunks[0], -1))
    meta = np.empty((0, 0, 0), np.int8)
    return da.blockwise(function, "vsp", calls, "vsp", rows, "va", concatenate=True, meta=meta)


def look_up(codes: np.ndarray, table: np.ndarray) -> np.ndarray:
    """``table[locus, code]`` for each of (loci, samples, ploidy) codes."""
    return np.stack([row.take(own) for row, own in zip(table, codes, strict=True)])


def _renumber(calls: np.ndarray, new_slots: np.ndarray) -> np.ndarray:
    # Read as bytes, the negative codes index the end of each row, where they stand for themselves.
    lookup = np.full((len(calls), 256), MISSING, dtype=np.int8)
    lookup[:, : new_slots.shape[1]], lookup[:, ABSENT] = new_slots, ABSENT
    return look_up(calls.astype(np.int8, copy=False).view(np.uint8), lookup)


def _opposite(label: str) -> str:
    return label.translate(_PAIRED)[::-1]


def _sequences(labels: np.ndarray) -> set[str]:
    """A locus's alleles if all are spelt in bases, and otherwise none."""
    listed = {label.upper() for label in labels} - {"", "."}
    return listed if all(map(BASES.fullmatch, listed)) else set()


@remembering
def _with_nothing_in_common(labels: np.ndarray, target: np.ndarray) -> np.ndarray:
    in_common = np.zeros(len(labels), dtype=bool)
    for column in labels.T:
        in_common |= (column[:, None] == target).any(axis=1) & (column != "") & (column != ".")
    return np.flatnonzero(~in_common & (labels[:, 0] != "") & (target[:, 0] != ""))


def on_strand_of(
    labels: np.ndarray, target: np.ndarray, ids: np.ndarray, sources: str
) -> tuple[np.ndarray, np.ndarray]:
    """(loci, alleles) labels as the target's strand spells them, and where that cannot be known.

    A/T and C/G read the same on both strands, so they are in doubt once any locus has turned.
    """
    flipped = np.zeros(len(labels), dtype=bool)
    for locus in _with_nothing_in_common(labels, target):
        own, other = _sequences(labels[locus]), _sequences(target[locus])
        turned = set(map(_opposite, own))
        if own and other and own.isdisjoint(other) and len(turned | other) > 1:
            flipped[locus] = turned <= other or turned >= other
    if not flipped.any():
        return labels, flipped
    in_doubt = np.zeros(len(labels), dtype=bool)
    for locus in np.flatnonzero(~flipped):
        own, other = _sequences(labels[locus]), _sequences(target[locus])
        both = own | other
        in_doubt[locus] = (
            bool(own and other) and len(both) > 1 and both == set(map(_opposite, both))
        )
    labels = labels.copy()
    labels[flipped] = np.vectorize(_opposite, otypes=[object])(labels[flipped])
    doubt = (
        f" Another {in_doubt.sum():,} ({some(ids[in_doubt], 3)}) read the same on both strands, as "
        "A/T and C/G do, so they cannot be lined up and are not used."
    )
    notice(
        f"{sources} have complementary alleles at {counted(flipped.sum(), 'locus', 'loci')} "
        f"({some(ids[flipped], 3)}), which are flipped to one strand.{doubt * bool(in_doubt.any())}"
    )
    return labels, in_doubt
