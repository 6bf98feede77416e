"""Dosages and copy numbers, against least squares."""

import numpy as np
import pgenlib
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.stats import linregress

import kinxr
from tests.io.vcfs import CALLS, PHREDS, as_vcf_zarr, record, write_vcf

N = 120


@pytest.fixture(scope="module")
def imputed():
    """Each haplotype's chance of the ALT allele, and a trait that follows the true genotypes."""
    rng = np.random.default_rng(0)
    chances = rng.beta(0.3, 0.6, (2, N)).round(3)
    return chances, (rng.random((2, N)) < chances).sum(axis=0) + rng.normal(size=N)


def scan(cohort, y, **options):
    return kinxr.scan_table(cohort.assign(y=("samples", y)).kin.associate("y", **options))


def assert_least_squares(row, x, y):
    fit = linregress(x, y)
    assert row["n"] == len(x)
    assert row["beta"] == pytest.approx(fit.slope, rel=1e-5)
    assert row["se"] == pytest.approx(fit.stderr * np.sqrt(1 - 2 / len(x)), rel=1e-5)


@pytest.mark.parametrize("calls", ["none", "all", "sure"])
def test_a_dosage_is_tested_as_a_dosage(read, imputed, calls):
    dosages, y = imputed[0].sum(axis=0).round(3), imputed[1]
    called = CALLS[np.rint(dosages).astype(int)]
    if calls == "sure":  # as plink2 writes them
        called = np.where(np.abs(dosages - np.rint(dosages)) <= 0.1, called, "./.")
    fields = {} if calls == "none" else {"GT": called}
    [row] = scan(read(record("C", **fields, DS=dosages)), y).to_dict("records")
    assert_least_squares(row, dosages, y)
    assert row["weights"] == "dosages, tested as dosages"
    frequency = dosages.mean() / 2
    assert row["frequency"] == pytest.approx(frequency)
    assert row["info"] == pytest.approx(dosages.var() / (2 * frequency * (1 - frequency)), rel=1e-5)


def test_each_record_is_tested_as_what_it_holds(read, imputed):
    chances, y = imputed
    dosages, copies = chances.sum(axis=0).round(3), np.rint(chances).sum(axis=0).astype(int)
    soft = np.array(["0,5,20", "5,0,5", "20,5,0"])[copies]
    records = [record("C", DS=dosages), record("C", PL=soft), record("C", GT=CALLS[copies])]
    table = scan(read(*records, records[0]), y)
    assert [text.split()[0] for text in table["weights"]] == [
        "dosages,", "likelihoods", "calls", "dosages,",
    ]  # fmt: skip
    for row, x in ((0, dosages), (2, copies), (3, dosages)):
        assert_least_squares(table.iloc[row], x, y)
    assert table["beta"][1] == pytest.approx(scan(read(records[1]), y)["beta"][0])


def test_the_likelihood_and_the_profile_follow_the_dosage_fit(read, imputed):
    dosages, y = imputed[0].sum(axis=0).round(3), imputed[1]
    cohort = read(record("C", DS=dosages)).assign(y=("samples", y))
    fit = cohort.kin.associate("y").compute()
    at_fit = {name: fit[name] for name in ("beta", "intercept", "sigma")}
    assert float(cohort.kin.mixture_loglik("y", **at_fit).sum()) == pytest.approx(fit.loglik.item())
    profile = cohort.kin.likelihood_profile("y", "v1", beta=fit.beta.values)
    assert profile.item() == pytest.approx(fit.loglik.item())


def test_haplotype_dosages_are_posteriors(read):
    cohort = read("C GT:DS:HDS 0|1:1.1:0.2,0.9 1:0.75:0.75 .:.:.")
    expected = [[0.08, 0.74, 0.18], [0.25, 0.75, np.nan], [np.nan] * 3]
    assert_allclose(cohort["call_genotype_probability"][0], expected, rtol=1e-6)


def test_dosages_of_several_alleles_are_summed_but_not_a_spanning_deletions(read):
    cohort = read("C,G DS 0.5,0.25 1,. .", "C,* DS 0.5,0.25 0,2 .")
    assert_allclose(cohort["call_dosage"], [[0.75, 1, np.nan], [0.5, 0, np.nan]])


def test_kin_finding_takes_the_calls_that_dosages_leave_in_no_doubt(read):
    cohort = read("C DS 0.02 0.95 2 0.5 .")
    assert cohort["call_genotype"].values.tolist() == [[[0, 0], [0, 1], [1, 1], [-1, -1], [-1, -1]]]


def test_a_dosage_out_of_range_is_refused(read):
    with pytest.raises(kinxr.KinxrError, match="v1 has a dosage of 7"):
        scan(read("C DS 0.5 7 1 0"), [1.0, 2, 4, 3])


