"""Populations bred gamete by gamete, with their true kin. It shares no code with kinxr."""

import itertools
from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from tests.builders import cohort_of, sequenced

CHROMOSOMES, MORGANS = 24, 1.4


class Breeder:
    """Founders come from stocks that have drifted apart, in Balding and Nichols's model."""

    def __init__(self, seed, n_loci, n_stocks=1, fst=0.0, chromosomes=CHROMOSOMES):
        self.rng = rng = np.random.default_rng(seed)
        self.contig = np.arange(n_loci) * chromosomes // n_loci
        self.morgans = np.sort(self.contig + rng.random(n_loci)) % 1 * MORGANS
        gaps = np.where(np.diff(self.contig, prepend=-1), np.inf, np.diff(self.morgans, prepend=0))
        self.switch = (1 - np.exp(-2 * gaps)) / 2
        p = 0.05 + 0.9 * rng.beta(0.8, 0.8, n_loci)
        scale = 1 / max(fst, 1e-9) - 1
        self.stocks = rng.beta(p * scale, (1 - p) * scale, (n_stocks, n_loci))
        self.genomes, self.parents = [], []

    def founder(self, ancestry=(1,)):
        """Its chromosomes are tracts of the stocks, as six generations after they met."""
        n_loci, ancestry = len(self.switch), np.asarray(ancestry, float)
        tracts = np.cumsum(self.rng.random((2, n_loci)) > (1 - 2 * self.switch) ** 3, axis=1)
        stocks = self.rng.choice(len(ancestry), (2, n_loci + 1), p=ancestry / ancestry.sum())
        p = self.stocks[np.take_along_axis(stocks, tracts, axis=1), np.arange(n_loci)]
        return self._born(self.rng.random((2, n_loci)) < p, ())

    def child(self, mother, father):
        gametes = []
        for parent in (mother, father):
            side = np.cumsum(self.rng.random(len(self.switch)) < self.switch) % 2
            gametes.append(np.where(side, *self.genomes[parent]))
        return self._born(np.array(gametes), (mother, father))

    def _born(self, genome, parents):
        self.genomes.append(genome)
        self.parents.append(parents)
        return len(self.parents) - 1

    def planted(self, strangers, n_pairs):
        """Pairs of each class, from a function that gives so many unrelated mates."""
        members = []
        for _ in range(n_pairs):
            a, b = strangers(2)
            members += [a, self.child(a, b)]
            a, b = strangers(2)
            members += [self.child(a, b), self.child(a, b)]
            a, b, c = strangers(3)
            members += [self.child(a, b), self.child(a, c)]
            a, b, c, d = strangers(4)
            members += [self.child(a, b), self.child(self.child(a, c), d)]
        return members

    def truth(self, members):
        """The class of each pair of some members that has a common ancestor."""
        lines = []
        for own, parents in enumerate(self.parents):
            lines.append({own: 1.0})
            for parent in parents:
                for ancestor, share in lines[parent].items():
                    lines[own][ancestor] = lines[own].get(ancestor, 0) + share / 2
        found = {}
        for (i, a), (j, b) in itertools.combinations(enumerate(members), 2):
            if lines[a].keys().isdisjoint(lines[b]):
                continue
            own, other = set(self.parents[a]), set(self.parents[b])
            name = "PO" if a in other or b in own else ["HAN", "HS", "FS"][len(own & other)]
            found[frozenset([f"s{i}", f"s{j}"])] = name
        return found

    def calls(self, members):
        return np.array([self.genomes[own] for own in members], np.int8).transpose(2, 0, 1).copy()

    def cohort(self, calls, error=0.005, missing=0.02):
        calls = np.where(self.rng.random(calls.shape) < error / 2, 1 - calls, calls)
        calls[self.rng.random(calls.shape[:2]) < missing] = -1
        return cohort_of(calls, [["A", "C"]] * len(calls)).assign(
            variant_contig=("variants", self.contig),
            variant_position=("variants", np.arange(len(calls)) + 1),
            variant_cm=("variants", 100 * self.morgans),
            contig_id=("contigs", [f"c{n}" for n in range(self.contig.max() + 1)]),
        )


@dataclass
class Population:
    cohort: xr.Dataset
    truth: dict[frozenset[str], str]
    donors: dict[str, str] = field(default_factory=dict)
    """Those of the samples that are contaminated."""


