"""How noisy each sample's evidence is, and what follows if that goes with a trait."""

from dataclasses import dataclass

import numpy as np

from kinxr.association.null_model import NullModel
from kinxr.association.weights import StateWeights
from kinxr.cohorts.evidence_reader import EvidenceBlock, Kind
from kinxr.kernels.association.state_weights import filled_doses
from kinxr.messages import KinxrError
from kinxr.models.settings import STANDARD_ERRORS

_MOST_CALLS, _VARIANTS, _HARMLESS = 2**21, (16, 256), 0.05


def first_variants(evidence: StateWeights, samples: np.ndarray) -> EvidenceBlock | None:
    """None if there are no likelihoods or posteriors, or too few variants to judge by."""
    variants = evidence.variants[: np.clip(_MOST_CALLS // len(samples), *_VARIANTS)]
    variants = variants[~evidence.is_sex_linked(variants)]
    if len(variants) < _VARIANTS[0] or min(evidence.reader.readers) > Kind.POSTERIORS:
        return None
    return evidence.read(variants, samples)


@dataclass(frozen=True)
class Noise:
    """That of a scan's ``first_variants``."""

    doubts: np.ndarray
    """(2, samples): the variances of the calls in each half of them, given the covariates."""
    design: np.ndarray
    pull: float
    """The mean r² of the noise with the dosages of posteriors that keep their prior."""

    @classmethod
    def of(
        cls, evidence: StateWeights, block: EvidenceBlock, samples: np.ndarray, design: np.ndarray
    ) -> "Noise":
        codes = np.arange(float(evidence.n_states))
        parts = [
            filled_doses(
                strip.weights, strip.called, np.tile(codes, (len(strip.scales), 1, 1)), True
            )
            for strip in evidence.strips(block, samples, np.empty((0, len(samples))))
        ]
        doses, doubts = (np.vstack(own)[:, 0] for own in zip(*parts, strict=True))
        # Carriers are in more doubt than others, so a variant's own doubt must not judge it.
        halves = _adjusted(np.array([doubts[1::2].sum(axis=0), doubts[::2].sum(axis=0)]), design)
        pulls = np.einsum("vs,vs->v", _adjusted(doses, design), halves[np.arange(len(doses)) % 2])
        pulls = pulls[(block.kinds == Kind.POSTERIORS) & (not evidence.replaces_prior)]
        return cls(halves, design, np.mean(pulls**2) - 1 / len(samples) if len(pulls) else 0.0)

    def _deviate(self, values: np.ndarray) -> float:
        return float(np.mean(self.doubts @ _adjusted(values, self.design)) * len(values) ** 0.5)

    def check(self, name: str, null: NullModel) -> None:
        """A prior that does not fit the cohort pulls a noisy sample's dosages further than a clean
        one's, at every variant. Stop if that would raise the mean χ² by more than a little."""
        chi2 = self._deviate(null.fit.pull) ** 2
        if chi2 > STANDARD_ERRORS**2 and chi2 * self.pull > _HARMLESS:
            raise KinxrError(
                f"The posteriors are noisier in some samples, and that goes with {name}. Their "
                "prior pulls those samples further, which would pass for associations. Say what "
                "the caller's prior was with --stated-prior (flat, cohort or its values), so that "
                "it is fitted again, or add the batch or depth with --covariate."
            )

    def loosens(self, null: NullModel) -> bool:
        """Whether the samples with large residuals are plainly the noisier ones."""
        return self._deviate(null.fit.excess) > STANDARD_ERRORS


def _adjusted(rows: np.ndarray, design: np.ndarray) -> np.ndarray:
    rows = rows - rows @ design.T @ design / design.shape[1]
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(1e-6)
