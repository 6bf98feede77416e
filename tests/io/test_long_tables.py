"""Long tables as instruments and databases export them."""

import pytest

import kinxr
from tests.io.panels import ids, labelled, long_copies, random_panel, refusal


@pytest.fixture
def panel():
    return random_panel(kind="bases", missing=0)


def exported(panel, header, row):
    """A row for each call, from a template of the sample s, the locus v and the alleles a and b."""
    rows = (
        row.format(s=name, v=locus, a=a, b=b, group=group)
        for name, group, calls in panel.rows()
        for locus, (a, b) in zip(panel.loci, calls, strict=True)
    )
    return "\n".join([header, *rows, ""])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("SNP Name,Sample ID,Allele1 - Plus,Allele2 - Plus", "{v},{s},{a},{b}"),
        ("SNP,Sample ID,Allele1 - Top,Allele1 - AB,Allele2 - Top", "{v},{s},{a},B,{b}"),
        ("Sample Name,Sample ID,SNP,SNP Name,Allele1,Allele2", ",{s},[A/G],{v},{a},{b}"),
        ("ID,Assay,Allele X,Allele Y,Name,Final,Converted", "{s}-{v},{v},A,G,{s},XY,{a}:{b}"),
        ("Sample,Assay,Allele 1,Allele 2,Call", "{s},{v},1.2,0.4,{a}/{b}"),
        ("Sample File,Panel,Marker,Allele 1,Allele 2", "{s},first,{v},{a},{b}"),
        ("PopID,FishID,Locus,A1,A2", "{group},{s},{v},{a},{b}"),
        ("RunID,Bird,Locus,A1,A2", "{group},{s},{v},{a},{b}"),
    ],
)
def test_the_columns_are_found(saved, panel, header, row):
    cohort = kinxr.open_dataset(saved(exported(panel, header, row)))
    assert (ids(cohort), ids(cohort, "variant_id")) == (panel.samples, panel.loci)
    assert labelled(cohort) == panel.expected()


def test_ids_of_rows_are_not_samples(saved, panel):
    path = saved(exported(panel, "id,fish,locus,genotype", "{s}{v},{s},{v},{a}/{b}"))
    assert "id differs on every row" in refusal(path)
    assert labelled(kinxr.open_dataset(path, id_column="fish")) == panel.expected()


def test_gene_copies_of_namesakes_are_not_paired(saved, panel):
    panel.samples[1] = panel.samples[0]
    header, *rows = long_copies(panel)
    path = saved([header, *sorted(rows, key=lambda row: row[1:3])])
    assert "line 3: the sample has this gene copy already" in refusal(path)


def test_limit_on_alleles(saved):
    rows = [[f"s{n}", "L", "100", str(100 + n)] for n in range(128)]
    assert "L has more than 127" in refusal(saved([["id", "locus", "a1", "a2"], *rows]))


def test_samples_named_like_alleles_keep_their_order(saved):
    text = "id,locus,allele1,allele2\n1,A,3,3\n2,A,1,3\n3,A,1,1\n1,B,1,2\n"
    assert ids(kinxr.open_dataset(saved(text))) == ["1", "2", "3"]
