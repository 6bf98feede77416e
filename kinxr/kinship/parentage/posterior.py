"""The probability of each mother and father that an offspring may have.

A parent is unsampled, or sampled, or the one on record. How often the two parents are of each kind
is learnt from the other offspring, and most from those of the same year.
"""

import functools
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kinxr.kinship.parentage.evidence import Evidence
from kinxr.kinship.parentage.roster import ELSEWHERE, NOBODY, Roster
from kinxr.models.settings import PRIOR_OFFSPRING, UNUSUAL

UNSAMPLED, UNLISTED = -1, -2
"""In place of a link: a parent that is not among the candidates, and one too unlikely to list."""

_ABSENT, _SAMPLED, _RECORDED = range(3)
_SELFED = 9  # the kinds of couple come first, then an unrecorded and a recorded selfing parent
_N_KINDS, _ROUNDS, _SETTLED = _SELFED + 2, 100, 1e-4
_FAINT = -30.0


@dataclass(frozen=True)
class Hypotheses:
    """A row for each mother and father of each offspring, with an offspring's rows together."""

    offspring: np.ndarray
    """Places in the roster's offspring."""
    parents: np.ndarray
    """(rows, 2) links of the mother and the father."""
    kinds: np.ndarray
    logs: np.ndarray
    """The likelihood ratio times the prior within the kind."""

    @classmethod
    def of(cls, roster: Roster, evidence: Evidence, floors: np.ndarray) -> "Hypotheses":
        links, everyone = evidence.links, np.arange(len(roster.offspring))
        owners, rows = np.searchsorted(roster.offspring, links[:, 0]), np.arange(len(links))
        is_recorded = roster.recorded[links[:, 0]] == links[:, 1:]
        chances = np.where(is_recorded, 0, roster.chances(links))
        left = (roster.n_candidates[roster.offspring] > 0) * 1.0
        np.subtract.at(left, owners, chances)
        with np.errstate(divide="ignore"):
            priors = np.vstack([np.log(chances + is_recorded), np.zeros((2, 2))])
            unlisted = np.log(left.clip(0)) + floors[roster.offspring, None]
        others = (UNSAMPLED, UNLISTED)
        parts = [(owners[both[:, 0]], *both.T, evidence.together) for both in
                 (evidence.couples, evidence.couples[:, ::-1])]  # fmt: skip
        parts += [(everyone, mother, father, 0.0) for mother in others for father in others]
        parts += [(owners, rows, other, evidence.alone) for other in others]
        parts += [(owners, other, rows, evidence.alone) for other in others]
        parts += [(owners, rows, rows, evidence.selfed)] if roster.selfing else []
        offspring, *both, logs = map(
            np.concatenate, zip(*(np.broadcast_arrays(*own) for own in parts), strict=True)
        )
        parents = np.column_stack(both)
        states = np.vstack([_SAMPLED + is_recorded, [[_SAMPLED] * 2, [_ABSENT] * 2]])
        states = states[parents, [0, 1]]
        own = np.where(parents == UNLISTED, unlisted[offspring], priors[parents, [0, 1]])
        is_selfed = (parents[:, 0] == parents[:, 1]) & (parents[:, 0] >= 0)
        logs = logs + np.where(is_selfed, own.max(axis=1), own.sum(axis=1))
        kinds = np.where(is_selfed, _SELFED + states.max(axis=1) - _SAMPLED, states @ [3, 1])
        found = cls(offspring, parents, kinds, logs)
        return found.only(np.argsort(offspring, kind="stable"))

    def only(self, rows: np.ndarray) -> "Hypotheses":
        return Hypotheses(
            self.offspring[rows], self.parents[rows], self.kinds[rows], self.logs[rows]
        )

    @functools.cached_property
    def starts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.offspring, prepend=-1))

    def highest(self, values: np.ndarray) -> np.ndarray:
        """For each row, the highest value of its offspring."""
        return np.maximum.reduceat(values, self.starts)[self.offspring]

    def chances(self, logs: np.ndarray) -> np.ndarray:
        weights = np.exp(logs - self.highest(logs))
        return weights / np.add.reduceat(weights, self.starts)[self.offspring]


