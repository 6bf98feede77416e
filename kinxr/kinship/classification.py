"""From genotypes to a list of classified kin, with the error rates of that list."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.checks import as_names, check_number, check_whole
from kinxr.cohorts.columns import sample_columns, sample_groups
from kinxr.cohorts.life_records import SexCodes, read_birth_years, read_sexes
from kinxr.execution.reader import read_small
from kinxr.fitting.classes import CLASSES, HAN, HS, MZ, NAMES, UNRELATED, ClassRule, class_scores
from kinxr.fitting.filters import FilterOptions, Filters
from kinxr.kinship.class_rates import ClassRates, fitted_genome, shifts, simulate_kin, true_numbers
from kinxr.kinship.groups import full_sib_groups, strata_counts, unrelated_subset
from kinxr.kinship.inspection import DUPLICATE, KinSearch, inspectable, inspected
from kinxr.kinship.labelling import (
    SECOND_DEGREE,
    UNRESOLVED,
    label_pairs,
    orient_parents,
    split_second_degree,
)
from kinxr.kinship.life_history import LifeHistory
from kinxr.kinship.quality import QualityControl, kept_sizes, population_names, summarise
from kinxr.labels import as_text, make_unique
from kinxr.messages import KinxrError
from kinxr.models.maps import Genome
from kinxr.results import Overviewed
from kinxr.scoring.table import EFFECTIVE_LOCI, PairTable

_DECIDING = ("MZ/FS", "PO/FS", "FS/HS", "HS/HAN", "HAN/HS")
_SHOWN_DRAWS = 300


@dataclass(frozen=True, repr=False)
class Classification(Overviewed):
    """What ``classify`` finds."""

    pairs: pd.DataFrame
    """The kin, closest first."""
    classes: pd.DataFrame
    """Each class's thresholds, FNR and expected false pairs, in each population."""
    full_sibs: pd.DataFrame
    strata: pd.DataFrame
    unrelated: pd.DataFrame
    """Samples of which no two are listed kin, with their columns."""
    set_aside_pairs: pd.DataFrame
    """Close pairs that are not counted, because a member was set aside."""
    simulated: pd.DataFrame
    """The Λ of some simulated pairs of each class."""
    qc: QualityControl
    attrs: dict[str, Any]


Result = QualityControl | Classification


def quality_of(result: Result) -> QualityControl:
    if not isinstance(result, Result):
        raise KinxrError(f"Expected the result of qc or classify, not {type(result).__name__}.")
    return result.qc if isinstance(result, Classification) else result


