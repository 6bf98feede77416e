"""The table of kin: each pair's class, how sure it is, and what the records say of it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from kinxr.execution.compute import compute
from kinxr.kinship.crowding import WEIGHTED
from kinxr.kinship.likeness import listed_likeness
from kinxr.kinship.listed import PAIR_COUNTS, Batch, over_batches
from kinxr.kinship.panel import Panel
from kinxr.kinship.probabilities import relationship_probabilities
from kinxr.kinship.sample_checks import UNLIKELY
from kinxr.kinship.structure import is_ancestry
from kinxr.workflow.class_rates import ClassRates
from kinxr.workflow.fit import HALF_SIBS
from kinxr.workflow.inspection import Search
from kinxr.workflow.life_history import LifeHistory
from kinxr.workflow.quality import counting_shift
from kinxr.workflow.scored import Scored
from kinxr.workflow.stages import CLASSES, HAN, HS, MZ, NAMES, UNRELATED, Stages

UNRESOLVED = "unresolved"
SECOND_DEGREE = ("HS", "GP", "AN")
OUT_OF_REACH = 0.9
"""A class beyond the first degree is out of a panel's reach if its FNR is higher."""
LARGE_FAMILY = "in a large family"

_ANCESTRY = "both are unusually homozygous, so this may be shared ancestry"
_SHARED_COPIES = np.array([2, 1, 1, 0.5, 0.25, 0])
_SMALL_FAMILY, _LARGE_FAMILY, _MANY_OUTLIERS = 0.03, 0.1, 0.01
_STAGE_RATIOS = (("MZ", "FS"), ("PO", "FS"), ("FS", "HS"), ("HS", "HAN"))
_CLEAR_MARGIN, _MOST_MIMICRY, _SURE = np.log(20), 0.01, 0.95
# Records may move a pair to its next class only if the genotypes favour the first by less.
_MOST_OVERRULED = np.log(1000)


def label_pairs(
    search: Search, found: Scored, rates: ClassRates, life: LifeHistory
) -> pd.DataFrame:
    """A row for each of one population's pairs that passes. ``first`` and ``second`` are places."""
    stages = rates.stages
    found = found.only(stages.classes(found.scores) != UNRELATED)
    raw, (found, lowered) = found.scores, _allow_for_families(search, found, stages)
    genetic, rows = stages.classes(found.scores), np.arange(len(found.pairs))
    standings = stages.standings(found.scores)[:UNRELATED]
    allowed = np.array([life.allows(name, found.pairs) | (name == "HS") for name in CLASSES])
    fallback = np.where(allowed, standings, -np.inf).argmax(axis=0)
    may_move = standings[genetic, rows] - standings[fallback, rows] < _MOST_OVERRULED
    classes = np.where(may_move & stages.passes(found.scores, fallback), fallback, genetic)
    conflict = ~allowed[classes, rows]
    rivals = np.where(allowed | conflict, found.scores, -np.inf)
    others, margins = stages.runners_up(rivals, classes)
    is_clear = (margins - _handicap(rates, classes, others) > _CLEAR_MARGIN) | (others == UNRELATED)
    is_clear &= rates.mimicry(classes, others, margins) < _MOST_MIMICRY
    ids = search.samples["sample"].to_numpy(dtype=object)
    table = pd.DataFrame(
        {
            "sample_0": ids[found.pairs[:, 0]],
            "sample_1": ids[found.pairs[:, 1]],
            "relationship": NAMES[classes],
            "resolved": is_clear,
            "likeliest": NAMES[classes],
            "runner_up": NAMES[others],
            "margin": np.where(margins > 1e8, np.inf, margins),
            **dict(zip(PAIR_COUNTS, found.counts, strict=True)),
            **_ratios(raw),
            "note": np.full(len(rows), "", dtype=object),
            "first": found.pairs[:, 0],
            "second": found.pairs[:, 1],
        }
    )
    annotate(table, ~is_clear, "could be " + NAMES[others[~is_clear]])
    annotate(table, lowered > _LARGE_FAMILY, LARGE_FAMILY)
    moved = classes != genetic
    annotate(table, moved, "birth years rule out " + NAMES[genetic[moved]])
    annotate(
        table, (classes == MZ) & life.differ(found.pairs), "the recorded sexes or years differ"
    )
    withhold(table, conflict, "birth years rule out what the genotypes show")
    beyond = (classes >= HS) & (1 - rates.confusion[HS, HS] > OUT_OF_REACH)
    withhold(table, beyond, "too few loci to classify kin beyond the first degree")
    # Allele dropout gives true half sibs the same look, so they are doubted and not withheld.
    alike = _seems_ancestry(search, found.pairs, classes >= HS)
    annotate(table, alike & (classes == HS), _ANCESTRY)
    table["resolved"] &= ~alike
    withhold(table, alike & (classes > HS), _ANCESTRY)
    outliers = (search.samples["reason"] == UNLIKELY).sum()
    if outliers > max(_MANY_OUTLIERS * len(ids), 2):
        are_odd = (search.samples["loglik_z"].to_numpy()[found.pairs] < -2).all(axis=1)
        withhold(table, are_odd & (classes >= HS), "both resemble the samples that were set aside")
    return table


