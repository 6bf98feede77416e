"""Whether missing heterozygotes belong to the loci, as null alleles, or to the samples."""

import numpy as np

from kinxr.execution.runner import run_tasks
from kinxr.fitting.terms.relatives import FIRST_DEGREE
from kinxr.fitting.terms.residuals import Residuals
from kinxr.models.deficits import SUMS, Deficits
from kinxr.models.deviations import blocks_of, deviations
from kinxr.models.individuals import IndividualGenotypes
from kinxr.models.settings import STANDARD_ERRORS


def locus_deficits(source: IndividualGenotypes, samples: np.ndarray, links: np.ndarray) -> Deficits:
    """Among some samples with this clear kinship."""
    # Only full sibs and duplicates have whole genotypes in common.
    weights = 1 / (1 + np.square(2 * links * (links > FIRST_DEGREE)).sum(axis=1))
    sums, blocks = np.zeros((SUMS, len(source.n_alleles))), blocks_of(source)
    shared = (source, samples, weights)
    for at, part in run_tasks("Looking for null alleles", _sum_block, shared, blocks):
        sums[:, blocks[at]] = part
    bias = np.average(source.individuals.only(samples).homozygosity_bias, weights=weights)
    return Deficits.of(sums, bias)


def _sum_block(
    shared: tuple[IndividualGenotypes, np.ndarray, np.ndarray], block: slice
) -> np.ndarray:
    source, samples, weights = shared
    sums = np.zeros((SUMS, block.stop - block.start))
    for own in deviations(source, samples, block):
        sums[:, own.places - block.start] = own.locus_sums(weights)
    return sums


def split_deficit(of_samples: Deficits, of_loci: Deficits) -> float:
    """The mean share of heterozygotes that is missing through the samples, and not the loci.

    Neither part can be negative, so each is at least its height above the best samples or loci.
    What all samples and all loci lack alike is the samples'.
    """
    of_samples, of_loci = of_samples.calibrated(), of_loci.calibrated()
    if not (total := max(of_samples.mean, of_loci.mean)):
        return 0.0
    nulls = of_loci.headroom
    nulls *= min(total / max(of_samples.headroom + nulls, 1e-12), 1)
    return (total - nulls) / (1 - nulls)


def null_frequencies(deficits: Deficits, through_samples: float) -> np.ndarray:
    """A null allele of frequency r hides 2r / (1 + r) of the heterozygotes among the calls."""
    shares = deficits.calibrated().beyond(through_samples).shrunk()
    return np.minimum(shares / (2 - shares), 0.9)


def lie_in_runs(residuals: Residuals) -> bool:
    """Whether samples lack heterozygotes along stretches of neighbouring loci, as inbred ones do.

    Dropout strikes each locus on its own. Loci that are in no order show nothing.
    """
    lacking, sensitivity = residuals.deficits.share.clip(0, 1), residuals.sensitivity
    usual = residuals.pairing.mean(axis=1, keepdims=True) - lacking.mean() * sensitivity[:, None]
    own = residuals.pairing - usual.astype("f4") - np.outer(sensitivity, lacking).astype("f4")
    products = np.einsum("ls,ls->s", own[1:], own[:-1]) / (
        sensitivity[1:] @ sensitivity[:-1] + 1e-12
    )
    # Disequilibrium makes neighbours alike in everyone, so only the slope over samples counts.
    expected = lacking * (1 - lacking) * residuals.quality**2
    expected -= expected.mean()
    slope = expected @ products / max(expected @ expected, 1e-12)
    error = np.linalg.norm(expected * (products - products.mean() - slope * expected))
    return bool(slope > max(0.5, STANDARD_ERRORS * error / max(expected @ expected, 1e-12)))
