"""Exports, read back by kinxr and by readers that share no code with it."""

import gzip

import cyvcf2
import numpy as np
import pandas as pd
import pgenlib
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kinxr
from kinxr.io.exports import calls as export_calls
from tests.builders import cohort_of, random_calls
from tests.io.panels import KINDS, ids, labelled, random_panel, two_column, vcf, write_plink


@pytest.fixture
def awkward(saved):
    """Names that formats dislike, and a half call, a haploid call and a missing one."""
    panel = random_panel(kind="bases", n_samples=4, n_loci=2, missing=0)
    panel.samples = ["=a, b", "c d", "c_d", "a_name_of_over_twenty_letters"]
    lines = vcf(panel)
    lines[-2][3:5], lines[-2][9:] = "AG", ["0/1", "./1", "1", "./."]
    return kinxr.open_dataset(saved(lines, "\t"))


@pytest.mark.parametrize("suffix", [".vcf", ".vcf.gz", ".bed", ".csv", ".tsv.gz"])
@settings(max_examples=8)
@given(seed=st.integers(0, 10**6), n_samples=st.integers(2, 30), n_loci=st.integers(1, 20))
def test_round_trip_in_small_blocks(saved, tmp_path_factory, suffix, seed, n_samples, n_loci):
    panel = random_panel(seed, n_samples, n_loci, "bases" if suffix == ".bed" else KINDS[seed % 3])
    cohort = kinxr.open_dataset(saved(two_column(panel))).chunk(samples=7, variants=3)
    path = tmp_path_factory.mktemp("export") / f"out{suffix}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(export_calls, "_READ_CALLS", 100)
        patch.setattr(export_calls, "_WRITE_CALLS", 40)
        cohort.kin.export(path)
    back = kinxr.open_dataset(path)
    assert (ids(back), ids(back, "variant_id")) == (panel.samples, panel.loci)
    assert labelled(back) == panel.expected()


def test_vcf_holds_every_kind_of_call(awkward, tmp_path):
    kinxr.export(awkward, tmp_path / "out.vcf.gz")
    reader = cyvcf2.VCF(str(tmp_path / "out.vcf.gz"))
    assert reader.samples == ids(awkward)
    assert str(next(reader)) == "1\t10\tLoc0x\tA\tG\t.\t.\t.\tGT\t0/1\t./1\t1\t./.\n"


def test_large_zipped_vcf_is_in_valid_blocks(saved, tmp_path):
    cohort = kinxr.open_dataset(saved(two_column(random_panel(n_samples=400, n_loci=100))))
    for name in ("out.vcf", "out.vcf.gz"):
        kinxr.export(cohort, tmp_path / name)
    assert (
        gzip.decompress((tmp_path / "out.vcf.gz").read_bytes())
        == (tmp_path / "out.vcf").read_bytes()
    )
    assert sum(1 for _ in cyvcf2.VCF(str(tmp_path / "out.vcf.gz"))) == 100


def test_plink_set_is_written_back_as_it_was(tmp_path):
    path = write_plink(random_panel(kind="bases", n_samples=9), tmp_path / "set")
    kinxr.export(kinxr.open_dataset(path), tmp_path / "out", to="plink")
    assert (tmp_path / "out.bed").read_bytes() == path.read_bytes()
    assert (tmp_path / "out.bim").read_text() == path.with_suffix(".bim").read_text()
    assert (tmp_path / "out.fam").read_text().split() == path.with_suffix(
        ".fam"
    ).read_text().split()


def test_plink_says_what_it_cannot_hold(awkward, tmp_path, caplog):
    kinxr.export(awkward, tmp_path / "out.bed")
    copies = np.empty(4, dtype=np.int8)
    pgenlib.PgenReader(bytes(tmp_path / "out.bed"), raw_sample_ct=4).read(0, copies)
    assert copies.tolist() == [1, -9, 2, -9]
    assert ids(kinxr.open_dataset(tmp_path / "out"))[:3] == ["=a,_b", "c_d#1", "c_d#2"]
    assert all(part in caplog.text for part in ("1 half call", "1 haploid call", "2 sample names"))


def test_plink_parents_follow_their_new_names(awkward, tmp_path):
    fathers = ["", "c_d", "0", "c d"]
    cohort = awkward.assign(
        sample_id=("samples", ["0", "c d", "c_d", "e"]), sample_paternal_id=("samples", fathers)
    )
    kinxr.export(cohort, tmp_path / "out.bed")
    back = kinxr.open_dataset(tmp_path / "out")
    assert ids(back) == ["_0", "c_d#1", "c_d#2", "e"]
    assert ids(back, "sample_paternal_id") == ["0", "c_d#2", "0", "c_d#1"]


@pytest.mark.parametrize("name", ["out.bed", "out.vcf"])
def test_odd_contigs_and_unknown_positions(awkward, tmp_path, name):
    cohort = awkward.assign(
        variant_contig=("variants", [0, 0]),
        contig_id=("contigs", ["a b,<c>"]),
        variant_position=("variants", [-1, 5]),
    )
    kinxr.export(cohort, tmp_path / name)
    back = kinxr.open_dataset(tmp_path / name)
    assert (ids(back, "contig_id"), ids(back, "variant_position")) == (["a_b__c_"], [0, 5])


def test_plink_drops_loci_only_when_told(saved, tmp_path, run):
    path = saved("id,A,A,B,B\nx,1,2,1,2\ny,3,1,2,2\n")
    assert "--biallelic" in run("export", path, tmp_path / "out.bed", status=1).stderr
    assert not list(tmp_path.iterdir())
    run("export", path, tmp_path / "out.bed", "--biallelic")
    assert ids(kinxr.open_dataset(tmp_path / "out"), "variant_id") == ["B"]


