"""Frequencies, maps, pedigrees and lists of pairs."""

import numpy as np
import openpyxl
import pytest

import kinxr
from kinxr.io.frequencies import read_frequencies
from kinxr.io.maps import read_map
from kinxr.io.pair_lists import read_pair_names
from kinxr.io.pedigrees import read_parents


@pytest.mark.parametrize(
    "text",
    [
        "locus,allele,n\nL,A,10\nL,G,30\nL,NA,60\n",
        "locus,allele,freq\nL,A,0.2\nL,G,0.6\nL,NA,0.2\n",
        "ID\tREF\tALT\tALT_FREQS\n.\tA\tC\t0.1\n.\tA\tC\t0.2\nL\tA\tG\t0.75\n",
    ],
)
def test_missing_calls_and_unnamed_variants_have_no_frequency(saved, text):
    rows = read_frequencies(saved(text))
    assert rows[["locus", "allele"]].to_numpy().tolist() == [["L", "A"], ["L", "G"]]
    assert rows["frequency"].tolist() == pytest.approx([0.25, 0.75])


@pytest.mark.parametrize(
    ("text", "cm", "bp"),
    [
        ("1\ta 0.5 100\n1\tb 2 200\n", [0.5, 2], [100, 200]),
        ("1,a,0.5,100,\n1,b,2,200,\n", [0.5, 2], [100, 200]),
        ("1 a 0.5\n1 b 2\n", [0.5, 2], [np.nan] * 2),
        ("1 a 100\n1 b 20000\n", [np.nan] * 2, [100, 20000]),
    ],
)
def test_maps_without_a_header(saved, text, cm, bp):
    markers = read_map(saved(text))
    assert markers["chrom"].to_dict() == {"a": "1", "b": "1"}
    np.testing.assert_array_equal(markers[["cm", "bp"]].T, [cm, bp])


def test_map_after_a_worksheet_of_notes(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("map")
    for row in (["locus", "chr", "cM"], ["a", 1, 0.1]):
        sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    assert read_map(tmp_path / "book.xlsx")["cm"].to_dict() == {"a": 0.1}


@pytest.mark.parametrize("code", ["0", "0.0", "", "NA", "-", "?", "-9", "Unknown"])
def test_unknown_fathers_are_not_one_father(saved, code):
    path = saved(f"id,sire,dam\na,{code},m\nb,{code},m\n")
    assert kinxr.Pedigree.read(path, ("a", "b")).kappa == (0.5, 0.5, 0)


def test_fam_file(saved):
    assert read_parents(saved("F\ta f 0 1 -9\n", suffix=".FAM")) == {"a": ["f", None]}
    with pytest.raises(kinxr.KinxrError, match="line 2: the row has 3 cells"):
        read_parents(saved("F a f m 1 -9\nF b f", suffix=".fam"))


@pytest.mark.parametrize("header", ["", "sample_0 sample_1\n", "D1_indiv D2_indiv\n"])
def test_pairs(saved, header):
    assert read_pair_names(saved(f"{header}007 a\nb c\n")).tolist() == [["007", "a"], ["b", "c"]]


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_frequencies, "locus;allele;n\nL;A;750\nL;G;1.250\n", "line 3: .* or thousands"),
        (read_frequencies, "ID\tREF\tALT\tALT_FREQS\nL\tA\tC,G\t0.1,x\n", "line 2: .* 'x'"),
        (read_frequencies, "ID\tREF\tALT\tALT_FREQS\nL\tA\tC,G\t0.1\n", "line 2: .* each allele"),
        (read_frequencies, "L,A,0.5\nL,G,0.5\n", "needs a header row"),
        (read_map, "locus;chr;bp\na;1;752.566\n", "line 2: .* or thousands"),
        (read_map, "locus,chr,pos\na,1,120\nb,1,3403\n", "cM or base pairs"),
        (read_map, "1 a 0 100\n1 b 0\n", "line 2: the row has 3 cells"),
        (read_parents, "id,pa,ma\n007,0,0\na,7,0\n", "line 3: '7' may be '007'"),
        (read_parents, "id,pa,ma\na,1004.10,0\nb,1004.1,0\n", "line 3: '1004.1' may be"),
        (read_parents, "FID IID PAT MAT\nA 1 0 0\nA 1 2 0\n", "line 3: 1 has other parents"),
        (read_parents, "id,pa,ma\n,f,m\n", "line 2: the id is blank"),
        (read_pair_names, "sample_0,sample_1\na,b\nc,\n", "line 3: the pair lacks"),
    ],
)
def test_faults_are_named(saved, read, text, message):
    with pytest.raises(kinxr.KinxrError, match=message):
        read(saved(text))
