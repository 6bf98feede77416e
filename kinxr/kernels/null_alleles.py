"""Pair probabilities at loci with an allele that is inherited but never seen."""

import numpy as np

from kinxr.kernels.genotypes import genotype_alleles, pair_probabilities


def pair_probabilities_with_null(
    visible: np.ndarray, null: np.ndarray, errors: np.ndarray
) -> np.ndarray:
    """As ``pair_probabilities``, given that both members have a call.

    ``visible`` is the (loci, alleles) frequencies among the alleles that can be seen, which is what
    counting calls estimates. A carrier of the null reads as a homozygote, and two nulls as no call.
    """
    n_alleles, n_genotypes = visible.shape[1], errors.shape[1]
    low, high = genotype_alleles(n_alleles)
    no_call = np.zeros((len(errors), 1, n_genotypes))
    reads = np.concatenate([errors, errors[:, low == high], no_call], axis=1)
    frequencies = np.column_stack([visible * (1 - null[:, None]), null])
    joint = pair_probabilities(frequencies, reads)
    return joint / np.maximum(joint.sum(axis=(1, 2), keepdims=True), 1e-300)
