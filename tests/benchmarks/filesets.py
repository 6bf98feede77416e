"""Large PLINK filesets with planted kin, drawn far faster than the simulator draws them."""

import numba
import numpy as np
import pandas as pd

import kinxr

CHROMOSOMES, MORGANS, MISSING, ERROR = 20, 1.5, 0.02, 0.002
# The chance that a pair shares a copy through either parent.
SIDES = {"PO": (1, 0), "FS": (0.5, 0.5), "HS": (0.5, 0), "FC": (0.25, 0)}


def fileset(folder, n_samples, n_loci, populations=1, kin=100, family=0):
    """The .bed of a cohort with so many pairs of each relationship, made if it is not there.

    Populations differ by an FST of 0.02. With ``family``, each run of so many samples are half
    sibs. Minor allele frequencies are uniform from 0.05 to 0.5.
    """
    bed = folder / f"{n_samples}x{n_loci}-{populations}-{kin}-{family}.bed"
    if bed.with_suffix(".csv").exists():
        return bed
    rng, length = np.random.default_rng(0), -(-n_loci // CHROMOSOMES)
    pairs = np.sort(rng.permutation(n_samples)[: 2 * kin * len(SIDES)].reshape(-1, 2))
    names = np.repeat(list(SIDES), kin)
    population = rng.integers(populations, size=n_samples)
    population[pairs[:, 1]] = population[pairs[:, 0]]
    shares = np.array([SIDES[name] for name in names]).reshape(-1, 2)
    with bed.open("wb") as stream:
        stream.write(b"\x6c\x1b\x01")
        for first in range(0, n_loci, length):
            means = rng.uniform(0.05, 0.5, (min(length, n_loci - first), 1))
            own = rng.beta(49 * means, 49 * (1 - means), (len(means), populations))
            frequencies = own if populations > 1 else means
            stream.write(_chromosome(frequencies, population, pairs, shares, family, first))
    loci = np.arange(n_loci)
    places = 1 + loci % length * int(MORGANS * 1e8 / length)
    lines = (f"{n // length + 1} v{n} 0 {at} A G\n" for n, at in zip(loci, places, strict=True))
    bed.with_suffix(".bim").write_text("".join(lines))
    bed.with_suffix(".fam").write_text("".join(f"s{n} s{n} 0 0 0 -9\n" for n in range(n_samples)))
    planted = {f"sample_{side}": [f"s{n}" for n in own] for side, own in enumerate(pairs.T)}
    pd.DataFrame(planted).assign(relationship=names).to_csv(bed.with_suffix(".csv"), index=False)
    return bed


def sequenced_store(bed, depth=4):
    """A store of the likelihoods that so many reads of a fileset's genotypes would give."""
    if not (store := bed.with_name(f"{bed.stem}-reads.vcz")).exists():
        cohort = kinxr.open_dataset(bed)
        calls = cohort["call_genotype"].data
        values = calls.map_blocks(_likelihoods, depth, chunks=(*calls.chunks[:2], 3), dtype="f4")
        variable = (("variants", "samples", "genotypes"), values)
        kinxr.save(cohort.drop_dims("ploidy").assign(call_genotype_likelihood=variable), store)
    return store


def _likelihoods(calls, depth, block_id=None):
    rng, copies = np.random.default_rng(block_id), calls.sum(axis=2)
    chances, reads = np.array([0.01, 0.5, 0.99]), rng.poisson(depth, copies.shape) * (copies >= 0)
    other = rng.binomial(reads, chances[copies.clip(0)])[..., None]
    logs = other * np.log(chances) + (reads[..., None] - other) * np.log1p(-chances)
    return np.exp(logs - logs.max(axis=2, keepdims=True)).astype(np.float32)


@numba.njit
def _chromosome(frequencies, population, pairs, shares, family, seed):
    np.random.seed(seed)  # noqa: NPY002
    random, n = np.random.random, len(population)
    packed, step = np.zeros((len(frequencies), (n + 3) // 4), np.uint8), MORGANS / len(frequencies)
    copies, is_shared = np.zeros((n, 2), np.uint8), random(shares.shape) < shares
    inherited = (random(n) < 0.5).astype(np.uint8)
    for locus, own in enumerate(frequencies):
        for sample in range(n):
            p = own[population[sample]]
            copies[sample, 0], copies[sample, 1] = random() < p, random() < p
        for first in range(0, n if family else 0, max(family, 1)):
            sire = (random() < own[population[first]], random() < own[population[first]])
            for sample in range(first, min(first + family, n)):
                inherited[sample] ^= random() < step
                copies[sample, 0] = sire[inherited[sample]]
        for pair in range(len(pairs)):
            for side in range(2):
                if random() < 4 * step:
                    is_shared[pair, side] = random() < shares[pair, side]
                if is_shared[pair, side]:
                    copies[pairs[pair, 1], side] = copies[pairs[pair, 0], side]
        for sample in range(n):
            fault, count = random(), np.int64(copies[sample, 0] + copies[sample, 1])
            count = 1 - count % 2 if fault < ERROR else count
            code = 1 if fault > 1 - MISSING else (3, 2, 0)[count]
            packed[locus, sample // 4] |= code << 2 * (sample % 4)
    return packed
