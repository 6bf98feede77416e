"""The traps of Genepop, GenAlEx, STRUCTURE, DArT and long tables."""

import random

import numpy as np
import pytest

import kinxr
from tests.io import panels
from tests.io.panels import as_text, ids, labelled, random_panel, refusal


class TestGenepop:
    TEXT = (
        "Pop structure, first look\nADH 1, Pop2,mt\nPOP\n"
        "Low field , 0201 003090 01\n , 0000 003000\n  02\n"
        "pop north\nLow field,\t0202 090090 00\n"
    )

    def test_the_liberties_that_the_format_allows(self, saved):
        cohort = kinxr.open_dataset(saved(self.TEXT))
        assert ids(cohort, "variant_id") == ["ADH 1", "Pop2", "mt"]
        assert ids(cohort) == ["Low field#1", "line_5", "Low field#2"]
        assert ids(cohort, "population") == ["1", "1", "north"]
        assert ids(cohort, "call_genotype") == [
            [[1, 0], [-1, -1], [1, 1]],
            [[0, 1], [0, -1], [1, 1]],
            [[0, -2], [1, -2], [-1, -1]],
        ]

    def test_blank_title(self, saved):
        assert ids(kinxr.open_dataset(saved("\nA\nB\nPop\nx, 0101 0102\n")), "variant_id") == [
            "A",
            "B",
        ]

    @pytest.mark.parametrize("mark", ["Pop7", "POP_7", "Population 7", "pop\t7"])
    def test_population_named_on_its_line(self, saved, mark):
        cohort = kinxr.open_dataset(saved(f"T\nA\nPop2\n{mark}\nx, NA 0102\ny, 0303 0202\n"))
        assert (ids(cohort, "variant_id"), ids(cohort, "population")) == (["A", "Pop2"], [7, 7])
        assert labelled(cohort) == [[None, ["01", "02"]], [["03", "03"], ["02", "02"]]]

    def test_three_digits_without_their_zeros_are_not_two(self, saved):
        text = "T\nA,B,C,D,E\nPop\nx, 1001 1002 0 2002 3004\ny, 1001 2002 1001 2002 4004\n"
        assert "line 4: every call is like 1001, as if 001001" in refusal(saved(text))

    def test_many_loci_before_the_first_pop(self, saved):
        panel = random_panel(n_samples=3, n_loci=300)
        assert labelled(kinxr.open_dataset(saved(panels.genepop(panel)))) == panel.expected()

    @pytest.mark.parametrize(
        ("samples", "message"),
        [
            ("x, 0101\ny, 0102\n", "line 5: the sample has 1 call, but 2 loci"),
            ("x, 0101 0102 0101\n", "line 5: the sample has 3 calls, but 2 loci"),
            ("x, 0101 1010\ny, 0101 1011\nz, 0101 910\n", "line 7: B has 3 digits here"),
            ("x, 101 1010\ny, 102 1011\n", "dropped their leading zeros"),
            ("x, 01 02\ny, 01 01\n", "not diploid"),
            ("x, 0101 0101\ny, 0101 01O1\n", "line 6: under B, '01O1' is not two alleles"),
            ("x, 101103 98100\n", "line 5: under B, '98100' has five digits"),
            ("x 0101 0101\ny 0101 0101\n", "line 5: a comma should follow"),
            ("x, 0101 0101\ny 0101 0101\n", "line 6: a comma should follow"),
        ],
    )
    def test_faults(self, saved, samples, message):
        assert message in refusal(saved("Title\nA\nB\nPop\n" + samples))


class TestGenalex:
    def test_empty_title_row(self, saved):
        panel = random_panel()
        rows = panels.genalex(panel)
        cohort = kinxr.open_dataset(saved([rows[0], [""], *rows[2:]]))
        assert (ids(cohort), labelled(cohort)) == (panel.samples, panel.expected())

    def test_coordinates_are_not_a_locus(self, saved):
        panel = random_panel()
        counts, title, header, *rows = panels.genalex(panel)
        rows = [[*row, "", "12", str(n)] for n, row in enumerate(rows)]
        cohort = kinxr.open_dataset(saved([counts, title, [*header, "", "X", "Y"], *rows]))
        assert (labelled(cohort), ids(cohort, "Y")) == (panel.expected(), list(range(24)))

    @pytest.mark.parametrize(
        ("cell", "count", "message"),
        [
            (0, "5", "5 loci declared"),
            (0, "7", "7 loci declared"),
            (1, "25", "25 samples declared"),
        ],
    )
    def test_counts_must_hold(self, saved, cell, count, message):
        rows = panels.genalex(random_panel())
        rows[0][cell] = count
        assert f"line 1: {message}" in refusal(saved(rows))

    @pytest.mark.parametrize(
        "table",
        [
            "a,b,c,d\nx,p,1,0,1,1\ny,p,0,0,1,1",
            "a,,,,b,,,\nx,p,9,9,7,7,5,5,6,6\ny,p,9,7,7,7,5,6,6,6",
        ],
    )
    def test_other_ploidies(self, saved, table):
        n_loci = 4 if "d" in table else 2
        assert "not diploid" in refusal(saved(f"{n_loci},2,1,2\nT,,,p\nInd,Pop,{table}\n"))


