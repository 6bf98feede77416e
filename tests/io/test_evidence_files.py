"""BGEN, Oxford, Beagle and long tables."""

import struct
import zlib

import numpy as np
import pandas as pd
import pytest
from numcodecs import Zstd
from numpy.testing import assert_allclose

import kinxr

NAN = np.nan
LIKELIHOOD, POSTERIOR = "call_genotype_likelihood", "call_genotype_probability"


def opened(tmp_path, name, text, **options):
    (tmp_path / name).write_text(text)
    return kinxr.open_dataset(tmp_path / name, **options)


def test_bgen_agrees_with_its_text(data):
    folder = data / "association" / "bgen"
    binary = kinxr.open_dataset(folder / "example.16bits.bgen")
    text = kinxr.open_dataset(folder / "example_first20.gen.gz", samples=folder / "example.sample")
    rows = [binary.variant_id.values.tolist().index(name) for name in text.variant_id.values]
    assert_allclose(binary[POSTERIOR][rows], text[POSTERIOR], atol=5e-5)
    for name in ("variant_position", "variant_allele"):
        assert (binary[name][rows] == text[name]).all()
    assert (binary.sample_id == text.sample_id).all()
    assert kinxr.info(binary)["missing_calls"] == 2


def test_bgen_of_mixed_ploidy_and_phase_agrees_with_its_vcf(data):
    cohorts = [
        kinxr.open_dataset(data / "association" / "bgen" / f"complex.{suffix}")
        .assign(y=("samples", [1.0, 2, 4, 3]))
        for suffix in ("bgen", "vcf")
    ]  # fmt: skip
    assert_allclose(*(c.kin.mixture_terms("y", sigma=1).weight for c in cohorts))
    assert_allclose(*(c.kin.associate("y").frequency for c in cohorts))


def write_bgen(path, layout, compression, block):
    """One variant of two samples, written from the format's specification."""
    packed = [block, zlib.compress(block), bytes(Zstd().encode(block))][compression]
    if layout == 2 and compression:
        packed = struct.pack("<I", len(block)) + packed
    if layout == 2 or compression:
        packed = struct.pack("<I", len(packed)) + packed
    header = struct.pack("<IIII4sI", 20, 20, 1, 2, b"bgen", layout << 2 | compression)
    labels = b"".join(struct.pack("<H", len(text)) + text for text in (b"x", b"rs1", b"7"))
    labels = struct.pack("<I", 2) * (layout == 1) + labels + struct.pack("<I", 50)
    labels += struct.pack("<H", 2) * (layout == 2) + b"\1\0\0\0A\1\0\0\0G"
    path.write_bytes(header + labels + packed)
    path.with_suffix(".sample").write_text("ID_1 ID_2 case\n0 0 B\n0 a 1\n0 b NA\n")
    return path


