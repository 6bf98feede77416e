"""The traps of tables that have a row for each sample."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

import kinxr
from tests.io.panels import (
    genalex,
    ids,
    labelled,
    long_calls,
    one_column,
    random_panel,
    refusal,
    structure_two_rows,
    two_column,
)


@pytest.fixture
def panel():
    return random_panel()


def with_columns(rows, position, headings, values):
    """A table with more columns, whose cells are a function of the row's number."""
    new = [headings, *(list(map(str, values(n))) for n in range(len(rows) - 1))]
    return [row[:position] + more + row[position:] for row, more in zip(rows, new, strict=True)]


def assert_reads(source, panel, **options):
    cohort = kinxr.open_dataset(source, **options)
    assert (ids(cohort), ids(cohort, "variant_id")) == (panel.samples, panel.loci)
    assert labelled(cohort) == panel.expected()
    return cohort


@pytest.mark.parametrize(
    "marks",
    [
        *[("", ""), (".1", ".2"), ("_1", "_2"), ("a", "b"), ("_A", "_B"), ("", ".1"), ("", "_2")],
        *[(".A1", ".A2"), (" allele 1", " allele 2"), ("-1", "-2"), (" (1)", " (2)")],
        *[(".x", ".y"), ("1", "2"), ("[1]", "[2]"), ("", "__1")],
    ],
)
def test_heading_styles(saved, panel, marks):
    assert_reads(saved(two_column(panel, marks)), panel)


@pytest.mark.parametrize("heading", ["Allele{copy}_{locus}", "{locus}_{copy}"])
@pytest.mark.parametrize("apart", [False, True])
def test_pivoted_long_tables(saved, panel, heading, apart):
    rows = two_column(panel)
    rows[0][2:] = [heading.format(locus=locus, copy=n) for locus in panel.loci for n in (1, 2)]
    assert_reads(saved([row[:2] + row[2::2] + row[3::2] for row in rows] if apart else rows), panel)


def test_alleles_with_colons_are_not_calls(saved, panel):
    panel.calls = [[c and (f"02:{c[0]}", f"02:{c[1]}") for c in row] for row in panel.calls]
    assert_reads(saved(two_column(panel, ("_1", "_2"))), panel)


def test_notes_may_stand_between_panels_of_loci(saved, panel):
    rows = with_columns(two_column(panel), 8, ["Sex"], lambda n: "MF"[n % 2])
    assert ids(assert_reads(saved(rows), panel), "Sex")[:2] == ["M", "F"]
    rows = with_columns(two_column(panel), 1, ["Vial", "Vial"], lambda n: (1, 2))
    assert "column 4 (pop) has no partner" in refusal(saved(rows))


def test_styles_may_be_mixed(saved, panel):
    rows = two_column(panel)
    for column, marks in ((2, (".1", ".2")), (6, ("_a", "_b")), (12, (".1", ".2"))):
        rows[0][column : column + 2] = [rows[0][column] + mark for mark in marks]
    assert_reads(saved(rows), panel)


def test_loci_named_by_number(saved, panel):
    panel.loci = ["01", "02", "03", "10", "11", "12"]
    assert_reads(saved(two_column(panel)), panel)


def test_a_homozygous_sample_is_not_the_header(saved):
    text = "id,P1,P1,Q1,Q1,R1,R1\nx,11,11,22,22,33,33\ny,12,13,23,24,34,35\n"
    assert ids(kinxr.open_dataset(saved(text))) == ["x", "y"]


def test_header_that_ends_without_its_last_blank(saved, panel):
    rows = two_column(panel)
    rows[0][3::2] = [""] * 6
    assert_reads(saved([rows[0][:-1], *rows[1:]]), panel)


@pytest.mark.parametrize("marks", [("Allele 1", "Allele 2"), ("a", "b"), ("1", "2"), ("", "")])
def test_two_header_rows(saved, panel, marks):
    above = ["", "", *(cell for locus in panel.loci for cell in (locus, ""))]
    assert_reads(saved([above, ["id", "pop", *marks * 6], *two_column(panel)[1:]]), panel)


