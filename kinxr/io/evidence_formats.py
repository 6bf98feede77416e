"""The formats that can hold likelihoods or posteriors."""

import re
from typing import Any

import xarray as xr

from kinxr.cohorts.scales import Encoding
from kinxr.cohorts.vcf_zarr import decoded
from kinxr.io.beagle import is_beagle_header, read_beagle
from kinxr.io.bgen import is_bgen, read_bgen
from kinxr.io.files import Source, read_head
from kinxr.io.oxford import leading_columns, read_gen, trimmed
from kinxr.io.sample_files import is_sample_file
from kinxr.io.state_table import is_state_header, read_state_table
from kinxr.io.store import read_store
from kinxr.io.text import Sheet
from kinxr.io.vcf import read_vcf
from kinxr.messages import KinxrError

_WITH_SAMPLE_FILES = {"bgen": read_bgen, "gen": read_gen, "beagle": read_beagle}
_WITH_FIELDS = ("vcz", "vcf", "bcf")
EVIDENCE_FORMATS = (*_WITH_FIELDS, *_WITH_SAMPLE_FILES, "probabilities")
_PROBABILITY = re.compile(r"0|1|[01]?[.,]\d*|\d([.,]\d*)?e-\d+|NA", re.IGNORECASE)


def read_evidence(
    name: str, source: Source, encoding: Encoding, samples: Any
) -> tuple[xr.Dataset, Any]:
    """Read one of the formats. Also return ``samples``, unless it served to name the samples."""
    if encoding.field is not None and name not in _WITH_FIELDS:
        raise KinxrError(f"--field does not apply to {source} ({name}).")
    if name in _WITH_SAMPLE_FILES:
        sample_file, samples = (samples, None) if is_sample_file(samples) else (None, samples)
        dataset = _WITH_SAMPLE_FILES[name](source, encoding, sample_file)
    elif name == "vcz":
        dataset = decoded(read_store(source, encoding.allow_absent_chunks), source, encoding)
    else:
        dataset = (read_vcf if name in _WITH_FIELDS else read_state_table)(source, encoding)
    return dataset.assign_attrs(format=name), samples


def recognise_evidence(source: Source) -> str | None:
    """The name of a file's format, if it is one of those that hold no calls."""
    if is_bgen(read_head(source, 20)) or str(source).endswith(".bgen"):
        return "bgen"
    try:
        sheet = Sheet(source)
    except KinxrError:
        return None
    if sheet.find_header(is_beagle_header):
        return "beagle"
    if sheet.find_header(is_state_header):
        return "probabilities"
    # A .gen file has no header, and the first full row of any other table is one.
    rows = [trimmed(row).cells for row in sheet.preview]
    first = next((cells for cells in rows if len(cells) >= 8), [])
    start = leading_columns(first)
    if start and all(map(_PROBABILITY.fullmatch, first[start:])):
        has_letters = any(re.search("[A-Za-z]", allele) for allele in first[start - 2 : start])
        return "gen" if has_letters or ".gen" in str(source) else None
    return None
