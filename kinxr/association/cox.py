"""Cox's model of times to an event, summed over genotypes, with Breslow's baseline and ties.

Given the baseline, a sample's likelihood in each state is a Poisson one. Each round weighs the
states by it, as EM does, and takes a Newton step of the partial likelihood that those weights give.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_ROUNDS, _LONGEST_STEP, _LARGEST_EFFECT = 100, 2.0, 15.0


class CoxFit(NamedTuple):
    theta: np.ndarray
    covariance: np.ndarray
    loglik: float
    hazards: np.ndarray
    """Each sample's cumulative baseline hazard at its time."""


@dataclass(frozen=True)
class RiskSets:
    """Samples in order of time, the latest first."""

    order: np.ndarray
    events: np.ndarray
    offset: np.ndarray
    design: np.ndarray
    time: np.ndarray
    """Each one's place among the distinct times."""
    ends: np.ndarray
    """The last sample of each distinct time."""

    @classmethod
    def of(
        cls, times: np.ndarray, events: np.ndarray, offset: np.ndarray, design: np.ndarray
    ) -> "RiskSets":
        order = np.argsort(-times, kind="stable")
        _, places, ties = np.unique(-times[order], return_inverse=True, return_counts=True)
        return cls(order, events[order], offset[order], design[:, order], places, ties.cumsum() - 1)

    def fit(self, start: np.ndarray, weights: np.ndarray, codes: np.ndarray) -> CoxFit | None:
        """``weights`` are (states, samples), and all 0 for one that is left out. ``codes`` are
        (effects, states, samples or 1). None if there is no finite maximum."""
        weights = weights[:, self.order]
        codes = codes[..., self.order] if codes.shape[2] > 1 else codes
        theta, shares, p = start.copy(), weights, len(self.design)
        events = self.events * weights.any(axis=0)
        deaths, before = np.bincount(self.time, events), -np.inf
        is_certain = not ((weights > 0) & (weights < 1)).any()
        for _ in range(_ROUNDS):
            rates = np.exp(
                self.offset + theta[:p] @ self.design + np.tensordot(theta[p:], codes, 1)
            )
            jumps = deaths / self._at_risk((shares * rates).sum(axis=0))
            logs = events * np.log(rates) - self._until(jumps) * rates
            peak = np.where(weights > 0, logs, -1e300).max(axis=0)
            shares = weights * np.exp((logs - peak).clip(None, 0))
            present = (totals := shares.sum(axis=0)) > 0
            loglik = (
                deaths @ np.log(jumps + (deaths == 0))
                + (peak + np.log(totals + ~present))[present].sum()
            )
            shares /= totals + ~present
            score, known, lost = self._derivatives(shares, rates, codes, events, deaths, is_certain)
            try:
                is_concave = np.linalg.eigvalsh(known - lost).min(initial=1) > 0
                covariance = np.linalg.inv(known - lost * is_concave)
            except np.linalg.LinAlgError:
                return None
            step = covariance @ score
            if is_concave and step @ score < 1e-10 and abs(loglik - before) < 1e-6:
                hazards = np.empty(len(events))
                hazards[self.order] = self._until(jumps)
                return CoxFit(theta, covariance, float(loglik), hazards)
            theta, before = (
                theta + step / max(np.abs(step).max(initial=0) / _LONGEST_STEP, 1),
                loglik,
            )
            if np.abs(theta[p:]).max(initial=0) > _LARGEST_EFFECT or not np.isfinite(loglik):
                break
        return None

    def _at_risk(self, values: np.ndarray) -> np.ndarray:
        """For each time, the sum over the samples that last until it."""
        return values.cumsum(axis=-1)[..., self.ends] + 1e-300

    def _until(self, values: np.ndarray) -> np.ndarray:
        """For each sample, the sum over the times up to its own."""
        return values[..., ::-1].cumsum(axis=-1)[..., ::-1][..., self.time]

    def _derivatives(
        self,
        shares: np.ndarray,
        rates: np.ndarray,
        codes: np.ndarray,
        events: np.ndarray,
        deaths: np.ndarray,
        is_certain: bool,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The score, the information of known genotypes, and what their doubt loses of it."""
        p, risks = len(self.design), shares * rates
        risk, coded = risks.sum(axis=0), (codes * risks).sum(axis=1)
        weighted, totals = np.vstack([self.design * risk, coded]), self._at_risk(risk)
        means, hazards = self._at_risk(weighted) / totals, self._until(deaths / totals)
        score = (
            np.append(self.design @ events, (codes * shares).sum(axis=1) @ events) - means @ deaths
        )
        known = -(means * deaths) @ means.T
        known[:, :p] += (weighted * hazards) @ self.design.T
        known[:p, p:] = known[p:, :p].T
        known[p:, p:] += np.einsum(
            "agn,bgn->ab",
            codes * risks * hazards,
            np.broadcast_to(codes, (len(codes), *risks.shape)),
        )
        lost = np.zeros_like(known)
        if not is_certain:
            # A state's score has the baseline's part taken out, as the partial likelihood's has.
            passed, now = self._until(means * deaths / totals), events * means[:, self.time]
            each = []
            for state, rate in enumerate(rates):
                own = np.vstack(
                    [self.design, np.broadcast_to(codes[:, state], (len(codes), len(rate)))]
                )
                each.append(own * (events - rate * hazards) + rate * passed - now)
            mean = sum(own * share for own, share in zip(each, shares, strict=True))
            for own, share in zip(each, shares, strict=True):
                lost += ((own - mean) * share) @ (own - mean).T
        return score, known, lost
