"""Counting the calls that cannot be scored, so that none is dropped in silence."""

from collections.abc import Sequence

import numpy as np

from kinxr.cohorts.counts import CallCounts, Genotypes, Tally
from kinxr.execution.lazy import Lazy, call
from kinxr.execution.reader import read_text
from kinxr.execution.runner import compute, persist
from kinxr.kernels.evidence.calls import CALL_KINDS
from kinxr.messages import KinxrError, counted, notice, some
from kinxr.models.genotypes import LazyGenotypes
from kinxr.models.ratios import Ratio
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.scorer import PairScorer

_REASONS = {
    "half_calls": "half call",
    "haploid_calls": "haploid call",
    "calls_without_frequency": "call with an allele that has no frequency",
}


def scorer_and_counts(
    aligned: AlignedCohort, ratios: Sequence[Ratio], samples: np.ndarray
) -> tuple[Lazy[PairScorer], CallCounts]:
    """A scorer that is ready for use, and the counts of what it scores in some samples."""
    for_rates = ratios[0].is_against_unrelated or aligned.linked
    scorer = aligned.lazy_scorer(ratios, for_rates=for_rates)
    tally = Tally.among(aligned.population, samples)
    if aligned.linked:
        scorer = persist("Counting alleles", scorer)
    else:  # where a model is counted in these samples, this is the same pass
        lazy = (scorer, aligned.genotypes.counting(tally).counts)
        scorer, counts = persist("Counting alleles", lazy)
        if call(_scores_all, scorer, counts).compute():
            return scorer, counts.compute()
    return scorer, compute("Checking calls", as_scored(aligned, scorer).counting(tally).counts)[0]


def as_scored(aligned: AlignedCohort, scorer: Lazy[PairScorer]) -> LazyGenotypes:
    """The genotypes without any loci that were pruned, or alleles that have no frequency."""
    return LazyGenotypes(call(_genotypes_of, scorer), aligned.reader, aligned.loci)


def _genotypes_of(scorer: PairScorer) -> Genotypes:
    return scorer.genotypes


def _scores_all(scorer: PairScorer, counts: CallCounts) -> bool:
    for loci, states, _ in counts.by_size():
        size = states.shape[-1] - 1
        alike = scorer.first_cells[loci, None] + np.arange(size) * (size + 1)
        is_impossible = scorer.model.pair_probability[: len(states), alike, 0] == 0
        if (is_impossible & states[:, 0, :, 1:].astype(bool)).any():
            return False
    return True


def report_calls(aligned: AlignedCohort, counts: CallCounts, samples: np.ndarray) -> dict[str, int]:
    """Give notice of the calls of some samples that are set aside, and count them for a result."""
    n_loci = n_monomorphic = 0
    for _, states, copies in counts.by_size():
        n_alleles = (states[..., 1:].sum(axis=(0, 1)) @ copies > 0).sum(axis=1)
        n_loci += int((n_alleles > 0).sum())
        n_monomorphic += int((n_alleles == 1).sum())
    if len(samples) and not n_loci:  # an empty list of pairs has no samples
        raise KinxrError("These samples have no diploid calls that kin finding can use.")
    empty = samples[(counts.n_called[samples] == 0) & (aligned.population[samples] >= 0)]
    kinds = dict(zip(CALL_KINDS, counts.kinds.tolist(), strict=True))
    attrs = {f"{kind}_calls": kinds[kind] for kind in CALL_KINDS[1:]} | {
        "calls_without_frequency": kinds["complete"] - int(counts.n_called.sum()),
        "loci": n_loci,
        "loci_left_out": aligned.cohort.sizes["variants"] - n_loci,
        "monomorphic_loci": n_monomorphic,
        "samples_without_calls": len(empty),
    }
    if aligned.linked:
        attrs["loci_pruned"] = len(aligned.loci) - len(counts.n_genotypes)
    reasons = [
        counted(attrs[key], reason, reason.replace("call", "calls", 1))
        for key, reason in _REASONS.items()
        if attrs[key]
    ]
    if reasons:
        notice(
            f"Treated as missing: {'; '.join(reasons)}{_name_alleles(aligned, counts.unlisted)}."
        )
    if n_monomorphic:
        loci = counted(n_loci, "locus", "loci")
        notice(f"{n_monomorphic:,} of {loci} monomorphic in these samples.")
    if len(empty):
        names = some(read_text(aligned.cohort, "sample_id")[empty])
        notice(f"{counted(len(empty), 'sample')} with no usable calls: {names}.")
    return attrs


def _name_alleles(aligned: AlignedCohort, places: np.ndarray) -> str:
    if not len(places):
        return ""
    cohort, ids = aligned.cohort, read_text(aligned.cohort, "variant_id")
    labels = read_text(cohort, "variant_allele") if "variant_allele" in cohort else None

    def label(locus: int, allele: int) -> object:
        return allele if labels is None or allele >= labels.shape[1] else labels[locus, allele]

    return f" ({some([f'{label(*place)} at {ids[place[0]]}' for place in places.tolist()])})"
