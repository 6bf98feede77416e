"""``ds.kin``, and the signatures of the public functions."""

import inspect

import pytest
import xarray as xr

import kinxr
from kinxr.accessor import KinAccessor

METHODS = [name for name in dir(KinAccessor) if not name.startswith("_")]


@pytest.mark.parametrize("name", METHODS)
def test_a_method_shows_its_functions_signature_and_docstring(name):
    method, function = getattr(xr.Dataset().kin, name), getattr(kinxr, name)
    parameters = list(inspect.signature(function).parameters.values())
    assert list(inspect.signature(method).parameters.values()) == parameters[1:]
    assert inspect.getdoc(method) == inspect.getdoc(function)
    assert inspect.getdoc(method)


def test_storage_options_join_a_signature():
    assert list(inspect.signature(kinxr.convert).parameters) == [
        "source", "store", "overwrite", "storage_options", "reading"
    ]  # fmt: skip
