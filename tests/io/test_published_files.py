"""Files as their authors published them, against counts and calls found without kinxr."""

import json

import numpy as np
import pytest

import kinxr
from tests.io.panels import ids, labelled, refusal

KELP = "../kin/kelp/kelp_genos_used_two_col.csv.gz"

# Format, samples, loci, missing calls, then calls as (sample, locus, alleles).
FILES = {
    "nancycats.gen": ("genepop", 237, 9, 50, (0, "fca8", None), (0, "fca23", "04 09")),
    "gulfsharks_first22.gen": ("genepop", 22, 2213, 667, ("cc_001", "contig_35208", "001 002")),
    "Pramorum_Curry_County_2001_2014.csv": ("genalex", 513, 5, 0, ("1004.1", "PrMS6A1", "165 168")),
    "Qagr_adult_genotypes.txt": ("genalex", 262, 10, 46, ("2201", "0c19", "226 244")),
    "nancycats.str": ("structure", 237, 9, 50, ("N215", 1, "136 146")),
    "populations.structure": ("structure", 67, 2, 21, ("A01", "1054224_6", "1 3")),
    "test.pops.1row.10sites.str": ("structure", 117, 10, 46, ("GUFL_BXGU36_AA14", 0, "3 3")),
    "testset_SNPs_2Row.csv": ("dart", 250, 255, 7868, ("AA010915", 0, "G G")),
    "DCra15_Chdes_SNP_1row.csv": (
        *("dart", 100, 500, 4856),
        ("CDBrok.1", "10784307|F|0--8:A>G", "G G"),
        ("CDBrok.1", "10790932|F|0--63:C>T", "C T"),
    ),
    "splitnose_adults.txt": ("two-column", 94, 20, 91, ("150524_07_01", "Sma2", "173 173")),
    KELP: ("two-column", 6091, 78, 3521, ("R011743", "Plate_1_A11_Sat_GE820299_consensus", "1 3")),
    "../kin/seal/seal_genotypes.csv.gz": ("two-column", 1484, 2569, 0, ("2010BS40", "L253", "A O")),
    "msats.csv": ("two-column", 126, 5, 10, ("4495", "D11t", "133 133"), ("4495", "EV37", None)),
    "RCU_33_LOCI_PARENTS.xlsx": (
        *("two-column", 214, 33, 128),
        ("15-RCU-Sf-015", "Ssa-04.d56", "45 45"),
    ),
    "ralu.loci.csv": ("one-column", 181, 8, 154, (0, "E", "1 2"), (0, "H", "4 5")),
    "chinook_read_data_lightly_filtered.csv": (
        "long",
        96,
        19,
        423,
        ("s1", "CH102195", "GTT* GTTT"),
    ),
    "populations.snps.vcf": ("vcf", 67, 5, 56, ("A01", 0, "C C")),
    "phylogen_first90.vcf": ("vcf", 214, 90, 5986, ("CHCH_BX1191", 0, "G G")),
    "plinkhapmap.bed": ("plink", 60, 5000, 1009, ("NA19152", "9", "C G"), ("NA19152", "18", "T T")),
    "hapmap279.bed": (
        *("plink", 279, 9088, 10138),
        ("NA19152", "rs1695824", "G G"),
        ("NA12264", "rs10799060", "C T"),
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_file_opens_without_options(data, name):
    cohort = kinxr.open_dataset(data / "formats" / name)
    summary = kinxr.info(cohort)
    found = [summary[key] for key in ("format", "samples", "variants", "missing_calls")]
    assert (*found, summary["half_calls"]) == (*FILES[name][:4], 0)
    for sample, locus, alleles in FILES[name][4:]:
        sample = sample if isinstance(sample, int) else ids(cohort).index(sample)
        locus = locus if isinstance(locus, int) else ids(cohort, "variant_id").index(locus)
        call = labelled(cohort.isel(samples=[sample], variants=[locus]))[0][0]
        assert call == (alleles and alleles.split())


def test_band_presence_is_refused(data):
    assert "not diploid" in refusal(data / "formats/rootrot.csv")


@pytest.mark.parametrize(
    ("name", "heterozygotes"), [("testset_SNPs_2Row.csv", 405), ("DCra15_Chdes_SNP_1row.csv", 2311)]
)
def test_dart_heterozygotes(data, name, heterozygotes):
    calls = kinxr.open_dataset(data / "formats" / name)["call_genotype"].to_numpy()
    assert (calls[..., 0] != calls[..., 1]).sum() == heterozygotes


def test_the_same_cats_in_two_formats_agree(data):
    genepop, structure = (
        kinxr.open_dataset(data / f"formats/nancycats.{suffix}") for suffix in ("gen", "str")
    )

    def cats(cohort):
        calls = np.sort(cohort["call_genotype"].to_numpy()).transpose(1, 0, 2)
        return sorted(calls.tolist())

    assert cats(genepop) == cats(structure)
    assert len(set(ids(genepop))) == 237
    assert len(set(ids(genepop, "sample_name"))) == 17


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("Pramorum_Curry_County_2001_2014.csv", {"X": 42.09105, "Y": -124.2748}),
        ("RCU_33_LOCI_PARENTS.xlsx", {"Length": 6.8, "Age": 1, "Number of 0s": 0}),
        ("ralu.loci.csv", {"sample_id": "1", "SiteName": "AirplaneLake", "Pop": "Airplane"}),
        ("chinook_read_data_lightly_filtered.csv", {"group": "Kanektok River"}),
        ("msats.csv", {"strata": "Offshore.North"}),
    ],
)
def test_other_columns_describe_the_samples(data, name, first):
    cohort = kinxr.open_dataset(data / "formats" / name)
    assert {column: ids(cohort, column)[0] for column in first} == first


def test_info_says_how_a_file_was_understood(data, run):
    stages = data / "kin/kelp/samples.csv"
    summary = json.loads(run("info", data / "formats" / KELP, "--samples", stages, "--json").stdout)
    assert summary["sample_columns"] == ["sample_id", "stage"]
    assert "sample names from NMFS_DNA_ID" in summary["read_as"]
    assert "2 is the heterozygote" in run("info", data / "formats/DCra15_Chdes_SNP_1row.csv").stdout
