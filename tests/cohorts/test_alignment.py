"""Inputs that spell their loci or alleles differently."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import kinxr
from kinxr.cohorts.cohort import as_cohort
from tests.builders import cohort_of, sequenced
from tests.io.vcfs import write_vcf

PAIRED = dict(zip("ACGT", "TGCA", strict=True))
SPELLINGS = np.array([[*"AG"], [*"CT"], [*"AC"], [*"AT"], [*"GC"]] * 40, dtype=object)
READS_THE_SAME = np.arange(200) % 5 > 2


@pytest.fixture(scope="module")
def cohort():
    rng = np.random.default_rng(0)
    calls = rng.random((200, 80, 2)) < rng.uniform(0.05, 0.5, (200, 1, 1))
    places = {"variant_position": ("variants", 1000 + np.arange(200))}
    places |= {"variant_contig": ("variants", np.zeros(200, int)), "contig_id": ("contigs", ["1"])}
    return cohort_of(calls, SPELLINGS).assign(places)


def halves(cohort):
    return cohort.isel(samples=slice(40)), cohort.isel(samples=slice(40, None))


def respelt(cohort, alleles):
    return cohort.assign(variant_allele=(("variants", "alleles"), alleles))


def flipped(cohort, loci):
    labels = cohort["variant_allele"].values
    return respelt(cohort, np.where(loci[:, None], np.vectorize(PAIRED.get)(labels), labels))


def joined(tmp_path, *cohorts):
    stores = [tmp_path / f"{number}.vcz" for number in range(len(cohorts))]
    for cohort, store in zip(cohorts, stores, strict=True):
        kinxr.save(cohort, store, overwrite=True)
    return kinxr.open_dataset(stores)


def test_the_other_strand_is_flipped_and_loci_in_doubt_are_not_used(cohort, tmp_path, caplog):
    first, second = halves(cohort)
    turned = flipped(second, np.arange(200) % 2 == 0)
    model, sure = cohort.kin.model(), cohort.isel(variants=~READS_THE_SAME)
    expected = halves(sure)[0].kin.log_lr("PO/U", model, against=halves(sure)[1])
    assert_allclose(first.kin.log_lr("PO/U", model, against=turned), expected, atol=1e-5)
    assert "complementary alleles at 60 loci" in caplog.text
    assert "Another 80" in caplog.text
    calls = cohort["call_genotype"].values.copy()
    calls[READS_THE_SAME, 40:] = -1
    assert (joined(tmp_path, first, turned)["call_genotype"].values == calls).all()


def test_frequencies_of_the_other_strand(cohort):
    model, sure = cohort.kin.model(), cohort.isel(variants=~READS_THE_SAME)
    turned, expected = flipped(cohort, np.arange(200) % 2 == 0), sure.kin.log_lr("PO/U", model)
    given = turned.kin.model(frequencies=model.kin.frequency_table())
    for own in (model, given):
        assert_allclose(turned.kin.log_lr("PO/U", own), expected, atol=1e-5)
    assert turned.kin.contributions("PO/U", model, [("s0", "s1")])["variants"].values.tolist() == (
        sure["variant_id"].values.tolist()
    )


def test_a_third_allele_or_a_monomorphic_batch_is_no_other_strand(tmp_path):
    files = {
        "a": ["C GT 0/1", "T GT 0/1", ". GT 0/0"],
        "b": ["G GT 0/1", "T GT 1/1", "REF=T . GT 0/0"],
    }
    cohort = kinxr.open_dataset([write_vcf(tmp_path / f"{n}.vcf", r, n) for n, r in files.items()])
    assert cohort["call_genotype"].values[:, 1].tolist() == [[0, 2], [1, 1], [1, 1]]


@pytest.mark.parametrize(
    "kind", ["call_genotype_likelihood", "call_genotype_probability", "call_dosage"]
)
def test_evidence_follows_alleles_in_another_order(cohort, tmp_path, kind):
    values = sequenced(cohort, 3)["call_genotype_likelihood"]
    values = values / values.sum("genotypes")

    def holding(cohort, values):
        own = (
            values @ xr.DataArray([0, 1, 2], dims="genotypes") if kind == "call_dosage" else values
        )
        return cohort.drop_vars("call_genotype").assign({kind: own})

    first = holding(halves(cohort)[0], values[:, :40])
    second = holding(respelt(halves(cohort)[1], SPELLINGS[:, ::-1]), values[:, 40:, ::-1])
    assert_allclose(joined(tmp_path, first, second)[kind], holding(cohort, values)[kind], atol=1e-6)


def test_one_id_at_two_places_is_refused(cohort, tmp_path):
    first, second = halves(cohort)
    moved = second.assign(variant_position=second["variant_position"] + (np.arange(200) == 7))
    for other in (moved, second.assign(contig_id=("contigs", ["2"]))):
        with pytest.raises(kinxr.KinxrError, match="at different places"):
            joined(tmp_path, first, other)
        with pytest.raises(kinxr.KinxrError, match="at different places"):
            first.kin.log_lr("PO/U", first.kin.model(), against=other)


def test_one_variant_under_two_ids_is_one_locus(cohort, tmp_path):
    first, second = halves(cohort)
    second = second.drop_vars("variant_id").assign(contig_id=("contigs", ["chr1"]))
    xr.testing.assert_equal(
        as_cohort(joined(tmp_path, first, second))["call_genotype"], cohort["call_genotype"]
    )


def test_unnamed_records_that_spell_more_of_the_reference(tmp_path):
    files = {"a": "ID=. C GT 0/1", "b": "ID=. REF=AT A GT 0/1", "c": "ID=. AT GT 1/1"}
    cohort = kinxr.open_dataset(
        [write_vcf(tmp_path / f"{n}.vcf", [r], n) for n, r in files.items()]
    )
    assert cohort["variant_allele"].values.tolist() == [["AT", "CT", "A", "ATT"]]
    assert cohort["call_genotype"].values.tolist() == [[[0, 1], [0, 2], [3, 3]]]


def test_inputs_that_count_opposite_alleles_are_refused(cohort, tmp_path):
    first, second = halves(cohort)
    calls = second["call_genotype"]
    second = second.assign(
        call_genotype=calls.where(xr.Variable("variants", np.arange(200) % 3 > 0), 1 - calls)
    )
    with pytest.raises(kinxr.KinxrError, match="one label to opposite alleles"):
        joined(tmp_path, first, second)
    with pytest.raises(kinxr.KinxrError, match="one label to opposite alleles"):
        first.kin.pairs("PO/U", first.kin.model(), against=second)


@pytest.mark.parametrize("fst", [0.05, 0.3, 0.7])
def test_two_populations_are_joined(tmp_path, fst):
    rng = np.random.default_rng(1)
    ancestral = rng.uniform(0.05, 0.95, 500) * (1 - fst) / fst
    own = rng.beta(ancestral, (1 - fst) / fst - ancestral, (2, 500)).T.repeat(40, axis=1)
    cohort = cohort_of(rng.random((500, 80, 2)) < own[:, :, None], [[*"AG"]] * 500)
    assert joined(tmp_path, *halves(cohort)).sizes["samples"] == 80


def test_an_allele_without_a_frequency_is_named(caplog):
    cohort = cohort_of([[[0, 1], [0, 2], [1, 1]]], [["101", "103", "105"]])
    given = pd.DataFrame({"locus": "v0", "allele": ["101", "103"], "frequency": 0.5})
    cohort.kin.pairs("PO/U", cohort.kin.model(frequencies=given), threshold=0)
    assert "1 call with an allele that has no frequency (105 at v0)" in caplog.text


@pytest.mark.parametrize("other", [["non-A", "A"], ["A", "G"], ["G", "A"], ["non-G", "G"]])
def test_counts_that_name_only_one_allele(tmp_path, other):
    first = cohort_of([[[1, 1]]], [["non-A", "A"]])
    second = cohort_of([[[0, 0]]], [other]).assign(sample_id=("samples", ["t0"]))
    is_a = other[0] in ("A", "non-G")
    assert joined(tmp_path, first, second)["call_genotype"].values.tolist() == [
        [[1, 1], [is_a] * 2]
    ]


@pytest.mark.parametrize("names", [["ref", "alt"], ["A", "B"], ["1", "2"]])
def test_alleles_named_in_another_way_are_not_taken_for_new_ones(cohort, tmp_path, names):
    first, second = halves(cohort)
    with pytest.raises(kinxr.KinxrError, match=f"A/G in one and {'/'.join(names)} in another"):
        joined(tmp_path, first, respelt(second, np.array([names] * 200, dtype=object)))
