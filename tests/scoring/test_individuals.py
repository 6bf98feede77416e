"""Λ of samples that have their own frequencies, dropout and inbreeding."""

import itertools

import dask
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinxr.models.ratios import parse_ratios
from kinxr.models.settings import FREQUENCY_FLOOR
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.pair_sets import PairBatch
from tests.builders import cohort_of, model_of, positions_of, sequenced, with_likelihoods
from tests.scoring.fitted import Population, fitted_model, snps
from tests.twins import individuals as twin
from tests.twins import linked
from tests.twins.kinship import KAPPAS, Locus

N = 5
PAIRS = list(itertools.combinations(range(N), 2))
LISTED = [(f"s{i}", f"s{j}") for i, j in PAIRS]


class Case:
    """A few samples that differ in every way, with each pair's chances from the twin."""

    def __init__(self, seed, sizes, error=0.02, uncertain=False, **options):
        rng, self.sizes = np.random.default_rng(seed), sizes
        self.means = means = [rng.dirichlet(np.full(size, 2.0)) for size in sizes]
        slopes = rng.normal(0, 0.15, (len(sizes), max(sizes), 2))
        ancestry, null = rng.normal(size=(N, 2)), rng.choice([0, 0.2], len(sizes))
        dropout, inbreeding = rng.uniform(0, 0.4, (2, N)) * rng.integers(0, 2, (2, N))
        ancestry[1] = ancestry[0]
        self.calls = calls = np.sort(rng.integers(0, np.c_[sizes][..., None], (len(sizes), N, 2)))
        calls[1:][rng.random((len(sizes) - 1, N)) < 0.15] = -1
        alleles = [[f"a{a}" if a < size else "" for a in range(max(sizes))] for size in sizes]
        self.cohort = cohort_of(calls, alleles)
        self.model = fitted_model(
            means, dropout, inbreeding, ancestry, slopes, null, error=error, **options
        ).compute()
        values = np.full((len(sizes), N, max(sizes) * (max(sizes) + 1) // 2), np.nan)
        self.members = {}
        for locus, sample in np.argwhere(calls[..., 0] >= 0):
            order = [(a, b) for b in range(sizes[locus]) for a in range(b + 1)]
            read = Locus(dict(enumerate(means[locus])), error).read
            own = [read(genotype, tuple(calls[locus, sample])) for genotype in order]
            if uncertain:
                own = values[locus, sample, : len(own)] = rng.uniform(0.01, 1, len(own))
            visible = twin.own_frequencies(
                means[locus], slopes[locus, : sizes[locus]], ancestry[sample], FREQUENCY_FLOOR
            )
            self.members[locus, sample] = twin.Member(
                visible,
                null[locus],
                dropout[sample],
                inbreeding[sample],
                dict(zip(order, own, strict=True)),
            )
        if uncertain:
            self.cohort = with_likelihoods(self.cohort, values)

    def chances(self, i, j):
        """(loci, 3)."""
        return [
            twin.given_sharing(self.members[locus, i], self.members[locus, j])
            if (locus, i) in self.members and (locus, j) in self.members
            else [1, 1, 1]
            for locus in range(len(self.sizes))
        ]

    def parts(self, *names):
        """(names, pairs, loci), against U."""
        chances = [self.chances(*pair) for pair in PAIRS]
        return np.array(
            [
                [[twin.locus_log_lr(own, KAPPAS[n]) for own in pair] for pair in chances]
                for n in names
            ]
        )


def scorer_of(cohort, model, tests="HS/U"):
    aligned = AlignedCohort.of(cohort, model, individual=True)
    return aligned.lazy_scorer(parse_ratios(tests, model)).compute()


def listed(case, tests, **options):
    found = case.cohort.kin.pairs(tests, case.model, pair_list=LISTED, **options)
    return found.isel(pairs=[positions_of(found).index(pair) for pair in PAIRS])


@given(st.integers(0, 10**6), st.lists(st.integers(2, 4), min_size=1, max_size=6), st.booleans())
def test_listed_pairs_have_the_twins_ratio(seed, sizes, uncertain):
    case, names = Case(seed, sizes, 0 if uncertain else 0.02, uncertain), ["MZ", "PO", "FS", "HS"]
    terms, batch = [(name, "U") for name in names], PairBatch(0, np.array(PAIRS))
    found = scorer_of(case.cohort, case.model, [f"{name}/U" for name in names]).sums(batch, terms)
    np.testing.assert_allclose(found, case.parts(*names).sum(axis=2), atol=1e-9)


@pytest.mark.parametrize(
    ("sizes", "error", "uncertain"),
    [([2, 3, 2, 9, 1, 2, 2, 8, 2], 0.02, False), ([2, 3, 2], 0, False), ([3, 2, 8, 2], 0, True)],
)
def test_every_analysis_has_the_twins_ratio(sizes, error, uncertain):
    case = Case(1, sizes, error, uncertain)
    parts = dict(zip(("PO", "FS", "HS"), case.parts("PO", "FS", "HS"), strict=True))
    po, fs, hs = (own.sum(axis=1) for own in parts.values())
    expected = {"PO/U": po, "FS/HS": fs - hs, "FS+HS/U": np.logaddexp(fs, hs) - np.log(2)}
    found, upper = listed(case, list(expected)), tuple(np.transpose(PAIRS))
    for test, values in expected.items():
        np.testing.assert_allclose(found[test.replace("/", "_")], values, atol=1e-9)
        matrix = case.cohort.kin.log_lr(test, case.model).values
        np.testing.assert_allclose(matrix[upper], values, atol=1e-4)
        np.testing.assert_allclose(matrix, matrix.T, atol=1e-4)
    called = case.calls[..., 0] >= 0
    shared = called[np.array(sizes) > uncertain][:, np.transpose(PAIRS)].all(axis=1).sum(axis=0)
    assert found["n_loci"].values.tolist() == shared.tolist()
    by_locus = case.cohort.kin.contributions("FS/U", case.model, LISTED)["FS_U"]
    np.testing.assert_allclose(by_locus, parts["FS"], atol=1e-9)
    above = case.cohort.kin.pairs("HS/U", case.model, threshold=np.median(hs))
    assert sorted(positions_of(above)) == [PAIRS[n] for n in np.flatnonzero(hs > np.median(hs))]


@pytest.mark.parametrize("name", ["HS", "FS"])
def test_the_linked_ratio_and_its_segments_are_the_twins(name):
    cm = [30, 0, 10, 55]
    case, order = Case(2, [3, 2, 4, 2], cm=cm, prune=False), np.argsort(cm)
    gaps, chances = np.diff(np.sort(cm)), [np.array(case.chances(*p))[order] for p in PAIRS]
    expected = [linked.linked_log_lr(name, tuple(gaps), own) for own in chances]
    np.testing.assert_allclose(listed(case, f"{name}/U", linked=True)[f"{name}_U"], expected)
    found = case.cohort.kin.relationship_probabilities(case.model, LISTED, [name, "U"])
    np.testing.assert_allclose(found["log_lr"][:, 0], expected)
    posterior = [linked.posterior_copies(name, tuple(gaps), own) for own in chances]
    found = case.cohort.kin.shared_copies(case.model, LISTED, name)
    np.testing.assert_allclose(found, posterior, atol=1e-12)


def test_kappas_may_differ_by_locus():
    kappas = np.random.default_rng(0).dirichlet([1, 1, 1], 4)
    case = Case(3, [2, 2, 3, 2], relationships={"X": kappas})
    expected = [sum(map(twin.locus_log_lr, case.chances(*pair), kappas)) for pair in PAIRS]
    np.testing.assert_allclose(listed(case, "X/U")["X_U"], expected)


@pytest.mark.parametrize("kind", ["calls", "nulls", "reads", "microsatellites"])
def test_samples_that_are_alike_have_the_textbooks_ratio(kind):
    means = np.random.default_rng(0).dirichlet(np.ones(30), 3) if kind[0] == "m" else snps(0, 700)
    cohort = Population(0, 24, means).cohort([KAPPAS["MZ"], KAPPAS["FS"]], missing=0.1)
    cohort = sequenced(cohort, 3) if kind == "reads" else cohort
    model = cohort.kin.model(error=1e-4)  # so that products leave the range of a float
    model = (model.kin.with_null_alleles(0.1) if kind == "nulls" else model).compute()
    names, batch = ["MZ", "PO", "FS", "HS"], PairBatch(0, np.transpose(np.triu_indices(24, 1)))
    scorer = scorer_of(cohort, model, [f"{name}/U" for name in names])
    expected = scorer.textbook.pairs(batch, [(name, "U") for name in names], None)
    found = scorer.surface(batch, np.array([KAPPAS[name] for name in names]))
    np.testing.assert_allclose(found.logs, expected.terms, atol=1e-9, rtol=1e-12)
    np.testing.assert_array_equal(found.counts, expected.counts)


def test_a_locus_or_an_allele_without_a_frequency_is_not_scored():
    calls = np.random.default_rng(0).integers(0, 3, (4, N, 2))
    calls[0] = -1
    cohort = cohort_of(calls, [["a0", "a1", "a2"]] * 4)
    model = cohort.isel(samples=[0, 1]).kin.model(min_samples=2).compute()
    batch, scorer = PairBatch(0, np.array(PAIRS)), scorer_of(cohort, model, "FS/U")
    found, expected = (own.pairs(batch, [("FS", "U")], None) for own in (scorer, scorer.textbook))
    assert expected.counts[0].min() < 3
    np.testing.assert_allclose(found.terms, expected.terms, atol=1e-12)
    np.testing.assert_array_equal(found.counts, expected.counts)


def test_null_alleles_apply_to_likelihoods_as_to_calls():
    population = Population(0, 30, snps(0, 200), null=0.3)
    cohort = population.cohort([KAPPAS["PO"]])
    model = model_of(population.means).kin.with_null_alleles(0.15)
    found = sequenced(cohort, 80).kin.log_lr("PO/U", model)
    np.testing.assert_allclose(found, cohort.kin.log_lr("PO/U", model), atol=1e-3)
    assert found[0, 1] > cohort.kin.log_lr("PO/U", model_of(population.means))[0, 1] + 5


@pytest.mark.parametrize("depth", [None, 2])
def test_the_score_has_its_information_as_variance_and_estimates_sharing(depth):
    population = Population(0, 160, snps(0, 3000), dropout=0.4, null=0.1)
    cohort = population.cohort([KAPPAS["HS"]] * 40, missing=np.linspace(0, 0.4, 160))
    cohort = sequenced(cohort, np.tile([1, 1, 4, 2], 40) * depth / 2) if depth else cohort
    pairs = np.transpose(np.triu_indices(160, 1))
    found = scorer_of(cohort, population.model(error=0.001)).surface(PairBatch(0, pairs), np.eye(3))
    is_kin = (pairs[:, 0] % 2 == 0) & (pairs[:, 1] == pairs[:, 0] + 1) & (pairs[:, 0] < 80)
    assert (found.score / found.information)[is_kin].mean() == pytest.approx(0.5, abs=0.04)
    scaled = (found.score / np.sqrt(found.information))[~is_kin]
    assert (scaled.mean(), scaled.std()) == pytest.approx((0, 1), abs=0.05)


@pytest.fixture(scope="module")
def mixed():
    population = Population(1, 150, snps(1, 600), fst=0.1, dropout=0.2, inbreeding=0.2, null=0.05)
    cohort = population.cohort([KAPPAS["FS"], KAPPAS["PO"]], missing=0.1)
    cohort["call_genotype"][:, 9] = -1
    return cohort, population.model().compute()


@pytest.mark.parametrize("test", ["HS/U", "PO/U", "MZ/FS", "FS+HS/U"])
@pytest.mark.parametrize(("inbreeding", "null"), [(0, 0), (0, 0.2), (0.3, 0), (0.3, 0.2)])
def test_tiles_without_ancestry_agree_with_listed_pairs(test, inbreeding, null):
    means = np.random.default_rng(0).dirichlet(np.ones(3), 200)
    population = Population(1, 40, means, dropout=0.3, inbreeding=inbreeding, null=null)
    cohort, model = population.cohort([KAPPAS["MZ"]], missing=0.2), population.model()
    pairs, scorer = np.triu_indices(40, 1), scorer_of(cohort, model, test)
    exact = scorer.test.combine(scorer.sums(PairBatch(0, np.transpose(pairs)), scorer.test.terms))
    np.testing.assert_allclose(cohort.kin.log_lr(test, model).values[pairs], exact, atol=1e-4)


@pytest.mark.parametrize("test", ["HS/U", "FS/U"])
def test_tiles_agree_with_listed_pairs_however_they_are_cut(mixed, test):
    cohort, model = mixed
    pairs, scorer = np.triu_indices(150, 1), scorer_of(cohort, model, test)
    [exact] = scorer.sums(PairBatch(0, np.transpose(pairs)), scorer.test.terms)
    with dask.config.set({"kinxr.tile_edge": 70, "kinxr.block_loci": 97}):
        chunked = cohort.chunk(variants=250, samples=64)
        matrix = chunked.kin.log_lr(test, model).values
        best = chunked.kin.pairs(test, model, best=1, histogram=2.0)
        frame = chunked.kin.pair_frame(test, model, threshold=-10).compute()
    np.testing.assert_allclose(matrix[pairs], exact, atol=1e-3)
    assert np.isnan(matrix[9]).all()
    assert best["histogram"].sum() == 149 * 148 // 2
    assert set(positions_of(best)[:2]) == {(0, 1), (2, 3)}
    np.testing.assert_allclose(np.sort(frame.iloc[:, 3]), np.sort(exact[exact > -10]))


def test_the_members_of_another_cohort_keep_what_the_model_says_of_them(mixed):
    cohort, model = mixed
    first, second = cohort.isel(samples=slice(0, 40, 2)), cohort.isel(samples=slice(39, 0, -2))
    expected = cohort.kin.log_lr("FS/U", model)[0:40:2, 39:0:-2]
    np.testing.assert_allclose(first.kin.log_lr("FS/U", model, against=second), expected, atol=1e-3)


def test_a_new_batch_is_scored_by_its_own_ancestry():
    population = Population(0, 240, snps(0, 2000), fst=0.05, dropout=0.1)
    population.own[:, 1:20:2] = population.own[:, 0:20:2]
    cohort = population.cohort([KAPPAS["HS"]] * 10)
    old, new = (cohort.isel(samples=slice(first, None, 2)) for first in (0, 1))
    found = old.kin.pairs("HS/U", old.kin.fit_model(), against=new, threshold=5)
    assert sorted(positions_of(found)) == [(n, n + 1) for n in range(0, 20, 2)]
    unfitted = old.kin.pairs("HS/U", old.kin.model(), against=new, threshold=5)
    assert set(positions_of(unfitted)) > set(positions_of(found))
