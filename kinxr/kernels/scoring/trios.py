"""The likelihood of an offspring's evidence given its relatives', over that given nobody's.

A parent passes on each allele with the chance that its own evidence gives. Where there is a null
allele, each likelihood is given that the offspring is called. ``columns`` holds the offspring, then
the others. Every inner loop runs over loci, so that the compiler makes vectors of them.
"""

import numpy as np

from kinxr.kernels.jit import jit
from kinxr.kernels.lanes import LANES, fold_product, load, multiply, spread
from kinxr.kernels.scoring.weights import Inherited

PARTIAL = (0.25, 0.5, 0.75)
"""How often a parent's relatives pass for it at a locus: a cousin, a sib, and an inbred line."""
N_PARTIAL = len(PARTIAL)

_RANGE = 1e280


@jit
def _blank_ratios(n_rows: int, n_loci: int) -> np.ndarray:
    return np.ones((n_rows, -(-n_loci // LANES) * LANES))


@jit
def _add_logs(logs: np.ndarray, row: int, ratios: np.ndarray) -> None:
    """Add to each column of a row the log of the product of a row of ratios."""
    width = ratios.shape[1]
    for column in range(logs.shape[1]):
        products = spread(1.0)
        for at in range(column * width, (column + 1) * width, LANES):
            products = multiply(products, load(ratios, at))
        product = fold_product(products)
        if 1 / _RANGE < product < _RANGE:
            logs[row, column] += np.log(product)
            continue
        for locus in range(width):
            logs[row, column] += np.log(ratios[column, locus])


@jit
def _from_one_parent(weights: Inherited, offspring: int, parent: int, out: np.ndarray) -> None:
    """Fill the ratio at each locus, if the other parent is unsampled."""
    gametes, alleles, _, unseen = weights
    n_alleles, n_loci = gametes.shape[1:]
    out[:n_loci] = 0.0
    for a in range(n_alleles):
        for locus in range(n_loci):
            out[locus] += gametes[parent, a, locus] * alleles[offspring, 1, a, locus]
    for locus in range(unseen.shape[1]):
        hidden, null = unseen[offspring, locus], alleles[offspring, 0, n_alleles - 1, locus]
        lost = gametes[parent, n_alleles - 1, locus] * hidden / max(null, 1e-300)
        out[locus] *= (1 - hidden) / (1 - lost)


@jit
def _weigh_other_copy(weights: Inherited, offspring: int, parent: int, out: np.ndarray) -> None:
    """Fill the (alleles, loci) weights of the copy that did not come from a parent."""
    gametes, genotypes, (n_alleles, n_loci) = weights[0], weights[2], out.shape
    out.fill(0.0)
    for a in range(n_alleles):
        for b in range(n_alleles):
            g = np.uint64(max(a, b) * (max(a, b) + 1) // 2 + min(a, b))
            for locus in range(n_loci):
                out[a, locus] += gametes[parent, b, locus] * genotypes[offspring, 1, g, locus]


@jit
def add_link_logs(logs: np.ndarray, weights: Inherited, columns: np.ndarray) -> None:
    """Add to each pair's Λ if the second is a parent, each ``PARTIAL`` relative, a full sib, the
    same animal, and both parents."""
    gametes, _, genotypes, unseen = weights
    (n_alleles, n_loci), last = gametes.shape[1:], genotypes.shape[2] - 1
    ratios = _blank_ratios(logs.shape[1], n_loci)
    once, sib, twice, selfed = ratios[0], ratios[-3], ratios[-2], ratios[-1]
    for row in range(len(logs)):
        offspring, other = int(columns[0, row]), int(columns[1, row])
        _from_one_parent(weights, offspring, other, once)
        twice[:n_loci] = 0.0
        for g in range(last + 1):
            for locus in range(n_loci):
                chance = genotypes[other, 0, g, locus] * genotypes[other, 1, g, locus]
                twice[locus] += chance * genotypes[offspring, 1, g, locus]
        for locus in range(n_loci):
            selfed[locus] = twice[locus] / 2
        for a in range(n_alleles):
            for locus in range(n_loci):
                alike = genotypes[offspring, 1, a * (a + 3) // 2, locus]
                selfed[locus] += gametes[other, a, locus] * alike / 2
        for locus in range(unseen.shape[1]):
            if unseen[offspring, locus] > 0:
                lost = genotypes[other, 0, last, locus] * genotypes[other, 1, last, locus]
                called = 1 - unseen[offspring, locus]
                selfed[locus] *= called / (1 - (lost + gametes[other, n_alleles - 1, locus]) / 2)
                twice[locus] *= called / (1 - lost)
        for at in range(N_PARTIAL):
            share = PARTIAL[at]
            for locus in range(n_loci):
                ratios[1 + at, locus] = 1 + share * (once[locus] - 1)
        for locus in range(n_loci):
            sib[locus] = (1 + 2 * once[locus] + twice[locus]) / 4
        _add_logs(logs, row, ratios)


@jit
def add_trio_logs(logs: np.ndarray, weights: Inherited, columns: np.ndarray) -> None:
    """Add to each trio's Λ if the second is a parent, and the third is the other.

    If ``logs`` has room, it also takes the third as each ``PARTIAL`` relative of that other and as
    the offspring's full sib, and last the Λ of the third alone as the second's offspring.
    """
    gametes, alleles, _, unseen = weights
    (n_alleles, n_loci), known = gametes.shape[1:], (-1, -1)
    ratios, once = _blank_ratios(N_PARTIAL + 3, n_loci), np.empty(n_loci)
    trio, sib, of_parent = ratios[0], ratios[-2], ratios[-1]
    wanted, of_sib = np.empty((n_alleles, n_loci)), np.empty((n_alleles, n_loci))
    for row in range(len(logs)):
        offspring, parent = int(columns[0, row]), int(columns[1, row])
        other = int(columns[2, row])
        if known != (offspring, parent):
            known = offspring, parent
            _weigh_other_copy(weights, offspring, parent, wanted)
        for locus in range(n_loci):
            trio[locus] = 0.0
        for a in range(n_alleles):
            for locus in range(n_loci):
                trio[locus] += gametes[other, a, locus] * wanted[a, locus]
        for locus in range(unseen.shape[1]):
            hidden = unseen[offspring, locus]
            lost = gametes[parent, n_alleles - 1, locus] * gametes[other, n_alleles - 1, locus]
            trio[locus] *= (1 - hidden) / (1 - lost) if hidden > 0 else 1.0
        if logs.shape[1] > 1:
            _from_one_parent(weights, offspring, parent, once)
            for at in range(N_PARTIAL):
                share = PARTIAL[at]
                for locus in range(n_loci):
                    ratios[1 + at, locus] = once[locus] + share * (trio[locus] - once[locus])
            _weigh_other_copy(weights, other, parent, of_sib)
            sib[:n_loci] = of_parent[:n_loci] = 0.0
            for a in range(n_alleles):
                for locus in range(n_loci):
                    chance = alleles[other, 0, a, locus] * of_sib[a, locus]
                    sib[locus] += chance * wanted[a, locus]
                    of_parent[locus] += chance
            for locus in range(n_loci):
                sib[locus] = (once[locus] + sib[locus] / max(of_parent[locus], 1e-300)) / 2
        _add_logs(logs, row, ratios)
