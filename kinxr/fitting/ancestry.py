"""The ancestry of the reference samples, which must be told from their families.

Both make groups of samples alike. Only ancestry makes a group's members homozygous too, and does so
at just the loci where the others' frequencies differ. A faulty plate or a varying rate of some
allele does the like, and is treated the same.
"""

from collections.abc import Iterator

import numpy as np

from kinxr.fitting.components import principal_components
from kinxr.fitting.relatives import clear_kinship, connected_sets
from kinxr.fitting.residuals import Residuals
from kinxr.models.settings import (
    FAMILY_HOMOZYGOSITY,
    LEVEL,
    NEGLIGIBLE,
    PEDIGREE_REACH,
    STANDARD_ERRORS,
)

_MOST_GROUPS = 64


def find_ancestry(
    residuals: Residuals, weights: np.ndarray, n_components: int | None, seed: int
) -> np.ndarray:
    """(samples, components) whose products are the kinships that ancestry gives."""
    ancestry = np.zeros((len(weights), 0), np.float32)
    if n_components == 0:
        return ancestry
    # Relatives are first told without ancestry, and that takes in some who only share it.
    for _ in range(2):
        left_out = clear_kinship(residuals, ancestry, robust=True) > 0
        np.fill_diagonal(left_out, True)
        kinship = np.where(left_out, ancestry @ ancestry.T, residuals.kinship)
        ancestry = principal_components(kinship, weights * residuals.quality, n_components, seed)
        if n_components is None and ancestry.size:
            ancestry = ancestry[:, _are_ancestry(residuals, weights, ancestry)]
        if not ancestry.size:
            break
    if n_components:
        return ancestry
    return np.column_stack([ancestry, *_outsiders(residuals, weights, ancestry)])


def _are_ancestry(residuals: Residuals, weights: np.ndarray, components: np.ndarray) -> np.ndarray:
    slopes, errors = np.array([homozygosity_slope(residuals, weights, x) for x in components.T]).T
    squares, (share, se) = components.astype(float) ** 2, residuals.deficits
    stakes, strengths = squares * weights[:, None], weights @ squares
    # No one can lack more heterozygotes through ancestry than it lacks in all.
    left = share[:, None] - np.cumsum(squares, axis=1) + (1 - FAMILY_HOMOZYGOSITY) * squares
    is_possible = (stakes * left).sum(axis=0) > -2 * np.sqrt(se**2 @ stakes**2)
    is_possible |= (stakes * squares).sum(axis=0) < NEGLIGIBLE * strengths
    is_possible &= np.maximum(slopes + 2 * errors, -slopes) > FAMILY_HOMOZYGOSITY

    sizes = np.abs(components) * weights[:, None]
    links = clear_kinship(residuals, components)
    is_beyond_kin = strengths**2 > PEDIGREE_REACH * (sizes * (links @ sizes)).sum(axis=0)

    evidence = (slopes - FAMILY_HOMOZYGOSITY) / errors
    pooled = np.cumsum(evidence / errors) / np.sqrt(np.cumsum(errors**-2))
    is_shown = evidence > STANDARD_ERRORS
    is_shown[: pooled.argmax() + 1] |= pooled.max() > STANDARD_ERRORS
    return is_possible & (is_beyond_kin | is_shown)


