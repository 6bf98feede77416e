"""Beagle's layout, as ANGSD writes it: a marker, two alleles, then three values per sample."""

import os
from collections.abc import Sequence

import numpy as np
import xarray as xr

from kinxr.cohorts.scales import Encoding, likelihood_scale, to_linear
from kinxr.io.evidence import describe_sites, evidence_cohort
from kinxr.io.files import Source
from kinxr.io.oxford import row_values
from kinxr.io.sample_files import sample_labels
from kinxr.io.spool import Spool
from kinxr.io.text import Sheet
from kinxr.kernels.genotypes import hardy_weinberg
from kinxr.labels import heading_key
from kinxr.messages import KinxrError

_BASES = dict(zip("0123", "ACGT", strict=True))
_JUDGED_VARIANTS = 500


def is_beagle_header(cells: Sequence[str]) -> bool:
    keys = [heading_key(cell) for cell in cells[:3]]
    return len(cells) > 5 and keys[1:] in (["allele1", "allele2"], ["allelea", "alleleb"])


def read_beagle(source: Source, encoding: Encoding, sample_file: Source | None) -> xr.Dataset:
    """Read likelihoods or, from a file named like Beagle's .gprobs, posteriors."""
    sheet = Sheet(source)
    header = sheet.find_header(is_beagle_header)
    if header is None:
        raise KinxrError(f"{source} needs a header that starts: marker, allele1, allele2.")
    names = sheet.headings(header)[3:]
    if len(names) % 3:
        raise sheet.fault(header.line, "each sample needs three columns")
    named_posterior = "gprobs" in os.fspath(source).rpartition("/")[2].casefold()
    kind = encoding.evidence or ("posterior" if named_posterior else "likelihood")
    spool, sites, scale = Spool(axis=0, fill=np.nan), [], encoding.scale
    flat = at_equilibrium = 0
    for row in sheet.records(header):
        marker, *alleles = (cell.strip() for cell in row.cells[:3])
        contig, _, place = marker.replace(":", "_").rpartition("_")
        where = (marker[: len(contig)], int(place)) if place.isdecimal() else ("", 0)
        sites.append((marker, *where, [_BASES.get(allele, allele) for allele in alleles]))
        values = row_values(sheet, row, 3)
        scale = scale or likelihood_scale(values, "linear", f"{source}, line {row.line}")
        values = to_linear(values, scale or "linear", kind)
        is_flat = np.ptp(values, axis=1) <= 2e-3 * values[:, 0]
        if kind == "posterior":
            values[is_flat] = np.nan
        elif len(sites) <= _JUDGED_VARIANTS:
            flat, at_equilibrium = flat + is_flat.sum(), at_equilibrium + _count_priors(values)
        spool.append(values[None])
    if not sites:
        raise KinxrError(f"{source} has no variants.")
    judged = min(len(sites), _JUDGED_VARIANTS) * len(names) // 3
    if encoding.evidence is None and not flat and at_equilibrium > max(judged / 200, 5):
        raise KinxrError(
            f"{source} looks like posteriors: no call is flat, and many equal the Hardy-Weinberg "
            "proportions. Say which it holds with --evidence posterior or --evidence likelihood."
        )
    labels = describe_sites(*zip(*sites, strict=True))
    if not labels["variant_position"][1].all():
        labels = {name: labels[name] for name in ("variant_id", "variant_allele")}
    labels |= sample_labels(source, sample_file, len(names) // 3, names[::3])
    note = f"{kind}s of genotypes, counting the second allele"
    return evidence_cohort(spool.finish(), kind, labels, note)


def _count_priors(values: np.ndarray) -> int:
    """How many calls are what a posterior is without reads, at a variant where that can be told."""
    frequency = np.nansum(values @ [0, 0.5, 1]) / max(np.nansum(values), 1e-9)
    if not 0.1 < frequency < 0.9:
        return 0
    prior = hardy_weinberg(np.array([[1 - frequency, frequency]]))
    return int(np.sum(np.abs(values - prior).max(axis=1) < 0.01))