@pytest.mark.parametrize("position", [2, 14])
@pytest.mark.parametrize(
    "headings",
    [
        *[["Number of 0s", "Number of Loci"], ["Total", ""], ["Lat", "Long"]],
        *[["Parent_1", "Parent_2"], ["PCR_1", "PCR_2"], ["Reader_1", "Reader_2"]],
        ["PIT_1", "PIT_2"],
    ],
)
def test_tallies_and_other_pairs_are_not_loci(saved, panel, position, headings):
    rows = with_columns(two_column(panel, ("_1", "_2")), position, headings, lambda n: (n, n // 2))
    assert ids(assert_reads(saved(rows), panel), headings[0]) == list(range(24))


def test_spacer_column_is_not_a_second_allele(saved, panel):
    rows = two_column(panel)
    rows[0][1], rows[0][3::2] = "cohort", [""] * 6
    assert_reads(saved(with_columns(rows, 2, [""], lambda n: [""])), panel)


@pytest.mark.parametrize("write", [two_column, one_column])
@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("", lambda n: [n + 1]),
        ("Plate", lambda n: [n // 12]),
        ("Well", lambda n: [f"A{n}"]),
        ("Sample File", lambda n: [f"run{n}.fsa"]),
        ("Sample Date", lambda n: [f"2020-05-{n + 1:02}"]),
        ("# Loci", lambda n: [n]),
    ],
)
def test_sample_names_need_not_come_first(saved, panel, write, heading, values):
    assert_reads(saved(with_columns(write(panel), 0, [heading], values)), panel)


def test_numbers_that_restart_in_each_collection_are_not_the_names(saved, panel):
    rows = with_columns(two_column(panel), 2, ["fish_id"], lambda n: [n % 12 + 1])
    rows[0][0] = "source"
    assert_reads(saved(rows), panel)


def test_row_names_as_r_writes_them(saved, panel):
    header, *rows = two_column(panel)
    assert_reads(saved([header[1:], *rows], " "), panel)


def test_columns_in_reverse_order(saved, panel):
    cohort = kinxr.open_dataset(saved([row[::-1] for row in two_column(panel, (".1", ".2"))]))
    assert ids(cohort) == panel.samples
    assert labelled(cohort.isel(variants=slice(None, None, -1))) == panel.expected()


@pytest.mark.parametrize("write", [two_column, one_column])
@pytest.mark.parametrize("start", [1, 2])
def test_samples_without_names_are_numbered(saved, panel, write, start):
    path = saved([row[start:] for row in write(panel)])
    panel.samples = [str(n + 1) for n in range(24)]
    assert_reads(path, panel)


def test_joined_files_repeat_their_header(saved, panel):
    rows = two_column(panel)
    assert_reads(saved([*rows[:9], ["\ufeffid", *rows[0][1:]], *rows[9:]]), panel)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: [row[:-1] for row in rows], "line 1: column 13 (Loc5x.1) has no partner"),
        (lambda rows: [row[:5] + row[6:] for row in rows], "line 1: column 5 (Loc1x.1) has no"),
        (lambda rows: [*rows, ["Total", *rows[1][1:]]], "line 26: 'Total' is a summary"),
        (lambda rows: [*rows, ["", *rows[1][1:]]], "line 26: the row has no sample name"),
        (lambda rows: [*rows[:3], ['"a', *rows[3][1:]], *rows[4:]], "line 4: a quotation mark"),
        (lambda rows: rows[:1], "no samples"),
        (lambda rows: rows[:0], "is empty"),
    ],
)
def test_faults_are_named(saved, panel, change, message):
    assert message in refusal(saved(change(two_column(panel, (".1", ".2")))))


@pytest.mark.parametrize("marks", [("",) * 4, (".1", ".2", ".3"), ("_a", "_b", "_c", "_d")])
def test_polyploids_are_refused(saved, marks):
    header = ["id", *(locus + mark for locus in ("Ab", "Cd", "Ef") for mark in marks)]
    rows = [[f"s{n}", *(str(100 + (n * c) % 7) for c in range(len(header) - 1))] for n in range(9)]
    assert "not diploid" in refusal(saved([header, *rows]))


@pytest.mark.parametrize("highest", [1, 2])
@pytest.mark.parametrize("heading", ["snp_{}", "L{}", "rs10{}"])
def test_bands_and_counts_are_not_read_as_pairs(saved, heading, highest):
    values = np.random.default_rng(0).integers(0, highest + 1, (30, 20)).astype(str).tolist()
    header = ["id", *map(heading.format, range(1, 21))]
    rows = [[f"s{n}", *row] for n, row in enumerate(values)]
    assert "diploid" in refusal(saved([header, *rows]))


