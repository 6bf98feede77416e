"""Small cohorts and models that several tests build."""

import numpy as np
import pandas as pd
import xarray as xr

import kinxr


def cohort_of(calls, alleles=None, **columns):
    """A cohort of (variants, samples, 2) calls, with samples s0, s1, ... and loci v0, v1, ..."""
    calls = np.asarray(calls, dtype=np.int8)
    n_variants, n_samples, _ = calls.shape
    if alleles is None:
        used = np.maximum(calls.max(axis=(1, 2)), 0)
        alleles = [[f"a{n}" if n <= top else "" for n in range(used.max() + 1)] for top in used]
    return xr.Dataset(
        {
            "call_genotype": (("variants", "samples", "ploidy"), calls),
            "sample_id": ("samples", [f"s{n}" for n in range(n_samples)]),
            "variant_id": ("variants", [f"v{n}" for n in range(n_variants)]),
            "variant_allele": (("variants", "alleles"), np.array(alleles, dtype=object)),
            **{name: ("samples", values) for name, values in columns.items()},
        }
    )


def random_calls(seed, n_variants=12, n_samples=24, most_alleles=4, missing=0.1):
    """Calls at loci of mixed sizes, where sample 1 copies 0 and sample 3 is a child of 2."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, most_alleles + 1, n_variants)
    calls = rng.integers(0, sizes[:, None, None], (n_variants, n_samples, 2))
    calls[:, 1], calls[:, 3, 0] = calls[:, 0], calls[:, 2, 1]
    calls[rng.random((n_variants, n_samples)) < missing] = -1
    return calls


def frequency_frame(frequencies):
    """A table of loci v0, v1, ... and alleles a0, a1, ..., from a list of each locus's values."""
    rows = [(f"v{n}", f"a{a}", p) for n, own in enumerate(frequencies) for a, p in enumerate(own)]
    return pd.DataFrame(rows, columns=["locus", "allele", "frequency"])


def model_of(frequencies, cm=None, **options):
    """A model without a cohort. ``cm`` places its loci on one chromosome."""
    if cm is not None:
        loci = [f"v{n}" for n in range(len(cm))]
        options["map"] = pd.DataFrame({"locus": loci, "chrom": "1", "pos_cm": cm})
    return kinxr.model(frequencies=frequency_frame(frequencies), **options)


def positions_of(found):
    """The sample numbers of the pairs in a result."""
    sides = (found[name].values for name in ("sample_0", "sample_1"))
    return [(int(a[1:]), int(b[1:])) for a, b in zip(*sides, strict=True)]


def with_likelihoods(cohort, values, name="call_genotype_likelihood"):
    """A cohort with (variants, samples, genotypes) values in place of its calls."""
    others = cohort.drop_vars("call_genotype")
    return others.assign({name: (("variants", "samples", "genotypes"), values)})


def sequenced(cohort, depth, seed=0, error=0.01):
    """A cohort of SNPs as seen through a Poisson number of reads, with a mean for each sample."""
    rng, copies = np.random.default_rng(seed), cohort["call_genotype"].values.sum(axis=2)
    chances = np.array([error, 0.5, 1 - error])
    reads = rng.poisson(depth, copies.shape) * (copies >= 0)
    alternate = rng.binomial(reads, chances[copies.clip(0)])
    logs = alternate[..., None] * np.log(chances) + (reads - alternate)[..., None] * np.log1p(
        -chances
    )
    values = np.exp(logs - logs.max(axis=2, keepdims=True))
    return with_likelihoods(cohort, values.astype(np.float32))
