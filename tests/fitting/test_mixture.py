"""The mixture of classes, on plain arrays."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import skew

import kinxr
from kinxr.fitting.classes import FS, HAN, HS, PO, UNRELATED, ClassRule, least_chances
from kinxr.fitting.mixture.census import Census, Levels
from kinxr.fitting.mixture.components import COMPONENTS, DEGREES, Inheritance, Shape
from kinxr.fitting.mixture.counts import Cells, Posterior
from kinxr.fitting.mixture.draws import AnyLocus
from kinxr.fitting.mixture.fit import Scan, fit_mixture, simulate
from kinxr.fitting.mixture.shares import Sightings
from kinxr.fitting.mixture.sieve import Sieve
from kinxr.fitting.mixture.surfaces import GRID_KAPPAS, KAPPAS, LARGER, SIDE, SMALLER, Surfaces
from kinxr.kinship.class_rates import to_precision
from kinxr.models.settings import PRIOR_PAIRS
from kinxr.rates.conditions import Conditions
from kinxr.rates.empirical_null import THEORY
from kinxr.rates.pair_model import Linkage
from tests.builders import model_of
from tests.twins import mixture as twin

SHARING = GRID_KAPPAS @ [0, 1, 2]
MINOR = np.linspace(0.05, 0.5, 200)


def any_locus(frequencies, **options):
    model = model_of(frequencies, **options)
    [pair_model] = Conditions().pair_models(model, ["HS"], Linkage.of(model, [], False))
    return AnyLocus.of(pair_model.compute())


@pytest.fixture(scope="module")
def snp():
    return any_locus(np.column_stack([1 - MINOR, MINOR]), error=0)


@pytest.fixture(scope="module")
def inheritance():
    model = model_of(np.full((480, 2), 0.5), genome=kinxr.Genome(12, 15))
    return Inheritance.of(model, np.array([0, 0, 0, 0.5]))


def surface_of(ratios, tempering=1.0, bias=0.0):
    with np.errstate(divide="ignore"):
        logs = np.log(ratios @ KAPPAS.T).sum(axis=0, keepdims=True)
    return Surfaces(logs, np.array([tempering]), np.array([bias]))


def drawn_ratios(locus, kappa, n_loci):
    outcomes = np.random.default_rng(0).choice(len(locus.chances), n_loci, p=locus.chances @ kappa)
    return (locus.chances / locus.chances[:, :1])[outcomes]


@pytest.mark.parametrize("kappa", [(1, 0, 0), (0.5, 0.5, 0), (0.25, 0.5, 0.25), (0, 1, 0)])
@pytest.mark.parametrize(("n_alleles", "n_loci"), [(2, 3000), (12, 20)])
def test_a_few_nodes_give_the_likelihood_wherever_it_is_high(kappa, n_alleles, n_loci):
    frequencies = np.random.default_rng(0).dirichlet(np.ones(n_alleles), 50)
    ratios = drawn_ratios(any_locus(frequencies, error=0.005), kappa, n_loci)
    [(_, (grid,))] = surface_of(ratios, tempering=1.5).grids()
    high = np.flatnonzero(grid > 1e-3)
    high = high[:: len(high) // 25 + 1]
    sides = zip(SIDE[LARGER[high]], SIDE[SMALLER[high]], strict=True)
    exact = [twin.log_likelihood(ratios[:, 1:].tolist(), m, f) / 1.5 for m, f in sides]
    # The points span over 7 SD, so this would move a pair by under 0.03 SD.
    assert np.ptp(np.log(grid[high]) - exact) < 0.2


def test_one_exclusion_with_no_errors_rules_out_only_complete_sharing(snp):
    ratios = np.vstack([drawn_ratios(snp, (0, 1, 0), 500), [1, 0, 0]])
    [(_, (grid,))] = surface_of(ratios).grids()
    assert grid[GRID_KAPPAS[:, 0] == 0].max() < 1e-20
    assert SIDE[LARGER[grid.argmax()]] > 0.9


def test_a_bias_is_taken_off_a_pairs_sharing(snp):
    ratios, one_side = drawn_ratios(snp, (0.7, 0.3, 0), 4000), SMALLER == 0
    grids = [next(surface_of(ratios, bias=own).grids())[1][0] * one_side for own in (0, 0.06)]
    plain, corrected = (own @ SHARING / own.sum() for own in grids)
    assert plain == pytest.approx(corrected + 0.06 * (1 - corrected / 2), abs=0.004)


@pytest.mark.parametrize(("degree", "n_meioses"), [("HS", 2), ("HAN", 3), ("4th", 4)])
def test_a_class_varies_as_gametes_make_it(inheritance, degree, n_meioses):
    priors = inheritance.priors(Shape())
    assert priors.sum(axis=0) == pytest.approx(np.ones(len(COMPONENTS)))
    prior = priors[:, DEGREES.index(degree)]
    bred = twin.shared_fractions(np.random.default_rng(0), n_meioses, 12, 1.25, 3000)
    assert prior @ SHARING == pytest.approx(bred.mean(), abs=0.005)
    assert (prior @ (SHARING - prior @ SHARING) ** 2) ** 0.5 == pytest.approx(bred.std(), rel=0.06)
    assert prior @ (SHARING - prior @ SHARING) ** 3 / bred.std() ** 3 == pytest.approx(
        skew(bred), abs=0.13
    )


def test_inbred_ancestors_raise_the_mean(inheritance):
    is_inbred = [own.degree == "HS" and own.sides == ((2, True), 0) for own in COMPONENTS]
    assert SHARING @ inheritance.priors(Shape())[:, is_inbred] == pytest.approx(0.5625, abs=0.002)


def test_the_histogram_of_strangers_is_that_of_random_genotypes(snp):
    edges = np.linspace(-3, 3, 61)
    found = snp.strangers(edges, len(MINOR) / 4, 1.0)
    drawn = twin.strangers_sharing(np.random.default_rng(0), MINOR, 20_000)
    assert found == pytest.approx(np.histogram(drawn, edges)[0] / len(drawn), abs=0.008)


def test_the_means_of_each_cell_are_those_of_plain_em():
    likelihoods = np.random.default_rng(0).gamma(0.5, size=(50, 3))
    seen, guess = np.array([[1, 0.5, 0.01], [0.9, 0.2, 0.1]]), np.array([[5, 50, 1e3], [1, 9, 80]])
    found = Sightings(likelihoods, np.array([0, 35]), seen).fit(np.ones((2, 3)), lambda _: guess)
    for cell, rows in enumerate(np.split(likelihoods, [35])):
        right = twin.means_by_em(rows.tolist(), seen[cell], guess[cell], PRIOR_PAIRS, 500)
        assert found[cell] == pytest.approx(right, rel=1e-3)


def test_the_standard_error_is_that_of_the_number_that_there_really_are():
    rng, seen, errors, stated = np.random.default_rng(0), np.array([0.5, 0.841]), [], []
    for _ in range(400):
        x = rng.normal([0] * 400 + [1] * 300)
        likelihoods = np.exp(-((x[x > 0, None] - [0, 1]) ** 2) / 2)
        sightings = Sightings(likelihoods, np.zeros(1, int), seen[None])
        means = sightings.fit(np.ones((1, 2)), lambda _: np.full((1, 2), 1e6))
        errors.append(means[0, 1] - 300)
        stated.append(sightings.variances(means)[0, 1])
    assert abs(np.mean(errors)) < 6
    assert np.std(errors) == pytest.approx(np.mean(stated) ** 0.5, rel=0.12)


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 3), min_size=2, max_size=9))
def test_the_census_sums_over_every_pair_once(samples):
    strata, born, quality = np.array(samples).T
    years, everyone = np.where(born, born * 3.0, np.nan), np.ones(len(samples), bool)
    levels = Levels.of(1.25**quality, everyone)
    census = Census.of(levels, everyone, years, lambda gaps: (gaps > 0)[:, None, None].repeat(2, 1))
    ends = np.triu_indices(3)
    values = (1 + census.possible[:, None]) * census.information[:, None]

    def value(a, b):
        return (1 + (abs(years[a] - years[b]) > 0)) * 1.25 ** (quality[a] + quality[b])

    right = [twin.total_between(strata, own, value) for own in zip(*ends, strict=True)]
    assert census.totals(values, strata, ends)[:, 0] == pytest.approx(right)
    assert census.counts.sum() == len(samples) * (len(samples) - 1) / 2


@given(st.lists(st.floats(0.3, 1), unique=True, max_size=12), st.sampled_from([0.013, 0.107, 0.51]))
def test_the_list_is_the_longest_within_the_false_share(probabilities, share):
    chances = np.zeros((len(probabilities), len(DEGREES)))
    chances[:, HS] = probabilities
    least = least_chances(np.full(len(chances), HS), chances, share)
    assert (chances[:, HS] >= least[HS]).sum() == twin.longest_list(probabilities, share)


def test_numbers_are_rounded_as_their_errors_allow():
    values, errors = np.array([0.12345, 0.12345, 4321.0, 1e-9]), np.array([0.03, 0.012, 250, 1e-9])
    assert to_precision(values, errors).tolist() == [0.12, 0.123, 4300, 0]


@pytest.mark.parametrize(("n_loci", "threshold", "chromosomes"), [(3000, 0, 7), (700, 12, 24)])
def test_pairs_of_another_genome_get_their_numbers_and_rates(
    snp, inheritance, n_loci, threshold, chromosomes
):
    """The kin are bred, and the mixture starts from a genome of 12 chromosomes."""
    inheritance = replace(inheritance, inbreeding=np.eye(len(inheritance.inbreeding))[0])
    rng, n_samples = np.random.default_rng(0), 300
    n_pairs, everyone = n_samples * (n_samples - 1) // 2, np.ones(n_samples, bool)
    side = lambda n, size: twin.shared_fractions(rng, n, chromosomes, 1.25, size)  # noqa: E731
    sizes = {PO: 100, FS: 200, HS: 1500, HAN: 2500, UNRELATED: 3000}
    truth = np.repeat([*sizes, len(DEGREES) - 1], [*sizes.values(), n_pairs - sum(sizes.values())])
    m, f = np.zeros((2, n_pairs))
    m[truth == PO], f[truth == FS] = 1, side(2, sizes[FS])
    for name, n_meioses in {FS: 2, HS: 2, HAN: 3, UNRELATED: 4}.items():
        m[truth == name] = side(n_meioses, sizes[name])
    kappas = np.column_stack([(1 - m) * (1 - f), m + f - 2 * m * f, m * f]).clip(0)
    sums, information = snp.sums(kappas, np.full(n_pairs, n_loci), rng), n_loci * snp.information
    levels = Levels.of(np.full(n_samples, information**0.5), everyone)
    sieve = Sieve.of(levels, 1.0, 0.0, n_pairs, n_loci)
    surfaces = Surfaces(sums[:, :-1], np.ones(n_pairs), np.zeros(n_pairs))
    pairs = np.column_stack(np.triu_indices(n_samples, 1))
    kept = sieve.passes(pairs, sums[:, -1] / information) & sieve.admits(surfaces)
    anything = lambda gaps: np.ones((len(gaps), 2, len(DEGREES)), bool)  # noqa: E731
    census = Census.of(levels, everyone, np.zeros(n_samples), anything)
    draws = simulate(snp, inheritance, census, 12_000, THEORY, [0])
    scan = Scan(pairs[kept], surfaces.only(kept), census, draws, sieve)
    posterior = Posterior(scan, fit_mixture(scan, inheritance)[0])
    rule = ClassRule(np.full(UNRELATED, threshold))
    classes = rule.classes(scan.surfaces.scores, posterior.chances)
    counts, truth = posterior.counts(rule, classes, classes, Cells.whole(everyone)), truth[kept]
    for name in (PO, FS, HS):
        right = ((classes == name) & (truth == name)).sum()
        for realised, stated in [
            (sizes[name] - right, counts.fnr[0, name] * sizes[name]),
            ((classes == name).sum() - right, counts.false[0, name]),
        ]:
            assert abs(realised - stated) <= 0.1 * stated + 3 * stated**0.5 + 1
        assert counts.estimated[0, name] == pytest.approx(sizes[name], rel=0.07)
    for low, high in [(0.1, 0.5), (0.5, 0.9), (0.9, 1)]:
        own = (posterior.chances[:, HS] > low) & (posterior.chances[:, HS] <= high)
        assert (truth[own] == HS).mean() == pytest.approx(
            posterior.chances[own, HS].mean(), abs=0.07
        )
    assert np.log(posterior.mixture.shape.width * chromosomes / 12) == pytest.approx(0, abs=0.35)
