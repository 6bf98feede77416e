"""The table of kin: each pair's class, how sure it is, and what the records say of it."""

import numpy as np
import pandas as pd

from kinxr.execution.runner import compute
from kinxr.fitting.class_thresholds import HALF_SIBS
from kinxr.fitting.classes import CLASSES, HAN, HS, MZ, NAMES, UNRELATED, ClassRule, class_scores
from kinxr.fitting.relatedness import ROBUST, listed_relatedness
from kinxr.fitting.samples import UNLIKELY
from kinxr.fitting.structure import is_ancestry
from kinxr.kinship.class_rates import ClassRates
from kinxr.kinship.inspection import KinSearch
from kinxr.kinship.life_history import LifeHistory
from kinxr.kinship.quality import counting_shift
from kinxr.kinship.relate import relationship_probabilities
from kinxr.models.schema import FrequencySource
from kinxr.scoring.exact import over_batches
from kinxr.scoring.pair_sets import PairBatch
from kinxr.scoring.scorer import PairScorer
from kinxr.scoring.table import PAIR_COUNTS, PairTable

UNRESOLVED = "unresolved"
SECOND_DEGREE = ("HS", "GP", "AN")
OUT_OF_REACH = 0.9
"""A class beyond the first degree is out of a panel's reach if its FNR is higher."""
LARGE_FAMILY = "in a large family"

_ANCESTRY = "both are unusually homozygous, so this may be shared ancestry"
_SHARED_COPIES = np.array([2, 1, 1, 0.5, 0.25, 0])
_SMALL_FAMILY, _LARGE_FAMILY, _MANY_OUTLIERS = 0.03, 0.1, 0.01
_STAGE_RATIOS = (("MZ", "FS"), ("PO", "FS"), ("FS", "HS"), ("HS", "HAN"))
_CLEAR_MARGIN, _MOST_MISCLASSIFIED, _SURE = np.log(20), 0.01, 0.95
# Records may move a pair to its next class only if the genotypes favour the first by less.
_MOST_OVERRULED = np.log(1000)


def label_pairs(
    search: KinSearch, found: PairTable, rates: ClassRates, life: LifeHistory
) -> pd.DataFrame:
    """A row for each of one population's pairs that passes. ``first`` and ``second`` are places."""
    rule = rates.rule
    found = found.only(rule.classes(class_scores(found)) != UNRELATED)
    pairs, raw = found.pairs, class_scores(found)
    scores, lowered = _allow_for_families(search, pairs, raw, rule)
    genetic, rows = rule.classes(scores), np.arange(len(pairs))
    ranking = rule.ranking(scores)[:UNRELATED]
    allowed = np.array([life.allows(name, pairs) | (name == "HS") for name in CLASSES])
    fallback = np.where(allowed, ranking, -np.inf).argmax(axis=0)
    may_move = ranking[genetic, rows] - ranking[fallback, rows] < _MOST_OVERRULED
    classes = np.where(may_move & rule.passes(scores, fallback), fallback, genetic)
    conflict = ~allowed[classes, rows]
    rivals = np.where(allowed | conflict, scores, -np.inf)
    others, margins = rule.runners_up(rivals, classes)
    is_clear = (margins - _handicap(rates, classes, others) > _CLEAR_MARGIN) | (others == UNRELATED)
    is_clear &= rates.misclassification_rate(classes, others, margins) < _MOST_MISCLASSIFIED
    ids = search.samples["sample"].to_numpy(dtype=object)
    table = pd.DataFrame(
        {
            "sample_0": ids[pairs[:, 0]],
            "sample_1": ids[pairs[:, 1]],
            "relationship": NAMES[classes],
            "resolved": is_clear,
            "likeliest": NAMES[classes],
            "runner_up": NAMES[others],
            "margin": np.where(margins > 1e8, np.inf, margins),
            **{name: found[name] for name in PAIR_COUNTS},
            **_ratios(raw),
            "note": np.full(len(rows), "", dtype=object),
            "first": pairs[:, 0],
            "second": pairs[:, 1],
        }
    )
    annotate(table, ~is_clear, "could be " + NAMES[others[~is_clear]])
    annotate(table, lowered > _LARGE_FAMILY, LARGE_FAMILY)
    moved = classes != genetic
    annotate(table, moved, "birth years rule out " + NAMES[genetic[moved]])
    annotate(table, (classes == MZ) & life.differ(pairs), "the recorded sexes or years differ")
    withhold(table, conflict, "birth years rule out what the genotypes show")
    beyond = (classes >= HS) & (1 - rates.confusion[HS, HS] > OUT_OF_REACH)
    withhold(table, beyond, "too few loci to classify kin beyond the first degree")
    # Allele dropout gives true half sibs the same look, so they are doubted and not withheld.
    alike = _seems_ancestry(search, pairs, classes >= HS)
    annotate(table, alike & (classes == HS), _ANCESTRY)
    table["resolved"] &= ~alike
    withhold(table, alike & (classes > HS), _ANCESTRY)
    outliers = (search.samples["reason"] == UNLIKELY).sum()
    if outliers > max(_MANY_OUTLIERS * len(ids), 2):
        are_odd = (search.samples["loglik_z"].to_numpy()[pairs] < -2).all(axis=1)
        withhold(table, are_odd & (classes >= HS), "both resemble the samples that were set aside")
    return table