class TestStructure:
    @pytest.mark.parametrize("write", [panels.structure_one_row, panels.structure_two_rows])
    @pytest.mark.parametrize("kind", ["sizes", "numbered"])
    @pytest.mark.parametrize("extra", [None, [], ["1"], ["1", "0"], ["east"]])
    @pytest.mark.parametrize("header", [True, False])
    def test_leading_columns(self, saved, write, kind, extra, header):
        panel = random_panel(kind=kind)
        names, *rows = write(panel)
        rows = [[row[0], *([] if extra is None else [row[1], *extra]), *row[2:]] for row in rows]
        cohort = kinxr.open_dataset(saved([names] * header + rows, " "))
        assert (ids(cohort), labelled(cohort)) == (panel.samples, panel.expected())

    @pytest.mark.parametrize("kind", ["sizes", "numbered"])
    def test_scattered_flag_before_a_location(self, saved, kind):
        panel = random_panel(kind=kind)
        rows = panels.structure_one_row(panel)[1:]
        rows = [[*r[:2], str(n % 3 // 2), str(1 + n // 4), *r[2:]] for n, r in enumerate(rows)]
        assert labelled(kinxr.open_dataset(saved(rows, " "))) == panel.expected()

    @pytest.mark.parametrize("more", [lambda n: [1 + n % 2], lambda n: [100 + 7 * n, 400 - 5 * n]])
    def test_sex_or_coordinates_after_the_population(self, saved, more):
        panel = random_panel()
        rows = panels.structure_one_row(panel)[1:]
        rows = [[*row[:2], *map(str, more(n)), *row[2:]] for n, row in enumerate(rows)]
        assert labelled(kinxr.open_dataset(saved(rows, " "))) == panel.expected()

    def test_one_population_and_a_flag_under_locus_names(self, saved):
        panel = random_panel(kind="numbered")
        for row in panel.calls:
            row[3] = ("1", "1")
        names, *rows = panels.structure_one_row(panel)
        rows = [[row[0], "1", "1", *row[2:]] for row in rows]
        assert labelled(kinxr.open_dataset(saved([names, *rows], " "))) == panel.expected()

    @pytest.mark.parametrize("write", [panels.structure_one_row, panels.structure_two_rows])
    def test_first_locus_is_not_taken_for_names(self, saved, write):
        panel = random_panel()
        rows = [row[2:] for row in write(panel)[1:]]
        path, n_rows = saved(rows, " "), len(rows) // len(panel.samples)
        assert "column 1 could hold names or alleles" in refusal(path, rows=n_rows)
        assert labelled(kinxr.open_dataset(path, rows=n_rows, first_locus=1)) == panel.expected()

    def test_samples_numbered_within_each_population(self, saved):
        panel = random_panel()
        panel.samples = [str(1 + n % 6) for n in range(24)]
        path = saved(panels.structure_two_rows(panel)[1:], " ")
        assert labelled(kinxr.open_dataset(path)) == panel.expected()

    @pytest.mark.parametrize(
        ("write", "given"),
        [(panels.structure_one_row, ["ID", "Pop"]), (panels.structure_two_rows, ["ID"])],
    )
    def test_headings_before_the_list_of_loci(self, saved, write, given):
        panel = random_panel()
        names, *rows = write(panel)
        cohort = kinxr.open_dataset(saved([given + names, *rows], " "))
        assert (ids(cohort, "variant_id"), labelled(cohort)) == (panel.loci, panel.expected())

    def test_loci_that_share_a_name_are_not_paired(self, saved):
        panel = random_panel(kind="numbered")
        rows = [["."] * 6, ["-1", *"55555"], *panels.structure_one_row(panel, missing="0")[1:]]
        cohort = kinxr.open_dataset(saved(rows, " "), format="structure")
        assert labelled(cohort) == panel.expected()

    def test_slip_in_one_of_two_populations(self, saved):
        rows = panels.structure_two_rows(random_panel())[1:]
        rows[2][1] = "2"
        assert "line 3: column 2 differs" in refusal(saved(rows, " "))

    def test_remarks_after_the_loci_are_no_locus(self, saved):
        names, *rows = panels.structure_two_rows(random_panel(n_loci=12))
        path = saved([[*names, "Remarks"], *([*row, "fine"] for row in rows)], " ")
        assert "line 1: Remarks holds text such as 'fine'" in refusal(path)

    def test_first_locus_without_variation_is_kept(self, saved):
        panel = random_panel()
        for row in panel.calls:
            row[0] = ("150", "150")
        cohort = kinxr.open_dataset(saved(panels.structure_two_rows(panel)[1:], "\t"))
        assert labelled(cohort) == panel.expected()

    @pytest.mark.parametrize("last", [("3", "3"), ("1", "1")])
    def test_first_snp_without_heterozygotes_is_no_population(self, saved, last):
        panel = random_panel(kind="numbered")
        for sample, row in enumerate(panel.calls):
            row[0] = ("3", "3") if sample < 22 else last
        rows = [[row[0], *row[2:]] for row in panels.structure_two_rows(panel)[1:]]
        assert labelled(kinxr.open_dataset(saved(rows, "\t"))) == panel.expected()

    def test_bases_numbered_from_zero_between_runs_of_tabs(self, saved):
        panel = random_panel(kind="bases", n_loci=20)
        number = dict(zip("ATGC", "0123", strict=True))
        panel.calls = [[c and (number[c[0]], number[c[1]]) for c in row] for row in panel.calls]
        rows = [[row[0] + "  ", "", "", "", *row[2:]] for row in panels.structure_two_rows(panel)]
        assert labelled(kinxr.open_dataset(saved(rows[1:], "\t"))) == panel.expected()

    def test_comment_and_locus_names_that_look_paired(self, saved):
        panel = random_panel(kind="numbered")
        panel.loci = ["7_1", "7_2", "8_40", "9_1", "9_2", "12_5"]
        names, *rows = panels.structure_two_rows(panel, missing="0")
        cohort = kinxr.open_dataset(
            saved([["# Stacks v2;  Structure"], ["", "", *names], *rows], "\t")
        )
        assert (ids(cohort, "variant_id"), labelled(cohort)) == (panel.loci, panel.expected())

    def test_distances_under_the_names(self, saved):
        panel = random_panel()
        names, *rows = panels.structure_one_row(panel)
        cohort = kinxr.open_dataset(saved([names, ["-1", "5", "2.5", "-1", "8", "1"], *rows], " "))
        assert (ids(cohort, "variant_id"), labelled(cohort)) == (panel.loci, panel.expected())

    def test_header_over_every_column(self, saved):
        panel = random_panel()
        names, *rows = panels.structure_two_rows(panel)
        cohort = kinxr.open_dataset(saved([["Ind", "Pop", *names], *rows]))
        assert (ids(cohort, "variant_id"), labelled(cohort)) == (panel.loci, panel.expected())

    def test_rows_named_apart_need_saying(self, saved):
        panel = random_panel()
        rows = panels.structure_two_rows(panel)[1:]
        path = saved([[f"{row[0]}_{n % 2 + 1}", *row[1:]] for n, row in enumerate(rows)], " ")
        assert "`rows" in refusal(path)
        assert labelled(kinxr.open_dataset(path, rows=2)) == panel.expected()

    @pytest.mark.parametrize(("lost", "line"), [(2, 2), (20, 20), (48, 48)])
    def test_lost_row(self, saved, lost, line):
        rows = panels.structure_two_rows(random_panel())
        del rows[lost]
        assert f"line {line}: " in refusal(saved(rows, " "))

    def test_short_first_row_is_not_taken_for_a_header(self, saved):
        rows = panels.structure_one_row(random_panel())[1:]
        assert "line 1: " in refusal(saved([rows[0][:-2], *rows[1:]], " "))

    def test_title_is_not_taken_for_locus_names(self, saved):
        panel = random_panel()
        path = saved([["Cats", "of", "the", "town"], *panels.structure_one_row(panel)[1:]], " ")
        assert labelled(kinxr.open_dataset(path)) == panel.expected()

    def test_header_that_lacks_a_name(self, saved):
        names, *rows = panels.structure_one_row(random_panel())
        assert "line 1: the header names 5 loci" in refusal(saved([names[1:], *rows], " "))

    def test_haploid_rows_are_refused(self, saved):
        rows = panels.structure_two_rows(random_panel(n_loci=10))[1::2]
        assert "diploid" in refusal(saved(rows, " "))


class TestDart:
    @pytest.fixture
    def panel(self):
        return random_panel(kind="bases")

    @pytest.mark.parametrize("n_rows", [1, 2])
    def test_without_starred_rows_and_with_an_unknown_metric(self, saved, panel, n_rows):
        header, *rows = panels.dart(panel, n_rows)[1:]
        rows = [[*header[:4], "Novel", *header[4:]], *([*r[:4], "0.25", *r[4:]] for r in rows)]
        cohort = kinxr.open_dataset(saved(rows))
        assert (ids(cohort), labelled(cohort)) == (panel.samples, panel.expected())

    def test_one_row_without_heterozygotes_is_not_two_rows(self, saved, panel):
        panel.calls = [[call and (call[0], call[0]) for call in row] for row in panel.calls]
        assert labelled(kinxr.open_dataset(saved(panels.dart(panel)))) == panel.expected()

    def test_rows_of_a_locus_in_either_order(self, saved, panel):
        rows = panels.dart(panel, 2)
        rows[4], rows[5] = rows[5], rows[4]
        assert labelled(kinxr.open_dataset(saved(rows))) == panel.expected()

    @pytest.mark.parametrize(("lost", "line"), [(3, 3), (6, 7), (13, 13)])
    def test_lost_row(self, saved, panel, lost, line):
        rows = panels.dart(panel, 2)
        del rows[lost]
        assert f"line {line}: " in refusal(saved(rows))

    def test_samples_named_like_metrics_or_starred_in_one_row(self, saved, panel):
        panel.samples[3:5] = "Chromis_4", "PIC"
        rows = panels.dart(panel)
        cohort = kinxr.open_dataset(saved([["*"] * 6 + panel.groups[2:], *rows]))
        assert (ids(cohort), labelled(cohort)) == (panel.samples, panel.expected())

    def test_blanks_in_place_of_stars(self, saved, panel):
        rows = panels.dart(panel)
        rows = [[*row[:4], "1", *row[4:]] for row in rows]
        rows[0][:5], rows[1][4] = [""] * 5, "Passed"
        cohort = kinxr.open_dataset(saved(rows))
        assert (ids(cohort), labelled(cohort)) == (panel.samples, panel.expected())

    @pytest.mark.parametrize(
        "text",
        [
            "MarkerName,Variant,CallRate,a,b,c,d\nm1,-:AT>-,1,0,2,1,-\n",
            "MarkerName,Variant,CallRate,a,b,c,d\nm1,-,1,1,1,0,-\nm1,-:AT>-,1,0,1,1,-\n",
        ],
    )
    def test_targeted_report(self, saved, text):
        calls = [[["AT", "AT"]], [["-", "AT"]], [["-", "-"]], [None]]
        assert labelled(kinxr.open_dataset(saved(text))) == calls

    def test_dose_report_counts_the_reference_allele(self, saved):
        text = "*,*,*,*,*,P1,P1,P1\nMarkerID,AvgCountRef,AvgCountSnp,Chrom,ChromPos,a,b,c\n"
        text += "m1,9,8,1,2,2,1,0\n"
        assert ids(kinxr.open_dataset(saved(text)), "call_genotype") == [[[0, 0], [0, 1], [1, 1]]]
        assert "line 4: under a, '4' is not a score" in refusal(saved(text + "m2,9,8,1,5,4,1,0\n"))

    @pytest.mark.parametrize("groups", [[1, 1, 2, 2], ["up", "up", "low", "low"]])
    def test_dartr_export_counts_the_other_allele(self, saved, groups):
        rows = [
            ["AlleleID", "SNP", "uid", *"abcd"],
            ["*", "*", "*", *map(str, groups)],
            ["5|F|0--7:A>G", "7:A>G", "5-7", "0", "1", "2", "NA"],
        ]
        cohort = kinxr.open_dataset(saved(rows))
        assert labelled(cohort) == [[["A", "A"]], [["A", "G"]], [["G", "G"]], [None]]
        assert ids(cohort, "dart_row_1") == groups

    def test_recoded_scores_are_shown_up_by_their_frequencies(self, saved):
        def report(scores):
            rows = (f"{n}|F|0--7:A>G,7:A>G,0,0.5,{scores}\n" for n in range(4))
            return saved("AlleleID,SNP,FreqHomSnp,FreqHets,a,b\n" + "".join(rows))

        assert labelled(kinxr.open_dataset(report("0,2")))[1][0] == ["A", "G"]
        assert "line 1: FreqHets gives the share of 1s" in refusal(report("0,1"))
        assert labelled(kinxr.open_dataset(report("0,1"), rows=1))[1][0] == ["G", "G"]

    def test_read_counts_are_refused(self, saved, panel):
        rows = panels.dart(panel, 2)
        rows[3][6] = "17"
        assert "line 4: under 0014, '17' is not a score" in refusal(saved(rows))

    def test_presence_scores_are_refused(self, saved):
        text = "*,*,*,1,1\nCloneID,CallRate,Reproducibility,a,b\n77,1,1,0,1\n78,1,1,1,1\n"
        assert "not diploid" in refusal(saved(text))


class TestLong:
    @pytest.mark.parametrize("write", [panels.long_calls, panels.long_copies])
    def test_rows_in_any_order(self, saved, write):
        panel = random_panel()
        header, *rows = write(panel)
        random.Random(0).shuffle(rows)
        cohort = kinxr.open_dataset(saved([header, *rows])).sortby("sample_id").sortby("variant_id")
        assert labelled(cohort) == panel.expected()

    def test_both_alleles_in_one_column(self, saved):
        panel = random_panel(kind="bases")
        rows = [[*row[:3], "/".join(row[3:])] for row in panels.long_calls(panel)[1:]]
        cohort = kinxr.open_dataset(saved([["SNP", "Sample", "pop", "Genotype"], *rows]))
        assert labelled(cohort) == panel.expected()
        assert ids(cohort, "pop") == list(map(int, panel.groups))

    def test_haplotypes_of_two_bases_are_not_split(self, saved):
        text = "Indiv,Locus,gene_copy,Allele\na,L,1,AC\na,L,2,GT\n"
        assert labelled(kinxr.open_dataset(saved(text))) == [[["AC", "GT"]]]

    def test_a_third_allele_is_refused_only_where_there_is_one(self, saved):
        text = "Sample Name,Marker,Allele 1,Allele 2,Allele 3\na,L,101,101,\nb,L,101,103,\n"
        assert kinxr.open_dataset(saved(text)).sizes["samples"] == 2
        assert "line 4: under Allele 3" in refusal(saved(text + "c,L,101,103,105\n"))

    def test_columns_can_be_named(self, saved, run):
        panel = random_panel()
        path = saved([["m", "fish", "p", "u", "v"], *panels.long_calls(panel)[1:]])
        options = {"id_column": "fish", "locus_column": "m", "allele_columns": ["u", 5]}
        assert labelled(kinxr.open_dataset(path, **options)) == panel.expected()
        arguments = "--id-column fish --locus-column m --allele-column u --allele-column v"
        assert "samples         24" in run("info", path, *arguments.split()).stdout

    @pytest.mark.parametrize(
        ("write", "change", "message"),
        [
            (panels.long_calls, lambda rows: [*rows[:9], *rows[8:]], "line 10: 0007 has a second"),
            (panels.long_copies, lambda rows: rows[:4] + rows[5:], "line 4: the sample has an odd"),
            (panels.long_copies, lambda rows: [*rows, ["", "L", "1", "9"]], "names no sample"),
        ],
    )
    def test_faults(self, saved, write, change, message):
        assert message in refusal(saved(as_text(change(write(random_panel(missing=0))))))


@pytest.mark.parametrize("names", [["a_1", "a_2", "b_1", "b_2"], ["s_1", "s_2", "s_3", "s_4"]])
def test_two_rows_under_headings_that_pair_are_not_two_samples(saved, names):
    copies = np.random.default_rng(0).integers(1, 5, (12, 2, 4))
    rows = [[f"fish{n}", "1", *map(str, own)] for n, both in enumerate(copies) for own in both]
    path = saved([["ind", "pop", *names], *rows])
    if names[0] == "a_1":
        assert "format='structure'" in refusal(path)
    cohort = kinxr.open_dataset(path, format="structure" if names[0] == "a_1" else None)
    assert cohort["variant_id"].values.tolist() == names
    assert cohort.sizes["samples"] == 12
    repeats = saved([["ind", "pop", "a", "a", "b", "b"], *(r for r in rows[::2] for _ in "12")])
    assert kinxr.open_dataset(repeats).sizes["samples"] == 24


def test_the_ends_that_programs_add_are_no_samples(saved):
    rows = "".join(f"fish{n} 1 101 {103 + n % 2} 200 {200 + n % 3}\n" for n in range(12))
    assert kinxr.open_dataset(saved(rows + "\x1a")).sizes["samples"] == 12
    assert "line 13: 'Total' is a summary" in refusal(saved(rows + "Total 1 12 12 12 12\n"))
