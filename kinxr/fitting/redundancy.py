"""Loci that repeat one another, and would count the same evidence twice.

Two loci are also correlated if the samples differ in ancestry or come in families. That is no
repetition, so r² is measured in unrelated samples, after their ancestry is taken out.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kinxr.cohorts.counts import Copies
from kinxr.execution.lazy import Lazy, call, gather
from kinxr.kernels.evidence.disequilibrium import normalise
from kinxr.models.families import kin_loads, probe_loci, thin_families
from kinxr.models.genotypes import Dosages
from kinxr.models.settings import LEVEL, STANDARD_ERRORS

COMPARED_SAMPLES = 512

_MOST_AXES = 16
# All pairs of loci are compared while they are so few, and beyond that ever nearer neighbours.
_COMPARISONS, _FEWEST_NEIGHBOURS = 2**25, 128
_PIECE_LOCI, _READ_LOCI, _TASK_LOCI = 256, 1024, 2**15


class Directions(NamedTuple):
    """Loci as (loci, samples) residual dosages of length 1, or 0 if they cannot be judged."""

    rows: np.ndarray
    freedom: np.ndarray
    kurtosis: np.ndarray
    """The sum of fourth powers beyond a normal row's: about 1 / carriers, if they are few."""
    sureness: np.ndarray
    """The share of the genotypes' variance that shows, despite missing calls and shallow reads."""
    places: np.ndarray

    def only(self, chosen: np.ndarray | slice) -> "Directions":
        return Directions(*(own[chosen] for own in self))

    def then(self, other: "Directions") -> "Directions":
        return Directions(*map(np.concatenate, zip(self, other, strict=True)))


class Repeats(NamedTuple):
    """For each locus, its highest r² with one that is kept, that locus or -1, and the verdict."""

    r2: np.ndarray
    partner: np.ndarray
    is_repeat: np.ndarray


@dataclass(frozen=True)
class Strangers:
    """Some samples that are not kin, and the (samples, axes) along which their ancestry varies."""

    dosages: Dosages
    axes: np.ndarray

    @classmethod
    def among(cls, dosages: Dosages, order: np.ndarray) -> "Strangers":
        """``order`` lists the loci along the map, or else the file."""
        copies = probe_loci(dosages, order)
        kept = thin_families(kin_loads(copies, dosages.population))
        dosages = dosages.among(kept)
        return cls(dosages, ancestry_axes(dosages.centred(Copies(*(c[:, kept] for c in copies)))))

    def read(self, places: np.ndarray, max_r2: float) -> Directions:
        source = self.dosages
        copies = Copies(*map(np.vstack, zip(*map(source.read, source.blocks(places)), strict=True)))
        rows = source.centred(copies)
        total = np.einsum("ls,ls->l", rows, rows)
        if self.axes.size:
            rows -= (rows @ self.axes) @ self.axes.T * copies.called
        # What is left of a locus that mostly repeats the ancestry is the error of the axes.
        rows[normalise(rows) <= np.maximum((1 - max_r2) * total, 1e-6)] = 0
        fitted = len(np.unique(source.population)) + self.axes.shape[1]
        n_called, squares = copies.called.sum(axis=1, dtype=np.int32), np.square(rows)
        freedom = np.maximum(n_called - fitted, 1)
        kurtosis = np.maximum(np.einsum("ls,ls->l", squares, squares) - 3 / freedom, 0)
        mean = (copies.dosage * copies.called).sum(axis=1) / np.maximum(n_called, 1)
        whole = np.maximum(rows.shape[1] * mean * (1 - mean / 2), 1e-6)
        return Directions(rows, freedom, kurtosis, np.minimum(total / whole, 1), places)


def ancestry_axes(centred: np.ndarray) -> np.ndarray:
    """Those leading components of the first half of the loci that the second half shows too.

    Noise is not repeated, and nor is one long block of disequilibrium, such as an inversion.
    """
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    first, second = np.array_split((centred / np.maximum(lengths, 1e-6))[lengths[:, 0] > 1e-3], 2)
    n_samples = centred.shape[1]
    if len(second) < 2:
        return np.zeros((n_samples, 0), np.float32)
    axes = np.linalg.eigh(first.T @ first)[1][:, -_MOST_AXES:]
    # Samples differ in variance, so an axis is set against the same weights with random signs.
    excess = np.square(second @ axes) - np.square(second) @ np.square(axes)
    error = excess.std(axis=0) / math.sqrt(len(second))
    return axes[:, excess.mean(axis=0) > STANDARD_ERRORS * error]


