import numpy as np
import pytest
import xarray as xr

import kinxr
from tests.twins.inheritance import drop_genes
from tests.twins.kinship import KAPPAS

# With this many equally likely alleles, sharing by state is nearly always sharing by descent.
DISTINCT = np.full(127, 1 / 127)


class NoError(kinxr.ErrorModel):
    def matrices(self, alleles, frequencies):
        return np.ones((1, 1, 1))


def copies_in_common(cohort):
    calls = cohort["call_genotype"].assign_coords(samples=cohort["sample_id"].values).compute()
    planted = cohort.kin.planted_pairs()
    a, b = (
        calls.sel(samples=planted[side].to_numpy(object)).values
        for side in ("sample_0", "sample_1")
    )
    return np.maximum((a == b).sum(axis=2), (a == b[:, :, ::-1]).sum(axis=2)).T


def test_a_seed_fixes_the_cohort_and_building_it_computes_nothing(no_computing):
    with no_computing():
        first, again, other = (kinxr.simulate_cohort(40, 30, seed=seed) for seed in (1, 1, 2))
    xr.testing.assert_identical(first, again)
    assert (first["call_genotype"] != other["call_genotype"]).any()


def test_frequencies_errors_and_missing_calls_are_as_asked():
    cohort = kinxr.simulate_cohort(
        6000, 40, kin={"MZ": 3000}, alleles=[2, 5] * 20, error=0.05, missing=0.1
    )
    calls = cohort["call_genotype"].values
    assert (calls < 0).mean() == pytest.approx(0.1, abs=0.003)
    np.testing.assert_allclose(
        cohort.kin.model()["allele_frequency"], cohort["allele_frequency"], atol=0.04
    )
    found = cohort.kin.pairs("MZ/U", cohort.kin.model(), pair_list=cohort.kin.planted_pairs())
    assert found["n_mismatch"].sum() / found["n_loci"].sum() == pytest.approx(0.096, abs=0.004)


@pytest.mark.parametrize("name", ["FS", "HS", "GP", "AN", "FC"])
def test_sharing_has_the_mean_and_spread_of_gene_dropping(name):
    genome, n_pairs = kinxr.Genome(2, 3.0), 600
    cohort = kinxr.simulate_cohort(
        2 * n_pairs, 20, kin={name: n_pairs}, frequencies=DISTINCT, error=NoError(), genome=genome
    )
    ours = copies_in_common(cohort).mean(axis=1)
    rng = np.random.default_rng(0)
    places = cohort["variant_contig"].values, cohort["variant_cm"].values
    dropped = np.array([drop_genes(name, *places, rng).mean() for _ in range(n_pairs)])
    assert ours.mean() == pytest.approx(np.dot(KAPPAS[name], [0, 1, 2]) + 0.015, abs=0.06)
    assert ours.std() == pytest.approx(dropped.std(), rel=0.13)


def test_members_of_a_pair_may_lie_in_different_chunks():
    cohort = kinxr.simulate_cohort(9000, 1100, kin={"MZ": 20}, error=0)
    assert cohort["call_genotype"].data.numblocks[:2] == (2, 3)
    assert (copies_in_common(cohort) == 2).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kin": {"XX": 1}}, "no relationship"),
        ({"kin": {"PO": 6}}, "at least 12"),
        ({"alleles": 0}, "from 1 to"),
    ],
)
def test_impossible_cohorts_are_named(options, message):
    with pytest.raises(kinxr.KinxrError, match=message):
        kinxr.simulate_cohort(10, 10, **options)