def test_ckmrsim(awkward, tmp_path):
    kinxr.export(awkward, tmp_path / "out.csv")
    frame = pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False)
    assert list(frame.columns) == ["Indiv", "Locus", "gene_copy", "Allele"]
    assert frame.iloc[1].tolist() == ["'=a, b", "Loc0x", "2", "G"]
    assert frame["Allele"][:8].tolist() == ["A", "G", "NA", "G", "G", "NA", "NA", "NA"]
    assert ids(kinxr.open_dataset(tmp_path / "out.csv")) == ids(awkward)


def colony_lines(path):
    lines = (line.partition("!")[0].split() for line in path.read_text().splitlines())
    return [words for words in lines if words]


def test_colony(saved, tmp_path, run):
    panel = random_panel()
    panel.groups = ["young"] * 19 + ["sire"] * 2 + ["dam"] * 3
    options = ["--fathers", "pop=sire", "--mothers", "pop=dam", "--error", 0.01]
    run("export", saved(two_column(panel)), tmp_path / "out.dat", *options)
    lines = colony_lines(tmp_path / "out.dat")
    assert lines[2:4] == [["19"], ["6"]]
    assert lines[21:25] == [panel.loci, ["0@"], ["0@"], ["0.01@"]]
    assert lines[44:46] == [["0.5", "0.5"], ["2", "3"]]
    assert lines[25:44] + lines[46:51] == [[row[0], *row[2:]] for row in two_column(panel)[1:]]
    assert lines[51:] == [["0", "0"]] * 2 + [["0"]] * 6


def test_colony_lists_what_it_renames(awkward, tmp_path):
    kinxr.export(awkward, tmp_path / "out.dat")
    rows = [words[:3] for words in colony_lines(tmp_path / "out.dat")[25:29]]
    assert rows == [
        ["sample_1", "1", "2"],
        *([name, "0", "0"] for name in ("sample_2", "c_d", "sample_4")),
    ]
    text = (tmp_path / "out.dat").read_text()
    assert "! sample_2 is c d\n" in text
    assert "! the alleles of Loc0x, from 1, are A G\n" in text


def test_cohort_without_allele_labels(awkward, tmp_path):
    kinxr.export(awkward.drop_vars("variant_allele"), tmp_path / "out.vcf")
    assert labelled(kinxr.open_dataset(tmp_path / "out.vcf"))[0][0] == ["1", "2"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("taken.bed", {}, "taken.fam exists"),
        ("out.xyz", {}, "`to`"),
        ("out.vcf", {"fathers": "a=b"}, "only to an export for COLONY"),
        ("out.dat", {"fathers": [True] * 4}, "needs offspring"),
        ("out.dat", {"error": 2}, "error rate"),
    ],
)
def test_refusals_leave_nothing_behind(awkward, tmp_path, name, options, message):
    (tmp_path / "taken.fam").write_text("kept")
    with pytest.raises(kinxr.KinxrError, match=message):
        kinxr.export(awkward, tmp_path / name, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


@pytest.mark.parametrize(
    ("name", "contigs", "positions", "order"),
    [
        ("out.vcf", [1, 0, 1, 0], [7, 9, 3, 2], [3, 1, 2, 0]),
        ("out.bed", [1, 0, 1, 0], [7, 9, 3, 2], [3, 1, 2, 0]),
        ("out.vcf", [0, 0, 1, 1], [9, 2, 3, 7], [1, 0, 2, 3]),
        ("out.bed", [0, 0, 1, 1], [9, 2, 3, 7], [0, 1, 2, 3]),
        ("out.vcf", [1, 1, 0, 0], [3, 7, 2, 2], [0, 1, 2, 3]),
    ],
)
def test_loci_are_sorted_where_tabix_or_plink_would_refuse(
    name, contigs, positions, order, tmp_path
):
    cohort = cohort_of(random_calls(0, 4, most_alleles=2), alleles=[["A", "C"]] * 4).assign(
        variant_contig=("variants", contigs),
        contig_id=("contigs", ["1", "2"]),
        variant_position=("variants", positions),
    )
    kinxr.export(cohort, tmp_path / name)
    back, expected = kinxr.open_dataset(tmp_path / name), cohort.isel(variants=order)
    for own in ("variant_id", "variant_position"):
        assert ids(back, own) == ids(expected, own)
    assert (back["call_genotype"].sum("ploidy") == expected["call_genotype"].sum("ploidy")).all()


@pytest.mark.parametrize("suffix", [".vcf", ".bed", ".csv"])
def test_failed_records_and_reference_blocks_do_not_pass_for_good_ones(read, tmp_path, suffix):
    records = ["C GT 0/1 1/1", "FILTER=LowQual C GT 0/1 0/0", "INFO=END=9 <NON_REF> GT 0/0 0/0"]
    for keep, expected in ((False, ["v1"]), (True, ["v1", "v2"])):
        [path, *_] = read(*records, keep_filtered=keep).kin.export(tmp_path / f"{keep}{suffix}")
        assert kinxr.open_dataset(path)["variant_id"].values.tolist() == expected


def test_an_export_says_that_it_leaves_out_dosages(read, tmp_path, caplog):
    read("C GT:DS 0/1:0.8 1/1:1.7").kin.export(tmp_path / "out.vcf")
    assert "and not the dosages" in caplog.text
