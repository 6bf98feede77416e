"""An estimated rate, and the noise-free way to get one."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from kinxr.models.ratios import Hypothesis, Ratio
from kinxr.rates.distribution import TIE
from kinxr.rates.pair_model import Summable
from kinxr.rates.tails import Tails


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
