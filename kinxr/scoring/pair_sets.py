"""Which pairs are compared."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from kinxr.cohorts.alignment import align
from kinxr.cohorts.cohort import as_cohort
from kinxr.cohorts.combine import stack_samples, with_same_evidence
from kinxr.cohorts.consistency import check_counted_alleles
from kinxr.cohorts.evidence import (
    diploid_calls,
    is_uncertain,
    without_polyploid_calls,
)
from kinxr.cohorts.identity import FAMILY, individual_ids, named_alike
from kinxr.cohorts.selection import Selection, find_samples, select_samples
from kinxr.execution.chunks import split_along_chunks
from kinxr.execution.reader import BlockReader, read_small, read_text
from kinxr.io.pair_lists import PairList, read_pair_names
from kinxr.labels import positions
from kinxr.messages import KinxrError, counted, notice, some
from kinxr.schema import BATCH, CALLS, EVIDENCE

Group: TypeAlias = Selection | xr.Dataset
"""Some samples of the cohort, or a cohort of its own."""


@dataclass(frozen=True)
class PairBlock:
    """Every query against every target, or with ``triangle`` each two of one set of samples.

    One that is small enough for a task is a *tile*.
    """

    population: int
    queries: np.ndarray
    targets: np.ndarray
    triangle: bool = False

    @property
    def n_pairs(self) -> int:
        n = len(self.queries)
        return n * (n - 1) // 2 if self.triangle else n * len(self.targets)

    @property
    def sides(self) -> list[np.ndarray]:
        return [self.queries] if self.triangle else [self.queries, self.targets]

    @property
    def samples(self) -> np.ndarray:
        return np.concatenate(self.sides)

    def pairs_at(self, queries: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The (pairs, 2) samples at some positions among the queries and the targets."""
        return np.stack([self.queries[queries], self.targets[targets]], 1, dtype=np.int32)


@dataclass(frozen=True)
class PairBatch:
    """Listed pairs or trios of one population, among few enough samples to read at once."""

    population: int
    pairs: np.ndarray

    def __len__(self) -> int:
        return len(self.pairs)

    @functools.cached_property
    def samples(self) -> np.ndarray:
        return np.unique(self.pairs)

    @functools.cached_property
    def columns(self) -> np.ndarray:
        """Where the (2, pairs) members stand among the ``samples``."""
        return np.ascontiguousarray(np.searchsorted(self.samples, self.pairs.T), np.uint32)


def by_population(blocks: list[PairBlock]) -> dict[int, list[PairBlock]]:
    """The blocks of each population that has any, in the order of the populations."""
    numbers = sorted({block.population for block in blocks})
    return {number: [own for own in blocks if own.population == number] for number in numbers}


def count_pairs(blocks: list[PairBlock]) -> int:
    return sum(block.n_pairs for block in blocks)