def test_a_field_can_be_chosen(read, imputed):
    copies = np.rint(imputed[0]).sum(axis=0).astype(int)
    own = record("C", GT=CALLS[copies], PL=PHREDS[copies], DS=imputed[0].sum(axis=0).round(3))
    for field, weights in (("DS", "dosages"), ("GT", "calls"), (None, "likelihoods")):
        assert scan(read(own, field=field), imputed[1])["weights"][0].startswith(weights)


def test_sgkits_dosages_and_masks(imputed, tmp_path):
    dosages, y = imputed[0].sum(axis=0), imputed[1]
    hidden, dims = np.arange(N) < 20, ("variants", "samples")
    xr.Dataset(
        {
            "call_dosage": (dims, np.where(hidden, 0, dosages)[None].astype("f4")),
            "call_dosage_mask": (dims, hidden[None]),
            "variant_position": ("variants", [1]),
            "sample_id": ("samples", [f"s{n}" for n in range(N)]),
        }
    ).to_zarr(store := tmp_path / "a.zarr", zarr_format=2)
    for cohort in (kinxr.open_dataset(store), xr.open_zarr(store)):
        assert_least_squares(scan(cohort, y).iloc[0], dosages[20:], y[20:])


def test_pgen_dosages(imputed, tmp_path):
    dosages, y = imputed[0].sum(axis=0).astype(np.float32), imputed[1]
    copies = np.rint(dosages).astype(np.int8)
    with pgenlib.PgenWriter(bytes(tmp_path / "a.pgen"), N, 3, dosage_present=True) as writer:
        writer.append_biallelic(copies)
        writer.append_dosages(np.where(np.arange(N) < 5, np.float32(-9), dosages))
        writer.append_biallelic(copies)
    (tmp_path / "a.psam").write_text("#IID\n" + "".join(f"s{n}\n" for n in range(N)))
    sites = "".join(
        f"1\t{n}\tv{n}\tA\tC\t{mark}\n" for n, mark in enumerate([".", "PASS", "q10"], 1)
    )
    (tmp_path / "a.pvar").write_text("#CHROM\tPOS\tID\tREF\tALT\tFILTER\n" + sites)
    table = scan(kinxr.open_dataset(tmp_path / "a.pgen"), y)
    assert table["weights"].tolist() == ["calls", "dosages, tested as dosages"]
    assert_least_squares(table.iloc[0], copies, y)
    assert_least_squares(table.iloc[1], np.rint(dosages[5:] * 2**14) / 2**14, y[5:])
    calls_only = kinxr.open_dataset(tmp_path / "a.pgen", field="GT", keep_filtered=True)
    assert scan(calls_only, y)["weights"].tolist() == ["calls"] * 3


def test_copy_numbers_are_tested_per_copy(read):
    rng = np.random.default_rng(1)
    copies, no_calls = rng.integers(0, 7, N), ["./."] * N
    y, measured = (
        0.5 * copies + rng.normal(size=N),
        np.abs(copies + rng.normal(size=N) / 4).round(2),
    )
    table = scan(
        read(
            "FILTER=MULTIALLELIC " + record("<CNV>", GT=no_calls, CN=copies),
            record("<CNV>", GT=np.where(copies > 2, "./1", "./."), CN=[".", *copies[1:]]),
            record("<CNV>", CN=measured),
        ),
        y,
    )
    assert_least_squares(table.iloc[0], copies, y)
    assert_least_squares(table.iloc[1], copies[1:], y[1:])
    assert_least_squares(table.iloc[2], measured, y)
    assert table["weights"].str.startswith(("copy numbers", "fractional")).all()


def test_a_copy_numbers_quality_is_its_chance_of_being_out_by_one(read):
    cohort = read("<CNV> CN:CNQ 2:10 0:20 3:0 1:.").assign(y=("samples", [1.0, 2, 4, 3]))
    expected = [
        [0, 0.05, 0.9, 0.05, 0],
        [0.99, 0.01, 0, 0, 0],
        [0, 0, 0.25, 0.5, 0.25],
        [0, 1, 0, 0, 0],
    ]
    assert_allclose(cohort.kin.mixture_terms("y", sigma=1)["weight"][0], expected, atol=1e-6)


def test_too_many_copies_are_refused(read):
    with pytest.raises(kinxr.KinxrError, match="copy number of 5000, and the limit is 127"):
        scan(read("<CNV> CN 2 5000 1 3"), [1.0, 2, 4, 3])
    with pytest.raises(kinxr.KinxrError, match="200 copy-number states, and the limit is 128"):
        read("<CNV> CNL " + ",".join(["-1"] * 199 + ["0"]))


