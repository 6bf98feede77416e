"""The likelihood of an offspring's evidence given its relatives', over that given nobody's.

A parent passes on each allele with the chance that its own evidence gives. Where there is a null
allele, each likelihood is given that the offspring is called. ``columns`` holds the offspring, then
the others.
"""

import numpy as np

from kinxr.kernels.jit import jit
from kinxr.kernels.scoring.weights import Inherited

PARTIAL = (0.25, 0.5, 0.75)
"""How often a parent's relatives pass for it at a locus: a cousin, a sib, and an inbred line."""
N_PARTIAL = len(PARTIAL)

_SMALL = 1e-150


def _multiply_in(logs: np.ndarray, products: np.ndarray, at: int, ratio: float) -> None:
    """A logarithm is taken only when a product nears the end of a float's range."""
    product = products[at] * ratio
    if not _SMALL < product < 1 / _SMALL:
        logs[at] += np.log(product)
        product = 1.0
    products[at] = product


_times = jit(_multiply_in, inline="always")


def _from_one_parent(weights: Inherited, offspring: int, parent: int, locus: int) -> float:
    gametes, alleles, _, unseen = weights
    total, hidden = 0.0, unseen[offspring, locus]
    for a in range(gametes.shape[2]):
        total += gametes[parent, locus, a] * alleles[offspring, locus, 1, a]
    if hidden > 0:
        lost = gametes[parent, locus, -1] * hidden / alleles[offspring, locus, 0, -1]
        total *= (1 - hidden) / (1 - lost)
    return total


_single = jit(_from_one_parent, inline="always")


def _weigh_other_copy(
    weights: Inherited, offspring: int, parent: int, locus: int, out: np.ndarray
) -> None:
    """Fill the weight of each allele as the copy that did not come from a parent."""
    gametes, genotypes, g = weights[0], weights[2], 0
    for a in range(len(out)):
        out[a] = 0.0
        for b in range(a + 1):
            weight = genotypes[offspring, locus, 1, g]
            out[a] += gametes[parent, locus, b] * weight
            if b < a:
                out[b] += gametes[parent, locus, a] * weight
            g += 1


_other_copy = jit(_weigh_other_copy, inline="always")


@jit
def add_link_logs(logs: np.ndarray, weights: Inherited, columns: np.ndarray) -> None:
    """Add to each pair's Λ if the second is a parent, each ``PARTIAL`` relative, a full sib, the
    same animal, and both parents."""
    gametes, _, genotypes, unseen = weights
    products = np.empty(logs.shape[1])
    for row in range(len(logs)):
        offspring, other, own = int(columns[0, row]), int(columns[1, row]), logs[row]
        products.fill(1.0)
        for locus in range(gametes.shape[1]):
            hidden = unseen[offspring, locus]
            if hidden < 0:
                continue
            once = _single(weights, offspring, other, locus)
            twice = doubled = lost = 0.0
            for g in range(genotypes.shape[3]):
                lost = genotypes[other, locus, 0, g] * genotypes[other, locus, 1, g]
                twice += lost * genotypes[offspring, locus, 1, g]
            for a in range(gametes.shape[2]):
                alike = genotypes[offspring, locus, 1, a * (a + 3) // 2]
                doubled += gametes[other, locus, a] * alike
            selfed = (twice + doubled) / 2
            if hidden > 0:  # the last genotype is two null alleles
                selfed *= (1 - hidden) / (1 - (lost + gametes[other, locus, -1]) / 2)
                twice *= (1 - hidden) / (1 - lost)
            _times(own, products, 0, once)
            for at in range(N_PARTIAL):
                _times(own, products, 1 + at, 1 + PARTIAL[at] * (once - 1))
            _times(own, products, N_PARTIAL + 1, (1 + 2 * once + twice) / 4)
            _times(own, products, N_PARTIAL + 2, twice)
            _times(own, products, N_PARTIAL + 3, selfed)
        for at in range(len(own)):
            own[at] += np.log(products[at])


@jit
def add_trio_logs(logs: np.ndarray, weights: Inherited, columns: np.ndarray) -> None:
    """Add to each trio's Λ if the second is a parent, and the third is the other.

    If ``logs`` has room, it also takes the third as each ``PARTIAL`` relative of that other and as
    the offspring's full sib, and last the Λ of the third alone as the second's offspring.
    """
    gametes, alleles, _, unseen = weights
    n_loci, n_alleles = gametes.shape[1:]
    products, of_sib = np.empty(logs.shape[1]), np.empty(n_alleles)
    wanted, known = np.empty((n_loci, n_alleles)), (-1, -1)
    for row in range(len(logs)):
        offspring, parent = int(columns[0, row]), int(columns[1, row])
        other, own = int(columns[2, row]), logs[row]
        if known != (offspring, parent):
            known = offspring, parent
            for locus in range(n_loci):
                _other_copy(weights, offspring, parent, locus, wanted[locus])
        products.fill(1.0)
        for locus in range(n_loci):
            hidden = unseen[offspring, locus]
            if hidden < 0:
                continue
            trio = 0.0
            for a in range(n_alleles):
                trio += gametes[other, locus, a] * wanted[locus, a]
            if hidden > 0:
                trio *= (1 - hidden) / (1 - gametes[parent, locus, -1] * gametes[other, locus, -1])
            _times(own, products, 0, trio)
            if len(own) == 1:
                continue
            once = _single(weights, offspring, parent, locus)
            for at in range(N_PARTIAL):
                _times(own, products, 1 + at, once + PARTIAL[at] * (trio - once))
            _other_copy(weights, other, parent, locus, of_sib)
            alike = total = 0.0
            for a in range(n_alleles):
                chance = alleles[other, locus, 0, a] * of_sib[a]
                alike, total = alike + chance * wanted[locus, a], total + chance
            _times(own, products, N_PARTIAL + 1, (once + alike / total) / 2 if total > 0 else once)
            _times(own, products, N_PARTIAL + 2, total)
        for at in range(len(own)):
            own[at] += np.log(products[at])