def classify(
    cohort: xr.Dataset,
    model: xr.Dataset,
    *,
    sex: str | None = None,
    sex_codes: SexCodes | None = None,
    birth_year: str | None = None,
    min_parent_age: float = 1,
    max_parent_age: float | None = None,
    strata: str | Sequence[str] = (),
    hs_threshold: float | None = None,
    allow_structure: bool = False,
    seed: int = 0,
    **filters: Unpack[FilterOptions],
) -> Classification:
    """Check the data as ``qc`` does, scan all pairs, and classify the kin among them.

    Parameters
    ----------
    cohort, model
        Calls, likelihoods or posteriors, and a model from ``model`` or ``open_model``.
    sex, birth_year
        Sample columns, or ``"none"``. By default, columns with such headings. Dates serve as years.
    sex_codes
        What numbers or other codes among the sexes mean, as ``"1=F,2=M"`` or a mapping.
    min_parent_age, max_parent_age
        The least and greatest differences between the birth years of a parent and its offspring.
    strata
        Sample columns by which to count comparisons and kin.
    hs_threshold
        What HS/HAN must exceed for the second degree. By default 0, less any shift that counted
        frequencies cause. A higher one admits fewer third-degree pairs, at a higher FNR.
    allow_structure
        Go on where populations seem to be pooled, with thresholds from the observed spread.
    seed
        Fixes the simulated kin, and the samples in which the fit is measured.
    **filters
        The fields of ``Filters``.
    """
    (cohort, model), chosen = inspectable(cohort, model), Filters(**filters)
    check_whole("seed", seed)
    if hs_threshold is not None:
        check_number("threshold for HS/HAN", hs_threshold)
    sexes, sex = read_sexes(cohort, sex, sex_codes)
    years, birth_year = read_birth_years(cohort, birth_year)
    life = LifeHistory(
        sexes, years, min_parent_age, np.inf if max_parent_age is None else max_parent_age
    )
    columns = as_names(strata)
    labels = pd.DataFrame(
        {name: sample_groups(cohort, name) for name in columns}, range(len(sexes))
    )
    settings: dict[str, Any] = {"sex": sex, "birth_year": birth_year, "seed": seed}
    settings["strata"] = columns or None
    if birth_year:
        settings |= {"min_parent_age": min_parent_age, "max_parent_age": max_parent_age}
    elif (min_parent_age, max_parent_age) != (1, None):
        raise KinxrError("A parent's ages need birth years. Name their column with --birth-year.")
    with inspected(cohort, model, sexes, chosen, seed, not allow_structure) as found:
        quality = summarise(found, settings | asdict(chosen))
        search = found.search
        rules = {
            number: ClassRule(fit.thresholds, _third_degree(shifts(fit), hs_threshold))
            for number, fit in search.thresholds.items()
        }
        counted, aside = _split(search, rules)
        genome, linkage = _linkage(search, counted, rules)
        rates = {
            number: ClassRates(
                rules[number], simulate_kin(fit, quality.model, genome, [seed, number])
            )
            for number, fit in search.thresholds.items()
        }
        pairs = _label(search, counted, rates, life)
        split_second_degree(pairs, search, life)
    classes = _class_table(search, pairs, rates)
    ids = search.samples["sample"].to_numpy(object)
    is_kept = (search.samples["reason"] == "").to_numpy()
    # Two relatives that are not listed could pass for a pair of parents.
    orient_parents(
        pairs, ids, life, all(own.confusion[HS, UNRELATED] < 0.01 for own in rates.values())
    )
    places, names = pairs[["first", "second"]].to_numpy(), pairs["relationship"].to_numpy(object)
    kin, among_kept = [*CLASSES[1:], UNRESOLVED], is_kept[places].all(axis=1)
    kin += [name for name in SECOND_DEGREE[1:] if name in names]
    population = np.where(is_kept, search.aligned.population, -1)
    return Classification(
        _tidy(pairs),
        classes,
        full_sib_groups(places[names == "FS"], ids),
        strata_counts(labels, population, places[among_kept], names[among_kept], kin),
        _sample_table(cohort, unrelated_subset(places, is_kept)),
        _set_aside_pairs(search, aside, rules),
        _simulated(search, rates),
        quality,
        quality.attrs | linkage,
    )


def _third_degree(shift: np.ndarray, stated: float | None) -> float:
    return round(float(shift[HS] - shift[HAN]), 2) + 0.0 if stated is None else float(stated)


def _classes(search: KinSearch, found: PairTable, rules: dict[int, ClassRule]) -> np.ndarray:
    classes = np.full(len(found.pairs), UNRELATED)
    for number, own in rules.items():
        rows = search.population_of(found.pairs) == number
        classes[rows] = own.classes(class_scores(found.only(rows)))
    return classes


def _split(search: KinSearch, rules: dict[int, ClassRule]) -> tuple[PairTable, PairTable]:
    """The kin that count, which include duplicates but not their kin; and those of poor samples."""
    classes = _classes(search, search.kin, rules)
    pairs, is_kin = search.kin.pairs, classes != UNRELATED
    is_good = search.samples["reason"].isin(["", DUPLICATE]).to_numpy()[pairs].all(axis=1)
    counts = is_kin & (search.is_sound(pairs) | (is_good & (classes == MZ)))
    return search.kin.only(counts), search.kin.only(~is_good & (classes < HS))


def _linkage(
    search: KinSearch, kin: PairTable, rules: dict[int, ClassRule]
) -> tuple[Genome | None, dict[str, Any]]:
    """A genome to replace the typical one, from the population with the most half sibs."""
    description = search.aligned.model.attrs["map"]
    half_sibs = kin.only(_classes(search, kin, rules) == HS)
    if search.aligned.settings.map_is_guessed and len(half_sibs.pairs):
        populations = search.population_of(half_sibs.pairs)
        own = half_sibs.only(populations == (number := int(np.bincount(populations).argmax())))
        whole = own["HS_U"] * len(search.aligned.loci) / own[EFFECTIVE_LOCI]
        if fitted := fitted_genome(search.thresholds[number], whole):
            source = f"no map; estimated from the spread of {len(whole):,} half-sib pairs"
            return fitted[0], {"linkage": f"{source}, as {fitted[0]}", "half_sib_sd": fitted[1]}
    return None, {"linkage": description}


