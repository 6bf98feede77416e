"""Fitted models whose every value is stated, and cohorts that follow them."""

import numpy as np

from kinxr.models.settings import FREQUENCY_FLOOR
from tests.builders import cohort_of, model_of


def fitted_model(
    frequencies, dropout, inbreeding, ancestry=None, slopes=None, null=None, **options
):
    """For samples s0, s1, ... ``slopes`` are (loci, alleles, components)."""
    model, n = model_of(frequencies, **options), len(dropout)
    if null is not None:
        model = model.kin.with_null_alleles({f"v{locus}": own for locus, own in enumerate(null)})
    if ancestry is None:
        ancestry, slopes = np.zeros((n, 0)), np.zeros((*model["allele_frequency"].shape, 0))
    return model.assign(
        frequency_slope=(("variants", "alleles", "components"), slopes),
        component_leverage=("components", np.zeros(ancestry.shape[1])),
        sample_id=("samples", [f"s{sample}" for sample in range(n)]),
        sample_ancestry=(("samples", "components"), ancestry),
        sample_homozygosity=("samples", dropout + inbreeding),
        sample_dropout=("samples", dropout),
        sample_inbreeding=("samples", inbreeding),
        sample_contaminated=("samples", np.zeros(n, bool)),
        sample_weight=("samples", np.ones(n)),
        sample_population=("samples", [""] * n),
        sample_fingerprint=(("samples", "digests"), np.empty((n, 0), np.uint8)),
        marker_id=("markers", np.empty(0, object)),
        variant_reference=("variants", np.ones(len(frequencies), bool)),
    ).assign_attrs(fitted=1, has_individuals=1, frequency_source="counted")


class Population:
    """Samples on a line between two ancestries. Sample 2i + 1 can be made kin to sample 2i."""

    def __init__(self, seed, n_samples, means, *, fst=0.0, dropout=0.0, inbreeding=0.0, null=0.0):
        self.rng = rng = np.random.default_rng(seed)
        self.means, self.null = means, rng.uniform(0, null, len(means))
        self.dropout, self.inbreeding = rng.uniform(0, [[dropout], [inbreeding]], (2, n_samples))
        self.ancestry = rng.choice([-1.0, -1, 0, 1, 1], (n_samples, int(fst > 0)))
        drifted = rng.gamma(means * (1 / fst - 1)) + 1e-9 if fst else means
        slopes = (drifted / drifted.sum(axis=1, keepdims=True) - means)[:, :, None]
        self.slopes = slopes[:, :, : int(fst > 0)]
        own = np.maximum(
            means[:, :, None] + self.slopes @ self.ancestry.T, FREQUENCY_FLOOR * means[:, :, None]
        )
        self.own = (own / own.sum(axis=1, keepdims=True)).swapaxes(1, 2)

    def model(self, **options):
        return fitted_model(
            self.means, self.dropout, self.inbreeding, self.ancestry, self.slopes, self.null,
            **options,
        )  # fmt: skip

    def cohort(self, kappas=(), missing=0.0):
        """The first pairs have these kappas. A shared copy is drawn with the same random number."""
        rng, (n_loci, n, n_alleles) = self.rng, self.own.shape
        chances = rng.random((n_loci, n, 2))
        for pair, (_, one, both) in enumerate(kappas):
            shared = rng.random((n_loci, 1)) < [one + both, both]
            chances[:, 2 * pair + 1][shared] = chances[:, 2 * pair][shared]
        is_inbred = rng.random((n_loci, n)) < self.inbreeding
        chances[is_inbred, 1] = chances[is_inbred, 0]
        null = self.null[:, None, None]
        bounds = self.own.cumsum(axis=2)[:, :, None, :-1]
        calls = (((chances - null) / (1 - null))[..., None] > bounds).sum(axis=3)
        calls = np.where(chances < null, -1, calls)
        calls = np.where(calls < 0, calls[..., ::-1], calls)
        kept = np.take_along_axis(calls, rng.integers(0, 2, (n_loci, n, 1)), axis=2)
        calls = np.where(rng.random((n_loci, n, 1)) < self.dropout[:, None], kept, calls)
        calls[rng.random((n_loci, n)) < missing] = -1
        return cohort_of(calls, [[f"a{allele}" for allele in range(n_alleles)]] * n_loci)


def snps(seed, n_loci, rarest=0.1):
    """(loci, 2) frequencies, with minor ones even on a log scale."""
    minor = np.exp(np.random.default_rng(seed).uniform(np.log(rarest), np.log(0.5), n_loci))
    return np.column_stack([1 - minor, minor])
