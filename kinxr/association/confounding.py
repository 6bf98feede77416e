"""Whether posteriors, taken as they are, would make a scan find what is not there.

A prior that does not fit the cohort pulls a noisy sample's dosages further than a clean one's, at
every variant. If noise goes with the trait, so then do the dosages.
"""

import numpy as np

from kinxr.association.null_model import NullModel
from kinxr.association.weights import StateWeights
from kinxr.cohorts.evidence_reader import Kind
from kinxr.messages import KinxrError
from kinxr.models.settings import STANDARD_ERRORS

_MOST_CALLS, _VARIANTS, _HARMLESS = 2**21, (16, 256), 0.05


def check_posteriors(
    evidence: StateWeights, samples: np.ndarray, nulls: dict[str, NullModel]
) -> None:
    """Stop if the noise of the first variants would raise their mean χ² by more than a little."""
    if evidence.replaces_prior or Kind.POSTERIORS not in evidence.reader.readers:
        return
    variants = evidence.variants[: np.clip(_MOST_CALLS // len(samples), *_VARIANTS)]
    variants = variants[evidence.sex_chromosomes.chromosome[variants] < 0]
    if len(variants) < _VARIANTS[0]:
        return
    block, states = evidence.read(variants, samples), np.arange(evidence.n_states)
    parts = [
        (means := states @ strip.weights, states**2 @ strip.weights - means**2, strip.called > 0)
        for strip in evidence.strips(block, samples, np.empty((0, len(samples))))
    ]
    is_posterior = block.kinds == Kind.POSTERIORS
    doses, doubts, called = (np.vstack(own)[is_posterior] for own in zip(*parts, strict=True))
    doses = np.where(
        called, doses, doses.sum(axis=1, keepdims=True) / called.sum(1, keepdims=True).clip(1)
    )
    design = next(iter(nulls.values())).model.design

    def adjusted(rows: np.ndarray) -> np.ndarray:
        rows = rows - rows @ design.T @ design / len(samples)
        return rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(1e-6)

    # Carriers are in more doubt than others, so a variant's own doubt must not judge it.
    noise = adjusted(np.array([doubts[1::2].sum(axis=0), doubts[::2].sum(axis=0)]))
    pulls = np.concatenate([adjusted(doses[half::2]) @ own for half, own in enumerate(noise)])
    pull = np.mean(pulls**2) - 1 / len(samples) if len(pulls) else 0.0
    for name, null in nulls.items():
        chi2 = len(samples) * np.mean((noise @ adjusted(null.fit.pull)) ** 2)
        if chi2 > STANDARD_ERRORS**2 and chi2 * pull > _HARMLESS:
            raise KinxrError(
                f"The posteriors are noisier in some samples, and that goes with {name}. Their "
                "prior pulls those samples further, which would pass for associations. Say what "
                "the caller's prior was with --stated-prior (flat, cohort or its values), so that "
                "it is fitted again, or add the batch or depth with --covariate."
            )
