import numpy as np
import pandas as pd
import pytest
import xarray as xr

import kinxr
from tests.builders import cohort_of, frequency_frame, model_of, random_calls
from tests.twins import kinship as twin


def test_frequencies_equal_ckmrsim(kelp):
    _, model, expected = kelp
    reference = pd.read_csv(expected / "allele_frequencies.csv", dtype={"allele": str})
    both = reference.merge(model.kin.frequency_table(), on=["locus", "allele"], how="outer")
    np.testing.assert_array_equal(both["count_x"], both["count_y"])
    np.testing.assert_allclose(both["frequency_x"], both["frequency_y"], atol=1e-15)


def test_frequencies_count_complete_calls_within_each_population():
    calls = random_calls(2, n_samples=50)
    calls[0, :10, 1], calls[1, :10, 1] = -1, -2
    site = np.array(["north", "south"] * 24 + ["", ""])
    table = (
        cohort_of(calls, site=site)
        .chunk(samples=7)
        .kin.model(population="site")
        .kin.frequency_table()
    )
    for (population, locus), rows in table.groupby(["population", "locus"]):
        genotypes = twin.genotypes_of(calls[:, site == population])[int(locus[1:])]
        expected = {f"a{a}": p for a, p in twin.count_frequencies(genotypes).items()}
        assert dict(zip(rows.allele, rows.frequency, strict=True)) == pytest.approx(expected)


def test_pair_probabilities_equal_the_twin():
    frequencies = [0.5, 0.2, 0.3]
    table = (
        model_of([[1.0], frequencies], error=0.02)
        .kin.locus_tables("v1")["pair_probability"]
        .compute()
    )
    locus = twin.Locus(dict(enumerate(frequencies)), 0.02)
    for first in locus.genotypes:
        for second in locus.genotypes:
            ours = table.sel(
                genotypes_0="a{}/a{}".format(*first), genotypes_1="a{}/a{}".format(*second)
            )
            np.testing.assert_allclose(ours, [locus.joint(first, second, n) for n in range(3)])


def test_a_large_locus_does_not_enlarge_its_neighbours():
    model = model_of([[0.5, 0.5]] * 100 + [[1 / 60] * 60])
    assert model.sizes["cells"] == 100 * 9 + 1830**2


@pytest.mark.parametrize("zarr_format", [None, 2, 3])
def test_a_model_saves_reopens_and_scores_the_same(zarr_format, tmp_path):
    cohort = cohort_of(random_calls(3, n_samples=44), site=["n", "s"] * 22).chunk(variants=5)
    own = {"X": np.tile([0.2, 0.5, 0.3], (12, 1)), "P": kinxr.Pedigree({"a": ("m", None)}, "am")}
    model = cohort.kin.model(population="site", relationships=own)
    if zarr_format is None:
        model.kin.save(tmp_path / "model.zarr")
        reopened = kinxr.open_model(tmp_path / "model.zarr")
    else:
        model.to_zarr(tmp_path / "model.zarr", zarr_format=zarr_format, consolidated=False)
        reopened = xr.open_zarr(tmp_path / "model.zarr", consolidated=False)
    assert reopened["pair_probability"].chunks is not None
    xr.testing.assert_equal(cohort.kin.log_lr("X/P", reopened), cohort.kin.log_lr("X/P", model))
    rates = [own.kin.error_rates("HS/U", thresholds=1).compute() for own in (reopened, model)]
    xr.testing.assert_equal(*rates)


def test_too_few_samples_are_refused_with_a_pointer():
    cohort = cohort_of(random_calls(4), site=["big"] * 20 + ["small"] * 4)
    with pytest.raises(kinxr.KinxrError, match=r"has 5 samples.*`frequencies`"):
        cohort.isel(samples=slice(5)).kin.model()
    with pytest.raises(kinxr.KinxrError, match="small has 4"):
        cohort.kin.model(population="site")
    few = cohort.isel(samples=slice(2))
    assert (
        few.kin.pairs("MZ/U", few.kin.model(frequencies=cohort.kin.model()), best=1).sizes["pairs"]
        == 1
    )


