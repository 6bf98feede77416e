"""The options of a scan, checked before any work is done."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kinxr.association.codings import CODINGS, Coding
from kinxr.association.phenotypes import FAMILIES
from kinxr.association.weights import PRIORS
from kinxr.checks import check_number, check_positive, choose
from kinxr.io.files import TableSource
from kinxr.messages import KinxrError

METHODS = ("mixture", "dosage", "hard-call")


@dataclass
class Request:
    """The keyword arguments of ``associate``, with each choice in its usual spelling."""

    covariates: str | Sequence[str] = ()
    categorical: str | Sequence[str] = ()
    family: str | Mapping[str, str] | None = None
    case: object = None
    coding: Coding = "additive"
    method: str = "mixture"
    prior: str | None = None
    stated_prior: Any = None
    intercept: float | None = None
    sigma: float | None = None
    score_only: bool = False
    keep: TableSource | None = None

    def __post_init__(self) -> None:
        self.method = choose("method", self.method, METHODS)
        if isinstance(self.coding, str):
            self.coding = choose("coding", self.coding, CODINGS)
        if self.prior is not None:
            self.prior = choose("prior", self.prior, PRIORS)
        if self.intercept is not None:
            check_number("intercept", self.intercept)
        if self.sigma is not None:
            check_positive("sigma", self.sigma)

    def families(self, traits: list[str], has_sigma: bool) -> list[str | None]:
        """Each trait's family, or None where its values are to decide."""
        stated = (
            self.family if isinstance(self.family, Mapping) else dict.fromkeys(traits, self.family)
        )
        if unknown := set(stated) - set(traits):
            raise KinxrError(
                f"A family is given for {unknown.pop()}, which is not among the traits."
            )
        families = [own and choose("family", own, FAMILIES) for own in map(stated.get, traits)]
        if has_sigma and (others := set(families) - {None, "normal"}):
            raise KinxrError(f"Only a normal trait has a sigma, and this one is {others.pop()}.")
        return ["normal"] * len(traits) if has_sigma else families