def _allow_for_families(search: Search, found: Scored, stages: Stages) -> tuple[Scored, np.ndarray]:
    """Scores with HS/HAN restored where a family's own alleles swell the counted frequencies.

    A pair seems to share less by the mean of what its members share with everyone counted.
    """
    lowered = np.zeros(len(found.pairs))
    if not len(found.pairs) or search.join.model.attrs["frequencies"] == WEIGHTED:
        return found, lowered
    number = int(search.population_of(found.pairs)[0])
    spreads, size = search.fits[number].spreads, (search.join.population == number).sum()
    per_sample = -counting_shift(search, number) / spreads[HS].slope / 2
    scores = found.scores.copy()
    for _ in range(3):
        shared = np.repeat(_SHARED_COPIES[stages.classes(scores)], 2)
        with_all = np.bincount(found.pairs.ravel(), shared) * per_sample
        lowered = with_all[found.pairs].sum(axis=1) - 2 * with_all.sum() / size
        lowered[lowered < _SMALL_FAMILY] = 0
        scores[HAN] = found.scores[HAN] - lowered * (spreads[HS].slope - spreads[HAN].slope)
    return replace(found, scores=scores), lowered


def _handicap(rates: ClassRates, classes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The margin at which a pair's class and its runner-up would tie."""
    bonus = rates.stages.standings(np.zeros((len(CLASSES), 1)))[:, 0]
    return bonus[others] - bonus[classes]


def _ratios(scores: np.ndarray) -> dict[str, np.ndarray]:
    by_name = dict(zip(CLASSES, scores, strict=True))
    with np.errstate(invalid="ignore"):  # impossible under both is NaN
        stages = {f"{a}_{b}": by_name[a] - by_name[b] for a, b in _STAGE_RATIOS}
    return stages | {f"{name}_U": values for name, values in by_name.items()}


def annotate(table: pd.DataFrame, rows: np.ndarray, note: str | np.ndarray) -> None:
    notes = table["note"].to_numpy(dtype=object, copy=True)
    notes[rows] = np.where(notes[rows] == "", "", notes[rows] + "; ") + note
    table["note"] = notes


def withhold(table: pd.DataFrame, rows: np.ndarray, note: str) -> None:
    annotate(table, rows, note)
    table.loc[rows, "relationship"] = UNRESOLVED
    table.loc[rows, "resolved"] = False


def _seems_ancestry(search: Search, pairs: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """Which pairs are alike only as two members of a population that was not sampled would be."""
    seems, own = np.zeros(len(pairs), dtype=bool), pairs[tested]
    sharing, robust, noise = over_batches(
        "Checking pairs", _sharing, search.join, search.panel, own, 3
    )
    baselines = [search.fits[number].spreads[HS].baseline for number in search.population_of(own)]
    seems[tested] = is_ancestry(sharing, robust - np.minimum(baselines, 0), noise)
    return seems


def _sharing(panel: Panel, batch: Batch) -> np.ndarray:
    likeness = listed_likeness(panel, batch, [HALF_SIBS])
    return np.array([likeness.sharing(0), likeness.sharing(-1), likeness.robust_noise])


def split_second_degree(table: pd.DataFrame, search: Search, life: LifeHistory) -> None:
    """With a map, add the probabilities of HS, GP and AN. Rename what cannot be half sibs."""
    rows = (table["relationship"] == "HS").to_numpy()
    pairs = table[["first", "second"]].to_numpy()
    allowed = np.column_stack([life.allows(name, pairs) for name in SECOND_DEGREE])
    withhold(table, rows & ~allowed.any(axis=1), "birth years rule out the second degree")
    rows = rows & allowed.any(axis=1)
    chances = np.where(rows[:, None], allowed, np.nan)
    if has_map := bool(search.join.model.attrs["map_is_real"]):
        if rows.any():
            lazy = relationship_probabilities(
                search.join.cohort,
                search.join.model,
                table[rows],
                SECOND_DEGREE,
                priors=allowed[rows],
            )
            chances[rows] = compute("Following linkage", lazy["probability"])[0]
        for name, values in zip(SECOND_DEGREE, chances.T, strict=True):
            table[f"p_{name}"] = values
    renamed = rows & ~allowed[:, 0]
    best = np.nan_to_num(chances[renamed])
    table.loc[renamed, "relationship"] = np.array(SECOND_DEGREE)[best.argmax(axis=1)]
    annotate(table, renamed, "birth years rule out HS")
    is_sure = (allowed.sum(axis=1) == 1) | (has_map & (chances.max(axis=1) > _SURE))
    withhold(table, renamed & ~is_sure, "GP or AN")


def orient_parents(table: pd.DataFrame, ids: np.ndarray, life: LifeHistory, by_trios: bool) -> None:
    pairs, rows = table[["first", "second"]].to_numpy(), (table["relationship"] == "PO").to_numpy()
    parents = np.full(len(table), -1)
    parents[rows] = life.parents(pairs[rows], pairs if by_trios else None)
    roles = np.array(["parent", "father", "mother"], dtype=object)[life.sexes[parents]]
    table["parent"] = np.where(parents >= 0, ids[parents], "")
    table["parent_role"] = np.where(parents >= 0, roles, "")
    withhold(table, life.rivals(pairs, parents), "the offspring would have too many such parents")
