"""The lazy table of pairs."""

import dask
import numpy as np
import pandas as pd
import pytest

import kinxr
from tests.builders import sequenced


@pytest.fixture(scope="module")
def cohort():
    kin = {"MZ": 1, "PO": 4, "FS": 4, "HS": 6}
    cohort = kinxr.simulate_cohort(90, 500, kin=kin, missing=0.05).compute()
    return cohort.assign(site=("samples", np.array(["east", "west", "west"] * 30, object)))


@pytest.fixture(autouse=True)
def small_tiles():
    with dask.config.set({"kinxr.tile_edge": 25}):
        yield


def in_order(table):
    table = table.astype({"sample_0": object, "sample_1": object})
    return table.sort_values(["sample_0", "sample_1"]).reset_index(drop=True)


@pytest.mark.parametrize(
    ("tests", "depth", "options"),
    [
        (["HS/U", "PO/FS"], None, {}),
        ("HS/U", 3, {}),
        ("FS/HS", None, {"between": ("site=west", "site=east")}),
        ("HS/U", None, {"linked": True, "screen": 0}),
    ],
)
def test_it_holds_what_pairs_gives(cohort, tests, depth, options):
    cohort = cohort if depth is None else sequenced(cohort, depth)
    model = cohort.kin.model()
    lazy = cohort.kin.pair_frame(tests, model, threshold=-2, **options)
    eager = cohort.kin.pairs(tests, model, threshold=-2, **options).to_pandas()
    assert lazy.npartitions > 1
    assert len(eager) >= 3
    pd.testing.assert_frame_equal(in_order(lazy.compute()), in_order(eager))


def test_it_joins_groups_and_stores_on_a_cluster(cohort, cluster, tmp_path):
    from distributed import Client

    model = cohort.kin.model()
    sites = pd.DataFrame({"sample_0": cohort["sample_id"].values, "site": cohort["site"].values})
    right = cohort.kin.pairs("HS/U", model, threshold=5).to_pandas().merge(sites)
    with Client(cluster):
        kin = cohort.chunk(samples=40).kin.pair_frame("HS/U", model, threshold=5)
        means = kin.merge(sites.astype("string")).groupby("site")["HS_U"].mean().compute()
        kin.to_parquet(tmp_path / "kin")
    assert means.to_dict() == pytest.approx(right.groupby("site")["HS_U"].mean().to_dict())
    assert len(pd.read_parquet(tmp_path / "kin")) == len(right)


def test_no_pair_is_an_empty_table_and_no_threshold_an_error(cohort):
    model = cohort.kin.model()
    empty = cohort.kin.pair_frame("PO/U", model, threshold=1e5).compute()
    assert empty.empty
    assert "PO_U" in empty
    with pytest.raises(kinxr.KinxrError, match="threshold"):
        cohort.kin.pair_frame("PO/U", model, threshold=None)
