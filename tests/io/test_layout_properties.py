"""Every layout gives back what was written, however it was saved, and damage never misreads."""

import gzip
import io

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kinxr
from kinxr.io import spool
from kinxr.io.tables import allele_codes, cells
from tests.io import panels
from tests.io.panels import as_text, ids, labelled, random_panel, refusal

# The format's name, a writer, and the kinds of allele it can hold.
LAYOUTS = {
    "two-column": ("two-column", panels.two_column, panels.KINDS),
    "one-column": ("one-column", panels.one_column, panels.KINDS),
    "long calls": ("long", panels.long_calls, panels.KINDS),
    "long copies": ("long", panels.long_copies, panels.KINDS),
    "genalex": ("genalex", panels.genalex, ("sizes", "numbered")),
    "structure 1": ("structure", panels.structure_one_row, ("sizes", "numbered")),
    "structure 2": ("structure", panels.structure_two_rows, ("sizes", "numbered")),
    "genepop": ("genepop", panels.genepop, ("sizes",)),
    "dart 1": ("dart", panels.dart, ("bases",)),
    "dart 2": ("dart", lambda panel: panels.dart(panel, 2), ("bases",)),
}
each_layout = pytest.mark.parametrize("layout", LAYOUTS)


def written(layout, seed=0, **sizes):
    _, write, kinds = LAYOUTS[layout]
    panel = random_panel(seed, kind=kinds[seed % len(kinds)], **sizes)
    panel.samples[1] = "Zoë"
    return panel, write(panel)


def workbook(rows):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append([int(c) if c.isdecimal() and c[0] != "0" else c or None for c in row])
    book.save(content)
    return content.getvalue()


def padded(rows):
    width = max(map(len, rows))
    return [row + [""] * (width - len(row)) for row in rows]


def changed(rows, change):
    return [[change(cell) for cell in row] for row in rows]


SAVINGS = {
    "semicolons": lambda rows: as_text(rows, ";"),
    "tabs": lambda rows: as_text(rows, "\t"),
    "byte-order mark": lambda rows: as_text(rows).encode("utf-8-sig"),
    "windows": lambda rows: as_text(rows).replace("\n", "\r\n").encode("cp1252"),
    "utf-16": lambda rows: as_text(rows, "\t").replace("\n", "\r\n").encode("utf-16"),
    "old mac": lambda rows: as_text(rows).replace("\n", "\r"),
    "decomposed accents": lambda rows: as_text(rows).replace("ë", "e\u0308"),
    "no last newline": lambda rows: as_text(rows).rstrip(),
    "empty rows": lambda rows: "\n" + as_text(rows).replace("\n", "\n \n,,,\n"),
    "title": lambda rows: "Survey of 2020, north shore\n\n" + as_text(rows),
    "padded title": lambda rows: as_text(padded([["Survey of 2020"], [""], *rows])),
    "stray spaces": lambda rows: as_text(changed(rows, " {} ".format)),
    "quotes": lambda rows: as_text(changed(rows, '"{}"'.format)),
    "trailing separator": lambda rows: as_text(rows).replace("\n", ",\n"),
    "gzip": lambda rows: gzip.compress(as_text(rows).encode()),
    "xlsx": workbook,
}


@each_layout
@settings(max_examples=20)
@given(seed=st.integers(0, 10**6), n_samples=st.integers(3, 90), n_loci=st.integers(2, 14))
def test_round_trip(saved, layout, seed, n_samples, n_loci):
    panel, rows = written(layout, seed, n_samples=n_samples, n_loci=n_loci)
    cohort = kinxr.open_dataset(saved(rows))
    assert cohort.attrs["format"] == LAYOUTS[layout][0]
    assert ids(cohort) == panel.samples
    assert labelled(cohort) == panel.expected()


@each_layout
@pytest.mark.parametrize("saving", SAVINGS)
def test_saving_changes_nothing(saved, layout, saving):
    _, rows = written(layout)
    assert kinxr.open_dataset(saved(SAVINGS[saving](rows))).equals(kinxr.open_dataset(saved(rows)))


