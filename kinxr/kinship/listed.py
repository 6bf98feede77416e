"""Exact scores for a list of pairs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from kinxr.execution.budget import task_memory
from kinxr.execution.lazy import Lazy
from kinxr.execution.progress import steps
from kinxr.execution.runner import run_tasks
from kinxr.kernels.listed_pairs import add_pair_counts, add_pair_scores
from kinxr.kernels.sharing import pack_called
from kinxr.kinship.chance import Chances
from kinxr.kinship.emissions import WeighedStrip
from kinxr.kinship.join import Join
from kinxr.kinship.linked import Forward, linked_sums
from kinxr.kinship.panel import STATE_ALLELES, Panel
from kinxr.kinship.uncertain import differences, locus_ratios, related_names
from kinxr.models.likelihoods import STRIP_LOCI
from kinxr.models.ratios import combine_all, terms_of
from kinxr.models.weigher import Weigher
from kinxr.rates.sums import Walk

_MOST_SAMPLES = 8192
_MOST_PAIRS = 2**14
PAIR_COUNTS = ("n_loci", "n_mismatch", "n_incompatible")


@dataclass(frozen=True)
class Batch:
    """Pairs of one population, among few enough samples to read at once."""

    population: int
    pairs: np.ndarray

    def states(
        self, panel: Panel, blocks: list[slice]
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Each block, the samples' states, and the (2, pairs) columns of the pairs."""
        samples, columns = np.unique(self.pairs.T, return_inverse=True)
        for block in steps(blocks):
            yield block, panel.states(self.population, block, samples), columns.astype(np.uint32)


def population_of_pairs(join: Join, pairs: np.ndarray) -> np.ndarray:
    """Each pair's population, or -1 where its members have none in common."""
    first, second = join.population[pairs.T]
    return np.where(first == second, first, -1)


