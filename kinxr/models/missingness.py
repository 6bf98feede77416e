"""A cohort's pattern of missing calls, summarised by a few weighted samples or pairs.

The worst are kept one by one, because a few poor samples can cause nearly all false positives.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import xarray as xr

from kinxr.cohorts.counts import CallCounts, Tally
from kinxr.execution.lazy import Lazy, call, node
from kinxr.execution.reader import BlockReader
from kinxr.models.ancestry_overlap import AncestryOverlap
from kinxr.models.genotypes import LazyGenotypes
from kinxr.models.schema import EVIDENCE_CLASSES

Representatives = tuple[np.ndarray, np.ndarray]
"""The (populations, patterns) samples that stand for all, and for how many each stands."""

SAMPLE_PATTERNS = 64
_PAIR_PATTERNS, _FEWEST_PAIR_PATTERNS = 64, 6
_PATTERN_LOCI = 2**16


@dataclass(frozen=True)
class Patterns:
    """Which loci are called under each pattern, and how many samples or pairs it stands for."""

    called: np.ndarray
    weights: np.ndarray
    worth: np.ndarray | None = None
    """How many typical calls one of each sample's is worth, if samples differ."""
    ancestry: np.ndarray | None = None
    """The (patterns, components) ancestry of such samples."""

    @classmethod
    def complete(cls, n_loci: int) -> "Patterns":
        return cls(np.ones((1, n_loci), dtype=bool), np.ones(1))


class Ancestries(NamedTuple):
    """What gives the patterns of unrelated pairs, which unlike kin may be of two ancestries."""

    groups: list[tuple[Patterns, Patterns | None]]
    overlap: AncestryOverlap


def thinned(called: np.ndarray, share: float | np.ndarray) -> np.ndarray:
    """An even share of the calls in each row."""
    reached = np.floor(np.cumsum(called, axis=-1) * np.minimum(share, 1) + 0.5)
    return np.diff(reached, axis=-1, prepend=0) > 0


def representatives(
    n_called: np.ndarray, weights: np.ndarray, limit: int
) -> tuple[np.ndarray, np.ndarray]:
    """At most ``limit`` items that stand for all, and the weight that each stands for."""
    if len(n_called) <= limit:
        return np.arange(len(n_called)), weights
    order = np.argsort(n_called, kind="stable")
    counts, reached = n_called[order], np.cumsum(weights[order])
    # Strata end at even steps of the count, of the weight, and of the weight's logarithm.
    steps = limit // 3
    by_count = np.linspace(np.sqrt(counts[0]), np.sqrt(counts[-1]), steps + 1)[1:-1] ** 2
    by_weight = [
        space(reached[0], reached[-1], steps, endpoint=False)
        for space in (np.linspace, np.geomspace)
    ]
    ends = [
        np.searchsorted(counts, by_count, "right"),
        np.searchsorted(reached, np.hstack(by_weight), "right"),
    ]
    cuts = np.unique(np.hstack([0, *ends, len(order)]))
    bounds = np.append(0, reached)[cuts]
    middles = np.searchsorted(reached, (bounds[:-1] + bounds[1:]) / 2)
    return order[middles], np.diff(bounds)


