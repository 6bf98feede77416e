"""``xarray.open_dataset(path, engine="kinxr")``."""

import subprocess
import sys

import pytest
import xarray as xr

import kinxr
from tests.io.panels import genepop, labelled, random_panel, two_column, write_plink


@pytest.mark.parametrize("chunks", [None, {}, {"samples": 5}])
def test_engine_gives_what_open_dataset_does(saved, chunks):
    path = saved(genepop(random_panel()))
    opened, expected = (
        xr.open_dataset(path, engine="kinxr", chunks=chunks),
        kinxr.open_dataset(path),
    )
    assert (opened["call_genotype"].chunks is None) == (chunks is None)
    index = {"samples": [7, 2, 2], "variants": [5, 0]}
    assert opened.isel(index).identical(expected.isel(index))
    assert opened.kin.info() == kinxr.info(expected)


def test_options_pass_through(saved):
    panel = random_panel()
    path = saved(two_column(panel, missing="X"))
    opened = xr.open_dataset(path, engine="kinxr", missing="X", drop_variables="pop")
    assert labelled(opened) == panel.expected()
    assert "pop" not in opened


def test_suffix_chooses_the_engine_and_nothing_is_computed(tmp_path, no_computing):
    panel = random_panel(kind="bases")
    with no_computing():
        opened = xr.open_dataset(write_plink(panel, tmp_path / "set"), chunks={})
    assert labelled(opened) == panel.expected()


def test_listing_engines_imports_no_reader():
    code = (
        "import sys, xarray; assert 'kinxr' in xarray.backends.list_engines();"
        "print({'numba', 'zarr', 'dask.array', 'kinxr.io.opening'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
