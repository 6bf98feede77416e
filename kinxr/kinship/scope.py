"""Which pairs are compared."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from kinxr.cohorts.alignment import align
from kinxr.cohorts.cohort import as_cohort
from kinxr.cohorts.combine import stack_samples
from kinxr.cohorts.consistency import check_counted_alleles
from kinxr.cohorts.evidence import (
    diploid_calls,
    evidence_names,
    is_uncertain,
    without_polyploid_calls,
)
from kinxr.cohorts.identity import FAMILY, individual_ids, named_alike
from kinxr.cohorts.selection import Selection, find_samples, select_samples
from kinxr.execution.reader import BlockReader
from kinxr.execution.small import read_text
from kinxr.execution.tiling import split_along_chunks
from kinxr.io.pair_lists import PairList, read_pair_names
from kinxr.kinship.regions import Region
from kinxr.labels import positions
from kinxr.messages import KinxrError, counted, notice, some

Group: TypeAlias = Selection | xr.Dataset
"""Some samples of the cohort, or a cohort of its own."""


@dataclass(frozen=True)
class Scope:
    """Each of the ``first`` samples of a cohort against each of the ``second``."""

    cohort: xr.Dataset
    first: np.ndarray
    second: np.ndarray
    is_stacked: bool = False
    """Whether the cohort is two cohorts joined, in which a sample may appear twice."""
    required: np.ndarray | None = None
    """If given, a pair is compared only if one of its members is among these."""

    @classmethod
    def of(
        cls,
        cohort: xr.Dataset,
        between: Sequence[Group] | None = None,
        within: Group | None = None,
        against: xr.Dataset | None = None,
    ) -> "Scope":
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
    def _of_two(cls, cohorts: list[xr.Dataset]) -> "Scope":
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
        stacked = stack_samples(cohorts, alignment)
        first, second = np.split(np.arange(stacked.sizes["samples"]), [cohorts[0].sizes["samples"]])
        return cls(stacked, first, second, is_stacked=True)

    def without_twins(self) -> "Scope":
        """Count as one any sample that both cohorts hold, with the same id and the same calls."""
        ids = read_text(self.cohort, "sample_id")
        namesake = positions(ids[self.second], ids[self.first])
        named = np.flatnonzero(namesake >= 0)
        if self.is_stacked:
            check_counted_alleles(self.cohort, [self.first, self.second])
        if not self.is_stacked or not len(named):
            return self
        same = _have_same_calls(self.cohort, self.first[namesake[named]], self.second[named])
        if same.any():
            notice(f"{counted(same.sum(), 'sample')} in both cohorts; none is paired with itself.")
        if not same.all():
            notice(
                f"{counted((~same).sum(), 'id')} in both cohorts with other calls, taken as "
                f"different samples: {some(ids[self.second[named[~same]]])}."
            )
        second = self.second.copy()
        second[named[same]] = self.first[namesake[named[same]]]
        return replace(self, second=np.sort(second))

    def involving(self, samples: np.ndarray) -> "Scope":
        """Only the pairs that have a member among some samples."""
        return replace(self, required=samples)

    @property
    def samples(self) -> np.ndarray:
        return np.union1d(self.first, self.second)

    def members(self, pairs: np.ndarray) -> dict[str, Any]:
        """The variables ``sample_0`` and ``sample_1`` of some (pairs, 2) positions."""
        ids = read_text(self.cohort, "sample_id")
        return {f"sample_{side}": ("pairs", ids[own]) for side, own in enumerate(pairs.T)}

    def regions(self, population: np.ndarray | None = None) -> list[Region]:
        """The pairs, each once and within a population, as a few rectangles and triangles."""
        if population is None:
            population = np.zeros(self.cohort.sizes["samples"], dtype=int)
        regions = []
        for number in range(population.max() + 1):
            first, second = (side[population[side] == number] for side in (self.first, self.second))
            both = np.intersect1d(first, second, assume_unique=True)
            regions += [
                Region(number, _without(first, both), second),
                Region(number, both, _without(second, both)),
                Region(number, both, both, triangle=True),
            ]
        if self.required is not None:
            regions = [part for region in regions for part in _involving(region, self.required)]
        return [region for region in regions if region.n_pairs]


def _without(samples: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.setdiff1d(samples, others, assume_unique=True)


def _involving(region: Region, required: np.ndarray) -> list[Region]:
    queries, targets = (np.intersect1d(side, required) for side in (region.queries, region.targets))
    return [
        replace(region, queries=queries, targets=targets if region.triangle else region.targets),
        Region(region.population, _without(region.queries, required), targets),
    ]


def _as_own_cohort(cohort: xr.Dataset, group: Group) -> xr.Dataset:
    if isinstance(group, xr.Dataset):
        return as_cohort(group)
    return cohort.isel(samples=select_samples(cohort, group))


def _have_same_calls(cohort: xr.Dataset, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    reader = BlockReader(cohort[evidence_names(cohort)[0]].data)
    same = np.ones(len(left), dtype=bool)
    for part in np.array_split(np.arange(len(left)), len(left) // 4096 + 1):
        for loci in split_along_chunks(np.arange(reader.shape[0]), reader.chunks[0], 2048):
            if (undecided := part[same[part]]).size:
                one, other = (reader.read(loci, side[undecided]) for side in (left, right))
                alike = ((one == other) | (np.isnan(one) & np.isnan(other))).all(axis=2)
                if not is_uncertain(cohort):
                    alike |= (one == other[:, :, ::-1]).all(axis=2)
                same[undecided] = alike.all(axis=0)
    return same


def find_pairs(scope: Scope, pair_list: PairList) -> np.ndarray:
    """The (pairs, 2) positions of listed pairs. Between two cohorts, one comes from each."""
    known = {*read_text(scope.cohort, "sample_id"), *individual_ids(scope.cohort)}
    names = read_pair_names(pair_list, known)
    sides = (scope.first, scope.second)
    labels = scope.cohort[
        [name for name in ("sample_id", "sample_name", FAMILY) if name in scope.cohort]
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
