"""kinxr's cohort stores, as vcztools reads them."""

from pathlib import Path

import bio2zarr.vcf
import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner
from vcztools.cli import vcztools_main

import kinxr
from kinxr.cohorts.cohort import as_cohort
from kinxr.io import saving
from tests.builders import cohort_of, random_calls

CALLS = random_calls(0, n_variants=11, n_samples=7, most_alleles=3)
BARE = cohort_of(CALLS, alleles=[["AT", "C", "G"]] * 11)
PLACED = BARE.assign(
    variant_contig=("variants", [0] * 6 + [1] * 5),
    contig_id=("contigs", ["1", "2"]),
    variant_position=("variants", np.arange(1, 12) * 100),
    variant_cm=("variants", np.arange(11.0)),
)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch, tmp_path):
    monkeypatch.setattr(saving, "call_chunks", lambda shape, itemsize: (4, 3, *shape[2:]))
    monkeypatch.chdir(tmp_path)


def vcztools(*words):
    result = CliRunner().invoke(vcztools_main, [*words, "-o", "out.txt"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return [line.split("\t") for line in Path("out.txt").read_text().splitlines()]


def genotypes(calls):
    return [["/".join(str(a) if a >= 0 else "." for a in call) for call in row] for row in calls]


def test_view_gives_the_cohort_back():
    kinxr.save(PLACED, "c.vcz")
    lines = vcztools("view", "c.vcz")
    assert [line[9:] for line in lines[-11:]] == genotypes(CALLS)
    assert lines[-1][:5] == ["2", "1100", "v10", "AT", "C,G"]
    names = ["call_genotype", "sample_id", "variant_id", "variant_position", "variant_allele"]
    xr.testing.assert_equal(as_cohort(kinxr.open_dataset("out.txt"))[names], PLACED[names])


def test_query_picks_samples_from_any_chunk():
    kinxr.save(PLACED, "c.vcz")
    lines = vcztools("query", "-s", "s6,s1", "-f", r"%POS\t%QUAL[\t%GT]\n", "c.vcz")
    expected = zip(range(100, 1200, 100), genotypes(CALLS[:, [6, 1]]), strict=True)
    assert lines == [[str(position), ".", *calls] for position, calls in expected]


@pytest.mark.parametrize("order", [np.arange(11), np.random.default_rng(0).permutation(11)])
@pytest.mark.parametrize(
    ("region", "loci"), [("1:401-600", [3, 4, 5]), ("2:1-900", [6, 7, 8]), ("2:1101", [10])]
)
def test_a_region_is_found_in_any_order_of_loci(order, region, loci):
    kinxr.save(PLACED.isel(variants=order), "c.vcz")
    lines = vcztools("view", "-H", "-r", region, "c.vcz")
    assert {line[2]: line[9:] for line in lines} == {f"v{n}": genotypes(CALLS)[n] for n in loci}


def test_every_kind_of_evidence_shares_the_chunks_and_filters_show():
    cohort = PLACED.assign(
        call_genotype_likelihood=(("variants", "samples", "genotypes"), np.ones((11, 7, 6), "f4")),
        call_dosage=(("variants", "samples"), np.full((11, 7), 0.5, "f4")),
        call_set_aside=(("variants", "samples"), np.zeros((11, 7), "i1")),
        variant_filtered=("variants", np.arange(11) == 5),
    )
    kinxr.save(cohort.chunk(variants=5), "c.vcz")
    lines = vcztools("view", "-H", "c.vcz")
    assert [line[6] for line in lines] == ["PASS"] * 5 + ["FAIL"] + ["PASS"] * 5
    assert [line[9].split(":")[:2] for line in lines] == [[g[0], "0.5"] for g in genotypes(CALLS)]
    xr.testing.assert_equal(as_cohort(kinxr.open_dataset("c.vcz")), cohort)


@pytest.mark.parametrize(
    "cohort",
    [
        BARE,
        BARE.drop_vars("variant_allele"),
        BARE.assign(call_genotype=BARE["call_genotype"].astype("i8")).transpose("samples", ...),
        cohort_of(CALLS.clip(max=0)),
    ],
)
def test_what_a_cohort_lacks_is_made_up_only_for_other_programs(cohort):
    kinxr.save(cohort, "c.vcz")
    calls = cohort["call_genotype"].transpose("variants", ...).values
    assert [line[9:] for line in vcztools("view", "-H", "c.vcz")] == genotypes(calls)
    assert set(as_cohort(kinxr.open_dataset("c.vcz"))) == set(cohort)
    assert kinxr.model(xr.open_zarr("c.vcz"), min_samples=1).attrs["map_is_real"] == 0


def test_likelihoods_without_calls():
    kinxr.save(kinxr.simulate_sequencing(7, 11), "c.vcz")
    assert len(vcztools("view", "-H", "c.vcz")) == 11


def test_the_index_follows_a_conversion_a_subset_and_an_append():
    kinxr.export(PLACED.isel(samples=slice(5), variants=slice(6)), "first.vcf")
    bio2zarr.vcf.convert(["first.vcf"], "theirs.vcz", variants_chunk_size=2)
    kinxr.convert("theirs.vcz", "c.vcz", allow_absent_chunks=True)
    plain = xr.open_zarr("c.vcz").drop_dims("filters").drop_vars("call_genotype_phased")
    kinxr.save(plain.isel(variants=slice(1, None)), "d.vcz")
    kinxr.append("d.vcz", PLACED.isel(samples=slice(5, None), variants=slice(1, 6)))
    lines = vcztools("query", "-r", "1:500-600", "-f", r"%ID[\t%GT]\n", "d.vcz")
    assert lines == [[f"v{n}", *genotypes(CALLS)[n]] for n in (4, 5)]
