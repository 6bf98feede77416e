"""Where a cohort's variants lie, and which of them fall in a region."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.cohorts.cohort import contig_names
from kinxr.cohorts.contigs import bare_name, bare_names
from kinxr.execution.reader import read_small
from kinxr.messages import KinxrError, some

_SPAN = re.compile(r"(.+):([\d,]+)(?:(-)([\d,]*))?")
_LAST = np.iinfo(np.int64).max


def spans_of(cohort: xr.Dataset) -> pd.DataFrame:
    """Each variant's ``contig``, and its first and last base counted from 1. Unknown is "" or 0."""
    contigs, n = contig_names(cohort), cohort.sizes["variants"]
    starts, lengths = (
        np.nan_to_num(read_small(cohort[name])).astype(int) if name in cohort else np.zeros(n, int)
        for name in ("variant_position", "variant_length")
    )
    names = pd.Series("" if contigs is None else contigs, range(n), object)
    return pd.DataFrame({"contig": names, "start": starts, "end": starts + lengths.clip(1) - 1})


class Overlaps:
    """Finds the rows of some spans that touch a region."""

    def __init__(self, spans: pd.DataFrame) -> None:
        if not (spans["contig"] != "").any():
            raise KinxrError("The variants have no contigs, so none is in a region.")
        self.contigs = spans["contig"].unique().tolist()
        self._rows = spans.groupby(bare_names(spans["contig"].to_numpy())).indices
        self._spans = {
            name: spans[["start", "end"]].to_numpy()[own].T.copy()
            for name, own in self._rows.items()
        }

    def rows(self, contig: str, start: int, end: int) -> np.ndarray:
        if (name := bare_name(contig)) not in self._rows:
            return np.empty(0, int)
        starts, ends = self._spans[name]
        return np.asarray(self._rows[name])[(starts <= end) & (ends >= start)]


def in_regions(cohort: xr.Dataset, regions: Sequence[str]) -> np.ndarray:
    """The variants that touch any region, each written as ``chr1`` or ``chr1:100-200``."""
    overlaps, found = Overlaps(spans_of(cohort)), []
    for region in map(str.strip, regions):
        contig, start, end = region, 0, _LAST
        if region not in overlaps.contigs and (span := _SPAN.fullmatch(region.replace(" ", ""))):
            contig, start = span[1], int(span[2].replace(",", ""))
            end = int(span[4].replace(",", "")) if span[4] else _LAST if span[3] else start
        if not len(overlaps.rows(contig, 0, _LAST)) or end < start:
            raise KinxrError(
                f"Write a region like {overlaps.contigs[0]}:1000-5000, not {region!r}. The contigs "
                f"are {some(overlaps.contigs)}."
            )
        found.append(overlaps.rows(contig, start, end))
    if not len(rows := np.unique(np.concatenate(found))):
        raise KinxrError(f"No variant lies in {some(regions)}.")
    return rows
