"""How alike some pairs are when their genotypes are in doubt, from the linear part of their Λ."""

import numpy as np

from kinxr.kernels.jit import read_only
from kinxr.kernels.likeness import centred_tables
from kinxr.kernels.ratio_tables import log_ratio_tables
from kinxr.kinship.panel import STATE_ALLELES, Panel

_NEARLY_CERTAIN = 0.97


def is_in_doubt(panel: Panel, population: int) -> bool:
    """Whether the evidence tells clearly less than hard calls would."""
    if panel.weigher is None:
        return False
    most = np.maximum((panel.weigher.frequencies[population] > 0).sum(axis=1) - 1, 0).sum() / 2
    return bool(panel.outcomes.information[population].sum() < _NEARLY_CERTAIN * most)


def linear_likeness(
    panel: Panel, population: int, samples: np.ndarray, term: tuple[str, str]
) -> tuple[np.ndarray, np.ndarray]:
    """The (3, samples, samples) sums and the (2, moments) from which a ``Likeness`` is made.

    Shallow reads cannot give a measure that is robust to structure, so Λ's own stands in for it.
    """
    assert panel.weigher
    weigher, outcomes, n = panel.weigher, panel.outcomes, len(samples)
    freedom = np.maximum((weigher.frequencies[population] > 0).sum(axis=1) - 1, 1)
    score, variance = np.zeros((2, n, n))
    for block in panel.blocks:
        for strip in weigher.strips(population, block, samples):
            features, starts, constants = weigher.features(population, strip, (0, 1, 0))
            score += features.T @ features + (constants - 1).sum()
            totals = np.vstack([np.zeros(n), np.square(features).cumsum(axis=0)])
            information = np.diff(totals[starts], axis=0) + constants[:, None] - 1
            variance += information.T @ (information / freedom[strip.loci, None])
    moments = np.vstack([_moments(panel, population, own, term) for own in panel.blocks]).sum(0)
    units = moments[1] / max((outcomes.information[population] ** 2 / freedom).sum(), 1e-12)
    moments[2:] = 0, moments[1] / np.sqrt(max(units, 1e-12))
    sums = np.array([score * np.sqrt(units), score * np.sqrt(units), variance * units])
    return sums.round(6), np.array([moments, moments])  # no result is to depend on the blocks


def _moments(panel: Panel, population: int, block: slice, term: tuple[str, str]) -> np.ndarray:
    """Each locus's moments of Λ in unrelated pairs, over its classes of evidence."""
    outcomes = panel.outcomes
    cells = read_only(outcomes.pair_probability[population, outcomes.first_cells[block.start] :])
    sizes = read_only(outcomes.sizes[block])
    tables = log_ratio_tables(
        cells, sizes, np.array([[panel.kappas[name][block] for name in term]])
    )
    return centred_tables(tables, cells, sizes, STATE_ALLELES)[1][:, 0]
