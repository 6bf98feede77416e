import itertools

import pytest

import kinxr
from tests.io.panels import as_text
from tests.io.vcfs import as_bcf, as_vcf_zarr, write_vcf


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """Write rows, text or bytes to a new file, by default one whose name gives nothing away."""
    folder, numbers = tmp_path_factory.mktemp("saved"), itertools.count()

    def save(content, separator=",", suffix=".dat"):
        path = folder / f"file{next(numbers)}{suffix}"
        if isinstance(content, list):
            content = as_text(content, separator)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture(params=["vcf", "bcf", "vcz"])
def read(request, tmp_path):
    """Open some records of ``write_vcf``, by way of each format that can hold them."""

    def read(*records, **options):
        path = write_vcf(tmp_path / "calls.vcf", records)
        as_format = {"vcf": lambda path: path, "bcf": as_bcf, "vcz": as_vcf_zarr}[request.param]
        return kinxr.open_dataset(as_format(path), **options)

    return read
