"""Noise-free tail probabilities of Λ, each by the most accurate method that is affordable."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from kinxr.messages import KinxrError
from kinxr.models.ratios import Hypothesis, Ratio
from kinxr.rates.convolution import Convolution
from kinxr.rates.distribution import TIE, LogLRDistribution
from kinxr.rates.enumeration import Enumeration
from kinxr.rates.pair_model import Summable
from kinxr.rates.saddlepoint import Saddles

NOISE_FREE = ("exact", "convolution", "saddlepoint")
# From this many independent loci the saddlepoint is as accurate as convolution, and cheaper.
_SADDLEPOINT_LOCI, _SADDLEPOINT_LOCI_OF_CLASSES = 2000, 200
_ENUMERATED_VALUES, _EXACT_ON_REQUEST = 2**19, 2**23


class Tails:
    """The distribution of a sum under each of its patterns of missing calls."""

    def __init__(
        self, total: LogLRDistribution, method: str = "auto", most_values: int | None = None
    ) -> None:
        self._finite = total.finite()
        self._n_loci = total.called.sum(axis=1)
        self._limits = self._finite.limits()
        self._infinite = _infinite_parts(total)
        budget = _EXACT_ON_REQUEST if method == "exact" else _ENUMERATED_VALUES
        most_values = most_values or budget // (len(total.called) * len(total.chain.ibd_state))
        patterns = range(len(total.called))
        self._exact = {
            pattern: exact
            for pattern in (patterns if method in ("auto", "exact") else ())
            if (exact := Enumeration.if_small(self._finite, pattern, most_values))
        }
        if method == "exact" and len(self._exact) < len(patterns):
            raise KinxrError(f"{self._n_loci.max():,} loci have too many outcomes to enumerate.")
        is_smooth = total.is_of_classes and total.called.shape[1] >= _SADDLEPOINT_LOCI_OF_CLASSES
        plain = ((self._n_loci >= _SADDLEPOINT_LOCI) | is_smooth) & (not total.chain.is_linked)
        others = np.where(plain, "saddlepoint", "convolution") if method == "auto" else method
        self.methods = np.where(np.isin(patterns, list(self._exact)), "exact", others)

    @functools.cached_property
    def _coarse(self) -> LogLRDistribution:
        return self._finite.coarse()

    @functools.cached_property
    def saddles(self) -> Saddles:
        return Saddles(self._coarse)

    @functools.cached_property
    def _convolution(self) -> Convolution:
        return Convolution(self._coarse, self.saddles)

    def log_tails(self, patterns: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """(2, edges): log P(Λ is not above the edge), and log P(Λ > edge), for each pattern given.

        A pair that shares no locus, or is impossible under both hypotheses, is never above.
        """
        lowest, highest = self._limits[:, patterns]
        never, always, log_mass = self._infinite[:, patterns]
        is_beyond = (edges >= highest) | (self._n_loci[patterns] == 0)
        tails = np.where([is_beyond, ~is_beyond], log_mass, -np.inf)
        inside = ~is_beyond & (edges >= lowest) & (log_mass > -np.inf)
        methods = np.where(inside, self.methods[patterns], "")
        for pattern in np.unique(patterns[methods == "exact"]):
            rows = inside & (patterns == pattern)
            tails[:, rows] = self._exact[pattern].log_tails(edges[rows])
        if (rows := methods == "saddlepoint").any():
            tails[:, rows] = self.saddles.log_tails(patterns[rows], edges[rows])
        if (rows := methods == "convolution").any():
            tails[:, rows] = self._convolution.log_tails(patterns[rows], edges[rows])
        return np.minimum(np.logaddexp(tails, [never, always]), 0)


def _infinite_parts(total: LogLRDistribution) -> np.ndarray:
    """(3, patterns): the logs of the chances that Λ is -inf or NaN, is +inf, and is finite."""
    none = np.full(len(total.called), -np.inf)
    firsts = total.starts[:-1]

    def log_chance_of_only(allowed: np.ndarray) -> np.ndarray:
        at_risk = np.logical_or.reduceat(total.possible & ~allowed, firsts)
        hopeless = ~np.logical_or.reduceat(total.possible & allowed, firsts)
        log_mass = total.only(allowed).log_mass() if at_risk.any() else 0.0
        log_mass = np.where(total.called[:, at_risk].any(axis=1), np.minimum(log_mass, 0), 0.0)
        return np.where(total.called[:, hopeless].any(axis=1), none, log_mass)

    not_excluded = log_chance_of_only(total.scores > -np.inf)
    log_finite = not_excluded
    if (total.scores == np.inf).any():
        log_finite = np.minimum(log_chance_of_only(np.isfinite(total.scores)), not_excluded)
    with np.errstate(divide="ignore", invalid="ignore"):
        certain = not_excluded + np.log(-np.expm1(log_finite - not_excluded))
        return np.array([np.log(-np.expm1(not_excluded)), np.fmax(certain, none), log_finite])


@dataclass(frozen=True)
class Rate:
    """A probability as its natural log, with what is known of its accuracy."""

    log: float
    method: str
    relative_se: float = 0.0
    effective_draws: float = np.nan
    status: str = "ok"


@dataclass(frozen=True)
class TailQuery:
    """How often pairs of a true relationship are above a threshold of a test, or are not."""

    ratio: Ratio
    truth: Hypothesis
    above: bool


class NoiseFree:
    """Answers a question about a simple ratio at any threshold."""

    def __init__(self, pair_model: Summable, query: TailQuery, method: str = "auto") -> None:
        self._above = query.above
        pair_model = pair_model.for_truth(*query.truth.names, test=query.ratio)
        sums = (pair_model.sum_under(name, query.ratio.terms)[0] for name in query.truth.names)
        self._tails = [Tails(total, method) for total in sums]
        self._log_weights = np.log(query.truth.weights)[:, None] + pair_model.log_weights

    def __call__(self, threshold: float | np.ndarray) -> Rate:
        """The rate at a threshold, or at one for each pattern of missing calls."""
        patterns = np.arange(self._log_weights.shape[1])
        edges = np.full(len(patterns), threshold + TIE)
        parts = [tails.log_tails(patterns, edges)[int(self._above)] for tails in self._tails]
        weighted = self._log_weights + parts
        method = np.array([tails.methods for tails in self._tails]).flat[weighted.argmax()]
        return Rate(min(float(logsumexp(weighted)), 0.0), str(method))
