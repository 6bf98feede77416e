"""Simulated cohorts with known kin."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.checks import check_rate, check_whole, choose
from kinxr.cohorts.footprint import check_labels_fit
from kinxr.cohorts.indexing import indexed
from kinxr.execution.chunks import generate_calls
from kinxr.execution.reader import read_text
from kinxr.kernels.genotypes import genotype_alleles
from kinxr.labels import as_text
from kinxr.messages import KinxrError
from kinxr.models.errors import ErrorModel, LocusError, as_error_model
from kinxr.models.maps import Genome
from kinxr.models.pedigree import Pedigree, SharingChain
from kinxr.models.relationships import BUILT_IN
from kinxr.schema import CALL_DIMS, CALLS, MAX_ALLELES, MISSING

_DEFAULT_KIN = {"MZ": 2, "PO": 5, "FS": 5, "HS": 5}


def simulate_cohort(
    n_samples: int = 500,
    n_variants: int = 2000,
    *,
    kin: Mapping[str, int] | None = None,
    relationships: Mapping[str, Pedigree] | None = None,
    alleles: int | Sequence[int] = 2,
    frequencies: np.ndarray | None = None,
    error: LocusError = 0.005,
    missing: float = 0.0,
    genome: Genome | None = None,
    unlinked: bool = False,
    seed: int = 0,
) -> xr.Dataset:
    """A lazy cohort of unrelated samples, among which pairs of kin are planted.

    Founders are in Hardy-Weinberg and linkage equilibrium. ``planted_pairs`` lists the kin, and
    the variable ``allele_frequency`` holds the true frequencies.

    Parameters
    ----------
    n_samples, n_variants
        The size of the cohort, kin included.
    kin
        How many pairs of each relationship, such as ``{"PO": 10, "HS": 20}``. No sample is in two.
        By default a few each of MZ, PO, FS and HS, as far as the samples allow.
    relationships
        More relationships for ``kin`` to name, each a ``Pedigree``.
    alleles
        The number of alleles at every locus, or at each. They are labelled 100, 102, ..., except
        at SNPs. Minor allele frequencies of SNPs are uniform from 0.1 to 0.5.
    frequencies
        (variants, alleles) frequencies, in place of random ones.
    error
        The genotyping error, as for ``model``.
    missing
        The chance that a call is missing.
    genome
        The chromosomes over which the loci are evenly spread.
    unlinked
        Whether kin share independent loci, rather than segments of chromosomes.
    seed
        The same arguments and seed give the same cohort.
    """
    check_whole("number of samples", n_samples, 1)
    check_whole("number of variants", n_variants, 1)
    check_labels_fit(n_variants, n_samples)
    check_whole("seed", seed)
    check_rate("share of missing calls", missing)
    rng = np.random.default_rng(seed)
    if frequencies is None:
        frequencies = _random_frequencies(rng, alleles, n_variants)
    frequencies = _checked_frequencies(frequencies, n_variants)
    labels = _labels(frequencies)
    planted, chains = _planted(kin, relationships or {}, n_samples)
    members = np.sort(rng.permutation(n_samples)[: 2 * len(chains)].reshape(-1, 2), axis=1)
    genome = genome or Genome()
    chromosomes, cm = genome.spread(n_variants)
    contig, contig_id = pd.factorize(chromosomes)
    plan = _Plan(
        seed, frequencies, labels, as_error_model(error), missing, members, chains,
        contig, cm / 100, genome.morgans / genome.chromosomes, unlinked,
    )  # fmt: skip
    calls = generate_calls(functools.partial(_draw, plan), n_variants, n_samples)
    ids = _numbered("S", n_samples)
    cohort = xr.Dataset(
        {
            CALLS: (CALL_DIMS, calls),
            "sample_id": ("samples", ids),
            "variant_id": ("variants", _numbered("L", n_variants)),
            "variant_allele": (("variants", "alleles"), labels),
            "variant_contig": ("variants", contig.astype(np.int32)),
            "variant_position": ("variants", np.rint(cm * 1e6).astype(np.int64) + 1),
            "variant_cm": ("variants", cm),
            "contig_id": ("contigs", contig_id),
            "allele_frequency": (("variants", "alleles"), frequencies),
            "planted_sample": (("planted", "members"), ids[members]),
            "planted_relationship": ("planted", as_text(planted).astype(object)),
        },
        attrs={"format": "simulated", "seed": seed},
    )
    return indexed(cohort)


def planted_pairs(cohort: xr.Dataset) -> pd.DataFrame:
    """The kin in a simulated cohort, as columns ``sample_0``, ``sample_1`` and ``relationship``."""
    if "planted_sample" not in cohort:
        raise KinxrError("Only a simulated cohort has planted pairs.")
    members = read_text(cohort, "planted_sample")
    pairs = pd.DataFrame(members, columns=["sample_0", "sample_1"])
    pairs["relationship"] = read_text(cohort, "planted_relationship")
    present = pairs[["sample_0", "sample_1"]].isin(set(read_text(cohort, "sample_id"))).all(axis=1)
    return pairs[present].reset_index(drop=True)


def _numbered(prefix: str, count: int) -> np.ndarray:
    return as_text([f"{prefix}{number:0{len(str(count))}}" for number in range(1, count + 1)])


def _random_frequencies(
    rng: np.random.Generator, alleles: int | Sequence[int], n_variants: int
) -> np.ndarray:
    counts = np.asarray(alleles)
    if (
        counts.shape not in ((), (n_variants,))
        or not 1 <= counts.min() <= counts.max() <= MAX_ALLELES
    ):
        raise KinxrError(f"Give one number of alleles, or one per locus, from 1 to {MAX_ALLELES}.")
    counts = np.broadcast_to(counts, n_variants)
    weights = rng.gamma(2.0, size=(n_variants, counts.max())) * (
        np.arange(counts.max()) < counts[:, None]
    )
    if (snps := counts == 2).any():
        minor = rng.uniform(0.1, 0.5, snps.sum())
        weights[snps, :2] = np.column_stack([1 - minor, minor])
    return weights / weights.sum(axis=1, keepdims=True)


def _checked_frequencies(frequencies: np.ndarray, n_variants: int) -> np.ndarray:
    values = np.array(frequencies, dtype=float, ndmin=2)
    fits = values.ndim == 2 and len(values) in (1, n_variants) and values.shape[1] <= MAX_ALLELES
    if not fits or not (values >= 0).all() or not np.allclose(values.sum(axis=1), 1, atol=1e-3):
        raise KinxrError("The frequencies need a row for each variant, which sums to 1.")
    values = np.broadcast_to(values, (n_variants, values.shape[1]))
    return values / values.sum(axis=1, keepdims=True)


def _labels(frequencies: np.ndarray) -> np.ndarray:
    slots = np.arange(frequencies.shape[1])
    used = ((frequencies > 0) * (slots + 1)).max(axis=1)
    labels = np.where(slots < used[:, None], as_text(100 + 2 * slots), "")
    if (used == 2).any():
        labels[used == 2, :2] = ["A", "G"]
    return labels


def _planted(
    kin: Mapping[str, int] | None, own: Mapping[str, Pedigree], n_samples: int
) -> tuple[list[str], list[SharingChain]]:
    if bare := [name for name, value in own.items() if not isinstance(value, Pedigree)]:
        raise KinxrError(f"Simulating {bare[0]} needs its Pedigree.")
    known, pairs = {**BUILT_IN, **own}, []
    for name, count in (_DEFAULT_KIN if kin is None else kin).items():
        check_whole(f"number of {name} pairs", count)
        pairs += [choose("relationship", name, known)] * count
    if kin is None:
        pairs = pairs[: n_samples // 4]
    if 2 * len(pairs) > n_samples:
        raise KinxrError(f"{len(pairs):,} pairs of kin need at least {2 * len(pairs):,} samples.")
    return pairs, [known[name].chain for name in pairs]


@dataclass(frozen=True)
class _Plan:
    seed: int
    frequencies: np.ndarray
    labels: np.ndarray
    error: ErrorModel
    missing: float
    members: np.ndarray
    chains: list[SharingChain]
    chromosome: np.ndarray
    morgans: np.ndarray
    chromosome_length: float
    unlinked: bool


def _draw(plan: _Plan, variants: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """One chunk of calls. Each pair has its own stream, so its members may be in any chunks."""
    rng = np.random.default_rng([plan.seed, 0, variants[0], samples[0]])
    frequencies = plan.frequencies[variants]
    calls = _draw_alleles(rng, frequencies, len(samples))
    inside = (plan.members >= samples[0]) & (plan.members <= samples[-1])
    for pair in np.flatnonzero(inside.any(axis=1)).tolist():
        own = np.random.default_rng([plan.seed, 1, variants[0], pair])
        both = _draw_alleles(own, frequencies, 2)
        shared = np.arange(2) < _shared_copies(plan, pair, variants, own)[:, None]
        both[:, 1] = np.where(shared, both[:, 0], both[:, 1])
        calls[:, plan.members[pair, inside[pair]] - samples[0]] = both[:, inside[pair]]
    calls = np.stack([np.minimum(*calls.T).T, np.maximum(*calls.T).T], axis=2)
    _add_errors(rng, calls, plan.error, plan.labels[variants], frequencies)
    if plan.missing:
        calls[rng.random(calls.shape[:2], dtype=np.float32) < plan.missing] = MISSING
    return calls


def _draw_alleles(rng: np.random.Generator, frequencies: np.ndarray, n_samples: int) -> np.ndarray:
    uniform = rng.random((len(frequencies), n_samples, 2), dtype=np.float32)
    alleles = np.zeros(uniform.shape, dtype=np.int8)
    beyond = frequencies[:, ::-1].cumsum(axis=1)[:, ::-1]
    for chance in beyond.T[1:][beyond.T[1:].any(axis=1)]:
        alleles += uniform < chance.astype(np.float32)[:, None, None]
    return alleles


def _shared_copies(
    plan: _Plan, pair: int, variants: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    chain = plan.chains[pair]
    if plan.unlinked or len(chain.start) == 1:
        return rng.choice(3, len(variants), p=chain.kappa)
    # The chain is offered a jump at a constant rate, and stays put when the offer is idle.
    rate = -chain.rates.diagonal().min()
    moves = (np.eye(len(chain.start)) + chain.rates / rate).cumsum(axis=1)[:, :-1]
    copies = np.empty(len(variants), dtype=int)
    for chromosome in np.unique(plan.chromosome[variants]):
        own = np.random.default_rng([plan.seed, 2, chromosome, pair])
        length = plan.chromosome_length
        offers = np.sort(own.uniform(0, length, own.poisson(rate * length)))
        states = [own.choice(len(chain.start), p=chain.start)]
        for uniform in own.random(len(offers)):
            states.append(np.searchsorted(moves[states[-1]], uniform))
        here = plan.chromosome[variants] == chromosome
        copies[here] = chain.copies[states][np.searchsorted(offers, plan.morgans[variants][here])]
    return copies


def _add_errors(
    rng: np.random.Generator,
    calls: np.ndarray,
    error: ErrorModel,
    labels: np.ndarray,
    frequencies: np.ndarray,
) -> None:
    for locus, present in enumerate(frequencies > 0):
        slots = np.flatnonzero(present)
        matrix = error.matrices(labels[None, locus, present], frequencies[None, locus, present])[0]
        # Only the calls that fall under the locus's highest error rate need a closer look.
        worst = min(1 - matrix.diagonal().min(), 1.0)
        chosen = rng.choice(
            calls.shape[1], rng.binomial(calls.shape[1], max(worst, 0)), replace=False
        )
        low, high = np.searchsorted(slots, calls[locus, chosen]).T
        true = high * (high + 1) // 2 + low
        wrong = (matrix * (1 - np.eye(len(matrix))))[true].cumsum(axis=1)
        read = (wrong <= worst * rng.random((len(chosen), 1))).sum(axis=1)
        read = np.where(read < len(matrix), read, true)
        calls[locus, chosen] = slots[np.column_stack(genotype_alleles(len(slots)))[read]]
