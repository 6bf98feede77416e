"""How much likelier the genotypes are if one or two candidates are an offspring's parents.

A candidate that is no parent need not be a stranger. It may be a parent's relative, the offspring's
full sib or its duplicate, and as often as such pairs occur in the cohort.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit, logsumexp

from kinxr.kinship.parentage.roster import Roster
from kinxr.kinship.parentage.shortlist import ranks
from kinxr.models.settings import PRIOR_PAIRS
from kinxr.scoring.trios import (
    FULL_SIB,
    OF_PARENT,
    PARENT,
    RELATIVES,
    SAME,
    SELFED,
    TrioScorer,
)

_OTHERS, _MOST_LINKS, _ROUNDS = 20_000, 100_000, 200
_COUPLES_AT_ONCE = 2**19
# No prior is so uneven as to save a couple whose Λ is this far below one member's, or the best's.
_BELOW_ONE, _BELOW_BEST = -12.0, -16.0
_LEADING = 24


@dataclass(frozen=True)
class Evidence:
    """Natural logs, against the chance of the genotypes if no candidate is a parent."""

    links: np.ndarray
    """Sorted (links, 2) offspring and candidates."""
    alone: np.ndarray
    """Each link's, if the other parent is unsampled."""
    selfed: np.ndarray
    couples: np.ndarray
    """(couples, 2) rows of the links."""
    together: np.ndarray

    @classmethod
    def of(
        cls, scorer: TrioScorer, roster: Roster, links: np.ndarray, logs: np.ndarray, seed: int
    ) -> "Evidence":
        """``logs`` are the scorer's for the links."""
        shares = _role_shares(scorer, roster, links, logs, seed)
        otherwise = logsumexp(_with_strangers(logs)[:, RELATIVES.start :] + shares[1:], axis=1)
        is_recorded = (roster.recorded[links[:, 0]] == links[:, 1:]).any(axis=1)
        parts = [
            _worthwhile(scorer, links, logs, _couples(links[rows, 0]) + rows.start, is_recorded)
            for rows in _in_pieces(links[:, 0])
        ]
        couples, together, is_leading = map(np.concatenate, zip(*parts, strict=True))
        together -= otherwise[couples].sum(axis=1)
        # What else one member could be depends on the other, and the less favourable order counts.
        turned = np.vstack([couples[is_leading], couples[is_leading, ::-1]])
        given = scorer.mates(_trios(links, turned))
        rivals = otherwise[turned[:, 0]] + _given_parent(given, logs[turned], shares)
        together[is_leading] = (given[:, PARENT] - rivals).reshape(2, -1).min(axis=0)
        alone, selfed = logs[:, [PARENT, SELFED]].T - otherwise
        return cls(links, alone, selfed, couples, together)


def _worthwhile(
    scorer: TrioScorer,
    links: np.ndarray,
    logs: np.ndarray,
    couples: np.ndarray,
    is_recorded: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The couples that stand any chance, their Λ, and which are among an offspring's best."""
    together = scorer.couples(_trios(links, couples))
    kept = together - logs[couples, PARENT].max(axis=1) > _BELOW_ONE
    kept |= is_recorded[couples].all(axis=1)
    couples, together = couples[kept], together[kept]
    order = np.lexsort((-together.round(6), links[couples[:, 0], 0]))
    couples, together = couples[order], together[order]
    places, is_known = ranks(links[couples[:, 0], 0]), is_recorded[couples].any(axis=1)
    kept = is_known | (together - together[np.arange(len(places)) - places] > _BELOW_BEST)
    return couples[kept], together[kept], (is_known | (places < _LEADING))[kept]


def _with_strangers(logs: np.ndarray) -> np.ndarray:
    """Links' Λ in each role, of which the last is that of a stranger."""
    return np.column_stack([logs[:, :SELFED], np.zeros(len(logs))])


def _role_shares(
    scorer: TrioScorer, roster: Roster, links: np.ndarray, logs: np.ndarray, seed: int
) -> np.ndarray:
    """The log of each role's share of all offspring and their candidates, by EM.

    A random sample stands for the pairs that are not listed.
    """
    rng, size = np.random.default_rng(seed), len(roster.population)
    listed = np.flatnonzero(roster.allows(links))
    drawn = np.column_stack(
        [rng.choice(own, _OTHERS) for own in (roster.offspring, roster.candidates)]
    )
    drawn = np.unique(drawn[roster.allows(drawn)], axis=0)
    drawn = drawn[~np.isin(drawn @ [size, 1], links @ [size, 1])]
    some = listed[:: len(listed) // _MOST_LINKS + 1]
    totals = [len(listed), roster.n_candidates.sum() - len(listed)]
    counts = np.array([len(some), len(drawn)])
    weights = np.repeat(totals / counts.clip(1), counts)
    ratios = _with_strangers(np.vstack([logs[some], scorer.links(drawn)]))
    ratios = np.exp(ratios - ratios.max(axis=1, keepdims=True))
    shares = np.append(np.full(SELFED, 0.01), 1)
    for _ in range(_ROUNDS):
        shares = shares * ((weights / (ratios @ shares)) @ ratios) + PRIOR_PAIRS
        shares /= shares.sum()
    return np.log(shares / shares[RELATIVES.start :].sum())


def _given_parent(given: np.ndarray, links: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The log likelihood ratio of a couple's second being no parent, given that the first is."""
    logs = np.column_stack([given[:, RELATIVES], given[:, FULL_SIB], links[:, 1, SAME]])
    logs += shares[1:-1] - links[:, :1, PARENT]
    # A full sib or a duplicate is that parent's offspring too, which its own genotypes may show.
    kin = shares[[FULL_SIB, SAME]]
    logs[:, -2:] += log_expit(kin + given[:, OF_PARENT, None]) - kin
    return np.logaddexp(logsumexp(logs, axis=1), shares[-1])


def _in_pieces(offspring: np.ndarray) -> list[slice]:
    """Runs of links that keep each offspring's together, and make few enough couples."""
    earlier = ranks(offspring)
    starts = np.flatnonzero(earlier == 0)
    first = np.unique(earlier.cumsum()[starts] // _COUPLES_AT_ONCE, return_index=True)[1]
    edges = [0, *starts[first][1:], len(offspring)]
    return list(map(slice, edges, edges[1:]))


def _couples(offspring: np.ndarray) -> np.ndarray:
    """Each two rows that have one offspring."""
    earlier = ranks(offspring)
    later = np.arange(len(offspring)).repeat(earlier)
    return np.column_stack([later, later - 1 - ranks(later)])


def _trios(links: np.ndarray, couples: np.ndarray) -> np.ndarray:
    return np.column_stack([links[couples[:, 0]], links[couples[:, 1], 1]])