FREQUENCY_FILES = {
    "long": "locus,allele,frequency\nv1,a1,0.9\nv0,a0,0.25\nv1,a0,0.1\nv0,a1,0.75\n",
    "spreadsheet": "From 2020\n\nLocus ; Allele ; Freq\n"
    "v0;A0;0,25\nv0;a1;0,75\nv1;a0;0,1\nv1;a1;0,9\n",
    "counts": "locus,allele,count\nv0,a0,10\nv0,a1,30\nv1,a0,4\nv1,a1,36\n",
    "percent": "locus,allele,frequency\nv0,a0,25\nv0,a1,75\nv1,a0,10\nv1,a1,90\n",
    "one allele each": "locus,allele,frequency\nv0,a0,0.25\nv1,a1,0.9\n",
    "plink2": "#CHROM\tID\tREF\tALT\tALT_FREQS\tOBS_CT\n"
    "1\tv0\ta0\ta1\t0.75\t8\n1\tv1\ta1\ta0\t0.1\t8\n",
    "plink1": " CHR SNP  A1  A2   MAF NCHROBS\n"
    "   1  v0  a0  a1  0.25       8\n   1  v1  a0  a1   0.1       8\n",
}


@pytest.mark.parametrize("name", FREQUENCY_FILES)
def test_frequency_files_join_by_label(name, tmp_path):
    (tmp_path / "frequencies.txt").write_text(FREQUENCY_FILES[name])
    calls = np.array([[[0, 0], [0, 1]], [[0, 1], [1, 1]]])
    cohort = cohort_of(calls)
    model = cohort.kin.model(frequencies=tmp_path / "frequencies.txt")
    expected = twin.Cohort(calls, frequencies=[{0: 0.25, 1: 0.75}, {0: 0.1, 1: 0.9}])
    np.testing.assert_allclose(
        cohort.kin.log_lr("FS/U", model), expected.matrix("FS", "U"), atol=1e-6
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("v0,a0,0.7\nv0,a1,0.7", "line 2: the frequencies of v0 sum to 1.4"),
        ("v0,a0,1.2\nv0,a1,-0.2", "line 3: the frequency is negative"),
        ("v0,a0,0.5\nv0,a0,0.4", "line 3: the allele has another frequency"),
        ("v0,a0,half", "'half', which is not a number"),
        ("other,a0,1", "No locus of the cohort has a frequency"),
    ],
)
def test_bad_frequency_files_are_named(rows, message, tmp_path):
    (tmp_path / "f.csv").write_text(f"locus,allele,frequency\n{rows}\n")
    with pytest.raises(kinxr.KinxrError, match=message):
        cohort_of(random_calls(5)).kin.model(frequencies=tmp_path / "f.csv")


def test_frequencies_of_several_populations_need_a_column():
    table = pd.concat([frequency_frame([[0.5, 0.5]]).assign(population=name) for name in "ab"])
    with pytest.raises(kinxr.KinxrError, match="`population`"):
        cohort_of(random_calls(5)).kin.model(frequencies=table)


def on_contigs(names):
    return cohort_of(random_calls(6, n_variants=len(names))).assign(
        contig_id=("contigs", names), variant_contig=("variants", np.arange(len(names)))
    )


@pytest.mark.parametrize(
    ("contigs", "kept"),
    [
        (["1", "X", "chrY", "Z", "W", "MT", "chrM", "Chr_z", "mito"], ["1"]),
        (["22", "23", "24", "26", "XY", "PAR1", "Xenopus_12", "WGS_1"], None),
        (["chrIX", "chrX", "chrXI", "chrM"], ["chrIX", "chrX", "chrXI"]),
    ],
)
def test_only_plain_sex_and_organelle_contigs_are_left_out(contigs, kept, caplog):
    cohort = on_contigs(contigs)
    used = [contigs[int(locus[1:])] for locus in cohort.kin.model()["variant_id"].values]
    assert used == (kept or contigs)
    assert ("Left out" in caplog.text) == (kept is not None)
    assert cohort.kin.model(keep_sex_chromosomes=True).sizes["variants"] == len(contigs)


def test_a_model_without_contigs_still_leaves_out_a_cohorts_sex_chromosome():
    cohort = on_contigs(["1", "2", "X"])
    model = kinxr.model(frequencies=cohort.drop_vars("contig_id").kin.model().kin.frequency_table())
    assert cohort.kin.log_lr("PO/U", model)["n_loci"].max() == 2


def test_alleles_without_labels_are_known_by_index():
    cohort = cohort_of(random_calls(7))
    bare = cohort.drop_vars("variant_allele").chunk(samples=10)
    xr.testing.assert_equal(*(own.kin.log_lr("HS/U", own.kin.model()) for own in (bare, cohort)))


@pytest.mark.parametrize("alleles", [2, 3, 12])
def test_pair_probabilities_are_symmetric_to_the_last_bit(alleles):
    model = kinxr.simulate_cohort(200, 2, alleles=alleles).kin.model()
    table = model.kin.locus_tables("L1")["pair_probability"]
    table = table.transpose("genotypes_0", "genotypes_1", ...).values
    assert (table == table.transpose(1, 0, 2)).all()
