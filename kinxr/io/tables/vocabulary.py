"""The words that people put in tables: what headings mean, and how "no call" is written."""

import re
from collections.abc import Iterable

from kinxr.labels import NO_VALUE, heading_key

NEGATIVE_CODES = frozenset(["-1", "-9", "-99", "-999", "-9999"])
CERTAIN_CODES = NO_VALUE | NEGATIVE_CODES | {
    "?", "??", "--", "none", "missing", "nocall", "no call", "undetermined", "uncallable",
    "invalid", "ntc",
}  # fmt: skip
"""These mean "no call" in any file."""
DOUBTFUL_CODES = frozenset(["0", "-", "*", "n", "999", "9999"])
"""These mean "no call" in most files, and are an allele in some."""
ALLELE = re.compile(r"-?\d+([.,]\d)?|[A-Z*?-]|[ACGTN*_-]+", re.IGNORECASE)
"""How alleles are usually written."""
NUMBER = re.compile(r"-?\d*[.,]?\d+(e[+-]?\d+)?", re.IGNORECASE)

_SAMPLES = re.compile(
    r"i?ids?|names?|(samples?|ind|inds|indivs?|individuals?|specimen|animal)"
    r"(ids?|names?|no|number|code|label)?"
)
_LOCI = re.compile(r"(locus|loci|markers?|snps?|variants?|assay|probeset|rs)(id|name)?")
_GROUPS = re.compile(
    r".*(pop|site|locat|locali|group|strat|region|colony|plate|fam|species|river|project|batch"
    r"|father|mother|parent|sire).*|fid|(dam|run)(id|name)?|sex|year|stage"
)
_DESCRIPTIONS = re.compile(
    r"(.*((?<!candi)date|season|comment|remark|missing|total|count|latitude|longitude|easting"
    r"|northing|length|weight|depth|parent|father|mother)s?|sire|dam|site|pop|plate)[12ab]?"
    r"|(numberof|utm).*|time|years?|notes?|age|sex|lat|long?|coords?|population|well|id|sample"
    r"|state|stage|score|pcr|reads?|reader|reading|rep|replicate|extraction|run|lane|batch"
    r"|(pit|floy)(tag)?|barcode|pop(id|data|flag)|flag|loc(data|prior)|pheno(type)?|trait"
    r"|status|case|affected|group|family|fid|pat|mat|gender|cohort|treatment"
)


def names_samples(heading: str) -> bool:
    """Whether a heading plainly stands over the names of samples."""
    return bool(_SAMPLES.fullmatch(heading_key(heading)))


def names_loci(heading: str) -> bool:
    """Whether a heading plainly stands over the names of loci."""
    return bool(_LOCI.fullmatch(heading_key(heading)))


def describes_samples(heading: str) -> bool:
    """Whether a heading is a usual one for something other than a locus."""
    return bool(_DESCRIPTIONS.fullmatch(heading_key(heading)))


def groups_samples(heading: str) -> bool:
    """Whether a heading is a usual one for something that many samples share."""
    return bool(_GROUPS.fullmatch(heading_key(heading)))


def is_row_counter(heading: str, cells: Iterable[str]) -> bool:
    """Whether a column is the row numbers that R and pandas write."""
    return heading in ("", "X", "Unnamed: 0", "...1") and all(cell.isdecimal() for cell in cells)
