"""``ds.kin``."""

import inspect

import pytest
import xarray as xr

import kinxr
from kinxr.accessor import KinAccessor

METHODS = [name for name in dir(KinAccessor) if not name.startswith("_")]


@pytest.mark.parametrize("name", METHODS)
def test_a_method_shows_its_functions_signature_and_docstring(name):
    method = getattr(xr.Dataset().kin, name)
    function = getattr(kinxr, {"kinship": "kinship_matrix"}.get(name, name))
    parameters = list(inspect.signature(function).parameters.values())
    assert list(inspect.signature(method).parameters.values()) == parameters[1:]
    assert inspect.getdoc(method) == inspect.getdoc(function)
    assert inspect.getdoc(method)


def test_a_cohort_and_its_model_show_themselves_without_reading_genotypes():
    cohort = kinxr.simulate_cohort(60, 1200).assign({"<b>site": ("samples", ["a", "<i>"] * 30)})
    reads = []
    calls = cohort["call_genotype"].data
    counted = calls.map_blocks(lambda block: reads.append(1) or block, meta=calls._meta)
    cohort["call_genotype"].data = counted
    model = cohort.kin.model(population="<b>site", min_samples=10)
    reads.clear()
    assert repr(cohort.kin).startswith("<kinxr cohort: 60 samples at 1,200 loci>")
    assert "Sample columns: <b>site" in repr(cohort.kin)
    assert "&lt;b&gt;site" in cohort.kin._repr_html_()
    assert repr(model.kin).startswith("<kinxr model: 1,200 loci>")
    assert "&lt;i&gt;" in model.kin._repr_html_()
    assert "1 sample at" in repr(cohort.isel(samples=0).kin)
    assert "neither" in repr(xr.Dataset().kin)
    assert reads == []
