"""Samples that PLINK names by family and individual, and the tables that describe them."""

import numpy as np
import pandas as pd
import pytest

import kinxr
from kinxr.association.phenotypes import read_covariates
from kinxr.cohorts.selection import select_samples
from kinxr.io.frequencies import read_frequencies
from kinxr.io.pedigrees import read_parents
from kinxr.io.samples import kept_samples
from tests.io.panels import ids, random_panel, refusal, write_plink

TWO_FAMILIES = ["A 1", "A 2", "B 1", "B 2"]


def fileset(path, people, seed=0, first_locus=0):
    panel = random_panel(seed, len(people), kind="bases", missing=0)
    panel.groups, panel.samples = zip(*map(str.split, people), strict=True)
    panel.loci = [f"v{first_locus + n}" for n in range(6)]
    return write_plink(panel, path)


def gen_file(folder, text, name="set"):
    """Oxford files of one variant, for the samples in the text of a .sample file."""
    (folder / f"{name}.sample").write_text(text)
    calls = " 1 0 0" * (text.count("\n") - 2)
    (folder / f"{name}.gen").write_text(f"1 {name} 9 A C{calls}\n")
    return folder / f"{name}.gen"


@pytest.fixture
def families(tmp_path):
    return kinxr.open_dataset(fileset(tmp_path / "set", TWO_FAMILIES))


def test_ids_are_joined_only_where_they_repeat(tmp_path, families):
    assert ids(families) == ["A_1", "A_2", "B_1", "B_2"]
    assert ids(kinxr.open_dataset(fileset(tmp_path / "own", ["A 1", "B 2"]))) == ["1", "2"]


@pytest.mark.parametrize(
    "text",
    [
        "FID IID y\nB 2 7\nA 1 5\nC 1 9\n",
        "#FID\tIID\ty\nB\t2\t7\nA\t1\t5\n",
        "y,IID,FID\n7,2,B\n5,1,A\n",
        "family,id,y\nB,2,7\nA,1,5\n",
        "id,y\nB_2,7\nA_1,5\n",
        "FID IID y\n0 B_2 7\n0 A_1 5\n",
    ],
)
@pytest.mark.parametrize("as_released", [False, True])
def test_a_family_gets_only_its_own_values(saved, families, text, as_released):
    if as_released:
        families["sample_id"] = ("samples", ["1#1", "2#1", "1#2", "2#2"])
    np.testing.assert_array_equal(
        kinxr.with_samples(families, saved(text))["y"], [5, np.nan, np.nan, 7]
    )


def test_an_iid_of_several_families_names_nobody(saved, families):
    for attempt in (
        lambda: kinxr.with_samples(families, saved("IID y\n1 5\n")),
        lambda: kept_samples(families, saved("1\n")),
        lambda: select_samples(families, "1"),
    ):
        with pytest.raises(kinxr.KinxrError, match="several families"):
            attempt()


@pytest.mark.parametrize(
    ("people", "values"),
    [
        (["A 1", "B 2"], [np.nan, 7]),
        (["0 1", "0 2"], [5, 7]),
        (["1 1", "2 2"], [5, 7]),
        (["0 B_1", "0 B_2"], [5, 7]),
    ],
)
def test_families_count_where_both_files_have_them(tmp_path, saved, people, values):
    table = saved("FID IID y\nB 1 5\nB 2 7\n")
    cohort = kinxr.open_dataset(fileset(tmp_path / "set", people), samples=table)
    np.testing.assert_array_equal(cohort["y"], values)


def test_joined_names_take_a_table_of_both_ids(saved):
    cohort = kinxr.open_dataset(saved("id,L,L\n1_1,1,2\n2_1,1,1\n1_2,2,2\n"))
    table = "1 2 0.5\n2 1 0.25\n1 1 2\n"
    assert ids(kinxr.with_samples(cohort, saved("FID IID y\n" + table)), "y") == [2, 0.25, 0.5]
    assert ids(kinxr.with_samples(cohort, saved(table, suffix=".eigenvec")), "PC1")[1] == 0.25


@pytest.mark.parametrize(
    "text", ["B 1\nA 2\n", "#FID IID\nB 1\nA 2\n", "B_1\nA_2\n", "B 1 x\nA 2 y\n"]
)
def test_lists_to_keep(saved, families, text):
    assert kept_samples(families, saved(text)).tolist() == [False, True, True, False]