@pytest.mark.parametrize(("bits", "compression"), [(3, 0), (8, 1), (11, 2), (16, 2), (32, 1)])
def test_bgen_at_any_precision(tmp_path, bits, compression):
    whole = 2**bits - 1
    stored = sum(value << bits * place for place, value in enumerate([1, whole - 3, 0, 0]))
    block = struct.pack("<IH6B", 2, 2, 2, 2, 2, 130, 0, bits)
    block += stored.to_bytes(-(-4 * bits // 8), "little")
    path = write_bgen(tmp_path / "a.bgen", 2, compression, block)
    cohort = kinxr.open_dataset(path)
    assert_allclose(cohort[POSTERIOR][0], np.array([[1, whole - 3, 2], [NAN] * 3]) / whole, 1e-6)
    assert cohort.sample_id.values.tolist() == ["a", "b"]
    assert_allclose(cohort.case, [1, NAN])
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(kinxr.KinxrError, match="cut short"):
        kinxr.open_dataset(path)


@pytest.mark.parametrize("compression", [0, 1])
def test_bgen_of_the_first_layout(tmp_path, compression):
    block = struct.pack("<6H", 8192, 24576, 0, 0, 0, 0)
    cohort = kinxr.open_dataset(write_bgen(tmp_path / "a.bgen", 1, compression, block))
    assert_allclose(cohort[POSTERIOR][0], [[0.25, 0.75, 0], [NAN] * 3])


@pytest.mark.parametrize("labels", ["7 rs1 50 A G", "7 x rs1 50 A G", "--- rs1 50 A G"])
def test_gen_with_five_or_six_labels(tmp_path, labels):
    cohort = opened(tmp_path, "a.gen", f"{labels} 0.25 0.75 0 0 0 0\n")
    assert_allclose(cohort[POSTERIOR][0], [[0.25, 0.75, 0], [NAN] * 3])
    assert (cohort.variant_id.item(), cohort.variant_position.item()) == ("rs1", 50)


def test_beagle_likelihoods_of_birds(data):
    cohort = kinxr.open_dataset(data / "association" / "beagle" / "amre85.beagle.gz")
    summary = kinxr.info(cohort)
    assert round(summary["missing_calls"] / (85 * 449), 3) == 0.166
    assert cohort.variant_allele.values[0].tolist() == ["C", "T"]
    assert cohort.variant_position[0] == 166219
    assert_allclose(cohort[LIKELIHOOD][0, 0], [0.799992, 0.200008, 0], rtol=1e-6)


def test_beagle_posteriors_are_not_taken_for_likelihoods(tmp_path):
    values = kinxr.simulate_sequencing(400, 5, depth=1, posteriors=True)[POSTERIOR].values
    lines = ["marker allele1 allele2" + "".join(f" Ind{n}" * 3 for n in range(400))]
    lines += [f"1_{n + 1} 0 1 " + " ".join(map(str, row.ravel())) for n, row in enumerate(values)]
    text = "\n".join(lines) + "\n"
    with pytest.raises(kinxr.KinxrError, match="looks like posteriors"):
        opened(tmp_path, "a.beagle", text)
    assert_allclose(opened(tmp_path, "a.beagle", text, evidence="posterior")[POSTERIOR], values)
    assert POSTERIOR in opened(tmp_path, "a.beagle.gprobs", text)


@pytest.mark.parametrize("small_batches", [False, True])
def test_a_long_table_in_any_order(tmp_path, monkeypatch, small_batches):
    if small_batches:
        monkeypatch.setattr("kinxr.io.state_table._BATCH_ROWS", 2)
        monkeypatch.setattr("kinxr.io.state_table._BLOCK_BYTES", 1)
    text = "Sample;Variant;P1;P0;P2;P3\n007;x;0,5;0,5;;\nb;y;0;0;0;1\n007;y;NA;NA;NA;NA\n"
    cohort = opened(tmp_path, "a.csv", text + "007;x;0,5;0,5;;\n")
    assert cohort.sample_id.values.tolist() == ["007", "b"]
    expected = [[[0.5, 0.5, NAN, NAN], [NAN] * 4], [[NAN] * 4, [0, 0, 0, 1]]]
    assert_allclose(cohort[POSTERIOR], expected)


def test_a_long_table_as_a_frame():
    frame = pd.DataFrame({"variant": "x", "sample": ["a", "b"], "p0": [0.25, 1], "p1": [0.75, 0]})
    assert_allclose(kinxr.open_dataset(frame)[POSTERIOR], [[[0.25, 0.75], [1, 0]]])


def test_a_long_table_of_log_likelihoods(tmp_path):
    cohort = opened(tmp_path, "a.csv", "variant,sample,l0,l1\nx,a,-3,-2\n", scale="log10")
    assert_allclose(cohort[LIKELIHOOD], [[[0.1, 1]]])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "a.csv",
            "variant,sample,p0,p1\nx,a,1,0\nx,a,0,1\n",
            "line 3: x, sample a is listed again",
        ),
        ("a.csv", "variant,sample,p0,p1\nx,a,1,0\nx,b,one,0\n", "line 3: p0 is 'one'"),
        ("a.csv", "variant,sample,p1,p2\nx,a,1,0\n", "no column for state 0"),
        ("a.csv", "variant,sample,p0,p1\nx,,1,0\n", "line 2: the sample is empty"),
        ("a.gen", "1 a 5 A G 1 0 0 0 1 0\n1 b 6 A G 1 0 0 0 1\n", "line 2: a row needs"),
        ("a.gen", "1 a 5 A G 1 0 0\n1 b 6 A G 1 x 0\n", "line 2: a value is 'x'"),
        ("a.beagle", "marker allele1 allele2 a a a\nx 0 1 0 -1 -2\n", "`scale`"),
    ],
)
def test_faults_name_their_place(tmp_path, name, text, message):
    with pytest.raises(kinxr.KinxrError, match=message):
        opened(tmp_path, name, text)
