"""Tables of samples, tables with named columns, and tables of results."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr

import kinxr
from kinxr.io.results import write_table
from kinxr.io.samples import kept_samples
from kinxr.io.tables.table import read_table
from tests.io.panels import ids
from tests.io.test_layout_properties import SAVINGS, changed

ROWS = [
    ["id", "stage", "length", "tag"],
    ["Zoë", "adult", "1300.25", "01"],
    ["extra", "adult", "1", "02"],
    ["007", "juvenile", "12.5", "10"],
    ["7", "", "NA", "11"],
]
DECIMALS = {
    "decimal commas": lambda text: text.replace(".", ","),
    "thousands points": lambda text: text.replace(".", ",").replace("1300", "1.300"),
    "thousands spaces": lambda text: text.replace(".", ",").replace("1300", "1\u00a0300"),
    "thousands commas": lambda text: text.replace("1300", "1,300"),
    "exponents": lambda text: text.replace("12.5", "1.25E+01"),
}


@pytest.fixture(scope="module")
def cohort(saved):
    return kinxr.open_dataset(saved("id,L,L\n007,1,2\n7,1,1\nZoë,2,2\n"))


def assert_joined(cohort, table):
    joined = kinxr.with_samples(cohort, table)
    assert ids(joined, "stage") == ["juvenile", "", "adult"]
    np.testing.assert_array_equal(joined["length"], [12.5, np.nan, 1300.25])
    assert ids(joined, "tag") == ["10", "11", "01"]


@pytest.mark.parametrize("saving", SAVINGS)
def test_saving_changes_nothing(saved, cohort, saving):
    path = saved(SAVINGS[saving](ROWS))
    assert_joined(cohort, path)
    table = read_table(path, {"LENGTH": [], "name": ["ID"]})
    assert (table.headings, table.cells.tolist()) == (ROWS[0], ROWS[1:])


@pytest.mark.parametrize("spelling", DECIMALS)
@pytest.mark.parametrize("separator", [";", "\t"])
def test_spellings_of_numbers(saved, cohort, spelling, separator):
    assert_joined(cohort, saved(changed(ROWS, DECIMALS[spelling]), separator))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("id;x\n007;1,250\n7;2,500\n", [1.25, 2.5]),
        ("id,x\n007,1.250\n7,2.500\n", [1.25, 2.5]),
        ("id\tx\ty\n007\t1,250\t0,5\n7\t2,500\t1\n", [1.25, 2.5]),
        ("id\tx\n007\t1,250\n7\t2,500\n", None),
        ("id;x;y\n007;1.250;0,5\n7;2.500;1\n", None),
    ],
)
def test_three_digits_after_a_mark(saved, cohort, text, values):
    if values is None:
        with pytest.raises(kinxr.KinxrError, match=r"line 2: .* decimals or thousands"):
            kinxr.with_samples(cohort, saved(text))
    else:
        assert ids(kinxr.with_samples(cohort, saved(text)), "x")[:2] == values


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: [row[::-1] for row in rows],
        lambda rows: [[str(n or ""), *row] for n, row in enumerate(rows)],
        lambda rows: [["FID" if n == 0 else "7", *row] for n, row in enumerate(rows)],
        lambda rows: [rows[0][1:], *rows[1:]],
        lambda rows: [["Details", "", "Values", ""], *rows],
        lambda rows: [*rows, rows[1]],
    ],
)
def test_other_arrangements(saved, cohort, change):
    assert_joined(cohort, saved(change(ROWS)))


def test_a_column_of_numbers_is_not_taken_for_the_ids(saved):
    numbered = kinxr.open_dataset(saved("id,L,L\n1,1,2\n2,1,1\n3,2,2\n"))
    assert ids(kinxr.with_samples(numbered, saved("age,id\n2,1\n3,2\n9,3\n")), "age") == [2, 3, 9]


@pytest.mark.parametrize(
    "text",
    [
        "id\n007\nZoë\n",
        "Zoë\n007\n",
        "site,sample\nn,007\nn,Zoë\n",
        "#FID IID\n7 007\n7 Zoë\n",
        "7 007\n7 Zoë\n",
        "F1 007\nZoë Zoë\n",
        '"","x"\n"7","007"\n"8","Zoë"\n',
    ],
)
def test_lists_to_keep(saved, cohort, text):
    assert ids(cohort.isel(samples=kept_samples(cohort, saved(text)))) == ["007", "Zoë"]


def test_list_of_names_with_spaces(saved):
    cohort = kinxr.open_dataset(saved("id,L,L\na b,1,2\nb,1,1\nc d,2,2\n"))
    assert ids(cohort.isel(samples=kept_samples(cohort, saved("a b\nc d\n")))) == ["a b", "c d"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("99\n7\n", "line 1: .* not 99"), ("zoë\n7\n", "line 1: 'zoë' may be"), ("id\n", "lists no")],
)
def test_faulty_lists_to_keep(saved, cohort, text, message):
    with pytest.raises(kinxr.KinxrError, match=message):
        kept_samples(cohort, saved(text))


def test_frames(cohort):
    frame = pd.DataFrame(ROWS[1:], columns=ROWS[0]).replace("NA", np.nan).astype({"length": float})
    assert_joined(cohort, frame)
    assert_joined(cohort, frame.set_index("id"))


def test_samples_without_a_row_are_reported(saved, cohort, caplog):
    joined = kinxr.with_samples(cohort, saved("id,age\n7,3\n"))
    np.testing.assert_array_equal(joined["age"], [np.nan, 3, np.nan])
    assert "2 samples not in" in caplog.text


def test_repeated_names_can_be_told_apart(saved):
    cohort = kinxr.open_dataset(saved("id,L,L\na,1,2\na,1,1\nb,2,2\nb,1,1\n"))
    joined = kinxr.with_samples(cohort, saved("id,age\na,1\nb#2,3\nb#1,2\n"))
    assert ids(joined, "age") == [1, 1, 2, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,age\nZoë,3\nZoë,4\n", "line 3: Zoë is listed again"),
        ("id,age\n7,3\n7,4\n", "line 3: '7' may be the cohort's '007'"),
        ("id,age\n7,3\nZOË,4\n", "line 3: 'ZOË' may be the cohort's 'Zoë'"),
        ("8,3\n7,4\n", "needs a header"),
        ("id,age\nx,7\ny,4\n", "No sample of the cohort"),
        ("7,3\n007,4\n", "needs a header"),
        ("id\n7\n", "only one column"),
        ("id,age,sex\n007,4,F\n7,3\nZoë,1,M\n", "line 3: the row has 2 cells"),
        ('id,age,note\n7,3,"open\n007,4,x\n', "line 2: a quotation mark"),
    ],
)
def test_faults_are_named(saved, cohort, text, message):
    with pytest.raises(kinxr.KinxrError, match=message):
        kinxr.with_samples(cohort, saved(text))


@pytest.mark.parametrize("name", ["Зепи", "避诧防稽", "뢨될뽑", "92 ℃ µ", "Zoë", "a, b\nc"])
def test_names_stay_as_written(saved, name):
    table = read_table(saved(f'id,n\n"{name}",1\n'), {"id": []})
    assert table.cells.tolist() == [[name, "1"]]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16-le", "utf-16-be"])
def test_first_accent_far_into_a_file(saved, encoding):
    text = "\ufeff" * ("16" in encoding) + "n,id\n" + f"1,{'x' * 999}\n" * 1100 + "2,Zoë"
    assert read_table(saved(text.encode(encoding)), {"id": []}).cells[-1, 1] == "Zoë"


def test_the_worksheet_with_the_right_columns_is_found(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("map")
    for row in (["locus", "cM"], ["a", 0.1], ["b", "#DIV/0!"]):
        sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(kinxr.KinxrError, match="#map, line 3: cM is '#DIV/0!'"):
        read_table(tmp_path / "book.xlsx", {"locus": []}).numbers(1)


RESULT = pd.DataFrame(
    {"name": ["=1+1", "-x", "@a", "+b", "007"], "value": [-1.5, 0.1, 1e-300, 2, 3]}
)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".csv.gz"])
def test_result_text_is_no_formula_and_reads_back(tmp_path, suffix):
    path = tmp_path / f"result{suffix}"
    write_table(RESULT, path)
    raw = pd.read_csv(path, sep="\t" if suffix == ".tsv" else ",", dtype=str)
    assert raw["name"].tolist() == ["'=1+1", "'-x", "'@a", "'+b", "007"]
    table = read_table(path, {"name": []})
    assert table.cells[:, 0].tolist() == RESULT["name"].tolist()
    assert table.numbers(1).tolist() == RESULT["value"].tolist()


def test_headings_and_apostrophes_read_back(tmp_path):
    write_table(pd.DataFrame({"=h": ["'=a", "'b", " =c", "d\r=e"], "n": 1}), tmp_path / "r.csv")
    assert (tmp_path / "r.csv").read_bytes() == b"'=h,n\n''=a,1\n'b,1\n' =c,1\n\"d\n=e\",1\n"
    table = read_table(tmp_path / "r.csv", {"n": []})
    assert (table.headings[0], *table.cells[:, 0]) == ("=h", "'=a", "'b", "=c", "d\n=e")


def test_binary_results_are_exact_and_never_silently_replaced(tmp_path):
    for name in ("r.parquet", "r.zarr"):
        write_table(RESULT, tmp_path / name)
        with pytest.raises(kinxr.KinxrError, match="overwrite=True"):
            write_table(RESULT[:1], tmp_path / name)
    assert pd.read_parquet(tmp_path / "r.parquet").equals(RESULT)
    assert ids(xr.open_zarr(tmp_path / "r.zarr"), "name") == RESULT["name"].tolist()
