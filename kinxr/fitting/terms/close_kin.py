"""What clear duplicates and parents show: genotyping error, and dropout as against inbreeding."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.special import logsumexp, softmax

from kinxr.fitting.terms.relatives import FIRST_DEGREE
from kinxr.fitting.terms.residuals import Residuals
from kinxr.models.deficits import outlying
from kinxr.models.deviations import blocks_of
from kinxr.models.individuals import IndividualGenotypes
from kinxr.models.mixing import expectations, mixing_distribution
from kinxr.models.placing import Causes
from kinxr.models.settings import STANDARD_ERRORS
from kinxr.scoring.pair_sets import PairBatch
from kinxr.scoring.strips import weighed_strips

_SOME_PAIRS, _MANY_PAIRS, _SOME_LOCI = 128, 1024, 2048
RATES, _SHARES = np.geomspace(3e-4, 0.3, 7), (0.5, 1.0)
_FINE_RATES = np.geomspace(RATES[0], RATES[-1], 600)
# Each kind of close kin, by the share of the genome that it has in common through either parent.
_SIDES = [(1, 1), (1, 0), (1, 0.5), *((n / 10, n / 10) for n in range(4, 9)), (0.65, 0), (0.8, 0)]
_KAPPAS = np.array([[(1 - m) * (1 - f), m + f - 2 * m * f, m * f] for m, f in _SIDES])
_DUPLICATE, _PARENT, _SELFED = range(3)
# Pairs are told apart under a high rate, so that those with many errors are not lost.
_GENEROUS = RATES[4]


@dataclass(frozen=True)
class ErrorEstimate:
    """A TGIE rate, which is NaN if the pairs are too few."""

    rate: float = np.nan
    se: float = np.nan
    n_duplicates: int = 0
    n_parent_offspring: int = 0


def close_pairs(residuals: Residuals, links: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """(pairs, 2) that are beyond doubt of the first degree or closer."""
    pairs = np.argwhere(np.triu(links > FIRST_DEGREE))
    deviates = links[*pairs.T] / residuals.noise[pairs].prod(axis=1)
    return pairs[(deviates > outlying(len(links) ** 2)) & usable[pairs].all(axis=1)]


def _evenly(values: np.ndarray, most: int) -> np.ndarray:
    return values[:: len(values) // most + 1]


def some_loci(source: IndividualGenotypes) -> IndividualGenotypes:
    return source.only(_evenly(np.arange(len(source.n_alleles)), _SOME_LOCI))


def _logs(source: IndividualGenotypes, pairs: np.ndarray) -> np.ndarray:
    """The (pairs, kinds) Λ against U."""
    batch, logs = PairBatch(0, pairs), np.zeros((len(pairs), len(_KAPPAS)))
    for block in blocks_of(source):
        for strip in weighed_strips(source, 0, block, batch.samples):
            strip.add_logs(logs, batch.columns, _KAPPAS[:, None])
    return np.maximum(logs, -1e6)


def find_causes(source: IndividualGenotypes, pairs: np.ndarray, causes: Causes) -> Causes:
    """How much of what ``source`` takes for dropout is inbreeding, which excludes no parent.

    The ``causes`` that are given stand unless close kin clearly show otherwise.
    """
    lacking = source.individuals.dropout
    if not len(pairs := pairs[lacking[pairs].max(axis=1, initial=0) > 0]):
        return causes
    pairs = pairs[np.argsort(-lacking[pairs].max(axis=1), kind="stable")]
    most, rest = np.split(pairs, [_SOME_PAIRS // 2])
    source, pairs = some_loci(source), np.vstack([most, _evenly(rest, _SOME_PAIRS // 2)])
    # There may be a level of dropout that all have, and inbreeding on top of it.
    levels = {0.0, round(float(np.median(lacking)), 3)}
    tried = [
        causes,
        Causes(causes.of_loci),
        *(Causes(causes.of_loci, *own) for own in product(sorted(levels), _SHARES)),
    ]
    logs = [
        _logs(replace(source, individuals=own.divide(source.individuals, lacking)), pairs)
        for own in tried
    ]
    # A selfed offspring is just a duplicate with a dropout of a half, but it predicts that half.
    low, high = np.sort(lacking[pairs], axis=1).T
    selfed = logs[1][:, _DUPLICATE] + np.log(4) - ((high - (1 + low) / 2) / 0.1) ** 2 / 2
    for cause, own in zip(tried, logs, strict=True):
        if cause.inbreeding_share == 1:
            own[:, _SELFED] = np.maximum(own[:, _SELFED], selfed)
    is_lineal = np.max(logs, axis=0).argmax(axis=1) <= _SELFED
    if not is_lineal.any():
        return causes
    gains = logsumexp(logs, axis=2)[:, is_lineal]
    gains -= gains[0]
    best = gains.sum(axis=1).argmax()
    # Loci are linked and no kind of kin fits exactly, so the pairs' own scatter measures the doubt.
    doubt = gains[best].std() * is_lineal.sum() ** 0.5 + STANDARD_ERRORS
    return tried[best] if gains[best].sum() > 2 * doubt else causes


def estimate_error(
    source: IndividualGenotypes, pairs: np.ndarray, assumed: float
) -> tuple[ErrorEstimate, np.ndarray | None]:
    """The rate; and one for each locus, if they are clearly higher than the ``assumed`` one."""
    some, pairs = some_loci(source), _evenly(pairs, _MANY_PAIRS)
    if len(pairs) < 2 or not assumed:
        return ErrorEstimate(), None
    logs = _logs(some.with_errors(max(_GENEROUS / assumed, 1)), pairs)
    rival = np.sort(logs, axis=1)[:, -2]
    is_clear = (logs.argmax(axis=1) <= _PARENT) & (logs.max(axis=1) - rival > STANDARD_ERRORS)
    # Where few chromosomes let the second degree spread widely, its tail looks like parents.
    n_parents, n_near = np.bincount(logs.argmax(axis=1), minlength=len(_SIDES))[[_PARENT, -1]]
    is_clear &= (logs.argmax(axis=1) == _DUPLICATE) | (n_parents > n_near)
    pairs, kinds = pairs[is_clear], logs.argmax(axis=1)[is_clear]
    counts = int((kinds == _DUPLICATE).sum()), int((kinds == _PARENT).sum())
    if len(pairs) < 2:
        return ErrorEstimate(np.nan, np.nan, *counts), None
    rows = _evenly(np.arange(len(pairs)), _SOME_PAIRS)
    logs = _by_locus(some, assumed, pairs[rows], kinds[rows]).sum(axis=1)
    rate, se, differs = likeliest_rate(logs, assumed)
    estimate = ErrorEstimate(rate, se, *counts)
    if rate < assumed or not differs:
        return estimate, None
    by_locus, rates = _curve(_by_locus(source, assumed, pairs, kinds)), _FINE_RATES[::20]
    return estimate, _locus_rates(rates, by_locus(np.log(rates)).T, rate)


def likeliest_rate(logs: np.ndarray, assumed: float) -> tuple[float, float, bool]:
    """From the log likelihood at each of ``RATES``: the expected rate, its standard error, and
    whether it is clearly not the assumed one."""
    curve = _curve(logs)
    chances = softmax(curve(np.log(_FINE_RATES)) + np.log(_FINE_RATES))
    rate = float(chances @ _FINE_RATES)
    gain = curve(np.log(rate)) - curve(np.log(max(assumed, RATES[0])))
    se = float(np.sqrt(chances @ (_FINE_RATES - rate) ** 2))
    return rate, se, bool(gain >= STANDARD_ERRORS**2 / 2)


def _curve(logs: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Values at each of ``RATES``, as a smooth function of the rate's log."""
    from scipy.interpolate import make_interp_spline  # slow to load

    return make_interp_spline(np.log(RATES), logs)


