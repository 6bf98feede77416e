"""The scales on which files write likelihoods and posteriors, and what a user says of them.

Evidence is stored as linear values. NaN marks a state that does not exist for a call, and a call
with no positive value is missing.
"""

from dataclasses import dataclass

import numpy as np

from kinxr.checks import choose
from kinxr.messages import KinxrError
from kinxr.schema import LIKELIHOODS, POSTERIORS

VARIABLES = {"likelihood": LIKELIHOODS, "posterior": POSTERIORS}
# The natural log of the ratio that one unit stands for.
_LOG_SCALES = {"log10": np.log(10), "ln": 1.0, "phred": -np.log(10) / 10}
SCALES = ("linear", *_LOG_SCALES)


@dataclass
class Encoding:
    """What the user says of a file's evidence. None leaves it to the format and the values."""

    field: str | None = None
    scale: str | None = None
    evidence: str | None = None
    keep_filtered: bool = False
    allow_absent_chunks: bool = False

    def __post_init__(self) -> None:
        for name, choices in (("scale", SCALES), ("evidence", tuple(VARIABLES))):
            if getattr(self, name) is not None:
                setattr(self, name, choose(name, getattr(self, name), choices))

    @property
    def describes_values(self) -> bool:
        """Whether it says anything that a file of hard calls alone could not use."""
        return any((self.field, self.scale, self.evidence))


def to_linear(values: np.ndarray, scale: str, kind: str) -> np.ndarray:
    """Values on any scale as linear ones, along the last axis. Linear values are left alone."""
    if scale == "linear":
        return values
    logs = values * values.dtype.type(_LOG_SCALES[scale])
    states = np.moveaxis(logs, -1, 0)
    peak = states[0].copy()
    for state in states[1:]:  # NumPy reduces a short last axis slowly
        np.fmax(peak, state, out=peak)
    with np.errstate(invalid="ignore"):
        linear = np.exp(logs - peak[..., None])
    if kind == "posterior":
        linear /= np.where(np.isnan(peak), 1, np.nansum(linear, axis=-1))[..., None]
        # Zeros throughout cannot be the logs of probabilities; callers write them for no data.
        linear[~(np.abs(values) > 0).any(axis=-1)] = np.nan
    return linear


def posterior_scale(values: np.ndarray, place: str) -> str | None:
    """The scale on which (calls, states) values are probabilities, or None if all are blank."""
    values = values[(np.abs(values) > 0).any(axis=1)].astype(np.float64)
    if not len(values):
        return None
    best_is_zero = np.nanmin(np.abs(values), axis=1) == 0
    totals = np.nansum(values, axis=1)
    if np.mean(np.abs(totals - 1) < 0.05) > 0.5:
        return "linear"
    if np.nanmax(values) <= 0:
        errors = {
            scale: np.abs(np.nansum(np.exp(values * _LOG_SCALES[scale]), axis=1) - 1).mean()
            for scale in ("log10", "ln")
        }
        # Where every call is near certain both fit, and VCF has no natural logs.
        if errors["log10"] < min(0.05, errors["ln"] + 1e-3):
            return "log10"
        if errors["ln"] < 0.02:
            return "ln"
    elif np.nanmin(values) >= 0 and np.nanmax(values) > 1:
        sums = np.nansum(np.exp(values * _LOG_SCALES["phred"]), axis=1)
        fits = (np.abs(sums - 1) < 0.15) | (best_is_zero & (np.sum(values == 0, axis=1) == 1))
        is_percent = np.all(np.abs(totals - 100) <= 2)
        if np.mean(fits) > 0.8 and not is_percent:
            return "phred"
    raise unknown_scale(values[0], place)


def likelihood_scale(values: np.ndarray, usual: str, place: str) -> str | None:
    """A format's usual scale, once (calls, states) values agree with it. None if all are blank."""
    values = values[(np.abs(values) > 0).any(axis=1)]
    if not len(values):
        return None
    has_negatives = bool(np.nanmin(values) < 0)
    is_fractional = usual == "phred" and np.nanmax(values) <= 1 and bool(np.any(values % 1 > 0))
    if has_negatives != (usual == "log10") or is_fractional:
        raise unknown_scale(values[0], place)
    return usual


def unknown_scale(call: np.ndarray, place: str) -> KinxrError:
    shown = ",".join(f"{value:g}" for value in call[~np.isnan(call)][:10])
    return KinxrError(
        f"{place} has values such as {shown}, whose scale cannot be determined. State it with "
        f"--scale ({', '.join(SCALES)}), and with --evidence if they are of another kind."
    )
