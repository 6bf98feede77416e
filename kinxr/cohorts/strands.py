"""Telling when two sources name a locus's alleles from opposite strands of the DNA."""

import re

import numpy as np

from kinxr.messages import counted, notice, some

_PAIRED = str.maketrans("ACGTacgt", "TGCAtgca")
BASES = re.compile(r"[ACGTacgt]+")


def _opposite(label: str) -> str:
    return label.translate(_PAIRED)[::-1]


def _sequences(labels: np.ndarray) -> set[str]:
    """A locus's alleles if all are spelt in bases, and otherwise none."""
    listed = {label.upper() for label in labels} - {"", "."}
    return listed if all(map(BASES.fullmatch, listed)) else set()


def on_strand_of(
    labels: np.ndarray, target: np.ndarray, ids: np.ndarray, sources: str
) -> tuple[np.ndarray, np.ndarray]:
    """(loci, alleles) labels as the target's strand spells them, and where that cannot be known.

    A/T and C/G read the same on both strands, so they are in doubt once any locus has turned.
    """
    flipped = np.zeros(len(labels), dtype=bool)
    in_common = np.zeros(len(labels), dtype=bool)
    for column in labels.T:
        in_common |= (column[:, None] == target).any(axis=1) & (column != "") & (column != ".")
    for locus in np.flatnonzero(~in_common & (labels[:, 0] != "") & (target[:, 0] != "")):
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
