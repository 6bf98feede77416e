"""Recognising the formats that hold likelihoods or posteriors and no calls."""

import re

from kinxr.io.beagle import is_beagle_header, read_beagle
from kinxr.io.bgen import is_bgen, read_bgen
from kinxr.io.files import Source, read_head
from kinxr.io.oxford import leading_columns, read_gen, trimmed
from kinxr.io.state_table import is_state_header, read_state_table
from kinxr.io.text import Sheet
from kinxr.messages import KinxrError

EVIDENCE_READERS = {
    "bgen": read_bgen,
    "gen": read_gen,
    "beagle": read_beagle,
    "probabilities": read_state_table,
}
_PROBABILITY = re.compile(r"0|1|[01]?[.,]\d*|\d([.,]\d*)?e-\d+|NA", re.IGNORECASE)


def recognise_evidence(source: Source) -> str | None:
    """The name of a file's format, if it is one of these."""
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