def batch_pairs(join: Join, pairs: np.ndarray) -> list[tuple[np.ndarray, Batch]]:
    """The pairs that can be scored, in batches that read few chunks, and their rows."""
    per_sample = 6 * join.block_bytes // 5
    most_samples = task_memory(_MOST_SAMPLES * per_sample, join.shared_bytes) // per_sample
    population = population_of_pairs(join, pairs)
    region = np.sort(pairs, axis=1) // (most_samples // 2)
    order = np.lexsort((pairs[:, 0], region[:, 1], region[:, 0], population))
    order = order[population[order] >= 0]
    batches = []
    while len(order):
        rows = order[:_MOST_PAIRS]
        rows = rows[population[rows] == population[rows[0]]]
        first_use = np.sort(np.unique(pairs[rows], return_index=True)[1])
        if len(first_use) > most_samples:
            rows = rows[: first_use[most_samples] // 2]
        batches.append((rows, Batch(int(population[rows[0]]), pairs[rows])))
        order = order[len(rows) :]
    return batches


def over_batches(
    description: str,
    function: Callable[[Panel, Batch], np.ndarray],
    join: Join,
    panel: Lazy[Panel],
    pairs: np.ndarray,
    n_rows: int,
) -> np.ndarray:
    """The (rows, pairs) results of ``function(panel, batch)``, or NaN across populations."""
    results, batches = np.full((n_rows, len(pairs)), np.nan), batch_pairs(join, pairs)
    for position, result in run_tasks(description, function, panel, [own for _, own in batches]):
        results[:, batches[position][0]] = result
    return results


def score_pairs(
    join: Join, panel: Lazy[Panel], pairs: np.ndarray, n_ratios: int
) -> tuple[np.ndarray, np.ndarray]:
    """Scores in double precision, and counts in the order of ``PAIR_COUNTS``.

    The scores are each test's Λ, then the first's ordinary Λ if those are linked, then the log of
    its tail probability if it is against U.
    """
    scores = np.full((n_ratios + 1 + join.linked, len(pairs)), np.nan)
    counts = np.zeros((len(PAIR_COUNTS), len(pairs)), dtype=np.int32)
    batches = batch_pairs(join, pairs)
    costs = [len(rows) for rows, _ in batches]
    tasks = [batch for _, batch in batches]
    for position, result in run_tasks(
        "Scoring", _score_batch, panel, tasks, costs=costs, resumable=True
    ):
        rows = batches[position][0]
        scores[:, rows], counts[:, rows] = result
    return scores, counts


def _score_batch(panel: Panel, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    counts = np.zeros((len(PAIR_COUNTS), len(batch.pairs)), dtype=np.int32)
    chances = None
    if panel.ratios[0].is_against_unrelated:
        chances = Chances(panel, batch.population, len(batch.pairs))
    if panel.weigher:
        sums = _sum_likelihoods(panel, panel.weigher, batch, counts, chances)
    else:
        sums = _sum_calls(panel, batch, counts, chances)
    scores = np.where(counts[0] > 0, combine_all(panel.ratios, sums), np.nan)
    log_tails = np.full(len(batch.pairs), np.nan)
    if chances:
        log_tails = chances.log_tails(scores[0], batch.states(panel, panel.blocks))
    if panel.walks:
        sums, _ = linked_sums(panel, batch.population, batch.pairs, terms_of(panel.ratios))
        scores = np.vstack([combine_all(panel.ratios, sums), scores[0]])
    return np.vstack([scores, log_tails]), counts


def _sum_calls(
    panel: Panel, batch: Batch, counts: np.ndarray, chances: Chances | None
) -> np.ndarray:
    """The (terms, pairs) ordinary Λ. The counts and the chances are gathered on the way."""
    terms = terms_of(panel.ratios)
    sums = np.zeros((len(terms), len(batch.pairs)))
    for block, states, columns in batch.states(panel, panel.blocks):
        tables = panel.tables(batch.population, block, terms)
        add_pair_scores(sums, tables, panel.n_states(block), states, columns)
        add_pair_counts(counts, states, columns, STATE_ALLELES)
        if chances:
            chances.add(block, states, columns)
    return sums


def _sum_likelihoods(
    panel: Panel, weigher: Weigher, batch: Batch, counts: np.ndarray, chances: Chances | None
) -> np.ndarray:
    """As ``_sum_calls``. Genotypes are compared only where both members' are sure."""
    terms, population = terms_of(panel.ratios), batch.population
    samples, columns = np.unique(batch.pairs.T, return_inverse=True)
    columns, walk = np.ascontiguousarray(columns, np.uint32), Walk.independent(STRIP_LOCI)
    products = {name: Forward(walk, len(batch.pairs)) for name in related_names(terms)}
    n_loci, information = np.zeros_like(counts[0]), np.zeros((2, len(samples)))
    for block in steps(panel.blocks):
        called = []
        for strip in weigher.strips(population, block, samples):
            for name, product in products.items():
                ratios = locus_ratios(panel, population, strip, name, columns)
                product.add(ratios[None], slice(len(ratios)), WeighedStrip.period)
            add_pair_counts(counts, weigher.sure_states(population, strip), columns, STATE_ALLELES)
            n_loci += np.bitwise_count(np.bitwise_and(*pack_called(strip.called)[0, columns]))
            called.append(strip.called)
            if chances:
                own = (population, strip.loci)
                typical = panel.outcomes.information[own] * weigher.heterozygosity[own]
                information += [weigher.information(population, strip), typical @ strip.called]
        if chances:
            chances.add(block, np.vstack(called), columns)
    counts[0] = n_loci
    if chances:
        found, typical = information.round(6)  # so that no result depends on the order of the sums
        chances.scale((found / np.maximum(typical, 1e-6))[columns].prod(axis=0))
    logs = {name: product.log_ratio() for name, product in products.items()}
    return differences(logs, terms, (len(batch.pairs),))
