"""Likelihoods and posteriors in VCF and VCF Zarr."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kinxr
from tests.io.vcfs import FIELDS, write_vcf

NAN = np.nan
LIKELIHOOD, POSTERIOR = "call_genotype_likelihood", "call_genotype_probability"


def shares(values):
    values = np.asarray(values, float)
    totals = np.nansum(values, axis=-1, keepdims=True)
    return values / np.where(totals > 0, totals, NAN)


@pytest.mark.parametrize(
    ("field", "call", "variable"),
    [
        ("GL", "-3,-2,-4", LIKELIHOOD),
        ("PL", "10,0,20", LIKELIHOOD),
        ("CNL", "-1,0,-2", LIKELIHOOD),
        ("GP", "0.09009,0.9009,0.009009", POSTERIOR),
        ("GP", "-1.0453,-0.0453,-2.0453", POSTERIOR),
        ("GP", "-2.4069,-0.1044,-4.7095", POSTERIOR),
        ("GP", "10.453,0.453,20.453", POSTERIOR),
        ("PP", "10,0,20", POSTERIOR),
        ("CNP", "-1.0453,-0.0453,-2.0453", POSTERIOR),
        ("CNLP", "10,0,20", POSTERIOR),
    ],
)
def test_every_scale_gives_the_same_values(read, field, call, variable):
    cohort = read(f"C GT:{field} 0/1:{call} ./.:. 0/1:{call}")
    expected = shares([[10, 100, 1], [NAN] * 3, [10, 100, 1]])
    assert_allclose(shares(cohort[variable][0]), expected, rtol=1e-3)
    assert {LIKELIHOOD, POSTERIOR} & set(cohort) == {variable}
    assert cohort.variant_copy_number.values.tolist() == [field.startswith("CN")]


def test_padding_is_no_state(read):
    cohort = read(
        "C GT:PL 0:0,10 0/1:10,0,10 .:.",
        "C,T GT:PL 2:10,10,0 0/0:0,10,10,10,10,10 ./.:.",
        "C GT 0/0 0/1 1/1",
    )
    values = cohort[LIKELIHOOD].values
    assert_allclose(values[0, :2, :3], [[1, 0.1, NAN], [0.1, 1, 0.1]], rtol=1e-6)
    assert_allclose(values[1, 0], [0.1, 0.1, NAN, 1, NAN, NAN], rtol=1e-6)
    assert np.isnan([*values[:2, 2].ravel(), *values[2].ravel(), *values[0, :, 3:].ravel()]).all()


def test_each_record_uses_its_own_best_field(read):
    cohort = read(
        "C GT 0/0 0/1 1/1",
        "<CNV> GT:CNL ./.:-9,-9,-9,0 ./.:-9,0 ./.:-9,-9,0",
        "C GT:GP 0/0:1,0,0 0/1:0.5,0.5,0 1/1:0,0,1",
        "C GT:GP:PL 0/0:.:. 0/1:0,0,1:90,0,90 0/1:0,0,1:90,0,90",
    )
    fit = cohort.assign(y=("samples", [1.0, 2.5, 2.0])).kin.associate("y").compute()
    assert [text.split()[0] for text in fit.weights.values] == [
        "calls", "likelihoods", "posteriors", "likelihoods",
    ]  # fmt: skip
    assert_allclose(fit.mean_copies, [1, 2, 2.5 / 3, 2 / 3], atol=1e-4)
    assert cohort.variant_copy_number.values.tolist() == [False, True, False, False]


@pytest.mark.parametrize(
    ("field", "call"), [("GP", "10,90,0"), ("GP", "0.2,0.3,0.1"), ("GL", "0.1,0.9,0")]
)
def test_an_unclear_scale_is_asked_for(read, field, call):
    record = f"C GT:{field}" + f" 0/1:{call}" * 3
    with pytest.raises(kinxr.KinxrError, match=f"{field} has values such as {call}.*`scale`"):
        read(record)
    cohort = read(record, scale="linear", evidence="likelihood")
    assert_allclose(cohort[LIKELIHOOD][0, 0], np.array(call.split(","), float), rtol=1e-6)


def test_a_field_can_be_chosen(read):
    record = "C GT:PL:GP" + " 0/1:10,0,10:0,1,0" * 3
    assert kinxr.info(read(record, field="GP"))["evidence"] == ["call_genotype", POSTERIOR]
    assert kinxr.info(read(record, field="GT"))["evidence"] == ["call_genotype"]
    with pytest.raises(kinxr.KinxrError, match="no values of the field CNL"):
        read(record, field="CNL")


def test_a_read_count_named_pp_and_an_undeclared_field(tmp_path):
    declared = {"GT": FIELDS["GT"], "PP": "1,Type=Integer"}
    records = ["C GT:PP 0/0:7 0/1:0 1/1:3", "C GT:GL 0/0:0,-1,-2 ./.:. 1/1:-2,-1,0"]
    cohort = kinxr.open_dataset(write_vcf(tmp_path / "a.vcf", records, declared=declared))
    assert POSTERIOR not in cohort
    assert_allclose(cohort[LIKELIHOOD][1, 0], [1, 0.1, 0.01], rtol=1e-6)


def test_a_file_too_large_to_hold_reads_the_same(tmp_path, monkeypatch):
    records = ["C GT 0/0 0/0 0/0"] * 3 + ["C GT:PL" + " 0/0:0,10,20" * 3] * 9
    path = write_vcf(tmp_path / "a.vcf", [*records, "C GT:CNL" + " .:-1,-2,-3,0,-1" * 3, *records])
    expected = kinxr.open_dataset(path)[LIKELIHOOD].values
    monkeypatch.setattr("kinxr.io.spool._HELD_BYTES", 100)
    assert_allclose(kinxr.open_dataset(path)[LIKELIHOOD], expected)


@pytest.mark.parametrize(
    ("name", "variable", "logs"),
    [
        ("delly_0.6.8.vcf", LIKELIHOOD, [-5.633, 0, -4.50381]),
        ("delly_cnv_1.1.6.vcf", LIKELIHOOD, [-3.90211, 0, -2.69678, -11.9925]),
        ("manta_ceph_trio.vcf.gz", LIKELIHOOD, [0, -0.6, -6.2]),
        ("svtyper_ceph17.vcf.gz", LIKELIHOOD, [-11, 0, -26]),
        ("genomestrip_1kg_chrY.vcf", LIKELIHOOD, [-1000, 0, -119]),
        ("gcnv_intervals_SAMPLE_000.vcf.gz", POSTERIOR, [-11.2, -11.2, 0, -11.2, -11.2, -11.2]),
    ],
)
def test_callers_of_structural_variants(data, name, variable, logs):
    cohort = kinxr.open_dataset(data / "association" / "sv_vcf" / name)
    found = cohort[variable].values[0, 0, : len(logs)]
    assert_allclose(found, 10.0 ** np.array(logs), rtol=1e-4, atol=1e-100)
    assert cohort.variant_copy_number[0] == ("cnv" in name or "strip" in name)


def test_genome_strips_posteriors_are_logs(data):
    path = data / "association" / "sv_vcf" / "genomestrip_1kg_chrY.vcf"
    assert_allclose(kinxr.open_dataset(path, field="CNP")[POSTERIOR][0, 0], [0, 1, 0])
    assert_allclose(kinxr.open_dataset(path, field="GP")[POSTERIOR][0, 0], [1, 0])


def test_one_file_per_sample(data, tmp_path):
    paths = sorted((data / "association" / "sv_vcf").glob("gcnv*"))
    joined = kinxr.convert(paths, tmp_path / "joined.vcz")
    assert joined.variant_copy_number.all()
    for number, path in enumerate(paths):
        assert_allclose(joined[POSTERIOR][:, number], kinxr.open_dataset(path)[POSTERIOR][:, 0])


def test_files_with_other_variants_and_states(tmp_path):
    snp = "GT:PL 0/1:10,0,10"
    first = write_vcf(tmp_path / "a.vcf", [f"C {snp}", "<CNV> GT:CNL .:-1,0", f"C {snp}"], "a")
    second = write_vcf(tmp_path / "b.vcf", ["<CNV> GT:CNL .:-2,-2,-1,0", f"T {snp}"], "b", first=2)
    values = kinxr.convert([first, second], tmp_path / "joined.vcz")[LIKELIHOOD].values
    assert_allclose(values[0, :, :4], [[0.1, 1, 0.1, NAN], [NAN] * 4], rtol=1e-6)
    assert_allclose(values[1, :, :4], [[0.1, 1, NAN, NAN], [0.01, 0.01, 0.1, 1]], rtol=1e-6)
    assert_allclose(values[2], [[0.1, 1, 0.1, 0, 0, 0], [0.1, 0, 0, 1, 0, 0.1]], rtol=1e-6)
    second.write_text(second.read_text().replace("1\t2\tv2", "1\t900\tv2"))
    with pytest.raises(kinxr.KinxrError, match="v2 at different places"):
        kinxr.convert([first, second], tmp_path / "other.vcz")


def test_files_of_other_variants_keep_their_own_evidence(tmp_path):
    records = ["C GT 0/1", "C GT:GP 0/1:0.5,0.5,0", "<CNV> GT:CNL .:-1,-1,-1,0"]
    paths = [write_vcf(tmp_path / f"{n}.vcf", [r], "a", first=n) for n, r in enumerate(records, 1)]
    joined = kinxr.convert(paths, tmp_path / "joined.vcz")
    assert_allclose(joined[POSTERIOR][:, 0, 0], [NAN, 0.5, NAN])
    assert_allclose(joined[LIKELIHOOD][:, 0, 3], [NAN, NAN, 1])
    assert joined.variant_copy_number.values.tolist() == [False, False, True]


@pytest.mark.parametrize("logs", ["0,-3,-6", "0,30,60"])
def test_a_scale_that_changes_within_a_file_is_refused(tmp_path, logs):
    path = write_vcf(tmp_path / "a.vcf", [f"C GT:GP 0/0:{logs}", "C GT:GP 0/0:0.9,0.1,0"], "a")
    with pytest.raises(kinxr.KinxrError, match=r"1:2: GP has values up to 0\.9"):
        kinxr.open_dataset(path)


def test_the_likelihood_of_one_genotype_is_no_evidence(read):
    cohort = read("G GT:GL 0/1:.,12.48,. 1/1:.,9.2,. ./.:.,.,.")
    assert LIKELIHOOD not in cohort
    assert cohort["call_genotype"].to_numpy().tolist() == [[[0, 1], [1, 1], [-1, -1]]]
