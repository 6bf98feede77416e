"""Recognising a file's format, opening it, and converting it to a store."""

import codecs
import os
from collections.abc import Collection, Sequence

import xarray as xr

from kinxr.cohorts.combine import combine
from kinxr.io import plink
from kinxr.io.files import Source, check_output, exists, is_folder, read_head
from kinxr.io.samples import with_samples
from kinxr.io.store import is_store, read_store, save
from kinxr.io.tables import TableSource
from kinxr.io.two_column import read_two_column
from kinxr.io.vcf import read_vcf
from kinxr.messages import KinxrError
from kinxr.schema import as_cohort

_READERS = {"vcz": read_store, "plink": plink.read_plink, "vcf": read_vcf, "bcf": read_vcf}
_TABLE_READERS = {"two-column": read_two_column}
FORMATS = (*_READERS, *_TABLE_READERS)


def open_dataset(
    source: Source,
    *,
    format: str | None = None,
    samples: TableSource | None = None,
    missing: str | Collection[str] | None = None,
) -> xr.Dataset:
    """Open genotypes as a cohort whose calls are a lazy Dask array.

    Zarr stores and PLINK filesets are read as needed. Other formats are read once, into memory
    if small and otherwise into a temporary store; ``convert`` keeps that work.

    Parameters
    ----------
    source
        A path or URL.
    format
        One of ``"vcz"``, ``"plink"``, ``"vcf"``, ``"bcf"`` and ``"two-column"``. By default it is
        recognised from the content.
    samples
        A table of columns to add to the samples; see ``with_samples``.
    missing
        The codes for a missing allele in a table, in place of the usual ones such as 0 and -9.
        An empty cell and NA are always missing.
    """
    name = _recognise(source) if format is None else format.casefold()
    if name in _TABLE_READERS:
        codes = [str(missing)] if isinstance(missing, str | int) else missing
        dataset = _TABLE_READERS[name](source, codes)
    elif name in _READERS:
        dataset = _READERS[name](source)
    else:
        raise KinxrError(f"There is no format {format!r}; there are {', '.join(FORMATS)}.")
    try:
        cohort = as_cohort(dataset).assign_attrs(format=name)
    except KinxrError as error:
        raise KinxrError(f"{source}: {error}") from None
    return cohort if samples is None else with_samples(cohort, samples)


def _recognise(source: Source) -> str:
    path = os.fspath(source)
    if is_store(source):
        return "vcz"
    if is_folder(source) or not exists(source):
        if exists(path + ".bed"):
            return "plink"
        cause = "is a folder but not a Zarr store" if exists(source) else "does not exist"
        raise KinxrError(f"{source} {cause}.")
    head = read_head(source, 64).removeprefix(codecs.BOM_UTF8).lstrip()
    if path.endswith(plink.SUFFIXES):
        return "plink"
    if head.startswith(b"BCF\x02"):
        return "bcf"
    if head.startswith((b"##fileformat=VCF", b"#CHROM\tPOS")):
        return "vcf"
    return "vcz" if head.startswith(b"PK\x03\x04") else "two-column"


def convert(
    sources: Source | Sequence[Source],
    store: Source,
    *,
    format: str | None = None,
    samples: TableSource | None = None,
    missing: str | Collection[str] | None = None,
    overwrite: bool = False,
) -> xr.Dataset:
    """Write genotypes to a Zarr store, and open it.

    Several inputs are joined by label: either different loci of the same samples, such as one
    file per chromosome, or different samples. The other options are those of ``open_dataset``.
    """
    check_output(store, overwrite)
    paths = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    cohort = combine([open_dataset(path, format=format, missing=missing) for path in paths])
    if samples is not None:
        cohort = with_samples(cohort, samples)
    cohort.attrs["converted_from"] = cohort.attrs.pop("format")
    save(cohort, store, overwrite=overwrite)
    return open_dataset(store)
