"""The pairs that deserve a closer look, scored exactly against every class."""

from dataclasses import dataclass

import numpy as np

from kinxr.execution.compute import persist
from kinxr.kinship.join import Join
from kinxr.kinship.listed import score_pairs
from kinxr.models.ratios import parse_ratios
from kinxr.workflow.stages import CLASSES, TESTS


@dataclass(frozen=True)
class Scored:
    """Pairs with their exact Λ against U for each class, and their ``PAIR_COUNTS``."""

    pairs: np.ndarray
    scores: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, join: Join, pairs: np.ndarray) -> "Scored":
        # A first test that is not against U spares each pair its tail probability.
        ratios = parse_ratios(["HS/HAN", *TESTS], join.model)
        panel = persist("Making tables", join.lazy_panel(ratios))
        scores, counts = score_pairs(join, panel, pairs, len(ratios))
        return cls(pairs, scores[1 : 1 + len(CLASSES)], counts)

    def only(self, kept: np.ndarray) -> "Scored":
        return Scored(self.pairs[kept], self.scores[:, kept], self.counts[:, kept])
