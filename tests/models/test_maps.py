import numpy as np
import pytest

import kinxr
from tests.builders import cohort_of, random_calls

CHROMOSOMES = np.array([1, 0, 0, 1])
BASES = np.array([30_000_000, 50_000_000, 10_000_000, 2_000_000])
COHORT = cohort_of(random_calls(1, n_variants=4))
PLACED = COHORT.assign(
    contig_id=("contigs", ["1", "2"]),
    variant_contig=("variants", CHROMOSOMES),
    variant_position=("variants", BASES),
)


@pytest.mark.parametrize(
    ("cohort", "options", "cm", "source"),
    [
        (PLACED, {}, BASES / 1e6, "base pairs in the data, at 1 cM per Mb"),
        (PLACED, {"cm_per_mb": 2.5}, BASES * 2.5e-6, "at 2.5 cM per Mb"),
        (PLACED.assign(variant_cm=("variants", BASES / 5e5)), {}, BASES / 5e5, "cM in the data"),
        (
            PLACED.assign(variant_cm=("variants", BASES / 1e8)),
            {},
            BASES / 1e6,
            "Morgans in the data",
        ),
        (COHORT, {"genome": kinxr.Genome(2, 4)}, [50, 150, 50, 150], "2 chromosomes and 4 Morgans"),
    ],
)
def test_where_positions_come_from(cohort, options, cm, source):
    model = cohort.kin.model(**options)
    np.testing.assert_allclose(model["variant_cm"], cm)
    assert source in model.attrs["map"]


@pytest.mark.parametrize(
    "cohort",
    [
        COHORT,
        PLACED.assign(variant_position=("variants", [1, 2, 3, 4])),
        PLACED.assign(contig_id=("contigs", ["0", "un"])),
        PLACED.assign(variant_contig=("variants", [0, 1, 2, 3]))
        .drop_dims("contigs")
        .assign(contig_id=("contigs", list("abcd"))),
    ],
)
def test_positions_that_make_no_map_give_way_to_a_typical_genome(cohort):
    model = cohort.kin.model()
    assert "typical genome of 20 chromosomes and 25 Morgans" in model.attrs["map"]
    assert not model.attrs["map_is_real"]


@pytest.mark.parametrize(
    "text",
    [
        "locus,chrom,pos_bp,pos_cm\nv2,1,1,10\nv1,1,2,50\nv3,2,3,2\nv0,2,4,30\nextra,3,5,1\n",
        "Map, 2021\n\nMarker;Chromosome;cM\nv0;2;30,0\nv1;1;50,0\nv2;1;10,0\nv3;2;2,0\n",
        "2 v0 30 4\n1 v1 50 2\n1 v2 10 1\n2 v3 2 3\n",
        "2\tv0\t0\t30000000\tA\tG\n1\tv1\t0\t50000000\tA\tG\n1\tv2\t0\t10000000\tA\tG\n2\tv3\t0\t2000000\tA\tG\n",
    ],
)
def test_map_files_join_by_locus(text, tmp_path):
    (tmp_path / "map.txt").write_text(text)
    model = COHORT.kin.model(map=tmp_path / "map.txt")
    np.testing.assert_allclose(model["variant_cm"], BASES / 1e6)
    assert model["contig_id"].values[model["variant_contig"]].tolist() == ["2", "1", "1", "2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("locus,chrom,pos_cm\nv0,1,1\nv2,1,2\n", "The map lacks 2 of the 4 loci: v1, v3"),
        ("locus,chrom,pos_cm\nv0,1,1\nv0,1,2\n", "line 3: v0 has another position"),
        ("locus,chrom,note\nv0,1,1\n", "pos_cm or pos_bp"),
    ],
)
def test_bad_maps_are_named(text, message, tmp_path):
    (tmp_path / "map.csv").write_text(text)
    with pytest.raises(kinxr.KinxrError, match=message):
        COHORT.kin.model(map=tmp_path / "map.csv")