@each_layout
def test_letter_case_of_headings_changes_nothing(saved, layout):
    panel, rows = written(layout)
    cohort = kinxr.open_dataset(saved(changed(rows, str.upper)))
    assert labelled(cohort) == panel.expected()
    assert ids(cohort) == [name.upper() for name in panel.samples]


@each_layout
def test_blocks_and_spooling_change_nothing(saved, monkeypatch, layout):
    path = saved(written(layout, n_samples=70, n_loci=9)[1])
    whole = kinxr.open_dataset(path)
    monkeypatch.setattr(cells, "_BLOCK_CHARACTERS", 300)
    monkeypatch.setattr(spool, "_HELD_BYTES", 400)
    monkeypatch.setattr(allele_codes, "_SMALL_BYTES", 0)
    assert kinxr.open_dataset(path).identical(whole)


@each_layout
def test_repeated_names_keep_every_row(saved, caplog, layout):
    _, write, kinds = LAYOUTS[layout]
    panel = random_panel(kind=kinds[0], missing=0)
    panel.samples[5] = panel.samples[2]
    cohort = kinxr.open_dataset(saved(write(panel)))
    assert [ids(cohort)[n] for n in (2, 5)] == ["0014#1", "0014#2"]
    assert ids(cohort, "sample_name") == panel.samples
    assert labelled(cohort) == panel.expected()
    assert "repeated" in caplog.text


@each_layout
@given(row=st.integers(0, 10**6), longer=st.booleans())
@settings(max_examples=12)
def test_a_ragged_row_is_named(saved, layout, row, longer):
    _, rows = written(layout, n_samples=10, n_loci=10)
    row = len(rows) - 1 - row % 5
    if layout == "genepop":
        rows[row] = [rows[row][0] + " 101101" if longer else rows[row][0][:-7]]
    else:
        rows[row] = [*rows[row], "1"] if longer else rows[row][:-1]
    path = saved(rows)
    assert refusal(path).startswith(f"{path}, line {row + 1}: ")


@each_layout
@given(share=st.floats(0.3, 1))
def test_a_file_cut_short_is_refused_or_gives_the_calls_it_holds(saved, layout, share):
    panel, rows = written(layout)
    text = as_text(rows)
    try:
        cohort = kinxr.open_dataset(saved(text[: int(share * len(text))]))
    except kinxr.KinxrError:
        return
    for found, expected in zip(labelled(cohort), panel.expected(), strict=False):
        assert all(a == b or a is None for a, b in zip(found, expected, strict=False))


@each_layout
@given(
    edits=st.lists(
        st.tuples(
            st.integers(0, 10**6), st.integers(0, 30), st.text('019,;\t\n "/*-#Aé\0', max_size=3)
        ),
        min_size=1,
        max_size=4,
    )
)
def test_damage_gives_a_cohort_or_a_message(saved, layout, edits):
    text = as_text(written(layout, n_samples=4, n_loci=3)[1])
    for place, length, new in edits:
        place %= len(text) + 1
        text = text[:place] + new + text[place + length :]
    path = saved(text)
    try:
        cohort = kinxr.open_dataset(path)
    except kinxr.KinxrError as error:
        outcome = str(path) in str(error)
    else:
        outcome = len(labelled(cohort)) == len(set(ids(cohort)))
    assert outcome


@pytest.mark.parametrize("layout", ["two-column", "one-column", "long calls", "long copies"])
def test_frames_read_as_their_files_do(saved, layout):
    panel, rows = written(layout)
    frame = pd.read_csv(saved(rows), dtype={"id": str, "sample": str, "Indiv": str})
    for source in (frame, frame.set_index(frame.columns[0]), frame.iloc[list(range(len(frame)))]):
        cohort = kinxr.open_dataset(source)
        assert (ids(cohort), ids(cohort, "variant_id")) == (panel.samples, panel.loci)
        assert labelled(cohort) == panel.expected()


@given(st.lists(st.lists(st.text("ab é", max_size=12), min_size=3, max_size=3), min_size=1))
def test_cells_are_numbered_faithfully(rows):
    block = cells.CellBlock(None, ["", "", ""], [(1, "\0".join(row)) for row in rows])
    assert block.texts([0, 1, 2]).tolist() == changed(rows, str.strip)