def _label(
    search: KinSearch, kin: PairTable, rates: dict[int, ClassRates], life: LifeHistory
) -> pd.DataFrame:
    names, populations = population_names(search.aligned.model), search.population_of(kin.pairs)
    parts = [
        label_pairs(search, kin.only(populations == number), own, life).assign(
            population=names[number]
        )
        for number, own in rates.items()
    ]
    table = pd.concat(parts, ignore_index=True)
    rank = table["likeliest"].map(CLASSES.index)
    order = np.lexsort((table["second"], table["first"], -table["HS_U"], rank))
    return table.iloc[order].reset_index(drop=True)


def _tidy(pairs: pd.DataFrame) -> pd.DataFrame:
    return pairs[[*pairs.columns.drop(["first", "second", "note"]), "note"]]


def _class_table(
    search: KinSearch, pairs: pd.DataFrame, rates: dict[int, ClassRates]
) -> pd.DataFrame:
    parts = []
    for number, size in kept_sizes(search).items():
        name, fit = population_names(search.aligned.model)[number], search.thresholds[number]
        own, rule = pairs[pairs["population"] == name], rates[number].rule
        passed = np.array([(own["likeliest"] == label).sum() for label in CLASSES])
        confusion, unrelated = rates[number].confusion, fit.fpr * size * (size - 1) / 2
        numbers = true_numbers(confusion, passed, unrelated)
        leaks = numbers[:, None] * confusion[:, :UNRELATED] * (1 - np.eye(UNRELATED))
        fnr, n_draws = 1 - confusion.diagonal(), rates[number].draws.shape[2]
        columns = {
            "population": name,
            "relationship": CLASSES,
            "found": [(own["relationship"] == label).sum() for label in CLASSES],
            "test": [f"{CLASSES[min(at, HS)]}/U" for at in range(UNRELATED)],
            "threshold": rule.thresholds,
            "stage": _DECIDING,
            "stage_threshold": [0, 0, 0, rule.third_degree, 0.0 - rule.third_degree],
            "fpr": fit.fpr,
            "fnr": fnr,
            "fnr_se": np.sqrt(np.maximum(fnr * (1 - fnr), 1 / n_draws) / n_draws),
            "expected_false": unrelated + leaks.sum(axis=0),
            "false_from_unrelated": unrelated,
            "false_from_third_degree": leaks[HAN],
            "false_from_closer_kin": leaks[:HAN].sum(axis=0),
            "comparisons": size * (size - 1) // 2,
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


def _sample_table(cohort: xr.Dataset, kept: np.ndarray) -> pd.DataFrame:
    others = [name for name in sample_columns(cohort) if name not in ("sample_id", "sample_name")]
    headings = make_unique(as_text(["sample", *others]))
    columns = {
        heading: read_small(cohort[name])[kept]
        for heading, name in zip(["sample", *headings[1:]], ["sample_id", *others], strict=True)
    }
    return pd.DataFrame(
        {name: as_text(own) if own.dtype.kind in "ST" else own for name, own in columns.items()}
    )


def _set_aside_pairs(
    search: KinSearch, found: PairTable, rules: dict[int, ClassRule]
) -> pd.DataFrame:
    columns = {
        f"{column}_{side}": search.samples[column].to_numpy(object)[found.pairs[:, side]]
        for column in ("sample", "reason")
        for side in range(2)
    }
    likeliest = NAMES[_classes(search, found, rules)]
    return pd.DataFrame(columns).assign(likeliest=likeliest, HS_U=found["HS_U"])


def _simulated(search: KinSearch, rates: dict[int, ClassRates]) -> pd.DataFrame:
    names, shown = population_names(search.aligned.model), max(_SHOWN_DRAWS // len(rates), 20)
    parts = [
        pd.DataFrame(draws[:, :shown].T, columns=[f"{name}_U" for name in CLASSES]).assign(
            population=names[number], truth=truth
        )
        for number, own in rates.items()
        for truth, draws in zip(CLASSES, own.draws, strict=True)
    ]
    return pd.concat(parts, ignore_index=True)
