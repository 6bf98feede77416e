"""Setting aside the pairs of contaminated samples, in a search that vouches for its threshold."""

import numpy as np

from kinxr.execution.reader import read_text
from kinxr.execution.runner import compute
from kinxr.fitting.contamination import donors
from kinxr.messages import counted, notice, some
from kinxr.models.placing import lazy_individuals
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.table import RankedPairs


def set_aside_contaminated(aligned: AlignedCohort, found: RankedPairs) -> dict[str, int]:
    """Drop those pairs, with a notice. It gives the attributes that count them."""
    if not aligned.settings.fitted:
        return {}
    lazy = lazy_individuals(aligned.cohort, aligned.loci, aligned.model, aligned.model_loci)
    is_poor = compute("Checking samples", lazy)[0].contaminated
    pairs = np.vstack([own.pairs[is_poor[own.pairs].any(axis=1)] for own in found.pieces()])
    if not len(pairs):
        return {}
    found.keep_only(lambda table: ~is_poor[table.pairs].any(axis=1))
    samples, ids = np.unique(pairs[is_poor[pairs]]), read_text(aligned.cohort, "sample_id")
    sources = donors(aligned, samples, pairs)
    names = [
        f"{ids[samples[at]]} (with DNA of {ids[sources[at]]})"
        if sources[at] >= 0
        else ids[samples[at]]
        for at in np.argsort(sources < 0, kind="stable")
    ]
    notice(
        f"Set aside {counted(len(pairs), 'pair')} above the threshold, made by "
        f"{counted(len(samples), 'contaminated sample')}: {some(names, 12)}. The FNR does not "
        "count their kin. `kinxr qc` describes them, and a search with --threshold lists "
        "their pairs."
    )
    return {"pairs_set_aside": len(pairs), "misfit_samples": len(samples)}
