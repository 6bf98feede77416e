"""The likelihoods of offspring and their parents, against a twin that lists every genotype."""

import itertools

import dask
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinxr.models.ratios import parse_ratios
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.trios import FULL_SIB, OF_PARENT, PARENT, RELATIVES, SAME, SELFED, TrioScorer
from tests.builders import cohort_of, model_of, random_calls, with_likelihoods
from tests.scoring.fitted import fitted_model
from tests.twins import trios as twin
from tests.twins.individuals import Member
from tests.twins.kinship import Locus

N = 4
PAIRS, TRIOS = (np.array(list(itertools.permutations(range(N), n))) for n in (2, 3))


def scorer_of(cohort, model):
    aligned = AlignedCohort.of(cohort, model, individual=True)
    return TrioScorer.of(aligned, aligned.lazy_scorer(parse_ratios("PO/U", model)))


def case(seed, sizes, uncertain=False, plain=False, error=0.02):
    """A scorer, and each locus's ``Member``s. ``plain`` ones are all called and lack nothing."""
    rng = np.random.default_rng(seed)
    means = [rng.dirichlet(np.full(size, 2.0)) for size in sizes]
    null = rng.choice([0, 0.2], len(sizes)) * (not plain)
    dropout, inbreeding = rng.uniform(0, 0.4, (2, N)) * rng.integers(0, 2, (2, N)) * (not plain)
    calls = np.sort(rng.integers(0, np.c_[sizes][..., None], (len(sizes), N, 2)))
    calls[1:][rng.random((len(sizes) - 1, N)) < 0.15 * (not plain)] = -1
    values, loci = np.full((len(sizes), N, max(sizes) * (max(sizes) + 1) // 2), np.nan), []
    for locus, size in enumerate(sizes):
        order, members = [(a, b) for b in range(size) for a in range(b + 1)], []
        read = Locus(dict(enumerate(means[locus])), error).read
        for sample, call in enumerate(map(tuple, calls[locus])):
            own = [read(genotype, call) for genotype in order] if call[0] >= 0 else []
            if uncertain and own:
                own = values[locus, sample, : len(own)] = rng.uniform(0.01, 1, len(own))
            faults = null[locus], dropout[sample], inbreeding[sample]
            members.append(Member(means[locus], *faults, dict(zip(order, own, strict=False))))
        loci.append(members)
    cohort = cohort_of(calls, [[f"a{a}" * (a < size) for a in range(max(sizes))] for size in sizes])
    model = fitted_model(means, dropout, inbreeding, null=null, error=0 if uncertain else error)
    return scorer_of(with_likelihoods(cohort, values) if uncertain else cohort, model), loci


def ratios(function, loci, rows):
    """(rows, loci)."""
    return np.array([[function(*(own[at] for at in row)) for own in loci] for row in rows])


def assert_logs(found, expected):
    np.testing.assert_allclose(found, np.log(expected).sum(axis=-1), rtol=1e-9, atol=1e-9)


@given(st.integers(0, 999), st.lists(st.integers(2, 4), min_size=1, max_size=6), st.booleans())
def test_trios_and_pairs_equal_the_twin(seed, sizes, uncertain):
    scorer, loci = case(seed, sizes, uncertain)
    links, single = scorer.links(PAIRS), ratios(twin.of_one_parent, loci, PAIRS)
    assert_logs(scorer.couples(TRIOS), ratios(twin.of_couple, loci, TRIOS))
    assert_logs(links[:, PARENT], single)
    assert_logs(links[:, SELFED], ratios(twin.of_selfing, loci, PAIRS))
    assert_logs(links[:, SAME], same := ratios(twin.of_duplicate, loci, PAIRS))
    assert_logs(links[:, FULL_SIB], 0.25 + single / 2 + same / 4)
    assert_logs(links[:, RELATIVES][:, 1], (1 + single) / 2)


def test_many_alleles_and_many_loci_in_blocks_equal_the_twin():
    scorer, loci = case(1, [9, 2, 2, 3] + [2] * 140)
    with dask.config.set({"kinxr.block_loci": 135}):
        assert_logs(scorer.couples(TRIOS[:3]), ratios(twin.of_couple, loci, TRIOS[:3]))


def test_relatives_given_one_parent_equal_the_twin():
    scorer, loci = case(2, [2, 3, 4, 2], plain=True)
    mates, trio = scorer.mates(TRIOS), ratios(twin.of_couple, loci, TRIOS)
    assert_logs(mates[:, PARENT], trio)
    assert_logs(
        mates[:, RELATIVES][:, 1], (trio + ratios(twin.of_one_parent, loci, TRIOS[:, :2])) / 2
    )
    assert_logs(mates[:, OF_PARENT], ratios(twin.of_one_parent, loci, TRIOS[:, :0:-1]))


@pytest.mark.parametrize("seed", range(3))
def test_a_full_sib_given_one_parent_equals_the_twin_where_calls_are_right(seed):
    """With errors, sibs also say what their mother is, and that is left out."""
    scorer, loci = case(seed, [2], plain=True, error=1e-9)
    mates = scorer.mates(TRIOS)
    fits = (mates[:, OF_PARENT] > -9) & (scorer.links(TRIOS[:, :2])[:, PARENT] > -9)
    expected = np.log(ratios(twin.of_full_sib, loci, TRIOS[fits])[:, 0])
    assert len(expected)
    assert mates[fits, FULL_SIB] == pytest.approx(expected, abs=1e-6)


def test_one_parent_has_the_ratio_of_the_pair_search():
    cohort, model = cohort_of(random_calls(3, 40, N)), model_of([[0.4, 0.3, 0.2, 0.1]] * 40)
    expected = cohort.kin.log_lr("PO/U", model).values[*PAIRS.T]
    assert scorer_of(cohort, model).links(PAIRS)[:, PARENT] == pytest.approx(expected, abs=1e-4)


def test_mismatches_are_what_parents_cannot_have_given():
    calls = random_calls(4, 150, N, missing=0.2)
    found = scorer_of(cohort_of(calls), model_of([[0.25] * 4] * 150)).mismatches(TRIOS)

    def can_give(parent, allele):
        return allele in parent or parent[0] < 0

    for trio, counts in zip(TRIOS, found, strict=True):
        loci = [own for own in calls[:, trio].tolist() if own[0][0] >= 0]
        alone = [
            sum(not any(can_give(own[at], a) for a in own[0]) for own in loci) for at in (1, 2)
        ]
        both = sum(
            not any(can_give(m, a) and can_give(f, b) for a, b in (young, young[::-1]))
            for young, m, f in loci
        )
        assert counts.tolist() == [len(loci), *alone, both]
