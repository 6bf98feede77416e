"""VCF and BCF, read once from start to end, so that they need no index and no order."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from kinxr.execution.progress import progress_bar
from kinxr.io.evidence import Encoding, describe_sites
from kinxr.io.files import Source, is_local, locate, read_head
from kinxr.io.spool import Spool
from kinxr.io.vcf_fields import RecordEvidence
from kinxr.io.vcf_text import FIXED_COLUMNS, tidy_copy
from kinxr.messages import KinxrError, import_extra
from kinxr.schema import ABSENT, CALL_DIMS, CALLS, MAX_ALLELES, MISSING

_BGZF_START = b"\x1f\x8b\x08\x04"
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


def read_vcf(source: Source, encoding: Encoding) -> xr.Dataset:
    """Read the calls of a VCF or BCF file, and any likelihoods or posteriors, in file order."""
    _check_complete(source)
    calls = Spool(axis=0, fill=ABSENT)
    sites: list[tuple[str, str, int, list[str]]] = []
    with _open(source) as (names, records):
        evidence = RecordEvidence(source, encoding, len(names))
        for record in records:
            alleles = [record.REF, *record.ALT]
            sites.append((record.ID or ".", record.CHROM, record.POS, alleles))
            calls.append(_genotypes(record, len(alleles), len(names), source)[None])
            evidence.append(record, len(alleles))
    if not sites:
        raise KinxrError(f"{source} has no variants.")
    variables, notes = evidence.finish()
    return xr.Dataset(
        {
            CALLS: (CALL_DIMS, calls.finish()),
            **variables,
            **describe_sites(*zip(*sites, strict=True)),
            "sample_id": ("samples", np.array(names, dtype=object)),
        },
        attrs={"read_as": ["calls from GT, in every record whatever its FILTER", *notes]},
    )


def _genotypes(record: Any, n_alleles: int, n_samples: int, source: Source) -> np.ndarray:
    place = f"{source}, {record.CHROM}:{record.POS}"
    if n_alleles > MAX_ALLELES:
        raise KinxrError(f"{place} has {n_alleles} alleles, and the limit is {MAX_ALLELES}.")
    if "GT" not in record.FORMAT:
        return np.full((n_samples, 2), MISSING, dtype=np.int8)
    try:
        copies = record.genotype.array()[:, :-1]  # the last column is the phase
    except Exception as error:  # cyvcf2 raises nothing more specific
        raise KinxrError(f"{place}: GT cannot be read. Declare it with Type=String.") from error
    if copies.max() >= n_alleles:
        raise KinxrError(f"{place} has a call of allele {copies.max()}, which it does not list.")
    return copies.astype(np.int8)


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
    with tempfile.TemporaryDirectory(prefix="kinxr-") as folder:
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
    last, count = "the header", 0
    with progress_bar("Reading", unit=" variants") as bar:
        while True:
            try:
                record = next(reader)
            except StopIteration:
                return
            except Exception as error:  # cyvcf2 raises nothing more specific
                raise KinxrError(
                    f"{source}: record {count + 1:,}, after {last}, is malformed or cut short. "
                    f"Each needs {FIXED_COLUMNS + len(reader.samples):,} tab-separated columns."
                ) from error
            # FORMAT first: asking a blank or partial line for its REF crashes cyvcf2.
            if not record.FORMAT or not record.REF or record.POS < 0:
                if record.CHROM.strip():
                    raise KinxrError(
                        f"{source}: record {count + 1:,}, after {last}, is incomplete."
                    )
                continue
            last, count = f"{record.CHROM}:{record.POS}", count + 1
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
