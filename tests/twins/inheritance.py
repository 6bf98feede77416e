"""Copies shared by descent, by following every gene down a pedigree."""

import itertools
import math
from collections import Counter

import numpy as np

FULL = {"x": ("m", "f"), "y": ("m", "f")}
HALF = {"x": ("m", "f"), "y": ("m", "g")}
CHILDREN = {"a": ("x", "s"), "b": ("y", "t")}
DOUBLE = {**FULL, "s": ("n", "h"), "t": ("n", "h"), **CHILDREN}
# Parents come before their children.
PEDIGREES = {
    "FS": (FULL, "xy"),
    "HS": (HALF, "xy"),
    "GP": ({"x": ("m", "f"), "a": ("x", "s")}, "ma"),
    "AN": ({**FULL, "b": ("y", "t")}, "xb"),
    "HAN": ({**HALF, "b": ("y", "t")}, "xb"),
    "FC": (FULL | CHILDREN, "ab"),
    "HFC": (HALF | CHILDREN, "ab"),
    "DFC": (DOUBLE, "ab"),
    "PO": ({"x": ("m", "f")}, "mx"),
}


def shared_copies(parents, pair, choices):
    """``choices`` has a 0 or 1 for each parent of each child."""
    genes, choices = {}, iter(choices)
    for child, both in parents.items():
        genes[child] = [genes.get(p, [(p, 0), (p, 1)])[next(choices)] for p in both]
    own, other = (genes.get(member, [(member, 0), (member, 1)]) for member in pair)
    return sum(a == b for a in own for b in other)


def haldane(cm):
    return (1 - math.exp(-2 * cm / 100)) / 2


def sharing_along(name, gaps):
    """The chance of each sequence of shared copies, at loci these many cM apart."""
    parents, pair = PEDIGREES[name]
    vectors = list(itertools.product((0, 1), repeat=2 * len(parents)))
    copies = np.array([shared_copies(parents, pair, vector) for vector in vectors])
    paths = {(n,): (copies == n) / len(vectors) for n in range(3)}
    for gap in gaps:
        r = haldane(gap)
        grown = {}
        for path, weights in paths.items():
            cube = weights.reshape((2,) * len(vectors[0]))
            for meiosis in range(cube.ndim):
                cube = (1 - r) * cube + r * np.flip(cube, meiosis)
            grown |= {(*path, n): cube.ravel() * (copies == n) for n in range(3)}
        paths = grown
    return Counter({path: weights.sum() for path, weights in paths.items() if weights.any()})


def drop_genes(name, chromosomes, cm, rng):
    """The copies that one pair shares at each locus, with Poisson crossovers."""
    parents, pair = PEDIGREES[name]
    choices = np.empty((2 * len(parents), len(cm)), dtype=int)
    for row, chromosome in itertools.product(choices, np.unique(chromosomes)):
        places = cm[chromosomes == chromosome]
        crossovers = rng.uniform(0, places.max(), rng.poisson(places.max() / 100))
        row[chromosomes == chromosome] = (
            rng.integers(2) + (crossovers < places[:, None]).sum(1)
        ) % 2
    return np.array([shared_copies(parents, pair, column) for column in choices.T])
