"""Which cells are alleles, which are missing calls, and which are mistakes."""

import numpy as np
import pytest

import kinxr
from tests.io.panels import ids, labelled, one_column, random_panel, refusal, two_column


def relabelled(panel, change):
    panel.calls = [[call and tuple(map(change, call)) for call in row] for row in panel.calls]
    return panel


@pytest.mark.parametrize("kind", ["sizes", "bases", "numbered"])
@pytest.mark.parametrize("code", ["0", "000", "", "NA", "-9", "?", "-", "*", "N", "999", "#N/A"])
def test_missing_codes(saved, kind, code):
    panel = random_panel(kind=kind)
    assert labelled(kinxr.open_dataset(saved(two_column(panel, missing=code)))) == panel.expected()


@pytest.mark.parametrize("kind", ["sizes", "bases", "numbered"])
def test_half_calls_are_kept_and_counted(saved, kind):
    rows = two_column(random_panel(kind=kind, n_samples=100, missing=0))
    for row in range(1, 25):
        rows[row][2 + row % 12] = "0"
    summary = kinxr.info(kinxr.open_dataset(saved(rows)))
    assert (summary["half_calls"], summary["missing_calls"]) == (24, 0)


@pytest.mark.parametrize(("code", "share"), [("-9", 0.1), ("NA", 0.1), ("", 0)])
def test_alleles_numbered_from_zero(saved, code, share):
    panel = random_panel(kind="numbered", n_samples=40, missing=share)
    relabelled(panel, lambda allele: str(int(allele) - 1))
    cohort = kinxr.open_dataset(saved(two_column(panel, missing=code)))
    assert labelled(cohort) == panel.expected()
    assert "0 is an allele" in cohort.attrs["read_as"][-1]


def with_deletion(missing):
    """SNPs of which one has a rare deletion, homozygous in one sample."""
    panel = random_panel(kind="bases", n_samples=60, missing=missing)
    for row, call in zip(panel.calls, ["T-"] * 4 + ["--"] + ["TT"] * 55, strict=True):
        row[2] = tuple(call)
    return panel


@pytest.mark.parametrize("write", [two_column, lambda panel: one_column(panel, "")])
@pytest.mark.parametrize("options", [{}, {"missing": 0}])
def test_a_dash_is_a_deletion_beside_another_missing_code(saved, caplog, write, options):
    panel = with_deletion(missing=0.1)
    assert labelled(kinxr.open_dataset(saved(write(panel)), **options)) == panel.expected()
    assert "- is read as an allele" in caplog.text


def test_a_dash_that_is_both_deletion_and_missing_needs_saying(saved):
    panel = relabelled(random_panel(kind="bases", n_samples=60), lambda a: a.replace("A", "-"))
    assert "may be an allele or a missing call" in refusal(saved(two_column(panel, missing="-")))


def test_two_dashes_stay_missing_beside_a_stated_code(saved):
    panel = random_panel(kind="bases")
    path = saved(one_column(panel, "", "-"))
    assert labelled(kinxr.open_dataset(path, missing="failed")) == panel.expected()


@pytest.mark.parametrize("seed", range(6))
def test_a_few_counts_under_paired_headings_are_refused(saved, seed):
    counts = np.random.default_rng(seed).binomial(2, 0.35, (6, 12)).astype(str)
    header = ["id", *(f"tag{tag}_{site}" for tag in range(6) for site in (1, 2))]
    assert "counts" in refusal(saved([header, *([f"s{n}", *r] for n, r in enumerate(counts))]))


def test_an_unusual_missing_code_is_not_taken_for_an_allele(saved):
    panel = random_panel(n_samples=60)
    path = saved(two_column(panel, missing="99"))
    assert "missing='99'" in refusal(path)
    assert labelled(kinxr.open_dataset(path, missing=99)) == panel.expected()


@pytest.mark.parametrize("kind", ["sizes", "bases"])
@pytest.mark.parametrize("cell", ["failed", "about 133", "#DIV/0!", "inf", "133?"])
def test_stray_cells_are_named(saved, kind, cell):
    rows = two_column(random_panel(kind=kind))
    rows[9][5] = cell
    message = refusal(saved(rows))
    assert all(part in message for part in ("line 10", "Loc1x", repr(cell)))


@pytest.mark.parametrize("blank", ["", "0"])
def test_homozygotes_written_once_are_not_half_calls(saved, blank):
    rows = two_column(random_panel(missing=0))
    for row in rows[2:]:  # the first sample has its homozygotes in full
        row[3::2] = [blank if a == b else b for a, b in zip(row[2::2], row[3::2], strict=True)]
    assert "homozygotes" in refusal(saved(rows))


def test_spellings_of_one_number_are_one_allele(saved):
    rows = [
        ["id", "L", "L"],
        ["a", "133", "133,0"],
        ["b", "1.33E+02", "0133"],
        ["c", "9,3", "9.30"],
    ]
    cohort = kinxr.open_dataset(saved(rows, ";"))
    assert ids(cohort, "variant_allele") == [["9.3", "133"]]
    assert ids(cohort, "call_genotype") == [[[1, 1], [1, 1], [0, 0]]]


@pytest.mark.parametrize(("letters", "alleles"), [("AaGg", ["A", "G"]), ("AaAa", ["A", "a"])])
def test_case_is_ignored_only_in_bases(saved, letters, alleles):
    rows = [["id", "L", "L"], ["x", *letters[:2]], ["y", *letters[2:]]]
    assert ids(kinxr.open_dataset(saved(rows)), "variant_allele") == [alleles]


def test_a_sex_marker_may_stand_among_sizes(saved):
    panel = random_panel(missing=0)
    for sample, row in enumerate(panel.calls):
        row[-1] = ("X", "XY"[sample % 2])
    assert labelled(kinxr.open_dataset(saved(two_column(panel)))) == panel.expected()


@pytest.mark.parametrize("n_alleles", [127, 128, 5000])
def test_limit_on_alleles(saved, n_alleles):
    rows = [[f"s{n}", str(100 + n), "100"] for n in range(n_alleles)]
    path = saved([["id", "L", "L"], ["none", "0", "0"], *rows])
    if n_alleles > 127:
        assert "L has more than 127 alleles" in refusal(path)
    else:
        calls = kinxr.open_dataset(path)["call_genotype"].to_numpy()
        assert np.array_equal(calls[0, :, 0], np.arange(-1, 127))


def test_a_table_without_calls_is_refused(saved):
    assert "every call is missing" in refusal(saved("id,L,L\na,0,0\nb,NA,NA\n"))


def test_a_locus_numbered_from_zero_among_sizes(saved):
    panel = random_panel(n_samples=40)
    for row, call in zip(panel.calls, ["00", "01", "01", "11"] * 10, strict=True):
        row[3] = tuple(call)
    assert labelled(kinxr.open_dataset(saved(two_column(panel, missing="-9")))) == panel.expected()
