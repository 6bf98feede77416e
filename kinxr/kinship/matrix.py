"""The lazy matrix of Λ."""

from collections.abc import Callable, Iterator, Sequence
from types import EllipsisType
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from kinxr.cohorts.columns import sample_columns
from kinxr.execution.lazy import node, task_name
from kinxr.execution.reader import read_small, read_text
from kinxr.fitting.inputs import checked_scorer
from kinxr.models.ratios import parse_ratio
from kinxr.models.schema import as_model
from kinxr.results import provenance, with_long_names
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.calls import count_shared_loci
from kinxr.scoring.pair_sets import Group, PairBlock, PairSet
from kinxr.scoring.scorer import PairScorer
from kinxr.scoring.stages import Stage, choose_stages, score_tile
from kinxr.scoring.tiles import pair_bytes, tile_edge

_DIMS = ("samples_0", "samples_1")


def log_lr(
    cohort: xr.Dataset,
    test: str,
    model: xr.Dataset,
    *,
    between: Sequence[Group] | None = None,
    within: Group | None = None,
    against: xr.Dataset | None = None,
    linked: bool = False,
    diagonal: bool = True,
) -> xr.DataArray:
    """The lazy (samples_0, samples_1) matrix of Λ, labelled by sample id.

    The lazy coordinate ``n_loci`` counts the loci that each pair shares. Λ is NaN for a pair that
    shares none, or whose members are of different populations. Each sample column, such as
    ``stage``, follows as the coordinates ``stage_0`` and ``stage_1``.

    Parameters
    ----------
    cohort
        The calls, likelihoods or posteriors.
    test
        Two hypotheses, such as ``"HS/U"`` or ``"FS+HS/U"``.
    model
        From ``model`` or ``open_model``.
    between
        The rows and the columns. Each is a condition such as ``"stage=adult"``, a mask, a list of
        sample ids, or a cohort.
    within
        One such group, for both rows and columns.
    against
        Another cohort, for the columns. It is aligned by locus and allele label.
    linked
        Use the exact likelihood along the model's map, on the loci that pruning for linkage
        disequilibrium leaves. The coordinate ``loci_pruned`` counts the others.
    diagonal
        False gives NaN for each sample against itself, so that a maximum or a mean is of pairs.
    """
    model = as_model(model)
    ratio = parse_ratio(test, model)
    pair_set = PairSet.of(cohort, between, within, against)
    aligned = AlignedCohort.of(pair_set.cohort, model, linked)
    n_pairs = len(pair_set.first) * len(pair_set.second)
    edge = tile_edge(
        aligned, n_pairs, 24 + pair_bytes(aligned, len(ratio.terms)), 512 if linked else 2048
    )
    rows, columns = (da.from_array(side, chunks=edge) for side in (pair_set.first, pair_set.second))
    scorer = checked_scorer(aligned, [ratio])

    def lazy(function: Callable[..., np.ndarray], dtype: type, *shared: object) -> da.Array:
        nodes = [
            own for value in (scorer, aligned.population, *shared) for own in (node(value), None)
        ]
        return da.blockwise(
            function, "ij", rows, "i", columns, "j", *nodes,
            token=task_name(function), align_arrays=False, meta=np.empty((0, 0), dtype),
        )  # fmt: skip

    scores = lazy(_score_pairs, np.float64, choose_stages(aligned.is_linked(ratio)))
    if not diagonal:
        others = da.from_array(pair_set.identities(), chunks=edge)
        scores = da.where(rows[:, None] == others, np.nan, scores)
    coords = _labels(pair_set) | {"n_loci": (_DIMS, lazy(_count_loci, np.int32))}
    if linked:
        coords["loci_pruned"] = ((), aligned.lazy_pruned(scorer))
    attrs = provenance(model, test=str(ratio), **aligned.attrs)
    return with_long_names(xr.DataArray(scores, coords, _DIMS, ratio.column, attrs), [ratio])


def _labels(pair_set: PairSet) -> dict[str, Any]:
    cohort, ids = pair_set.cohort, read_text(pair_set.cohort, "sample_id")
    labels: dict[str, Any] = {}
    for side, (dim, samples) in enumerate(
        zip(_DIMS, (pair_set.first, pair_set.second), strict=True)
    ):
        for name in sample_columns(cohort):
            if name != "sample_id":
                column = cohort[name].variable
                labels[f"{name}_{side}"] = (dim, read_small(column)[samples], column.attrs)
        labels[dim] = ids[samples]
    return labels


def _by_population(
    rows: np.ndarray, columns: np.ndarray, population: np.ndarray
) -> Iterator[tuple[EllipsisType | tuple[np.ndarray, ...], PairBlock]]:
    for number in np.intersect1d(population[rows], population[columns]):
        if number >= 0:
            own_rows, own_columns = population[rows] == number, population[columns] == number
            whole = own_rows.all() and own_columns.all()
            place = ... if whole else np.ix_(own_rows, own_columns)
            yield place, PairBlock(number, rows[own_rows], columns[own_columns])


def _score_pairs(
    rows: np.ndarray,
    columns: np.ndarray,
    scorer: PairScorer,
    population: np.ndarray,
    stages: list[Stage],
) -> np.ndarray:
    block = np.full((len(rows), len(columns)), np.nan)
    for place, tile in _by_population(rows, columns, population):
        values = block[place]
        for first, strip in score_tile(scorer, tile, stages).strips():
            values[first : first + strip.shape[1]] = strip.T
        block[place] = values
    return block


def _count_loci(
    rows: np.ndarray, columns: np.ndarray, scorer: PairScorer, population: np.ndarray
) -> np.ndarray:
    block = np.zeros((len(rows), len(columns)), dtype=np.int32)
    for place, tile in _by_population(rows, columns, population):
        block[place] = count_shared_loci(scorer, tile)
    return block
