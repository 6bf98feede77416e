"""Weights from evidence that is one number for each call: a dosage or a copy number."""

import numpy as np

from kinxr.execution.reader import BlockReader
from kinxr.kernels.genotypes import SUM_TOLERANCE
from kinxr.messages import KinxrError
from kinxr.schema import ABSENT, MAX_STATES


def as_numbers(values: np.ndarray) -> np.ndarray:
    """Floats, with NaN where Zarr has a negative integer or a signalling NaN for no value."""
    with np.errstate(invalid="ignore"):
        known = values >= 0 if values.dtype.kind in "iu" else ~np.isnan(values)
        return np.where(known, values, np.nan).astype(np.float32)


def _between_states(values: np.ndarray, n_states: int) -> np.ndarray:
    """Weights on the two whole numbers around each value, which are its mean."""
    return np.maximum(1 - np.abs(values[..., None] - np.arange(n_states, dtype=np.float32)), 0)


def dosage_weights(
    dosages: np.ndarray, calls: np.ndarray | None, n_states: int, ids: np.ndarray
) -> np.ndarray:
    """(variants, samples, states) weights. Any hard calls show how many copies a sample has."""
    dosages, most = as_numbers(dosages), n_states - 1
    if (faulty := (dosages < -SUM_TOLERANCE) | (dosages > most + SUM_TOLERANCE)).any():
        variant, sample = np.argwhere(faulty)[0]
        raise KinxrError(
            f"{ids[variant]} has a dosage of {dosages[variant, sample]:g}, and a dosage counts "
            f"from 0 to {most} copies of an allele."
        )
    ploidy = np.full(dosages.shape, 2)
    if calls is not None:
        ploidy = np.where(calls[:, :, 0] >= 0, (calls != ABSENT).sum(axis=2), ploidy)
    ploidy = np.fmax(ploidy, np.ceil(dosages - SUM_TOLERANCE)).clip(max=most)  # males may count 2
    weights = _between_states(dosages.clip(0, ploidy), n_states)
    return np.where(np.arange(n_states) <= ploidy[..., None], weights, np.nan)


def survey_copy_numbers(reader: BlockReader, ids: np.ndarray) -> tuple[int, np.ndarray]:
    """How many states the copy numbers need, and which variants have any that is not whole."""
    highest, fractional = np.zeros(len(ids)), np.zeros(len(ids), dtype=bool)
    for rows, _, chunk in reader.each_chunk():
        values = np.nan_to_num(as_numbers(chunk))
        highest[rows] = np.maximum(highest[rows], values.max(axis=1))
        fractional[rows] |= (values % 1 > 0).any(axis=1)
    if highest.max() > MAX_STATES - 1:
        raise KinxrError(
            f"{ids[highest.argmax()]} has a copy number of {highest.max():g}, and the limit is "
            f"{MAX_STATES - 1}."
        )
    return int(np.ceil(highest.max())) + 2, fractional  # a doubtful call may have one more


def copy_number_weights(
    copies: np.ndarray, quality: np.ndarray | None, fractional: np.ndarray, n_states: int
) -> np.ndarray:
    """(variants, samples, states) weights, given the phred-scaled chance that a call is wrong.

    Such a call is taken to be out by one copy, and stays the likeliest however low its quality.
    """
    copies = as_numbers(copies).clip(0)
    weights = _between_states(copies, n_states)
    if quality is None:
        return weights
    wrong = np.nan_to_num(10 ** (as_numbers(quality) / -10)).clip(max=0.5) * ~fractional[:, None]
    beside = np.abs(copies[..., None] - np.arange(n_states)) == 1
    shares = wrong / np.maximum(beside.sum(axis=2), 1)
    return weights * (1 - wrong[..., None]) + beside * shares[..., None].astype(np.float32)
