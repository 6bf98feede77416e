"""The real cohorts, with what is known of their kin from outside kinxr."""

import numpy as np
import pandas as pd

import kinxr
from tests.breeding import Population

_UNDECLARED = "18913 19238 PO,19240 18913 HS,18914 19238 HS,18914 19240 HAN,19130 19192 HS"


def _with_samples(folder):
    return kinxr.open_dataset(folder / "genotypes.csv.gz", samples=folder / "samples.csv").compute()


def _pairs(first, second, name):
    return dict.fromkeys(map(frozenset, zip(first, second, strict=True)), name)


def wrens(data):
    """Mothers from the field records."""
    nests = pd.read_csv(data / "wild/wrens/nests.csv")
    return Population(
        _with_samples(data / "wild/wrens"), _pairs(nests["offspring"], nests["mother"], "PO")
    )


def hapmap(data):
    """Four populations without their labels: the pedigree, and the kin that KING adds to it."""
    cohort = kinxr.open_dataset(data / "formats/hapmap279.bed").compute()
    ids = cohort["sample_id"].values
    truth = {frozenset([name, name[:-4]]): "MZ" for name in ids if name.endswith(".dup")}
    for column in ("sample_paternal_id", "sample_maternal_id"):
        links = zip(ids, cohort[column].values, strict=True)
        truth |= {frozenset(link): "PO" for link in links if link[1] in ids}
    for first, second, name in map(str.split, _UNDECLARED.split(",")):
        truth[frozenset([f"NA{first}", f"NA{second}"])] = name
    return Population(cohort, truth)


def seals(data):
    """The parents by CKMRsim's ratios."""
    pairs = pd.read_csv(data / "kin/seal/expected/top_pairs.csv").query("PO_U > 200 and PO_FS > 0")
    cohort = kinxr.open_dataset(data / "kin/seal/seal_genotypes.csv.gz").compute()
    return Population(cohort, _pairs(pairs["id_1"], pairs["id_2"], "PO"))


def kelp(data):
    """The clear parents and full sibs by CKMRsim's ratios."""
    folder, truth = data / "kin/kelp", {}
    for name in ("PO", "FS"):
        pairs = pd.read_csv(folder / f"expected/{name.lower()}_pairs.csv").query(f"{name}_U > 20")
        truth |= _pairs(pairs["id_1"], pairs["id_2"], name)
    return Population(
        kinxr.open_dataset(folder / "kelp_genos_used_two_col.csv.gz").compute(), truth
    )


def possums(data):
    """There is no pedigree. A likely parent has under a tenth of a stranger's opposing homozygotes.

    That is judged by each member's own mean, since a mixed sample opposes nobody. Both must
    also have at least the median heterozygosity, which shows good DNA.
    """
    cohort = _with_samples(data / "wild/possums")
    copies = cohort["call_genotype"].values.sum(axis=2)
    none, one, two = ((copies == n).astype(float) for n in range(3))
    opposing, site = none.T @ two + two.T @ none, cohort["population"].values
    ids, hets, truth = cohort["sample_id"].values, one.sum(axis=0), {}
    is_good = hets >= np.median(hets)
    for name in set(site):
        own = (site == name) & is_good
        counts = opposing[own][:, own]
        usual = np.outer(counts.mean(axis=0), counts.mean(axis=0)) / counts.mean()
        differ = (copies[:, own, None] != copies[:, None, own]).mean(axis=0)
        first, second = ((counts < usual / 10) & (differ > differ.mean() / 2)).nonzero()
        truth |= _pairs(ids[own][first], ids[own][second], "PO")
    return Population(cohort, truth)


COHORTS = {own.__name__: own for own in (wrens, hapmap, seals, kelp, possums)}