@pytest.mark.parametrize(
    "text",
    [
        "#FID1 IID1 FID2 IID2 KINSHIP\nB 1 B 2 0.2\n",
        "FID ID1 ID2\nB 1 2\n",
        "B 1 B 2\n",
        "B_1 B_2\n",
    ],
)
def test_lists_of_pairs(saved, families, text):
    model = kinxr.model(families, min_samples=1)
    found = kinxr.pairs(families, "PO/U", model, pair_list=saved(text))
    assert (list(found["sample_0"]), list(found["sample_1"])) == (["B_1"], ["B_2"])


def test_filesets_are_joined_by_both_ids(tmp_path):
    first, second = (
        fileset(tmp_path / "a", TWO_FAMILIES[:2]),
        fileset(tmp_path / "b", TWO_FAMILIES[2:]),
    )
    assert ids(kinxr.open_dataset([first, second])) == ["A_1", "A_2", "B_1", "B_2"]
    other_loci = fileset(tmp_path / "c", TWO_FAMILIES[2:], first_locus=6)
    assert kinxr.open_dataset([first, other_loci]).sizes["samples"] == 4
    joined = fileset(tmp_path / "d", TWO_FAMILIES[:2], first_locus=6)
    assert ids(kinxr.open_dataset([first, joined])) == ["1", "2"]


def test_another_family_is_appended_and_exported_as_it_came(tmp_path):
    kinxr.convert(fileset(tmp_path / "a", TWO_FAMILIES[:2]), tmp_path / "all.vcz")
    batch = fileset(tmp_path / "b", TWO_FAMILIES[2:])
    cohort = kinxr.append(tmp_path / "all.vcz", batch)
    assert ids(cohort) == ["A_1", "A_2", "B_1", "B_2"]
    with pytest.raises(kinxr.KinxrError, match="already has"):
        kinxr.append(tmp_path / "all.vcz", batch)
    kinxr.export(cohort, tmp_path / "out.bed")
    lines = (tmp_path / "out.fam").read_text().splitlines()
    assert [" ".join(line.split()[:2]) for line in lines] == TWO_FAMILIES


def test_parents_are_of_their_childs_family(saved):
    trios = "A 1 0 0 1 0\nA 3 1 2 1 0\nB 1 0 0 1 0\nB 3 1 0 1 0\n"
    parents = read_parents(saved(trios, suffix=".fam"))
    assert (parents["A_3"], parents["B_3"]) == (["A_1", "A_2"], ["B_1", None])
    founders = saved("A a dad mum 1 0\nB b dad mum 1 0\nB c dad mum 1 0\n", suffix=".fam")
    assert kinxr.Pedigree.read(founders, ("a", "b")).kappa == (1, 0, 0)
    assert kinxr.Pedigree.read(founders, ("c", "b")).kappa == (0.25, 0.5, 0.25)
    broods = saved("family,id,sire,dam\nA,a,s,m\nB,b,s,n\n")
    assert kinxr.Pedigree.read(broods, ("a", "b")).kappa == (0.5, 0.5, 0)
    numbered = saved("family,id,sire,dam\nA,1,s,m\nB,1,s,n\n")
    assert kinxr.Pedigree.read(numbered, ("A_1", "B_1")).kappa == (0.5, 0.5, 0)


def test_a_sample_file_has_both_ids_and_categories(tmp_path, saved, families):
    text = "ID_1 ID_2 centre age\n0 0 D C\nA 1 1 1\nA 2 2 2\nB 1 3 3\nB 2 NA 4\n"
    path = gen_file(tmp_path, text)
    named = kinxr.open_dataset(path, samples=saved("FID IID y\nB 1 5\n"))
    assert (ids(named), ids(named, "y")[2]) == (ids(families), 5)
    for cohort in (
        named,
        kinxr.with_samples(families, path.with_suffix(".sample")),
        kinxr.convert(path, tmp_path / "set.vcz"),
        kinxr.open_dataset([path, gen_file(tmp_path, text, "other")]),
    ):
        columns = read_covariates(cohort, ["centre", "age"], ()).columns
        assert (list(columns["centre"]), list(columns["age"])) == (
            ["1", "2", "3", ""],
            [1, 2, 3, 4],
        )