def pair_patterns(
    groups: list[tuple[Patterns, Patterns | None]], overlap: AncestryOverlap | None = None
) -> Patterns:
    """The patterns of the pairs between two sets of samples, or within one, for several groups.

    With an ``overlap``, pairs of unlike ancestry have fewer loci.
    """
    listed: list[tuple[np.ndarray, np.ndarray]] = []
    counts, weights = [], []
    for first, second in groups:
        other = second or first
        shared = _count_shared(first.called, other.called)
        n_pairs = np.outer(first.weights, other.weights) if second else _pairs_within(first)
        rows, columns = np.nonzero(n_pairs)
        listed += [(first.called[a], other.called[b]) for a, b in zip(rows, columns, strict=True)]
        worth = _worth_of_pairs(first, other, rows, columns, overlap)
        counts.append(np.minimum(np.rint(shared[rows, columns] * worth), len(first.called.T)))
        weights.append(n_pairs[rows, columns])
    n_loci = groups[0][0].called.shape[1]
    if not listed:
        return Patterns.complete(n_loci)
    n_shared, weight = np.concatenate(counts), np.concatenate(weights)
    is_complete = n_shared == n_loci
    limit = _PAIR_PATTERNS
    if np.ptp(n_shared) < 0.1 * n_loci:  # many loci and even quality make the patterns alike
        limit = int(np.clip(_PATTERN_LOCI // n_loci, _FEWEST_PAIR_PATTERNS, _PAIR_PATTERNS))
    partial = np.flatnonzero(~is_complete)
    chosen, chosen_weights = representatives(n_shared[partial], weight[partial], limit)
    called = [
        _with_so_many(np.logical_and(*listed[pair]), n_shared[pair]) for pair in partial[chosen]
    ]
    if is_complete.any():
        called.append(np.ones(n_loci, dtype=bool))
        chosen_weights = np.append(chosen_weights, weight[is_complete].sum())
    _, firsts, same = np.unique(
        np.packbits(called, axis=1), axis=0, return_index=True, return_inverse=True
    )
    return Patterns(np.array(called)[firsts], np.bincount(same, chosen_weights))


def _worth_of_pairs(
    first: Patterns,
    second: Patterns,
    rows: np.ndarray,
    columns: np.ndarray,
    overlap: AncestryOverlap | None,
) -> np.ndarray:
    worth = np.ones(len(rows))
    if first.worth is not None and second.worth is not None:
        worth = first.worth[rows] * second.worth[columns]
    if overlap and first.ancestry is not None and second.ancestry is not None:
        both = np.vstack([first.ancestry, second.ancestry])
        worth *= overlap.of_pairs(both, np.array([rows, len(first.ancestry) + columns]))
    return worth


def _with_so_many(called: np.ndarray, count: float) -> np.ndarray:
    """A pattern with some of its calls taken away, or some of its gaps filled."""
    if count <= (n_called := called.sum()):
        return thinned(called, count / max(n_called, 1))
    return called | thinned(~called, (count - n_called) / (len(called) - n_called))


def _count_shared(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    others = np.packbits(second, axis=1)
    return np.array(
        [np.bitwise_count(own & others).sum(axis=1) for own in np.packbits(first, axis=1)]
    )


def _pairs_within(samples: Patterns) -> np.ndarray:
    """The number of pairs that each two representatives stand for."""
    weights, counts = samples.weights, samples.called.sum(axis=1)
    n_pairs = np.triu(np.outer(weights, weights), 1)
    # Two samples of one stratum lack different loci, so its nearest neighbour stands in for one.
    gaps = np.abs(counts[:, None] - counts) + np.diag(np.full(len(counts), np.inf))
    nearest = np.where(
        gaps.min(axis=1) <= samples.called.shape[1] - counts,
        gaps.argmin(axis=1),
        np.arange(len(counts)),
    )
    np.add.at(n_pairs, (np.arange(len(counts)), nearest), weights * (weights - 1) / 2)
    return n_pairs


def pattern_variables(genotypes: LazyGenotypes, population: np.ndarray) -> dict[str, Any]:
    """The lazy variables in which a model keeps its hard calls' pattern, for each population."""
    chosen = lazy_representatives(genotypes, population, population.max() + 1)
    called = da.blockwise(
        _read_called, "gvp", da.from_array(genotypes.loci, chunks=2**14), "v",
        chosen, None, node(genotypes.reader), None,
        new_axes={"g": population.max() + 1, "p": SAMPLE_PATTERNS}, meta=np.empty((0, 0, 0), bool),
    )  # fmt: skip
    return as_pattern_variables(called, chosen)


def as_pattern_variables(called: da.Array, chosen: Lazy[Representatives]) -> dict[str, Any]:
    weights = da.from_delayed(chosen[1], called.shape[::2], float)
    return {
        "pattern_called": (("populations", "variants", "patterns"), called),
        "pattern_samples": (("populations", "patterns"), weights),
    }


def lazy_representatives(
    genotypes: LazyGenotypes, population: np.ndarray, n_groups: int
) -> Lazy[Representatives]:
    return call(_choose_samples, genotypes.counting(Tally(population)).counts, population, n_groups)


def _choose_samples(counts: CallCounts, population: np.ndarray, n_groups: int) -> Representatives:
    n_called, shape = counts.n_called, (n_groups, SAMPLE_PATTERNS)
    samples, weights = np.zeros(shape, dtype=int), np.zeros(shape)
    for number in range(shape[0]):
        members = np.flatnonzero(population == number)
        chosen, stands_for = representatives(n_called[members], np.ones(len(members)), shape[1])
        samples[number, : len(chosen)], weights[number, : len(chosen)] = members[chosen], stands_for
    return samples, weights


def _read_called(loci: np.ndarray, chosen: Representatives, calls: BlockReader) -> np.ndarray:
    called = (calls.read(loci, chosen[0].ravel()) >= 0).all(axis=2)
    return called.reshape(len(loci), *chosen[0].shape).transpose(1, 0, 2)


def without_calls(model: xr.Dataset) -> xr.Dataset:
    """A model without what it knows of its own cohort's missing calls and depth."""
    patterns = [name for name in model.data_vars if str(name).startswith("pattern_")]
    return model.drop_vars([*patterns, EVIDENCE_CLASSES], errors="ignore")
