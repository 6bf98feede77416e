"""VCF and BCF files as they arrive: any compression, no index, no order."""

import gzip

import cyvcf2
import pytest

import kinxr
from tests.io.panels import as_text, ids, labelled, random_panel, refusal, vcf


@pytest.fixture(scope="module")
def panel():
    return random_panel(kind="bases")


def through_htslib(saved, text, mode):
    reader, path = cyvcf2.VCF(str(saved(text))), saved(b"")
    writer = cyvcf2.Writer(str(path), reader, mode=mode)
    for record in reader:
        writer.write_record(record)
    writer.close()
    return path.read_bytes()


def without(text, start):
    return "".join(line for line in text.splitlines(True) if not line.startswith(start))


SAVINGS = {
    "plain": lambda text, saved: text,
    "gzip": lambda text, saved: gzip.compress(text.encode()),
    "bgzip": lambda text, saved: through_htslib(saved, text, "wz"),
    "bcf": lambda text, saved: through_htslib(saved, text, "wb"),
    "uncompressed bcf": lambda text, saved: through_htslib(saved, text, "wbu"),
    "no contig lines": lambda text, saved: without(text, "##contig"),
    "no format lines": lambda text, saved: without(text, "##FORMAT"),
    "no meta lines": lambda text, saved: without(text, "##"),
    "crlf": lambda text, saved: text.replace("\n", "\r\n"),
    "blank lines": lambda text, saved: text.replace("\n", "\n\n"),
    "blank crlf lines": lambda text, saved: text.replace("\n", "\r\n\r\n"),
    "blank first line": lambda text, saved: "\n" + text,
    "byte-order mark": lambda text, saved: text.encode("utf-8-sig"),
    "no last newline": lambda text, saved: text.rstrip(),
    "integer GT": lambda text, saved: text.replace("Type=String", "Type=Integer"),
    "phased": lambda text, saved: text.replace("/", "|"),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_saving_changes_nothing(saved, panel, saving):
    cohort = kinxr.open_dataset(saved(SAVINGS[saving](as_text(vcf(panel), "\t"), saved)))
    assert (ids(cohort), ids(cohort, "variant_id")) == (panel.samples, panel.loci)
    assert labelled(cohort) == panel.expected()
    assert cohort.attrs["format"] == ("bcf" if "bcf" in saving else "vcf")


def test_unsorted_records_keep_their_order(saved, panel):
    lines = vcf(panel, contigs=())
    for line, contig, position in zip(lines[3:], "212X12", "935142", strict=True):
        line[:3] = contig, position, "."
    cohort = kinxr.open_dataset(saved(lines, "\t"))
    assert ids(cohort, "variant_id") == ["2:9", "1:3", "2:5", "X:1", "1:4", "2:2"]
    assert labelled(cohort) == panel.expected()


def test_repeated_names_keep_every_column(saved):
    panel = random_panel(kind="bases", n_samples=3)
    panel.samples = ["a", "b", "a"]
    cohort = kinxr.open_dataset(saved(vcf(panel), "\t"))
    assert (ids(cohort), labelled(cohort)) == (["a#1", "b", "a#2"], panel.expected())


def test_half_and_haploid_calls_are_counted(saved):
    lines = vcf(random_panel(kind="bases", n_samples=6, n_loci=1))
    lines[-1][9:] = ["0/1", "./1", "0/.", "1", ".", "./."]
    cohort = kinxr.open_dataset(saved(lines, "\t"))
    assert ids(cohort, "call_genotype")[0][:4] == [[0, 1], [-1, 1], [0, -1], [1, -2]]
    summary = kinxr.info(cohort)
    assert [summary[f"{kind}_calls"] for kind in ("missing", "half", "haploid")] == [2, 2, 1]


@pytest.mark.parametrize("saving", ["gzip", "bgzip", "bcf"])
@pytest.mark.parametrize("lost", [5, 28, 60])
def test_compressed_file_cut_short(saved, panel, saving, lost):
    path = saved(SAVINGS[saving](as_text(vcf(panel), "\t"), saved)[:-lost])
    assert "cut short" in refusal(path)


@pytest.mark.parametrize("lost", [2, 3, 4, 5, 6, 40, 100, 108, 115, 150])
def test_plain_file_cut_inside_a_record(saved, lost):
    text = as_text(vcf(random_panel(kind="bases", missing=0)), "\t")[:-lost]
    path = saved(text)
    assert str(path) in refusal(path)


@pytest.mark.parametrize(
    "change",
    [lambda line: line[:-1], lambda line: [*line, "0/1"], lambda line: [*line[:-1], "0/2"]],
)
def test_faulty_record(saved, panel, change):
    lines = vcf(panel)
    lines[6] = change(lines[6])
    path = saved(lines, "\t")
    assert str(path) in refusal(path)
