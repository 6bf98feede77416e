"""Telling a population that was pooled with others from a family.

Members of either score high with one another. A population's members are also more homozygous
than the pooled frequencies predict, by just enough that their robust IBD is 0.
"""

import numpy as np

from kinxr.fitting.relatedness import ROBUST, Relatedness, listed_relatedness
from kinxr.messages import some
from kinxr.scoring.pair_sets import PairBatch
from kinxr.scoring.scorer import PairScorer

_FEWEST_SAMPLES, _FEWEST_PARTNERS = 5, 3
# Pairs seem to be kin from the third degree, and this many standard deviations out.
_SEEMING_IBD, _SEEMING_DEVIATE = 0.25, 5.0
_LEAST_GAP = 0.1
_PAIRS_PER_CLUSTER, _MOST_CLUSTERS = 24, 64
# Clusters that hold a smaller share of all pairs cannot be what makes everyone homozygous.
_LOCAL_SHARE = 0.02


def connected_sets(pairs: np.ndarray, n_samples: int) -> np.ndarray:
    """A number for each sample, the same for all that a chain of these pairs joins."""
    from scipy.sparse import coo_array, csgraph  # slow to load

    links = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(n_samples, n_samples))
    return csgraph.connected_components(links, directed=False)[1]


def clusters(pairs: np.ndarray) -> list[np.ndarray]:
    """The rows of each set of samples that all have several partners in it, largest first."""
    rows = np.arange(len(pairs))
    while len(rows):
        own = pairs[rows]
        if (dense := (np.bincount(own.ravel())[own] >= _FEWEST_PARTNERS).all(axis=1)).all():
            break
        rows = rows[dense]
    if not len(rows):
        return []
    roots = connected_sets(pairs[rows], pairs.max() + 1)[pairs[rows, 0]]
    order = np.argsort(roots, kind="stable")
    sets = np.split(rows[order], np.flatnonzero(np.diff(roots[order])) + 1)
    large = [own for own in sets if len(np.unique(pairs[own])) >= _FEWEST_SAMPLES]
    return sorted(large, key=len, reverse=True)


def is_ancestry(
    ibd: np.ndarray | float, robust: np.ndarray | float, noise: np.ndarray | float
) -> np.ndarray:
    """Whether the robust measure leaves little of the sharing that Λ suggests, beyond doubt.

    Pairs are looked at because they score high, so some chance sharing is left even then.
    """
    is_little = robust < np.maximum(ibd / 3, _SEEMING_IBD)
    return is_little & (ibd - robust > np.maximum(4 * noise, _LEAST_GAP))


def _is_population(cluster: Relatedness, baseline: float) -> bool:
    ibd, robust = (float(np.median(cluster.ibd(row))) for row in (0, ROBUST))
    n_independent = len(np.unique(cluster.pairs)) / 2
    noise = float(np.median(cluster.robust_noise)) / np.sqrt(n_independent)
    return bool(is_ancestry(ibd, robust - baseline, noise))


def populations_in_sample(relatedness: Relatedness, baseline: float) -> list[np.ndarray]:
    """The samples of each cluster that only seems to be kin, among a random choice of pairs."""
    seeming = relatedness.only(
        (relatedness.ibd(0) > _SEEMING_IBD) & (relatedness.deviates(0) > _SEEMING_DEVIATE)
    )
    baseline = _usable(baseline, len(seeming.pairs), len(relatedness.pairs))
    found = (seeming.only(rows) for rows in clusters(seeming.pairs))
    return [np.unique(own.pairs) for own in found if _is_population(own, baseline)]


def populations_in_list(
    scorer: PairScorer, batch: PairBatch, name: str, baseline: float, n_comparisons: int
) -> list[np.ndarray]:
    """The same among the pairs that a search found. It costs nothing unless they form clusters."""
    pairs = batch.pairs[np.lexsort(batch.pairs.T)]
    found = clusters(pairs)[:_MOST_CLUSTERS]
    if not found or scorer.is_in_doubt(batch.population):
        return []
    rng = np.random.default_rng(0)
    chosen = [rng.permutation(rows)[:_PAIRS_PER_CLUSTER] for rows in found]
    owner = np.repeat(np.arange(len(chosen)), list(map(len, chosen)))
    some_pairs = PairBatch(batch.population, pairs[np.hstack(chosen)])
    relatedness = listed_relatedness(scorer, some_pairs, [(name, "U")])
    baseline = _usable(baseline, len(pairs), n_comparisons)
    return [
        np.unique(pairs[rows])
        for number, rows in enumerate(found)
        if _is_population(relatedness.only(owner == number), baseline)
    ]


def _usable(baseline: float, n_seeming: int, n_pairs: int) -> float:
    return min(baseline, 0.0) if n_seeming < _LOCAL_SHARE * n_pairs else 0.0


def describe_structure(groups: list[np.ndarray], ids: np.ndarray) -> str:
    examples = "; ".join(some(ids[group], 3) for group in groups[:3])
    return (
        "The samples show population structure: whole groups resemble one another as kin would, "
        f"but through shared ancestry and not close descent ({examples}). Pooled allele "
        "frequencies would make false kin of them. Name the sample column that holds their "
        "populations with --population, or analyse each population on its own."
    )