def population_of_pairs(population: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Each pair's, or -1 where its members have none in common."""
    own = population[pairs.T]
    return np.where((own == own[0]).all(axis=0), own[0], -1)


@dataclass(frozen=True)
class PairSet:
    """Each of the ``first`` samples of a cohort against each of the ``second``."""

    cohort: xr.Dataset
    first: np.ndarray
    second: np.ndarray
    is_stacked: bool = False
    """Whether the cohort is two cohorts joined, in which a sample may appear twice."""
    common_evidence: str | None = None
    """The first kind that both of those hold."""
    required: np.ndarray | None = None
    """If given, a pair is compared only if one of its members is among these."""

    @classmethod
    def of(
        cls,
        cohort: xr.Dataset,
        between: Sequence[Group] | None = None,
        within: Group | None = None,
        against: xr.Dataset | None = None,
    ) -> "PairSet":
        if sum(option is not None for option in (between, within, against)) > 1:
            raise KinxrError("Give only one of between, within and against.")
        if against is not None:
            between = (cohort, against)
        if isinstance(within, xr.Dataset):
            cohort, within = within, None
        cohort = without_polyploid_calls(as_cohort(cohort))
        if between is None:
            everyone = np.arange(cohort.sizes["samples"])
            chosen = everyone if within is None else select_samples(cohort, within)
            return cls(cohort, chosen, chosen)
        if isinstance(between, str | xr.Dataset) or len(between) != 2:
            raise KinxrError("between takes two groups, such as ('stage=adult', 'stage=juvenile').")
        if not any(isinstance(group, xr.Dataset) for group in between):
            return cls(cohort, *(select_samples(cohort, group) for group in between))  # type: ignore[arg-type]
        return cls._of_two([_as_own_cohort(cohort, group) for group in between])

    @classmethod
    def _of_two(cls, cohorts: list[xr.Dataset]) -> "PairSet":
        cohorts = named_alike(list(map(without_polyploid_calls, cohorts)))
        for cohort in cohorts:
            if not is_uncertain(cohort):
                diploid_calls(cohort)
        loci = [read_text(cohort, "variant_id") for cohort in cohorts]
        alignment = align(cohorts, shared_only=True)
        if not (n_shared := len(alignment.records)):
            raise KinxrError(
                f"The two cohorts have no locus in common. One has {some(loci[0], 3)}; "
                f"the other has {some(loci[1], 3)}."
            )
        if n_shared < max(map(len, loci)):
            notice(
                f"The two cohorts share {n_shared:,} of {len(loci[0]):,} and {len(loci[1]):,} loci."
            )
        common = [name for name in EVIDENCE if all(name in cohort for cohort in cohorts)]
        stacked = stack_samples(with_same_evidence(cohorts), alignment)
        first, second = np.split(np.arange(stacked.sizes["samples"]), [cohorts[0].sizes["samples"]])
        return cls(stacked, first, second, True, next(iter(common), None))

    def identities(self) -> np.ndarray:
        """The ``second``, with any that both cohorts hold at its place among the ``first``.

        Such a sample has the same id and the same calls in both.
        """
        ids = read_text(self.cohort, "sample_id")
        namesake = positions(ids[self.second], ids[self.first])
        named = np.flatnonzero(namesake >= 0)
        if not self.is_stacked or not len(named):
            return self.second
        same = np.zeros(len(named), dtype=bool)
        if name := self.common_evidence:
            same = _have_same_calls(
                self.cohort[name], self.first[namesake[named]], self.second[named]
            )
        if same.any():
            notice(f"{counted(same.sum(), 'sample')} in both cohorts; none is paired with itself.")
        if not same.all():
            notice(
                f"{counted((~same).sum(), 'id')} in both cohorts with other calls, taken as "
                f"different samples: {some(ids[self.second[named[~same]]])}."
            )
        second = self.second.copy()
        second[named[same]] = self.first[namesake[named[same]]]
        return second

    def for_search(self) -> "PairSet":
        """The same pairs, but for those of a sample with itself in another cohort."""
        if not self.is_stacked:
            return self
        check_counted_alleles(self.cohort, [self.first, self.second])
        return replace(self, second=np.sort(self.identities()))

    def of_last_batch(self) -> "PairSet":
        """Only the pairs that have a member in the batch that was appended last."""
        if BATCH not in self.cohort or self.is_stacked:
            raise KinxrError("Only a store to which a batch was appended has new samples.")
        batches = read_small(self.cohort[BATCH])
        return self.involving(np.flatnonzero(batches == batches.max()))

    def involving(self, samples: np.ndarray) -> "PairSet":
        """Only the pairs that have a member among some samples."""
        return replace(self, required=samples)

    @property
    def samples(self) -> np.ndarray:
        return np.union1d(self.first, self.second)

    def members(self, pairs: np.ndarray) -> dict[str, Any]:
        """The variables ``sample_0`` and ``sample_1`` of some (pairs, 2) positions."""
        ids = read_text(self.cohort, "sample_id")
        return {f"sample_{side}": ("pairs", ids[own]) for side, own in enumerate(pairs.T)}

    def blocks(self, population: np.ndarray | None = None) -> list[PairBlock]:
        """The pairs, each once and within a population, as a few rectangles and triangles."""
        if population is None:
            population = np.zeros(self.cohort.sizes["samples"], dtype=int)
        blocks = []
        for number in range(population.max() + 1):
            first, second = (side[population[side] == number] for side in (self.first, self.second))
            both = np.intersect1d(first, second, assume_unique=True)
            blocks += [
                PairBlock(number, _without(first, both), second),
                PairBlock(number, both, _without(second, both)),
                PairBlock(number, both, both, triangle=True),
            ]
        if self.required is not None:
            blocks = [part for block in blocks for part in _involving(block, self.required)]
        return [block for block in blocks if block.n_pairs]

    def comparable(self, population: np.ndarray) -> list[PairBlock]:
        """The ``blocks``, of which there must be one, with notice of the pairs that they lack."""
        blocks = self.blocks(population)
        if not blocks:
            raise KinxrError("There are no two samples of one population to compare.")
        if across := count_pairs(self.blocks()) - count_pairs(blocks):
            notice(f"Not compared: {counted(across, 'pair')} whose members share no population.")
        return blocks


def oriented(pairs: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Pairs with a member of the first group first, in cohort order where either would do."""
    low, high = np.sort(pairs, axis=1).T
    forward = np.isin(low, first) & np.isin(high, second)
    return np.column_stack([np.where(forward, low, high), np.where(forward, high, low)])


def _without(samples: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.setdiff1d(samples, others, assume_unique=True)


def _involving(block: PairBlock, required: np.ndarray) -> list[PairBlock]:
    queries, targets = (np.intersect1d(side, required) for side in (block.queries, block.targets))
    return [
        replace(block, queries=queries, targets=targets if block.triangle else block.targets),
        PairBlock(block.population, _without(block.queries, required), targets),
    ]


def _as_own_cohort(cohort: xr.Dataset, group: Group) -> xr.Dataset:
    if isinstance(group, xr.Dataset):
        return as_cohort(group)
    return cohort.isel(samples=select_samples(cohort, group))


def _have_same_calls(evidence: xr.DataArray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    reader = BlockReader(evidence.data)
    same = np.ones(len(left), dtype=bool)
    for part in np.array_split(np.arange(len(left)), len(left) // 4096 + 1):
        for loci in split_along_chunks(np.arange(reader.shape[0]), reader.chunks[0], 2048):
            if (undecided := part[same[part]]).size:
                one, other = (reader.read(loci, side[undecided]) for side in (left, right))
                alike = ((one == other) | (np.isnan(one) & np.isnan(other))).all(axis=2)
                if evidence.name == CALLS:
                    alike |= (one == other[:, :, ::-1]).all(axis=2)
                same[undecided] = alike.all(axis=0)
    return same


def find_pairs(pair_set: PairSet, pair_list: PairList) -> np.ndarray:
    """The (pairs, 2) positions of listed pairs. Between two cohorts, one comes from each."""
    known = {*read_text(pair_set.cohort, "sample_id"), *individual_ids(pair_set.cohort)}
    names = read_pair_names(pair_list, known)
    sides = (pair_set.first, pair_set.second)
    labels = pair_set.cohort[
        [name for name in ("sample_id", "sample_name", FAMILY) if name in pair_set.cohort]
    ]
    try:
        found = [
            side[find_samples(labels.isel(samples=side), *names[:, member::2].T)]
            for member, side in enumerate(sides)
        ]
    except KinxrError as error:
        where = pair_list if isinstance(pair_list, str | os.PathLike) else "The list of pairs"
        raise KinxrError(f"{where}: {error}") from None
    return np.column_stack(found).astype(np.int64)
