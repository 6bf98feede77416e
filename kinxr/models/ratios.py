"""Likelihood ratios as users write them: ``HS/U``, or ``0.3*FS + 0.7*HS / U`` for a mixture."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from kinxr.checks import as_names
from kinxr.execution.reader import read_small
from kinxr.messages import KinxrError, notice
from kinxr.models.relationships import NAME, find_relationship

_COMPONENT = re.compile(rf"(?:(\d+\.?\d*|\.\d+)\s*\*?\s*)?({NAME})")

Term = tuple[str, str]
"""A ratio of two relationships, which is a sum over loci."""


@dataclass(frozen=True)
class Hypothesis:
    """A relationship, or a mixture: the pair is wholly one of several, with these chances."""

    names: tuple[str, ...]
    weights: tuple[float, ...]

    def __str__(self) -> str:
        if len(set(self.weights)) == 1:
            return "+".join(self.names)
        return "+".join(f"{w:.4g}*{n}" for w, n in zip(self.weights, self.names, strict=True))

    def most_distant(self, kappas: Mapping[str, np.ndarray]) -> np.ndarray:
        """The three mean kappas of the part through which unrelated pairs pass."""
        return max((kappas[name].mean(axis=0) for name in self.names), key=lambda own: own[0])

    def mix(self, log_ratios: np.ndarray) -> np.ndarray:
        """The hypothesis's Λ against unrelated, from its components' along the first axis."""
        log_weights = np.log(self.weights).reshape(-1, *[1] * (log_ratios.ndim - 1))
        return np.logaddexp.reduce(log_ratios + log_weights, axis=0)


@dataclass(frozen=True)
class Ratio:
    """A test of one hypothesis against another."""

    numerator: Hypothesis
    denominator: Hypothesis

    def __str__(self) -> str:
        return f"{self.numerator}/{self.denominator}"

    @property
    def column(self) -> str:
        return f"{self.numerator}_{self.denominator}"

    @property
    def is_mixture(self) -> bool:
        return len(self.numerator.names) + len(self.denominator.names) > 2

    @property
    def is_against_unrelated(self) -> bool:
        return self.denominator.names == ("U",)

    @property
    def terms(self) -> list[Term]:
        """The simple ratios, each a sum over loci, from which this one is made."""
        if not self.is_mixture:
            return [(self.numerator.names[0], self.denominator.names[0])]
        return [(name, "U") for name in self.numerator.names + self.denominator.names]

    def require_sum_over_loci(self) -> None:
        if self.is_mixture:
            raise KinxrError(f"{self} is not a sum over loci. Ask for its components instead.")

    def combine(self, sums: np.ndarray) -> np.ndarray:
        """Λ from the sums of the terms, which lie along the first axis."""
        if not self.is_mixture:
            return sums[0]
        split = len(self.numerator.names)
        with np.errstate(invalid="ignore"):  # impossible under both is NaN
            return self.numerator.mix(sums[:split]) - self.denominator.mix(sums[split:])


def parse_hypothesis(text: str, model: xr.Dataset) -> Hypothesis:
    parts = [_COMPONENT.fullmatch(part.strip()) for part in text.strip().strip("()").split("+")]
    matches = [part for part in parts if part]
    if len(matches) < len(parts):
        raise KinxrError(f"Write a hypothesis like HS, FS+HS or 0.3*FS+0.7*HS, not {text!r}.")
    names = tuple(find_relationship(model, match[2]) for match in matches)
    weights = np.array([float(match[1] or 1) for match in matches])
    if len({match[1] is None for match in matches}) > 1 or not weights.all():
        raise KinxrError(f"In {text!r}, give a positive weight to every relationship or to none.")
    if len(set(names)) < len(names):
        raise KinxrError(f"{text!r} names a relationship twice.")
    return Hypothesis(names, tuple((weights / weights.sum()).tolist()))


def parse_hypotheses(texts: str | Sequence[str] | None, model: xr.Dataset) -> list[Hypothesis]:
    """None, one or several, without repeats."""
    return list(dict.fromkeys(parse_hypothesis(text, model) for text in as_names(texts)))


def parse_ratio(text: str, model: xr.Dataset) -> Ratio:
    if not isinstance(text, str) or text.count("/") != 1:
        raise KinxrError(f"Write a test as NUMERATOR/DENOMINATOR, such as PO/U, not {text!r}.")
    return Ratio(*(parse_hypothesis(side, model) for side in text.split("/")))


def parse_ratios(tests: str | Sequence[str], model: xr.Dataset) -> list[Ratio]:
    """One test or several, without repeats."""
    if not (texts := as_names(tests)):
        raise KinxrError("Name at least one test, such as PO/U.")
    return list(dict.fromkeys(parse_ratio(text, model) for text in texts))


def terms_of(ratios: Sequence[Ratio]) -> list[Term]:
    """The simple ratios that several tests need between them."""
    return list(dict.fromkeys(term for ratio in ratios for term in ratio.terms))


def names_in(ratios: Sequence[Ratio]) -> list[str]:
    """The relationships by which several tests are scored."""
    return sorted({name for term in terms_of(ratios) for name in term})


def related_names(terms: Sequence[Term]) -> list[str]:
    """The relationships whose likelihoods against U make up some terms."""
    return sorted({name for term in terms for name in term} - {"U"})


def differences(
    logs: dict[str, np.ndarray], terms: Sequence[Term], shape: tuple[int, ...]
) -> np.ndarray:
    """Each term's Λ, from those of ``related_names`` against U."""
    logs = logs | {"U": np.zeros(shape)}
    with np.errstate(invalid="ignore"):  # impossible under both is NaN
        return np.array([logs[above] - logs[below] for above, below in terms])


def combine_all(ratios: Sequence[Ratio], sums: np.ndarray) -> np.ndarray:
    """Each test's Λ, from the sums of ``terms_of(ratios)`` along the first axis."""
    terms = terms_of(ratios)
    return np.stack([ratio.combine(sums[list(map(terms.index, ratio.terms))]) for ratio in ratios])


def report_equal_kappas(ratio: Ratio, model: xr.Dataset) -> None:
    """Say so if the ordinary Λ of a test is 0 for every pair."""
    if ratio.is_mixture or "locus_kappa" in model:
        return
    above, below = read_small(model["kappa"].sel(relationships=list(ratio.terms[0])))
    if np.allclose(above, below):
        notice(f"The Λ of {ratio} is always 0, as the two have the same kappas. Try --linked.")