@pytest.mark.parametrize("own", ["C AD 3,4 0,9", "C GT:DP ./.:5 ./.:9"])
def test_a_file_with_nothing_usable_is_refused(tmp_path, own):
    with pytest.raises(kinxr.KinxrError, match=r"no genotypes that kinxr can use.*FORMAT has [AD]"):
        kinxr.open_dataset(write_vcf(tmp_path / "a.vcf", [own]))


def test_a_call_with_only_a_dosage_makes_its_variant_one_of_dosages(read, imputed):
    chances, y = imputed
    dosages, pairs = chances.sum(axis=0).round(3), [f"{a},{b}" for a, b in chances.T]
    some = np.where(np.arange(N) % 3, pairs, ".")
    of_two_alleles = np.where(np.arange(N) % 3, [f"{a},0,0,{b}" for a, b in chances.T], ".")
    cohort = read(
        record("C", DS=dosages, HDS=some),
        record("C,G", DS=pairs, HDS=of_two_alleles),
        record("C", DS=dosages, HDS=pairs),
    )
    table = scan(cohort, y)
    assert_least_squares(table.iloc[0], dosages, y)
    assert_least_squares(table.iloc[1], dosages, y)
    assert [text.split()[0] for text in table["weights"]] == ["dosages,", "dosages,", "posteriors"]


def test_joined_files_keep_evidence_that_only_one_has(imputed, tmp_path):
    chances, y = imputed
    dosages, copies = chances.sum(axis=0).round(3), np.rint(chances).sum(axis=0).astype(int)
    pairs, names = np.array([f"{a},{b}" for a, b in chances.T]), [f"s{n}" for n in range(N)]

    def joined(*batches):
        paths = []
        for fields, half in zip(batches, (slice(N // 2), slice(N // 2, N)), strict=True):
            own = {name: values[half] for name, values in ({"GT": CALLS[copies]} | fields).items()}
            paths.append(
                write_vcf(tmp_path / f"{len(paths)}.vcf", [record("C", **own)], names[half])
            )
        return scan(kinxr.open_dataset(paths), y).iloc[0]

    assert_least_squares(joined({"DS": dosages}, {"HDS": pairs}), dosages, y)
    soft, sure = np.array([["0,5,20", "5,0,5", "20,5,0"], ["0,999,999", "999,0,999", "999,999,0"]])
    expected = joined({"PL": soft[copies]}, {"PL": sure[copies]})
    assert joined({"PL": soft[copies]}, {})["beta"] == pytest.approx(expected["beta"])


@pytest.mark.parametrize("alt", ["C", "<INV>"])
def test_the_copy_number_around_another_kind_of_variant_is_not_its_genotype(read, imputed, alt):
    copies, y = np.rint(imputed[0]).sum(axis=0).astype(int), imputed[1]
    around = 2 + np.arange(N) % 2
    own = record(alt, GT=CALLS[copies], CN=around)
    assert_least_squares(scan(read(own), y).iloc[0], copies, y)
    assert_least_squares(scan(read(own, field="CN"), y).iloc[0], around, y)


def test_kin_finding_refuses_copy_numbers_without_calls(read):
    cohort = read(record("<CNV>", GT=["./."] * N, CN=np.arange(N) % 4))
    with pytest.raises(kinxr.KinxrError, match="no diploid calls"):
        cohort.kin.pairs("PO/U", cohort.kin.model())
    with pytest.raises(kinxr.KinxrError, match="no diploid calls"):
        kinxr.frequency_table(cohort.kin.model())


def test_dosages_added_to_a_store_do_not_hide_its_filters(imputed, tmp_path):
    copies, y = np.rint(imputed[0]).sum(axis=0).astype(int), imputed[1]
    own = record("C", GT=CALLS[copies], FT=np.where(np.arange(N) < 20, "LowGQ", "PASS"))
    dataset = xr.open_zarr(as_vcf_zarr(write_vcf(tmp_path / "a.vcf", [own])), consolidated=False)
    dataset["call_dosage"] = dataset["call_genotype"].sum("ploidy")
    assert_least_squares(scan(dataset, y).iloc[0], copies[20:], y[20:])


def test_a_dosage_for_the_reference_is_not_taken_for_the_alternatives(tmp_path):
    with pytest.raises(kinxr.KinxrError, match="DS has more values than ALT alleles"):
        kinxr.open_dataset(write_vcf(tmp_path / "a.vcf", ["C DS 2,0 0.5,1.5"]))


def test_dosages_that_a_store_holds_as_text(tmp_path):
    path = write_vcf(tmp_path / "a.vcf", ["C DS 0.25 1.5 ."], declared={"DS": "1,Type=String"})
    assert_allclose(kinxr.open_dataset(as_vcf_zarr(path))["call_dosage"], [[0.25, 1.5, np.nan]])
