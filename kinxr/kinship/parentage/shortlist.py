"""Each offspring's likeliest candidates, from the search for pairs."""

from dataclasses import dataclass, field

import numpy as np

from kinxr.execution.lazy import call
from kinxr.execution.runner import compute
from kinxr.kinship.parentage.roster import Roster
from kinxr.scoring.pair_sets import PairBlock, PairSet
from kinxr.scoring.reducers import CANDIDATE, Above, Candidates
from kinxr.scoring.screening.choosing import sampled_screen
from kinxr.scoring.screening.plans import Aim
from kinxr.scoring.search import search
from kinxr.scoring.stages import Ordinary, Stage
from kinxr.scoring.tiles import plan_tiles
from kinxr.scoring.trios import TrioScorer

_LEAST = np.log(1e-3)  # the PO/U of a candidate that is worth listing
_COUPLES, _LISTED = 4_000_000, (16, 128)  # in all, and the candidates of one offspring
_WAITING, _EDGE = 2**18, 2048


def ranks(groups: np.ndarray) -> np.ndarray:
    """How many equal values come before each of some sorted ones."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


def _best(parts: list[np.ndarray], most: int) -> np.ndarray:
    """Scores are rounded, so that the choice does not depend on the tiles."""
    found = np.concatenate(parts)
    found = found[np.lexsort((found["pair"][:, 1], -found["score"].round(2), found["pair"][:, 0]))]
    return found[ranks(found["pair"][:, 0]) < most]


@dataclass(frozen=True)
class _BestCandidates(Above):
    """Its pairs are an offspring and then a candidate."""

    roster: Roster = field(kw_only=True)
    most: int = field(kw_only=True)

    def add_strip(
        self, part: list[np.ndarray], tile: PairBlock, first: int, values: np.ndarray, margin: float
    ) -> None:
        super().add_strip(part, tile, first, values, margin)
        _thin(part, self.most)

    def kept(self, tile: PairBlock, found: np.ndarray) -> np.ndarray:
        turned = found.copy()
        turned["pair"] = found["pair"][:, ::-1]
        return np.concatenate([own[self.roster.allows(own["pair"])] for own in (found, turned)])

    def finish(self, part: list[np.ndarray]) -> np.ndarray:
        return _best(part, self.most)

    def new_total(self, tiles: list[PairBlock]) -> Candidates:
        return _Lists(self.most)


class _Lists(Candidates):
    def __init__(self, most: int) -> None:
        self.most, self.parts = most, [np.empty(0, CANDIDATE)]

    def add(self, position: int, part: np.ndarray) -> None:
        self.parts.append(part)
        _thin(self.parts, self.most)


def _thin(parts: list[np.ndarray], most: int) -> None:
    if sum(map(len, parts[1:])) > max(_WAITING, len(parts[0])):
        parts[:] = [_best(parts, most)]


def shortlist(trios: TrioScorer, roster: Roster, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Sorted (links, 2) offspring and candidates, with any recorded parents; and for each sample,
    the log of the most that the likelihood ratio of its other candidates can be on average."""
    aligned, scorer = trios.aligned, trios.of_pairs
    blocks = PairSet(aligned.cohort, roster.offspring, roster.candidates).blocks(aligned.population)
    most = int(np.clip(np.sqrt(2 * _COUPLES / len(roster.offspring)), *_LISTED))
    lazy = call(sampled_screen, scorer, blocks, Aim(_LEAST, seed=seed), None)
    [screen] = compute("Choosing a screen", lazy)
    stages: list[Stage] = [screen, Ordinary()] if screen else [Ordinary()]
    reducer = _BestCandidates(np.full(aligned.n_populations, _LEAST), roster=roster, most=most)
    tiles = plan_tiles(aligned, blocks, 1, bool(screen), _EDGE)
    found = _best(search(scorer, tiles, stages, [reducer])[0].parts, most)
    found = found[found["score"].round(2) >= _LEAST]
    floors, last = np.full(len(roster.population), _LEAST), ranks(found["pair"][:, 0]) == most - 1
    # Likelihood ratios average 1 among strangers, so those that are left out average less.
    floors[found["pair"][last, 0]] = found["score"][last].round(2).clip(None, 0)
    return np.unique(np.vstack([found["pair"], roster.recorded_links]), axis=0), floors
