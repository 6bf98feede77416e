"""A layout is printed as options, and two that fit are both named."""

import shlex

import numpy as np
import pandas as pd
import pytest

import kinxr
from tests.io import panels
from tests.io.panels import ids, labelled, random_panel, refusal, two_column
from tests.io.test_layout_properties import each_layout, written
from tests.io.test_wide_tables import assert_reads, with_columns


@each_layout
def test_the_printed_options_read_the_same(saved, run, layout):
    path = saved([["Survey of the north shore"], *written(layout)[1]])
    printed = run("info", path).stdout
    options = shlex.split(printed.partition("read_as")[2].splitlines()[0])
    assert options[0] == "--format"
    assert run("info", path, *options).stdout == printed


def test_options_name_columns_as_a_shell_takes_them(saved):
    cohort = kinxr.open_dataset(saved("Fish ID;age;$A;$A;B;B\nx;1;9;7;0;0\ny;2;9;9;5;5\n"))
    assert cohort.attrs["read_as"][0] == (
        "--format two-column --separator semicolons --header-line 1 --id-column 'Fish ID' "
        "--first-locus '$A' --last-locus 6 --missing 0"
    )


@pytest.mark.parametrize("kind", ["sizes", "numbered", "bases"])
@pytest.mark.parametrize("trait", [lambda n: 1 + n // 2 % 2, lambda n: -9, lambda n: n + 0.5])
def test_a_ped_under_another_name(saved, kind, trait):
    rows = two_column(random_panel(kind=kind))[1:]
    for n, row in enumerate(rows):
        parents = "12" if n % 3 == 2 else "00"
        row[:2] = map(str, [f"F{n // 3}", n % 3 + 1, *parents, 1 + n % 2, trait(n)])
    message = refusal(saved(rows, " "))
    assert "--make-bed" in message
    assert "format='structure'" in message


LAB_COLUMNS = {
    "tubes": lambda n: (5000 + 2 * n, 5001 + 2 * n),
    "concentrations": lambda n: (10.1 + n * 7 % 9, 10.6 + n * 5 % 8),
    "boxes": lambda n: (1 + n * 7 % 9, 1 + n * 5 % 6),
    "racks": lambda n: (201 + n // 6, 201 + n // 6),
    "freezers": lambda n: (201 + n % 3, 301 + n % 2),
}


@pytest.mark.parametrize("values", LAB_COLUMNS)
@pytest.mark.parametrize(
    ("position", "option", "without", "whole"),
    [
        (2, "first_locus", "Loc0x_1", "Lab_1"),
        (14, "last_locus", "Loc5x_2", "Lab_2"),
    ],
)
def test_paired_lab_columns_name_both_layouts(saved, values, position, option, without, whole):
    panel = random_panel()
    rows = two_column(panel, ("_1", "_2"))
    path = saved(with_columns(rows, position, ["Lab_1", "Lab_2"], LAB_COLUMNS[values]))
    assert f"use `{option}={without!r}`. If it is a locus, use `{option}={whole!r}`." in refusal(
        path
    )
    assert_reads(path, panel, **{option: without})
    assert kinxr.open_dataset(path, **{option: whole}).sizes["variants"] == 7


@pytest.mark.parametrize(
    "call",
    [
        lambda n: ("151", "155"),
        lambda n: (str(151 + n % 3),) * 2,
        lambda n: ("1", "12"[n * 7 % 3 % 2]),
        lambda n: (("9.3", "11", "12")[n % 3], ("11", "12")[n % 2]),
    ],
    ids=["duplicated", "mitochondrial", "sex marker", "repeat counts"],
)
def test_an_odd_last_locus_is_still_one(saved, call):
    panel = random_panel()
    for n, row in enumerate(panel.calls):
        row[-1] = call(n)
    assert_reads(saved(two_column(panel)), panel)


def test_genalex_groups_that_only_the_counts_give(saved):
    panel = random_panel()
    counts, title, header, *rows = panels.genalex(panel)
    above = [[*counts, "1", "24"], [*title[:3], "up", "low", "", "north"], header]
    cohort = kinxr.open_dataset(saved(above + [[row[0], "", *row[2:]] for row in rows]))
    assert ids(cohort, "pop") == np.repeat(["up", "low"], 12).tolist()
    assert (ids(cohort, "region"), labelled(cohort)) == (["north"] * 24, panel.expected())


@pytest.mark.parametrize("calls", ["001002 03", "0102 003", "0102 103"])
def test_genepop_haploid_loci_of_either_width(saved, calls):
    cohort = kinxr.open_dataset(saved(f"Title\nA\nmt\nPop\nx, {calls}\n"))
    assert ids(cohort, "call_genotype") == [[[0, 1]], [[0, -2]]]


@pytest.mark.parametrize(("alleles", "racks"), [(["A", "G"], 12), ([120, 124, 128], 4)])
def test_small_numbers_headed_like_a_locus_leave_two_layouts(alleles, racks):
    rng = np.random.default_rng(0)
    columns = {f"Zork_{copy}": rng.integers(1, racks + 1, 60) for copy in (1, 2)}
    columns |= {f"L{n}_{copy}": rng.choice(alleles, 60) for n in range(12) for copy in (1, 2)}
    table = pd.DataFrame({"id": [f"s{n}" for n in range(60)], **columns})
    with pytest.raises(kinxr.KinxrError, match=r"first_locus='L0_1'.*first_locus='Zork_1'"):
        kinxr.open_dataset(table)
    assert kinxr.open_dataset(table, first_locus="L0_1").sizes["variants"] == 12
