"""The direction in which error rates are asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kinxr.messages import KinxrError
from kinxr.rates.estimates import Question, Rate
from kinxr.rates.thresholds import EXPECTED_FALSE_PAIRS, reachable_threshold

# For each way of asking: the result's dimension, what is allowed, and a test of that.
_KINDS: dict[str, tuple[str, str, Callable[[np.ndarray], np.ndarray]]] = {
    "thresholds": ("threshold", "numbers", lambda values: ~np.isnan(values)),
    "fpr": ("target_fpr", "between 0 and 1", lambda values: (values > 0) & (values < 1)),
    "fnr": ("target_fnr", "between 0 and 1", lambda values: (values > 0) & (values < 1)),
    "comparisons": ("comparisons", "at least 1", lambda values: (values >= 1) & (values < np.inf)),
}


@dataclass(frozen=True)
class Targets:
    """Thresholds, or the rates or numbers of comparisons for which to find them."""

    kind: str
    values: np.ndarray

    @classmethod
    def of(cls, **options: Any) -> "Targets":
        given = {kind: values for kind, values in options.items() if values is not None}
        if len(given) != 1:
            raise KinxrError(
                "Give one kind of target: a threshold, an FPR, an FNR or a number of comparisons."
            )
        [(kind, values)] = given.items()
        _, allowed, is_allowed = _KINDS[kind]
        try:
            numbers = np.array(values, dtype=float, ndmin=1)
        except (TypeError, ValueError):
            numbers = np.array([np.nan])
        if numbers.ndim != 1 or not len(numbers) or not is_allowed(numbers).all():
            values = values[0] if isinstance(values, tuple) and len(values) == 1 else values
            raise KinxrError(f"The {kind} must be {allowed}, not {values!r}.")
        return cls(kind, numbers)

    @property
    def dimension(self) -> str:
        return _KINDS[self.kind][0]

    @property
    def side(self) -> int | None:
        """The rate that decides the thresholds, if one does: 0 for the FPR and 1 for the FNR."""
        return {"thresholds": None, "fnr": 1}.get(self.kind, 0)

    def solve(self, rate: Callable[[float], Rate], question: Question) -> list[float]:
        rates, floor = self.values, -np.inf
        if self.kind == "comparisons":
            rates, floor = EXPECTED_FALSE_PAIRS / self.values, 0.0
        return [reachable_threshold(rate, question, target, floor) for target in rates]
