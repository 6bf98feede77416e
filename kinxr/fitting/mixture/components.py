"""What pairs of each class really share: a prior on the grid of their two sides."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import betainc

from kinxr.execution.reader import read_small
from kinxr.fitting.mixture.surfaces import LARGER, SIDE, SMALLER
from kinxr.models.settings import UNUSUAL

DEGREES = ("MZ", "PO", "FS", "HS", "HAN", "4th", "5th", "U")
"""The classes of the mixture. Those that are listed come first."""

_MAP_LOCI, _INBREEDING = 500, np.linspace(0, 1, 21)
_EDGES = np.concatenate([[0], (SIDE[1:] + SIDE[:-1]) / 2, [1]])
# A sum of segments of exponential length is 3/4 as skewed as a beta distribution of its variance.
_STRETCH = 4 / 3


class Meioses(NamedTuple):
    """A side that shares through one ancestor, at the end of so many meioses in all."""

    n: int
    is_inbred: bool = False


Side = Meioses | tuple[int, int] | int
"""Or else the parameters of a beta distribution, or exactly 0 or 1."""


class Component(NamedTuple):
    """One way of being of a class."""

    degree: str
    sides: tuple[Side, Side]
    after: str | None = None
    ratio: float = 1.0
    """Before the data speak, it is so many times as common as the plain form of class ``after``."""


COMPONENTS = (
    Component("MZ", (1, 1)),
    Component("PO", (1, 0)),
    Component("FS", (Meioses(2), Meioses(2))),
    Component("HS", (Meioses(2), 0)),
    # In a population of steady size, each further meiosis doubles the number of kin.
    Component("HAN", (Meioses(3), 0), "HS", 2),
    Component("4th", (Meioses(4), 0), "HAN", 2),
    Component("5th", (Meioses(5), 0), "4th", 2),
    Component("U", (0, 0)),
    # An inbred ancestor more often gives both lines the same copy.
    Component("FS", (Meioses(2, True), Meioses(2, True)), "FS"),
    Component("HS", (Meioses(2, True), 0), "HS"),
    Component("HAN", (Meioses(3, True), 0), "HAN"),
    # Parents who are kin, as closely as in selfing, add to the other side or to both.
    Component("PO", (1, (1, 3)), "PO", UNUSUAL),
    Component("FS", ((10, 6), (10, 6)), "FS", UNUSUAL),
    Component("HS", (Meioses(2), (1, 7)), "HS", UNUSUAL),
    Component("HAN", (Meioses(3), Meioses(4)), "HAN", UNUSUAL),
    # Errors that the model lacks hide a little of what is shared everywhere.
    Component("MZ", ((49, 1), (49, 1)), "MZ", UNUSUAL),
    Component("PO", ((49, 1), (1, 19)), "PO", UNUSUAL),
)
"""The plain form of each class, in their order, and then the others."""
DEGREE_OF = np.array([DEGREES.index(own.degree) for own in COMPONENTS])
PLAUSIBILITY = np.array([min(own.ratio, 1.0) for own in COMPONENTS])


class Shape(NamedTuple):
    """How the sharing of real kin departs from the textbook's, in every class alike."""

    log_width: float = 0.0
    """Of the variance that linkage gives, over that of the map."""
    log_mean: float = 0.0
    """Remote common ancestors raise the mean, and errors that the model lacks lower it."""

    @property
    def width(self) -> float:
        return float(np.exp(self.log_width))


@dataclass(frozen=True)
class Inheritance:
    """What makes the sharing of one class vary from pair to pair."""

    variances: dict[int, float]
    """That which linkage gives to a side of so many meioses, over its mean × (1 - mean)."""
    inbreeding: np.ndarray
    """The share of ancestors at each value of ``_INBREEDING``."""

    @classmethod
    def of(cls, model: xr.Dataset, inbreeding: np.ndarray) -> "Inheritance":
        """On a model's map, among samples with these inbreeding coefficients."""
        contig, cm = (read_small(model[name]) for name in ("variant_contig", "variant_cm"))
        chosen = np.lexsort((cm, contig))[:: len(cm) // _MAP_LOCI + 1]
        a, b = (chosen[side] for side in np.triu_indices(len(chosen), 1))
        linked = np.nan_to_num(np.exp(-np.abs(cm[a] - cm[b]) / 50)) * (contig[a] == contig[b])
        variances = {}
        for n in range(2, 6):
            # Two loci are both shared if the ancestor's two meioses agree, and no other recombines.
            both = ((1 + linked**2) * (1 + linked) ** (n - 2) - 1).sum() / max(len(linked), 1)
            variances[n] = float(both) / (2 ** (n - 1) - 1)
        steps = np.rint(inbreeding.clip(0, 1) / _INBREEDING[1]).astype(int)
        return cls(variances, np.bincount(steps, minlength=len(_INBREEDING)) / len(steps))

    def priors(self, shape: Shape) -> np.ndarray:
        """(points, ``COMPONENTS``)."""
        sides = {side: self._side(side, shape) for own in COMPONENTS for side in own.sides}
        columns = []
        for component in COMPONENTS:
            m, f = (sides[side] for side in component.sides)
            columns.append(m[LARGER] * f[SMALLER] + (LARGER > SMALLER) * m[SMALLER] * f[LARGER])
        return np.column_stack(columns)

    def _side(self, side: Side, shape: Shape) -> np.ndarray:
        if isinstance(side, int):
            return np.equal(SIDE, side).astype(float)
        if not isinstance(side, Meioses):
            return np.diff(betainc(*side, _EDGES))
        ancestors = self.inbreeding if side.is_inbred else _INBREEDING == 0
        means = (1 + _INBREEDING[ancestors > 0, None]) / 2 ** (side.n - 1)
        means = np.minimum(means * np.exp(shape.log_mean), 0.99)
        size = _STRETCH**2 / np.clip(shape.width * self.variances[side.n], 1e-3, 0.3) - 1
        edges = means + (_EDGES[1:-1] - means) / _STRETCH
        below = betainc(means * size, (1 - means) * size, edges)
        return ancestors[ancestors > 0] @ np.diff(below, prepend=0, append=1).clip(0)
