"""The options of a search, checked before any work is done."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import xarray as xr

from kinxr.checks import check_positive, check_whole, is_number
from kinxr.execution.budget import process_memory
from kinxr.io.pair_lists import PairList
from kinxr.messages import KinxrError, notice
from kinxr.scoring.pair_sets import Group, PairSet
from kinxr.scoring.screening.choosing import Needs

_LISTED_SHARE, _LISTED_PAIRS = 0.01, (5_000_000, 100_000_000)


class SearchOptions(TypedDict, total=False):
    """The options of ``pairs``, for the functions that pass them on."""

    threshold: float | None
    best: int | None
    between: Sequence[Group] | None
    within: Group | None
    against: xr.Dataset | None
    new: bool
    pair_list: PairList | None
    histogram: bool | float
    max_pairs: int | None
    seed: int
    linked: bool
    screen: float | None


@dataclass(frozen=True)
class Request:
    """The keyword arguments of ``pairs``."""

    threshold: float | None = None
    best: int | None = None
    between: Sequence[Group] | None = None
    within: Group | None = None
    against: xr.Dataset | None = None
    new: bool = False
    pair_list: PairList | None = None
    histogram: bool | float = False
    max_pairs: int | None = None
    seed: int = 0
    linked: bool = False
    screen: float | None = None
    in_memory: bool = False
    """Whether the whole result is to be held."""

    def __post_init__(self) -> None:
        if self.threshold is not None and not is_number(self.threshold):
            raise KinxrError(f"The threshold must be a number, not {self.threshold!r}.")
        check_whole("seed", self.seed)
        for name, value in (("number of best partners", self.best), ("most pairs", self.max_pairs)):
            if value is not None:
                check_whole(name, value, 1)
        if self.screen not in (None, -np.inf) and not (self.linked and is_number(self.screen)):
            raise KinxrError("A screen is -inf for none, or a number for a search with --linked.")
        if self.screen not in (None, -np.inf) and self.histogram:
            raise KinxrError("A histogram counts every pair, so it cannot follow a screen.")
        if not isinstance(self.histogram, bool):
            check_positive("histogram's bin width", self.histogram)
        if self.pair_list is None:
            return
        of_a_search = (self.best, self.between, self.within, self.screen, self.max_pairs)
        if any(option is not None for option in of_a_search) or self.histogram or self.new:
            raise KinxrError(
                "Every listed pair is scored and kept, so a list of pairs cannot be combined with "
                "best, between, within, new, a screen, a limit or a histogram."
            )
        if self.threshold is not None:
            notice("Every listed pair is kept, whatever the threshold.")

    @property
    def chooses_threshold(self) -> bool:
        return self.threshold is None and self.best is None and self.pair_list is None

    def needs(self, threshold: float | None, is_linked: bool, screen: float | None) -> Needs:
        """Given the threshold and any screen before the linked Λ, as they were chosen."""
        wants_all = threshold is None or self.best or self.histogram
        return Needs(
            -np.inf if wants_all or threshold is None else threshold, is_linked,
            -np.inf if screen is None or not is_linked else screen,
            not wants_all and self.screen != -np.inf, self.seed,
        )  # fmt: skip

    def pair_set(self, cohort: xr.Dataset) -> PairSet:
        pair_set = PairSet.of(cohort, self.between, self.within, self.against)
        return pair_set.of_last_batch() if self.new else pair_set

    def limits(self, n_samples: int, n_comparisons: int, n_tests: int) -> tuple[int | None, int]:
        """How many best partners a sample can have, and how many pairs may be listed."""
        limit = self.max_pairs or int(np.clip(_LISTED_SHARE * n_comparisons, *_LISTED_PAIRS))
        if self.max_pairs is None and self.in_memory:
            pair_bytes = 120 + 24 * n_tests
            limit = process_memory(limit * pair_bytes) // pair_bytes
        if self.best is None:
            return None, limit
        best = min(self.best, n_samples - 1)
        if min(best * n_samples, n_comparisons) > limit:
            raise KinxrError(
                f"The best {best:,} partners of each sample are over the limit of {limit:,} pairs. "
                "Ask for fewer, or raise --max-pairs."
            )
        return best, limit