def _by_locus(
    source: IndividualGenotypes, assumed: float, pairs: np.ndarray, kinds: np.ndarray
) -> np.ndarray:
    """The (rates, loci) Λ of duplicates and parents."""
    batch, logs = PairBatch(0, pairs), np.zeros((len(RATES), len(source.n_alleles)))
    is_duplicate: np.ndarray = kinds == _DUPLICATE
    for out, rate in zip(logs, RATES, strict=True):
        own = source.with_errors(rate / assumed)
        for block in blocks_of(own):
            for strip in weighed_strips(own, 0, block, batch.samples):
                ratios = strip.ratios(batch.columns)
                own_kind = np.where(is_duplicate, ratios[2], ratios[1])
                out[strip.places] = np.log(own_kind + 1e-300).sum(axis=1)
    return logs


def _locus_rates(rates: np.ndarray, logs: np.ndarray, overall: float) -> np.ndarray:
    """From the (loci, rates) Λ: each locus's expected rate, if they clearly differ."""
    shares = mixing_distribution(likelihoods := softmax(logs, axis=1) + 1e-100)
    gain = np.log(likelihoods @ shares).sum() - np.log(likelihoods).sum(axis=0).max()
    if gain < STANDARD_ERRORS**2:
        return np.full(len(logs), overall)
    return expectations(likelihoods, shares, rates)
