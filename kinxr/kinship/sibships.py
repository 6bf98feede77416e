"""Families of full sibs: a partition in which each member fits its family as a whole.

A chain of pairs would join two families through one half sib that passes for a full one. Here all
the pairs between two groups have a say, by their Λ against the likeliest other class.
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd

from kinxr.fitting.classes import FS
from kinxr.fitting.mixture.fit import by_records
from kinxr.kinship.inspection import Kin
from kinxr.models.settings import WRONG_RECORDS

_MOST = -np.log(WRONG_RECORDS)  # so that no one pair decides against several
_SWEEPS = 20


class _Families:
    """``support`` is the Λ of some pairs, and ``unseen`` that of every other."""

    def __init__(
        self, pairs: np.ndarray, support: np.ndarray, is_link: np.ndarray, unseen: float
    ) -> None:
        self.family = {sample: sample for sample in pairs[is_link].ravel().tolist()}
        self.members = {sample: {sample} for sample in self.family}
        self._unseen, self._links = unseen, defaultdict(list)
        self._gains: dict[int, dict[int, float]] = defaultdict(dict)
        known = np.isin(pairs, list(self.family)).all(axis=1)
        for (a, b), own in zip(pairs[known].tolist(), support[known].tolist(), strict=True):
            self._gains[a][b] = self._gains[b][a] = own - unseen
        for a, b in pairs[is_link].tolist():
            self._links[a].append(b)
            self._links[b].append(a)
        for _ in range(_SWEEPS):
            changes = [self._move({sample}) for sample in sorted(self.family)]
            changes += [self._move(set(own)) for own in self.members.values() if len(own) > 1]
            if not any(changes):
                break

    def support(self, samples: set[int], families: Iterable[int]) -> dict[int, float]:
        """The summed Λ of some samples with the other members of each family."""
        sums = {
            own: self._unseen * len(samples) * len(self.members[own] - samples) for own in families
        }
        for sample in samples:
            for other, gain in self._gains[sample].items():
                if (own := self.family[other]) in sums and other not in samples:
                    sums[own] += gain
        return sums

    def _move(self, samples: set[int]) -> bool:
        """Put some members of one family where they fit best: there, in another or alone."""
        home = self.family[next(iter(samples))]
        linked = sorted({self.family[other] for own in samples for other in self._links[own]})
        sums = self.support(samples, [home, *linked])
        best = max(sums, key=sums.__getitem__)
        if sums[best] < 0:
            best = next(own for own, members in self.members.items() if not members)
        elif sums[best] <= sums[home] + 1e-9:
            return False
        self.members[home] -= samples
        self.members[best] |= samples
        self.family |= dict.fromkeys(samples, best)
        return True


def _families(kin: Kin) -> tuple[list[list[int]], dict[int, float]]:
    """One population's, and each member's mean Λ with the rest of its own."""
    best, scan = kin.best, kin.best.scan
    likelihoods = best.likelihoods * by_records(scan.census.possible[scan.patterns])
    logs = np.log(likelihoods.clip(1e-300))
    support = (logs[:, FS] - np.delete(logs, FS, axis=1).max(axis=1)).clip(-_MOST, _MOST)
    is_link, at_levels = best.chances[:, FS] > 0.5, scan.census.counts.sum(axis=0) + 1e-9
    missed = 1 - np.average(scan.seen(best.mixture.priors)[:, FS], weights=at_levels)
    found = _Families(scan.pairs, support, is_link, np.log(max(missed, WRONG_RECORDS)))
    families = [sorted(own) for own in found.members.values() if len(own) > 1]
    return families, {
        sample: found.support({sample}, [found.family[sample]]).popitem()[1] / (len(own) - 1)
        for own in families
        for sample in own
    }


def full_sib_groups(kin: Iterable[Kin], listed: np.ndarray, ids: np.ndarray) -> pd.DataFrame:
    """A row for each member. A group is consistent if every two are among the ``listed`` pairs."""
    families, support = list[list[int]](), dict[int, float]()
    for own, means in map(_families, kin):
        families, support = families + own, support | means
    sizes = np.array(list(map(len, families := sorted(families))), int)
    members, group = (
        np.array([own for some in families for own in some], int),
        np.zeros(len(ids), int),
    )
    group[members] = np.arange(1, len(sizes) + 1).repeat(sizes)
    inside = listed[group[listed[:, 0]] == group[listed[:, 1]]]
    table = pd.DataFrame(
        {
            "group": group[members],
            "sample": ids[members],
            "size": sizes.repeat(sizes),
            "full_sibs": np.bincount(inside.ravel(), minlength=len(ids))[members],
        }
    )
    is_whole = table["full_sibs"] == table["size"] - 1
    table["consistent"] = is_whole.groupby(table["group"]).transform("all").astype(bool)
    return table.assign(support=np.array([support[own] for own in members], float).round(2))
