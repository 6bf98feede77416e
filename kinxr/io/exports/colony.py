"""The input file of COLONY 2, with settings that suit a first run."""

import re
from typing import IO

import numpy as np
import xarray as xr

from kinxr.checks import check_rate
from kinxr.cohorts.selection import Selection, select_samples
from kinxr.execution.reader import read_text
from kinxr.io.exports.calls import call_blocks, listed_alleles
from kinxr.messages import KinxrError, counted, notice

# Fortran's free format ends a word at a space, comma or slash, and reads 2*3 as a repeat.
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_.+-]{1,20}")
_SETTINGS = """\
kinxr ! Project name
kinxr ! Name of the output files
{n_offspring} ! Offspring
{n_loci} ! Loci
1234 ! Random seed
0 ! Update allele frequencies: 0 no, 1 yes
2 ! Sexes: 2 dioecious, 1 monoecious
0 ! Inbreeding: 0 no, 1 yes
0 ! Ploidy: 0 diploid, 1 haplodiploid
0 0 ! Mating of males and of females: 0 polygamous, 1 monogamous
0 ! Infer clones: 0 no, 1 yes
1 ! Scale full sibships: 0 no, 1 yes
0 ! Sibship size prior: 0 none
0 ! Allele frequencies: 0 unknown, 1 given
1 ! Runs
2 ! Run length: 1 short, 2 medium, 3 long, 4 very long
0 ! Monitor by: 0 iterations, 1 seconds
10000 ! Monitor interval
0 ! Windows interface: 0 no, 1 yes
1 ! Method: 0 pair likelihood, 1 full likelihood, 2 both combined
1 ! Precision: 0 low, 1 medium, 2 high, 3 very high

{loci} ! Locus names
0@ ! Marker type: 0 codominant
0@ ! Allelic dropout rate
{error:.10g}@ ! Rate of other typing errors

"""
_NOTHING_KNOWN = """
0 0 ! Known paternities, and their exclusion threshold
0 0 ! Known maternities, and their exclusion threshold
0 ! Known paternal sibships
0 ! Known maternal sibships
0 ! Offspring with excluded fathers
0 ! Offspring with excluded mothers
0 ! Offspring with excluded paternal sibs
0 ! Offspring with excluded maternal sibs
"""


def write_colony(
    cohort: xr.Dataset,
    stream: IO[bytes],
    offspring: Selection | None = None,
    fathers: Selection | None = None,
    mothers: Selection | None = None,
    error: float = 0.005,
) -> None:
    """Write offspring and candidate parents. Comments at the end list whatever was renamed."""
    check_rate("error rate", error, 0.5)
    males, females = (
        np.empty(0, dtype=int) if group is None else select_samples(cohort, group)
        for group in (fathers, mothers)
    )
    others = np.setdiff1d(np.arange(cohort.sizes["samples"]), [*males, *females])
    young = others if offspring is None else select_samples(cohort, offspring)
    if not len(young):
        raise KinxrError("Every sample is a candidate parent, and COLONY needs offspring.")
    labels, n_alleles = listed_alleles(cohort)
    samples, sample_key = _short_names(read_text(cohort, "sample_id"), "sample")
    loci, locus_key = _short_names(read_text(cohort, "variant_id"), "locus")
    numbers, allele_key = _allele_numbers(labels, n_alleles, loci)

    def write_group(group: np.ndarray) -> None:
        for block, calls in call_blocks(cohort, n_alleles, group) if len(group) else ():
            whole = np.where((calls >= 0).all(axis=2, keepdims=True), calls, -1)
            texts = numbers[np.arange(len(loci))[:, None], whole.transpose(1, 0, 2)]
            for name, row in zip(samples[block], texts, strict=True):
                stream.write(f"{name} {' '.join(row.ravel())}\n".encode())

    settings = {"n_offspring": len(young), "n_loci": len(loci), "loci": " ".join(loci)}
    stream.write(_SETTINGS.format(**settings, error=error).encode())
    write_group(young)
    chances = " ".join("0.5" if len(group) else "0" for group in (males, females))
    stream.write(
        f"\n{chances} ! Chances that the father and the mother are among the candidates\n"
        f"{len(males)} {len(females)} ! Candidate fathers and mothers\n\n".encode()
    )
    write_group(males)
    write_group(females)
    key = "".join(f"! {entry}\n" for entry in sample_key + locus_key + allele_key)
    stream.write(f"{_NOTHING_KNOWN}\n{key}".encode())


def _short_names(names: np.ndarray, kind: str) -> tuple[np.ndarray, list[str]]:
    """Names that COLONY can read, and a key to those that had to change."""
    written, key, taken = names.copy(), [], set(names)
    for position, name in enumerate(names):
        if not _PLAIN_NAME.fullmatch(name):
            short = f"{kind}_{position + 1}"
            while short in taken:
                short += "_"
            written[position] = short
            key.append(f"{short} is {' '.join(name.split())}")
    if key:
        notice(
            f"{counted(len(key), f'{kind} name')} too long or ornate for COLONY; the end of the "
            f"file lists the replacements ({key[0]})."
        )
    return written, key


def _allele_numbers(
    labels: np.ndarray, n_alleles: np.ndarray, loci: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Positive whole numbers for the alleles, then a last column of 0 for missing, and a key."""
    numbers = np.full((len(labels), labels.shape[1] + 1), "0", dtype=object)
    key = []
    for locus, count in enumerate(n_alleles):
        own = labels[locus, :count]
        sizes = {int(label) for label in own if re.fullmatch(r"[0-9]{1,9}", label)} - {0}
        kept = len(sizes) == count
        numbers[locus, :count] = [str(int(label) if kept else n) for n, label in enumerate(own, 1)]
        if not kept and any(own):
            key.append(f"the alleles of {loci[locus]}, from 1, are {' '.join(own)}")
    return numbers, key
