"""Each allele's mean frequency and its slopes on the components of ancestry."""

from dataclasses import dataclass, replace

import numpy as np

from kinxr.execution.chunks import split_along_chunks
from kinxr.execution.runner import run_tasks
from kinxr.models.deviations import allele_weights, blocks_of, copy_variance, deviations
from kinxr.models.individuals import IndividualGenotypes

_RUN_SAMPLES = 4096


@dataclass(frozen=True)
class Design:
    """Each sample's weight, and components with mean 0, variance 1 and no correlation."""

    weights: np.ndarray
    ancestry: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray, quality: np.ndarray, columns: np.ndarray) -> "Design":
        """Each column adds what the earlier ones lack, if anything. Good samples count for more."""
        shares = weights * quality / (weights @ quality)
        kept, n_kept = np.ones((columns.shape[1] + 1, len(weights))), 1
        for column in columns.T.astype(float):
            own = column - kept[:n_kept] @ (shares * column) @ kept[:n_kept]
            if shares @ own**2 > 1e-8 * (shares @ column**2):
                kept[n_kept], n_kept = own / np.sqrt(shares @ own**2), n_kept + 1
        return cls(weights, kept[1:n_kept].T.copy())


@dataclass(frozen=True)
class Regression:
    means: np.ndarray
    slopes: np.ndarray
    """Shrunk by the share of them that is noise."""
    leverage: np.ndarray
    """That of the mean, then of each component."""

    def applied_to(self, source: IndividualGenotypes, design: Design) -> IndividualGenotypes:
        individuals = replace(source.individuals, ancestry=design.ancestry, leverage=self.leverage)
        return replace(
            source, frequencies=self.means[None], slopes=self.slopes, individuals=individuals
        )


def regress(source: IndividualGenotypes, design: Design, is_stated: bool) -> Regression:
    """``source`` has the frequencies of all its samples pooled, or stated ones that are kept."""
    pooled, blocks = source.frequencies[0], blocks_of(source)
    shifts = np.zeros((*pooled.shape, design.ancestry.shape[1] + 1))
    sureness = np.zeros(len(pooled))
    for at, part in run_tasks("Fitting frequencies", _regress_block, (source, design), blocks):
        shifts[blocks[at]], sureness[blocks[at]] = part
    total = design.weights.sum()
    if is_stated or design.weights.min() == 1:
        means = pooled
    else:  # an allele that was seen keeps a frequency
        means = np.maximum(pooled + shifts[..., 0], np.minimum(pooled, 1 / (2 * total)) / 2)
        means /= np.maximum(means.sum(axis=1, keepdims=True), 1e-300)
    weights = allele_weights(pooled) * sureness[:, None]
    observed = np.einsum("la,lak->k", weights, shifts[..., 1:] ** 2)
    noise = (allele_weights(pooled) * copy_variance(pooled))[sureness > 0].sum() / (4 * total)
    signal = np.maximum(1 - noise / np.maximum(observed, 1e-300), 0)
    worth = total * np.average(sureness, weights=copy_variance(pooled).sum(axis=1) + 1e-12)
    leverage = np.append(not is_stated, signal) / max(worth, 1)
    return Regression(means, shifts[..., 1:] * signal, leverage)


def _regress_block(
    shared: tuple[IndividualGenotypes, Design], block: slice
) -> tuple[np.ndarray, np.ndarray]:
    """One step of Newton's method, which is exact for sure calls; and how sure each locus's are."""
    source, design = shared
    pooled = source.frequencies[0, block]
    columns = np.column_stack([np.ones(len(design.weights)), design.ancestry])
    sums, sureness = np.zeros((*pooled.shape, columns.shape[1])), np.zeros(len(pooled))
    counted = np.flatnonzero(design.weights)
    for run in split_along_chunks(counted, source.genotypes.reader.chunks[1], _RUN_SAMPLES):
        weighted = (columns[run] * design.weights[run, None] / design.weights.sum()).astype("f4")
        for own in deviations(source, run, block):
            # A call's residuals sum to 0, which gives those of the last allele.
            rows, last = own.places - block.start, own.n_alleles - 1
            found = own.residuals(last).reshape(-1, len(run)) @ weighted
            sums[rows, :last] += (found := found.reshape(len(rows), last, columns.shape[1]))
            sums[rows, last] -= found.sum(axis=1)
            sureness[rows] += own.measure("reliability") @ weighted[:, 0].copy()
    most = (allele_weights(pooled) * copy_variance(pooled)).sum(axis=1)
    sureness = (sureness / (most + 1e-12)).clip(0, 1)
    # One sample's worth of doubt keeps a locus with hardly any evidence where it is.
    return sums / (2 * np.minimum(sureness + 1 / design.weights.sum(), 1))[:, None, None], sureness
