"""PLINK 1 and PLINK 2 filesets."""

import sys

import numcodecs
import numpy as np
import pgenlib
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kinxr
from kinxr.execution import chunks
from tests.io.panels import ids, labelled, random_panel, refusal, write_plink


@pytest.fixture
def bed(tmp_path):
    return write_plink(random_panel(kind="bases", n_samples=3), tmp_path / "set")


@given(seed=st.integers(0, 10**6), n_samples=st.integers(1, 90), n_loci=st.integers(1, 40))
def test_bed_round_trip_in_small_chunks(tmp_path_factory, seed, n_samples, n_loci):
    panel = random_panel(seed, n_samples, n_loci, "bases")
    path = write_plink(panel, tmp_path_factory.mktemp("plink") / "set")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "SAMPLE_CHUNK", 4 if seed % 2 else 32)
        patch.setattr(chunks, "VARIANT_CHUNK", 16)
        cohort = kinxr.open_dataset(path)
    assert (ids(cohort), labelled(cohort)) == (panel.samples, panel.expected())


@pytest.mark.parametrize("suffix", ["", ".bed", ".bim", ".fam"])
def test_any_file_opens_the_set_lazily(bed, no_computing, suffix):
    with no_computing():
        assert kinxr.open_dataset(bed.with_suffix(suffix)).attrs["format"] == "plink"


def test_fam_columns_are_kept(bed):
    text = "\ufeffF1\t01 0 0 1 2\r\nF2 01  0 0 F -9\r\n\r\nF2 NA 01 07 0 0\r\n"
    bed.with_suffix(".fam").write_bytes(text.encode())
    cohort = kinxr.open_dataset(bed)
    assert ids(cohort) == ["F1_01", "F2_01", "F2_NA"]
    assert ids(cohort, "sample_family_id") == ["F1", "F2", "F2"]
    assert (ids(cohort, "sample_paternal_id")[2], ids(cohort, "sample_maternal_id")[2]) == (
        "01",
        "07",
    )
    assert ids(cohort, "sample_sex") == [1, 2, 0]
    np.testing.assert_array_equal(cohort["sample_phenotype"], [2, np.nan, np.nan])


@pytest.mark.parametrize(
    ("suffix", "change", "message"),
    [
        (".bed", lambda data: data[:-1], "cut short"),
        (".bed", lambda data: data[:2] + b"\0" + data[3:], "sample by sample"),
        (".bed", lambda data: b"chr1\t1\t2\n", "not a PLINK .bed"),
        (".bim", lambda data: data.partition(b"\n")[2], "belongs to another"),
        (".bim", lambda data: data[:-3], "line 6: expected the columns"),
        (".bim", lambda data: data.replace(b"\t30\t", b"\tx\t"), "line 3: POS is 'x'"),
        (".fam", lambda data: data + b"a b c d e f g\n", "line 4"),
        (".fam", lambda data: b"", "Cannot read"),
    ],
)
def test_damaged_sets(bed, suffix, change, message):
    path = bed.with_suffix(suffix)
    path.write_bytes(change(path.read_bytes()))
    assert message in refusal(bed)


def test_compressed_bim(bed):
    expected, bim = labelled(kinxr.open_dataset(bed)), bed.with_suffix(".bim")
    bed.with_suffix(".bim.zst").write_bytes(numcodecs.Zstd().encode(bim.read_bytes()))
    bim.unlink()
    assert labelled(kinxr.open_dataset(bed)) == expected


def test_lost_file(bed):
    bed.with_suffix(".bim").unlink()
    assert "set.bim is missing" in refusal(bed)


def test_ped_is_not_mistaken_for_structure(saved):
    assert "--make-bed" in refusal(saved("1 a 0 0 1 1 1 2\n1 b 0 0 2 1 2 2\n", suffix=".ped"))


@pytest.fixture
def pgen(tmp_path):
    """A fileset with 2 to 4 alleles at a locus, and its calls."""
    rng = np.random.default_rng(0)
    counts = rng.integers(2, 5, 40)
    calls = np.sort(rng.integers(0, counts[:, None, None], (40, 9, 2)))
    calls[rng.random((40, 9)) < 0.1] = -9
    path = tmp_path / "set.pgen"
    with pgenlib.PgenWriter(bytes(path), 9, 40, False, allele_ct_limit=4) as writer:
        for row, count in zip(calls, counts, strict=True):
            writer.append_alleles(row.ravel().astype(np.int32), allele_ct=count)
    sites = (
        f"2\t{n + 1}\tv{n}\tA\t{','.join('CGT'[: count - 1])}\tNOTE=a b\t{n / 4}\n"
        for n, count in enumerate(counts)
    )
    header = "##source=test\n#CHROM\tPOS\tID\tREF\tALT\tINFO\tCM\n"
    path.with_suffix(".pvar").write_text(header + "".join(sites))
    samples = (f"0{n}\t{n % 3 or 'NA'}\t{n}.5\tp{n % 2}\n" for n in range(9))
    path.with_suffix(".psam").write_text("#IID\tSEX\theight\tsite\n" + "".join(samples))
    return path, np.maximum(calls, -1)


@pytest.mark.parametrize("compressed", [False, True])
def test_pgen(pgen, monkeypatch, no_computing, compressed):
    path, calls = pgen
    if compressed:
        pvar = path.with_suffix(".pvar")
        path.with_suffix(".pvar.zst").write_bytes(numcodecs.Zstd().encode(pvar.read_bytes()))
        pvar.unlink()
    monkeypatch.setattr(chunks, "SAMPLE_CHUNK", 4)
    monkeypatch.setattr(chunks, "VARIANT_CHUNK", 16)
    with no_computing():
        cohort = kinxr.open_dataset(path.with_suffix(""))
    np.testing.assert_array_equal(cohort["call_genotype"], calls)
    second = {name: ids(cohort, name)[1] for name in ("sample_id", "sample_sex", "height", "site")}
    assert second == {"sample_id": "01", "sample_sex": 1, "height": 1.5, "site": "p1"}
    assert (cohort.attrs["format"], ids(cohort, "variant_cm")[2]) == ("pgen", 0.5)


@pytest.mark.parametrize("suffix", [".pgen", ".pvar", ".psam"])
def test_pgen_cut_short(pgen, suffix):
    path = pgen[0].with_suffix(suffix)
    data = path.read_bytes()
    path.write_bytes(data[:-2] if suffix == ".pgen" else data[: data.rindex(b"\n", 0, -1) + 1])
    assert "damaged, or does not hold" in refusal(pgen[0])


def test_missing_extra_says_what_to_install(pgen, monkeypatch):
    monkeypatch.setitem(sys.modules, "pgenlib", None)
    assert "pip install pgenlib" in refusal(pgen[0])
