"""SNPs as counts of 0, 1 and 2, and the tables that could be mistaken for them."""

import numpy as np
import pandas as pd
import pytest

import kinxr
from tests.io.panels import ids, labelled, random_panel, refusal, structure_one_row
from tests.io.test_layout_properties import SAVINGS


def simulated(n_samples=60, n_loci=80, inbreeding=0.0, seed=0):
    """Copies of an allele, or -1."""
    rng = np.random.default_rng(seed)
    shape, p = (n_samples, n_loci), rng.uniform(0.05, 0.7, n_loci)
    inbred = rng.random(shape) < inbreeding
    counts = np.where(inbred, 2 * rng.binomial(1, p, shape), rng.binomial(2, p, shape))
    return np.where(rng.random(shape) < 0.05, -1, counts)


def table(counts, codes="012", missing="NA"):
    header = ["id", *(f"snp_{n}" for n in range(counts.shape[1]))]
    cells = np.array([*codes, missing])[counts].tolist()
    return [header, *([f"s{n}", *row] for n, row in enumerate(cells))]


def copies(cohort):
    return cohort["call_genotype"].sum("ploidy").clip(-1).to_numpy().T


@pytest.mark.parametrize("missing", ["NA", "-9", "-1", "9", "", "-"])
@pytest.mark.parametrize("codes", ["012", "021"])
@pytest.mark.parametrize("headed", [True, False])
@pytest.mark.parametrize("n_loci", [80, 81])
def test_counts_are_read(saved, missing, codes, headed, n_loci):
    counts = simulated(n_loci=n_loci)
    cohort = kinxr.open_dataset(saved(table(counts, codes, missing)[not headed :]))
    np.testing.assert_array_equal(copies(cohort), counts)
    assert ids(cohort) == [f"s{n}" for n in range(60)]
    assert ids(cohort, "variant_id")[0] == ("snp_0" if headed else "locus_1")


def test_frames_and_their_files_with_decimals(saved):
    counts = simulated()
    frame = pd.DataFrame(counts).where(counts >= 0).rename("s{}".format).add_prefix("v")
    for source in (frame, saved(frame.to_csv()), saved(frame.to_csv(index=False))):
        np.testing.assert_array_equal(copies(kinxr.open_dataset(source)), counts)


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("header", [True, False])
def test_rows_and_columns_that_are_only_numbered(saved, index, header):
    counts = simulated()
    path = saved(pd.DataFrame(counts).to_csv(sep="\t", index=index, header=header))
    np.testing.assert_array_equal(copies(kinxr.open_dataset(path)), counts)


@pytest.mark.parametrize("saving", SAVINGS)
def test_saving_changes_nothing(saved, saving):
    counts = simulated()
    cohort = kinxr.open_dataset(saved(SAVINGS[saving](table(counts))))
    np.testing.assert_array_equal(copies(cohort), counts)


def test_numbers_as_a_spreadsheet_may_spell_them(saved):
    counts = simulated()
    rows = table(counts, ["0.0", "1", "2.00E+00"], "\N{MINUS SIGN}9")
    np.testing.assert_array_equal(copies(kinxr.open_dataset(saved(rows, ";"))), counts)


def test_families_in_the_first_column_are_no_pairs_of_rows(saved):
    counts = simulated()
    header, *rows = table(counts)
    rows = [[f"F{n // 4}", str(n % 4 + 1), "0", "0", *row[1:]] for n, row in enumerate(rows)]
    cohort = kinxr.open_dataset(saved([["FID", "IID", "PAT", "MAT", *header[1:]], *rows]))
    np.testing.assert_array_equal(copies(cohort), counts)
    assert ids(cohort)[4] == "F1_1"


@pytest.mark.parametrize("failed", [0, 1, -1])
def test_a_failed_snp_keeps_its_number(saved, failed):
    counts = simulated()
    counts[:, failed] = -1
    cohort = kinxr.open_dataset(saved(table(counts, missing="-9")[1:], " "))
    np.testing.assert_array_equal(copies(cohort), counts)


def test_selfing_lines_keep_their_homozygotes(saved):
    counts = simulated(inbreeding=0.95)
    np.testing.assert_array_equal(copies(kinxr.open_dataset(saved(table(counts)))), counts)


def test_too_few_calls_to_show_the_coding(saved):
    counts = np.array([[0, 1, 2], [2, 1, 0], [1, 2, 2], [0, 0, 1]])
    path = saved(table(counts, "021"))
    assert "`genotype_codes='0,1,2'`. If 2 is the heterozygote" in refusal(path)
    np.testing.assert_array_equal(copies(kinxr.open_dataset(path, genotype_codes="0,2,1")), counts)