def _outsiders(
    residuals: Residuals, weights: np.ndarray, ancestry: np.ndarray
) -> Iterator[np.ndarray]:
    """Groups too small to make a component, whose members are as homozygous as they are alike."""
    links = clear_kinship(residuals, ancestry)
    pairs = np.argwhere(np.triu(links > 0) & (clear_kinship(residuals, ancestry, robust=True) == 0))
    own = residuals.deficits.share - (ancestry**2).sum(axis=1)
    own -= max(float(np.median(own)), 0)
    kinship, errors = links[*pairs.T], residuals.deficits.se[pairs]
    is_level = (
        np.abs(own[pairs] - kinship[:, None]) < STANDARD_ERRORS * errors + kinship[:, None] / 4
    )
    pairs = pairs[(is_level & (own[pairs] > STANDARD_ERRORS * errors)).all(axis=1)]
    if not len(pairs):
        return
    sets = connected_sets(pairs, len(own))
    sizes = np.bincount(sets)
    for number in np.argsort(-sizes, kind="stable")[: min((sizes > 1).sum(), _MOST_GROUPS)]:
        members = np.flatnonzero(sets == number)
        alike = links[np.ix_(members, members)][np.triu_indices(len(members), 1)]
        # Inbred sibs are alike and homozygous too, but more alike than that.
        most = own[members].mean() + 2 * np.linalg.norm(residuals.deficits.se[members]) / len(
            members
        )
        if not 0 < np.median(alike) < most:
            continue
        component = (sets == number) * np.sqrt(np.median(alike), dtype="f4")
        slope, error = homozygosity_slope(residuals, weights, component)
        # How many sets of relatives would by chance be of samples that are all this homozygous.
        by_chance = np.count_nonzero(links) / 2 * np.mean(own >= own[members].min()) ** len(members)
        evidence = (slope - FAMILY_HOMOZYGOSITY) / error
        if evidence > (-2 if by_chance < LEVEL else STANDARD_ERRORS):
            yield component


def homozygosity_slope(
    residuals: Residuals, weights: np.ndarray, component: np.ndarray
) -> tuple[float, float]:
    """The homozygosity at a component's loci, over what ancestry would give, and its error."""
    shares = (weights / weights.sum()).astype(np.float32)
    mean_square = shares @ component**2
    # Under random mating, those far out on a bell-shaped component had both parents far out and
    # so are homozygous anyway. Then only the average over all samples shows anything.
    bell = min(2 * mean_square**2 / max(shares @ (component**2 - mean_square) ** 2, 1e-30), 1)
    members = slice(None) if component.all() else np.flatnonzero(component)
    x, quality, own = component[members], residuals.quality[members], weights[members]
    pulls = (own * x / ((own * quality) @ x**2)).astype(np.float32)
    stakes = (own * quality**2 * ((1 - bell) * x**2 + bell * mean_square)).astype(np.float32)

    locus, sensitivity, copies = (
        residuals.locus,
        residuals.sensitivity,
        residuals.copies[:, members],
    )
    loadings = copies @ pulls
    # A locus that lacks heterozygotes has large loadings on anything, so they are standardised.
    spread = np.einsum("rs,rs,s->r", residuals.copies, residuals.copies, shares)
    spread = np.bincount(locus, spread - mean_square * loadings**2)
    spread = np.maximum(spread, spread.mean() / 2)
    scale = 2 * spread * max(residuals.sureness.mean(), 1e-6)
    squares = np.bincount(locus, loadings**2) / scale

    # Each member's pairing, times the standardised square as it would be without that member.
    pairing = residuals.pairing[:, members]
    usual = pairing.sum(axis=0) / np.float32(sensitivity.sum())
    product = (pairing - np.outer(sensitivity.astype(np.float32), usual))[locus]
    by_row = loadings**2 * (product @ stakes)
    product *= copies
    by_row -= 2 * loadings * (product @ (stakes * pulls))
    product *= copies
    by_row += product @ (stakes * pulls**2)
    by_locus = np.bincount(locus, by_row) / scale
    by_locus += squares / spread * np.bincount(locus, product @ (stakes * shares[members]))

    mean = np.average(squares, weights=sensitivity + 1e-12)
    signal = sensitivity @ (squares - mean) ** 2 / max(mean, 1) ** 2
    expected = max(signal * (stakes @ (x * (1 - pulls * x * quality)) ** 2), 1e-30)
    return by_locus.sum() / expected, max(by_locus.std() * len(by_locus) ** 0.5 / expected, 1e-9)