def posterior(
    roster: Roster, evidence: Evidence, floors: np.ndarray
) -> tuple[Hypotheses, np.ndarray]:
    """The hypotheses that are not ruled out, and the probability of each."""
    rows, size = Hypotheses.of(roster, evidence, floors), len(roster.population)
    reverse = pd.Index(evidence.links @ [size, 1]).get_indexer(pd.Index(evidence.links @ [1, size]))
    is_firm = (np.append(reverse, [-1, -1])[rows.parents] < 0).all(axis=1)
    rows = rows.only(rows.logs > rows.highest(np.where(is_firm, rows.logs, -np.inf)) + _FAINT)
    shares, n_offspring = _Shares(roster), len(roster.offspring)
    cells, priors = rows.offspring * _N_KINDS + rows.kinds, shares.guesses
    allowed, chances = np.zeros(len(reverse) + 2), np.zeros(len(cells))
    for _ in range(_ROUNDS):
        logs = rows.logs + np.log(priors.ravel()[cells]) + allowed[rows.parents].sum(axis=1)
        logs -= np.where(rows.kinds >= _SELFED, allowed[rows.parents[:, 0]], 0)
        before, chances = chances, rows.chances(logs)
        if np.abs(chances - before).max() < _SETTLED:
            break
        counts = np.bincount(cells, chances, n_offspring * _N_KINDS)
        priors = shares.given_others(counts.reshape(-1, _N_KINDS))
        if (is_mutual := reverse >= 0).any():
            # Two samples cannot each be the other's parent. Half steps keep loops from swinging.
            odds = _odds_of_links(rows, logs, len(reverse)) - allowed[:-2]
            own = np.flatnonzero(is_mutual)
            allowed[own] = (allowed[own] - np.logaddexp(0, odds[reverse[own]])) / 2
    return rows, chances


def _odds_of_links(rows: Hypotheses, logs: np.ndarray, n_links: int) -> np.ndarray:
    """The log odds that each link holds, however near to certain."""
    at, side = np.nonzero(rows.parents >= 0)
    is_second = (side == 1) & (rows.kinds[at] >= _SELFED)
    at, links = at[~is_second], rows.parents[at, side][~is_second]
    holds, owners = _log_sums(logs[at], links, n_links), np.zeros(n_links, int)
    owners[links] = rows.offspring[at]
    n_offspring = len(rows.starts)
    totals = _log_sums(logs, rows.offspring, n_offspring)[owners]
    with np.errstate(divide="ignore"):
        fails = totals + np.log1p(-np.exp(holds - totals).clip(None, 1))
    # That difference loses all precision for the links of an offspring's likeliest row.
    best = np.flatnonzero(logs == rows.highest(logs))
    for top in rows.parents[best[np.searchsorted(best, rows.starts)]].T:
        lacks = (rows.parents != top[rows.offspring, None]).all(axis=1)
        fails[top[top >= 0]] = _log_sums(logs[lacks], rows.offspring[lacks], n_offspring)[top >= 0]
    return (holds - fails).clip(-1e6, 1e6)


def _log_sums(logs: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    highest = np.full(n_groups, -np.inf)
    np.maximum.at(highest, groups, logs)
    with np.errstate(divide="ignore"):
        return highest + np.log(np.bincount(groups, np.exp(logs - highest[groups]), n_groups))


class _Shares:
    """Each offspring's prior for each kind of couple."""

    def __init__(self, roster: Roster) -> None:
        records = roster.recorded[roster.offspring]
        sides = np.select(
            [records[..., None] == NOBODY, records[..., None] == ELSEWHERE],
            [[0.5, 0.5, 0], [1 - UNUSUAL, UNUSUAL, 0]],
            [UNUSUAL / 2, UNUSUAL / 2, 1 - UNUSUAL],
        )
        couples = (sides[:, 0, :, None] * sides[:, 1, None, :]).reshape(-1, _SELFED)
        one, other = sides.transpose(1, 2, 0)
        selfed = [one[_SAMPLED] * other[_SAMPLED], one[_RECORDED] * other[_SAMPLED]]
        selfed[1] += other[_RECORDED] * np.where(np.ptp(records, axis=1), one[_SAMPLED], 1)
        guesses = np.column_stack([couples, *np.multiply(selfed, roster.selfing)])
        self.guesses = guesses / guesses.sum(axis=1, keepdims=True)
        alike = (records.clip(None, 0) - ELSEWHERE) @ [3, 1]
        peers = (2 * roster.cohorts + roster.is_wanted)[roster.offspring]
        self._groups = alike, peers * (alike.max() + 1) + alike

    def given_others(self, chances: np.ndarray) -> np.ndarray:
        """From all the offspring's (offspring, kinds) probabilities. Its own do not count."""
        shares = self.guesses
        for groups in self._groups:
            totals = np.zeros((groups.max() + 1, _N_KINDS))
            np.add.at(totals, groups, chances)
            shares = (totals[groups] - chances).clip(0) + PRIOR_OFFSPRING * shares
            shares /= shares.sum(axis=1, keepdims=True)
        return shares