@pytest.mark.parametrize("codes", [["-1", "0", "1"], ["A", "H", "B"], ["1", "2", "3"]])
@pytest.mark.parametrize("headed", [True, False])
def test_other_codes_need_saying(saved, codes, headed):
    counts = simulated()
    path = saved(table(counts, codes)[not headed :])
    refusal(path)
    np.testing.assert_array_equal(copies(kinxr.open_dataset(path, genotype_codes=codes)), counts)


def test_one_to_three_names_both_layouts(saved):
    message = refusal(saved(table(simulated(), "123", "-9")[1:], " "))
    assert "genotype_codes='1,2,3'" in message
    assert "format='structure'" in message


@pytest.mark.parametrize("missing", ["0", "-9"])
@pytest.mark.parametrize("alleles", ["12", "123"])
def test_structure_with_small_alleles_is_not_counts(saved, missing, alleles):
    panel = random_panel(kind="bases", n_samples=40, n_loci=30)
    number = dict(zip("ACGT", (alleles * 2)[:4], strict=True))
    panel.calls = [[c and (number[c[0]], number[c[1]]) for c in row] for row in panel.calls]
    cohort = kinxr.open_dataset(saved(structure_one_row(panel, missing)[1:], " "))
    assert labelled(cohort) == panel.expected()


def test_descriptions_among_counts_are_no_snps(saved):
    counts = simulated()
    header, *rows = table(counts)
    rows = [[row[0], str(1 + n % 2), "north", *row[1:], str(n % 2)] for n, row in enumerate(rows)]
    cohort = kinxr.open_dataset(saved([["id", "sex", "lake", *header[1:], "status"], *rows]))
    np.testing.assert_array_equal(copies(cohort), counts)
    assert ids(cohort, "status")[:2] == [0, 1]


@pytest.mark.parametrize("cell", ["3", "0.97", "failed"])
def test_a_stray_cell_is_named(saved, cell):
    rows = table(simulated())
    rows[7][5] = cell
    assert f"line 8: under snp_4, {cell!r} is none of 0, 1, 2" in refusal(saved(rows))


@pytest.mark.parametrize("corner", ["", "id", "SNP", None])
def test_snps_in_rows_are_refused(saved, corner):
    rows = table(simulated().T)
    rows[0] = [corner, *(f"fish{n}" for n in range(60))]
    assert "Transpose" in refusal(saved(rows[corner is None :]))


@pytest.mark.parametrize("per_chromosome", [2, 25, 80])
def test_plinks_traw_is_refused(saved, per_chromosome):
    rows = [["CHR", "SNP", "(C)M", "POS", "COUNTED", "ALT", *(f"0_s{n}" for n in range(60))]]
    for n, (name, *cells) in enumerate(table(simulated().T)[1:]):
        rows.append([str(1 + n // per_chromosome), name, "0", str(100 * n + 5), "A", "C", *cells])
    assert "Transpose" in refusal(saved(rows, "\t"))


@pytest.mark.parametrize(
    ("headings", "calls", "other"),
    [
        ("rs_1_A rs2_T", ["2 NA", "1 0"], "non-A"),
        ("rs_1_A(/G) rs_1_HET rs2_T(/C) rs2_HET", ["2 0 NA NA", "1 1 0 0"], "G"),
    ],
)
def test_plinks_raw(saved, headings, calls, other):
    text = f"FID IID PAT MAT SEX PHENOTYPE {headings}\nA 1 0 0 1 -9 {calls[0]}\n"
    cohort = kinxr.open_dataset(saved(f"{text}B 1 0 0 2 2 {calls[1]}\n"))
    assert (ids(cohort), ids(cohort, "variant_id")) == (["A_1", "B_1"], ["rs_1", "rs2"])
    assert copies(cohort).tolist() == [[2, -1], [1, 0]]
    assert (ids(cohort, "variant_allele")[0], ids(cohort, "sample_sex")) == ([other, "A"], [1, 2])


@pytest.mark.parametrize(
    ("name", "options", "codes"),
    [
        ("wrens/genotypes.csv.gz", {}, [0, 2, 1]),
        ("possums/genotypes.csv.gz", {}, [0, 1, 2]),
        ("hsg5/genotypes.txt.gz", {"sep": " ", "header": None, "na_values": -9}, [0, 1, 2]),
    ],
)
def test_published_counts(data, name, options, codes):
    frame = pd.read_csv(data / "wild" / name, index_col=0, **options)
    cohort = kinxr.open_dataset(data / "wild" / name)
    assert ids(cohort) == list(frame.index)
    expected = np.array([*codes, -1])[frame.fillna(3).to_numpy(int)]
    np.testing.assert_array_equal(copies(cohort), expected)
