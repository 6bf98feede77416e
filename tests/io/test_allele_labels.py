"""Which cells are alleles, which are missing calls, and which are mistakes."""

import numpy as np
import pytest

import kinxr
from tests.io.panels import ids, labelled, random_panel, refusal, two_column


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


def test_a_deletion_written_as_a_dash_needs_saying(saved):
    panel = random_panel(kind="bases", n_samples=60)
    path = saved(two_column(relabelled(panel, lambda a: a.replace("A", "-")), missing="NA"))
    assert "may be an allele or a missing call" in refusal(path)
    assert labelled(kinxr.open_dataset(path, missing="NA")) == panel.expected()


def test_an_unusual_missing_code_is_not_taken_for_an_allele(saved):
    panel = random_panel(n_samples=60)
    path = saved(two_column(panel, missing="99"))
    assert '--missing "99"' in refusal(path)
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
    for row in rows[1:]:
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
