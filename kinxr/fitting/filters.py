"""The settings of quality control."""

from dataclasses import dataclass
from typing import TypedDict

from kinxr.checks import check_rate


class FilterOptions(TypedDict, total=False):
    """The fields of ``Filters``, as keywords."""

    min_locus_call_rate: float | None
    min_sample_call_rate: float | None
    max_r2: float
    keep_loci: bool
    keep_samples: bool
    null_alleles: bool
    revise_error: bool


@dataclass(frozen=True)
class Filters:
    """What the fit, ``qc`` and ``classify`` set aside.

    Parameters
    ----------
    min_locus_call_rate, min_sample_call_rate
        By default, half the median of the loci, and of the samples.
    max_r2
        A locus is set aside if its r² with a more informative one that is kept is higher.
    keep_loci, keep_samples
        Whether to keep every locus, or every sample that has calls, whatever the checks say.
    null_alleles
        Whether loci that lack heterozygotes get a null allele in the model.
    revise_error
        Whether a TGIE rate gives way to the estimated one, when that is clearly higher.
    """

    min_locus_call_rate: float | None = None
    min_sample_call_rate: float | None = None
    max_r2: float = 0.5
    keep_loci: bool = False
    keep_samples: bool = False
    null_alleles: bool = True
    revise_error: bool = True

    def __post_init__(self) -> None:
        check_rate("largest r²", self.max_r2)
        for rate in (self.min_locus_call_rate, self.min_sample_call_rate):
            if rate is not None:
                check_rate("lowest call rate", rate)