def _allow_for_families(
    search: KinSearch, pairs: np.ndarray, raw: np.ndarray, rule: ClassRule
) -> tuple[np.ndarray, np.ndarray]:
    """Scores with HS/HAN restored where a family's own alleles swell the counted frequencies.

    A pair seems to share less by the mean of what its members share with everyone counted.
    """
    lowered = np.zeros(len(pairs))
    if not len(pairs) or search.aligned.settings.frequency_source == FrequencySource.WEIGHTED:
        return raw, lowered
    number = int(search.population_of(pairs)[0])
    nulls, size = search.thresholds[number].nulls, (search.aligned.population == number).sum()
    per_sample = -counting_shift(search, number) / nulls["HS"].slope / 2
    scores = raw.copy()
    for _ in range(3):
        shared = np.repeat(_SHARED_COPIES[rule.classes(scores)], 2)
        with_all = np.bincount(pairs.ravel(), shared) * per_sample
        lowered = with_all[pairs].sum(axis=1) - 2 * with_all.sum() / size
        lowered[lowered < _SMALL_FAMILY] = 0
        scores[HAN] = raw[HAN] - lowered * (nulls["HS"].slope - nulls["HAN"].slope)
    return scores, lowered


def _handicap(rates: ClassRates, classes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The margin at which a pair's class and its runner-up would tie."""
    bonus = rates.rule.ranking(np.zeros((len(CLASSES), 1)))[:, 0]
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


def _seems_ancestry(search: KinSearch, pairs: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """Which pairs are alike only as two members of a population that was not sampled would be."""
    seems, own = np.zeros(len(pairs), dtype=bool), pairs[tested]
    measures = np.empty((len(own), 3))
    over_batches("Checking pairs", _measure_ibd, search.aligned, search.scorer, own, measures)
    ibd, robust, noise = measures.T
    baselines = [search.thresholds[number].null.baseline for number in search.population_of(own)]
    seems[tested] = is_ancestry(ibd, robust - np.minimum(baselines, 0), noise)
    return seems


def _measure_ibd(scorer: PairScorer, batch: PairBatch) -> np.ndarray:
    if scorer.is_in_doubt(batch.population):  # there is no robust measure
        return np.full((len(batch), 3), np.nan)
    found = listed_relatedness(scorer, batch, [HALF_SIBS])
    return np.column_stack([found.ibd(0), found.ibd(ROBUST), found.robust_noise])


def split_second_degree(table: pd.DataFrame, search: KinSearch, life: LifeHistory) -> None:
    """With a map, add the probabilities of HS, GP and AN. Rename what cannot be half sibs."""
    rows = (table["relationship"] == "HS").to_numpy()
    pairs = table[["first", "second"]].to_numpy()
    allowed = np.column_stack([life.allows(name, pairs) for name in SECOND_DEGREE])
    withhold(table, rows & ~allowed.any(axis=1), "birth years rule out the second degree")
    rows = rows & allowed.any(axis=1)
    chances = np.where(rows[:, None], allowed, np.nan)
    if has_map := search.aligned.settings.map_is_real:
        if rows.any():
            lazy = relationship_probabilities(
                search.aligned.cohort,
                search.aligned.model,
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