@pytest.mark.parametrize(
    ("name", "sexes", "known"),
    [
        ("sample_sex", [1, 2, 0, 1], [1, 1, 0, 1]),
        ("sample_sex", [1, 1, 0, 1], [1, 1, 0, 1]),
        ("Sex", [1, 2, 0, 3], [1, 1, 0, 0]),
        ("sex", [0, 1, 0, 1], [1, 1, 1, 1]),
        ("dose", [1, 2, 0, 3], [1, 1, 1, 1]),
    ],
)
def test_an_unknown_sex_is_no_number(families, name, sexes, known):
    cohort = families.assign({name: ("samples", sexes)})
    assert read_covariates(cohort, name, ()).complete.tolist() == known
    assert read_covariates(cohort, (), name).complete.tolist() == known


class TestSeveralTables:
    @pytest.fixture
    def calls(self, saved):
        return saved("id,site,L,L\na,n,1,2\nb,n,1,1\n")

    def test_all_are_joined(self, saved, calls, run):
        tables = [saved("id,y\na,1\nb,2\n"), saved("id,age\nb,4\na,3\n")]
        cohort = kinxr.open_dataset(calls, samples=tables)
        assert (ids(cohort, "y"), ids(cohort, "age")) == ([1, 2], [3, 4])
        assert "y, age" in run("info", calls, "--samples", tables[0], "--samples", tables[1]).stdout

    def test_a_shared_column_must_agree(self, saved, calls):
        first = saved("id,age\na,3\n")
        agreeing = pd.DataFrame({"id": ["a", "b"], "Age": [3.0, 4.0]})
        assert ids(kinxr.open_dataset(calls, samples=[first, agreeing]), "age") == [3, 4]
        assert "disagree about a" in refusal(calls, samples=[first, saved("id,AGE\na,5\n")])

    def test_replacing_a_column_is_reported(self, saved, calls, caplog):
        cohort = kinxr.open_dataset(calls, samples=saved("id,site\na,s\nb,n\n"))
        assert ids(cohort, "site") == ["s", "n"]
        assert "column site is replaced" in caplog.text


def test_a_no_break_space_does_not_split_a_population(families):
    sites = ["North Bay", "North\u00a0Bay", "North  Bay\u00a0", "North\u202fBay\u200b"]
    cohort = families.assign(site=("samples", sites))
    model = kinxr.model(cohort, population="site", min_samples=4)
    assert ids(model, "populations") == ["North Bay"]
    assert len(select_samples(cohort, "site=North\u00a0Bay")) == 4


def test_other_forms_of_bim_and_fam(tmp_path):
    bed = fileset(tmp_path / "set", ["A 1", "B 2"])
    bim = "".join(f"1 v{n} {place} A C\n" for n, place in enumerate([5, -6, 7, 0, -9, 10]))
    bed.with_suffix(".bim").write_text(bim)
    bed.with_suffix(".fam").write_text("A 1 0 0 1 0.5 3\nB 2 0 0 2 1.5 -9\n")
    cohort = kinxr.open_dataset(bed)
    assert np.flatnonzero(cohort["variant_filtered"]).tolist() == [1, 4]
    assert ids(cohort, "sample_phenotype") == [0.5, 1.5]
    np.testing.assert_array_equal(cohort["PHENO2"], [3, np.nan])


@pytest.mark.parametrize(
    "text",
    [
        "#CHROM\tID\tREF\tALT\tALT_CTS\tOBS_CT\n1\tv\tA\tC\t10\t40\n1\tw\tA\tC\t0\t0\n",
        " CHR SNP A1 A2 C1 C2 G0\n 1 v C A 10 30 2\n",
    ],
)
def test_plinks_counts_of_alleles(saved, text):
    rows = read_frequencies(saved(text))
    assert rows[["allele", "frequency"]].to_numpy().tolist() == [["A", 0.75], ["C", 0.25]]


def test_a_gen_files_null_call_is_left_to_the_prior(saved):
    cohort = kinxr.open_dataset(saved("1 v 9 A C 1 0 0 0 0 1 0.1 0.1 0\n", suffix=".gen"))
    np.testing.assert_allclose(cohort["call_genotype_probability"][0, 2], [0.5, 0.1, 0.4], 1e-6)
