"""Faults of the inputs that only the genotypes show."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import kinxr
from tests.builders import cohort_of, sequenced
from tests.io.vcfs import CALLS, record, write_vcf

N_LOCI = 600
FREQUENCIES = np.random.default_rng(0).uniform(0.05, 0.5, N_LOCI)


def population(n_samples, seed=1, frequencies=FREQUENCIES):
    draws = np.random.default_rng(seed).random((len(frequencies), n_samples, 2))
    return np.sort(draws < frequencies[:, None, None], axis=2).astype(np.int8)


def snps(calls):
    return cohort_of(calls, [[*"AG"]] * len(calls))


def table(frequencies):
    loci = np.repeat([f"v{n}" for n in range(N_LOCI)], 2)
    values = np.column_stack([1 - frequencies, frequencies]).ravel()
    return pd.DataFrame({"locus": loci, "allele": [*"AG"] * N_LOCI, "frequency": values})


def without(calls, copies, samples=slice(None)):
    calls = calls.copy()
    calls[:, samples][calls[:, samples].sum(axis=2) == copies] = -1
    return calls


ANALYSES = {
    "pairs": lambda own: own.kin.pairs("PO/U", own.kin.model(), threshold=0),
    "given": lambda own: own.kin.log_lr(
        "PO/U", own.kin.model(frequencies=table(FREQUENCIES))
    ).compute(),
    "frequencies": lambda own: own.kin.model().kin.frequency_table(),
    "classify": lambda own: own.kin.classify(own.kin.model()),
    "scan": lambda own: own.assign(y=("samples", np.arange(40.0))).kin.associate("y").compute(),
}


@pytest.mark.parametrize("analysis", ANALYSES)
@pytest.mark.parametrize("samples", [slice(None), slice(35, None)], ids=["all", "one batch"])
def test_variant_only_calls_are_refused(analysis, samples):
    with pytest.raises(kinxr.KinxrError, match=r"no homozygous-reference calls.*missing_to_ref"):
        ANALYSES[analysis](snps(without(population(40), 0, samples)))


def test_absent_calls_can_be_read_as_reference(tmp_path):
    copies = population(4)[:40].sum(axis=2)
    paths = [
        write_vcf(
            tmp_path / f"{name}.vcf",
            [
                f"ID=. POS={n + 1} " + record("G", GT=[CALLS[own]])
                for n, own in enumerate(column)
                if own
            ],
            name,
        )
        for name, column in zip("abcd", copies.T, strict=True)
    ]
    cohort = kinxr.open_dataset(paths, missing_to_ref=True).sortby("variant_position")
    assert (cohort["call_genotype"].values.sum(axis=2) == copies[copies.any(axis=1)]).all()


@pytest.mark.parametrize(("copies", "name"), [(1, "heterozygotes"), (2, "homozygotes of other")])
def test_a_search_refuses_a_cohort_without_another_class(copies, name):
    cohort = snps(without(population(40), copies))
    with pytest.raises(kinxr.KinxrError, match=f"has no {name}"):
        cohort.kin.pairs("PO/U", cohort.kin.model())


WRONG = {
    "swapped": 1 - FREQUENCIES,
    "shifted": np.roll(FREQUENCIES, 1),
    "a fifth swapped": np.where(np.arange(N_LOCI) % 5, FREQUENCIES, 1 - FREQUENCIES),
    "foreign": np.random.default_rng(2).beta(6 * FREQUENCIES, 6 - 6 * FREQUENCIES).clip(0.01, 0.99),
}


@pytest.mark.parametrize("fault", WRONG)
@pytest.mark.parametrize("depth", [None, 4])
def test_frequencies_far_from_the_cohorts_are_refused(tmp_path, fault, depth):
    cohort = snps(population(40))
    cohort = cohort if depth is None else sequenced(cohort, depth)
    table(WRONG[fault]).to_csv(path := tmp_path / "wrong.csv", index=False)
    with pytest.raises(kinxr.KinxrError, match=r"wrong\.csv are far from the cohort's own"):
        cohort.kin.log_lr("PO/U", cohort.kin.model(frequencies=path)).compute()
    with pytest.raises(kinxr.KinxrError, match="were given are far from the cohort's own"):
        cohort.kin.pairs("HS/U", cohort.kin.model(frequencies=table(WRONG[fault])))


@pytest.mark.parametrize("size", [2, 30])
@pytest.mark.parametrize("dropout", [0, 0.1, 0.5])
def test_one_family_may_use_its_populations_frequencies(tmp_path, size, dropout):
    rng, parents = np.random.default_rng(3), population(2)
    loci = np.arange(N_LOCI)[:, None]
    young = np.stack([parents[loci, n, rng.integers(0, 2, (N_LOCI, size))] for n in (0, 1)], axis=2)
    young = np.where(
        rng.random((N_LOCI, size, 1)) < dropout, rng.permuted(young, axis=2)[:, :, :1], young
    )
    table(FREQUENCIES).to_csv(path := tmp_path / "right.csv", index=False)
    cohort = snps(young)
    assert cohort.kin.log_lr("FS/U", cohort.kin.model(frequencies=path))[0, 1] > 0 or dropout > 0.1


def placed(calls, contigs):
    contig, names = pd.factorize(np.array(contigs))
    return snps(calls).assign(variant_contig=("variants", contig), contig_id=("contigs", names))


CONTIGS = [*np.repeat(np.arange(1, 21), 26).astype(str), *["23"] * 40, *["24", "25", "26"] * 10]
CONTIGS += ["22"] * (N_LOCI - len(CONTIGS))


@pytest.mark.parametrize("n_males", [4, 30])
@pytest.mark.parametrize("depth", [None, 8])
def test_plinks_numbers_are_sex_chromosomes_where_the_data_say_so(n_males, depth, caplog):
    calls, contigs = population(60), np.array(CONTIGS)
    calls = np.random.default_rng(0).permuted(calls, axis=2)
    calls[contigs == "23", :n_males, 1] = calls[contigs == "23", :n_males, 0]
    calls[np.isin(contigs, ["24", "26"]), :, 1] = calls[np.isin(contigs, ["24", "26"]), :, 0]
    cohort = placed(calls, contigs)
    cohort = cohort if depth is None else sequenced(cohort, depth)
    kept = np.flatnonzero(~np.isin(contigs, ["23", "24", "26"]))
    assert cohort.kin.model()["variant_id"].values.tolist() == [f"v{n}" for n in kept]
    assert "single copy of 23, 24, 26" in caplog.text
    assert cohort.kin.model(keep_sex_chromosomes=True).sizes["variants"] == N_LOCI
    without_cohort = kinxr.model(frequencies=table(FREQUENCIES))
    xr.testing.assert_equal(
        *(own.kin.log_lr("PO/U", without_cohort) for own in (cohort, cohort.isel(variants=kept)))
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("autozygous", [0, 0.25])
def test_a_23rd_autosome_stays_though_inbred_samples_are_homozygous_along_it(seed, autozygous):
    rng, (contig, names) = np.random.default_rng(seed), pd.factorize(np.array(CONTIGS))
    calls = rng.permuted(population(100, seed), axis=2)
    same = (rng.random((len(names), 100)) < autozygous * rng.uniform(0, 2, 100))[contig]
    calls[same, 1] = calls[same, 0]
    assert placed(calls, CONTIGS).kin.model().sizes["variants"] == N_LOCI


def test_other_names_of_sex_chromosomes():
    contigs = ["01", "0X", "0Y", "NC_000023.11", "NC_000001.11", "chrY", "0"]
    model = placed(population(20)[:7], contigs).kin.model()
    assert model["variant_id"].values.tolist() == ["v0", "v4", "v6"]
