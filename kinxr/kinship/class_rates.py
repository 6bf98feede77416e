"""The errors of the whole staged rule, from simulated kin that are put through it."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from kinxr.execution.lazy import call
from kinxr.execution.runner import compute
from kinxr.fitting.class_thresholds import HALF_SIBS, ClassThresholds
from kinxr.fitting.classes import CLASSES, HAN, HS, TESTS, UNRELATED, ClassRule, finite
from kinxr.fitting.empirical_null import EmpiricalNull
from kinxr.models.maps import Genome, map_order
from kinxr.models.ratios import Ratio, parse_ratios
from kinxr.rates.pair_model import PairModel
from kinxr.rates.sampling import Sampler, block_sizes

# Each block of draws first goes through every cell, which tells at loci with many alleles.
_DRAWN_LOCI, _DRAWN_CELLS, _DRAWS = 2e7, 2e10, (2500, 20_000)
_FEWEST_ABOVE_MEAN, _CHROMOSOMES = 20, (2, 200)


def _null_of(fit: ClassThresholds, number: int) -> EmpiricalNull:
    """Closer kin are given that of half sibs, which leaves the stages between them at 0."""
    return fit.nulls[CLASSES[max(number, HS)]]


def shifts(fit: ClassThresholds) -> np.ndarray:
    """How far each class's Λ against U lies from theory, as counted frequencies make it."""
    return np.array([_null_of(fit, number).shift for number in range(len(CLASSES))])


def simulate_kin(
    fit: ClassThresholds, model: xr.Dataset, genome: Genome | None, key: list[int]
) -> np.ndarray:
    """(truths, classes, draws) Λ against U, with the population's missing calls and misfit."""
    ratios = parse_ratios(TESTS, model)
    affordable = min(_DRAWN_LOCI / model.sizes["variants"], _DRAWN_CELLS / model.sizes["cells"])
    n_draws = int(np.clip(affordable, *_DRAWS))
    pair_model = fit.pair_model
    if genome is not None:
        pair_model = call(_spread_over, pair_model, genome)
    lazy = [call(_draw, pair_model, ratios, truth, n_draws, key) for truth in range(len(CLASSES))]
    draws = np.array(compute("Simulating kin", *lazy)) + shifts(fit)[:, None]
    if not (null := fit.null).fits and null.width > 1:
        # What widens unrelated pairs is taken to add as much noise to any pair's sharing.
        noise = np.random.default_rng(key).standard_normal((len(CLASSES), 1, n_draws))
        noise *= np.sqrt(null.width**2 - 1) * null.sd / null.slope
        slopes = [_null_of(fit, number).slope for number in range(len(CLASSES))]
        draws += noise * np.array(slopes)[:, None]
    return draws


def _draw(
    pair_model: PairModel, ratios: list[Ratio], truth: int, n_draws: int, key: list[int]
) -> np.ndarray:
    sampler = Sampler(pair_model, ratios, ratios[truth].numerator)
    blocks = enumerate(block_sizes(n_draws))
    return np.hstack([sampler.draw(sampler.plain(), n, [*key, truth, at])[0] for at, n in blocks])


def _spread_over(pair_model: PairModel, genome: Genome) -> PairModel:
    chromosomes, cm = genome.spread(len(pair_model.n_genotypes))
    places = {
        "variant_contig": ("variants", chromosomes.astype(int)),
        "variant_cm": ("variants", cm),
    }
    order, morgans = map_order(xr.Dataset(places))
    return replace(pair_model, linkage=replace(pair_model.linkage, order=order, morgans=morgans))


def fitted_genome(fit: ClassThresholds, half_sibs: np.ndarray) -> tuple[Genome, float] | None:
    """The genome in which half sibs would spread as these do, and that spread.

    ``half_sibs`` is their HS/U, scaled to a pair with every call. Only those above the mean count,
    since the third degree mingles with the rest. Linkage adds a variance that is inversely
    proportional to the number of chromosomes.
    """
    mean, unlinked, typical = call(_half_sib_moments, fit.pair_model).compute()
    null = fit.null
    mean += null.shift
    excess = half_sibs[half_sibs > mean] - mean
    # Where half sibs barely pass the threshold, those that are seen are not a fair sample.
    if len(excess) < _FEWEST_ABOVE_MEAN or mean < fit.thresholds[HS] + np.sqrt(typical):
        return None
    variance = float(np.mean(excess**2))
    noise = unlinked + (0 if null.fits else max(null.width**2 - 1, 0) * null.sd**2)
    usual = Genome()
    n = usual.chromosomes * (typical - unlinked) / max(variance - noise, 1e-9)
    n = round(np.clip(n, *_CHROMOSOMES))
    return Genome(n, n * usual.morgans / usual.chromosomes), variance**0.5


def _half_sib_moments(pair_model: PairModel) -> tuple[float, float, float]:
    """The mean of half sibs with every call, and their variance without linkage and with it."""
    moments = []
    for linked in (False, True):
        total = pair_model.sum_under("HS", [HALF_SIBS], linked)[0]
        whole = replace(total, called=np.ones_like(total.called[:1]))
        moments.append(whole.finite().cumulants(np.zeros(1))[0, 1:, 0])
    return moments[0][0], moments[0][1], moments[1][1]


@dataclass(frozen=True)
class ClassRates:
    """What becomes of true kin in one population."""

    rule: ClassRule
    draws: np.ndarray

    @property
    def confusion(self) -> np.ndarray:
        """(truths, classes and U): the share of each truth that ends in each class."""
        found = [self.rule.classes(own) for own in self.draws]
        return np.array([np.bincount(own, minlength=UNRELATED + 1) / len(own) for own in found])

    def misclassification_rate(
        self, classes: np.ndarray, others: np.ndarray, margins: np.ndarray
    ) -> np.ndarray:
        """The share of the runner-up's true pairs that favour a pair's class as much as it does."""
        shares = np.zeros(len(classes))
        for own, other in {*zip(classes.tolist(), others.tolist(), strict=True)}:
            if other != UNRELATED:
                scores, rows = finite(self.draws[other]), (classes == own) & (others == other)
                ordered = np.sort(scores[own] - scores[other])
                shares[rows] = 1 - np.searchsorted(ordered, margins[rows]) / len(ordered)
        return shares


def true_numbers(confusion: np.ndarray, found: np.ndarray, unrelated: np.ndarray) -> np.ndarray:
    """How many pairs of each class would give the numbers found, by EM for Poisson counts.

    A weak prior, of twice as many as in the class before, serves for a class that is seldom seen.
    """
    listed = confusion[:, :UNRELATED]
    numbers, weights = found + 1.0, np.where(np.arange(HAN + 1) >= HS, 0.5, 1e-9)
    for _ in range(500):
        owned = numbers * (listed @ (found / np.maximum(numbers @ listed + unrelated, 1e-12)))
        prior = 2 * np.roll(numbers, 1) + 1
        numbers = (owned + weights) / (listed.sum(axis=1) + weights / prior)
    return numbers