def _bred(breeder, strangers, size, spoil=lambda rng, calls: None, missing=0.02):
    """Half of the samples are in pairs of kin."""
    members = breeder.planted(strangers, size // 16)
    members += [strangers(1)[0] for _ in range(size - len(members))]
    calls = breeder.calls(members)
    spoil(breeder.rng, calls)
    return Population(breeder.cohort(calls, missing=missing), breeder.truth(members))


def _one_stock(seed, size, n_loci, **options):
    breeder = Breeder(seed, n_loci)
    return _bred(breeder, lambda n: [breeder.founder() for _ in range(n)], size, **options)


def _drop_out(rng, calls, chance):
    kept = np.where(rng.random(calls.shape[:2]) < 0.5, calls[..., 0], calls[..., 1])
    is_hit = rng.random(calls.shape[:2]) < chance
    calls[is_hit] = kept[is_hit, None]


def textbook(seed, size, n_loci):
    return _one_stock(seed, size, n_loci)


def admixture(seed, size, n_loci):
    """Three stocks at an Fst of 0.1, and mates that are chosen at random."""
    breeder = Breeder(seed, n_loci, 3, 0.1)
    return _bred(
        breeder, lambda n: list(map(breeder.founder, breeder.rng.dirichlet([1, 0.7, 0.4], n))), size
    )


def cline(seed, size, n_loci):
    """Between two stocks at an Fst of 0.15, where mates are neighbours."""
    breeder = Breeder(seed, n_loci, 2, 0.15)

    def neighbours(n):
        places = np.clip(breeder.rng.random() + breeder.rng.normal(0, 0.05, n), 0, 1)
        return [breeder.founder([place, 1 - place]) for place in places]

    return _bred(breeder, neighbours, size)


def islands(seed, size, n_loci):
    """Five of unequal sizes at an Fst of 0.1. One mate in twenty is from any island."""
    breeder, sizes = Breeder(seed, n_loci, 5, 0.1), [0.4, 0.3, 0.15, 0.1, 0.05]

    def islanders(n):
        home, *others = breeder.rng.choice(5, n + 1, p=sizes)
        homes = np.where(breeder.rng.random(n) < 0.05, others, home)
        return list(map(breeder.founder, np.eye(5)[homes]))

    return _bred(breeder, islanders, size)


def migrants(seed, size, n_loci):
    """Four unrelated samples from a stock at an Fst of 0.15."""
    breeder = Breeder(seed, n_loci, 2, 0.15)

    def arrive(rng, calls):
        calls[:, -4:] = breeder.calls([breeder.founder([0, 1]) for _ in range(4)])

    return _bred(breeder, lambda n: [breeder.founder([1, 0]) for _ in range(n)], size, arrive)


def selfing(seed, size, n_loci):
    """Three in ten seeds are selfed, in each generation. The planted kin's parents may be too."""
    breeder = Breeder(seed, n_loci)

    def plant():
        own = breeder.founder()
        while breeder.rng.random() < 0.3:
            own = breeder.child(own, own)
        return own

    return _bred(breeder, lambda n: [plant() for _ in range(n)], size)


def bad_plate(seed, size, n_loci):
    """A sixth of the samples drop alleles, and at one locus in twenty never show one of them."""

    def spoil(rng, calls):
        plate, lost = rng.random(size) < 1 / 6, rng.random(n_loci) < 0.05
        calls[(calls.sum(axis=2) == 1) & plate & lost[:, None]] = 0
        _drop_out(rng, calls, 0.15 * plate)

    return _one_stock(seed, size, n_loci, spoil=spoil)


def dropout(seed, size, n_loci):
    """It differs between samples, up to a half, and poor ones also lack calls."""
    rates = np.minimum(np.random.default_rng([seed, 1]).lognormal(np.log(0.06), 1, size), 0.5)
    return _one_stock(
        seed, size, n_loci, spoil=lambda rng, calls: _drop_out(rng, calls, rates),
        missing=0.02 + rates / 2,
    )  # fmt: skip


def contamination(seed, size, n_loci):
    """One sample in a hundred shows from 30% to 70% of another's foreign alleles."""
    donors = {size - 1 - n: 8 * n + 4 for n in range(size // 100)}

    def spoil(rng, calls):
        for (own, donor), share in zip(donors.items(), itertools.cycle([0.5, 0.3, 0.7])):
            differ = calls[:, own].sum(axis=1) != calls[:, donor].sum(axis=1)
            calls[differ & (rng.random(n_loci) < share), own] = [0, 1]

    found = _one_stock(seed, size, n_loci, spoil=spoil)
    found.donors = {f"s{own}": f"s{donor}" for own, donor in donors.items()}
    return found


def low_depth(seed, size, n_loci):
    """Likelihoods from about 3 reads, and in some samples from 1."""
    found = _one_stock(seed, size, n_loci, missing=0)
    depths = np.random.default_rng([seed, 1]).lognormal(np.log(3), 0.4, size)
    found.cohort = sequenced(found.cohort, depths, seed)
    return found


def families(seed, size, n_loci):
    """Three in five samples are of five broods, of which two have one sire."""
    breeder = Breeder(seed, n_loci)
    members = breeder.planted(lambda n: [breeder.founder() for _ in range(n)], size // 40)
    sires = [breeder.founder() for _ in range(4)]
    for sire, share in zip([*sires, sires[1]], [0.25, 0.15, 0.1, 0.05, 0.05], strict=True):
        dam = breeder.founder()
        members += [breeder.child(dam, sire) for _ in range(int(share * size))]
    members += [breeder.founder() for _ in range(size - len(members))]
    return Population(breeder.cohort(breeder.calls(members)), breeder.truth(members))


POPULATIONS = {
    own.__name__: own
    for own in (
        textbook, admixture, cline, islands, migrants, selfing, bad_plate, dropout, contamination,
        low_depth, families,
    )
}  # fmt: skip


def mosaics(seed, size, n_loci, n_haplotypes, generations, chromosomes):
    """Unrelated samples whose chromosomes are pieces of a few, from so many generations back."""
    breeder = Breeder(seed, n_loci, chromosomes=chromosomes)
    rng, loci = breeder.rng, np.arange(n_loci)
    ancestral = rng.random((n_haplotypes, n_loci)) < breeder.stocks[0]
    is_new = rng.random((size, 2, n_loci)) > (1 - 2 * breeder.switch) ** (generations / 2)
    sources = rng.integers(n_haplotypes, size=(size, 2, n_loci + 1))
    alleles = ancestral[np.take_along_axis(sources, is_new.cumsum(axis=2), axis=2), loci]
    return breeder.cohort(alleles.transpose(2, 0, 1).astype(np.int8, order="C"))
