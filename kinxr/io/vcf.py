"""VCF and BCF, read once from start to end, so that they need no index and no order."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from kinxr.cohorts.fields import Decoder
from kinxr.cohorts.filters import fails
from kinxr.cohorts.scales import Encoding
from kinxr.cohorts.special_alleles import block_lengths, without_unobserved
from kinxr.execution.progress import progress_bar
from kinxr.io.evidence import describe_sites
from kinxr.io.files import Source, is_local, locate, read_head
from kinxr.io.temporary import TemporaryFolder
from kinxr.io.vcf_records import RecordSpool
from kinxr.io.vcf_text import FIXED_COLUMNS, tidy_copy
from kinxr.messages import KinxrError, import_extra
from kinxr.schema import FILTERED

_BGZF_START = b"\x1f\x8b\x08\x04"
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


def read_vcf(source: Source, encoding: Encoding) -> xr.Dataset:
    """Read the calls of a VCF or BCF file, and any other evidence, in file order."""
    _check_complete(source)
    sites: list[tuple[str, str, int, tuple[str, ...]]] = []
    filters, lengths = [], []
    with _open(source) as (names, records):
        spool = RecordSpool(Decoder(source, encoding), len(names))
        for record in records:
            alleles = (record.REF, *record.ALT)  # unlike a list, the garbage collector ignores it
            # cyvcf2's POS wraps around at 2^31, and its start does not.
            sites.append((record.ID or ".", record.CHROM, record.start + 1, alleles))
            filters.append(record.FILTER or "PASS")
            lengths.append(record.end - record.start)
            spool.append(record, alleles)
    if not sites:
        raise KinxrError(f"{source} has no variants.")
    variables, notes = spool.finish()
    labels = describe_sites(*zip(*sites, strict=True))
    dims, alleles = labels["variant_allele"]
    cohort = xr.Dataset(
        {
            **variables,
            **labels,
            "variant_allele": (dims, without_unobserved(alleles)),
            "variant_length": ("variants", np.array(lengths, dtype=np.int64)),
            "sample_id": ("samples", np.array(names, dtype=object)),
        },
        attrs={"read_as": notes},
    )
    if (failed := fails(np.array(filters, dtype=object))).any():
        cohort[FILTERED] = ("variants", failed)
    return cohort if block_lengths(cohort).any() else cohort.drop_vars("variant_length")


def _check_complete(source: Source) -> None:
    """A blocked gzip file cut between two blocks would otherwise read as a shorter one."""
    filesystem, path = locate(source)
    if filesystem.head(path, 4) == _BGZF_START and filesystem.tail(path, 28) != _BGZF_END:
        raise KinxrError(f"{source} is cut short: it lacks the marker that ends a bgzip file.")


@contextmanager
def _open(source: Source) -> Iterator[tuple[list[str], Iterator[Any]]]:
    """The sample names and the records of a file."""
    with np.errstate():  # importing cyvcf2 changes NumPy's error settings
        cyvcf2 = import_extra("cyvcf2", "vcf", "Reading VCF and BCF")
    cyvcf2.cyvcf2.set_htslib_log_level(0)
    with TemporaryFolder() as folder:
        path, names = _local_copy(source, Path(folder))
        try:
            reader = cyvcf2.VCF(path)
        except Exception as error:  # cyvcf2 raises nothing more specific
            raise KinxrError(f"The header of {source} is not valid VCF.") from error
        try:
            if not reader.samples:
                raise KinxrError(f"{source} has no samples.")
            yield names or reader.samples, _records(reader, source)
        finally:
            reader.close()


def _records(reader: Any, source: Source) -> Iterator[Any]:
    last = "the header"
    with progress_bar("Reading", unit=" variants") as bar:
        for count in itertools.count(1):
            try:
                record = next(reader)
            except StopIteration:
                return
            except Exception as error:  # cyvcf2 raises nothing more specific
                raise KinxrError(
                    f"{source}: record {count:,}, after {last}, is malformed or cut short. "
                    f"Each needs {FIXED_COLUMNS + len(reader.samples):,} tab-separated columns."
                ) from error
            if not record.REF or record.start < -1:
                raise KinxrError(f"{source}: record {count:,}, after {last}, is incomplete.")
            last = f"{record.CHROM}:{record.start + 1}"
            bar.update()
            yield record


def _local_copy(source: Source, folder: Path) -> tuple[str, list[str] | None]:
    """A path that htslib can read, and the sample names if the file there has others."""
    copy = folder / "copy"
    if read_head(source, 3) != b"BCF" and (names := tidy_copy(source, copy)) is not None:
        return str(copy), names
    filesystem, path = locate(source)
    if is_local(source):
        return path, None
    filesystem.get_file(path, str(copy))
    return str(copy), None