@pytest.mark.parametrize(
    ("mark", "kind", "missing"),
    [
        *[("/", "sizes", "NA"), (":", "sizes", "0"), ("|", "bases", "."), ("", "bases", "-")],
        *[("", "sizes", "000"), (" ", "bases", "0"), ("-", "sizes", "0"), (" / ", "numbered", "")],
        *[("_", "sizes", "NA"), ("", "bases", "NA"), (" ", "bases", "-"), ("", "sizes", "-9")],
    ],
)
def test_one_column_notations(saved, mark, kind, missing):
    panel = random_panel(kind=kind)
    assert_reads(saved(one_column(panel, mark, missing)), panel)


@pytest.mark.parametrize(
    "join", [lambda a, b: a + b, lambda a, b: f"0{a}0{b}", lambda a, b: f"{a}0{b}"]
)
def test_short_numbers_that_hold_a_call(saved, join):
    panel = random_panel(kind="numbered", n_loci=10)
    panel.loci = [f"Locus_{n}" for n in range(1, 11)]
    header, *rows = one_column(panel)
    rows = [row[:2] + [join(*call.split("/")) for call in row[2:]] for row in rows]
    cohort = kinxr.open_dataset(saved([header, *rows]))
    assert ids(cohort, "variant_id") == panel.loci
    found = [
        [call and sorted(a.lstrip("0") for a in call) for call in row] for row in labelled(cohort)
    ]
    assert found == panel.expected()
    fstat = [["2", "10", "5", "1"], *([locus] for locus in panel.loci)]
    fstat += [[str(n % 3 + 1), *row[2:]] for n, row in enumerate(rows)]
    assert "line 12: each number seems to hold both alleles" in refusal(saved(fstat, " "))


@pytest.mark.parametrize("pool", [range(10, 14), range(11, 26), range(100, 310), range(101, 106)])
def test_haploid_numbers_are_not_split(saved, pool):
    values = np.random.default_rng(0).choice(pool, (40, 10)).astype(str).tolist()
    header = ["id", *(f"DYS{n}" for n in range(390, 400))]
    assert "diploid" in refusal(saved([header, *([f"s{n}", *row] for n, row in enumerate(values))]))


@pytest.mark.parametrize("starts", [(101, 201), (11, 21)])
def test_alleles_that_resemble_calls_stay_whole(saved, starts):
    panel = random_panel(kind="numbered")
    for row in panel.calls:
        for locus, call in enumerate(row):
            row[locus] = call and tuple(str(starts[locus % 2] + int(a) - 1) for a in call)
    assert_reads(saved([["id", "pop", *panel.loci], *structure_two_rows(panel)[1:]]), panel)


def test_dates_beside_one_column_loci_are_not_calls(saved, panel):
    rows = with_columns(one_column(panel), 2, ["Season", "born"], lambda n: ("19/20", f"{n}/3/20"))
    assert ids(assert_reads(saved(rows), panel), "Season")[0] == "19/20"


@pytest.mark.parametrize("position", [2, 8])
@pytest.mark.parametrize(
    ("mark", "kind", "value"),
    [
        ("/", "sizes", lambda n: f"{n % 12 + 1}/2019"),
        ("/", "sizes", lambda n: ("W/H", "W/W")[n % 2]),
        ("", "bases", lambda n: ("AD", "AD", "YY")[n % 3]),
        ("", "sizes", lambda n: f"900{n:03}"),
    ],
)
def test_columns_written_like_calls_are_no_loci(saved, caplog, position, mark, kind, value):
    panel = random_panel(kind=kind)
    rows = with_columns(one_column(panel, mark), position, ["mark"], lambda n: [value(n)])
    assert str(ids(assert_reads(saved(rows), panel), "mark")[0]) == value(0)
    assert "mark looks like calls" in caplog.text


def test_dates_after_the_loci_are_suspect_only_among_small_alleles(saved, panel):
    def dated(panel):
        return saved(with_columns(one_column(panel), 8, ["seen"], lambda n: ["2020-01-02"]))

    assert ids(assert_reads(dated(panel), panel), "seen")[0] == "2020-01-02"
    assert "made into a date" in refusal(dated(random_panel(kind="numbered")))