def lazy_repeats(
    strangers: Lazy[Strangers], order: np.ndarray, information: np.ndarray, max_r2: float
) -> Lazy[Repeats]:
    """Among some loci in order, each with how much it tells. The results are in that order."""
    window = max(_COMPARISONS // len(order), _FEWEST_NEIGHBOURS)
    surprise = math.log(len(order) * min(window, len(order)) / LEVEL)
    rule = _Rule(max_r2, surprise, window)
    runs = np.array_split(np.arange(len(order)), -(-len(order) // _TASK_LOCI))
    parts = [call(_repeats, strangers, order[run], information[run], rule) for run in runs]
    return call(_joined, gather(parts))


def _joined(parts: list[Repeats]) -> Repeats:
    return Repeats(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class _Rule:
    max_r2: float
    surprise: float
    """Minus the log of the chance at which a correlation is believed."""
    window: int

    def links(self, r: np.ndarray, rows: Directions, columns: Directions) -> np.ndarray:
        """Which of the (rows, columns) correlations are both high and beyond chance."""
        links = np.square(r) > self.max_r2
        a, b = np.divmod(np.flatnonzero(links), links.shape[1])
        freedom = np.maximum(rows.freedom[a], columns.freedom[b])
        step = np.sqrt(rows.kurtosis[a] * columns.kurtosis[b])
        links[a, b] = surprise_of(r[a, b], freedom, step) > self.surprise
        return links


def surprise_of(r: np.ndarray, freedom: np.ndarray, step: np.ndarray) -> np.ndarray:
    """About minus the log of the chance that independent loci are so correlated.

    Two rare alleles meet in the same few samples far more often than a normal tail allows. This
    is the tail of a Poisson count with the correlation's variance, which moves by ``step``.
    """
    ratio = np.maximum(np.abs(r) * step * freedom, 1e-4).astype(float)
    return freedom * r**2 * ((1 + ratio) * np.log1p(ratio) - ratio) / ratio**2


def _repeats(
    strangers: Strangers, places: np.ndarray, information: np.ndarray, rule: _Rule
) -> Repeats:
    """A window's loci are taken from the most informative down, after those kept from the last."""
    found = Repeats(np.zeros(len(places)), np.full(len(places), -1), np.zeros(len(places), bool))
    held, step = None, rule.window * max(_READ_LOCI // rule.window, 1)
    for start in range(0, len(places), rule.window):
        if start % step == 0:
            batch = strangers.read(places[start : start + step], rule.max_r2)
        window = slice(start, start + rule.window)
        loci = batch.only(slice(start % step, start % step + rule.window))
        held = loci.only(slice(0)) if held is None else held
        n_earlier, ranks = len(held.rows), np.argsort(-information[window], kind="stable")
        for chosen in np.split(ranks, range(_PIECE_LOCI, len(ranks), _PIECE_LOCI)):
            piece = loci.only(chosen)
            own = _judge(piece, held.then(piece), rule)
            for whole, part in zip(found, own, strict=True):
                whole[start + chosen] = part
            held = held.then(piece.only(~own.is_repeat))
        held = held.only(slice(n_earlier, None))
    return found


def _judge(piece: Directions, pool: Directions, rule: _Rule) -> Repeats:
    """Each locus of a piece against those kept before it in a pool, which ends with the piece."""
    r, n_new = piece.rows @ pool.rows.T, len(piece.rows)
    r[:, -n_new:] = np.tril(r[:, -n_new:], -1)
    links, kept = rule.links(r, piece, pool), np.ones(len(pool.rows), dtype=bool)
    for row in np.flatnonzero(links.any(axis=1)):
        kept[row - n_new] = not (links[row] & kept).any()
    squares = np.square(r) * kept
    best = squares.argmax(axis=1)
    r2 = np.minimum(squares[np.arange(n_new), best], 1)
    return Repeats(r2, np.where(r2 > 0, pool.places[best], -1), ~kept[-n_new:])
