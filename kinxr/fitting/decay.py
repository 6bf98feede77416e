"""Measuring the segments that unrelated pairs share, from how r² falls along the map."""

import itertools

import numpy as np

from kinxr.cohorts.glimpse import evenly
from kinxr.execution.lazy import Lazy, call, node
from kinxr.execution.reader import read_small
from kinxr.fitting.redundancy import COMPARED_SAMPLES, Strangers
from kinxr.models.genotypes import Dosages
from kinxr.models.schema import INDEPENDENT
from kinxr.models.settings import STANDARD_ERRORS
from kinxr.rates.remote_segments import SHORT_AGE, RemoteSegments
from kinxr.scoring.aligned import AlignedCohort

_MOST_LOCI = 1536
# From second cousins on. Closer kin are classes of their own, and not unrelated.
_AGES = (3, 4, 5, 7, 10, SHORT_AGE)


def lazy_segments(aligned: AlignedCohort, samples: np.ndarray) -> Lazy[RemoteSegments]:
    """Among some samples, at the loci that pruning keeps for the linked likelihood."""
    if INDEPENDENT not in aligned.model:
        return node(RemoteSegments())
    kept, contig, cm = (
        read_small(aligned.model[name])[aligned.model_loci]
        for name in (INDEPENDENT, "variant_contig", "variant_cm")
    )
    loci = np.lexsort((cm, contig))
    loci = evenly(loci[(kept & np.isfinite(cm))[loci]], _MOST_LOCI)
    samples = evenly(samples, COMPARED_SAMPLES)
    if not len(loci) or not len(samples):
        return node(RemoteSegments())
    dosages = call(Dosages, aligned.genotypes.lazy, samples, aligned.population[samples])
    return call(_measure, call(Strangers.among, dosages, loci), loci, contig[loci], cm[loci] / 100)


def _measure(
    strangers: Strangers, loci: np.ndarray, contig: np.ndarray, morgans: np.ndarray
) -> RemoteSegments:
    found = strangers.read(loci, 1.0)
    is_judged = np.flatnonzero(found.rows.any(axis=1))
    found, contig, morgans = found.only(is_judged), contig[is_judged], morgans[is_judged]
    squares, same = np.square(found.rows @ found.rows.T), contig[:, None] == contig
    first, second = np.nonzero(np.triu(same, 1))
    # Loci on different chromosomes show what chance and ancestry give.
    apart = (float(squares[~same].sum()), int((~same).sum()))
    sureness = found.sureness[first] * found.sureness[second]
    return fit_decay(squares[first, second], morgans[second] - morgans[first], sureness, apart)


def fit_decay(
    squares: np.ndarray, morgans: np.ndarray, sureness: np.ndarray, apart: tuple[float, int]
) -> RemoteSegments:
    """By least squares, from the r² of pairs of loci, and the sum and number of unlinked ones.

    Segments of age t that cover a share e of a pair's genome add e exp(-2 t d) / 4 to r².
    """
    decays = [sureness * np.exp(-2 * age * morgans) / 4 for age in _AGES]
    design = np.column_stack([*decays, np.ones(len(squares))])
    normal, target = design.T @ design, design.T @ squares
    normal[-1, -1] += apart[1] / 2
    target[-1] += apart[0] / 2
    if target[-1] <= 0:
        return RemoteSegments()
    mean = target[-1] / normal[-1, -1]
    # A chance r² has a variance of twice its mean's square.
    best, found = target[-1] * mean + 2 * (STANDARD_ERRORS * mean) ** 2, RemoteSegments()
    short, level = len(_AGES) - 1, len(_AGES)
    for long, has_short in itertools.product(range(short), (False, True)):
        used = [long, short, level] if has_short else [long, level]
        own = np.linalg.lstsq(normal[used][:, used], target[used], rcond=None)[0]
        if (own >= 0).all() and (explained := own @ target[used]) > best:
            # Beyond a half, two copies would often be shared.
            shares = [float(f"{min(share, 0.5):.2g}") for share in (own[0], own[1] * has_short)]
            best, found = explained, RemoteSegments(shares[0], shares[1], _AGES[long])
    return found