@pytest.mark.parametrize("locus", [0, 3, 5])
def test_one_column_locus_first_called_late(saved, locus):
    panel = random_panel(n_samples=90, missing=0)
    for row in panel.calls[:80]:
        row[locus] = None
    rows = [
        [cell.replace("0/0", "") if len(cell) == 3 else cell for cell in r]
        for r in one_column(panel)
    ]
    assert_reads(saved(rows), panel)


@pytest.mark.parametrize(
    ("cell", "message"),
    [("02-Jan", "made into a date"), ("1/2/3", "not diploid"), ("133", "not two alleles")],
)
def test_one_column_cell_faults(saved, panel, cell, message):
    rows = one_column(panel)
    rows[7][-1] = cell
    found = refusal(saved(rows))
    assert "line 8: under Loc5x" in found
    assert message in found


@pytest.mark.parametrize(
    ("kind", "above", "corner"),
    [
        ("sizes", [], "Marker"),
        ("sizes", [["[Header]"], ["[Data]"]], ""),
        ("bases", [], "name"),
        ("sizes", [], ""),
    ],
)
def test_loci_in_rows_are_not_read_as_samples(saved, kind, above, corner):
    names, _, *rows = map(list, zip(*one_column(random_panel(kind=kind)), strict=True))
    assert "Transpose" in refusal(saved([*above, [corner, *names[1:]], *rows]))


@pytest.mark.parametrize("corner", ["", "ID"])
@pytest.mark.parametrize("seed", range(3))
def test_calls_taken_from_a_vcf_are_read_only_with_samples_in_rows(saved, corner, seed):
    rng = np.random.default_rng(seed)
    counts = rng.binomial(2, rng.uniform(0.02, 0.5, 50), (40, 50))
    calls = pd.DataFrame(np.array(["0/0", "0/1", "1/1"])[counts])
    calls = calls.rename("fish{}".format).rename(columns="1_{}".format)
    cohort = kinxr.open_dataset(saved(calls.to_csv(index_label=corner)))
    np.testing.assert_array_equal(cohort["call_genotype"].sum("ploidy").T, counts)
    assert "Transpose" in refusal(saved(calls.T.to_csv(index_label=corner)))


def test_phased_beagle_rows_are_not_samples(saved):
    panel = random_panel(kind="bases", missing=0)
    columns = [
        [name, *(call[copy] for call in calls)]
        for name, _, calls in panel.rows()
        for copy in (0, 1)
    ]
    rows = map(list, zip(["I", *"M" * 6], ["id", *panel.loci], *columns, strict=True))
    assert "Transpose" in refusal(saved(list(rows), " "))


@pytest.mark.parametrize("leading", [["Locus", "group"], ["CHROM", "POS"]])
def test_two_columns_for_each_sample_are_not_loci(saved, panel, leading):
    header, *rows = two_column(panel)
    assert "Transpose" in refusal(saved([leading + header[2:], *rows]))


def test_layout_options_override_the_content(saved, panel, run):
    rows = two_column(panel)
    rows[0] = ["tube", "fish", *(f"c{n}" for n in range(12))]
    rows = with_columns(rows, 14, ["u", "v"], lambda n: (n, n))
    path = saved([["id", "x", "x"], *([row[1], row[0], *row[2:]] for row in rows)], "~")
    panel.loci = [f"c{n}" for n in range(0, 12, 2)]
    options = {"separator": "~", "header_line": 2, "id_column": "TUBE", "first_locus": 3}
    assert_reads(path, panel, last_locus="c11", format="two-column", **options)
    arguments = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    assert "variants        6\n" in run("info", path, "--last-locus", 14, *arguments).stdout


@pytest.mark.parametrize(("headings", "first"), [("u,v", "u"), ("left,right", 3)])
def test_first_locus_under_a_title(saved, headings, first):
    path = saved(f"Survey\nfish,mass,{headings}\nx,5,101,103\ny,6,105,105\nz,7,107,109\n")
    cohort = kinxr.open_dataset(path, first_locus=first)
    assert labelled(cohort) == [[["101", "103"]], [["105", "105"]], [["107", "109"]]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "genpop"}, "Did you mean 'genepop'?"),
        ({"format": "genepop"}, "not a Genepop file"),
        ({"format": "genalex"}, "does not start as GenAlEx does"),
        ({"format": "dart"}, "not a DArT report"),
        ({"format": "long"}, "`locus_column`"),
        ({"id_column": "fish"}, "has no column 'fish'"),
        ({"id_column": 4}, "holds a locus"),
        ({"format": "two-column", "rows": 2}, "`rows` does not apply"),
        ({"header_line": 99}, "line 99"),
        ({"separator": "colons"}, "one character"),
    ],
)
def test_wrong_options_are_explained(saved, panel, options, message):
    assert message in refusal(saved(two_column(panel)), **options)


def test_worksheets(saved, panel):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Notes on this delivery"])
    tables = {
        "fish": two_column(panel),
        "more": one_column(panel),
        "ages": [["id", "age"], ["0007", 3]],
    }
    for name, rows in tables.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    path = saved(content.getvalue(), suffix=".xlsx")
    assert f"{path}#fish, {path}#more" in refusal(path)
    assert ids(assert_reads(f"{path}#FISH", panel, samples=f"{path}#ages"), "age")[1] == 3
    assert_reads(path, panel, format="one-column")
    assert "no worksheet 'x'" in refusal(f"{path}#x")
    assert "cut short" in refusal(saved(content.getvalue()[:-99], suffix=".xlsx"))


def test_frame_with_two_levels_of_headings_and_floats(panel):
    values = [[np.nan if a == "0" else float(a) for a in row[2:]] for row in two_column(panel)[1:]]
    columns = pd.MultiIndex.from_product([panel.loci, [1, 2]])
    assert_reads(pd.DataFrame(values, panel.samples, columns), panel)


def test_frame_of_single_precision_with_numbers_as_its_index():
    frame = pd.DataFrame([[9.3, 7], [np.nan, np.nan]], range(501, 503), ["L1", "L1"], "float32")
    cohort = kinxr.open_dataset(frame)
    assert (ids(cohort), labelled(cohort)) == (["501", "502"], [[["7", "9.3"]], [None]])


def test_haplotypes_of_two_bases_are_one_allele_each(saved):
    panel = random_panel(kind="bases")
    panel.calls = [[call and (call[0] + "A", call[1] + "A") for call in row] for row in panel.calls]
    assert_reads(saved(two_column(panel)), panel)


@pytest.mark.parametrize("write", [two_column, one_column])
def test_loci_named_like_other_columns(saved, panel, write):
    panel.loci = ["X1", "X2", "Age", "Y", "Tag1", "candidate_1"]
    assert_reads(saved(write(panel)), panel)


def test_outer_loci_named_like_other_columns(saved, panel):
    panel.loci[0], panel.loci[-1] = "Pop1", "Dam2"
    assert_reads(saved(two_column(panel)), panel)


@pytest.mark.parametrize("write", [two_column, one_column, genalex, long_calls])
@pytest.mark.parametrize("padded", [False, True])
def test_footnotes_are_not_samples(saved, panel, caplog, write, padded):
    rows = write(panel)
    note = ["Retyped in May 2019", *[""] * padded * (len(rows[-1]) - 1)]
    assert_reads(saved([*rows, note]), panel)
    assert caplog.text.count(f"line {len(rows) + 1}: 'Retyped in May 2019' is skipped") == 1


def test_an_untyped_sample_with_a_long_name_is_no_footnote(saved, panel):
    panel.samples = [f"North bay {name}" for name in panel.samples]
    panel.calls[-1] = [None] * 6
    rows = [row[:1] + row[2:] for row in two_column(panel, missing="")]
    assert_reads(saved(rows), panel)
    assert "line 25: the row has 1 cell" in refusal(saved([*rows[:-1], rows[-1][:1]]))


def test_a_heading_that_suggests_names_yields_to_a_column_that_holds_them(saved, panel):
    rows = two_column(panel)
    rows[0][:2] = "fish", "Sample"
    assert_reads(saved(rows), panel)


def test_names_over_the_second_column_do_not_shift_the_pairs(saved, panel):
    rows = two_column(panel)
    rows[0][2::2] = [""] * 6
    assert "second column" in refusal(saved(rows))


def test_unrecognised_long_table_is_not_one_locus(saved):
    assert "long table" in refusal(saved("fish,m,allele_1,allele_2\na,L,1,2\na,M,1,1\n"))
    assert "long table" in refusal(saved("id,Marker,Size 1,Size 2\n" + "a,L,1,2\nb,L,1,1\n" * 2))
